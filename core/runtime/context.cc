#include "core/runtime/context.h"

#include <algorithm>
#include <atomic>

#include "core/runtime/pacer.h"

namespace tensord::inline runtime {
namespace {

// Less work than this is done before another thread would have woken.
constexpr double kCostPerWorker = 1 << 16;

// A range is at most this much work, about a millisecond, so that cancellation
// is prompt, and otherwise long, so that the hardware's prefetchers get going.
constexpr double kLongestRange = 1 << 20;

// Enough ranges for a thread that starts late, or is preempted, not to be
// waited for.
constexpr int kRangesPerWorker = 8;

double CostEach(Work work) {
  return static_cast<double>(std::max<int64_t>(work.cost_each, 1));
}

}  // namespace

int Context::Workers(Work work) const {
  const auto count = static_cast<double>(work.count);
  const double worthwhile =
      std::min(count, count * CostEach(work) / kCostPerWorker);
  return static_cast<int>(std::clamp<double>(worthwhile, 1, pool_.threads()));
}

absl::Status Context::ParallelFor(
    Work work, absl::FunctionRef<void(int, int64_t, int64_t)> body) const {
  if (work.count <= 0) return absl::OkStatus();
  const int workers = Workers(work);
  const auto longest = static_cast<int64_t>(kLongestRange / CostEach(work));
  if (workers == 1 && work.count <= longest) {
    body(0, 0, work.count);
    // A long series of small calls has to notice too.
    return CheckCancelled();
  }
  const int64_t length = std::max<int64_t>(
      1, std::min(longest, work.count / (int64_t{workers} * kRangesPerWorker)));
  std::atomic<int64_t> next = 0;
  // When a turn is over, the pool's threads are let go to other programs, and
  // this thread waits for its next turn outside the pool.
  const Pacer* const pacer = cancellation_ ? Pacer::Current() : nullptr;
  while (next < work.count) {
    ABSL_RETURN_IF_ERROR(CheckCancelled());
    std::atomic<bool> leaving = false;
    pool_.Run(workers, [&](int worker) {
      while (!leaving.load(std::memory_order_relaxed)) {
        if ((pacer && pacer->turn_is_over()) || !CheckCancelled().ok()) {
          return leaving.store(true, std::memory_order_relaxed);
        }
        const int64_t begin = next.fetch_add(length, std::memory_order_relaxed);
        if (begin >= work.count) return;
        body(worker, begin, std::min(begin + length, work.count));
      }
    });
  }
  return CheckCancelled();
}

void Context::AddExplanation(std::string line) const {
  constexpr size_t kMostLines = 1000;
  if (explanation_->size() < kMostLines)
    explanation_->push_back(std::move(line));
}

}  // namespace tensord::inline runtime
