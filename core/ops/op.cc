#include "core/ops/op.h"

#include <algorithm>
#include <utility>

#include "core/kernels/elementwise/function.h"

namespace tensord::ops {
namespace {

absl::StatusOr<Scalar> NumberIn(const Input& input,
                                std::string_view description) {
  if (input.weak != nullptr) return *input.weak;
  if (IsString(input.type->dtype)) {
    return Error(Reason::kDtypeUnsupported, "a number is needed, but ",
                 description);
  }
  if (input.type->count() != 1) {
    return Error(Reason::kShapeMismatch, "one number is needed, but ",
                 description);
  }
  if (input.known == nullptr) return Inputs::NotYetKnown();
  return input.known->At(0);
}

}  // namespace

absl::Status Inputs::Expect(int least, int most) const {
  if (size() >= least && size() <= most) return absl::OkStatus();
  const std::string range = least == most ? absl::StrCat(least)
                            : most == kAnyNumber
                                ? absl::StrCat("at least ", least)
                                : absl::StrCat(least, " to ", most);
  const bool one = (most == kAnyNumber ? least : most) == 1;
  return Error(Reason::kInvalidArgument, "it takes ", range,
               one ? " input" : " inputs", ", not ", size());
}

std::string Inputs::Describe(int index) const {
  const Input& input = inputs_[index];
  return absl::StrCat(
      input.name.empty() ? absl::StrCat("input ", index) : Quote(input.name),
      " is ", input.weak ? input.weak->Text() : absl::StrCat(*input.type));
}

std::string Inputs::Describe() const {
  constexpr int kMost = 3;
  std::string text;
  for (int i = 0; i < std::min(size(), kMost); ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : "", Describe(i));
  }
  return size() > kMost ? absl::StrCat(text, ", ...") : text;
}

Dtype Inputs::Promoted() const {
  absl::InlinedVector<kernels::Argument, 3> arguments;
  for (const Input& input : inputs_)
    arguments.push_back({input.type->dtype, input.weak});
  return Promote(arguments);
}

Expression Inputs::Placeholder(int index) const {
  if (const Scalar* scalar = weak(index)) return *scalar;
  return Expression::Placeholder((*this)[index]);
}

absl::StatusOr<Scalar> Inputs::Number(int index) const {
  return NumberIn(inputs_[index], Describe(index));
}

absl::StatusOr<int64_t> Inputs::Resolve(const v1::Integer& integer) const {
  if (!integer.has_local()) return integer.value();
  ABSL_ASSIGN_OR_RETURN(const Input input, find_local_(integer.local()));
  const std::string description =
      absl::StrCat(Quote(input.name), " is ", *input.type);
  if (!IsInteger(input.type->dtype)) {
    return Error(Reason::kDtypeUnsupported, "an integer is needed, but ",
                 description);
  }
  ABSL_ASSIGN_OR_RETURN(const Scalar number, NumberIn(input, description));
  ABSL_RETURN_IF_ERROR(number.CheckFits(Dtype::kI64));
  return number.As<int64_t>();
}

absl::StatusOr<Shape> Inputs::Resolve(
    const google::protobuf::RepeatedPtrField<v1::Integer>& integers) const {
  if (integers.size() > 2 * kMaxRank) {
    return LimitExceeded("max_rank", kMaxRank, integers.size());
  }
  Shape resolved;
  for (const v1::Integer& integer : integers) {
    ABSL_ASSIGN_OR_RETURN(resolved.emplace_back(), Resolve(integer));
  }
  return resolved;
}

// No real error of a step has this code.
bool Inputs::IsNotYetKnown(const absl::Status& status) {
  return absl::IsUnavailable(status);
}

absl::Status Inputs::NotYetKnown() {
  return {absl::StatusCode::kUnavailable, ""};
}

absl::StatusOr<Tensors> OneResult(absl::StatusOr<Tensor> result) {
  if (!result.ok()) return std::move(result).status();
  Tensors results;
  results.push_back(*std::move(result));
  return results;
}

absl::StatusOr<Axes> AxesOrAll(bool present, const v1::Axes& axes, int rank) {
  if (!present) return AllAxes(rank);
  return ResolveAxes(axes.values(), rank);
}

absl::Status Mismatch(std::string_view rule, const Inputs& inputs) {
  return Error(Reason::kShapeMismatch, rule, ": ", inputs.Describe());
}

absl::Status UnknownEnumValue(std::string_view field, int number) {
  if (number == 0)
    return Error(Reason::kInvalidArgument, field, " must be given");
  return Error(Reason::kInvalidArgument, "unknown ", field, " ", number);
}

absl::StatusOr<Shape> BroadcastInputs(const Inputs& inputs) {
  Shape shape = inputs[0].shape;
  for (int i = 1; i < inputs.size(); ++i) {
    if (BroadcastsTo(inputs[i].shape, shape)) continue;
    absl::StatusOr<Shape> both = BroadcastShapes(shape, inputs[i].shape);
    if (!both.ok() && HasReason(both.status(), Reason::kShapeMismatch)) {
      return Error(Reason::kShapeMismatch,
                   "the shapes do not broadcast: ", inputs.Describe());
    }
    ABSL_ASSIGN_OR_RETURN(shape, std::move(both));
  }
  return shape;
}

}  // namespace tensord::ops
