#include "core/language/draft.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/tensor/names.h"

namespace tensord::language {
namespace {

namespace pb = google::protobuf;

// The messages and what checking makes of them.
constexpr int64_t kStepBytes = 1024;
constexpr int64_t kResultBytes = 256;
// Temporaries can nest sequences deeper than the syntax does.
constexpr int kMaxSequenceDepth = 64;

}  // namespace

absl::Status CheckExpansion(int64_t bytes) {
  if (bytes <= kMaxExpansionBytes) return absl::OkStatus();
  return WithPrefix(
      LimitExceeded("max_source_expansion_bytes", kMaxExpansionBytes, bytes),
      "the text makes too many steps or too long lists: ");
}

Draft::Draft(const Source& source, Reserve reserve)
    : source_(source),
      reserve_(reserve),
      reserved_(kAllowanceBytes),
      program_(*pb::Arena::Create<v1::Program>(&arena_)),
      labels_(*pb::Arena::Create<pb::RepeatedPtrField<std::string>>(&arena_)) {}

Position Draft::PositionOf(int step) const {
  return PositionAt(source_.text(), step_offsets_[step]);
}

absl::Status Draft::Locate(absl::Status status) const {
  if (HasReason(status, Reason::kTensorNotFound) &&
      !DetailOf(status, "program")) {
    // The name is at fault, whichever step met it.
    status = TensorNotFound(*DetailOf(status, "name"));
  } else if (int step = 0;
             absl::SimpleAtoi(DetailOf(status, "step").value_or(""), &step)) {
    status = WithOffset(program::WithoutStep(status), step_offsets_[step]);
  }
  return source_.Locate(std::move(status));
}

absl::Status Draft::Spend(int64_t bytes, int offset) {
  spent_ += bytes;
  if (spent_ <= reserved_) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(WithOffset(CheckExpansion(spent_), offset));
  const int64_t more = spent_ - reserved_ + kAllowanceBytes;
  reserved_ += more;
  return reserve_(more);
}

absl::StatusOr<Value> Draft::MakeSequence(Value::Kind kind,
                                          std::vector<Value> items, int focus) {
  Value sequence = {.kind = kind, .focus = focus, .items = std::move(items)};
  for (const Value& item : sequence.items) {
    sequence.item_bytes += item.bytes();
    sequence.depth = std::max(sequence.depth, item.depth + 1);
    sequence.holds_only_numbers &= item.IsConstant();
    sequence.holds_only_strings &= item.IsText();
  }
  if (sequence.depth > kMaxSequenceDepth) {
    return ErrorAt(focus, "this list is nested more than ", kMaxSequenceDepth,
                   " deep");
  }
  ABSL_RETURN_IF_ERROR(Spend(sequence.item_bytes, focus));
  return sequence;
}

// The text cannot spell such a name, since "#" would begin a comment.
std::string Draft::NewName(const Node& node) {
  constexpr size_t kLongest = 48;
  const std::string_view text = TextOf(node);
  size_t size = std::min(text.size(), kLongest);
  while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;
  return absl::StrCat(text.substr(0, size), size < text.size() ? "... #" : " #",
                      ++name_count_);
}

absl::StatusOr<Value> Draft::AddConstant(const Value& constant, Dtype dtype,
                                         const Node& node) {
  ABSL_RETURN_IF_ERROR(Spend(kStepBytes, node.focus));
  auto& [name, input] =
      *program_.mutable_inputs()->try_emplace(NewName(node)).first;
  ABSL_ASSIGN_OR_RETURN(input, ToTensor(constant, dtype));
  if (knows_types()) ABSL_RETURN_IF_ERROR(builder_->AddInput(name, input));
  return Value{.kind = Value::kLocal, .focus = node.focus, .text = name};
}

absl::Status Draft::AddResult(const Value& value, std::string_view label,
                              const Node& node) {
  // The label is copied into the reply, too.
  ABSL_RETURN_IF_ERROR(Spend(kResultBytes + 2 * label.size(), node.focus));
  ABSL_ASSIGN_OR_RETURN(const Value local, ToLocal(value, node));
  program_.add_fetch(local.text);
  labels_.Add()->assign(label);
  return absl::OkStatus();
}

absl::Status Draft::WriteOperand(const Value& value, const Node& node,
                                 v1::Operand& operand) {
  if (value.kind == Value::kLocal) {
    operand.set_local(value.text);
  } else if (value.kind == Value::kStored) {
    operand.set_stored(value.text);
  } else if (value.kind == Value::kNumber) {
    return WriteScalar(value, *operand.mutable_scalar());
  } else if (value.IsConstant() || value.IsText()) {
    ABSL_ASSIGN_OR_RETURN(*operand.mutable_literal(),
                          ToTensor(value, std::nullopt));
  } else if (value.IsSequence()) {
    v1::Step& stack = NewStep();
    stack.mutable_stack();
    ABSL_ASSIGN_OR_RETURN(const Value stacked,
                          AddStep(stack, value.items, node));
    operand.set_local(stacked.text);
  } else {
    return value.Expected("a tensor, a number or a string");
  }
  return absl::OkStatus();
}

v1::Step& Draft::NewStep() { return *pb::Arena::Create<v1::Step>(&arena_); }

absl::StatusOr<std::vector<Value>> Draft::AddStep(
    v1::Step& step, absl::Span<const Value> inputs, int64_t count,
    const Node& node) {
  // An extent can be so large that the product would overflow.
  ABSL_RETURN_IF_ERROR(
      Spend(kStepBytes + kResultBytes * std::min(count, kMaxExpansionBytes),
            node.focus));
  for (const Value& input : inputs) {
    ABSL_RETURN_IF_ERROR(WriteOperand(input, node, *step.add_inputs()));
  }
  if (step.has_call()) ++call_count_;
  const bool is_number =
      step.weak() &&
      (step.has_size() || std::ranges::all_of(inputs, [](const Value& input) {
         return input.is_number || input.kind == Value::kNumber;
       }));
  std::vector<Value> results;
  while (results.size() < count) {
    results.push_back({.kind = Value::kLocal,
                       .focus = node.focus,
                       .text = *step.add_outputs() = NewName(node),
                       .may_be_weak = step.weak() || step.has_call(),
                       .is_number = is_number,
                       .calls_before = call_count_});
  }
  const int index = program_.steps_size();
  program_.mutable_steps()->UnsafeArenaAddAllocated(&step);
  step_offsets_.push_back(node.focus);
  if (knows_types()) ABSL_RETURN_IF_ERROR(builder_->AddStep(step, index));
  return results;
}

absl::StatusOr<Value> Draft::AddStep(v1::Step& step,
                                     absl::Span<const Value> inputs,
                                     const Node& node) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> results,
                        AddStep(step, inputs, 1, node));
  return std::move(results[0]);
}

