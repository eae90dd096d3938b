// What the ops of neural networks demand of their inputs and parameters, and
// how they hand them to kernels that compute in f32 or f64.

#ifndef TENSORD_CORE_OPS_NN_OPERANDS_H_
#define TENSORD_CORE_OPS_NN_OPERANDS_H_

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "core/ops/backward.h"
#include "core/ops/op.h"

namespace tensord::ops {

// The dtype that the first `count` inputs promote to, if it is a real
// floating-point one and no input is complex.
absl::StatusOr<Dtype> FloatDtypeOf(const Inputs& inputs,
                                   int count = Inputs::kAnyNumber);

// `status`, with the inputs named after its message if their shapes are at
// fault.
absl::Status NamingInputs(const absl::Status& status, const Inputs& inputs);

// Refuses an input, if the step has it, of neither `shape` nor rank 0.
absl::Status ExpectParameter(const Inputs& inputs, int index,
                             std::string_view role, ShapeView shape);

// Refuses a number outside [0, 1].
absl::Status ExpectFraction(std::string_view name, double number);

// A list with an entry for each of `axes`, from one of that many entries, of
// one, or of none, for which `otherwise` stands. Entries are at least `least`.
absl::StatusOr<Shape> PerAxis(std::string_view name, ShapeView list, int axes,
                              int64_t least, int64_t otherwise);
absl::StatusOr<Shape> PerAxis(
    std::string_view name, const google::protobuf::RepeatedField<int32_t>& list,
    int axes, int64_t least, int64_t otherwise);

// INDEX_OUT_OF_RANGE unless all `numbers` are at least 0 and below `count`.
// `role` is what one of them is, such as "class".
absl::Status ExpectBelow(const Context& context, const Tensor& numbers,
                         int64_t count, std::string_view role);

// A vector with an element for each channel, viewed so that it broadcasts along
// axis 1 of a tensor of `rank`. A scalar stays as it is.
Shape AlongChannels(ShapeView vector, int rank);
Expression AlongChannels(const Expression& vector, int rank);

// Gets the step's inputs. Those that are not integers or bools are in the dtype
// to compute in.
using FloatKernel = std::function<absl::StatusOr<Expression>(
    const Context&, absl::Span<Tensor> inputs)>;

// An op whose result, of `type`, is computed in ComputeDtype and rounded once.
// Inputs in `integers`, a set of bits, are not converted.
CheckedOp ComputedAs(const TensorType& type, int64_t cost, FloatKernel kernel,
                     unsigned integers = 0);

// Gives, for some inputs, expressions that are summed to their shapes.
using GradientKernel = std::function<absl::StatusOr<std::vector<Expression>>(
    const Context&, const Tensor& gradient, absl::Span<Tensor> inputs)>;

// The result of a GradientKernel that has one.
absl::StatusOr<std::vector<Expression>> Only(absl::StatusOr<Expression> result);

// Adds one step that computes the gradients of the inputs at `indices`, unless
// none is wanted. The kernel's tensors are converted as by ComputedAs.
void GiveComputed(Backward& b, const std::vector<int>& indices, int64_t cost,
                  GradientKernel kernel, unsigned integers = 0);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_NN_OPERANDS_H_
