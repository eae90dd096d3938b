#include "core/program/joint_steps.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <type_traits>
#include <utility>
#include <variant>

#include "core/ops/registry.h"

namespace tensord::program {
namespace {

using Way = JointSteps::Way;

// Fetching a weight from memory takes as long as so many multiply-adds.
constexpr int64_t kCostOfAWeight = 16;
// Joining must save this much for each step, which has to be checked again.
constexpr int64_t kCostOfJoiningAStep = 1 << 16;

// A signature holds the elements of an argument, or of a constant, up to these
// sizes. Of a larger tensor it holds the address.
constexpr int64_t kMostArgumentBytes = 64 << 10;
constexpr int64_t kMostConstantBytes = 64;
// Once it is this long, it holds the elements of no more.
constexpr size_t kMostSignatureBytes = 256 << 10;

// These bound the time of the analysis.
constexpr int kMostInputs = 32;
constexpr int kMostExtents = 3;

// Stands for the first extent of any argument.
constexpr int64_t kAnyExtent = -1;

enum class Role : uint8_t { kOwn, kSame, kBatched };

// The first extent, if the value is an argument that could be batched; else 0.
int64_t RowsOfArgument(const Value& value) {
  const bool usable = value.argument && value.uses > 0 &&
                      value.type->rank() > 0 && value.type->count() > 0;
  return usable ? value.type->shape[0] : 0;
}

bool IsComparedByElements(const Value& value) {
  const Tensor& tensor = *value.data->tensor();
  return tensor.contiguous() &&
         tensor.bytes() <=
             (value.argument ? kMostArgumentBytes : kMostConstantBytes);
}

Role RoleOfGiven(const Value& value, int64_t batched_extent) {
  if (value.producer != Value::kGiven || !value.data) return Role::kOwn;
  if (!value.argument) return Role::kSame;
  const int64_t rows = RowsOfArgument(value);
  if (rows > 0 && (batched_extent == kAnyExtent || rows == batched_extent)) {
    return Role::kBatched;
  }
  // No other call has a tensor at the address of one that a request brought.
  return value.stored || IsComparedByElements(value) ? Role::kSame : Role::kOwn;
}

bool KeepsOrder(const ops::CheckedOp& op, const TensorType& input) {
  const auto* viewer = std::get_if<ops::Viewer>(&op.compute);
  if (viewer == nullptr || op.results[0].count() != input.count()) return false;
  return (*viewer)(Layout::RowMajor(input.shape))->contiguous();
}

// The joint steps that follow from one choice of the arguments to batch.
class Analysis {
 public:
  Analysis(const Graph& graph, int end, int64_t batched_extent)
      : graph_(&graph) {
    roles_.reserve(graph.values.size());
    for (const Value& value : graph.values) {
      roles_.push_back(RoleOfGiven(value, batched_extent));
    }
    for (int i = 0; i < end; ++i) {
      if (graph.steps[i].live) Consider(i);
    }
  }

  int64_t saving() const { return saving_; }
  // Whether no other choice could make more steps joint.
  bool complete() const { return complete_; }

  std::optional<JointSteps> Finish() const;

 private:
  struct Candidate {
    JointSteps::Step step;
    bool saves = false;
  };

  const TensorType& TypeOf(int value) const {
    return *graph_->values[value].type;
  }
  bool IsBatched(int value) const { return roles_[value] == Role::kBatched; }

  void Consider(int index);
  bool IsEligible(const Step& step) const;
  std::optional<JointSteps::Step> HowToJoin(int index) const;
  bool RuleHolds(const Step& step, uint32_t repeated) const;
  int64_t SavingOf(const Step& step, uint32_t repeated) const;
  std::vector<Candidate> NeededCandidates() const;

