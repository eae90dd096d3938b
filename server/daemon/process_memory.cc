#include "server/daemon/process_memory.h"

#include <malloc.h>

#include <algorithm>

#include "core/runtime/heap.h"
#include "core/runtime/overdraft.h"
#include "server/grpc/limits.h"

namespace tensord::daemon {
namespace {

constexpr int64_t kMiB = 1 << 20;

}  // namespace

std::shared_ptr<Budget> MakeProcessBudget(int64_t memory_limit, int threads) {
  // No machine has more, and the sums below cannot overflow.
  const int64_t tensors = std::min(memory_limit, int64_t{1} << 60);
  const int64_t beyond = std::max(tensors, 1024 * kMiB) / 3;
  // Code, the libraries' caches, the gaps in malloc's heaps, and for each
  // thread a stack and a heap's free end.
  const int64_t uncharged =
      beyond / 4 + std::min(threads * 4 * kMiB, beyond / 8);
  const int64_t total =
      tensors + beyond - uncharged - transport::Overhead::kReserveBytes;
  return std::make_shared<Budget>("process_memory_limit",
                                  total - OverdraftOn(total));
}

transport::Overhead::Options BesideTensors(const sessions::SessionStore& store,
                                           Allocator& allocator) {
  const std::shared_ptr<Budget> process = store.options().process_memory;
  const int64_t limit = store.options().memory_limit;
  return {
      .process = process,
      // Any allocation makes the blocks that are being kept give way.
      .on_growth =
          [&allocator, process] {
            allocator.Allocate(process, 0, Overdraft::kAllowed).IgnoreError();
          },
      .owed_to_tensors =
          [&store, limit] {
            return std::min(limit - store.used_bytes(), limit / 4);
          }};
}

HeapTrimmer::HeapTrimmer(transport::Overhead& overhead) : overhead_(overhead) {
#ifdef __GLIBC__
  // Chunks are allocated and freed by the megabyte. By default glibc hands each
  // back to the system and faults it in again, which takes a fifth of an
  // upload's time.
  mallopt(M_MMAP_THRESHOLD, 2 * rpc::kChunkBytes);
  mallopt(M_TRIM_THRESHOLD, 2 * rpc::kWindowBytes);
#endif
}

void HeapTrimmer::Tick() {
  const bool wanted = overhead_.refundable() > 64 * kMiB || overhead_.IsShort();
  if (++ticks_ * kPause < absl::Seconds(3) && !wanted) return;
  ticks_ = 0;
  overhead_.Refund(TrimHeap);
}

}  // namespace tensord::daemon
