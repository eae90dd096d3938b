// A program with its names resolved: steps that refer to values by number. It
// has no calls, a `gradient` only while that waits for a shape, and steps on
// tables only if it is a stored program's plan.

#ifndef TENSORD_CORE_PROGRAM_GRAPH_H_
#define TENSORD_CORE_PROGRAM_GRAPH_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "core/ops/op.h"
#include "core/ops/tables.h"
#include "core/program/plan.h"
#include "tensord/v1/program.pb.h"

namespace tensord::program {

// An input, a stored tensor, a scalar, a literal, or a step's result.
struct Value {
  static constexpr int kGiven = -1;

  // Whether the steps that use it can be checked.
  bool exact() const { return type && type->exact() && !becomes_scalar; }
  const Scalar* scalar() const { return data ? data->scalar() : nullptr; }
  // Gives it its elements, which are a tensor if it `becomes_scalar`.
  void Define(kernels::Expression elements);

  std::string_view name;
  bool stored = false;
  // A tensor that the request brings, or has under a "$" name.
  bool argument = false;
  int producer = kGiven;

  // Absent until its step is checked; inexact while an extent depends on data.
  std::optional<TensorType> type;
  // It will be a weak scalar, whose number a check may need.
  bool becomes_scalar = false;

  // Present from when it is computed, or written down for fusing, to its last
  // use.
  std::optional<kernels::Expression> data;
  // A stored program's own tensor. A cached plan holds no `data` for it.
  const Tensor* constant = nullptr;

  // While it is a view that has not been read out of another value: that one,
  // of which it holds a use. Its `data` is then a placeholder.
  std::optional<int> view_of;

  // The uses still to come, by live steps, fetches and stores.
  int uses = 0;
  // The step that uses it last; the number of steps if it is fetched or stored.
  int last_use = -1;
  // Whether a step that is not yet checked may need its elements for that.
  bool awaited = false;
};

// A step as its author wrote it.
struct Origin {
  static constexpr int kOutermost = -1;

  const v1::Step* message = nullptr;
  int index = 0;          // In its program.
  int call = kOutermost;  // Into Graph::calls.
};

// A call whose steps have been put in its place.
struct InlinedCall {
  Origin origin;
  int depth = 1;  // How many calls its steps are inside.
};

// A local name in an op's parameters.
struct Binding {
  std::string_view name;
  int value = 0;
};

struct Step {
  // Only its op counts.
  const v1::Step* message = nullptr;
  Origin origin;
  absl::InlinedVector<int, 3> inputs;
  // One for each name in the message; kDiscarded for an empty one.
  absl::InlinedVector<int, 1> outputs;
  std::vector<Binding> bindings;
  // The values beyond its inputs that it could not be checked without.
  absl::InlinedVector<int, 1> parameters;
  // If set, the step only compares its inputs with these parameters and then
  // these results.
  const v1::Definition* declared = nullptr;
  // If set, its check, in place of that of its message's op.
  const ops::Rule* rule = nullptr;
  // As v1::Step::weak. A gradient reuses messages, but not this.
  bool weak = false;
  // With `weak`: one i64 or f64 becomes weak even if the input is not.
  bool weakens = false;
  // It may refuse its inputs' elements, so it runs even if nothing needs it.
  bool vital = false;

  // Null until it is checked. Cached plans share it between threads.
  std::shared_ptr<const ops::CheckedOp> op;
  bool live = false;    // Something fetched or stored depends on it.
  bool fused = false;   // Its result is computed within a later step.
  Hazards hazards = 0;  // Those that its elements have met.

  static constexpr int kDiscarded = -1;
};

// The values that a program's local names stand for.
using Locals = absl::flat_hash_map<std::string_view, int>;

// UNDEFINED_NAME unless it is there.
absl::StatusOr<int> FindLocal(const Locals& locals, std::string_view name);
// Refuses a name that is taken.
absl::Status DefineLocal(Locals& locals, std::string_view name, int value);

// The local names in the parameters of a step's op. It is slow.
std::vector<std::string_view> NamesInParameters(const v1::Step& step);

// Refuses a step that names more results than it has.
absl::Status CheckResultCount(size_t count, size_t named);

// `status` with the step's index and op in front, and the index as a detail.
absl::Status InStep(int index, const v1::Step& step,
                    const absl::Status& status);
// An error from InStep, with only the op in front.
absl::Status WithoutStep(const absl::Status& status);
// An error from InStep, with the name of the step's program in front.
absl::Status InProgram(std::string_view name, const absl::Status& status);

// A result that a step on a table sends back by itself.
struct TableResult {
  std::string name;
  int value = 0;
};

// The programs that it was made of must outlive it.
class Graph {
 public:
  // Each returns the new value's or step's number.
  int AddValue(Value value);
  int AddGiven(std::string_view name, kernels::Expression data);
  absl::StatusOr<int> AddStep(Step step);

  // Applies a step's shape rule. False if that has to wait for a value. Names
  // that the step has no binding for are bound from `locals`.
  absl::StatusOr<bool> Check(int step, const Locals* locals = nullptr);

  // If a checked step is arithmetic on extents, other single integers or weak
  // scalars that are known, computes it now, so that shapes can depend on it.
  // Not for a graph whose uses have been counted. A step with a hazard is left
  // as it is, to warn only if it is needed.
  absl::Status Fold(const Context& context, int step);

  // Finds the live steps and each value's uses, given that the steps before
  // `begin` have run.
  void CountUses(int begin = 0);

  // That of a checked step, in the unit of Work::cost_each.
  int64_t CostOf(int step) const;

  // Calls and gradients let a small request ask for a large graph. This bounds
  // the operands that they add or visit.
  absl::Status Spend(int64_t operands);
  int64_t spent() const { return spent_; }

  int Depth(const Origin& origin) const {
    return origin.call == Origin::kOutermost ? 0 : calls[origin.call].depth;
  }

  // `status` with the way to the step in front, from a depth of `outer` calls.
  absl::Status Blame(Origin origin, absl::Status status, int outer = 0) const;
  absl::Status Blame(int step, const absl::Status& status) const {
    return Blame(steps[step].origin, status);
  }

  std::vector<Value> values;
  std::vector<Step> steps;
  std::vector<InlinedCall> calls;
  std::vector<int> fetched;
  std::vector<TableResult> table_results;  // The last of `fetched`.
  std::vector<int> stored;
  std::vector<std::string_view> stored_names;
  // What steps point into: messages made for them, and cached plans.
  std::vector<std::shared_ptr<const void>> owned;

 private:
  absl::StatusOr<int> Bind(Step& step, std::string_view name,
                           const Locals* locals);

  int64_t spent_ = 0;
};

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_GRAPH_H_
