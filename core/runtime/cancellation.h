// Tells running work that nobody waits for it any more.

#ifndef TENSORD_CORE_RUNTIME_CANCELLATION_H_
#define TENSORD_CORE_RUNTIME_CANCELLATION_H_

#include <atomic>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace tensord::inline runtime {

// Thread-safe.
class Cancellation {
 public:
  Cancellation() = default;
  explicit Cancellation(absl::Time deadline) : deadline_(deadline) {}
  // For work that several calls share, which stops once each of them has. They
  // must outlive it.
  explicit Cancellation(std::vector<const Cancellation*> calls)
      : calls_(std::move(calls)) {}

  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }

  // Stops the work at `time`, for it to be done again later. InfiniteFuture
  // takes that back.
  void PreemptAt(absl::Time time) {
    preempt_at_.store(absl::ToUnixNanos(time), std::memory_order_relaxed);
  }

  // CANCELLED or DEADLINE_EXCEEDED once work should stop, and from then on.
  absl::Status Check() const;

  absl::Time deadline() const { return deadline_; }

 private:
  static constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

  const absl::Time deadline_ = absl::InfiniteFuture();
  const std::vector<const Cancellation*> calls_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<int64_t> preempt_at_ = kNever;  // In nanoseconds.
};

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_CANCELLATION_H_
