#include "client/cli/commands/file_input.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/files/csv_rows.h"
#include "client/cli/files/pump.h"
#include "client/cli/terminal/progress_bar.h"

namespace tensord::cli {
namespace {

CsvOptions CsvFlags(const Invocation& invocation) {
  CsvOptions csv = {.skip_comments = invocation.Has("skip_comments")};
  if (const auto text = invocation.Flag("delimiter")) {
    csv.delimiter = text == "tab" || text == "\\t" ? '\t'
                    : text == "space"              ? kSpaces
                    : text == "none"               ? kNoDelimiter
                                                   : text->front();
  }
  if (const auto text = invocation.Flag("decimal")) csv.decimal = text->front();
  if (const auto text = invocation.Flag("skip"))
    csv.skip_lines = std::stoll(*text);
  if (const auto text = invocation.Flag("skip_last"))
    csv.skip_last_lines = std::stoll(*text);
  if (invocation.Has("header")) csv.header = true;
  if (invocation.Has("no_header")) csv.header = false;
  if (invocation.Has("keep_empty_rows")) csv.keep_empty_rows = true;
  if (invocation.Has("skip_empty_rows")) csv.keep_empty_rows = false;
  return csv;
}

// An upload must know its size, which for strings only reading them tells.
absl::StatusOr<int64_t> StringBytes(const TensorSource& source) {
  if (source.dtype != v1::DTYPE_STRING) return 0;
  int64_t bytes = 0;
  ABSL_RETURN_IF_ERROR(source.write([&](std::string_view piece) {
    bytes += std::ssize(piece);
    return absl::OkStatus();
  }));
  return bytes;
}

}  // namespace

absl::StatusOr<v1::Dtype> DtypeInFlag(std::string_view flag,
                                      std::string_view name) {
  if (const auto dtype = client::DtypeFromName(name)) return *dtype;
  return BadFlag(
      flag, name,
      "bool, u8 to u64, i8 to i64, f16, bf16, f32, f64, c64, c128 or string");
}

absl::StatusOr<std::optional<Format>> FormatFlag(const Invocation& invocation) {
  const auto name = invocation.Flag("format");
  if (name && !FormatNamed(*name))
    return BadFlag("format", *name,
                   "npy, npz, safetensors, parquet, csv, tsv, json or raw");
  return FormatNamed(name.value_or(""));
}

absl::StatusOr<ReadOptions> ReadFlags(const Invocation& invocation) {
  ReadOptions options = {.csv = CsvFlags(invocation)};
  ABSL_ASSIGN_OR_RETURN(options.format, FormatFlag(invocation));
  if (const auto text = invocation.Flag("columns"))
    options.columns = absl::StrSplit(*text, ',');
  if (const auto name = invocation.Flag("dtype")) {
    ABSL_ASSIGN_OR_RETURN(options.dtype, DtypeInFlag("dtype", *name));
  }
  if (const auto text = invocation.Flag("shape")) {
    options.shape.emplace();
    for (const std::string_view extent :
         absl::StrSplit(*text, absl::ByAnyChar(",x()[] "), absl::SkipEmpty()))
      options.shape->push_back(std::stoll(std::string(extent)));
  }
  return options;
}

absl::Status InFile(std::string_view place, const absl::Status& status) {
  if (status.ok()) return status;
  return absl::InvalidArgumentError(
      absl::StrCat(place, ": ", status.message()));
}

absl::StatusOr<v1::UploadResponse> Upload(const Invocation& invocation,
                                          const client::Session& session,
                                          std::string_view name,
                                          std::string_view place,
                                          const TensorSource& source) {
  const absl::StatusOr<int64_t> string_bytes = StringBytes(source);
  ABSL_RETURN_IF_ERROR(InFile(place, string_bytes.status()));
  std::optional<Pump> pump(source.write);
  return session.UploadFrom(
      name, source.dtype, source.shape,
      [&](absl::Span<char> chunk) { return InFile(place, pump->Read(chunk)); },
      {.progress = ProgressBar(),
       .timeout = invocation.timeout,
       .rewind =
           [&] {
             pump.emplace(source.write);
             return absl::OkStatus();
           },
       .string_bytes = *string_bytes});
}

}  // namespace tensord::cli