  const Graph* graph_;
  std::vector<Role> roles_;  // By value.
  std::vector<Candidate> candidates_;
  int64_t saving_ = 0;
  bool complete_ = true;
};

void Analysis::Consider(int index) {
  const Step& step = graph_->steps[index];
  const std::optional<JointSteps::Step> joint =
      IsEligible(step) ? HowToJoin(index) : std::nullopt;
  if (!joint) {
    complete_ = false;
    return;
  }
  const int64_t saving =
      joint->way == Way::kRows ? SavingOf(step, joint->repeated) : 0;
  saving_ = SaturatingAdd(saving_, saving);
  candidates_.push_back({*joint, saving > 0});
  for (const int output : step.outputs) {
    if (output == Step::kDiscarded) continue;
    roles_[output] = joint->way == Way::kOnce ? Role::kSame : Role::kBatched;
  }
}

bool Analysis::IsEligible(const Step& step) const {
  const auto is_own = [this](int value) { return roles_[value] == Role::kOwn; };
  const auto is_fixed = [this](const Binding& binding) {
    return roles_[binding.value] == Role::kSame &&
           graph_->values[binding.value].data;
  };
  const auto is_tensor = [this](int output) {
    return output == Step::kDiscarded || graph_->values[output].exact();
  };
  return step.inputs.size() <= kMostInputs && step.parameters.empty() &&
         !step.outputs.empty() && step.rule == nullptr &&
         std::ranges::all_of(step.outputs, is_tensor) && !step.op->pass &&
         !std::holds_alternative<ops::Editor>(step.op->compute) &&
         std::ranges::all_of(step.op->results, &TensorType::exact) &&
         std::ranges::none_of(step.inputs, is_own) &&
         std::ranges::all_of(step.bindings, is_fixed);
}

std::optional<JointSteps::Step> Analysis::HowToJoin(int index) const {
  const Step& step = graph_->steps[index];
  const auto batched = std::ranges::find_if(
      step.inputs, [this](int value) { return IsBatched(value); });
  if (batched == step.inputs.end()) return {{index, Way::kOnce}};

  const TensorType& input = TypeOf(*batched);
  const TensorType& result = step.op->results[0];
  if (result.rank() == 0 || result.count() == 0) return std::nullopt;
  if (RuleHolds(step, /*repeated=*/0)) return {{index, Way::kRows}};
  if (KeepsOrder(*step.op, input)) return {{index, Way::kReshape}};
  if (step.message->has_broadcast() && step.inputs.size() == 1 &&
      result.rank() == input.rank() && result.shape[0] == input.shape[0]) {
    return {{index, Way::kBroadcast}};
  }

  // Such as zeros with as many rows as an argument.
  uint32_t repeated = 0;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    const TensorType& type = TypeOf(step.inputs[i]);
    if (!IsBatched(step.inputs[i]) && type.rank() > 0 &&
        type.shape[0] == input.shape[0]) {
      repeated |= 1U << i;
    }
  }
  if (repeated == 0 || !RuleHolds(step, repeated)) return std::nullopt;
  return {{index, Way::kRows, repeated}};
}

bool Analysis::RuleHolds(const Step& step, uint32_t repeated) const {
  const int64_t rows = step.op->results[0].shape[0];
  const auto has_rows = [rows](const TensorType& type) {
    return type.rank() > 0 && type.shape[0] == rows;
  };
  absl::InlinedVector<ops::Batch::Input, 4> inputs;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    const int value = step.inputs[i];
    const bool batched = IsBatched(value) || (repeated >> i & 1) != 0;
    if (batched && !has_rows(TypeOf(value))) return false;
    inputs.push_back({TypeOf(value), batched});
  }
  return std::ranges::all_of(step.op->results, has_rows) &&
         ops::KeepsRowsApart(*step.message,
                             ops::Batch(inputs, step.op->results[0]));
}

// A step saves if it reads all of some weights, and they outnumber the elements
// that each call has to itself.
int64_t Analysis::SavingOf(const Step& step, uint32_t repeated) const {
  int64_t weights = 0;
  int64_t own = 0;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    const int value = step.inputs[i];
    int64_t& sum = IsBatched(value) || (repeated >> i & 1) != 0 ? own : weights;
    sum = SaturatingAdd(sum, TypeOf(value).count());
  }
  own = SaturatingAdd(own, step.op->results[0].count());
  // Without a cost of its own it is not a product; with a reach it picks.
  if (weights <= own || step.op->cost.value_or(0) < weights || step.op->reach) {
    return 0;
  }
  return SaturatingMultiply(weights - own, kCostOfAWeight);
}

// Those that save, and those that they depend on.
std::vector<Analysis::Candidate> Analysis::NeededCandidates() const {
  std::vector<Candidate> needed;
  std::vector<bool> wanted(graph_->steps.size());
  for (const Candidate& candidate : std::views::reverse(candidates_)) {
    if (!candidate.saves && !wanted[candidate.step.index]) continue;
    needed.push_back(candidate);
    for (const int input : graph_->steps[candidate.step.index].inputs) {
      const int producer = graph_->values[input].producer;
      if (producer != Value::kGiven) wanted[producer] = true;
    }
  }
  std::ranges::reverse(needed);
  return needed;
}

// Lists the values of joint steps, and writes the signature.
class Description {
 public:
  Description(const Graph& graph, absl::Span<const Role> roles)
      : graph_(graph), roles_(roles), places_(graph.values.size(), kUnseen) {}

  void Add(const JointSteps::Step& joint) {
    const Step& step = graph_.steps[joint.index];
    joint_.steps.push_back(joint);
    Write(joint.way);
    Write(joint.repeated);
    // The other two ways follow from the types alone.
    if (joint.way == Way::kOnce || joint.way == Way::kRows) WriteOp(step);
    Write(step.inputs.size());
    for (const int input : step.inputs) ++uses_[Refer(input)];
    Write(step.outputs.size());
    for (const int output : step.outputs) {
      if (output == Step::kDiscarded) {
        Write(kUnseen);
      } else {
        Refer(output);
      }
    }
  }

