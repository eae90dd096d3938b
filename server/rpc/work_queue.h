// Workers, and the queue in front of them.

#ifndef TENSORD_SERVER_RPC_WORK_QUEUE_H_
#define TENSORD_SERVER_RPC_WORK_QUEUE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/rpc/shared_limit.h"

namespace tensord {

// Tenants take turns, and so do the owners within one, which are sessions. Each
// owner's tasks start in order. No tenant gets every worker, and no owner all
// of its tenant's, so a newcomer does not wait behind one that is busy.
// Thread-safe.
class WorkQueue {
  struct Tenant;

 public:
  using Owner = const void*;
  using Task = absl::AnyInvocable<void() &&>;

  struct Options {
    int workers = 2;  // At least 2.
    int64_t max_requests = 8192;
    int64_t max_requests_per_owner = 2048;
  };

  // An admitted request. It counts against the limits for as long as it lives,
  // whether it is queued, running or waiting for a lock.
  class Ticket {
   public:
    Ticket(Ticket&& other) noexcept
        : queue_(std::exchange(other.queue_, nullptr)),
          tenant_(other.tenant_),
          owner_(other.owner_),
          request_(std::move(other.request_)) {}
    ~Ticket();

    // The task may destroy the ticket, even before this returns.
    void Submit(Task task) const {
      queue_->Submit(tenant_, owner_, std::move(task));
    }

   private:
    friend class WorkQueue;

    Ticket(WorkQueue& queue, Tenant& tenant, Owner owner,
           SharedLimit::Share request)
        : queue_(&queue),
          tenant_(tenant),
          owner_(owner),
          request_(std::move(request)) {}

    WorkQueue* queue_;
    Tenant& tenant_;
    Owner owner_;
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

  void ReportLimits(std::string_view tenant,
                    std::map<std::string, int64_t>& limits) const;

 private:
  struct Lane {
    std::deque<Task> tasks;
    int64_t tickets = 0;
    int running = 0;
    bool in_rotation = false;
  };
  struct Tenant {
    absl::node_hash_map<Owner, Lane> lanes;
    std::deque<Owner> rotation;
    int workers = 0;  // The most that it may have.
    int running = 0;
    bool in_rotation = false;
  };
  struct Worker {
    absl::CondVar wake;
    bool idle = false;
    std::thread thread;
  };

  void Submit(Tenant& tenant, Owner owner, Task task);
  void Work(Worker& self);
  // Lets go of the mutex, and wakes a worker if `wanted` and there is one.
  void UnlockAndWake(bool wanted) ABSL_UNLOCK_FUNCTION(mutex_);
  // Puts the lane and its tenant in their rotations if they may start a task,
  // and drops the lane if it is unused. Returns whether the tenant joined.
  bool Review(Tenant& tenant, Owner owner, Lane& lane)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  SharedLimit requests_;

  mutable absl::Mutex mutex_;
  // The last to go idle is woken first, since its CPU and its cache are warm.
  std::vector<Worker*> idle_ ABSL_GUARDED_BY(mutex_);
  absl::node_hash_map<std::string, Tenant> tenants_ ABSL_GUARDED_BY(mutex_);
  std::deque<Tenant*> rotation_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;

  std::vector<Worker> workers_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_RPC_WORK_QUEUE_H_
