// The threads that all arithmetic shares: ours, oneDNN's and OpenBLAS's.

#ifndef TENSORD_CORE_RUNTIME_THREAD_POOL_H_
#define TENSORD_CORE_RUNTIME_THREAD_POOL_H_

#include <memory>

#include "absl/functional/function_ref.h"

namespace tensord::inline runtime {

// Thread-safe; calls may nest. Kernels use it through Context::ParallelFor. Its
// threads use no CPU a moment after their last task.
class ThreadPool {
 public:
  // While one lives, its thread counts as at work between its calls of Run too,
  // so that no other thread is woken to compete for its CPU.
  class Presence {
   public:
    explicit Presence(ThreadPool& pool);
    Presence(const Presence&) = delete;
    Presence& operator=(const Presence&) = delete;
    ~Presence();

   private:
    ThreadPool* pool_ = nullptr;  // Null if the thread counted already.
  };

  // A caller of Run counts as one of `threads`.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return threads_; }

  // Calls task(0) to task(count - 1), here and on whichever threads are free,
  // and returns when all are done. Tasks must not wait for each other, or
  // throw.
  void Run(int count, absl::FunctionRef<void(int)> task);

  // Lowers the calling thread's priority to that of the pool's own threads,
  // which give way to the threads that move bytes and answer small requests.
  static void YieldToNetworkThreads();

 private:
  class Crew;

  const int threads_;
  const std::unique_ptr<Crew> crew_;
};

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_THREAD_POOL_H_
