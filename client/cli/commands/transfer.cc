// Moves tensors between files and the server. Those of an archive pass through
// the handle's "$" names, so that all of them come from one snapshot or appear
// in one commit.

#include <algorithm>
#include <memory>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands/commands.h"
#include "client/cli/files/archive.h"
#include "client/cli/files/csv_rows.h"
#include "client/cli/files/pump.h"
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

absl::StatusOr<ReadOptions> ReadFlags(const Invocation& invocation) {
  ReadOptions options = {.key = invocation.Flag("key"),
                         .csv = CsvFlags(invocation)};
  ABSL_ASSIGN_OR_RETURN(options.format, FormatFlag(invocation));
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
         absl::StrSplit(*text, absl::ByAnyChar(",x()[] "), absl::SkipEmpty()))
      options.shape->push_back(std::stoll(std::string(extent)));
  }
  return options;
}

// Puts the `place` in a file before an error's message.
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
  return session.UploadFrom(
      name, source.dtype, source.shape,
      [&](absl::Span<char> chunk) { return InFile(place, pump->Read(chunk)); },
      {.progress = ProgressBar(), .timeout = invocation.timeout, .rewind = [&] {
         pump.emplace(source.write);
         return absl::OkStatus();
       }});
}

std::string Line(const v1::TensorInfo& tensor) {
  return absl::StrCat(Escape(tensor.name()), " ",
                      client::TypeName(tensor.dtype(), tensor.shape()), "\n");
}

void PrintTensors(const Invocation& invocation,
                  const std::vector<v1::TensorInfo>& tensors) {
  std::vector<Json> objects;
  std::string lines;
  for (const v1::TensorInfo& tensor : tensors) {
    objects.push_back(ToJson(tensor));
    lines += Line(tensor);
  }
  invocation.Print(objects, lines);
}

std::string StagingName(size_t index) { return absl::StrCat("$", index); }

// The tensor is downloaded when the source is written.
TensorSource Download(const Invocation& invocation,
                      const client::Session& session,
                      const v1::TensorInfo& tensor) {
  const auto download = [&, name = tensor.name()](Sink sink) {
    return session
        .DownloadTo(
            name, [](const v1::TensorInfo&) { return absl::OkStatus(); }, sink,
            {.progress = ProgressBar(), .timeout = invocation.timeout})
        .status();
  };
  return {
      tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}, download};
}

// The names after the file, or else all that begin with the prefix.
absl::StatusOr<std::set<std::string>> NamesToExport(
    const Invocation& invocation, const client::Session& session,
    const std::string& prefix) {
  std::set<std::string> names;
  for (size_t i = 1; i < invocation.operands.size(); ++i)
    names.insert(prefix + invocation.operands[i]);
  if (!names.empty()) return names;
  ABSL_ASSIGN_OR_RETURN(const auto listed, session.ListTensors(prefix));
  for (const v1::TensorInfo& tensor : listed) names.insert(tensor.name());
  if (names.empty())
    return absl::NotFoundError("there are no such tensors to export");
  return names;
}

absl::Status StoreEntries(const Invocation& invocation,
                          const client::Session& session,
                          absl::Span<const ArchiveEntry> entries) {
  const std::string prefix = invocation.Flag("prefix").value_or("");
  client::Program commit;
  std::vector<v1::TensorInfo> stored;
  for (const ArchiveEntry& entry : entries) {
    const std::string name = prefix + entry.name;
    const std::string place =
        absl::StrCat(invocation.operands[0], ": ", Quote(entry.name));
    if (name.empty() || name[0] == '$' || !IsUtf8(name))
      return absl::InvalidArgumentError(place + " cannot be a tensor's name");
    const ReadOptions options = {.note = [&](std::string_view note) {
      Note(absl::StrCat(place, ": ", note));
    }};
    const absl::StatusOr<TensorSource> source = entry.open(options);
    // With nothing else to store, it is the error.
    if (absl::IsUnimplemented(source.status()) &&
        (!stored.empty() || &entry != &entries.back())) {
      options.note(absl::StrCat("left out, since ", source.status().message()));
      continue;
    }
    ABSL_RETURN_IF_ERROR(InFile(place, source.status()));
    const std::string staged = StagingName(stored.size());
    ABSL_ASSIGN_OR_RETURN(const v1::UploadResponse uploaded,
                          Upload(invocation, session, staged, place, *source));
    stored.emplace_back(uploaded.tensor()).set_name(name);
    commit.Store(name, commit.Stored(staged));
  }
  ABSL_ASSIGN_OR_RETURN(const v1::ExecuteResponse response,
                        session.Execute(commit, {}, invocation.timeout));
  for (v1::TensorInfo& tensor : stored) tensor.set_version(response.version());
  PrintTensors(invocation, stored);
  return absl::OkStatus();
}

