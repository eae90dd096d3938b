#include "server/scheduler/work_queue.h"

#include <pthread.h>

#include <algorithm>
#include <ctime>
#include <system_error>

#include "absl/log/check.h"
#include "absl/time/time.h"
#include "core/runtime/context.h"
#include "core/runtime/error.h"
#include "core/runtime/pacer.h"
#include "core/runtime/thread_pool.h"

namespace tensord::scheduler {
namespace {

constexpr const char* kOwnerLimit = "session_max_queued_requests";

// In a thread's own CPU time, so that a busy machine makes no task long.
constexpr absl::Duration kSlice = absl::Milliseconds(10);
constexpr absl::Duration kGrace = absl::Milliseconds(40);
// A task is not made to pay for all the time that it had the machine to itself.
constexpr int64_t kMostSlicesOwed = 16;
constexpr absl::Duration kBetweenReviews = absl::Milliseconds(4);
// A thread that has not run for so many reviews counts as blocked.
constexpr int kReviewsUntilBlocked = 6;

// With n sharers, each may hold 1/3n of what is free.
bool IsWithinShare(const Budget& budget, int64_t bytes, int sharers) {
  constexpr int64_t kBeyondAnyMachine = int64_t{1} << 48;
  return budget.ShortOf(std::min(bytes, kBeyondAnyMachine) * 3 * sharers) ==
         nullptr;
}

}  // namespace

// A task that has started. Its thread and the watcher share it, under the
// queue's mutex.
class WorkQueue::Run final : public Pacer {
 public:
  Run(WorkQueue& queue, Party party) : queue_(queue), party_(party) {
    queue_.mutex_.AssertHeld();
    position_ = queue_.running_.insert(queue_.running_.end(), this);
    CHECK_EQ(pthread_getcpuclockid(pthread_self(), &clock_), 0);
    turn_began_ = CpuTime();
  }

  ~Run() {
    queue_.mutex_.AssertHeld();
    queue_.running_.erase(position_);
    if (long_) {
      queue_.long_tasks_.Release(party_);
    } else {
      queue_.workers_.Release(party_);
    }
  }

  void Review() {
    queue_.mutex_.AssertHeld();
    if (awaited_ != nullptr) return ReviewWait();
    const absl::Duration now = CpuTime();
    const bool spent = now - turn_began_ >= (has_grace_ ? kGrace : kSlice);
    still_reviews_ =
        std::exchange(reviewed_, now) == now ? still_reviews_ + 1 : 0;
    if (spent || still_reviews_ >= kReviewsUntilBlocked) BecomeLong();
    if (spent && long_) set_turn_is_over(true);
  }

 private:
  absl::Duration CpuTime() const {
    timespec time = {};
    clock_gettime(clock_, &time);
    return absl::DurationFromTimespec(time);
  }

  // Hands its worker's place to another thread, if there may be one more.
  void BecomeLong() {
    queue_.mutex_.AssertHeld();
    if (long_ || !queue_.long_tasks_.TryTake(party_)) return;
    const int needed = queue_.options_.workers + queue_.long_tasks_.taken();
    if (std::ssize(queue_.threads_) < needed && !queue_.AddThread()) {
      return queue_.long_tasks_.Release(party_);
    }
    long_ = true;
    queue_.workers_.Release(party_);
    if (Thread* thread = queue_.ThreadToWake()) thread->wake.Signal();
  }

  void AwaitTurn() override {
    const absl::MutexLock lock(queue_.mutex_);
    Leave(queue_.graces_, has_grace_);
    has_grace_ = std::exchange(young_, false) && queue_.graces_.TryTake(party_);
    // A kernel may go several slices between checks. It passes as many turns.
    const int64_t owed = std::clamp<int64_t>((CpuTime() - turn_began_) / kSlice,
                                             1, kMostSlicesOwed);
    for (int64_t i = 0; !has_grace_ && i < owed; ++i) {
      if (std::exchange(has_turn_, false)) queue_.turns_.Release(party_);
      // The caller is about to find out for itself that it is cancelled.
      if (!Await(queue_.turns_).ok()) break;
    }
    turn_began_ = CpuTime();
    set_turn_is_over(false);
  }

