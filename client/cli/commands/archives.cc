// Moves many tensors between one file and the server. Both ways they pass
// through the handle's "$" names, so that all of them come from one snapshot or
// appear in one commit.

#include <algorithm>
#include <iostream>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/transfer.h"
#include "client/cli/files/archive.h"
#include "client/cli/terminal/progress_bar.h"

namespace tensord::cli {
namespace {

std::string StagingName(size_t index) { return absl::StrCat("$", index); }

void PrintTensors(const Invocation& invocation,
                  const std::vector<v1::TensorInfo>& tensors) {
  std::vector<std::string> objects;
  std::string lines;
  for (const v1::TensorInfo& tensor : tensors) {
    objects.push_back(ToJson(tensor).Finish());
    absl::StrAppend(&lines, Escape(tensor.name()), " ",
                    client::TypeName(tensor.dtype(), tensor.shape()), "\n");
  }
  std::cout << (invocation.json() ? JsonList(objects) + "\n" : lines);
}

// The tensor is downloaded when the source is written.
TensorSource Download(const Invocation& invocation,
                      const client::Session& session,
                      const v1::TensorInfo& tensor) {
  const auto download = [&, name = tensor.name()](Sink sink) {
    ProgressBar bar;
    return session
        .DownloadTo(
            name, [](const v1::TensorInfo&) { return absl::OkStatus(); }, sink,
            {.progress = std::bind_front(&ProgressBar::Update, &bar),
             .timeout = invocation.timeout})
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

absl::Status Import(const Invocation& invocation) {
  const std::string& path = invocation.operands[0];
  const client::Client client = invocation.Connect();
  ABSL_RETURN_IF_ERROR(client.GetServerInfo().status());
  const auto file = InputFile::Open(path);
  ABSL_RETURN_IF_ERROR(InFile(path, file.status()));
  const auto entries = ReadArchive(**file);
  ABSL_RETURN_IF_ERROR(InFile(path, entries.status()));
  ABSL_ASSIGN_OR_RETURN(const client::Session session,
                        invocation.OpenSession(client, Invocation::kStore));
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
  ABSL_ASSIGN_OR_RETURN(
      const client::Session session,
      invocation.OpenSession(invocation.Connect(), Invocation::kRead));
  return session.WithTemporaries(
      [&] { return WriteArchive(invocation, session, format); });
}

}  // namespace tensord::cli
