// The reply that a session keeps with a request id, for the request's retries.

#ifndef TENSORD_SERVER_GRPC_KEPT_REPLY_H_
#define TENSORD_SERVER_GRPC_KEPT_REPLY_H_

#include <string>
#include <string_view>

#include "core/runtime/context.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

// All of a commit's reply, or as much as the session will take.
std::string PackReply(const v1::ExecuteResponse& response);

// Fills `response`, with its results in `encoding`. Returns false, and leaves
// it empty, if it cannot.
bool UnpackReply(const Context& context, std::string_view packed,
                 v1::Encoding encoding, v1::ExecuteResponse& response);

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_KEPT_REPLY_H_