  absl::Status AwaitRoom(const Budget& budget, int64_t bytes) override {
    const absl::MutexLock lock(queue_.mutex_);
    budget_ = &budget;
    wanted_bytes_ = bytes;
    if (queue_.options_.turns == 0 || has_seat_ || TryToShare())
      return absl::OkStatus();
    return Await(queue_.seats_);
  }

  void OnEndOfScope() override {
    const absl::MutexLock lock(queue_.mutex_);
    // What follows may wait for a task that needs these.
    StopComputing();
    Leave(queue_.seats_, has_seat_);
    set_shares(false);
  }

  bool TryToShare() {
    queue_.mutex_.AssertHeld();
    const int sharers = queue_.sharers_ + (shares_ ? 0 : 1);
    if (!IsWithinShare(*budget_, wanted_bytes_, sharers)) return false;
    set_shares(true);
    return true;
  }

  void set_shares(bool shares) {
    queue_.mutex_.AssertHeld();
    queue_.sharers_ += int{shares} - int{std::exchange(shares_, shares)};
  }

  // Waits for a turn or a seat, and meanwhile keeps nobody from computing.
  absl::Status Await(FairQueue<Run*>& places) {
    queue_.mutex_.AssertHeld();
    awaited_ = &places;
    places.Push(party_, this);
    Grant(places);
    if (awaited_ != nullptr) {
      StopComputing();
      BecomeLong();
    }
    while (awaited_ != nullptr) wake_.Wait(&queue_.mutex_);
    return std::exchange(cancelled_, absl::OkStatus());
  }

  // Neither a cancellation nor freed memory tells the queue.
  void ReviewWait() {
    queue_.mutex_.AssertHeld();
    cancelled_ = context().CheckCancelled();
    if (!cancelled_.ok() || (awaited_ == &queue_.seats_ && TryToShare())) {
      awaited_->Remove(party_, this);
      Resume();
    }
  }

  void StopComputing() {
    queue_.mutex_.AssertHeld();
    Leave(queue_.graces_, has_grace_);
    Leave(queue_.turns_, has_turn_);
  }

  void Leave(FairQueue<Run*>& places, bool& has_place) {
    if (!std::exchange(has_place, false)) return;
    places.Release(party_);
    Grant(places);
  }

  static void Grant(FairQueue<Run*>& places) {
    while (places.ready()) places.Pop().second->TakeAwaitedPlace();
  }

  void TakeAwaitedPlace() {
    queue_.mutex_.AssertHeld();
    if (awaited_ == &queue_.turns_) {
      has_turn_ = true;
    } else {
      has_seat_ = true;
      set_shares(false);
    }
    Resume();
  }

  void Resume() {
    awaited_ = nullptr;
    wake_.Signal();
  }

  WorkQueue& queue_;
  const Party party_;
  std::list<Run*>::iterator position_;

  clockid_t clock_ = {};
  absl::Duration turn_began_;
  absl::Duration reviewed_;
  int still_reviews_ = 0;

  bool long_ = false;
  bool young_ = true;  // It has yet to need a turn.
  bool has_grace_ = false;
  bool has_turn_ = false;
  bool has_seat_ = false;
  bool shares_ = false;

