#include "core/program/graph.h"

#include <algorithm>
#include <limits>
#include <list>
#include <utility>
#include <variant>

#include "core/ops/registry.h"
#include "core/program/declarations.h"
#include "core/program/value_names.h"
#include "google/protobuf/descriptor.h"

namespace tensord::program {
namespace {

constexpr int64_t kMaxOperands = 32 * int64_t{kMaxSteps};

ops::Input InputOf(const Value& value) {
  return {.type = &*value.type,
          .name = value.name,
          .weak = value.scalar(),
          .known = value.data ? value.data->tensor() : nullptr};
}

// Validates what is known of a result's shape.
absl::Status ValidateResult(const TensorType& type) {
  if (type.exact()) return Validate(type.shape);
  Shape known = type.shape;
  std::ranges::replace(known, kUnknownExtent, 0);
  return Validate(known);
}

bool IsOneInteger(const TensorType& type) {
  return type.shape.empty() &&
         (IsInteger(type.dtype) || type.dtype == Dtype::kBool);
}

// Whether checking the step is all that it is for.
bool IsCondition(const Step& step) {
  return step.declared != nullptr || step.message->has_guard();
}

bool IsWeak(const Step& step, absl::Span<const ops::Input> given,
            const TensorType& result) {
  if (!step.weak || !result.shape.empty()) return false;
  const bool plain = result.dtype == Dtype::kI64 || result.dtype == Dtype::kF64;
  return step.message->has_size() || (step.weakens && plain) ||
         std::ranges::all_of(given, &ops::Input::weak);
}

// Whether it raises a weak scalar to the power of a weak negative one.
bool IsWeakNegativePower(const Step& step, absl::Span<const ops::Input> given) {
  return step.weak &&
         step.message->elementwise().function() ==
             v1::Elementwise::FUNCTION_POW &&
         given.size() == 2 && given[0].weak && given[1].weak &&
         IsInteger(given[1].weak->dtype()) && given[1].weak->As<double>() < 0;
}

// As in Python that is a float, even of two integers.
void MakeExponentReal(const Scalar& exponent, ops::CheckedOp& power) {
  if (IsInexact(power.results[0].dtype)) return;
  power.results[0].dtype = Dtype::kF64;
  power.compute =
      ops::Link([raise = std::get<ops::Link>(std::move(power.compute)),
                 real = Scalar(exponent.As<double>())](
                    absl::Span<kernels::Expression> operands, Alarm alarm) {
        operands[1] = real;
        return raise(operands, alarm);
      });
}

absl::StatusOr<ops::CheckedOp> CheckStep(const Step& step,
                                         const ops::Inputs& inputs) {
  if (step.declared != nullptr) return CheckDeclared(*step.declared, inputs);
  if (step.rule != nullptr) return (*step.rule)(inputs);
  return ops::CheckOp(*step.message, inputs);
}

// The error of a step whose check fails, with names that mean something to the
// caller. Finding those is slow, so the check is made again for it.
absl::Status Explain(const Graph& graph, const Step& step,
                     const absl::Status& failure) {
  std::list<std::string> names;
  std::vector<ops::Input> given;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    const Value& value = graph.values[step.inputs[i]];
    if (!value.exact()) return failure;
    given.push_back(InputOf(value));
    // No message quotes more than a few.
    constexpr int kMostNamed = 16;
    given.back().name = i < kMostNamed
                            ? names.emplace_back(NameOfInput(graph, step, i))
                            : std::string_view();
  }
  const auto find_local =
      [&](std::string_view name) -> absl::StatusOr<ops::Input> {
    const auto bound = std::ranges::find(step.bindings, name, &Binding::name);
    if (bound == step.bindings.end() || !graph.values[bound->value].exact())
      return failure;
    ops::Input input = InputOf(graph.values[bound->value]);
    input.name = names.emplace_back(NameOfBinding(graph, *bound));
    return input;
  };
  return CheckStep(step, ops::Inputs(given, find_local)).status();
}

void AddNames(const google::protobuf::Message& message,
              std::vector<std::string_view>& names) {
  if (const auto* integer =
          google::protobuf::DynamicCastMessage<v1::Integer>(&message)) {
    if (integer->has_local()) names.emplace_back(integer->local());
    return;
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      AddNames(reflection.GetMessage(message, field), names);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      AddNames(reflection.GetRepeatedMessage(message, field, i), names);
    }
  }
}

}  // namespace

absl::StatusOr<int> FindLocal(const Locals& locals, std::string_view name) {
  const auto found = locals.find(name);
  if (found != locals.end()) return found->second;
  return Error(Reason::kUndefinedName, "the local name ", Quote(name),
               " is not an input, nor the result of an earlier step");
}

absl::Status DefineLocal(Locals& locals, std::string_view name, int value) {
  if (locals.emplace(name, value).second) return absl::OkStatus();
  return Error(Reason::kDuplicateName, "the local name ", Quote(name),
               " is defined twice");
}

