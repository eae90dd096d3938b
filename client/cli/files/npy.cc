#include "client/cli/files/npy.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/terminal/text.h"
#include "re2/re2.h"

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
    return absl::InvalidArgumentError(absl::StrCat(
        "it holds ", what, ", and a tensor holds plain numbers of one dtype"));
  };
  if (descr == "[") return refuse("a structured array");
  descr.remove_prefix(1);  // Its opening quote.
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

// Writes the elements in row-major order and little-endian.
absl::Status Rearrange(InputFile& file, const NpyFacts& header, Sink sink) {
  const std::string_view data = file.contents().substr(header.data_offset);
  const int size = client::ElementSize(header.dtype);
  const int part =
      KindOf(header.dtype) == NumberKind::kComplex ? size / 2 : size;
  std::vector<int64_t> index(header.shape.size());
  std::string piece;
  for (size_t done = 0; done < data.size(); done += piece.size()) {
    piece.resize(std::min(data.size() - done, kPieceBytes));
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
  const Producer rearranged = [&file, header](Sink sink) {
    return Rearrange(file, header, sink);
  };
  return TensorSource{
      header.dtype, header.shape,
      header.IsReady() ? file.Bytes(file.contents().substr(header.data_offset))
                       : rearranged};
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
