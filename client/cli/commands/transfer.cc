// Moves tensors between files and the server. Those of an archive pass through
// the handle's "$" names, so that all of them come from one snapshot or appear
// in one commit.

#include <algorithm>
#include <memory>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/file_input.h"
#include "client/cli/commands/stored_table.h"
#include "client/cli/files/archive.h"
#include "client/cli/files/npy.h"
#include "client/cli/files/writer.h"
#include "client/cli/terminal/progress_bar.h"

namespace tensord::cli {
namespace {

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

// Where `get` writes.
struct Destination {
  // Strings must not act on a terminal.
  absl::Status operator()(std::string_view bytes) const {
    return on_terminal && IsCsv(format) ? file.Write(EscapeLines(bytes))
                                        : file.Write(bytes);
  }
  client::Progress Bar() const {
    return on_terminal ? client::Progress() : ProgressBar();
  }

  OutputFile& file;
  Format format;
  bool
      in_object;  // Whether the values go inside the object that --json prints.
  bool on_terminal;
};

absl::Status CheckHolds(const Destination& to, const v1::TensorInfo& tensor) {
  if (tensor.dtype() == v1::DTYPE_STRING && !IsCsv(to.format) &&
      to.format != Format::kJson) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quote(tensor.name()),
                     " is strings, which raw bytes cannot hold; .csv, .tsv, "
                     ".json and .npy can"));
  }
  if (IsCsv(to.format) && tensor.shape_size() > 2) {
    Note(absl::StrCat(
        "writing ", client::TypeName(tensor.dtype(), tensor.shape()),
        " as rows of its last axis; .npy and .json keep the shape"));
  }
  if (to.format == Format::kNpy && tensor.dtype() == v1::DTYPE_BF16)
    Note(".npy has no bf16; writing the same values as f32");
  return absl::OkStatus();
}

// The file's header has the longest string's length, so they are downloaded
// twice, from one snapshot.
absl::StatusOr<Json> GetStringsAsNpy(const Invocation& invocation,
                                     const client::Session& session,
                                     const Destination& to) {
  client::Program snapshot;
  snapshot.Store(StagingName(0), snapshot.Stored(invocation.operands[0]));
  ABSL_ASSIGN_OR_RETURN(const auto taken,
                        session.Execute(snapshot, {}, invocation.timeout));
  ABSL_ASSIGN_OR_RETURN(
      const NpyFile npy,
      EncodeNpy(Download(invocation, session, taken.stored(0))));
  ABSL_RETURN_IF_ERROR(npy.write(to));
  return ToJson(taken.read(0));
}

absl::StatusOr<Json> GetTensor(const Invocation& invocation,
                               const client::Session& session,
                               const Destination& to) {
  const std::string& name = invocation.operands[0];
  if (to.format == Format::kNpy) {
    ABSL_ASSIGN_OR_RETURN(const auto tensor, session.GetTensorInfo(name));
    if (tensor.dtype() == v1::DTYPE_STRING)
      return GetStringsAsNpy(invocation, session, to);
  }
  std::optional<TensorEncoder> encoder;
  const auto on_header = [&](const v1::TensorInfo& tensor) -> absl::Status {
    ABSL_RETURN_IF_ERROR(CheckHolds(to, tensor));
    std::string opening =
        to.in_object ? ToJson(tensor).Add("values", Json::Raw("")).text : "";
    if (to.in_object) opening.pop_back();
    return to(
        opening +
        encoder.emplace(to.format, tensor.dtype(), tensor.shape()).Begin());
  };
  const auto on_bytes = [&](std::string_view bytes) {
    return to(encoder->Encode(bytes));
  };
  ABSL_ASSIGN_OR_RETURN(const v1::TensorInfo tensor,
                        session.DownloadTo(name, on_header, on_bytes,
                                           {.progress = to.Bar(),
                                            .timeout = invocation.timeout}));
  ABSL_RETURN_IF_ERROR(
      to(absl::StrCat(to.in_object ? "}" : "", encoder->End())));
  return ToJson(tensor);
}

absl::StatusOr<Json> GetTable(const Invocation& invocation,
                              const client::Session& session,
                              const std::string& table, const Destination& to) {
  if (!IsCsv(to.format) && to.format != Format::kJson) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quote(table),
                     " is a table, which only .csv, .tsv and .json can hold; "
                     "one column is a tensor, such as ",
                     Quote(table + "/key")));
  }
  ABSL_ASSIGN_OR_RETURN(
      const int64_t rows,
      WriteTable(invocation, session, table, to.format, to, to.Bar()));
  return Json{{"name", table}, {"row_count", rows}};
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
  options.key = invocation.Flag("key");
  const std::string place = PlaceOf(path);
  std::set<std::string> told;  // The file may be read more than once.
  options.note = [&](std::string_view note) {
    if (told.emplace(note).second) Note(absl::StrCat(place, ": ", note));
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

  ABSL_ASSIGN_OR_RETURN(const auto session,
                        invocation.OpenSession(Access::kRead));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file,
                        OutputFile::Create(path));
  const Destination to = {*file, *format, in_object,
                          isatty(file->descriptor()) != 0};
  ABSL_ASSIGN_OR_RETURN(const auto table,
                        TableMeant(session, invocation.operands[0]));
  const absl::StatusOr<Json> written =
      table ? GetTable(invocation, session, *table, to)
            : GetTensor(invocation, session, to);
  ABSL_RETURN_IF_ERROR(SuggestTensor(written.status(), session));
  ABSL_RETURN_IF_ERROR(file->Commit());
  if (!to_output) invocation.Print(*written);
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
