#include "server/grpc/cluster_calls.h"

#include <optional>
#include <string_view>
#include <vector>

#include "server/cluster/cluster.h"
#include "server/cluster/kubernetes_leases.h"

namespace tensord::rpc {
namespace {

void WriteServer(const cluster::ServerAddress& server,
                 v1::ServerAddress& message) {
  message.set_server(server.server);
  message.set_address(server.address);
}

}  // namespace

absl::StatusOr<cluster::Cluster*> RequireCluster(const Backend& backend) {
  if (backend.cluster != nullptr) return backend.cluster;
  return Error(Reason::kInvalidArgument,
               "the server is alone: it was started without --cluster");
}

std::optional<Destination> AddresseeOf(const IncomingCall& call,
                                       const v1::OpenSessionRequest& request) {
  std::optional<Destination> addressee = call.Addressee();
  if (!addressee || request.name().empty()) return addressee;
  const sessions::SessionKey key{call.caller().tenant, request.name()};
  const absl::Status located = call.backend().cluster->Locate(key);
  const bool creates = located.ok() &&
                       !call.backend().store.Describe(key).ok() &&
                       request.mode() != v1::OpenSessionRequest::MODE_EXISTING;
  // Without the leases, the caller's word is all there is to go by.
  if (creates || HasReason(located, Reason::kClusterUnavailable)) {
    return addressee;
  }
  return std::nullopt;
}

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::ListServersRequest&,
                    v1::ListServersResponse& response) {
  const sessions::StoreOptions& self = backend.store.options();
  std::vector<cluster::ServerAddress> servers = {
      {self.server_name, self.server_address}};
  if (backend.cluster != nullptr) {
    std::optional<std::string_view> tenant;
    if (caller.role != auth::Role::kAdmin) tenant = caller.tenant;
    ABSL_ASSIGN_OR_RETURN(servers, backend.cluster->ListServers(tenant));
  }
  for (const cluster::ServerAddress& server : servers) {
    WriteServer(server, *response.add_servers());
  }
  return absl::OkStatus();
}

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::SettleSessionRequest& request,
                    v1::SettleSessionResponse& response) {
  ABSL_RETURN_IF_ERROR(caller.Require(auth::Role::kAdmin, "moving a session"));
  ABSL_ASSIGN_OR_RETURN(cluster::Cluster* const cluster,
                        RequireCluster(backend));
  sessions::SessionKey key{.name = request.name()};
  ABSL_ASSIGN_OR_RETURN(key.tenant, TenantOf(caller, request));
  ABSL_ASSIGN_OR_RETURN(const cluster::ServerAddress owner,
                        cluster->Settle(key));
  WriteServer(owner, *response.mutable_owner());
  return absl::OkStatus();
}

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::ReleaseServerRequest& request,
                    v1::ReleaseServerResponse& response) {
  ABSL_RETURN_IF_ERROR(
      caller.Require(auth::Role::kAdmin, "releasing a server"));
  ABSL_ASSIGN_OR_RETURN(cluster::Cluster* const cluster,
                        RequireCluster(backend));
  ABSL_RETURN_IF_ERROR(
      cluster::ValidateLabel("a server's name", request.server()));
  ABSL_ASSIGN_OR_RETURN(const int64_t released,
                        cluster->ReleaseServer(request.server()));
  response.set_released_count(released);
  return absl::OkStatus();
}

}  // namespace tensord::rpc
