#include "core/program/graph_builder.h"

#include <algorithm>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "core/program/declarations.h"
#include "core/program/differentiation.h"
#include "core/tensor/names.h"

namespace tensord::program {
namespace {

// For Graph::Spend, by the memory that each takes.
constexpr int64_t kOperandsInAValue = 8;

bool OnlyNamesStored(const v1::Step& step) {
  return step.weak() && step.has_index() && step.index().subscripts().empty() &&
         step.inputs_size() == 1 && step.inputs(0).has_stored() &&
         step.outputs_size() == 1;
}

const v1::Step& Identity() {
  static const absl::NoDestructor<v1::Step> identity([] {
    v1::Step step;
    step.mutable_index();
    return step;
  }());
  return *identity;
}

// A plan knows nothing of a column after a step that writes its table. A step
// with this message stands for the column then, and its result has that name.
const v1::Step& ReadOfColumn() {
  static const absl::NoDestructor<v1::Step> read;
  return *read;
}

}  // namespace

absl::Status GraphBuilder::AddInputs(const v1::Program& program,
                                     bool check_only) {
  locals_.reserve(program.inputs_size() + program.steps_size());
  for (const auto& [name, message] : program.inputs()) {
    const absl::Status status = AddInput(name, message, check_only);
    if (status.ok()) continue;
    return WithPrefix(status, absl::StrCat("input ", Quote(name), ": "));
  }
  return absl::OkStatus();
}

absl::Status GraphBuilder::AddInput(std::string_view name,
                                    const v1::Tensor& message,
                                    bool check_only) {
  if (check_only && !ops::HasElements(message)) {
    ABSL_ASSIGN_OR_RETURN(TensorType type, ops::TypeFromProto(message));
    return DefineLocal(
        locals_, name,
        graph_.AddValue({.name = name, .type = std::move(type)}));
  }
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, ops::FromProto(context_, message));
  return DefineLocal(locals_, name, AddBrought(name, std::move(tensor)));
}

absl::Status GraphBuilder::AddBody(const v1::Program& program) {
  for (int i = 0; i < program.steps_size(); ++i) {
    ABSL_RETURN_IF_ERROR(AddStep(program.steps(i), i));
  }
  return AddOutputs(program);
}

absl::Status GraphBuilder::AddStep(const v1::Step& message, int index) {
  const absl::Status status = AddStep(message, Origin{&message, index});
  return status.ok() ? status : InStep(index, message, status);
}

absl::StatusOr<std::optional<TensorType>> GraphBuilder::TypeOfLocal(
    std::string_view name) const {
  ABSL_ASSIGN_OR_RETURN(const int value, FindLocal(locals_, name));
  return graph_.values[value].type;
}

absl::StatusOr<std::optional<TensorType>> GraphBuilder::TypeOfStored(
    std::string_view name) {
  ABSL_ASSIGN_OR_RETURN(const int value, FindStored(name));
  return graph_.values[value].type;
}

absl::Status GraphBuilder::AddOutputs(const v1::Program& program) {
  // The program's own stores come before those that its calls have added.
  graph_.stored.insert(graph_.stored.begin(), program.store_size(), 0);
  graph_.stored_names.insert(graph_.stored_names.begin(), program.store_size(),
                             {});
  for (const std::string& name : program.fetch()) {
    const absl::StatusOr<int> value = FindLocal(locals_, name);
    if (!value.ok()) return WithPrefix(value.status(), "fetch: ");
    graph_.fetched.push_back(*value);
  }
  for (int i = 0; i < program.store_size(); ++i) {
    const absl::StatusOr<int> value =
        FindLocal(locals_, program.store(i).local());
    if (!value.ok()) return WithPrefix(value.status(), "store: ");
    graph_.stored[i] = *value;
    graph_.stored_names[i] = program.store(i).name();
  }
  if (program_ != nullptr) return absl::OkStatus();
  for (const TableResult& result : graph_.table_results) {
    graph_.fetched.push_back(result.value);
  }
  for (const std::string_view name : links().stores) {
    ABSL_ASSIGN_OR_RETURN(graph_.stored.emplace_back(), FindStored(name));
    graph_.stored_names.push_back(name);
  }
  return absl::OkStatus();
}

