// Turns a program into a graph.

#ifndef TENSORD_CORE_PROGRAM_GRAPH_BUILDER_H_
#define TENSORD_CORE_PROGRAM_GRAPH_BUILDER_H_

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/program/graph.h"
#include "core/program/linkage.h"
#include "core/program/plan.h"
#include "core/program/plan_cache.h"
#include "core/program/table_expansion.h"

namespace tensord::program {

// Resolves every name, puts the steps of calls and gradients in their place,
// and checks every step that can be checked before any has run.
absl::StatusOr<Graph> BuildGraph(const Context& context,
                                 const v1::Program& program,
                                 const Linkage& linkage, Snapshot snapshot,
                                 bool check_only);

// The same a step at a time, for a caller who writes later steps from the types
// of earlier ones. The arguments must outlive it, and the messages the graph.
class GraphBuilder {
 public:
  GraphBuilder(const Context& context, const Linkage& linkage,
               Snapshot& snapshot, Graph& graph)
      : context_(context),
        linkage_(linkage),
        snapshot_(&snapshot),
        graph_(graph) {}

  absl::Status AddInputs(const v1::Program& program, bool check_only);
  absl::Status AddInput(std::string_view name, const v1::Tensor& message,
                        bool check_only = false);
  // `index` is the step's place in its program.
  absl::Status AddStep(const v1::Step& message, int index);
  // The fetches and the stores, which come last.
  absl::Status AddOutputs(const v1::Program& program);

  // As Plan::FetchedType.
  absl::StatusOr<std::optional<TensorType>> TypeOfLocal(
      std::string_view name) const;
  absl::StatusOr<std::optional<TensorType>> TypeOfStored(std::string_view name);

  // Every step, and then the outputs.
  absl::Status AddBody(const v1::Program& program);

  // The rest is for the expansion of steps on tables.

  const Context& context() const { return context_; }
  const TableLinks& links() const { return linkage_.tables; }
  Graph& graph() { return graph_; }
  TableState& StateOf(std::string_view table);

  // The value of a stored tensor, and what later steps are to find instead.
  absl::StatusOr<int> FindStored(std::string_view name);
  void ReplaceStored(std::string_view name, int value);
  void ForgetStored(std::string_view name);

  // Adds a step, and checks, folds or expands it as far as is possible yet.
  absl::Status Admit(Step step, const Locals* locals = nullptr);
  // Adds a program that has no calls, and returns the one value that it
  // fetches. `rule_of` gives each step's Step::rule.
  absl::StatusOr<int> AddExpression(
      const v1::Program& program, Locals parameters, const Origin& origin,
      absl::FunctionRef<const ops::Rule*(const v1::Step&)> rule_of);

 private:
  // For the plan of a program that `caller` calls.
  GraphBuilder(GraphBuilder& caller, const StoredProgram& program, Graph& graph)
      : context_(caller.context_),
        linkage_(caller.linkage_),
        caller_(&caller),
        program_(&program),
        graph_(graph) {}

  absl::Status AddStep(const v1::Step& message, const Origin& origin,
                       const ops::Rule* rule = nullptr);
  absl::StatusOr<int> AddOperand(const v1::Operand& operand);
  // An input or a literal.
  int AddBrought(std::string_view name, Tensor tensor);
  int AddConstant(std::string_view name, const Tensor& tensor);
  absl::Status Name(std::string_view name, int value);

  absl::Status AddTableStep(Step step);
  // Returns the first `count` results.
  absl::StatusOr<std::vector<int>> AdmitTableStep(Step step, size_t count);

  absl::Status AddCall(const Step& call);
  // An argument as a tensor, even if it is or may become a weak scalar.
  absl::StatusOr<int> Strengthen(const Origin& origin,
                                 const v1::Declaration& parameter,
                                 int argument);
  absl::StatusOr<int> AddCopy(const Origin& origin, int value, bool weak);
  // Adds the step that compares `values` with the program's declarations.
  absl::Status AddComparison(const Origin& origin, const StoredProgram& program,
                             absl::Span<const int> values);
  absl::StatusOr<std::shared_ptr<const CallPlan>> PlanOf(
      const StoredProgram& program, absl::Span<const int> arguments);
  absl::StatusOr<std::shared_ptr<const CallPlan>> MakePlan(
      const StoredProgram& program, absl::Span<const int> arguments);
  bool StillHolds(const CallPlan& plan);
  // Copies the plan's steps, and returns the numbers that its values get here.
  absl::StatusOr<std::vector<int>> Inline(const Origin& origin,
                                          const Graph& plan,
                                          std::vector<int> arguments);
  // One of those steps, whose outputs still have the plan's numbers.
  absl::Status AdmitFromPlan(const Graph& plan, Step step,
                             std::vector<int>& numbers);

  const Context& context_;
  const Linkage& linkage_;
  // A request has a snapshot; a plan has a caller and a program.
  Snapshot* snapshot_ = nullptr;
  GraphBuilder* caller_ = nullptr;
  const StoredProgram* program_ = nullptr;
  Graph& graph_;
  Locals locals_;
  Locals stored_inputs_;
  std::map<std::string_view, TableState> tables_;  // Of a request.
  // In a plan: the tables that its steps have written so far.
  absl::flat_hash_set<std::string_view> written_tables_;
  absl::flat_hash_set<std::shared_ptr<const StoredProgram>> callees_;
};

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_GRAPH_BUILDER_H_
