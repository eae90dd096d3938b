// The calls with which an operator manages a cluster. A server that is alone
// answers as a cluster of one.

#ifndef TENSORD_SERVER_GRPC_CLUSTER_CALLS_H_
#define TENSORD_SERVER_GRPC_CLUSTER_CALLS_H_

#include <optional>

#include "absl/status/status.h"
#include "server/grpc/incoming_call.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

// INVALID_ARGUMENT if the server is alone.
absl::StatusOr<cluster::Cluster*> RequireCluster(const Backend& backend);

// The other server that a request without a handle asks for in its header. The
// name of a session that exists comes first, so that a caller who names its
// former server still finds it. It blocks only where MayBlock says so.
inline std::optional<Destination> AddresseeOf(
    const IncomingCall& call, const google::protobuf::Message&) {
  return call.Addressee();
}
inline std::optional<Destination> AddresseeOf(const IncomingCall&,
                                              const v1::DeleteSessionRequest&) {
  return std::nullopt;
}
std::optional<Destination> AddresseeOf(const IncomingCall& call,
                                       const v1::OpenSessionRequest& request);

inline bool MayBlock(const v1::ListServersRequest&) { return true; }
inline bool MayBlock(const v1::SettleSessionRequest&) { return true; }
inline bool MayBlock(const v1::ReleaseServerRequest&) { return true; }

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::ListServersRequest& request,
                    v1::ListServersResponse& response);
absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::SettleSessionRequest& request,
                    v1::SettleSessionResponse& response);
absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::ReleaseServerRequest& request,
                    v1::ReleaseServerResponse& response);

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_CLUSTER_CALLS_H_