  JointSteps Finish() && {
    for (size_t i = 0; i < joint_.values.size(); ++i) {
      const Value& value = graph_.values[joint_.values[i].index];
      joint_.values[i].result =
          value.producer != Value::kGiven && value.uses > uses_[i];
      Write(joint_.values[i].result);
    }
    return std::move(joint_);
  }

 private:
  static constexpr int kUnseen = -1;

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  void Write(const T& item) {
    joint_.signature.append(reinterpret_cast<const char*>(&item), sizeof item);
  }
  template <typename T>
  void WriteList(absl::Span<const T> items) {
    Write(items.size());
    joint_.signature.append(reinterpret_cast<const char*>(items.data()),
                            items.size() * sizeof(T));
  }
  void WriteAddress(const void* address) {
    Write(reinterpret_cast<uintptr_t>(address));
  }

  void WriteOp(const Step& step) {
    const v1::Step& message = *step.message;
    // A stored program's messages are the same objects in each of its calls.
    const bool stored = step.origin.call != Origin::kOutermost;
    WriteAddress(stored ? &message : nullptr);
    if (!stored) {
      Write(message.op_case());
      const auto* op = v1::Step::descriptor()->FindFieldByNumber(  //
          message.op_case());
      WriteList<char>(
          message.GetReflection()->GetMessage(message, op).SerializeAsString());
    }
    Write(step.bindings.size());
    for (const Binding& binding : step.bindings) {
      WriteList<char>(binding.name);
      Refer(binding.value);
    }
  }

  // Returns the value's place in the list.
  int Refer(int index) {
    int& place = places_[index];
    Write(place);
    if (place != kUnseen) return place;
    place = static_cast<int>(joint_.values.size());
    const Value& value = graph_.values[index];
    const bool batched = roles_[index] == Role::kBatched;
    joint_.values.push_back({index, batched});
    uses_.push_back(0);
    Write(batched);
    Write(value.type->dtype);
    WriteList(ShapeView(value.type->shape).subspan(batched ? 1 : 0));
    if (!batched && value.producer == Value::kGiven) WriteElements(value);
    return place;
  }

  void WriteElements(const Value& value) {
    if (const Scalar* scalar = value.scalar()) {
      alignas(Complex128) std::array<char, sizeof(Complex128)> element = {};
      scalar->Write(scalar->dtype(), element.data());
      Write('s');
      Write(element);
      return;
    }
    const Tensor& tensor = *value.data->tensor();
    if (IsComparedByElements(value) &&
        joint_.signature.size() < kMostSignatureBytes) {
      Write('e');
      WriteList<char>(
          {tensor.data<char>(), static_cast<size_t>(tensor.bytes())});
    } else {
      Write('a');
      WriteAddress(tensor.data());
      WriteList<int64_t>(tensor.strides());
    }
  }

  const Graph& graph_;
  const absl::Span<const Role> roles_;
  std::vector<int> places_;  // By value.
  std::vector<int> uses_;    // By place: how many are by joint steps.
  JointSteps joint_;
};

std::optional<JointSteps> Analysis::Finish() const {
  if (saving_ == 0) return std::nullopt;
  const std::vector<Candidate> needed = NeededCandidates();
  if (saving_ < std::ssize(needed) * kCostOfJoiningAStep) return std::nullopt;
  Description description(*graph_, roles_);
  for (const Candidate& candidate : needed) description.Add(candidate.step);
  JointSteps joint = std::move(description).Finish();
  joint.preliminaries = static_cast<int>(
      std::ranges::find_if(needed, &Candidate::saves) - needed.begin());
  joint.saving = saving_;
  return joint;
}

// The different first extents of the arguments, as far as they are tried.
absl::InlinedVector<int64_t, kMostExtents> ExtentsOf(const Graph& graph) {
  absl::InlinedVector<int64_t, kMostExtents> extents;
  for (const Value& value : graph.values) {
    const int64_t rows = RowsOfArgument(value);
    if (rows == 0 || std::ranges::count(extents, rows) > 0) continue;
    extents.push_back(rows);
    if (extents.size() == kMostExtents) break;
  }
  return extents;
}

}  // namespace

std::optional<JointSteps> FindJointSteps(const Graph& graph, int end) {
  const auto extents = ExtentsOf(graph);
  // The messages of a gradient's steps do not say all that those do.
  const auto of_gradient = [](const Step& step) {
    return step.origin.message->has_gradient();
  };
  if (extents.empty() || std::ranges::any_of(graph.steps, of_gradient)) {
    return std::nullopt;
  }
  Analysis best(graph, end, kAnyExtent);
  if (best.complete() || extents.size() == 1) return best.Finish();
  // Some arguments may be settings, which every call gives alike.
  for (const int64_t extent : extents) {
    Analysis other(graph, end, extent);
    if (other.saving() > best.saving()) best = std::move(other);
  }
  return best.Finish();
}

}  // namespace tensord::program