std::vector<std::string_view> NamesInParameters(const v1::Step& step) {
  std::vector<std::string_view> names;
  if (const auto* op =
          v1::Step::descriptor()->FindFieldByNumber(step.op_case())) {
    AddNames(step.GetReflection()->GetMessage(step, op), names);
  }
  return names;
}

absl::Status CheckResultCount(size_t count, size_t named) {
  if (named <= count) return absl::OkStatus();
  return Error(Reason::kInvalidArgument, "it has ", count,
               count == 1 ? " result" : " results", ", but ", named,
               " are named");
}

absl::Status InStep(int index, const v1::Step& step,
                    const absl::Status& status) {
  return WithDetail(WithPrefix(status, absl::StrCat("step ", index, " (",
                                                    ops::OpName(step), "): ")),
                    "step", absl::StrCat(index));
}

absl::Status WithoutStep(const absl::Status& status) {
  const std::string_view message = status.message();
  const size_t open = message.find('(');
  const size_t close = message.find(')');
  return WithMessage(status,
                     absl::StrCat(message.substr(open + 1, close - open - 1),
                                  message.substr(close + 1)));
}

absl::Status InProgram(std::string_view name, const absl::Status& status) {
  // gRPC drops a status that is too long, so only the innermost are named.
  constexpr size_t kLongest = 1000;
  if (status.message().size() > kLongest) return status;
  absl::Status named =
      WithPrefix(status, absl::StrCat("in ", Quote(name), ", "));
  if (DetailOf(status, "program")) return named;
  if (const auto step = DetailOf(status, "step"))
    named = WithDetail(named, "program_step", *step);
  return WithDetail(named, "program", name);
}

void Value::Define(kernels::Expression elements) {
  const bool typed = exact();
  if (std::exchange(becomes_scalar, false)) elements = elements.tensor()->At(0);
  if (!typed) type = elements.type();
  data = std::move(elements);
}

int Graph::AddValue(Value value) {
  values.push_back(std::move(value));
  return static_cast<int>(values.size()) - 1;
}

int Graph::AddGiven(std::string_view name, kernels::Expression data) {
  Value& value = values.emplace_back();
  value.name = name;
  value.type = data.type();
  value.data = std::move(data);
  return static_cast<int>(values.size()) - 1;
}

absl::StatusOr<int> Graph::AddStep(Step step) {
  const int index = static_cast<int>(steps.size());
  if (index == kMaxSteps) {
    return LimitExceeded("max_steps", kMaxSteps, index + 1);
  }
  for (const int output : step.outputs) {
    if (output != Step::kDiscarded) values[output].producer = index;
  }
  steps.push_back(std::move(step));
  return index;
}

absl::StatusOr<int> Graph::Bind(Step& step, std::string_view name,
                                const Locals* locals) {
  const auto bound = std::ranges::find(step.bindings, name, &Binding::name);
  if (bound != step.bindings.end()) return bound->value;
  if (locals == nullptr) return FindLocal({}, name);
  // This bounds the search above.
  constexpr int kMost = 8 * kMaxRank;
  if (step.bindings.size() == kMost) {
    return LimitExceeded("local names in an op", kMost, kMost + 1);
  }
  ABSL_ASSIGN_OR_RETURN(const int value, FindLocal(*locals, name));
  step.bindings.push_back({name, value});
  return value;
}

absl::StatusOr<bool> Graph::Check(int index, const Locals* locals) {
  Step& step = steps[index];
  const auto wait = [&]() -> absl::StatusOr<bool> {
    if (locals == nullptr) return false;
    for (const std::string_view name : NamesInParameters(*step.message)) {
      ABSL_RETURN_IF_ERROR(Bind(step, name, locals).status());
    }
    return false;
  };
  absl::InlinedVector<ops::Input, 3> given;
  for (const int input : step.inputs) {
    if (values[input].exact()) {
      given.push_back(InputOf(values[input]));
    } else if (step.message->op_case() != v1::Step::OP_NOT_SET) {
      return wait();
    }
  }
  const auto find_local =
      [&](std::string_view name) -> absl::StatusOr<ops::Input> {
    ABSL_ASSIGN_OR_RETURN(const int value, Bind(step, name, locals));
    if (!values[value].exact()) return ops::Inputs::NotYetKnown();
    return InputOf(values[value]);
  };
  absl::StatusOr<ops::CheckedOp> op =
      CheckStep(step, ops::Inputs(given, find_local));
  if (ops::Inputs::IsNotYetKnown(op.status())) return wait();
  if (!op.ok() && step.declared != nullptr) {
    return InProgram(step.message->call().program(), op.status());
  }
  if (!op.ok()) return Explain(*this, step, op.status());
  if (IsWeakNegativePower(step, given)) MakeExponentReal(*given[1].weak, *op);
  ABSL_RETURN_IF_ERROR(
      CheckResultCount(op->results.size(), step.outputs.size()));
  for (size_t i = 0; i < op->results.size(); ++i) {
    ABSL_RETURN_IF_ERROR(ValidateResult(op->results[i]));
    if (i >= step.outputs.size() || step.outputs[i] == Step::kDiscarded)
      continue;
    values[step.outputs[i]].type = op->results[i];
    values[step.outputs[i]].becomes_scalar =
        IsWeak(step, given, op->results[i]);
  }
  step.op = std::make_shared<const ops::CheckedOp>(*std::move(op));
  return true;
}

