// Lists and removes what a server holds.

#include <iostream>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/signature.h"

namespace tensord::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

void PrintListing(const Invocation& invocation, const Rows& rows,
                  const std::vector<std::string>& objects) {
  std::cout << (invocation.json() ? JsonList(objects) + "\n"
                : objects.empty() ? ""
                                  : Table(rows));
}

std::string_view PrefixOperand(const Invocation& invocation) {
  return invocation.operands.empty() ? std::string_view()
                                     : invocation.operands[0];
}

absl::Status DescribeProgram(const Invocation& invocation,
                             const client::Session& session) {
  ABSL_ASSIGN_OR_RETURN(const v1::GetProgramInfoResponse info,
                        session.GetProgramInfo(invocation.operands[0]));
  Rows rows = {{"program", Signature(info.program())},
               {"description", info.program().description()},
               {"steps", absl::StrCat(info.program().step_count())},
               {"version", absl::StrCat(info.program().version())}};
  JsonObject object = ToJson(info.program());
  for (const auto& [key, names] :
       {std::pair("reads", &info.reads()), std::pair("stores", &info.stores()),
        std::pair("deletes", &info.deletes()),
        std::pair("calls", &info.calls())}) {
    if (!names->empty()) rows.push_back({key, absl::StrJoin(*names, ", ")});
    std::vector<std::string> strings;
    for (const std::string& name : *names) strings.push_back(JsonString(name));
    object.List(key, strings);
  }
  std::cout << (invocation.json() ? object.Finish() + "\n" : Table(rows));
  return absl::OkStatus();
}

}  // namespace

absl::Status List(const Invocation& invocation) {
  const auto session =
      invocation.OpenSession(invocation.Connect(), Invocation::kRead);
  std::vector<v1::TensorInfo> tensors;
  if (client::ErrorReason(session.status()) == "SESSION_NOT_FOUND") {
    Note(absl::StrCat("nothing has been stored in the session ",
                      Quote(*invocation.SessionName())));
  } else {
    ABSL_RETURN_IF_ERROR(session.status());
    ABSL_ASSIGN_OR_RETURN(tensors,
                          session->ListTensors(PrefixOperand(invocation)));
  }
  Rows rows = {{"NAME", "TYPE", "SIZE", "VERSION"}};
  std::vector<std::string> objects;
  for (const v1::TensorInfo& tensor : tensors) {
    ABSL_ASSIGN_OR_RETURN(const int64_t bytes,
                          client::ByteCount(tensor.dtype(), tensor.shape()));
    rows.push_back({tensor.name(),
                    client::TypeName(tensor.dtype(), tensor.shape()),
                    ByteSize(bytes), absl::StrCat(tensor.version())});
    objects.push_back(ToJson(tensor).Integer("bytes", bytes).Finish());
  }
  PrintListing(invocation, rows, objects);
  return absl::OkStatus();
}

absl::Status Remove(const Invocation& invocation) {
  ABSL_ASSIGN_OR_RETURN(
      const client::Session session,
      invocation.OpenSession(invocation.Connect(), Invocation::kChange));
  client::Program program;
  std::vector<std::string> removed;
  for (const std::string& name :
       std::set(invocation.operands.begin(), invocation.operands.end())) {
    program.Delete(name);
    removed.push_back(JsonString(name));
  }
  ABSL_RETURN_IF_ERROR(SuggestTensor(
      session.Execute(program, {}, invocation.timeout).status(), session));
  if (invocation.json())
    std::cout << JsonObject().List("removed", removed).Finish() << "\n";
  return absl::OkStatus();
}

absl::Status Programs(const Invocation& invocation) {
  const auto doomed = invocation.Flag("delete");
  if (doomed && !invocation.operands.empty())
    return UsageError("--delete takes one program");
  ABSL_ASSIGN_OR_RETURN(
      const client::Session session,
      invocation.OpenSession(invocation.Connect(),
                             doomed ? Invocation::kChange : Invocation::kRead));
  if (doomed) {
    ABSL_RETURN_IF_ERROR(session.DeleteProgram(*doomed));
    if (invocation.json())
      std::cout << JsonObject().String("deleted", *doomed).Finish() << "\n";
    return absl::OkStatus();
  }
  if (!invocation.operands.empty()) return DescribeProgram(invocation, session);
  ABSL_ASSIGN_OR_RETURN(const auto programs, session.ListPrograms());
  Rows rows = {{"PROGRAM", "DESCRIPTION"}};
  std::vector<std::string> objects;
  for (const v1::ProgramInfo& program : programs) {
    rows.push_back({Signature(program), program.description()});
    objects.push_back(ToJson(program).Finish());
  }
  PrintListing(invocation, rows, objects);
  return absl::OkStatus();
}

absl::Status Info(const Invocation& invocation) {
  ABSL_ASSIGN_OR_RETURN(const v1::GetServerInfoResponse info,
                        invocation.Connect().GetServerInfo());
  const std::string role = absl::AsciiStrToLower(
      absl::StripPrefix(v1::Role_Name(info.role()), "ROLE_"));
  Rows rows = {{"address", invocation.Address()},
               {"server", info.server()},
               {"tenant", info.tenant()},
               {"role", role},
               {"durable", info.durable() ? "yes" : "no"},
               {"version", info.version()},
               {"instruction set", info.instruction_set()},
               {"threads", absl::StrCat(info.threads())},
               {"memory used", ByteSize(info.used_bytes())}};
  JsonObject limits;
  for (const auto& [name, limit] : std::map<std::string, int64_t>(
           info.limits().begin(), info.limits().end())) {
    const bool in_bytes = name.ends_with("_bytes") || name.ends_with("_limit");
    rows.push_back({name, in_bytes ? ByteSize(limit) : absl::StrCat(limit)});
    limits.Integer(name, limit);
  }
  if (!invocation.json()) {
    std::cout << Table(rows);
    return absl::OkStatus();
  }
  std::vector<std::string> dtypes, ops;
  for (const v1::DtypeInfo& dtype : info.dtypes())
    dtypes.push_back(JsonString(dtype.name()));
  for (const std::string& op : info.ops()) ops.push_back(JsonString(op));
  std::cout << JsonObject()
                   .String("address", invocation.Address())
                   .String("server", info.server())
                   .String("tenant", info.tenant())
                   .String("role", role)
                   .Bool("durable", info.durable())
                   .String("version", info.version())
                   .String("boot_id", info.boot_id())
                   .String("instruction_set", info.instruction_set())
                   .Integer("threads", info.threads())
                   .Integer("used_bytes", info.used_bytes())
                   .Raw("limits", limits.Finish())
                   .List("dtypes", dtypes)
                   .List("ops", ops)
                   .Finish()
            << "\n";
  return absl::OkStatus();
}

}  // namespace tensord::cli
