// ListSessions, of one server or of a whole cluster.

#ifndef TENSORD_SERVER_GRPC_SESSION_LISTING_H_
#define TENSORD_SERVER_GRPC_SESSION_LISTING_H_

#include "absl/status/status.h"
#include "server/grpc/incoming_call.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

// If the call is for the whole cluster, it blocks while it asks each server
// that owns a name for the same page. The names of one that does not answer are
// listed from their leases, with that as their problem.
absl::Status ListSessions(const IncomingCall& call,
                          const v1::ListSessionsRequest& request,
                          v1::ListSessionsResponse& response);

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_SESSION_LISTING_H_
