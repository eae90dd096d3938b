// What one request computes with: memory, threads and a reason to stop.

#ifndef TENSORD_CORE_RUNTIME_CONTEXT_H_
#define TENSORD_CORE_RUNTIME_CONTEXT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/runtime/alarm.h"
#include "core/runtime/allocator.h"
#include "core/runtime/budget.h"
#include "core/runtime/buffer.h"
#include "core/runtime/cancellation.h"
#include "core/runtime/error.h"
#include "core/runtime/thread_pool.h"

namespace tensord::inline runtime {

// Independent items of work. A cost of 1 is about one element read or written.
struct Work {
  int64_t count = 0;
  int64_t cost_each = 1;
};

// Every kernel takes a Context. Any thread may call its methods, except
// Explain.
class Context {
 public:
  // `cancellation` may be null. It and the references must outlive the context.
  Context(Allocator& allocator, std::shared_ptr<Budget> budget,
          ThreadPool& pool, const Cancellation* cancellation = nullptr)
      : allocator_(allocator),
        budget_(std::move(budget)),
        pool_(pool),
        cancellation_(cancellation) {}

  // All memory that grows with the data comes from here, scratch included.
  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t bytes) const {
    return allocator_.Allocate(budget_, bytes, overdraft_);
  }
  // For memory that is not a buffer. The caller refunds it to budget().
  absl::Status Charge(int64_t bytes,
                      Overdraft overdraft = Overdraft::kRefused) const {
    return allocator_.Charge(*budget_, bytes, overdraft);
  }
  // Whoever allows an overdraft calls Buffer::Keep on what outlives the
  // request.
  void set_overdraft(Overdraft overdraft) { overdraft_ = overdraft; }
  Budget& budget() const { return *budget_; }
  const std::shared_ptr<Budget>& shared_budget() const { return budget_; }

  // How many threads ParallelFor(work) would use; 1 if the work is small.
  int Workers(Work work) const;

  // Covers [0, work.count) with calls of body(worker, begin, end). Calls with
  // the same `worker`, which is below Workers(work), never overlap, so it can
  // index scratch. The ranges depend on the thread count, so results must not
  // depend on them. Stops between ranges, with an error, once the request is
  // cancelled.
  absl::Status ParallelFor(
      Work work,
      absl::FunctionRef<void(int worker, int64_t begin, int64_t end)> body)
      const;

  ThreadPool& pool() const { return pool_; }

  // A loop that can run long outside ParallelFor asks this every few
  // milliseconds.
  absl::Status CheckCancelled() const {
    return cancellation_ ? cancellation_->Check() : absl::OkStatus();
  }

  // The same memory and threads, with another reason to stop.
  Context StoppedBy(const Cancellation* cancellation) const {
    Context context(allocator_, budget_, pool_, cancellation);
    context.overdraft_ = overdraft_;
    return context;
  }
  // The same for work that must not stop halfway.
  Context Uncancellable() const { return StoppedBy(nullptr); }

  // That of the step that is running.
  Alarm alarm() const { return alarm_; }
  void set_alarm(Alarm alarm) { alarm_ = alarm; }

  // Collects a line for each kernel that runs from now on.
  void ExplainInto(std::vector<std::string>* lines) { explanation_ = lines; }
  bool explaining() const { return explanation_ != nullptr; }

  // Names a kernel, if anyone asked. Only for the thread that runs the program.
  template <typename... Parts>
  void Explain(const Parts&... parts) const {
    if (explaining()) AddExplanation(absl::StrCat(parts...));
  }

 private:
  void AddExplanation(std::string line) const;

  Allocator& allocator_;
  std::shared_ptr<Budget> budget_;
  ThreadPool& pool_;
  const Cancellation* cancellation_;
  Overdraft overdraft_ = Overdraft::kRefused;
  Alarm alarm_;
  std::vector<std::string>* explanation_ = nullptr;
};

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_CONTEXT_H_
