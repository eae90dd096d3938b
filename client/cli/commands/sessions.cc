// Whole sessions: lists and deletes them, backs them up, and moves them between
// the servers of a cluster.

#include <unistd.h>

#include <algorithm>
#include <memory>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "client/cli/commands/commands.h"
#include "client/cli/files/file.h"
#include "client/cli/terminal/progress_bar.h"

namespace tensord::cli {
namespace {

Json ToJson(const v1::SessionInfo& session) {
  return {{"name", session.name()},
          {"tenant", session.tenant()},
          {"id", session.id()},
          {"server", session.server()},
          {"address", session.address()},
          {"durable", session.durable()},
          {"version", session.version()},
          {"tensor_count", session.tensor_count()},
          {"program_count", session.program_count()},
          {"handle_count", session.handle_count()},
          {"used_bytes", session.used_bytes()},
          {"limit_bytes", session.limit_bytes()},
          {"problem", session.problem()}};
}

void PrintSessions(const Invocation& invocation,
                   const std::vector<v1::SessionInfo>& sessions) {
  TableRows rows;
  const auto add_row = [&](std::vector<std::string> cells,
                           std::string_view tenant, std::string_view server) {
    if (invocation.Has("all_servers")) cells.emplace(cells.begin() + 1, server);
    if (invocation.Has("all_tenants")) cells.emplace(cells.begin() + 1, tenant);
    rows.push_back(std::move(cells));
  };
  add_row({"NAME", "TENSORS", "USED", "LIMIT", "HANDLES", "VERSION", "DURABLE"},
          "TENANT", "SERVER");
  std::vector<Json> objects;
  for (const v1::SessionInfo& session : sessions) {
    add_row({session.name(), absl::StrCat(session.tensor_count()),
             ByteSize(session.used_bytes()), ByteSize(session.limit_bytes()),
             absl::StrCat(session.handle_count()),
             absl::StrCat(session.version()), session.durable() ? "yes" : "no"},
            session.tenant(), session.server());
    objects.push_back(ToJson(session));
    if (!session.problem().empty() && !invocation.Has("json")) {
      Note(absl::StrCat(Quote(session.name()), " at ", Quote(session.server()),
                        " cannot be opened: ", session.problem()));
    }
  }
  invocation.Print(objects, sessions.empty() ? "" : Table(rows));
}

absl::StatusOr<std::vector<v1::SessionInfo>> ListAt(
    const Invocation& invocation,
    const absl::StatusOr<client::Client>& client) {
  ABSL_RETURN_IF_ERROR(client.status());
  return client->ListSessions(invocation.Operand(0),
                              invocation.Has("all_tenants"));
}

// Prints what it can get, and fails if that is not all.
absl::Status ListEverywhere(const Invocation& invocation,
                            const client::Client& client) {
  ABSL_ASSIGN_OR_RETURN(const auto servers, client.ListServers());
  std::vector<v1::SessionInfo> all;
  absl::Status failure;
  std::string missing;
  for (const v1::ServerAddress& server : servers) {
    const auto sessions = ListAt(invocation, client.At(server));
    if (sessions.ok()) {
      all.insert(all.end(), sessions->begin(), sessions->end());
    } else {
      absl::StrAppend(&missing, failure.ok() ? "" : ", ",
                      Quote(server.server()));
      failure.Update(sessions.status());
    }
  }
  std::ranges::stable_sort(all, {}, [](const v1::SessionInfo& session) {
    return std::tie(session.tenant(), session.name());
  });
  PrintSessions(invocation, all);
  if (failure.ok()) return failure;
  return WithMessage(failure, absl::StrCat("cannot list the sessions of ",
                                           missing, ": ", failure.message()));
}

// The progress bar lasts as long as they do.
client::SessionTransferOptions Options(const Invocation& invocation,
                                       int64_t size = 0) {
  return {.tenant = invocation.Flag("tenant"),
          .progress = ProgressBar(size),
          .timeout = invocation.timeout};
}

void Report(const Invocation& invocation, const v1::SessionInfo& session,
            std::string_view what_happened) {
  invocation.Print(
      ToJson(session),
      absl::StrCat(Escape(session.name()), ": ",
                   Count(session.tensor_count(), "tensor"), " and ",
                   Count(session.program_count(), "program"), " at version ",
                   session.version(), ", ", what_happened, "\n"));
}

absl::StatusOr<v1::SessionInfo> SendDump(const Invocation& invocation,
                                         std::string_view name, InputFile& file,
                                         std::optional<bool> durable) {
  std::string_view rest = file.contents();
  client::SessionTransferOptions options = Options(invocation, rest.size());
  options.replace = invocation.Has("replace");
  options.rewind = [&] {
    rest = file.contents();
    return absl::OkStatus();
  };
  const auto read = [&]() -> absl::StatusOr<std::string_view> {
    file.DoneBefore(rest);
    const std::string_view piece = rest.substr(0, kPieceBytes);
    rest.remove_prefix(piece.size());
    return piece;
  };
  return invocation.Connect().RestoreSession(name, read, durable, options);
}

}  // namespace

absl::Status Sessions(const Invocation& invocation) {
  const client::Client& client = invocation.Connect();
  if (const auto name = invocation.Flag("delete")) {
    if (!invocation.operands.empty() || invocation.Has("all_tenants"))
      return UsageError("--delete takes one session");
    ABSL_RETURN_IF_ERROR(
        client.DeleteSession(*name, invocation.Flag("tenant")));
    invocation.Print({{"deleted", *name}});
    return absl::OkStatus();
  }
  if (invocation.Has("tenant"))
    return UsageError("--tenant goes with --delete; to list, --all_tenants");
  if (invocation.Has("all_servers")) return ListEverywhere(invocation, client);
  ABSL_ASSIGN_OR_RETURN(const auto sessions, ListAt(invocation, client));
  PrintSessions(invocation, sessions);
  return absl::OkStatus();
}

absl::Status Dump(const Invocation& invocation) {
  const std::string& path = invocation.operands[0];
  const bool to_output = path == "-" || path == "/dev/stdout";
  if (to_output && isatty(STDOUT_FILENO) != 0)
    return UsageError("a dump is binary: name a file, or redirect the output");
  ABSL_ASSIGN_OR_RETURN(const std::string name, invocation.SessionName());
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file,
                        OutputFile::Create(path, OutputFile::kOwner));
  const auto write = [&](std::string_view bytes) { return file->Write(bytes); };
  ABSL_ASSIGN_OR_RETURN(
      const auto session,
      invocation.Connect().DumpSession(name, write, Options(invocation)));
  ABSL_RETURN_IF_ERROR(file->Commit());
  if (!to_output) Report(invocation, session, "dumped");
  return absl::OkStatus();
}

