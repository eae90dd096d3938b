#include "tensord/client/client.h"

#include "absl/strings/str_cat.h"
#include "tensord/client/internal/connection.h"
#include "tensord/client/internal/lease.h"

namespace tensord::client {
namespace {

using internal::Connection;
using internal::Retries;
using internal::Stub;

void SetDuration(absl::Duration duration, google::protobuf::Duration& proto) {
  const timespec parts = absl::ToTimespec(duration);
  proto.set_seconds(parts.tv_sec);
  proto.set_nanos(parts.tv_nsec);
}

}  // namespace

Client::Client(std::string_view address, const ClientOptions& options)
    : connection_(std::make_shared<Connection>(address, options)) {}

const std::string& Client::address() const { return connection_->address(); }

absl::StatusOr<v1::GetServerInfoResponse> Client::GetServerInfo() const {
  return connection_->Call(&Stub::GetServerInfo, {});
}

absl::StatusOr<Session> Client::OpenSession(
    std::string_view name, const SessionOptions& options) const {
  v1::OpenSessionRequest request;
  request.set_name(name);
  request.set_mode(options.mode);
  request.set_read_only(options.read_only);
  request.set_durable(options.durable);
  request.set_in_memory(options.in_memory);
  if (options.session_ttl) {
    SetDuration(*options.session_ttl, *request.mutable_session_ttl());
  }
  if (options.handle_ttl) {
    SetDuration(*options.handle_ttl, *request.mutable_handle_ttl());
  }
  ABSL_ASSIGN_OR_RETURN(const v1::OpenSessionResponse opened,
                        connection_->Call(&Stub::OpenSession, request));
  return Session(std::make_unique<internal::Lease>(connection_->Naming(""),
                                                   std::move(request), opened),
                 opened.created());
}

absl::StatusOr<std::vector<v1::SessionInfo>> Client::ListSessions(
    std::string_view prefix, bool all_tenants) const {
  v1::ListSessionsRequest request;
  request.set_prefix(prefix);
  request.set_all_tenants(all_tenants);
  return internal::JoinPages(
      std::move(request),
      [&](const v1::ListSessionsRequest& page) {
        return connection_->Call(&Stub::ListSessions, page);
      },
      &v1::ListSessionsResponse::mutable_sessions);
}

absl::Status Client::DeleteSession(
    std::string_view name, const std::optional<std::string>& tenant) const {
  v1::DeleteSessionRequest request;
  request.set_name(name);
  if (tenant) request.set_tenant(*tenant);
  // It has no request id, so the server is waited for beforehand.
  ABSL_RETURN_IF_ERROR(GetServerInfo().status());
  return connection_
      ->Call(&Stub::DeleteSession, request,
             connection_->Begin(Retries::kIfRefused,
                                connection_->options().timeout))
      .status();
}

absl::StatusOr<std::vector<v1::ServerAddress>> Client::ListServers() const {
  ABSL_ASSIGN_OR_RETURN(const v1::ListServersResponse response,
                        connection_->Call(&Stub::ListServers, {}));
  return std::vector(response.servers().begin(), response.servers().end());
}

absl::StatusOr<Client> Client::At(std::string_view server) const {
  if (internal::IsHostPort(server)) {
    Client other(absl::StrCat("dns:///", server), connection_->options());
    ABSL_RETURN_IF_ERROR(other.GetServerInfo().status());
    return other;
  }
  // Only the own address is waited for, since the name may be a slip.
  ABSL_RETURN_IF_ERROR(GetServerInfo().status());
  Client other = *this;
  other.connection_ = std::make_shared<Connection>(connection_->Naming(server));
  ABSL_ASSIGN_OR_RETURN(
      const v1::GetServerInfoResponse info,
      other.connection_->Call(
          &Stub::GetServerInfo, {},
          connection_->Begin(Retries::kIfRefused, absl::Seconds(30))));
  if (info.server() == server) return other;
  return absl::NotFoundError(absl::StrCat("no server named '", server,
                                          "' is known: try its HOST:PORT"));
}

absl::StatusOr<int64_t> Client::ReleaseServer(std::string_view server) const {
  v1::ReleaseServerRequest request;
  request.set_server(server);
  // It takes a call of the Kubernetes API for each name.
  ABSL_ASSIGN_OR_RETURN(
      const v1::ReleaseServerResponse response,
      connection_->Call(
          &Stub::ReleaseServer, request,
          connection_->Begin(Retries::kRead, absl::InfiniteDuration())));
  return response.released_count();
}

}  // namespace tensord::client
