#include "client/cli/commands/transfer.h"

#include <iostream>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands/commands.h"
#include "client/cli/files/csv_rows.h"
#include "client/cli/files/pump.h"
#include "client/cli/files/reader.h"
#include "client/cli/files/writer.h"
#include "client/cli/terminal/progress_bar.h"

namespace tensord::cli {
namespace {

absl::StatusOr<std::optional<Format>> FormatFlag(const Invocation& invocation) {
  const auto name = invocation.Flag("format");
  if (name && !FormatNamed(*name))
    return BadFlag("format", *name,
                   "npy, npz, safetensors, parquet, csv, tsv, json or raw");
  return FormatNamed(name.value_or(""));
}

absl::StatusOr<CsvOptions> CsvFlags(const Invocation& invocation) {
  CsvOptions csv;
  if (const auto text = invocation.Flag("delimiter")) {
    if (text == "tab" || text == "\\t") {
      csv.delimiter = '\t';
    } else if (text == "space" || text == "none") {
      csv.delimiter = text == "space" ? kSpaces : kNoDelimiter;
    } else if (text->size() == 1 && !absl::ascii_isalnum(text->front()) &&
               !absl::StrContains("\"+-.\r", *text)) {
      csv.delimiter = text->front();
    } else {
      return BadFlag("delimiter", *text,
                     "a character such as ';', or tab, space or none");
    }
  }
  if (const auto text = invocation.Flag("decimal")) {
    if (text != "." && text != ",")
      return BadFlag("decimal", *text, "'.' or ','");
    csv.decimal = text->front();
  }
  if (const auto text = invocation.Flag("skip");
      text &&
      (!absl::SimpleAtoi(*text, &csv.skip_lines) || csv.skip_lines < 0)) {
    return BadFlag("skip", *text, "a number of lines");
  }
  if (const auto text = invocation.Flag("skip_last");
      text && (!absl::SimpleAtoi(*text, &csv.skip_last_lines.emplace()) ||
               csv.skip_last_lines < 0)) {
    return BadFlag("skip_last", *text, "a number of lines");
  }
  for (const auto& [yes, no, choice] :
       {std::tuple("header", "no_header", &csv.header),
        std::tuple("keep_empty_rows", "skip_empty_rows",
                   &csv.keep_empty_rows)}) {
    if (invocation.Flag(yes) && invocation.Flag(no))
      return UsageError(
          absl::StrCat("--", yes, " and --", no, " contradict each other"));
    if (invocation.Flag(yes) || invocation.Flag(no))
      *choice = !invocation.Flag(no);
  }
  csv.skip_comments = invocation.Flag("skip_comments").has_value();
  return csv;
}

absl::StatusOr<ReadOptions> ReadFlags(const Invocation& invocation) {
  ReadOptions options;
  ABSL_ASSIGN_OR_RETURN(options.format, FormatFlag(invocation));
  ABSL_ASSIGN_OR_RETURN(options.csv, CsvFlags(invocation));
  options.key = invocation.Flag("key");
  if (const auto text = invocation.Flag("columns"))
    options.columns = absl::StrSplit(*text, ',');
  if (const auto name = invocation.Flag("dtype")) {
    options.dtype = client::DtypeFromName(*name);
    if (!options.dtype) {
      return BadFlag(
          "dtype", *name,
          "bool, u8 to u64, i8 to i64, f16, bf16, f32, f64, c64 or c128");
    }
  }
  if (const auto text = invocation.Flag("shape")) {
    options.shape.emplace();
    for (const std::string_view extent :
         absl::StrSplit(*text, absl::ByAnyChar(",x()[] "), absl::SkipEmpty())) {
      if (!absl::SimpleAtoi(extent, &options.shape->emplace_back()) ||
          options.shape->back() < -1) {
        return BadFlag("shape", *text, "extents such as 1000,384");
      }
    }
  }
  return options;
}

}  // namespace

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
  std::optional<Pump> pump(source.write);
  ProgressBar bar;
  return session.UploadFrom(
      name, source.dtype, source.shape,
      [&](absl::Span<char> chunk) { return InFile(place, pump->Read(chunk)); },
      {.progress = std::bind_front(&ProgressBar::Update, &bar),
       .timeout = invocation.timeout,
       .rewind = [&] {
         pump.emplace(source.write);
         return absl::OkStatus();
       }});
}

