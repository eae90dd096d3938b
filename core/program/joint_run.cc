#include "core/program/joint_run.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "core/kernels/copy/arrange.h"
#include "core/kernels/copy/copy.h"
#include "core/program/fusion.h"
#include "core/program/runner.h"

namespace tensord::program {
namespace {

using Way = JointSteps::Way;

void WriteExtents(ShapeView shape,
                  google::protobuf::RepeatedPtrField<v1::Integer>& integers) {
  for (const int64_t extent : shape) integers.Add()->set_value(extent);
}

// A graph of the first call's joint steps, for the joined arguments. Its first
// values are those of JointSteps::values, and it fetches the results.
class JointRun {
 public:
  JointRun(const Context& context, absl::Span<const JointCall> calls)
      : context_(context),
        calls_(calls),
        first_(*calls[0].graph),
        joint_(*calls[0].joint),
        places_(first_.values.size()) {}

  JointEnd Run() {
    if (!Build().ok()) return JointEnd::kFailedEarly;
    graph_.CountUses();
    const int end = static_cast<int>(graph_.steps.size());
    PlanFusion(graph_, 0, end);
    Runner runner(context_, graph_);
    if (!RunsClean(runner, preliminaries_)) return JointEnd::kFailedEarly;
    if (!RunsClean(runner, end)) return JointEnd::kFailedLate;
    const absl::StatusOr<Outcome> outcome = runner.Finish();
    return outcome.ok() && Distribute(outcome->fetched).ok()
               ? JointEnd::kDone
               : JointEnd::kFailedLate;
  }

 private:
  static Value& ValueOf(const JointCall& call, int place) {
    return call.graph->values[call.joint->values[place].index];
  }

  TensorType JoinedType(int place) const {
    TensorType type = *ValueOf(calls_[0], place).type;
    if (!joint_.values[place].batched) return type;
    for (const JointCall& call : calls_.subspan(1)) {
      type.shape[0] =
          SaturatingAdd(type.shape[0], ValueOf(call, place).type->shape[0]);
    }
    return type;
  }

  absl::Status Build() {
    graph_.calls = first_.calls;
    graph_.values.resize(joint_.values.size());
    for (int place = 0; place < std::ssize(joint_.values); ++place) {
      places_[joint_.values[place].index] = place;
      if (joint_.values[place].result) graph_.fetched.push_back(place);
      ABSL_RETURN_IF_ERROR(AddValue(place));
    }
    for (int i = 0; i < std::ssize(joint_.steps); ++i) {
      if (i == joint_.preliminaries) {
        preliminaries_ = static_cast<int>(graph_.steps.size());
      }
      ABSL_RETURN_IF_ERROR(AddStep(joint_.steps[i]));
    }
    return absl::OkStatus();
  }

  absl::Status AddValue(int place) {
    const Value& own = ValueOf(calls_[0], place);
    Value& value = graph_.values[place];
    value.type = JoinedType(place);
    if (!joint_.values[place].batched) {
      value.data = own.data;
      return absl::OkStatus();
    }
    ABSL_RETURN_IF_ERROR(Validate(value.type->shape));
    if (own.producer != Value::kGiven) return absl::OkStatus();
    Tensors parts;
    for (const JointCall& call : calls_) {
      parts.push_back(*ValueOf(call, place).data->tensor());
    }
    ABSL_ASSIGN_OR_RETURN(value.data,
                          kernels::Concat(context_, parts, 0, *value.type));
    return absl::OkStatus();
  }