absl::Status WriteArchive(const Invocation& invocation,
                          const client::Session& session, Format format) {
  const std::string prefix = invocation.Flag("prefix").value_or("");
  ABSL_ASSIGN_OR_RETURN(const std::set<std::string> names,
                        NamesToExport(invocation, session, prefix));
  client::Program snapshot;
  for (const std::string& name : names)
    snapshot.Store(StagingName(snapshot.proto().store_size()),
                   snapshot.Stored(name));
  ABSL_RETURN_IF_ERROR(SuggestTensor(
      session.Execute(snapshot, {}, invocation.timeout).status(), session));

  std::vector<v1::TensorInfo> written;
  std::vector<NamedTensor> tensors;
  for (const std::string& name : names) {
    ABSL_ASSIGN_OR_RETURN(const v1::TensorInfo staged,
                          session.GetTensorInfo(StagingName(tensors.size())));
    tensors.push_back(
        {name.substr(prefix.size()), Download(invocation, session, staged)});
    written.emplace_back(staged).set_name(tensors.back().name);
    if (format == Format::kNpz && staged.dtype() == v1::DTYPE_BF16)
      Note(absl::StrCat(".npz has no bf16; writing ", Quote(name), " as f32"));
  }
  // Wide elements first, so that every tensor of the file is aligned.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const NamedTensor& tensor) {
                             return client::ElementSize(tensor.source.dtype);
                           });
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file,
                        OutputFile::Create(invocation.operands[0]));
  ABSL_RETURN_IF_ERROR(format == Format::kNpz
                           ? WriteNpz(tensors, *file)
                           : WriteSafetensors(tensors, *file));
  ABSL_RETURN_IF_ERROR(file->Commit());
  PrintTensors(invocation, written);
  return absl::OkStatus();
}

}  // namespace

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
  ABSL_RETURN_IF_ERROR(invocation.Connect().GetServerInfo().status());
  const absl::StatusOr<TensorSource> source = OpenTensorFile(path, options);
  ABSL_RETURN_IF_ERROR(InFile(place, source.status()));
  ABSL_ASSIGN_OR_RETURN(const auto session,
                        invocation.OpenSession(Access::kStore));
  ABSL_ASSIGN_OR_RETURN(const v1::UploadResponse response,
                        Upload(invocation, session, name, place, *source));
  invocation.Print(ToJson(response.tensor()), Line(response.tensor()));
  return absl::OkStatus();
}

absl::Status Get(const Invocation& invocation) {
  const std::string path = invocation.Operand(1, "-");
  const bool to_output = path == "-" || path == "/dev/stdout";
  ABSL_ASSIGN_OR_RETURN(std::optional<Format> format, FormatFlag(invocation));
  // With --json, standard output gets one object, with the values in it.
  const bool in_object = to_output && invocation.Has("json") && !format;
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

  ABSL_ASSIGN_OR_RETURN(const auto session,
                        invocation.OpenSession(Access::kRead));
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
        in_object ? ToJson(tensor).Add("values", Json::Raw("")).text : "";
    if (in_object) opening.pop_back();
    return file->Write(
        opening +
        encoder.emplace(*format, tensor.dtype(), tensor.shape()).Begin());
  };
  const auto on_bytes = [&](std::string_view bytes) {
    return file->Write(encoder->Encode(bytes));
  };
  const bool on_terminal = to_output && isatty(STDOUT_FILENO) != 0;
  const auto tensor = session.DownloadTo(
      invocation.operands[0], on_header, on_bytes,
      {.progress = on_terminal ? client::Progress() : ProgressBar(),
       .timeout = invocation.timeout});
  ABSL_RETURN_IF_ERROR(SuggestTensor(tensor.status(), session));
  ABSL_RETURN_IF_ERROR(
      file->Write(absl::StrCat(in_object ? "}" : "", encoder->End())));
  ABSL_RETURN_IF_ERROR(file->Commit());
  if (!to_output) invocation.Print(ToJson(*tensor));
  return absl::OkStatus();
}

absl::Status Import(const Invocation& invocation) {
  const std::string& path = invocation.operands[0];
  ABSL_RETURN_IF_ERROR(invocation.Connect().GetServerInfo().status());
  const auto file = InputFile::Open(path);
  ABSL_RETURN_IF_ERROR(InFile(path, file.status()));
  const auto entries = ReadArchive(**file);
  ABSL_RETURN_IF_ERROR(InFile(path, entries.status()));
  ABSL_ASSIGN_OR_RETURN(const auto session,
                        invocation.OpenSession(Access::kStore));
  return session.WithTemporaries(
      [&] { return StoreEntries(invocation, session, *entries); });
}

absl::Status Export(const Invocation& invocation) {
  const std::string& path = invocation.operands[0];
  const Format format = FormatOfPath(path).value_or(Format::kRaw);
  if (!IsArchive(format)) {
    return UsageError(
        absl::StrCat(Quote(path), " should end in .safetensors or .npz"));
  }
  ABSL_ASSIGN_OR_RETURN(const auto session,
                        invocation.OpenSession(Access::kRead));
  return session.WithTemporaries(
      [&] { return WriteArchive(invocation, session, format); });
}

}  // namespace tensord::cli