absl::Status GraphBuilder::AddStep(const v1::Step& message,
                                   const Origin& origin,
                                   const ops::Rule* rule) {
  if (message.weak() && !message.has_size() && !message.has_elementwise() &&
      !message.has_index()) {
    return Error(Reason::kInvalidArgument,
                 "only size, elementwise and index can be weak");
  }
  Step step = {.message = &message,
               .origin = origin,
               .rule = rule,
               .weak = message.weak()};
  for (const v1::Operand& operand : message.inputs()) {
    ABSL_ASSIGN_OR_RETURN(step.inputs.emplace_back(), AddOperand(operand));
  }
  if (message.has_call()) return AddCall(step);
  if (message.has_table()) return AddTableStep(std::move(step));
  if (OnlyNamesStored(message)) return Name(message.outputs(0), step.inputs[0]);
  for (const std::string& name : message.outputs()) {
    step.outputs.push_back(name.empty() ? Step::kDiscarded
                                        : graph_.AddValue({.name = name}));
  }
  const auto outputs = step.outputs;
  ABSL_RETURN_IF_ERROR(Admit(std::move(step), &locals_));
  for (int i = 0; i < message.outputs_size(); ++i) {
    ABSL_RETURN_IF_ERROR(Name(message.outputs(i), outputs[i]));
  }
  return absl::OkStatus();
}

absl::Status GraphBuilder::Name(std::string_view name, int value) {
  return name.empty() ? absl::OkStatus() : DefineLocal(locals_, name, value);
}

absl::Status GraphBuilder::Admit(Step step, const Locals* locals) {
  ABSL_ASSIGN_OR_RETURN(const int index, graph_.AddStep(std::move(step)));
  if (graph_.steps[index].message->has_gradient()) {
    return ExpandGradient(graph_, index).status();
  }
  if (!graph_.steps[index].op) {
    ABSL_RETURN_IF_ERROR(graph_.Check(index, locals).status());
  }
  return graph_.Fold(context_, index);
}

absl::StatusOr<int> GraphBuilder::AddOperand(const v1::Operand& operand) {
  switch (operand.source_case()) {
    case v1::Operand::kLocal:
      return FindLocal(locals_, operand.local());
    case v1::Operand::kStored:
      return FindStored(operand.stored());
    case v1::Operand::kScalar: {
      ABSL_ASSIGN_OR_RETURN(const Scalar scalar,
                            ops::FromProto(operand.scalar()));
      return graph_.AddGiven("", scalar);
    }
    case v1::Operand::kLiteral: {
      ABSL_ASSIGN_OR_RETURN(Tensor tensor,
                            ops::FromProto(context_, operand.literal()));
      return AddBrought("", std::move(tensor));
    }
    case v1::Operand::SOURCE_NOT_SET:
      break;
  }
  return Error(
      Reason::kInvalidArgument,
      "an input must be a local, a stored tensor, a scalar or a literal");
}

absl::StatusOr<int> GraphBuilder::FindStored(std::string_view name) {
  if (!written_tables_.empty() && written_tables_.contains(TableOfName(name))) {
    const int column = graph_.AddValue({.name = name});
    ABSL_RETURN_IF_ERROR(graph_
                             .AddStep({.message = &ReadOfColumn(),
                                       .origin = {&ReadOfColumn()},
                                       .outputs = {column}})
                             .status());
    return column;
  }
  if (const auto seen = stored_inputs_.find(name);
      seen != stored_inputs_.end()) {
    return seen->second;
  }
  int value = 0;
  if (snapshot_ != nullptr) {
    const auto found = snapshot_->find(name);
    if (found == snapshot_->end()) return TensorNotFound(name);
    value = graph_.AddGiven(name, std::move(found->second));
    graph_.values[value].argument = IsPrivate(name);
  } else if (const auto captured = program_->captures().find(name);
             captured != program_->captures().end()) {
    return stored_inputs_[name] = AddConstant(name, captured->second);
  } else {
    ABSL_ASSIGN_OR_RETURN(const int outer, caller_->FindStored(name));
    value = graph_.AddValue(
        {.name = name, .type = caller_->graph_.values[outer].type});
  }
  graph_.values[value].stored = true;
  return stored_inputs_[name] = value;
}

void GraphBuilder::ReplaceStored(std::string_view name, int value) {
  stored_inputs_[name] = value;
}

void GraphBuilder::ForgetStored(std::string_view name) {
  stored_inputs_.erase(name);
  snapshot_->erase(name);
}

