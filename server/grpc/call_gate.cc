#include "server/grpc/call_gate.h"

#include <optional>
#include <utility>
#include <variant>

#include "server/grpc/limits.h"

namespace tensord::rpc {

CallGate::CallGate(int64_t max_calls, int64_t max_open_streams,
                   const MessageLimits& messages,
                   transport::Overhead::Options overhead)
    : overhead_(std::move(overhead)),
      parcels_(overhead_, messages.transport, kMaxRequestBytes,
               [this] { return request_bytes(); }),
      calls_("max_calls", max_calls),
      streams_("max_open_streams", max_open_streams),
      requests_("request_memory_limit", messages.requests),
      replies_("reply_memory_limit", messages.replies) {}

absl::StatusOr<CallGate::Pass> CallGate::Enter(std::string_view tenant) {
  return Admit(calls_, tenant, transport::Overhead::Use::kCall);
}

absl::StatusOr<CallGate::Pass> CallGate::EnterStream(std::string_view tenant) {
  return Admit(streams_, tenant, transport::Overhead::Use::kStream);
}

absl::StatusOr<transport::Overhead::Hold> CallGate::Collect(
    grpc::ByteBuffer& message) {
  auto exchanged = parcels_.Exchange(message);
  if (auto* const room = std::get_if<transport::Overhead::Hold>(&exchanged)) {
    return std::move(*room);
  }
  return std::get<transport::Parcels::Lack>(exchanged) ==
                 transport::Parcels::Lack::kProcess
             ? ProcessIsFull()
             : scheduler::Overloaded("transport_memory_limit",
                                     parcels_.limit());
}

absl::StatusOr<CallGate::Pass> CallGate::HoldRequest(
    std::string_view tenant, int64_t bytes,
    transport::Overhead::Hold set_aside) {
  return Hold(requests_, tenant, bytes, std::move(set_aside));
}

absl::StatusOr<CallGate::Pass> CallGate::HoldReply(std::string_view tenant,
                                                   int64_t bytes) {
  return Hold(replies_, tenant, bytes, transport::Overhead::Hold());
}

absl::StatusOr<transport::Overhead::Hold> CallGate::HoldPlan(
    int64_t steps, int64_t own_steps) {
  // Measured. The estimate for a parsed step has half of that to spare.
  constexpr int64_t kStepBytes = 576;
  const int64_t bytes = steps * kStepBytes - own_steps * kStepBytes / 2;
  return Take(bytes, bytes);
}

void CallGate::ReportLimits(std::string_view tenant,
                            std::map<std::string, int64_t>& limits) const {
  for (const scheduler::SharedLimit* limit :
       {&calls_, &streams_, &requests_, &replies_}) {
    limit->Report(tenant, limits);
  }
  limits["max_parsed_request_bytes"] = max_parsed_request_bytes();
  limits["transport_memory_limit"] = parcels_.limit();
  limits["process_memory_limit"] = overhead_.process().limit();
}

// The transport has charged for the call already.
absl::StatusOr<CallGate::Pass> CallGate::Admit(scheduler::SharedLimit& limit,
                                               std::string_view tenant,
                                               transport::Overhead::Use use) {
  if (closed_) return Draining();
  if (!overhead_.Allows(use)) return ProcessIsFull();
  ABSL_ASSIGN_OR_RETURN(scheduler::SharedLimit::Share share,
                        limit.Take(tenant));
  return Pass{std::move(share)};
}

absl::StatusOr<CallGate::Pass> CallGate::Hold(
    scheduler::SharedLimit& limit, std::string_view tenant, int64_t bytes,
    transport::Overhead::Hold set_aside) {
  Pass pass;
  if (bytes > kUncountedMessageBytes) {
    ABSL_ASSIGN_OR_RETURN(pass.share, limit.Take(tenant, bytes));
  }
  if (set_aside.bytes() > bytes) set_aside.Set(bytes);
  ABSL_ASSIGN_OR_RETURN(pass.memory, Take(bytes - set_aside.bytes(), bytes));
  pass.memory.Join(std::move(set_aside));
  return pass;
}

absl::StatusOr<transport::Overhead::Hold> CallGate::Take(int64_t bytes,
                                                         int64_t total) {
  if (bytes <= kUncountedMessageBytes) return overhead_.Force(bytes);
  std::optional<transport::Overhead::Hold> memory =
      overhead_.Take(bytes, transport::Parcels::UseOf(total));
  if (!memory) return ProcessIsFull();
  return *std::move(memory);
}

absl::Status CallGate::ProcessIsFull() const {
  return scheduler::Overloaded("process_memory_limit",
                               overhead_.process().limit());
}

}  // namespace tensord::rpc
