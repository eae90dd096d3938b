#include "core/runtime/cancellation.h"

#include "absl/time/clock.h"
#include "core/runtime/error.h"
#include "core/runtime/pacer.h"

namespace tensord::inline runtime {

absl::Status Cancellation::Check() const {
  if (Pacer* pacer = Pacer::Current()) pacer->KeepPace();
  if (deadline_ != absl::InfiniteFuture() && absl::Now() >= deadline_) {
    return Error(Reason::kDeadlineExceeded, "the call's deadline has passed");
  }
  if (cancelled_.load(std::memory_order_relaxed)) {
    return Error(Reason::kCancelled, "the call was cancelled");
  }
  const int64_t preempt_at = preempt_at_.load(std::memory_order_relaxed);
  if (preempt_at != kNever && absl::GetCurrentTimeNanos() >= preempt_at) {
    return Error(Reason::kCancelled, "the work had to give way");
  }
  absl::Status status;
  for (const Cancellation* call : calls_) {
    status = call->Check();
    if (status.ok()) break;
  }
  return status;
}

}  // namespace tensord::inline runtime
