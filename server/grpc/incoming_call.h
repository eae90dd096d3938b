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
#include "grpcpp/client_context.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "server/auth/caller.h"
#include "server/grpc/backend.h"
#include "server/metrics/metrics.h"

namespace tensord::rpc {

// A message from the caller that has yet to be parsed.
struct Arrival {
  grpc::ByteBuffer bytes;
  // The memory that is set aside to parse it in, or why it was not kept.
  absl::StatusOr<transport::Overhead::Hold> room;
};

// Another server of the cluster, and why a call is for it.
struct Destination {
  enum class Basis { kHandle, kLease, kHeader };

  std::string server;
  Basis basis = Basis::kHandle;
};

// Messages and statuses pass through it, so that the metrics miss none.
class IncomingCall {
 public:
  // Fails with UNAUTHENTICATED, or with OWNER_UNAVAILABLE if the call was
  // forwarded to an address that is no longer its server's. `method` is a name
  // such as "Execute".
  static absl::StatusOr<IncomingCall> Authenticate(
      const Backend& backend, grpc::CallbackServerContext& context,
      std::string_view method);

  const Backend& backend() const { return backend_; }
  const auth::Caller& caller() const { return caller_; }
  grpc::CallbackServerContext& context() const { return context_; }
  absl::Time deadline() const;
  const std::string& method() const { return method_.name(); }

  // Whether the server is in a cluster, and the call has not made its one hop.
  bool may_forward() const { return may_forward_; }
  // Whether it may, and names no server in its header.
  bool is_for_cluster() const;
  // These are empty unless it may, and another server is meant: by a handle, by
  // the header, or by a WRONG_SERVER of the cluster's.
  std::optional<Destination> OwnerOf(std::string_view handle) const;
  std::optional<Destination> Addressee() const;
  std::optional<Destination> OwnerIn(const absl::Status& status) const;
  // Gives a call to `server` the caller's deadline and token.
  void PrepareForwarding(const std::string& server,
                         grpc::ClientContext& context) const;

  // Consumes `bytes`.
  Arrival Collect(grpc::ByteBuffer& bytes) const;
  // Consumes `arrival`. Keep the result for as long as the message.
  absl::StatusOr<CallGate::Pass> Receive(
      Arrival& arrival, google::protobuf::Message& message) const;
  // The result shares the memory of the message's cords.
  grpc::ByteBuffer Send(const google::protobuf::Message& message) const;

  // Counts the call as ended with `status`, after the time since `began`.
  void Record(const absl::Status& status,
              std::optional<absl::Time> began) const;
  // The same for a call that was for another server.
  void RecordForwarded(const absl::Status& status) const;
  // The part of Record that counts and logs a status which tells of a limit.
  void RecordRefusal(const absl::Status& status) const;
  absl::Time arrival() const { return arrival_; }

 private:
  IncomingCall(const Backend& backend, grpc::CallbackServerContext& context,
               metrics::Metrics::Method& method)
      : backend_(backend), context_(context), method_(method) {}

  absl::Status Identify();
  std::string_view Header(std::string_view name) const;
  std::optional<Destination> IfAnother(std::string_view server,
                                       Destination::Basis basis) const;

  const Backend& backend_;
  grpc::CallbackServerContext& context_;
  metrics::Metrics::Method& method_;
  absl::Time arrival_ = sessions::SteadyNow();
  auth::Caller caller_;
  bool may_forward_ = false;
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