int GraphBuilder::AddBrought(std::string_view name, Tensor tensor) {
  const int value = graph_.AddGiven(name, std::move(tensor));
  graph_.values[value].argument = snapshot_ != nullptr;
  return value;
}

int GraphBuilder::AddConstant(std::string_view name, const Tensor& tensor) {
  if (tensor.rank() == 0) return graph_.AddGiven(name, tensor);
  Value value = {.name = name, .type = tensor.type(), .constant = &tensor};
  if (snapshot_ != nullptr) value.data = tensor;
  return graph_.AddValue(std::move(value));
}

TableState& GraphBuilder::StateOf(std::string_view table) {
  const auto found = tables_.find(table);
  if (found != tables_.end()) return found->second;
  return tables_[table] = StateOfTable(links().columns.at(table));
}

absl::Status GraphBuilder::AddTableStep(Step step) {
  const v1::Step& message = *step.message;
  const v1::Table& op = message.table();
  const v1::Integer& most =
      op.function() == v1::Table::FUNCTION_SEARCH ? op.k() : op.limit();
  if (most.has_local()) {
    ABSL_ASSIGN_OR_RETURN(const int value, FindLocal(locals_, most.local()));
    step.bindings.push_back({most.local(), value});
  }
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<int> results,
      AdmitTableStep(std::move(step), message.outputs_size()));
  for (int i = 0; i < message.outputs_size(); ++i) {
    ABSL_RETURN_IF_ERROR(Name(message.outputs(i), results[i]));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int>> GraphBuilder::AdmitTableStep(Step step,
                                                              size_t count) {
  const v1::Table& op = step.message->table();
  std::vector<int> results;
  if (program_ != nullptr) {
    // A plan outlasts changes to the table, so the step waits for its caller.
    if (TableUse::Of(op).writes()) written_tables_.insert(op.name());
    while (results.size() < count) results.push_back(graph_.AddValue({}));
    step.outputs.assign(results.begin(), results.end());
    ABSL_RETURN_IF_ERROR(graph_.AddStep(std::move(step)).status());
    return results;
  }
  if (!links().columns.contains(op.name())) {
    return Error(Reason::kInternal, "the table has not been linked");
  }
  ABSL_ASSIGN_OR_RETURN(results, ExpandTableStep(*this, step));
  ABSL_RETURN_IF_ERROR(CheckResultCount(results.size(), count));
  return results;
}

absl::StatusOr<int> GraphBuilder::AddExpression(
    const v1::Program& program, Locals parameters, const Origin& origin,
    absl::FunctionRef<const ops::Rule*(const v1::Step&)> rule_of) {
  locals_.swap(parameters);
  const absl::Cleanup restore = [&] { locals_.swap(parameters); };
  ABSL_RETURN_IF_ERROR(AddInputs(program, /*check_only=*/false));
  for (const v1::Step& step : program.steps()) {
    ABSL_RETURN_IF_ERROR(graph_.Spend(step.inputs_size()));
    ABSL_RETURN_IF_ERROR(AddStep(step, origin, rule_of(step)));
  }
  return FindLocal(locals_, program.fetch(0));
}

absl::Status GraphBuilder::AddCall(const Step& call) {
  const v1::Step& message = *call.message;
  const std::string& name = message.call().program();
  const auto found = linkage_.programs.find(name);
  if (found == linkage_.programs.end()) return ProgramNotFound(name);
  const StoredProgram& program = *found->second;
  const v1::Definition& definition = program.definition();
  if (message.outputs_size() > definition.results_size()) {
    return Error(Reason::kInvalidArgument, Quote(name), " has ",
                 definition.results_size(),
                 definition.results_size() == 1 ? " result" : " results",
                 ", but ", message.outputs_size(), " are named");
  }
  ABSL_ASSIGN_OR_RETURN(
      std::vector<int> values,
      OrderArguments(definition, message.call(), call.inputs));
  for (int i = 0; i < definition.parameters_size(); ++i) {
    const v1::Declaration& parameter = definition.parameters(i);
    if (program.KeepsWeak(parameter)) continue;
    const absl::StatusOr<int> strong =
        Strengthen(call.origin, parameter, values[i]);
    if (!strong.ok()) return InProgram(name, strong.status());
    values[i] = *strong;
  }
  ABSL_RETURN_IF_ERROR(AddComparison(call.origin, program, values));

  const auto plan = PlanOf(program, values);
  if (!plan.ok()) return InProgram(name, plan.status());
  const Graph& callee = (*plan)->graph;
  graph_.owned.push_back(*plan);
  if (program_ != nullptr) {
    callees_.insert(found->second);
    for (const auto& further : (*plan)->callees) {
      callees_.insert(further.lock());
    }
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<int> numbers,
                        Inline(call.origin, callee, values));
  for (size_t i = 0; i < callee.stored.size(); ++i) {
    graph_.stored.push_back(numbers[callee.stored[i]]);
    graph_.stored_names.push_back(callee.stored_names[i]);
  }
  for (int i = 0; i < definition.results_size(); ++i) {
    values.push_back(numbers[callee.fetched[i]]);
    if (i >= message.outputs_size()) continue;
    ABSL_RETURN_IF_ERROR(Name(message.outputs(i), values.back()));
  }
  return AddComparison(call.origin, program, values);
}

absl::StatusOr<int> GraphBuilder::Strengthen(const Origin& origin,
                                             const v1::Declaration& parameter,
                                             int argument) {
  const Value& value = graph_.values[argument];
  if (value.scalar() != nullptr) {
    ABSL_ASSIGN_OR_RETURN(Tensor tensor,
                          ArgumentOf(context_, parameter, *value.scalar()));
    return graph_.AddGiven(parameter.name(), std::move(tensor));
  }
  if (value.type && !value.becomes_scalar) return argument;
  return AddCopy(origin, argument, /*weak=*/false);
}

absl::StatusOr<int> GraphBuilder::AddCopy(const Origin& origin, int value,
                                          bool weak) {
  const int copy = graph_.AddValue({});
  ABSL_RETURN_IF_ERROR(Admit({.message = &Identity(),
                              .origin = origin,
                              .inputs = {value},
                              .outputs = {copy},
                              .weak = weak}));
  return copy;
}

absl::Status GraphBuilder::AddComparison(const Origin& origin,
                                         const StoredProgram& program,
                                         absl::Span<const int> values) {
  ABSL_RETURN_IF_ERROR(graph_.Spend(values.size()));
  return Admit({.message = origin.message,
                .origin = origin,
                .inputs = {values.begin(), values.end()},
                .declared = &program.definition()});
}

absl::StatusOr<std::shared_ptr<const CallPlan>> GraphBuilder::PlanOf(
    const StoredProgram& program, absl::Span<const int> arguments) {
  std::vector<ArgumentType> types;
  for (const int argument : arguments) {
    const Value& value = graph_.values[argument];
    if (!value.exact()) return MakePlan(program, arguments);
    types.push_back({*value.type, value.scalar() != nullptr});
  }
  std::shared_ptr<const CallPlan> plan = program.plans().Find(types);
  const bool cached = plan != nullptr && StillHolds(*plan);
  if (context_.explaining()) {
    context_.Explain("call: ", Quote(program.name()),
                     cached ? ", cached plan" : ", new plan");
  }
  if (cached) return plan;
  ABSL_ASSIGN_OR_RETURN(plan, MakePlan(program, arguments));
  program.plans().Keep(std::move(types), plan);
  return plan;
}

absl::StatusOr<std::shared_ptr<const CallPlan>> GraphBuilder::MakePlan(
    const StoredProgram& program, absl::Span<const int> arguments) {
  auto plan = std::make_shared<CallPlan>();
  GraphBuilder builder(*this, program, plan->graph);
  for (int i = 0; i < std::ssize(arguments); ++i) {
    const std::string& name = program.definition().parameters(i).name();
    const Value& argument = graph_.values[arguments[i]];
    // A plan must not depend on a scalar's number.
    builder.locals_[name] = plan->graph.AddValue(
        {.name = name,
         .type = argument.type,
         .becomes_scalar = argument.becomes_scalar || argument.scalar()});
  }
  for (const auto& [name, tensor] : program.inputs()) {
    builder.locals_[name] = builder.AddConstant(name, tensor);
  }
  ABSL_RETURN_IF_ERROR(builder.AddBody(program.definition().body()));
  plan->callees.assign(builder.callees_.begin(), builder.callees_.end());
  return plan;
}

bool GraphBuilder::StillHolds(const CallPlan& plan) {
  for (const auto& weak : plan.callees) {
    const std::shared_ptr<const StoredProgram> callee = weak.lock();
    if (callee == nullptr) return false;
    const auto current = linkage_.programs.find(callee->name());
    if (current == linkage_.programs.end() || current->second != callee) {
      return false;
    }
  }
  return std::ranges::all_of(plan.graph.values, [this](const Value& value) {
    if (!value.stored) return true;
    const absl::StatusOr<int> current = FindStored(value.name);
    return current.ok() && graph_.values[*current].type == value.type;
  });
}

absl::StatusOr<std::vector<int>> GraphBuilder::Inline(
    const Origin& origin, const Graph& plan, std::vector<int> arguments) {
  ABSL_RETURN_IF_ERROR(graph_.Spend(plan.spent() + plan.calls.size() +
                                    kOperandsInAValue * plan.values.size()));
  std::vector<int> numbers = std::move(arguments);
  // A gradient that is expanded here must tell each parameter from the others
  // and from stored tensors, even if the caller passes one tensor for all.
  if (std::ranges::any_of(plan.steps, [](const Step& step) {
        return step.message->has_gradient();
      })) {
    for (int& number : numbers) {
      ABSL_ASSIGN_OR_RETURN(number, AddCopy(origin, number, /*weak=*/true));
    }
  }
  for (const Value& value :
       absl::MakeConstSpan(plan.values).subspan(numbers.size())) {
    if (value.stored) {
      ABSL_ASSIGN_OR_RETURN(numbers.emplace_back(), FindStored(value.name));
    } else {
      numbers.push_back(value.constant != nullptr
                            ? AddConstant(value.name, *value.constant)
                            : graph_.AddValue(value));
    }
  }

  const int call = static_cast<int>(graph_.calls.size());
  const auto move_in = [call](Origin& inner) {
    inner.call =
        inner.call == Origin::kOutermost ? call : call + 1 + inner.call;
  };
  graph_.calls.push_back({origin});
  for (InlinedCall inner : plan.calls) {
    move_in(inner.origin);
    ++inner.depth;
    graph_.calls.push_back(inner);
  }
  for (Step step : plan.steps) {
    ABSL_RETURN_IF_ERROR(
        graph_.Spend(step.inputs.size() + step.bindings.size()));
    move_in(step.origin);
    for (int& input : step.inputs) input = numbers[input];
    for (Binding& binding : step.bindings) {
      binding.value = numbers[binding.value];
    }
    const Origin inner = step.origin;
    const absl::Status status = AdmitFromPlan(plan, std::move(step), numbers);
    if (status.ok()) continue;
    if (inner.message == &ReadOfColumn()) {
      return InProgram(origin.message->call().program(), status);
    }
    return InProgram(origin.message->call().program(),
                     graph_.Blame(inner, status, /*outer=*/1));
  }
  return numbers;
}

absl::Status GraphBuilder::AdmitFromPlan(const Graph& plan, Step step,
                                         std::vector<int>& numbers) {
  const auto outputs = step.outputs;
  if (step.message == &ReadOfColumn()) {
    ABSL_ASSIGN_OR_RETURN(numbers[outputs[0]],
                          FindStored(plan.values[outputs[0]].name));
    return absl::OkStatus();
  }
  if (step.message->has_table()) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<int> results,
                          AdmitTableStep(std::move(step), outputs.size()));
    for (size_t i = 0; i < outputs.size(); ++i)
      numbers[outputs[i]] = results[i];
    return absl::OkStatus();
  }
  for (int& output : step.outputs) {
    if (output == Step::kDiscarded) continue;
    // Its extents may follow from elements that the plan did not have.
    if (!plan.values[output].exact()) step.op = nullptr;
    output = numbers[output];
  }
  return Admit(std::move(step));
}

absl::StatusOr<Graph> BuildGraph(const Context& context,
                                 const v1::Program& program,
                                 const Linkage& linkage, Snapshot snapshot,
                                 bool check_only) {
  if (program.steps_size() > kMaxSteps) {
    return LimitExceeded("max_steps", kMaxSteps, program.steps_size());
  }
  const int64_t steps = std::max<int64_t>(
      program.steps_size(), linkage.step_count + linkage.programs.size());
  Graph graph;
  graph.steps.reserve(steps);
  graph.values.reserve(program.inputs_size() + 2 * steps + snapshot.size());
  GraphBuilder builder(context, linkage, snapshot, graph);
  ABSL_RETURN_IF_ERROR(builder.AddInputs(program, check_only));
  ABSL_RETURN_IF_ERROR(builder.AddBody(program));
  return graph;
}

}  // namespace tensord::program
