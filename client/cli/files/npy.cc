#include "client/cli/files/npy.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/files/npy_strings.h"
#include "client/cli/files/writer.h"
#include "client/cli/terminal/text.h"
#include "re2/re2.h"

namespace tensord::cli {
namespace {

constexpr int kCharacterBytes = 4;

// "f4" for f32, and so on.
std::string TypeCode(v1::Dtype dtype) {
  return absl::StrCat(client::DtypeName(dtype).substr(0, 1),
                      client::ElementSize(dtype));
}

absl::Status Damaged(std::string_view what) {
  return absl::InvalidArgumentError(
      absl::StrCat("its .npy header is damaged: ", what));
}

// The group of `value`, a pattern for what follows a key in the header, which
// is a Python dictionary.
absl::StatusOr<std::string_view> Find(std::string_view dictionary,
                                      std::string_view key,
                                      std::string_view value) {
  const RE2 entry(absl::StrCat("['\"]", key, R"(['"]\s*:\s*)", value),
                  RE2::Latin1);
  if (std::string_view found; RE2::PartialMatch(dictionary, entry, &found))
    return found;
  return Damaged(absl::StrCat("it has no '", key, "'"));
}

absl::Status ParseDescr(std::string_view descr, const ReadOptions& options,
                        NpyFacts& header) {
  const auto refuse = [](std::string_view what) {
    return absl::InvalidArgumentError(
        absl::StrCat("it holds ", what,
                     ", and a tensor holds plain numbers of one dtype, or text "
                     "as in astype(str)"));
  };
  if (descr == "[") return refuse("a structured array");
  descr.remove_prefix(1);  // Its opening quote.
  header.big_endian = descr.starts_with('>');
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  for (int number = v1::DTYPE_BOOL; number <= v1::DTYPE_C128; ++number) {
    header.dtype = static_cast<v1::Dtype>(number);
    header.element_bytes = client::ElementSize(header.dtype);
    // ml_dtypes saves bf16 as two bytes of no type.
    if (header.dtype == v1::DTYPE_BF16
            ? code == "V2" && options.dtype == v1::DTYPE_BF16
            : code == TypeCode(header.dtype)) {
      return absl::OkStatus();
    }
  }
  if (int32_t width = 0; code.starts_with('U') &&
                         absl::SimpleAtoi(code.substr(1), &width) &&
                         width > 0) {
    header.dtype = v1::DTYPE_STRING;
    header.element_bytes = int64_t{width} * kCharacterBytes;
    return absl::OkStatus();
  }
  if (code == "V2") {
    return absl::InvalidArgumentError(
        "it holds two-byte elements of no type; if they are bf16, pass "
        "--dtype=bf16");
  }
  if (code.starts_with('O')) return refuse("an object array, which is pickled");
  if (code.starts_with('S')) return refuse("bytes of no known encoding");
  if (code.starts_with('M') || code.starts_with('m'))
    return refuse("dates or durations");
  return absl::InvalidArgumentError(
      absl::StrCat("tensord has no dtype for NumPy's ", Quote(descr)));
}

// Writes the elements in row-major order and little-endian.
absl::Status Rearrange(InputFile& file, const NpyFacts& header, Sink sink) {
  const std::string_view data = file.contents().substr(header.data_offset);
  const size_t size = header.element_bytes;
  const size_t part = header.dtype == v1::DTYPE_STRING ? kCharacterBytes
                      : KindOf(header.dtype) == NumberKind::kComplex ? size / 2
                                                                     : size;
  std::vector<int64_t> index(header.shape.size());
  std::string piece;
  for (size_t done = 0; done < data.size(); done += piece.size()) {
    piece.resize(std::min(data.size() - done,
                          std::max(size, kPieceBytes / size * size)));
    for (size_t at = 0; at < piece.size(); at += size) {
      int64_t in_fortran_order = 0;
      bool carry = true;
      for (int axis = index.size() - 1; axis >= 0; --axis) {
        in_fortran_order = in_fortran_order * header.shape[axis] + index[axis];
        carry = carry && ++index[axis] == header.shape[axis];
        if (carry) index[axis] = 0;
      }
      data.copy(&piece[at], size,
                header.fortran_order ? in_fortran_order * size : done + at);
    }
    for (size_t at = 0; header.big_endian && at < piece.size(); at += part)
      std::reverse(&piece[at], &piece[at + part]);
    if (!header.fortran_order) file.DoneBefore(data.substr(done));
    ABSL_RETURN_IF_ERROR(sink(piece));
  }
  return absl::OkStatus();
}

// The bytes that elements of that size take.
absl::StatusOr<int64_t> DataBytes(v1::Dtype dtype, std::vector<int64_t> shape,
                                  int64_t element_bytes) {
  if (dtype != v1::DTYPE_STRING) return client::ByteCount(dtype, shape);
  shape.push_back(element_bytes);
  return client::ByteCount(v1::DTYPE_U8, shape);
}

absl::Status WriteNumbers(const TensorSource& source, Sink sink) {
  TensorEncoder encoder(Format::kNpy, source.dtype, source.shape);
  return source.write(
      [&](std::string_view bytes) { return sink(encoder.Encode(bytes)); });
}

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
  ABSL_ASSIGN_OR_RETURN(const auto descr,
                        Find(dictionary, "descr", R"((\[|['"][^'"]*))"));
  ABSL_RETURN_IF_ERROR(ParseDescr(descr, options, header));
  ABSL_ASSIGN_OR_RETURN(const auto order,
                        Find(dictionary, "fortran_order", "(True|False)"));
  header.fortran_order = order == "True";
  ABSL_ASSIGN_OR_RETURN(const auto shape,
                        Find(dictionary, "shape", R"(\(([^)]*)\))"));
  for (const std::string_view extent :
       absl::StrSplit(shape, ',', absl::SkipWhitespace())) {
    // Python 2 wrote "3L".
    if (!absl::SimpleAtoi(absl::StripSuffix(extent, "L"),
                          &header.shape.emplace_back()))
      return Damaged(Quote(extent) + " is not an extent");
  }
  ABSL_ASSIGN_OR_RETURN(
      const int64_t bytes,
      DataBytes(header.dtype, header.shape, header.element_bytes));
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
  const Producer rearranged = [&file, header](Sink sink) {
    return Rearrange(file, header, sink);
  };
  if (header.dtype == v1::DTYPE_STRING) {
    return TensorSource{
        header.dtype, header.shape,
        std::bind_front(UnpadStrings, rearranged,
                        header.element_bytes / kCharacterBytes)};
  }
  return TensorSource{
      header.dtype, header.shape,
      header.IsReady() ? file.Bytes(file.contents().substr(header.data_offset))
                       : rearranged};
}

std::string NpyHeader(v1::Dtype dtype, client::Shape shape, int64_t width) {
  std::string dictionary = absl::StrCat(
      "{'descr': '", client::ElementSize(dtype) == 1 ? "|" : "<",
      dtype == v1::DTYPE_STRING ? absl::StrCat("U", width) : TypeCode(dtype),
      "', 'fortran_order': False, 'shape': (", absl::StrJoin(shape, ", "),
      shape.size() == 1 ? "," : "", "), }");
  // The elements start at a multiple of 64 bytes.
  dictionary.append(63 - (kNpyMagic.size() + 4 + dictionary.size()) % 64, ' ');
  dictionary += '\n';
  const std::string version_and_length = {
      1, 0, static_cast<char>(dictionary.size()),
      static_cast<char>(dictionary.size() >> 8)};
  return absl::StrCat(kNpyMagic, version_and_length, dictionary);
}

absl::StatusOr<NpyFile> EncodeNpy(const TensorSource& source) {
  const v1::Dtype dtype = NpyDtype(source.dtype);
  int64_t width = 0;
  Producer elements = std::bind_front(WriteNumbers, source);
  if (dtype == v1::DTYPE_STRING) {
    ABSL_ASSIGN_OR_RETURN(width, WidthOf(source.write));
    elements = std::bind_front(PadStrings, source.write, width);
  }
  ABSL_ASSIGN_OR_RETURN(
      const int64_t bytes,
      DataBytes(dtype, source.shape, width * kCharacterBytes));
  const std::string header = NpyHeader(dtype, source.shape, width);
  return NpyFile{std::ssize(header) + bytes, [=](Sink sink) -> absl::Status {
                   ABSL_RETURN_IF_ERROR(sink(header));
                   return elements(sink);
                 }};
}

}  // namespace tensord::cli
