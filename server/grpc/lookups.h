// The calls that only look things up or keep records.

#ifndef TENSORD_SERVER_GRPC_LOOKUPS_H_
#define TENSORD_SERVER_GRPC_LOOKUPS_H_

#include "absl/status/status.h"
#include "server/grpc/backend.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

void WriteSession(const sessions::SessionStore& store,
                  const sessions::SessionInfo& info, v1::SessionInfo& message);

// Whether the Answer to a request may wait for a disk or for another server. If
// not, it runs on the thread that received the request.
inline bool MayBlock(const google::protobuf::Message&) { return false; }
inline bool MayBlock(const v1::OpenSessionRequest& request) {
  return !request.name().empty();
}
inline bool MayBlock(const v1::DeleteSessionRequest&) { return true; }

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::GetServerInfoRequest& request,
                    v1::GetServerInfoResponse& response);
absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::OpenSessionRequest& request,
                    v1::OpenSessionResponse& response);
absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::GetSessionRequest& request,
                    v1::GetSessionResponse& response);
absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::CloseSessionRequest& request,
                    v1::CloseSessionResponse& response);
absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::DeleteSessionRequest& request,
                    v1::DeleteSessionResponse& response);
absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::ListTensorsRequest& request,
                    v1::ListTensorsResponse& response);

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_LOOKUPS_H_
