// Moves many tensors between one file and the server. Both ways they pass
// through the handle's "$" names, so that all of them come from one snapshot or
// appear in one commit.

#include <algorithm>
#include <iostream>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/cli/commands/commands.h"
#include "client/cli/files/archive.h"
#include "client/cli/terminal/progress_bar.h"

namespace tensord::cli {
namespace {

std::string StagingName(size_t index) { return absl::StrCat("$", index); }

absl::Status InFile(const std::string& path, const absl::Status& status) {
  return status.ok() ? status
                     : absl::InvalidArgumentError(
                           absl::StrCat(path, ": ", status.message()));
}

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

absl::Status UploadEntry(const ArchiveEntry& entry, const std::string& name,
                         const client::Session& session,
                         const Invocation& invocation) {
  const std::string place =
      absl::StrCat(invocation.operands[0], ": ", Quote(entry.name));
  const ReadOptions options;
  absl::StatusOr<TensorSource> source = entry.open(options);
  ABSL_RETURN_IF_ERROR(InFile(place, source.status()));
  ProgressBar bar;
  return session
      .UploadFrom(name, source->dtype, source->shape,
                  [&](absl::Span<char> chunk) {
                    return InFile(place, source->read(chunk));
                  },
                  {.progress = [&](int64_t done,
                                   int64_t total) { bar.Update(done, total); },
                   .timeout = invocation.timeout})
      .status();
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

}  // namespace

absl::Status Import(const Invocation& invocation) {
  const std::string& path = invocation.operands[0];
  const std::string prefix = invocation.Flag("prefix").value_or("");
  const client::Client client = invocation.Connect();
  ABSL_RETURN_IF_ERROR(client.GetServerInfo().status());
  const auto file = InputFile::Open(path);
  ABSL_RETURN_IF_ERROR(InFile(path, file.status()));
  const auto entries = ReadArchive(**file);
  ABSL_RETURN_IF_ERROR(InFile(path, entries.status()));

  ABSL_ASSIGN_OR_RETURN(const client::Session session,
                        invocation.OpenSession(client, Invocation::kStore));
  client::Program commit;
  for (size_t i = 0; i < entries->size(); ++i) {
    const std::string name = prefix + (*entries)[i].name;
    if (name.empty() || name[0] == '$' || !IsUtf8(name)) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ": ", Quote(name), " cannot be a tensor's name"));
    }
    ABSL_RETURN_IF_ERROR(
        UploadEntry((*entries)[i], StagingName(i), session, invocation));
    commit.Store(name, commit.Stored(StagingName(i)));
  }
  ABSL_ASSIGN_OR_RETURN(const v1::ExecuteResponse response,
                        session.Execute(commit, {}, invocation.timeout));
  PrintTensors(invocation,
               {response.stored().begin(), response.stored().end()});
  return absl::OkStatus();
}

absl::Status Export(const Invocation& invocation) {
  const std::string& path = invocation.operands[0];
  const Format format = FormatOfPath(path).value_or(Format::kRaw);
  if (!IsArchive(format)) {
    return UsageError(
        absl::StrCat(Quote(path), " should end in .safetensors or .npz"));
  }
  const std::string prefix = invocation.Flag("prefix").value_or("");
  ABSL_ASSIGN_OR_RETURN(
      const client::Session session,
      invocation.OpenSession(invocation.Connect(), Invocation::kRead));
  ABSL_ASSIGN_OR_RETURN(const std::set<std::string> names,
                        NamesToExport(invocation, session, prefix));
  client::Program snapshot;
  for (const std::string& name : names)
    snapshot.Store(StagingName(snapshot.proto().store_size()),
                   snapshot.Stored(name));
  const auto response = session.Execute(snapshot, {}, invocation.timeout);
  ABSL_RETURN_IF_ERROR(SuggestTensor(response.status(), session));

  // Wide elements first, so that every tensor of the file is aligned.
  std::vector<std::pair<std::string, v1::TensorInfo>> staged;
  auto name = names.begin();
  for (v1::TensorInfo tensor : response->stored()) {
    tensor.set_name((name++)->substr(prefix.size()));
    staged.emplace_back(StagingName(staged.size()), std::move(tensor));
  }
  std::ranges::stable_sort(staged, std::greater(), [](const auto& pair) {
    return client::ElementSize(pair.second.dtype());
  });
  std::vector<v1::TensorInfo> tensors;
  tensors.reserve(staged.size());
  for (const auto& [staging_name, tensor] : staged) tensors.push_back(tensor);

  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file,
                        OutputFile::Create(path));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<ArchiveWriter> writer,
                        format == Format::kNpz
                            ? WriteNpz(tensors, *file)
                            : WriteSafetensors(tensors, *file));
  for (const auto& [staging_name, tensor] : staged) {
    if (format == Format::kNpz && tensor.dtype() == v1::DTYPE_BF16)
      Note(absl::StrCat(".npz has no bf16; writing ", Quote(tensor.name()),
                        " as f32"));
    ProgressBar bar;
    ABSL_RETURN_IF_ERROR(
        session
            .DownloadTo(
                staging_name,
                [&](const v1::TensorInfo&) { return writer->Begin(tensor); },
                [&](std::string_view bytes) { return writer->Write(bytes); },
                {.progress = [&](int64_t done,
                                 int64_t total) { bar.Update(done, total); },
                 .timeout = invocation.timeout})
            .status());
  }
  ABSL_RETURN_IF_ERROR(writer->Finish());
  ABSL_RETURN_IF_ERROR(file->Commit());
  PrintTensors(invocation, tensors);
  return absl::OkStatus();
}

}  // namespace tensord::cli
