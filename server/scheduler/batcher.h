// Keeps calls that could share work in lines, until a worker takes several.

#ifndef TENSORD_SERVER_SCHEDULER_BATCHER_H_
#define TENSORD_SERVER_SCHEDULER_BATCHER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/node_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/scheduler/work_queue.h"

namespace tensord::scheduler {

// Each owner has a line for each kind of work. A batch is one task of that
// owner's in the work queue, and takes calls from the line once it has started.
//
// Nobody waits for a batch to fill. A call stays in line only while a batch
// that will take it waits for a worker, or while those of its kind that are
// running keep every thread busy. Starting sooner would gain it nothing then,
// and would keep the batches small.
//
// Thread-safe. It must outlive the work queue.
class Batcher {
 public:
  static constexpr int kMaxCalls = 64;

  // Costs are in the unit of Work::cost_each.
  struct Request {
    WorkQueue::Owner owner = nullptr;
    uint64_t kind = 0;
    int64_t common_cost = 0;   // Paid once by a batch.
    int64_t own_cost = 0;      // What this call adds.
    int64_t largest_step = 0;  // When the call runs alone.
  };

  class Batch;

  class Call {
   public:
    // Called on a worker, for the first call of a batch.
    virtual void Lead(Batch batch) = 0;
    virtual const WorkQueue::Ticket& ticket() const = 0;

   protected:
    ~Call() = default;
  };

  // `threads` is how many compute at once.
  explicit Batcher(int threads) : threads_(threads) {}

  // Whether a batch has room for two such calls. Others must run alone, or
  // short calls would wait in line behind them.
  bool Admits(const Request& request) const;

  // Puts `call` in line. It will lead a batch or be taken by one, perhaps
  // before this returns.
  void Submit(const Request& request, Call& call);

  // For a call that has a worker already: a batch for it to lead, unless it
  // would have to wait in line.
  std::optional<Batch> TryLead(const Request& request);

 private:
  using Key = std::pair<WorkQueue::Owner, uint64_t>;
  struct Line {
    std::deque<std::pair<Request, Call*>> waiting;
    bool gathering = false;  // A batch is taking calls, or is about to.
    int busy_threads = 0;    // By the batches that are closed.
  };

  // How many threads a batch keeps busy. Small steps run best side by side, a
  // batch on each thread, since threads that share one wait for each other.
  int ThreadsFor(const Request& first) const;
  // The most that the own costs in a batch may add up to.
  int64_t Allowance(const Request& first, bool brief) const;
  bool MayStart(const Line& line) const {
    return !line.gathering && line.busy_threads < threads_;
  }
  // Starts the line's next batch if it may, and forgets a line that is unused.
  void Advance(const Key& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int threads_;
  absl::Mutex mutex_;
  absl::node_hash_map<Key, Line> lines_ ABSL_GUARDED_BY(mutex_);
};

// It holds up its line for as long as it lives, so it should end with the work
// that its calls share. One thread at a time may use it.
class Batcher::Batch {
 public:
  Batch(Batch&& other) noexcept;
  ~Batch();

  // Makes it last about half as long.
  void KeepBrief() { brief_ = true; }

  // Whether any call is in line.
  bool HasFollowers() const;
  // Takes the next call in line. Null if there is none or the batch is full.
  Call* Take();
  // Says that it will take no more, so that the next batch may start.
  void Close();

 private:
  friend class Batcher;

  Batch(Batcher& batcher, const Request& first)
      : batcher_(&batcher), first_(first), own_costs_(first.own_cost) {}

  Key key() const { return {first_.owner, first_.kind}; }

  Batcher* batcher_;
  Request first_;
  int64_t own_costs_;
  int calls_ = 1;
  bool brief_ = false;
  int threads_ = 0;  // That it keeps busy, once it is closed.
};

}  // namespace tensord::scheduler

#endif  // TENSORD_SERVER_SCHEDULER_BATCHER_H_
