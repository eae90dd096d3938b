// Lets oneDNN run on a ThreadPool.

#ifndef TENSORD_CORE_KERNELS_MATMUL_DNNL_THREAD_POOL_H_
#define TENSORD_CORE_KERNELS_MATMUL_DNNL_THREAD_POOL_H_

#include <cstdint>
#include <functional>

#include "core/runtime/thread_pool.h"
#include "oneapi/dnnl/dnnl_threadpool.hpp"

namespace tensord::kernels {

// Make it before any primitive, on the same thread: a primitive takes its
// thread count from a thread-local, which the constructor sets.
class DnnlThreadPool : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit DnnlThreadPool(ThreadPool& pool) : pool_(pool) {
    dnnl_threadpool_interop_set_max_concurrency(pool.threads());
  }

  int get_num_threads() const override { return pool_.threads(); }
  bool get_in_parallel() const override { return in_task_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count,
                    const std::function<void(int, int)>& task) override {
    pool_.Run(count, [&](int index) {
      in_task_ = true;
      task(index, count);
      in_task_ = false;
    });
  }

 private:
  static inline thread_local bool in_task_ = false;

  ThreadPool& pool_;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_DNNL_THREAD_POOL_H_
