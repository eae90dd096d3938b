#include "server/rpc/work_queue.h"

#include <algorithm>

#include "absl/log/check.h"
#include "core/runtime/error.h"
#include "core/runtime/thread_pool.h"

namespace tensord {
namespace {

constexpr const char* kOwnerLimit = "session_max_queued_requests";

}  // namespace

WorkQueue::Ticket::~Ticket() {
  if (queue_ == nullptr) return;
  const absl::MutexLock lock(queue_->mutex_);
  Lane& lane = tenant_.lanes.at(owner_);
  --lane.tickets;
  queue_->Review(tenant_, owner_, lane);
}

WorkQueue::WorkQueue(const Options& options)
    : options_(options),
      requests_("max_queued_requests", options.max_requests),
      workers_(options.workers) {
  CHECK_GE(options.workers, 2);
  for (Worker& worker : workers_) {
    worker.thread = std::thread([this, &worker] { Work(worker); });
  }
}

WorkQueue::~WorkQueue() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
  }
  for (Worker& worker : workers_) worker.wake.Signal();
  for (Worker& worker : workers_) worker.thread.join();
}

absl::StatusOr<WorkQueue::Ticket> WorkQueue::Admit(Owner owner,
                                                   std::string_view tenant) {
  ABSL_ASSIGN_OR_RETURN(SharedLimit::Share request, requests_.Take(tenant));
  Tenant* record = nullptr;
  {
    const absl::MutexLock lock(mutex_);
    record = &tenants_[tenant];
    // Without tenants there is nobody to leave a worker for.
    record->workers = options_.workers - (tenant.empty() ? 0 : 1);
    Lane& lane = record->lanes[owner];
    if (lane.tickets >= options_.max_requests_per_owner) {
      return Overloaded(kOwnerLimit, options_.max_requests_per_owner);
    }
    ++lane.tickets;
  }
  return Ticket(*this, *record, owner, std::move(request));
}

int64_t WorkQueue::idle_workers() const {
  const absl::MutexLock lock(mutex_);
  return std::ssize(idle_);
}

void WorkQueue::ReportLimits(std::string_view tenant,
                             std::map<std::string, int64_t>& limits) const {
  requests_.Report(tenant, limits);
  limits[kOwnerLimit] = options_.max_requests_per_owner;
}

void WorkQueue::Submit(Tenant& tenant, Owner owner, Task task) {
  mutex_.lock();
  Lane& lane = tenant.lanes.at(owner);
  lane.tasks.push_back(std::move(task));
  UnlockAndWake(Review(tenant, owner, lane));
}

void WorkQueue::UnlockAndWake(bool wanted) {
  if (!wanted || idle_.empty()) return mutex_.unlock();
  Worker& worker = *idle_.back();
  idle_.pop_back();
  worker.idle = false;
  mutex_.unlock();
  worker.wake.Signal();
}

bool WorkQueue::Review(Tenant& tenant, Owner owner, Lane& lane) {
  if (lane.tasks.empty()) {
    if (lane.tickets == 0 && lane.running == 0) tenant.lanes.erase(owner);
  } else if (!lane.in_rotation &&
             lane.running < std::max(tenant.workers - 1, 1)) {
    lane.in_rotation = true;
    tenant.rotation.push_back(owner);
  }
  if (tenant.rotation.empty() || tenant.in_rotation ||
      tenant.running >= tenant.workers) {
    return false;
  }
  tenant.in_rotation = true;
  rotation_.push_back(&tenant);
  return true;
}

void WorkQueue::Work(Worker& self) {
  ThreadPool::YieldToNetworkThreads();
  mutex_.lock();
  while (true) {
    while (rotation_.empty() && !stopping_) {
      self.idle = true;
      idle_.push_back(&self);
      while (self.idle && !stopping_) self.wake.Wait(&mutex_);
    }
    if (rotation_.empty()) break;
    Tenant& tenant = *rotation_.front();
    rotation_.pop_front();
    tenant.in_rotation = false;
    const Owner owner = tenant.rotation.front();
    tenant.rotation.pop_front();
    Lane& lane = tenant.lanes.at(owner);
    lane.in_rotation = false;
    Task task = std::move(lane.tasks.front());
    lane.tasks.pop_front();
    ++tenant.running;
    ++lane.running;
    Review(tenant, owner, lane);
    UnlockAndWake(!rotation_.empty());

    std::exchange(task, nullptr)();

    mutex_.lock();
    --tenant.running;
    --lane.running;
    Review(tenant, owner, lane);
  }
  mutex_.unlock();
}

}  // namespace tensord
