#include "server/grpc/incoming_call.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "core/runtime/heap.h"
#include "server/grpc/limits.h"
#include "server/grpc/messages.h"

namespace tensord::rpc {
namespace {

constexpr char kAuthorization[] = "authorization";
constexpr char kServerHeader[] = "tensord-server";
// Marks a forwarded call, with the name of the server that it is meant for.
constexpr char kForwardedHeader[] = "tensord-forwarded-to";

}  // namespace

absl::StatusOr<IncomingCall> IncomingCall::Authenticate(
    const Backend& backend, grpc::CallbackServerContext& context,
    std::string_view method) {
  IncomingCall call(backend, context, backend.metrics.method(method));
  if (absl::Status status = call.Identify(); !status.ok()) {
    call.Record(status, call.arrival());
    LOG_EVERY_N_SEC(WARNING, 10)
        << "refused " << method << " from " << Quote(context.peer()) << ": "
        << status.message();
    return status;
  }
  return call;
}

absl::Status IncomingCall::Identify() {
  if (backend_.tokens == nullptr) {
    caller_.role = backend_.role_without_tokens;
  } else {
    ABSL_ASSIGN_OR_RETURN(
        caller_, backend_.tokens->Authenticate(Header(kAuthorization)));
  }
  if (backend_.peers == nullptr) return absl::OkStatus();
  const std::string_view meant = Header(kForwardedHeader);
  const std::string& self = backend_.store.options().server_name;
  may_forward_ = meant.empty();
  if (may_forward_ || meant == self) return absl::OkStatus();
  return Error(Reason::kOwnerUnavailable, "a call for the server ",
               Quote(meant), " reached ", Quote(self));
}

std::string_view IncomingCall::Header(std::string_view name) const {
  const auto& headers = context_.client_metadata();
  const auto found = headers.find({name.data(), name.size()});
  if (found == headers.end()) return {};
  return {found->second.data(), found->second.size()};
}

bool IncomingCall::is_for_cluster() const {
  return may_forward_ && Header(kServerHeader).empty();
}

std::optional<Destination> IncomingCall::IfAnother(
    std::string_view server, Destination::Basis basis) const {
  if (!may_forward_ || server.empty() ||
      server == backend_.store.options().server_name) {
    return std::nullopt;
  }
  return Destination{std::string(server), basis};
}

std::optional<Destination> IncomingCall::OwnerOf(
    std::string_view handle) const {
  return IfAnother(sessions::ServerOf(handle), Destination::Basis::kHandle);
}

std::optional<Destination> IncomingCall::Addressee() const {
  if (!may_forward_) return std::nullopt;
  return IfAnother(Header(kServerHeader), Destination::Basis::kHeader);
}

std::optional<Destination> IncomingCall::OwnerIn(
    const absl::Status& status) const {
  if (!HasReason(status, Reason::kWrongServer)) return std::nullopt;
  return IfAnother(DetailOf(status, "server").value_or(""),
                   Destination::Basis::kLease);
}

void IncomingCall::PrepareForwarding(const std::string& server,
                                     grpc::ClientContext& context) const {
  context.set_deadline(context_.deadline());
  context.AddMetadata(kForwardedHeader, server);
  if (backend_.tokens == nullptr) return;
  // gRPC ends the process over a header that it cannot send.
  std::string authorization(Header(kAuthorization));
  std::ranges::replace_if(authorization, std::not_fn(absl::ascii_isprint), ' ');
  context.AddMetadata(kAuthorization, authorization);
}

absl::Time IncomingCall::deadline() const {
  const std::chrono::system_clock::time_point deadline = context_.deadline();
  return deadline == std::chrono::system_clock::time_point::max()
             ? absl::InfiniteFuture()
             : absl::FromChrono(deadline);
}

Arrival IncomingCall::Collect(grpc::ByteBuffer& bytes) const {
  backend_.metrics.CountReceived(bytes.Length());
  Arrival arrival;
  arrival.bytes.Swap(&bytes);
  const absl::Status length = CheckLength(arrival.bytes);
  arrival.room = length.ok() ? backend_.gate.Collect(arrival.bytes) : length;
  return arrival;
}

absl::StatusOr<CallGate::Pass> IncomingCall::Receive(
    Arrival& arrival, google::protobuf::Message& message) const {
  grpc::ByteBuffer& bytes = arrival.bytes;
  const absl::Cleanup consume = [&bytes] { bytes.Clear(); };
  CallGate& gate = backend_.gate;
  ABSL_ASSIGN_OR_RETURN(transport::Overhead::Hold set_aside,
                        std::move(arrival.room));
  ABSL_ASSIGN_OR_RETURN(const int64_t size,
                        ParsedBytes(bytes, *message.GetDescriptor(),
                                    gate.max_parsed_request_bytes()));
  ABSL_ASSIGN_OR_RETURN(
      CallGate::Pass memory,
      gate.HoldRequest(caller_.tenant, size, std::move(set_aside)));
  ABSL_RETURN_IF_ERROR(Parse(bytes, message));
  return memory;
}

grpc::ByteBuffer IncomingCall::Send(
    const google::protobuf::Message& message) const {
  grpc::ByteBuffer bytes = Serialize(message);
  const int64_t size = bytes.Length();
  backend_.metrics.CountSent(size);
  // A stream is charged once for all its chunks, and each may be in a new heap.
  if (size > kUncountedMessageBytes) {
    ExpectResident(size, backend_.gate.overhead().process());
  }
  return bytes;
}

void IncomingCall::Record(const absl::Status& status,
                          std::optional<absl::Time> began) const {
  method_.Count(status.code());
  if (began) method_.ObserveDuration(sessions::SteadyNow() - *began);
  RecordRefusal(status);
  if (absl::IsInternal(status)) {
    LOG_EVERY_N_SEC(ERROR, 1)
        << method_.name() << " failed for the tenant " << Quote(caller_.tenant)
        << ": " << Quote(status.message());
  }
}

void IncomingCall::RecordForwarded(const absl::Status& status) const {
  method_.CountForwarded(status.code());
  if (!IsRelayed(status)) RecordRefusal(status);
}

void IncomingCall::RecordRefusal(const absl::Status& status) const {
  if (!absl::IsResourceExhausted(status)) return;
  std::string limit = DetailOf(status, "limit").value_or("");
  if (limit.empty()) limit = absl::AsciiStrToLower(ReasonOf(status));
  backend_.metrics.CountRefusal(limit, method_.name());
  if (limit == "process_memory_limit") backend_.gate.overhead().NoteShortage();
}

}  // namespace tensord::rpc
