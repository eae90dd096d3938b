#include "client/cli/files/writer.h"

#include <algorithm>
#include <ranges>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/files/npy.h"
#include "client/cli/files/number.h"

namespace tensord::cli {
namespace {

// The lists of a tensor without elements; just "[]" if they would run to
// millions.
std::string EmptyLists(client::Shape shape) {
  constexpr int64_t kMostLists = 1 << 20;
  const auto outer = shape.first(absl::c_find(shape, 0) - shape.begin());
  std::string lists = "[]";
  if (client::ByteCount(v1::DTYPE_U8, outer).value_or(kMostLists) >= kMostLists)
    return lists;
  for (const int64_t extent : std::views::reverse(outer)) {
    lists = absl::StrCat(
        "[", absl::StrJoin(std::vector<std::string_view>(extent, lists), ", "),
        "]");
  }
  return lists;
}

// Appends the part of a tensor in `bytes`, whose first axis is `axis`.
void Display(const v1::Tensor& tensor, std::string_view bytes, int axis,
             bool summarise, std::string& text) {
  const int rank = tensor.shape_size();
  if (axis == rank)
    return AppendElement(tensor.dtype(), &bytes.front(), Spelling::kPlain,
                         text);
  constexpr int64_t kEnd = 3;
  const int64_t extent = tensor.shape(axis);
  const int64_t stride = bytes.size() / extent;
  const std::string separator =
      axis + 1 == rank ? ", " : ",\n" + std::string(axis + 1, ' ');
  text += '[';
  for (int64_t i = 0; i < extent; ++i) {
    if (i > 0) text += separator;
    if (summarise && i == kEnd && extent > 2 * kEnd) {
      absl::StrAppend(&text, "...", separator);
      i = extent - kEnd;
    }
    Display(tensor, bytes.substr(i * stride, stride), axis + 1, summarise,
            text);
  }
  text += ']';
}

}  // namespace

TensorEncoder::TensorEncoder(Format format, v1::Dtype dtype,
                             client::Shape shape)
    : format_(format),
      dtype_(dtype),
      shape_(shape.begin(), shape.end()),
      index_(shape.size()) {}

std::string TensorEncoder::Begin() const {
  if (format_ == Format::kNpy) return NpyHeader(NpyDtype(dtype_), shape_);
  if (format_ != Format::kJson) return "";
  return absl::c_contains(shape_, 0) ? EmptyLists(shape_)
                                     : std::string(shape_.size(), '[');
}

std::string_view TensorEncoder::Encode(std::string_view piece) {
  if (format_ == Format::kRaw ||
      (format_ == Format::kNpy && dtype_ != v1::DTYPE_BF16)) {
    return piece;
  }
  encoded_.clear();
  unread_ += piece;
  const int size = client::ElementSize(dtype_);
  size_t at = 0;
  for (; at + size <= unread_.size(); at += size) AppendNext(&unread_[at]);
  unread_.erase(0, at);
  return encoded_;
}

void TensorEncoder::AppendNext(const char* element) {
  if (format_ == Format::kNpy) {
    encoded_.append(2, '\0').append(element, 2);
    return;
  }
  const int rank = shape_.size();
  int ended = 0;  // The axes whose last position this is.
  for (int axis = rank - 1; axis >= 0 && ++index_[axis] == shape_[axis];
       --axis) {
    index_[axis] = 0;
    ++ended;
  }
  if (format_ == Format::kJson) {
    AppendElement(dtype_, element, Spelling::kJson, encoded_);
    encoded_.append(ended, ']');
    if (ended < rank) encoded_.append(", ").append(ended, '[');
  } else {
    AppendElement(dtype_, element, Spelling::kExact, encoded_);
    encoded_ += ended > 0 || rank < 2     ? '\n'
                : format_ == Format::kTsv ? '\t'
                                          : ',';
  }
}

std::string JsonValues(const v1::Tensor& tensor) {
  TensorEncoder encoder(Format::kJson, tensor.dtype(), tensor.shape());
  return absl::StrCat(encoder.Begin(), encoder.Encode(tensor.data()));
}

std::string DisplayValues(const v1::Tensor& tensor, bool summarise) {
  if (tensor.data().empty()) return "[]";
  std::string text;
  summarise &=
      tensor.data().size() > 1000 * client::ElementSize(tensor.dtype());
  Display(tensor, tensor.data(), 0, summarise, text);
  return text;
}

}  // namespace tensord::cli
