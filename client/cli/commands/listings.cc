// Lists and removes what a server holds.

#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/stored_table.h"

namespace tensord::cli {
namespace {

// Up to and with the last slash: for a column, its table.
std::string_view FolderOf(std::string_view name) {
  return name.substr(0, name.rfind('/') + 1);
}

// A table gets a line of its own, "NAME/", above its columns.
void PrintListing(const Invocation& invocation,
                  absl::Span<const v1::TensorInfo> tensors) {
  std::map<std::string_view, int64_t> row_counts;
  for (const v1::TensorInfo& tensor : tensors) {
    if (tensor.table_key())
      row_counts[FolderOf(tensor.name())] = tensor.shape(0);
  }
  std::set<std::string_view> announced;
  TableRows rows = {{"NAME", "TYPE", "SIZE", "VERSION"}};
  std::vector<Json> objects;
  for (const v1::TensorInfo& tensor : tensors) {
    // Only reading strings would tell their size.
    const auto bytes = client::ByteCount(tensor.dtype(), tensor.shape());
    objects.push_back(ToJson(tensor).Add(
        "bytes", bytes.ok() ? Json(*bytes) : Json::Raw("null")));
    if (const auto table = row_counts.find(FolderOf(tensor.name()));
        table != row_counts.end()) {
      const auto& [folder, count] = *table;
      objects.back().Add("table", absl::StripSuffix(folder, "/"));
      if (announced.insert(folder).second)
        rows.push_back({std::string(folder), "table", Count(count, "row")});
    }
    rows.push_back(
        {tensor.name(), client::TypeName(tensor.dtype(), tensor.shape()),
         bytes.ok() ? ByteSize(*bytes) : "-", absl::StrCat(tensor.version())});
  }
  invocation.Print(objects, objects.empty() ? "" : Table(rows));
}

}  // namespace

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
  PrintListing(invocation, tensors);
  return absl::OkStatus();
}

absl::Status Remove(const Invocation& invocation) {
  ABSL_ASSIGN_OR_RETURN(const auto session,
                        invocation.OpenSession(Access::kChange));
  const std::set names(invocation.operands.begin(), invocation.operands.end());
  client::Program program;
  std::set<std::string> dropped;
  for (const std::string& name : names) {
    ABSL_ASSIGN_OR_RETURN(const auto table, TableMeant(session, name));
    if (table) {
      client::TableSteps(program, *table).Drop();
      dropped.insert(*table + "/");
    } else if (!dropped.contains(std::string(FolderOf(name)))) {
      program.Delete(name);
    }
  }
  ABSL_RETURN_IF_ERROR(SuggestTensor(
      session.Execute(program, {}, invocation.timeout).status(), session));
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