  FairQueue<Run*>* awaited_ = nullptr;
  const Budget* budget_ = nullptr;
  int64_t wanted_bytes_ = 0;
  absl::Status cancelled_;
  absl::CondVar wake_;
};

WorkQueue::Ticket::~Ticket() {
  if (queue_ == nullptr) return;
  const absl::MutexLock lock(queue_->mutex_);
  const auto tickets = queue_->tickets_.find(party_.owner);
  if (--tickets->second == 0) queue_->tickets_.erase(tickets);
}

WorkQueue::WorkQueue(const Options& options)
    : options_(options),
      requests_("max_queued_requests", options.max_requests),
      workers_(options.workers, /*spare=*/1),
      long_tasks_(options.max_long_tasks, options.max_long_tasks / 4),
      graces_(options.turns, /*spare=*/0),
      turns_(options.turns, /*spare=*/0),
      seats_(options.workers, /*spare=*/1) {
  CHECK_GE(options.workers, 2);
  const absl::MutexLock lock(mutex_);
  for (int i = 0; i < options.workers; ++i) CHECK(AddThread());
  if (options.turns > 0) watcher_.thread = std::thread([this] { Watch(); });
}

WorkQueue::~WorkQueue() {
  mutex_.LockWhen(
      absl::Condition(+[](int64_t* tasks) { return *tasks == 0; }, &tasks_));
  stopping_ = true;
  std::vector<Thread*> all = {&watcher_};
  for (Thread& thread : threads_) all.push_back(&thread);
  mutex_.unlock();
  for (Thread* thread : all) thread->wake.Signal();
  for (Thread* thread : all) {
    if (thread->thread.joinable()) thread->thread.join();
  }
}

absl::StatusOr<WorkQueue::Ticket> WorkQueue::Admit(Owner owner,
                                                   std::string_view tenant) {
  ABSL_ASSIGN_OR_RETURN(SharedLimit::Share request, requests_.Take(tenant));
  {
    const absl::MutexLock lock(mutex_);
    int64_t& tickets = tickets_[owner];
    if (tickets >= options_.max_requests_per_owner) {
      return Overloaded(kOwnerLimit, options_.max_requests_per_owner);
    }
    ++tickets;
    tenant = *tenants_.emplace(tenant).first;
  }
  return Ticket(*this, {tenant, owner}, std::move(request));
}

int64_t WorkQueue::idle_workers() const {
  const absl::MutexLock lock(mutex_);
  return std::min<int64_t>(std::ssize(idle_),
                           options_.workers - workers_.taken());
}

int64_t WorkQueue::long_tasks() const {
  const absl::MutexLock lock(mutex_);
  return long_tasks_.taken();
}

bool WorkQueue::MayHoldAtOnce(const Budget& budget, int64_t bytes) const {
  const absl::MutexLock lock(mutex_);
  return IsWithinShare(budget, bytes, sharers_ + 1);
}

void WorkQueue::ReportLimits(std::string_view tenant,
                             std::map<std::string, int64_t>& limits) const {
  requests_.Report(tenant, limits);
  limits[kOwnerLimit] = options_.max_requests_per_owner;
}

void WorkQueue::Submit(Party party, Task task) {
  mutex_.lock();
  workers_.Push(party, std::move(task));
  if (++tasks_ > 1 && std::exchange(watcher_.idle, false)) {
    watcher_.wake.Signal();
  }
  UnlockAndWake();
}

bool WorkQueue::AddThread() {
  Thread& added = threads_.emplace_back();
  try {
    added.thread = std::thread([this, &added] { Work(added); });
    return true;
  } catch (const std::system_error&) {
    threads_.pop_back();
    return false;
  }
}

WorkQueue::Thread* WorkQueue::ThreadToWake() {
  if (!workers_.ready() || idle_.empty()) return nullptr;
  Thread* const thread = idle_.back();
  idle_.pop_back();
  thread->idle = false;
  return thread;
}

void WorkQueue::UnlockAndWake() {
  Thread* const thread = ThreadToWake();
  mutex_.unlock();
  if (thread != nullptr) thread->wake.Signal();
}

void WorkQueue::Work(Thread& self) {
  ThreadPool::YieldToNetworkThreads();
  mutex_.lock();
  while (!stopping_) {
    if (!workers_.ready()) {
      self.idle = true;
      idle_.push_back(&self);
      while (self.idle && !stopping_) self.wake.Wait(&mutex_);
      continue;
    }
    auto [party, task] = workers_.Pop();
    Run run(*this, party);
    UnlockAndWake();

    std::exchange(task, nullptr)();

    mutex_.lock();
    --tasks_;
  }
  mutex_.unlock();
}

void WorkQueue::Watch() {
  const absl::MutexLock lock(mutex_);
  while (!stopping_) {
    watcher_.idle = tasks_ <= 1;
    if (watcher_.idle) {
      watcher_.wake.Wait(&mutex_);
    } else {
      for (Run* run : running_) run->Review();
    }
    if (!stopping_) watcher_.wake.WaitWithTimeout(&mutex_, kBetweenReviews);
  }
}

}  // namespace tensord::scheduler
