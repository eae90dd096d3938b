#include "client/cli/files/writer.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/files/npy.h"
#include "client/cli/files/number.h"
#include "client/cli/terminal/text.h"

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

// Removes one element from the front, if all of it is there: a number's bytes,
// or a string's text.
std::optional<std::string_view> ConsumeElement(v1::Dtype dtype,
                                               std::string_view& bytes) {
  if (dtype == v1::DTYPE_STRING) return client::ConsumeString(bytes);
  const size_t size = client::ElementSize(dtype);
  if (bytes.size() < size) return std::nullopt;
  return std::exchange(bytes, bytes.substr(size)).substr(0, size);
}

// Removes `count` elements from the front, and returns their bytes.
std::string_view TakeElements(v1::Dtype dtype, int64_t count,
                              std::string_view& bytes) {
  const std::string_view before = bytes;
  if (dtype == v1::DTYPE_STRING) {
    while (count-- > 0) client::ConsumeString(bytes);
  } else {
    bytes.remove_prefix(count * client::ElementSize(dtype));
  }
  return before.substr(0, before.size() - bytes.size());
}

int64_t ElementCount(client::Shape shape) {
  return client::ByteCount(v1::DTYPE_U8, shape).value_or(0);
}

// Writes a tensor as nested lists.
struct Lists {
  std::string Write() {
    if (unread.empty()) return "[]";
    Append(0);
    return std::move(text);
  }

  void Append(int axis) {
    const client::Shape shape = tensor.shape();
    if (axis == shape.size()) return AppendNext();
    const std::string separator = one_line || axis + 1 == shape.size()
                                      ? ", "
                                      : ",\n" + std::string(axis + 1, ' ');
    text += '[';
    for (int64_t i = 0; i < shape[axis]; ++i) {
      if (i > 0) text += separator;
      if (const int64_t hidden = shape[axis] - head - tail;
          i == head && hidden > 0) {
        text += "...";
        TakeElements(tensor.dtype(),
                     hidden * ElementCount(shape.subspan(axis + 1)), unread);
        i += hidden - 1;
      } else {
        Append(axis + 1);
      }
    }
    text += ']';
  }

  void AppendNext() {
    const std::string_view element = *ConsumeElement(tensor.dtype(), unread);
    if (tensor.dtype() != v1::DTYPE_STRING)
      return AppendElement(tensor.dtype(), &element[0], Spelling::kPlain, text);
    absl::StrAppend(&text, "\"",
                    Escape(absl::StrReplaceAll(
                        element, {{"\\", R"(\\)"}, {"\"", R"(\")"}})),
                    "\"");
  }

  const v1::Tensor& tensor;
  bool one_line = false;
  // The positions to show at each end of an axis.
  int64_t head = INT64_MAX;
  int64_t tail = 0;
  std::string_view unread = tensor.data();
  std::string text;
};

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
  std::string_view rest = unread_;
  while (const auto element = ConsumeElement(dtype_, rest))
    AppendNext(*element);
  unread_.erase(0, unread_.size() - rest.size());
  return encoded_;
}

void TensorEncoder::AppendNext(std::string_view element) {
  if (format_ == Format::kNpy) {
    encoded_.append(2, '\0').append(element);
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
    if (dtype_ == v1::DTYPE_STRING) {
      encoded_ += Json(element).text;
    } else {
      AppendElement(dtype_, &element[0], Spelling::kJson, encoded_);
    }
    encoded_.append(ended, ']');
    if (ended < rank) encoded_.append(", ").append(ended, '[');
  } else {
    if (dtype_ == v1::DTYPE_STRING) {
      AppendCsvCell(element, encoded_);
    } else {
      AppendElement(dtype_, &element[0], Spelling::kExact, encoded_);
    }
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
  if (!summarise || ElementCount(tensor.shape()) <= 1000)
    return Lists{tensor}.Write();
  return Lists{.tensor = tensor, .head = 3, .tail = 3}.Write();
}

std::string CellText(const v1::Tensor& cell, bool brief) {
  constexpr int64_t kBriefWidth = 48;
  const bool is_string = cell.dtype() == v1::DTYPE_STRING;
  const std::string text =
      is_string && cell.shape().empty()
          ? cell.data().substr(sizeof(uint32_t))
          : Lists{cell, /*one_line=*/true, brief ? kBriefExtent : INT64_MAX}
                .Write();
  return brief && is_string ? Abbreviate(text, kBriefWidth) : text;
}

void AppendCsvCell(std::string_view text, std::string& line) {
  // Any delimiter could be taken for the file's, and the other beginnings for a
  // comment, a byte-order mark or the name of the delimiter.
  if (!text.empty() && text.find_first_of("\",;|\t\r\n") == text.npos &&
      text == absl::StripAsciiWhitespace(text) && !text.starts_with('#') &&
      !text.starts_with("\uFEFF") &&
      !absl::StartsWithIgnoreCase(text, "sep=")) {
    line += text;
  } else {
    absl::StrAppend(&line, "\"", absl::StrReplaceAll(text, {{"\"", R"("")"}}),
                    "\"");
  }
}

std::vector<v1::Tensor> SplitRows(const v1::Tensor& tensor, int axes) {
  const client::Shape shape = tensor.shape();
  const client::Shape inner = shape.subspan(axes);
  std::vector<v1::Tensor> rows(ElementCount(shape.first(axes)));
  std::string_view unread = tensor.data();
  for (v1::Tensor& row : rows) {
    row.set_dtype(tensor.dtype());
    row.mutable_shape()->Assign(inner.begin(), inner.end());
    row.set_data(TakeElements(tensor.dtype(), ElementCount(inner), unread));
  }
  return rows;
}

}  // namespace tensord::cli
