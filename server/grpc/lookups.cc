#include "server/grpc/lookups.h"

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/log/log.h"
#include "core/kernels/simd/target.h"
#include "core/kernels/table/key_chains.h"
#include "core/language/draft.h"
#include "core/ops/registry.h"
#include "core/ops/wire.h"
#include "core/program/plan.h"
#include "core/tensor/strings.h"
#include "server/cluster/cluster.h"
#include "server/grpc/limits.h"
#include "server/grpc/messages.h"
#include "server/grpc/open_call.h"
#include "server/grpc/pages.h"

namespace tensord::rpc {
namespace {

absl::StatusOr<absl::Duration> ReadTtl(
    std::string_view field, bool present,
    const google::protobuf::Duration& message) {
  if (!present) return absl::InfiniteDuration();
  const absl::Duration ttl =
      absl::Seconds(message.seconds()) + absl::Nanoseconds(message.nanos());
  // The range of google.protobuf.Duration.
  constexpr int64_t kMaxSeconds = 315'576'000'000;
  if (ttl <= absl::ZeroDuration() || ttl > absl::Seconds(kMaxSeconds)) {
    return Error(Reason::kInvalidArgument, field,
                 " must be above 0 and within 10,000 years, but is ",
                 absl::FormatDuration(ttl));
  }
  return ttl;
}

absl::StatusOr<sessions::OpenOptions::Mode> ReadMode(
    v1::OpenSessionRequest::Mode mode) {
  switch (mode) {
    case v1::OpenSessionRequest::MODE_UNSPECIFIED:
    case v1::OpenSessionRequest::MODE_EITHER:
      return sessions::OpenOptions::Mode::kEither;
    case v1::OpenSessionRequest::MODE_CREATE:
      return sessions::OpenOptions::Mode::kCreate;
    case v1::OpenSessionRequest::MODE_EXISTING:
      return sessions::OpenOptions::Mode::kExisting;
    default:
      return Error(Reason::kInvalidArgument, "there is no mode ",
                   static_cast<int>(mode));
  }
}

v1::Role ToProto(auth::Role role) {
  return role == auth::Role::kAdmin   ? v1::ROLE_ADMIN
         : role == auth::Role::kWrite ? v1::ROLE_WRITE
                                      : v1::ROLE_READ;
}

std::map<std::string, int64_t> LimitsOf(const Backend& backend,
                                        std::string_view tenant) {
  std::map<std::string, int64_t> limits = backend.store.Limits(tenant);
  backend.queue.ReportLimits(tenant, limits);
  backend.gate.ReportLimits(tenant, limits);
  limits["stall_timeout_seconds"] =
      absl::ToInt64Seconds(backend.open_calls.stall_timeout());
  limits["max_request_bytes"] = kMaxRequestBytes;
  limits["max_connections"] = backend.max_connections;
  limits["max_reply_bytes"] = kMaxReplyBytes;
  limits["max_page_size"] = kMaxPageSize;
  limits["max_steps"] = program::kMaxSteps;
  limits["max_source_bytes"] = language::kMaxSourceBytes;
  limits["max_source_nesting"] = language::kMaxNesting;
  limits["max_source_chain"] = language::kMaxHeight;
  limits["max_source_expansion_bytes"] = language::kMaxExpansionBytes;
  limits["max_call_depth"] = program::kMaxCallDepth;
  limits["max_program_info_bytes"] = kMaxProgramInfoBytes;
  limits["max_rank"] = kMaxRank;
  limits["max_string_bytes"] = kMaxStringBytes;
  limits["max_table_rows"] = kernels::KeyChains::kMostRows;
  return limits;
}

// A reader gets a read-only handle, and creates no named session.
absl::Status ApplyRole(const auth::Caller& caller,
                       sessions::OpenOptions& options) {
  if (caller.role != auth::Role::kRead) return absl::OkStatus();
  options.read_only = true;
  if (options.name.empty()) return absl::OkStatus();
  if (options.mode == sessions::OpenOptions::Mode::kCreate) {
    return caller.Require(auth::Role::kWrite, "creating a named session");
  }
  options.mode = sessions::OpenOptions::Mode::kExisting;
  return absl::OkStatus();
}

}  // namespace

void WriteSession(const sessions::SessionStore& store,
                  const sessions::SessionInfo& info, v1::SessionInfo& message) {
  message.set_id(info.id);
  message.set_name(info.name);
  message.set_server(store.options().server_name);
  message.set_address(store.options().server_address);
  message.set_tenant(info.tenant);
  message.set_durable(info.durable);
  message.set_problem(info.problem.message());
  message.set_version(info.version);
  message.set_tensor_count(info.tensor_count);
  message.set_program_count(info.program_count);
  message.set_handle_count(info.handle_count);
  message.set_used_bytes(info.used_bytes);
  message.set_limit_bytes(info.limit_bytes);
  if (!info.name.empty() && info.ttl != absl::InfiniteDuration()) {
    WriteDuration(info.ttl, *message.mutable_ttl());
  }
}

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::GetServerInfoRequest&,
                    v1::GetServerInfoResponse& response) {
  response.set_version(TENSORD_VERSION);
  response.set_server(backend.store.options().server_name);
  response.set_boot_id(backend.store.boot_id());
  response.set_instruction_set(kernels::InstructionSet());
  response.set_threads(backend.pool.threads());
  response.set_address(backend.store.options().server_address);
  response.set_durable(backend.store.durable());
  response.set_used_bytes(caller.role == auth::Role::kAdmin
                              ? backend.store.used_bytes()
                              : backend.store.used_bytes(caller.tenant));
  response.set_tenant(caller.tenant);
  response.set_role(ToProto(caller.role));
  for (const auto& [name, limit] : LimitsOf(backend, caller.tenant)) {
    (*response.mutable_limits())[name] = limit;
  }

  for (const DtypeFacts& facts : kDtypes) {
    v1::DtypeInfo& info = *response.add_dtypes();
    info.set_dtype(ops::ToProto(facts.dtype));
    info.set_name(facts.name);
    info.set_byte_size(IsString(facts.dtype) ? 0 : facts.size);
  }
  for (std::string& name : ops::AllOpNames()) response.add_ops(std::move(name));
  return absl::OkStatus();
}

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::OpenSessionRequest& request,
                    v1::OpenSessionResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const CallGate::Pass pass,
                        backend.gate.Enter(caller.tenant));
  sessions::OpenOptions options{.name = request.name(),
                                .tenant = caller.tenant,
                                .read_only = request.read_only(),
                                .durable = request.durable(),
                                .in_memory = request.in_memory()};
  ABSL_ASSIGN_OR_RETURN(options.mode, ReadMode(request.mode()));
  ABSL_RETURN_IF_ERROR(ApplyRole(caller, options));
  ABSL_ASSIGN_OR_RETURN(
      options.session_ttl,
      ReadTtl("session_ttl", request.has_session_ttl(), request.session_ttl()));
  ABSL_ASSIGN_OR_RETURN(
      options.handle_ttl,
      ReadTtl("handle_ttl", request.has_handle_ttl(), request.handle_ttl()));
  ABSL_ASSIGN_OR_RETURN(sessions::SessionStore::Opened opened,
                        backend.cluster ? backend.cluster->Open(options)
                                        : backend.store.Open(options));
  LOG_IF(INFO, opened.created && !options.name.empty())
      << "created " << opened.session.key();
  response.set_handle(std::move(opened.handle));
  WriteSession(backend.store, opened.session, *response.mutable_session());
  response.set_created(opened.created);
  WriteDuration(opened.handle_ttl, *response.mutable_handle_ttl());
  return absl::OkStatus();
}

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::GetSessionRequest& request,
                    v1::GetSessionResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const Admission admission,
                        backend.Admit(caller, request.handle()));
  WriteSession(backend.store, backend.store.Describe(admission.ref),
               *response.mutable_session());
  return absl::OkStatus();
}

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::CloseSessionRequest& request,
                    v1::CloseSessionResponse&) {
  // It does not pass the gate: closing ends waits, which relieves an overload.
  ABSL_ASSIGN_OR_RETURN(const sessions::SessionStore::HandleRef ref,
                        backend.store.Acquire(request.handle(), caller.tenant));
  backend.store.Close(ref);
  return absl::OkStatus();
}

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::DeleteSessionRequest& request,
                    v1::DeleteSessionResponse&) {
  ABSL_RETURN_IF_ERROR(
      caller.Require(auth::Role::kWrite, "deleting a session"));
  sessions::SessionKey key{.name = request.name()};
  ABSL_ASSIGN_OR_RETURN(key.tenant, TenantOf(caller, request));
  ABSL_RETURN_IF_ERROR(backend.cluster ? backend.cluster->Delete(key)
                                       : backend.store.Delete(key));
  LOG(INFO) << "deleted " << key;
  return absl::OkStatus();
}

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::ListTensorsRequest& request,
                    v1::ListTensorsResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const Admission admission,
                        backend.Admit(caller, request.handle()));
  ABSL_ASSIGN_OR_RETURN(const sessions::PageRequest wanted,
                        ReadPageRequest(request));
  const sessions::Page<sessions::TensorInfo> page =
      admission.handle().List(wanted);
  for (const sessions::TensorInfo& info : page.items) {
    WriteInfo(info, *response.add_tensors());
  }
  response.set_next_page_token(NextPageToken(page));
  return absl::OkStatus();
}

}  // namespace tensord::rpc