absl::Status Put(const Invocation& invocation) {
  const std::string& name = invocation.operands[0];
  const std::string& path = invocation.operands[1];
  if (name.starts_with('$')) {
    return UsageError(
        "a name that begins with $ would last only as long as this command");
  }
  ABSL_ASSIGN_OR_RETURN(ReadOptions options, ReadFlags(invocation));
  const std::string place = path == "-" ? "standard input" : path;
  options.note = [&](std::string_view note) {
    Note(absl::StrCat(place, ": ", note));
  };

  // Reading can take long and uses up a pipe, so the server must answer first.
  const client::Client client = invocation.Connect();
  ABSL_RETURN_IF_ERROR(client.GetServerInfo().status());
  const absl::StatusOr<TensorSource> source = OpenTensorFile(path, options);
  ABSL_RETURN_IF_ERROR(InFile(place, source.status()));
  ABSL_ASSIGN_OR_RETURN(const client::Session session,
                        invocation.OpenSession(client, Invocation::kStore));
  ABSL_ASSIGN_OR_RETURN(const v1::UploadResponse response,
                        Upload(invocation, session, name, place, *source));
  std::cout << (invocation.json()
                    ? ToJson(response.tensor()).Finish()
                    : absl::StrCat(
                          Escape(name), " ",
                          client::TypeName(source->dtype, source->shape)))
            << "\n";
  return absl::OkStatus();
}

absl::Status Get(const Invocation& invocation) {
  const std::string path =
      invocation.operands.size() > 1 ? invocation.operands[1] : "-";
  const bool to_output = path == "-" || path == "/dev/stdout";
  ABSL_ASSIGN_OR_RETURN(std::optional<Format> format, FormatFlag(invocation));
  // With --json, standard output gets one object, with the values in it.
  const bool in_object = to_output && invocation.json() && !format;
  if (!format)
    format = in_object   ? Format::kJson
             : to_output ? Format::kCsv
                         : FormatOfPath(path);
  if (!format || format == Format::kParquet) {
    return UsageError(absl::StrCat(
        Quote(path),
        " should end in .npy, .csv, .tsv, .json or .bin; or pass --format"));
  }
  if (IsArchive(*format))
    return UsageError("`tensorctl export` writes .npz and .safetensors files");
  const bool is_table = format == Format::kCsv || format == Format::kTsv;

  ABSL_ASSIGN_OR_RETURN(
      const client::Session session,
      invocation.OpenSession(invocation.Connect(), Invocation::kRead));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file,
                        OutputFile::Create(path));
  std::optional<TensorEncoder> encoder;
  const auto on_header = [&](const v1::TensorInfo& tensor) {
    if (is_table && tensor.shape_size() > 2) {
      Note(absl::StrCat(
          "writing ", client::TypeName(tensor.dtype(), tensor.shape()),
          " as rows of its last axis; .npy and .json keep the shape"));
    }
    if (format == Format::kNpy && tensor.dtype() == v1::DTYPE_BF16)
      Note(".npy has no bf16; writing the same values as f32");
    std::string opening =
        in_object ? ToJson(tensor).Raw("values", "").Finish() : "";
    if (in_object) opening.pop_back();
    return file->Write(
        opening +
        encoder.emplace(*format, tensor.dtype(), tensor.shape()).Begin());
  };
  const auto on_bytes = [&](std::string_view bytes) {
    return file->Write(encoder->Encode(bytes));
  };
  auto bar = std::make_unique<ProgressBar>();
  client::DownloadOptions options = {.timeout = invocation.timeout};
  if (!to_output || isatty(STDOUT_FILENO) == 0) {
    options.progress = [&](int64_t done, int64_t total) {
      bar->Update(done, total);
    };
  }
  const auto tensor =
      session.DownloadTo(invocation.operands[0], on_header, on_bytes, options);
  ABSL_RETURN_IF_ERROR(SuggestTensor(tensor.status(), session));
  ABSL_RETURN_IF_ERROR(
      file->Write(absl::StrCat(in_object ? "}" : "", encoder->End())));
  ABSL_RETURN_IF_ERROR(file->Commit());
  bar.reset();
  if (invocation.json() && !to_output)
    std::cout << ToJson(*tensor).Finish() << "\n";
  return absl::OkStatus();
}

}  // namespace tensord::cli
