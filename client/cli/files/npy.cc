#include "client/cli/files/npy.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

// "f4" for f32, and so on.
std::string TypeCode(v1::Dtype dtype) {
  return absl::StrCat(client::DtypeName(dtype).substr(0, 1),
                      client::ElementSize(dtype));
}

absl::Status Damaged(std::string_view what) {
  return absl::InvalidArgumentError(
      absl::StrCat("its .npy header is damaged: ", what));
}

// What follows a key in the header, which is a Python dictionary.
std::string_view After(std::string_view dictionary, std::string_view key) {
  for (const std::string_view quote : {"'", "\""}) {
    const size_t at = dictionary.find(absl::StrCat(quote, key, quote));
    if (at == std::string_view::npos) continue;
    std::string_view rest =
        absl::StripAsciiWhitespace(dictionary.substr(at + key.size() + 2));
    if (absl::ConsumePrefix(&rest, ":"))
      return absl::StripAsciiWhitespace(rest);
  }
  return {};
}

absl::Status ParseDescr(std::string_view text, const ReadOptions& options,
                        NpyFacts& header) {
  const auto refuse = [](std::string_view what) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it holds ", what, ", and a tensor holds plain numbers of one dtype"));
  };
  if (text.starts_with('[')) return refuse("a structured array");
  if (!text.starts_with('\'') && !text.starts_with('"')) {
    return Damaged("it has no 'descr'");
  }
  const std::string_view descr = text.substr(1, text.find(text[0], 1) - 1);
  header.big_endian = descr.starts_with('>');
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  for (int number = v1::DTYPE_BOOL; number <= v1::Dtype_MAX; ++number) {
    header.dtype = static_cast<v1::Dtype>(number);
    // ml_dtypes saves bf16 as two bytes of no type.
    if (header.dtype == v1::DTYPE_BF16
            ? code == "V2" && options.dtype == v1::DTYPE_BF16
            : code == TypeCode(header.dtype)) {
      return absl::OkStatus();
    }
  }
  if (code == "V2") {
    return absl::InvalidArgumentError(
        "it holds two-byte elements of no type; if they are bf16, pass "
        "--dtype=bf16");
  }
  if (code.starts_with('O')) return refuse("an object array, which is pickled");
  if (code.starts_with('U') || code.starts_with('S')) return refuse("strings");
  if (code.starts_with('M') || code.starts_with('m'))
    return refuse("dates or durations");
  return absl::InvalidArgumentError(
      absl::StrCat("tensord has no dtype for NumPy's ", Quote(descr)));
}

absl::StatusOr<std::vector<int64_t>> ParseShape(std::string_view text) {
  const size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos) {
    return Damaged("it has no 'shape'");
  }
  std::vector<int64_t> shape;
  for (const std::string_view extent :
       absl::StrSplit(text.substr(1, end - 1), ',', absl::SkipWhitespace())) {
    // Python 2 wrote "3L".
    if (!absl::SimpleAtoi(absl::StripSuffix(extent, "L"),
                          &shape.emplace_back())) {
      return Damaged(absl::StrCat(Quote(extent), " is not an extent"));
    }
  }
  return shape;
}

// Copies out the elements in row-major order and little-endian.
class ElementWalk {
 public:
  ElementWalk(InputFile& file, const NpyFacts& header)
      : file_(&file),
        header_(header),
        size_(client::ElementSize(header.dtype)),
        index_(header.shape.size()),
        at_(file.contents().data() + header.data_offset) {
    uint64_t stride = size_;  // Unsigned: it may wrap if the array is empty.
    for (const int64_t extent : header.shape) {
      fortran_strides_.push_back(stride);
      stride *= extent;
    }
  }

  int size() const { return size_; }

  void CopyNext(char* element) {
    std::memcpy(element, at_, size_);
    if (header_.big_endian) {
      const int part =
          KindOf(header_.dtype) == NumberKind::kComplex ? size_ / 2 : size_;
      std::reverse(element, element + part);
      std::reverse(element + part, element + size_);
    }
    if (!header_.fortran_order) {
      at_ += size_;
      file_->DoneBefore({at_, at_});
      return;
    }
    for (int axis = index_.size() - 1; axis >= 0; --axis) {
      if (++index_[axis] < header_.shape[axis]) {
        at_ += fortran_strides_[axis];
        return;
      }
      at_ -= (index_[axis] - 1) * fortran_strides_[axis];
      index_[axis] = 0;
    }
  }