absl::StatusOr<Value> Draft::AddCopy(const Value& value, const Node& node) {
  v1::Step& itself = NewStep();
  itself.mutable_index();
  return AddStep(itself, {&value, 1}, node);
}

bool Draft::MayChange(std::string_view table) const {
  if (table.empty()) return false;
  if (knows_types()) return builder_->links().columns.contains(table);
  // A program that it calls may come to have steps on any table.
  return !source_.outline().actions.empty();
}

absl::StatusOr<Value> Draft::ReadStored(std::string_view name,
                                        const Node& node) {
  Value stored = {
      .kind = Value::kStored, .focus = node.extent.begin, .text = name};
  if (!MayChange(TableOfName(name))) return stored;
  v1::Step& naming = NewStep();
  naming.mutable_index();
  naming.set_weak(true);
  ABSL_ASSIGN_OR_RETURN(Value local, AddStep(naming, {&stored, 1}, node));
  local.focus = stored.focus;
  local.may_be_weak = false;
  return local;
}

absl::StatusOr<Value> Draft::ToLocal(const Value& value, const Node& node) {
  return value.kind == Value::kLocal ? value : AddCopy(value, node);
}

absl::StatusOr<Value> Draft::ToStrongLocal(const Value& value,
                                           const Node& node) {
  return value.may_be_weak ? AddCopy(value, node) : ToLocal(value, node);
}

absl::StatusOr<Value> Draft::ToLocalAfterCalls(const Value& value,
                                               const Node& node) {
  return value.calls_before == call_count_ ? ToStrongLocal(value, node)
                                           : AddCopy(value, node);
}

absl::StatusOr<std::optional<TensorType>> Draft::TypeOf(const Value& value,
                                                        const Node& node) {
  if (!knows_types()) return std::nullopt;
  // After a call that writes the tensor, only a step that reads it is refused.
  if (value.kind == Value::kStored && call_count_ == 0) {
    return builder_->TypeOfStored(value.text);
  }
  ABSL_ASSIGN_OR_RETURN(const Value local, ToLocal(value, node));
  return builder_->TypeOfLocal(local.text);
}

absl::StatusOr<TensorType> Draft::RequireType(const Value& value,
                                              const Node& node) {
  ABSL_ASSIGN_OR_RETURN(std::optional<TensorType> type, TypeOf(value, node));
  if (type) return *std::move(type);
  return ErrorAt(node.focus,
                 knows_types()
                     ? "the shape here depends on data; store the tensor first"
                     : "this needs a dtype or a rank, which a stored program "
                       "learns only when it is called");
}

}  // namespace tensord::language
