// Runs the steps of a graph in order, and frees each value at its last use.

#ifndef TENSORD_CORE_PROGRAM_RUNNER_H_
#define TENSORD_CORE_PROGRAM_RUNNER_H_

#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/kernels/indexing/patch.h"
#include "core/program/graph.h"
#include "core/program/plan.h"

namespace tensord::program {

class Runner {
 public:
  Runner(Context context, Graph& graph)
      : context_(std::move(context)), graph_(graph) {}

  // The first step that has not run.
  int next() const { return next_; }

  // Runs the live steps from there up to `end`, which have all been checked.
  // Once a step has failed, it only repeats that error.
  absl::Status RunUntil(int end);
  // The same, and then collects the warnings of the steps in [begin, end).
  absl::Status RunStage(int begin, int end);

  // For a Kernel that may be run elsewhere: runs the steps before it, and gives
  // its inputs. Then Skip takes its results, or else it runs as usual.
  absl::StatusOr<Tensors> StopAt(int step);
  void Skip(Tensors results);

  // Hands over what is fetched and stored, once every step has run.
  absl::StatusOr<Outcome> Finish();

 private:
  // Edits that have not been made: the value still holds the tensor before
  // them. If all that happens to it is to be stored back, and to have a few
  // elements read, the commit makes them in place.
  struct Staged {
    std::string_view name;
    kernels::Patch patch;
    int64_t spent = 0;       // On those reads, as PatchedPart::cost.
    std::vector<int> views;  // The values that have been views of it.
    // A table's edits stay a patch even if a step reads the whole result, so
    // that the disk gets only the rows that changed. That step reads a copy.
    bool of_table = false;
    std::optional<Tensor> copy;
  };

  // Some elements of a value with staged edits.
  struct Window {
    int value = 0;
    Layout layout;  // In the row-major tensor that the edits give.
  };

  absl::Status RunStep(int index);
  absl::Status Run(const Step& step, const ops::Kernel& kernel);
  absl::Status Run(const Step& step, const ops::Viewer& viewer);
  absl::Status Run(const Step& step, const ops::Link& link);
  absl::Status Run(const Step& step, const ops::Sink& sink);
  absl::Status Run(const Step& step, const ops::Editor& editor);
  absl::Status Run(const Step& step, const ops::Producer& producer);

  // The tensor that an Editor's edit follows `staged` on.
  absl::StatusOr<Tensor> TakeToEdit(const Step& step, Staged& staged);

  // Runs a step that only renames a value with staged edits, without making
  // them. Returns false if it is another step, or if they have to be made.
  absl::StatusOr<bool> RenameStaged(const Step& step);

  // Nothing unless the value has staged edits, or is a view of one that has.
  std::optional<Window> WindowOf(int value) const;
  // Runs a Kernel that picks elements out of a window, without making the
  // edits. Nothing if they are better made.
  absl::StatusOr<std::optional<Tensor>> Pick(const Step& step,
                                             const Window& window,
                                             absl::Span<Tensor> inputs);
  // What `read` makes of a window, of which it needs only the `count` elements
  // that `reach` visits. Nothing if the edits are better made.
  absl::StatusOr<std::optional<Tensor>> ReadStaged(
      const Window& window, int64_t count,
      absl::FunctionRef<void(kernels::VisitRun)> reach,
      absl::FunctionRef<absl::StatusOr<Tensor>(Tensor)> read);

  // A view of staged edits stays unread for as long as it can, since a later
  // step may want few of its elements. These give such views their data.
  absl::Status ReadView(int value);
  absl::Status ReadViewsOf(int value);

  // Gives the other takers of a column with staged edits a value of their own.
  absl::Status DetachFromColumns();
  // By value: the store that is to get its staged edits as a patch.
  absl::flat_hash_map<int, int> StoresToPatch() const;

  // Each uses up one use of a value, and makes its staged edits first.
  absl::StatusOr<kernels::Expression> Take(int value);
  absl::StatusOr<Tensor> TakeTensor(int value);
  absl::StatusOr<absl::InlinedVector<kernels::Expression, 3>> TakeInputs(
      const Step& step);

  // Uses up one use, whatever is staged.
  kernels::Expression Release(int value);
  // The same for a use that needs no elements.
  void Drop(int value);

  void Define(const Step& step, size_t result, kernels::Expression data);

  Context context_;  // With the alarm of the step that is running.
  Graph& graph_;
  int next_ = 0;
  absl::Status failure_;
  std::vector<Warning> warnings_;
  absl::flat_hash_map<int, Staged> staged_;
  // For each value with a `view_of`, the layout of its window.
  absl::flat_hash_map<int, Layout> view_layouts_;
  // How to evaluate a chain that a fused Producer feeds, under one of the
  // chain's values. Each link passes it on.
  absl::flat_hash_map<int, kernels::Deferred::Evaluator> evaluators_;
};

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_RUNNER_H_