 private:
  InputFile* file_;
  NpyFacts header_;
  int size_;
  std::vector<int64_t> fortran_strides_;  // In bytes.
  std::vector<int64_t> index_;
  const char* at_;
};

}  // namespace

absl::StatusOr<NpyFacts> ParseNpyHeader(std::string_view start,
                                        int64_t file_bytes,
                                        const ReadOptions& options) {
  std::string_view contents = start;
  if (!absl::ConsumePrefix(&contents, kNpyMagic)) {
    return absl::InvalidArgumentError(
        "this is not a .npy file; --format names another format");
  }
  if (contents.size() < 6) return Damaged("it is cut short");
  const int version = static_cast<uint8_t>(contents[0]);
  if (version < 1 || version > 3) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it is in version ", version, " of the .npy format; 1 to 3 are known"));
  }
  uint32_t length = 0;
  const int length_bytes = version == 1 ? 2 : 4;
  std::memcpy(&length, &contents[2], length_bytes);
  contents.remove_prefix(2 + length_bytes);
  if (length > contents.size()) return Damaged("it is cut short");
  const std::string_view dictionary = contents.substr(0, length);

  NpyFacts header = {.data_offset = contents.data() - start.data() + length};
  const int64_t data_bytes = file_bytes - header.data_offset;
  ABSL_RETURN_IF_ERROR(ParseDescr(After(dictionary, "descr"), options, header));
  ABSL_ASSIGN_OR_RETURN(header.shape, ParseShape(After(dictionary, "shape")));
  const std::string_view order = After(dictionary, "fortran_order");
  header.fortran_order = order.starts_with("True");
  if (!header.fortran_order && !order.starts_with("False")) {
    return Damaged("it has no 'fortran_order'");
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes,
                        client::ByteCount(header.dtype, header.shape));
  if (bytes != data_bytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        client::TypeName(header.dtype, header.shape), " takes ", bytes,
        " bytes, but ", data_bytes, " follow the header: the file ",
        bytes > data_bytes ? "is cut short" : "holds more than one array"));
  }
  return header;
}

absl::StatusOr<TensorSource> ReadNpy(InputFile& file,
                                     const ReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(
      const NpyFacts header,
      ParseNpyHeader(file.contents(), file.contents().size(), options));
  if (header.IsReady(options)) {
    return TensorSource{
        .dtype = header.dtype,
        .shape = header.shape,
        .read = CopyBytes(file, file.contents().substr(header.data_offset))};
  }
  ElementWalk walk(file, header);
  const v1::Dtype dtype = header.dtype;
  if (options.dtype.value_or(dtype) != dtype) {
    return ElementByElement(
        dtype, header.shape, options,
        [walk, dtype](ElementWriter& writer, char* element) mutable {
          char original[16];
          walk.CopyNext(original);
          return writer.Store(LoadElement(dtype, original), element);
        });
  }
  return TensorSource{.dtype = dtype,
                      .shape = header.shape,
                      .read = [walk](absl::Span<char> chunk) mutable {
                        for (size_t at = 0; at < chunk.size();
                             at += walk.size()) {
                          walk.CopyNext(&chunk[at]);
                        }
                        return absl::OkStatus();
                      }};
}

std::string NpyHeader(v1::Dtype dtype, client::Shape shape) {
  std::string dictionary = absl::StrCat(
      "{'descr': '", client::ElementSize(dtype) == 1 ? "|" : "<",
      TypeCode(dtype), "', 'fortran_order': False, 'shape': (",
      absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  // The elements start at a multiple of 64 bytes.
  dictionary.append(63 - (kNpyMagic.size() + 4 + dictionary.size()) % 64, ' ');
  dictionary += '\n';
  const std::string version_and_length = {
      1, 0, static_cast<char>(dictionary.size()),
      static_cast<char>(dictionary.size() >> 8)};
  return absl::StrCat(kNpyMagic, version_and_length, dictionary);
}

}  // namespace tensord::cli
