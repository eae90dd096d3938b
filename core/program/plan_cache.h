// A stored program's steps, expanded and checked, kept for its next calls.

#ifndef TENSORD_CORE_PROGRAM_PLAN_CACHE_H_
#define TENSORD_CORE_PROGRAM_PLAN_CACHE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "core/program/graph.h"
#include "core/program/stored_program.h"

namespace tensord::program {

// A stored program as a graph to copy into its callers'. It is made without the
// elements of any argument or stored tensor, so a step that needs those is left
// unchecked. It holds for as long as their types and `callees` are the same.
struct CallPlan {
  // Its first values are the parameters, and its fetches the results.
  Graph graph;
  // The programs that it calls, however indirectly. The graph points into them,
  // so it must not be read unless they all live.
  std::vector<std::weak_ptr<const StoredProgram>> callees;
};

struct ArgumentType {
  TensorType type;
  bool weak = false;

  bool operator==(const ArgumentType&) const = default;
};

// The most recently used plans of one program, by its arguments' types.
// Thread-safe.
class PlanCache {
 public:
  static constexpr int kMaxPlans = 32;
  static constexpr int64_t kMaxBytes = 16 << 20;

  explicit PlanCache(std::shared_ptr<Budget> budget);
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;
  ~PlanCache();

  // Null if there is none. The caller checks that it still holds.
  std::shared_ptr<const CallPlan> Find(
      absl::Span<const ArgumentType> arguments);

  // Replaces any plan for these arguments, if the budget has room.
  void Keep(std::vector<ArgumentType> arguments,
            std::shared_ptr<const CallPlan> plan);

 private:
  struct Entry {
    std::vector<ArgumentType> arguments;
    std::shared_ptr<const CallPlan> plan;
    int64_t bytes = 0;
  };
  using Entries = std::vector<Entry>;

  Entries::iterator Locate(absl::Span<const ArgumentType> arguments)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Drop(Entries::iterator entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<Budget> budget_;
  absl::Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);  // The least recently used first.
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_PLAN_CACHE_H_