absl::Status Restore(const Invocation& invocation) {
  std::optional<bool> durable;
  if (invocation.Has("durable")) durable = true;
  if (invocation.Has("no_durable")) durable = false;
  ABSL_ASSIGN_OR_RETURN(const std::string name, invocation.SessionName(""));
  // Reading uses up a pipe, so the server must answer first.
  ABSL_RETURN_IF_ERROR(invocation.Connect().GetServerInfo().status());
  const std::string& path = invocation.operands[0];
  const auto file = InputFile::Open(path);
  if (!file.ok()) {
    return WithMessage(file.status(),
                       absl::StrCat(path, ": ", file.status().message()));
  }
  const auto session = SendDump(invocation, name, **file, durable);
  if (client::ErrorReason(session.status()) == "SESSION_EXISTS") {
    return WithHint(session.status(),
                    "Add --replace, or restore under another name with "
                    "--session.");
  }
  if (client::ErrorReason(session.status()) == "NOT_DURABLE" && !durable)
    return WithHint(session.status(), "--no_durable restores it to memory.");
  ABSL_RETURN_IF_ERROR(session.status());
  Report(invocation, *session, "restored");
  return absl::OkStatus();
}

absl::Status Move(const Invocation& invocation) {
  const client::Client& client = invocation.Connect();
  ABSL_ASSIGN_OR_RETURN(const client::Client destination,
                        client.At(invocation.operands[1]));
  ABSL_ASSIGN_OR_RETURN(const auto session,
                        client.MoveSession(invocation.operands[0], destination,
                                           Options(invocation)));
  Report(invocation, session, "on " + Escape(session.server()));
  return absl::OkStatus();
}

absl::Status Release(const Invocation& invocation) {
  const std::string& server = invocation.operands[0];
  ABSL_ASSIGN_OR_RETURN(const int64_t count,
                        invocation.Connect().ReleaseServer(server));
  invocation.Print({{"server", server}, {"released_count", count}},
                   absl::StrCat("released ", Count(count, "session name"),
                                " of ", Escape(server), "\n"));
  return absl::OkStatus();
}

}  // namespace tensord::cli
