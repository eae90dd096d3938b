// Lists and removes what a server holds.

#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/commands/commands.h"

namespace tensord::cli {

absl::Status List(const Invocation& invocation) {
  const auto session = invocation.OpenSession(Access::kRead);
  std::vector<v1::TensorInfo> tensors;
  if (client::ErrorReason(session.status()) == "SESSION_NOT_FOUND") {
    Note(absl::StrCat("nothing has been stored in the session ",
                      Quote(*invocation.SessionName())));
  } else {
    ABSL_RETURN_IF_ERROR(session.status());
    ABSL_ASSIGN_OR_RETURN(tensors, session->ListTensors(invocation.Operand(0)));
  }
  TableRows rows = {{"NAME", "TYPE", "SIZE", "VERSION"}};
  std::vector<Json> objects;
  for (const v1::TensorInfo& tensor : tensors) {
    ABSL_ASSIGN_OR_RETURN(const int64_t bytes,
                          client::ByteCount(tensor.dtype(), tensor.shape()));
    rows.push_back({tensor.name(),
                    client::TypeName(tensor.dtype(), tensor.shape()),
                    ByteSize(bytes), absl::StrCat(tensor.version())});
    objects.push_back(ToJson(tensor).Add("bytes", bytes));
  }
  invocation.Print(objects, objects.empty() ? "" : Table(rows));
  return absl::OkStatus();
}

absl::Status Remove(const Invocation& invocation) {
  ABSL_ASSIGN_OR_RETURN(const auto session,
                        invocation.OpenSession(Access::kChange));
  const std::set names(invocation.operands.begin(), invocation.operands.end());
  ABSL_RETURN_IF_ERROR(
      SuggestTensor(session.Delete({names.begin(), names.end()}), session));
  invocation.Print({{"removed", names}});
  return absl::OkStatus();
}

absl::Status Info(const Invocation& invocation) {
  ABSL_ASSIGN_OR_RETURN(const v1::GetServerInfoResponse info,
                        invocation.Connect().GetServerInfo());
  const std::string role = absl::AsciiStrToLower(
      absl::StripPrefix(v1::Role_Name(info.role()), "ROLE_"));
  const std::string& address = invocation.Connect().address();
  TableRows rows = {{"address", address},
                    {"server", info.server()},
                    {"tenant", info.tenant()},
                    {"role", role},
                    {"durable", info.durable() ? "yes" : "no"},
                    {"version", info.version()},
                    {"instruction set", info.instruction_set()},
                    {"threads", absl::StrCat(info.threads())},
                    {"memory used", ByteSize(info.used_bytes())}};
  Json limits = {};
  for (const auto& [name, limit] : std::map<std::string, int64_t>(
           info.limits().begin(), info.limits().end())) {
    const bool in_bytes = name.ends_with("_bytes") || name.ends_with("_limit");
    rows.push_back({name, in_bytes ? ByteSize(limit) : absl::StrCat(limit)});
    limits.Add(name, limit);
  }
  std::vector<std::string> dtypes;
  for (const v1::DtypeInfo& dtype : info.dtypes())
    dtypes.push_back(dtype.name());
  invocation.Print({{"address", address},
                    {"server", info.server()},
                    {"tenant", info.tenant()},
                    {"role", role},
                    {"durable", info.durable()},
                    {"version", info.version()},
                    {"boot_id", info.boot_id()},
                    {"instruction_set", info.instruction_set()},
                    {"threads", info.threads()},
                    {"used_bytes", info.used_bytes()},
                    {"limits", limits},
                    {"dtypes", dtypes},
                    {"ops", info.ops()}},
                   Table(rows));
  return absl::OkStatus();
}

}  // namespace tensord::cli
