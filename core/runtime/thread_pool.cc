#include "core/runtime/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace tensord::inline runtime {
namespace {

// Long enough to bridge the gap between two steps, or two calls of one client.
constexpr std::chrono::milliseconds kSpin(1);

// Waits for `done` without sleeping, for a moment. Any thread that wants this
// CPU meanwhile gets it, so that no reply waits behind a spinning thread.
bool SpinUntil(absl::FunctionRef<bool()> done) {
  const auto end = std::chrono::steady_clock::now() + kSpin;
  while (!done()) {
    if (std::chrono::steady_clock::now() >= end) return false;
    std::this_thread::yield();
  }
  return true;
}

// Lets `thread` run on the process's CPUs, but for `except`. If the system
// refuses, as when there is no other CPU, only speed can be lost.
void AllowCpus(pthread_t thread, std::optional<int> except = std::nullopt) {
  cpu_set_t cpus;
  if (sched_getaffinity(getpid(), sizeof(cpus), &cpus) != 0) return;
  if (except) CPU_CLR(*except, &cpus);
  pthread_setaffinity_np(thread, sizeof(cpus), &cpus);
}

// Whether this thread is a helper, or has a Presence.
thread_local bool counted = false;

// One call of Run.
struct Job {
  int unclaimed() const { return std::max(count - next.load(), 0); }

  // Runs the task `first`, and then those that nobody has claimed.
  void WorkFrom(int first) noexcept {
    for (int index = first; index < count; index = next++) task(index);
  }

  const int count;
  const absl::FunctionRef<void(int)> task;
  std::atomic<int> next = 1;  // The caller has the first.
  std::atomic<int> helpers = 0;
  absl::CondVar* finished = nullptr;  // Set if the caller sleeps.
};

}  // namespace

// The threads that help callers. One joins a job only while fewer than
// `threads` are at work, callers included, so it never competes for a CPU.
class ThreadPool::Crew {
 public:
  explicit Crew(int threads)
      : threads_(threads), looking_(threads - 1), helpers_(threads - 1) {
    const absl::MutexLock lock(mutex_);
    for (Helper& helper : helpers_) {
      helper.thread = std::thread([this, &helper] { Help(helper); });
    }
  }

  ~Crew() {
    mutex_.lock();
    stopping_ = true;
    mutex_.unlock();
    for (Helper& helper : helpers_) helper.wake.Signal();
    for (Helper& helper : helpers_) helper.thread.join();
  }

  void CountCallers(int change) {
    mutex_.lock();
    working_ += change;
    UnlockAndRecruit();
  }

  void Run(Job& job) {
    mutex_.lock();
    jobs_.push_back(&job);
    UnlockAndRecruit();

    job.WorkFrom(0);
    SpinUntil([&] { return job.helpers == 0; });

    absl::CondVar finished;
    const absl::MutexLock lock(mutex_);
    std::erase(jobs_, &job);
    job.finished = &finished;
    while (job.helpers > 0) finished.Wait(&mutex_);
  }

 private:
  struct Helper {
    std::thread thread;
    absl::CondVar wake;
    bool asleep = false;
  };

  // How many more helpers could work. It also tells those that spin.
  int CountVacancies() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    int64_t tasks = 0;
    for (const Job* job : jobs_) tasks += job->unclaimed();
    const auto vacancies =
        static_cast<int>(std::min<int64_t>(tasks, threads_ - working_));
    hiring_ = vacancies > 0;
    return vacancies;
  }

  // Wakes at most two helpers, each of which wakes two more.
  void UnlockAndRecruit() ABSL_UNLOCK_FUNCTION(mutex_) {
    std::array<Helper*, 2> woken = {};
    const int vacancies = CountVacancies();
    for (Helper*& helper : woken) {
      if (vacancies <= looking_ || asleep_.empty()) break;
      helper = asleep_.back();
      asleep_.pop_back();
      // Unless another CPU is idle at this instant, Linux would queue the
      // helper behind this thread, and leave it there for milliseconds.
      AllowCpus(helper->thread.native_handle(), /*except=*/sched_getcpu());
      helper->asleep = false;
      ++looking_;
    }
    mutex_.unlock();
    for (Helper* helper : woken) {
      if (helper != nullptr) helper->wake.Signal();
    }
  }

  void Help(Helper& self) {
    YieldToNetworkThreads();
    counted = true;
    const absl::MutexLock lock(mutex_);
    while (!stopping_) {
      if (CountVacancies() > 0) {
        JoinOldestJob();
      } else if (!SpinForVacancy()) {
        Sleep(self);
      }
    }
  }

  void JoinOldestJob() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto open = std::ranges::find_if(jobs_, &Job::unclaimed);
    if (open == jobs_.end()) return;
    Job& job = **open;
    ++job.helpers;
    const int first = job.next++;
    --looking_;
    ++working_;
    UnlockAndRecruit();
    job.WorkFrom(first);
    mutex_.lock();
    --working_;
    ++looking_;
    if (--job.helpers == 0 && job.finished != nullptr) job.finished->Signal();
  }

  bool SpinForVacancy() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    mutex_.unlock();
    const bool seen = SpinUntil([&] { return hiring_.load(); });
    mutex_.lock();
    return seen || CountVacancies() > 0;
  }

  void Sleep(Helper& self) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    --looking_;
    self.asleep = true;
    asleep_.push_back(&self);
    while (self.asleep && !stopping_) self.wake.Wait(&mutex_);
    mutex_.unlock();
    AllowCpus(pthread_self());
    mutex_.lock();
  }

  const int threads_;

  absl::Mutex mutex_;
  std::vector<Job*> jobs_ ABSL_GUARDED_BY(mutex_);
  int working_ ABSL_GUARDED_BY(mutex_) = 0;  // Callers and helpers.
  int looking_ ABSL_GUARDED_BY(mutex_);      // Helpers awake without a job.
  // The last to fall asleep is woken first, since its cache is warm.
  std::vector<Helper*> asleep_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> hiring_ = false;

  std::deque<Helper> helpers_;
};

ThreadPool::Presence::Presence(ThreadPool& pool) {
  if (std::exchange(counted, true)) return;
  pool_ = &pool;
  pool.crew_->CountCallers(1);
}

ThreadPool::Presence::~Presence() {
  if (pool_ == nullptr) return;
  counted = false;
  pool_->crew_->CountCallers(-1);
}

ThreadPool::ThreadPool(int threads)
    : threads_(threads), crew_(std::make_unique<Crew>(threads)) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::Run(int count, absl::FunctionRef<void(int)> task) {
  if (count > 1 && threads_ > 1) {
    const Presence presence(*this);
    Job job = {count, task};
    return crew_->Run(job);
  }
  for (int i = 0; i < count; ++i) task(i);
}

void ThreadPool::YieldToNetworkThreads() {
  constexpr int kNiceness = 10;
  // On Linux niceness belongs to a thread, and the main thread has the
  // process's id.
  setpriority(PRIO_PROCESS, gettid(),
              getpriority(PRIO_PROCESS, getpid()) + kNiceness);
}

}  // namespace tensord::inline runtime
