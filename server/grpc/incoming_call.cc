#include "server/grpc/incoming_call.h"

#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "core/runtime/heap.h"
#include "server/grpc/limits.h"
#include "server/grpc/messages.h"

namespace tensord::rpc {
namespace {

std::string_view Authorization(const grpc::CallbackServerContext& context) {
  const auto& headers = context.client_metadata();
  const auto found = headers.find("authorization");
  if (found == headers.end()) return {};
  return {found->second.data(), found->second.size()};
}

// The name of the limit that `refusal` tells of, or else its reason.
std::string LimitOf(const absl::Status& refusal) {
  for (const auto& [key, value] : DetailsOf(refusal)) {
    if (key == "limit") return value;
  }
  return absl::AsciiStrToLower(ReasonOf(refusal));
}

}  // namespace

absl::StatusOr<IncomingCall> IncomingCall::Authenticate(
    const Backend& backend, grpc::CallbackServerContext& context,
    std::string_view method) {
  IncomingCall call(backend, context, backend.metrics.method(method));
  if (backend.tokens == nullptr) {
    call.caller_.role = backend.role_without_tokens;
    return call;
  }
  absl::StatusOr<auth::Caller> caller =
      backend.tokens->Authenticate(Authorization(context));
  if (!caller.ok()) {
    call.Record(caller.status(), call.arrival());
    LOG_EVERY_N_SEC(WARNING, 10)
        << "refused " << method << " from " << Quote(context.peer()) << ": "
        << caller.status().message();
    return caller.status();
  }
  call.caller_ = *std::move(caller);
  return call;
}

absl::Time IncomingCall::deadline() const {
  const std::chrono::system_clock::time_point deadline = context_.deadline();
  return deadline == std::chrono::system_clock::time_point::max()
             ? absl::InfiniteFuture()
             : absl::FromChrono(deadline);
}

absl::StatusOr<CallGate::Pass> IncomingCall::Receive(
    grpc::ByteBuffer& bytes, google::protobuf::Message& message) const {
  backend_.metrics.CountReceived(bytes.Length());
  const absl::Cleanup consume = [&bytes] { bytes.Clear(); };
  CallGate& gate = backend_.gate;
  ABSL_RETURN_IF_ERROR(CheckLength(bytes));
  ABSL_ASSIGN_OR_RETURN(transport::Overhead::Hold set_aside,
                        gate.Collect(bytes));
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

void IncomingCall::RecordRefusal(const absl::Status& status) const {
  if (!absl::IsResourceExhausted(status)) return;
  const std::string limit = LimitOf(status);
  backend_.metrics.CountRefusal(limit, method_.name());
  if (limit == "process_memory_limit") backend_.gate.overhead().NoteShortage();
}

}  // namespace tensord::rpc
