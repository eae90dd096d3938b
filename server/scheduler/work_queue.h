// Workers, and the queue in front of them.

#ifndef TENSORD_SERVER_SCHEDULER_WORK_QUEUE_H_
#define TENSORD_SERVER_SCHEDULER_WORK_QUEUE_H_

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_set.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/runtime/budget.h"
#include "server/scheduler/fair_queue.h"
#include "server/scheduler/shared_limit.h"

namespace tensord::scheduler {

// Tenants take turns, and so do the owners within one, which are sessions. Each
// owner's tasks start in order. No tenant gets every worker, and no owner all
// of its tenant's, so a newcomer does not wait behind one that is busy.
//
// With Options::turns, long tasks do not hold up short ones either.
//
// - A task is long once it has computed for a slice of 10 ms, or has been
//   blocked for a while. It keeps its thread, and a new one becomes the worker.
// - Within a Pacer::Scope, long tasks compute in turns of a slice each, which
//   are shared as the workers are. As many again may run on for a grace of
//   40 ms before they first wait, so that one which is barely long need not.
// - Many tasks can thus be under way, which must not run each other out of
//   memory. A task may hold its share of a third of what is free. For more it
//   waits for a seat, and there are only as many seats as workers.
//
// Thread-safe.
class WorkQueue {
 public:
  using Owner = const void*;
  using Task = absl::AnyInvocable<void() &&>;

  struct Options {
    int workers = 2;  // At least 2.
    // How many long tasks compute at once. With 0, no task counts as long.
    int turns = 0;
    // Each has a thread. Further ones keep their workers.
    int max_long_tasks = 512;
    int64_t max_requests = 8192;
    int64_t max_requests_per_owner = 2048;
  };

  // An admitted request. It counts against the limits for as long as it lives,
  // whether it is queued, running or waiting for a lock.
  class Ticket {
   public:
    Ticket(Ticket&& other) noexcept
        : queue_(std::exchange(other.queue_, nullptr)),
          party_(other.party_),
          request_(std::move(other.request_)) {}
    ~Ticket();

    // The task may destroy the ticket, even before this returns.
    void Submit(Task task) const { queue_->Submit(party_, std::move(task)); }

   private:
    friend class WorkQueue;

    Ticket(WorkQueue& queue, Party party, SharedLimit::Share request)
        : queue_(&queue), party_(party), request_(std::move(request)) {}

    WorkQueue* queue_;
    Party party_;
    SharedLimit::Share request_;
  };

  explicit WorkQueue(const Options& options);
  // Runs what is queued first. No ticket may outlive it.
  ~WorkQueue();

  // Admits a request, or fails with OVERLOADED.
  absl::StatusOr<Ticket> Admit(Owner owner, std::string_view tenant = "");

  // The tickets that exist.
  int64_t requests() const { return requests_.used(); }
  int64_t idle_workers() const;
  int64_t long_tasks() const;
  // Whether one more task could hold `bytes` now without waiting for a seat.
  bool MayHoldAtOnce(const Budget& budget, int64_t bytes) const;

  void ReportLimits(std::string_view tenant,
                    std::map<std::string, int64_t>& limits) const;

 private:
  class Run;
  struct Thread {
    absl::CondVar wake;
    bool idle = false;
    std::thread thread;
  };

  void Submit(Party party, Task task);
  void Work(Thread& self);
  // Reviews the running tasks, for as long as there are several tasks.
  void Watch();

  // Whether the system allowed it.
  bool AddThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // An idle thread for the caller to signal, if a task is ready for one.
  Thread* ThreadToWake() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void UnlockAndWake() ABSL_UNLOCK_FUNCTION(mutex_);

  const Options options_;
  SharedLimit requests_;

  mutable absl::Mutex mutex_;
  absl::node_hash_set<std::string> tenants_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Owner, int64_t> tickets_ ABSL_GUARDED_BY(mutex_);
  int64_t tasks_ ABSL_GUARDED_BY(mutex_) = 0;  // Queued or running.
  std::list<Run*> running_ ABSL_GUARDED_BY(mutex_);

  FairQueue<Task> workers_ ABSL_GUARDED_BY(mutex_);
  FairQueue<std::monostate> long_tasks_ ABSL_GUARDED_BY(mutex_);
  FairQueue<Run*> graces_ ABSL_GUARDED_BY(mutex_);
  FairQueue<Run*> turns_ ABSL_GUARDED_BY(mutex_);
  FairQueue<Run*> seats_ ABSL_GUARDED_BY(mutex_);
  // The tasks that have been allowed a share of memory without a seat.
  int sharers_ ABSL_GUARDED_BY(mutex_) = 0;

  // At least one for each worker and each long task. Any can be either.
  std::deque<Thread> threads_ ABSL_GUARDED_BY(mutex_);
  // The last to go idle is woken first, since its CPU and its cache are warm.
  std::vector<Thread*> idle_ ABSL_GUARDED_BY(mutex_);
  Thread watcher_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tensord::scheduler

#endif  // TENSORD_SERVER_SCHEDULER_WORK_QUEUE_H_
