// One RPC whose caller is known. No handler runs without one.

#ifndef TENSORD_SERVER_GRPC_INCOMING_CALL_H_
#define TENSORD_SERVER_GRPC_INCOMING_CALL_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "google/protobuf/message.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "server/auth/caller.h"
#include "server/grpc/backend.h"
#include "server/metrics/metrics.h"

namespace tensord::rpc {

// Messages and statuses pass through it, so that the metrics miss none.
class IncomingCall {
 public:
  // Fails with UNAUTHENTICATED. `method` is a name such as "Execute".
  static absl::StatusOr<IncomingCall> Authenticate(
      const Backend& backend, grpc::CallbackServerContext& context,
      std::string_view method);

  const Backend& backend() const { return backend_; }
  const auth::Caller& caller() const { return caller_; }
  grpc::CallbackServerContext& context() const { return context_; }
  absl::Time deadline() const;

  // Consumes `bytes`. Keep the result for as long as the message.
  absl::StatusOr<CallGate::Pass> Receive(
      grpc::ByteBuffer& bytes, google::protobuf::Message& message) const;
  // The result shares the memory of the message's cords.
  grpc::ByteBuffer Send(const google::protobuf::Message& message) const;

  // Counts the call as ended with `status`, after the time since `began`.
  void Record(const absl::Status& status,
              std::optional<absl::Time> began) const;
  // The part of Record that counts and logs a status which tells of a limit.
  void RecordRefusal(const absl::Status& status) const;
  absl::Time arrival() const { return arrival_; }

 private:
  IncomingCall(const Backend& backend, grpc::CallbackServerContext& context,
               metrics::Metrics::Method& method)
      : backend_(backend), context_(context), method_(method) {}

  const Backend& backend_;
  grpc::CallbackServerContext& context_;
  metrics::Metrics::Method& method_;
  absl::Time arrival_ = sessions::SteadyNow();
  auth::Caller caller_;
};

// The tenant that a request with an optional `tenant` field is about. Only an
// admin may name another than its own.
template <typename Request>
absl::StatusOr<std::string> TenantOf(const auth::Caller& caller,
                                     const Request& request) {
  if (!request.has_tenant() || request.tenant() == caller.tenant) {
    return caller.tenant;
  }
  ABSL_RETURN_IF_ERROR(
      caller.Require(auth::Role::kAdmin, "naming another tenant"));
  ABSL_RETURN_IF_ERROR(auth::ValidateTenant(request.tenant()));
  return request.tenant();
}

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_INCOMING_CALL_H_