absl::Status Graph::Fold(const Context& context, int index) {
  Step& step = steps[index];
  if (!step.op || step.outputs.size() != 1 ||
      step.outputs[0] == Step::kDiscarded) {
    return absl::OkStatus();
  }
  Value& result = values[step.outputs[0]];
  const auto foldable = [&](const Value& value) {
    return result.becomes_scalar || IsOneInteger(*value.type);
  };
  if (!foldable(result)) return absl::OkStatus();
  const ops::Link* link = std::get_if<ops::Link>(&step.op->compute);
  if (step.message->has_size()) {
    // It needs only its input's type.
    ABSL_ASSIGN_OR_RETURN(Tensors size,
                          std::get<ops::Kernel>(step.op->compute)(context, {}));
    result.Define(std::move(size[0]));
  } else if (link != nullptr || step.message->has_index()) {
    absl::InlinedVector<kernels::Expression, 3> operands;
    for (const int input : step.inputs) {
      const Value& value = values[input];
      if (!value.data || !foldable(value)) return absl::OkStatus();
      operands.push_back(*value.data);
    }
    if (link == nullptr && operands.size() > 1) return absl::OkStatus();
    Hazards met = 0;
    ABSL_ASSIGN_OR_RETURN(
        Tensor number,
        kernels::Evaluate(context,
                          link ? (*link)(absl::MakeSpan(operands), Alarm(met))
                               : operands[0]));
    if (met != 0) return absl::OkStatus();
    result.Define(std::move(number));
  } else {
    return absl::OkStatus();
  }
  result.producer = Value::kGiven;
  step.outputs.clear();
  return absl::OkStatus();
}

void Graph::CountUses(int begin) {
  for (Value& value : values) {
    value.uses = 0;
    value.last_use = -1;
    value.awaited = false;
  }
  const auto use = [this](int index, int step) {
    ++values[index].uses;
    values[index].last_use = std::max(values[index].last_use, step);
  };
  const int end = static_cast<int>(steps.size());
  for (const int value : fetched) use(value, end);
  for (const int value : stored) use(value, end);
  for (int i = end - 1; i >= begin; --i) {
    Step& step = steps[i];
    step.live = step.vital || (!step.op && IsCondition(step)) ||
                std::ranges::any_of(step.outputs, [this](int output) {
                  return output != Step::kDiscarded && values[output].uses > 0;
                });
    if (!step.live) continue;
    if (!step.message->has_gradient()) step.parameters.clear();
    if (!step.op) {
      for (const Binding& binding : step.bindings) {
        step.parameters.push_back(binding.value);
      }
      for (const int value : step.inputs) values[value].awaited = true;
      for (const int value : step.parameters) values[value].awaited = true;
    }
    for (const int value : step.inputs) use(value, i);
    for (const int value : step.parameters) use(value, i);
  }
  if (begin == 0) return;
  for (Value& value : values) {
    if (value.uses == 0) value.view_of.reset();
    if (value.view_of) ++values[*value.view_of].uses;
  }
  for (Value& value : values) {
    if (value.uses == 0) value.data.reset();
  }
}

int64_t Graph::CostOf(int index) const {
  const Step& step = steps[index];
  if (step.op->cost) return *step.op->cost;
  int64_t cost = 0;
  const auto add = [&cost](const TensorType& type) {
    cost =
        SaturatingAdd(cost, type.exact() ? type.count()
                                         : std::numeric_limits<int64_t>::max());
  };
  for (const int input : step.inputs) add(*values[input].type);
  for (const TensorType& result : step.op->results) add(result);
  return cost;
}

absl::Status Graph::Spend(int64_t operands) {
  spent_ += operands;
  if (spent_ <= kMaxOperands) return absl::OkStatus();
  return LimitExceeded("operands of calls and gradients", kMaxOperands, spent_);
}

absl::Status Graph::Blame(Origin origin, absl::Status status, int outer) const {
  status = InStep(origin.index, *origin.message, status);
  while (Depth(origin) > outer) {
    origin = calls[origin.call].origin;
    status = InStep(origin.index, *origin.message,
                    InProgram(origin.message->call().program(), status));
  }
  return status;
}

}  // namespace tensord::program
