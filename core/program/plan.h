// Checks a program against a snapshot, and runs it.

#ifndef TENSORD_CORE_PROGRAM_PLAN_H_
#define TENSORD_CORE_PROGRAM_PLAN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/kernels/indexing/patch.h"
#include "core/program/linkage.h"
#include "core/tensor/tensor.h"
#include "tensord/v1/program.pb.h"

namespace tensord::program {

inline constexpr int kMaxSteps = 200'000;

// The stored tensors that a program's steps name, each once. They point into
// it.
std::vector<std::string_view> StoredInputs(const v1::Program& program);

// Those of a program's stored inputs that exist.
using Snapshot = absl::flat_hash_map<std::string_view, Tensor>;

// A step that gave a stand-in for an element without a right answer.
struct Warning {
  int step = 0;  // In the outermost program.
  Reason reason = Reason::kInternal;
  std::string message;
};

// What a program leaves to its caller. It holds nothing else of the snapshot.
struct Outcome {
  // In the order of Program.fetch, in any layout.
  std::vector<Tensor> fetched;
  // In the order of Program.store.
  std::vector<kernels::Change> stored;
  // In the order of their steps, and of a bounded number.
  std::vector<Warning> warnings;
};

class Graph;

// A program that has passed its checks. It knows nothing of sessions: names to
// store and to delete are the caller's to check and to commit. One thread at a
// time may use it.
class Plan {
 public:
  // Checks names, dtypes, shapes and sizes as far as they do not depend on
  // data. It takes time in proportion to the request's size. `program` must
  // outlive the plan. With `check_only`, inputs may lack their elements, and
  // the plan cannot be run.
  static absl::StatusOr<Plan> Check(const Context& context,
                                    const v1::Program& program,
                                    Snapshot snapshot, bool check_only = false);

  // The same for a program that may call others. `linkage` is that of
  // `program`, and must outlive the plan; `snapshot` has its reads. What is
  // stored is then in the order of Linkage::stores.
  static absl::StatusOr<Plan> Check(const Context& context,
                                    const v1::Program& program,
                                    const Linkage& linkage, Snapshot snapshot,
                                    bool check_only = false);

  // The same for a graph that a GraphBuilder has finished.
  static absl::StatusOr<Plan> Of(const Context& context, Graph graph);

  Plan(Plan&&) noexcept;
  Plan& operator=(Plan&&) noexcept;
  ~Plan();

  // The type of the `index`th fetched value: absent if it has to wait for data,
  // and with kUnknownExtent where only an extent has to.
  std::optional<TensorType> FetchedType(int index) const;

  // The names of what steps on tables fetch, after the program's own results.
  std::vector<std::string> TableResultNames() const;

  // About how much work Run is, in the unit of Work::cost_each, and the size of
  // what it fetches and stores; the largest int64_t if that depends on data.
  // In the size, a string counts as the longest that the program is given.
  int64_t cost() const;
  int64_t result_bytes() const;

  absl::StatusOr<Outcome> Run(const Context& context) &&;

 private:
  friend class SharedWork;
  struct State;

  explicit Plan(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_PLAN_H_