  absl::Status AddStep(const JointSteps::Step& joint) {
    const Step& own = first_.steps[joint.index];
    Step step = {.message = own.message, .origin = own.origin};
    for (int i = 0; i < std::ssize(own.inputs); ++i) {
      step.inputs.push_back(places_[own.inputs[i]]);
      if ((joint.repeated >> i & 1) == 0) continue;
      ABSL_ASSIGN_OR_RETURN(step.inputs[i], Repeat(step.inputs[i], own.origin));
    }
    for (const int output : own.outputs) {
      step.outputs.push_back(output == Step::kDiscarded ? output
                                                        : places_[output]);
    }
    switch (joint.way) {
      case Way::kOnce:
        step.op = own.op;
        return graph_.AddStep(std::move(step)).status();
      case Way::kRows:
        for (const auto& [name, value] : own.bindings) {
          step.bindings.push_back({name, places_[value]});
        }
        break;
      case Way::kReshape:
      case Way::kBroadcast:
        v1::Step& message = NewMessage();
        WriteExtents(graph_.values[step.outputs[0]].type->shape,
                     joint.way == Way::kReshape
                         ? *message.mutable_reshape()->mutable_shape()
                         : *message.mutable_broadcast()->mutable_shape());
        step.message = &message;
        break;
    }
    return AddChecked(std::move(step));
  }

  // Returns a value that is `value` once for each call.
  absl::StatusOr<int> Repeat(int value, const Origin& origin) {
    TensorType type = *graph_.values[value].type;
    Shape repetitions(type.rank(), 1);
    repetitions[0] = std::ssize(calls_);
    type.shape[0] = SaturatingMultiply(type.shape[0], repetitions[0]);
    v1::Step& message = NewMessage();
    WriteExtents(repetitions, *message.mutable_tile()->mutable_repetitions());
    const int result = graph_.AddValue({.type = std::move(type)});
    ABSL_RETURN_IF_ERROR(AddChecked({.message = &message,
                                     .origin = origin,
                                     .inputs = {value},
                                     .outputs = {result}}));
    return result;
  }

  // Fails unless the step gives the types that its outputs have already.
  absl::Status AddChecked(Step step) {
    const auto types = [this, outputs = step.outputs] {
      absl::InlinedVector<TensorType, 1> types;
      for (const int output : outputs) {
        if (output != Step::kDiscarded) {
          types.push_back(*graph_.values[output].type);
        }
      }
      return types;
    };
    const auto expected = types();
    ABSL_ASSIGN_OR_RETURN(const int index, graph_.AddStep(std::move(step)));
    ABSL_ASSIGN_OR_RETURN(const bool checked, graph_.Check(index));
    if (checked && types() == expected) return absl::OkStatus();
    return Error(Reason::kInternal, "a batch rule does not hold");
  }

  v1::Step& NewMessage() {
    auto message = std::make_shared<v1::Step>();
    graph_.owned.push_back(message);
    return *message;
  }

  bool RunsClean(Runner& runner, int end) const {
    return runner.RunUntil(end).ok() &&
           std::ranges::none_of(graph_.steps, &Step::hazards);
  }

  absl::Status Distribute(absl::Span<const Tensor> results) {
    // Each call gets a copy, so that what it keeps pins no other call's rows.
    std::vector<Tensor> parts;
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& whole = results[i];
      const int place = graph_.fetched[i];
      int64_t start = 0;
      for (const JointCall& call : calls_) {
        Tensor& part = parts.emplace_back(whole);
        if (!joint_.values[place].batched) continue;
        const int64_t rows = ValueOf(call, place).type->shape[0];
        part = whole.View(whole.layout().Sliced(0, start, rows));
        ABSL_ASSIGN_OR_RETURN(part, kernels::Clone(context_, part));
        start += rows;
      }
    }
    auto part = parts.begin();
    for (const int place : graph_.fetched) {
      for (const JointCall& call : calls_) {
        ValueOf(call, place).data = std::move(*part++);
      }
    }
    std::ranges::for_each(calls_, Retire);
    return absl::OkStatus();
  }

  static void Retire(const JointCall& call) {
    for (const JointSteps::Step& joint : call.joint->steps) {
      Step& step = call.graph->steps[joint.index];
      step.live = false;
      for (const int input : step.inputs) --call.graph->values[input].uses;
    }
  }

  const Context& context_;
  const absl::Span<const JointCall> calls_;
  const Graph& first_;
  const JointSteps& joint_;
  std::vector<int> places_;  // By the first call's values.
  Graph graph_;
  int preliminaries_ = 0;  // As in JointSteps, among the steps of `graph_`.
};

}  // namespace

JointEnd RunJointly(const Context& context, absl::Span<const JointCall> calls) {
  return JointRun(context, calls).Run();
}

}  // namespace tensord::program
