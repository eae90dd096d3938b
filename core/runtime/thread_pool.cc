#include "core/runtime/thread_pool.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/base/config.h"
#include "absl/cleanup/cleanup.h"
#include "oneapi/tbb/global_control.h"
#include "oneapi/tbb/info.h"
#include "oneapi/tbb/parallel_for.h"
#include "oneapi/tbb/task_arena.h"
#include "oneapi/tbb/task_scheduler_observer.h"

namespace tensord::inline runtime {

namespace {

// Lowers the priority of each of oneTBB's threads as it joins an arena.
class PriorityObserver : public tbb::task_scheduler_observer {
 public:
  explicit PriorityObserver(tbb::task_arena& arena)
      : tbb::task_scheduler_observer(arena) {
    observe(true);
  }
  ~PriorityObserver() override { observe(false); }

  void on_scheduler_entry(bool is_pool_thread) override {
    if (is_pool_thread) ThreadPool::YieldToNetworkThreads();
  }
};

}  // namespace

class ThreadPool::Arena {
 public:
  explicit Arena(int threads)
      :  // oneTBB would otherwise stop at the number of cores.
        parallelism_(tbb::global_control::max_allowed_parallelism,
                     std::max(threads, tbb::info::default_concurrency())),
        arena_(threads - 1 + CallerSlots(threads), CallerSlots(threads)),
        observer_(arena_),
        free_slots_(CallerSlots(threads)) {}

  // Does nothing if every slot is taken, since oneTBB would make the caller
  // wait for one, which a long program that awaits its turn may be holding.
  bool TryRun(int count, absl::FunctionRef<void(int)> task) {
    const absl::Cleanup leave = [&] { ++free_slots_; };
    if (--free_slots_ < 0) return false;
    arena_.execute([&] {
      // Isolated, so that a caller who waits never takes up another's long
      // task.
      tbb::this_task_arena::isolate([&] {
        tbb::parallel_for(0, count, task, tbb::simple_partitioner());
      });
    });
    return true;
  }

 private:
  static int CallerSlots(int threads) { return 2 * threads + 8; }

  tbb::global_control parallelism_;
  tbb::task_arena arena_;
  PriorityObserver observer_;
  std::atomic<int> free_slots_;
};

ThreadPool::ThreadPool(int threads)
    : threads_(threads), arena_(std::make_unique<Arena>(threads)) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::Run(int count, absl::FunctionRef<void(int)> task) {
  // ThreadSanitizer cannot see a prebuilt oneTBB hand out and collect work.
#if !ABSL_HAVE_FEATURE(thread_sanitizer)
  if (count > 1 && threads_ > 1 && arena_->TryRun(count, task)) return;
#endif
  for (int i = 0; i < count; ++i) task(i);
}

void ThreadPool::YieldToNetworkThreads() {
  constexpr int kNiceness = 10;
  thread_local bool lowered = false;
  if (std::exchange(lowered, true)) return;
  // On Linux niceness belongs to a thread, and the main thread has the
  // process's id.
  setpriority(PRIO_PROCESS, gettid(),
              getpriority(PRIO_PROCESS, getpid()) + kNiceness);
}

}  // namespace tensord::inline runtime
