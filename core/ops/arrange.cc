// Ops that copy blocks of elements into a new arrangement.

#include "core/kernels/copy/arrange.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/fitting.h"
#include "core/ops/expect.h"
#include "core/ops/families.h"
#include "core/tensor/strings.h"

namespace tensord::ops {
namespace {

// The dtype of the inputs once joined.
absl::StatusOr<Dtype> JoinedDtype(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1, Inputs::kAnyNumber));
  for (int i = 1; i < inputs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(ExpectAlike(inputs, i, inputs[0].dtype));
  }
  const Dtype dtype = inputs.Promoted();
  for (int i = 0; i < inputs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(ExpectFits(inputs, i, dtype));
  }
  return dtype;
}

absl::StatusOr<Tensor> Flatten(const Context& context, const Tensor& tensor) {
  return kernels::Reshape(context, tensor, {tensor.count()});
}

absl::Status ExpectNotNegative(std::string_view name, ShapeView numbers) {
  if (absl::c_all_of(numbers, [](int64_t number) { return number >= 0; })) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidArgument, name,
               " must not be negative: ", ShapeText(numbers));
}

absl::StatusOr<kernels::Border> BorderOf(v1::Pad::Mode mode) {
  switch (mode) {
    case v1::Pad::MODE_UNSPECIFIED:
    case v1::Pad::MODE_CONSTANT:
      return kernels::Border::kConstant;
    case v1::Pad::MODE_EDGE:
      return kernels::Border::kEdge;
    case v1::Pad::MODE_REFLECT:
      return kernels::Border::kReflect;
    case v1::Pad::MODE_SYMMETRIC:
      return kernels::Border::kSymmetric;
    case v1::Pad::MODE_WRAP:
      return kernels::Border::kWrap;
    default:
      return UnknownEnumValue("mode", mode);
  }
}

absl::StatusOr<CheckedOp> CheckTriangle(const v1::Triangle& op,
                                        const Inputs& inputs,
                                        kernels::Triangle triangle) {
  ABSL_RETURN_IF_ERROR(ExpectOneStackOfMatrices(inputs));
  ABSL_ASSIGN_OR_RETURN(const int64_t k, inputs.Resolve(op.k()));
  return CheckedOp{
      {inputs[0]}, Kernel([=](const Context& context, absl::Span<Tensor> x) {
        return OneResult(
            kernels::KeepTriangle(context, std::move(x[0]), triangle, k));
      })};
}

absl::StatusOr<CheckedOp> CheckCopy(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  return CheckedOp{
      {inputs[0]}, Kernel([](const Context& context, absl::Span<Tensor> x) {
        return OneResult(kernels::Contiguous(context, std::move(x[0])));
      })};
}

absl::StatusOr<CheckedOp> CheckConcat(const v1::Concat& op,
                                      const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, JoinedDtype(inputs));
  const bool flatten = op.flatten();
  const auto shape_of = [&](int i) {
    return flatten ? Shape{inputs[i].count()} : inputs[i].shape;
  };
  TensorType type = {dtype, shape_of(0)};
  ABSL_ASSIGN_OR_RETURN(const int axis,
                        ResolveAxis(flatten ? 0 : op.axis(), type.rank()));
  for (int i = 1; i < inputs.size(); ++i) {
    const Shape shape = shape_of(i);
    const int64_t before = type.shape[axis];
    if (shape.size() == type.rank()) type.shape[axis] = shape[axis];
    if (shape != type.shape) {
      return Error(Reason::kShapeMismatch, "shapes may differ only along axis ",
                   axis, ": ", inputs.Describe(0), ", ", inputs.Describe(i));
    }
    type.shape[axis] = SaturatingAdd(before, shape[axis]);
  }
  return CheckedOp{
      {type},
      Kernel([=](const Context& context,
                 absl::Span<Tensor> parts) -> absl::StatusOr<Tensors> {
        for (int i = 0; flatten && i < parts.size(); ++i) {
          ABSL_ASSIGN_OR_RETURN(parts[i], Flatten(context, parts[i]));
        }
        return OneResult(kernels::Concat(context, parts, axis, type));
      })};
}

absl::Status DifferentiateConcat(const v1::Concat& op, Backward& b) {
  ABSL_ASSIGN_OR_RETURN(
      const int axis,
      ResolveAxis(op.flatten() ? 0 : op.axis(), b.output().rank()));
  int64_t stop = 0;
  for (int i = 0; i < b.input_count(); ++i) {
    const Shape shape = b.input(i).shape();
    const int64_t start = stop;
    stop += op.flatten() ? CountOf(shape) : shape[axis];
    if (!b.wants(i)) continue;
    b.Give(i, Reshape(Slice(b.gradient(), axis, start, stop), shape));
  }
  return absl::OkStatus();
}

bool BatchConcat(const v1::Concat& op, const Batch& batch) {
  return batch.All() && !op.flatten() &&
         !IsFirstAxis(op.axis(), batch.result());
}

absl::StatusOr<CheckedOp> CheckStack(const v1::AlongAxis& op,
                                     const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, JoinedDtype(inputs));
  TensorType type = {dtype, inputs[0].shape};
  for (int i = 1; i < inputs.size(); ++i) {
    if (inputs[i].shape != type.shape) {
      return Error(Reason::kShapeMismatch,
                   "shapes differ: ", inputs.Describe(0), ", ",
                   inputs.Describe(i));
    }
  }
  ABSL_ASSIGN_OR_RETURN(const int axis,
                        ResolveAxis(op.axis(), type.rank() + 1));
  type.shape.insert(type.shape.begin() + axis, inputs.size());
  return CheckedOp{
      {type}, Kernel([=](const Context& context, absl::Span<Tensor> parts) {
        for (Tensor& part : parts) {
          part = part.View(part.layout().Expanded(axis));
        }
        return OneResult(kernels::Concat(context, parts, axis, type));
      })};
}

absl::Status DifferentiateStack(const v1::AlongAxis& op, Backward& b) {
  v1::Step unstack;
  *unstack.mutable_unstack() = op;
  const std::vector<Term> parts =
      b.Emit(std::move(unstack), {b.gradient()}, b.input_count());
  for (int i = 0; i < b.input_count(); ++i) b.Give(i, parts[i]);
  return absl::OkStatus();
}

bool BatchStack(const v1::AlongAxis& op, const Batch& batch) {
  return batch.All() && !IsFirstAxis(op.axis(), batch.result());
}

absl::StatusOr<CheckedOp> CheckAppend(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  TensorType type = inputs[0];
  if (type.rank() == 0) {
    return Error(Reason::kShapeMismatch,
                 "there is no axis to append along: ", inputs.Describe(0));
  }
  Shape added = inputs[1].shape;
  if (added.size() < type.rank()) added.insert(added.begin(), 1);
  if (ShapeView(added).subspan(1) != ShapeView(type.shape).subspan(1)) {
    return Error(Reason::kShapeMismatch,
                 "the rows' shapes differ: ", inputs.Describe());
  }
  ABSL_RETURN_IF_ERROR(ExpectUnchanged(inputs, 1, type.dtype));
  const int64_t count = added[0];
  type.shape[0] = SaturatingAdd(type.shape[0], count);
  return CheckedOp{
      {type},
      Editor([=](const Context& context,
                 absl::Span<Tensor> others) -> absl::StatusOr<kernels::Edit> {
        const TensorType written = {type.dtype, others[0].shape()};
        ABSL_ASSIGN_OR_RETURN(
            Tensor rows,
            kernels::ValuesToWrite(context, std::move(others[0]), written));
        const int64_t text_bytes = HeldTextBytes(rows);
        return kernels::Edit{
            type.shape, false,
            [count, rows = std::move(rows)](const Context& context,
                                            const Tensor& target) {
              const int64_t start = target.shape()[0] - count;
              return kernels::Copy(
                  context, rows,
                  target.View(target.layout().Sliced(0, start, count)));
            },
            /*footprint=*/nullptr, text_bytes};
      })};
}

absl::Status DifferentiateAppend(Backward& b) {
  const int64_t rows = b.input(0).shape()[0];
  b.Give(0, Slice(b.gradient(), 0, 0, rows));
  b.Give(1, Slice(b.gradient(), 0, rows, b.output().shape()[0]));
  return absl::OkStatus();
}

absl::StatusOr<CheckedOp> CheckRoll(const v1::Roll& op, const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Shape given, inputs.Resolve(op.shift()));
  const int given_count = given.size();
  const int axis_count = std::max(op.axis_size(), 1);
  if (given.empty() ||
      (given_count != axis_count && given_count > 1 && axis_count > 1)) {
    return Error(Reason::kInvalidArgument, "there are ", given_count,
                 " shifts for ", op.axis_size(), " axes");
  }
  const Shape shape =
      op.axis().empty() ? Shape{inputs[0].count()} : inputs[0].shape;
  // Shifts along the same axis add up.
  Shape shifts(shape.size(), 0);
  for (int i = 0; i < std::max(given_count, axis_count); ++i) {
    ABSL_ASSIGN_OR_RETURN(
        const int axis,
        ResolveAxis(op.axis().empty() ? 0 : op.axis(i % axis_count),
                    shape.size()));
    const int64_t extent = std::max<int64_t>(shape[axis], 1);
    shifts[axis] =
        (shifts[axis] + given[i % given_count] % extent + extent) % extent;
  }
  return CheckedOp{
      {inputs[0]},
      Kernel([=](const Context& context,
                 absl::Span<Tensor> x) -> absl::StatusOr<Tensors> {
        ABSL_ASSIGN_OR_RETURN(Tensor rolled,
                              kernels::Reshape(context, x[0], shape));
        ABSL_ASSIGN_OR_RETURN(
            rolled, kernels::Roll(context, std::move(rolled), shifts));
        return OneResult(kernels::Reshape(context, rolled, x[0].shape()));
      })};
}

bool BatchRoll(const v1::Roll& op, const Batch& batch) {
  return !op.axis().empty() && batch.Spares(op.axis());
}

absl::StatusOr<CheckedOp> CheckRepeat(const v1::AlongAxis& op,
                                      const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_RETURN_IF_ERROR(ExpectIntegers(inputs, 1, "repeats"));
  const Shape shape =
      op.has_axis() ? inputs[0].shape : Shape{inputs[0].count()};
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.axis(), shape.size()));
  if (!BroadcastsTo(inputs[1].shape, {shape[axis]})) {
    return Error(Reason::kShapeMismatch, "repeats must hold one count or ",
                 shape[axis], ": ", inputs.Describe(1));
  }
  TensorType type = {inputs[0].dtype, shape};
  type.shape[axis] = kUnknownExtent;
  if (inputs[1].count() == 1) {
    const absl::StatusOr<Scalar> times = inputs.Number(1);
    if (times.ok()) {
      ABSL_RETURN_IF_ERROR(times->CheckFits(Dtype::kI64));
      ABSL_RETURN_IF_ERROR(
          ExpectNotNegative("repeats", {times->As<int64_t>()}));
      type.shape[axis] = SaturatingMultiply(shape[axis], times->As<int64_t>());
    }
  }
  return CheckedOp{
      {std::move(type)},
      Kernel([=](const Context& context,
                 absl::Span<Tensor> x) -> absl::StatusOr<Tensors> {
        ABSL_ASSIGN_OR_RETURN(x[0], kernels::Reshape(context, x[0], shape));
        return OneResult(kernels::Repeat(context, x[0], x[1], axis));
      })};
}

absl::StatusOr<CheckedOp> CheckTile(const v1::Tile& op, const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(Shape repetitions, inputs.Resolve(op.repetitions()));
  ABSL_RETURN_IF_ERROR(ExpectNotNegative("repetitions", repetitions));
  Shape shape = inputs[0].shape;
  const int rank = std::max(shape.size(), repetitions.size());
  shape.insert(shape.begin(), rank - shape.size(), 1);
  repetitions.insert(repetitions.begin(), rank - repetitions.size(), 1);
  TensorType type = {inputs[0].dtype, shape};
  for (int axis = 0; axis < rank; ++axis) {
    type.shape[axis] = SaturatingMultiply(shape[axis], repetitions[axis]);
  }
  return CheckedOp{
      {std::move(type)},
      Kernel([=](const Context& context, absl::Span<Tensor> x) {
        return OneResult(kernels::Tiled(
            context, x[0].View(x[0].layout().BroadcastTo(shape)), repetitions));
      })};
}

// For `tile` and `pad`, which must leave the first axis as it is.
bool BatchLengthened(const Batch& batch) {
  return batch.result().rank() == batch.input(0).rank() &&
         batch.result().shape[0] == batch.input(0).shape[0];
}

absl::StatusOr<CheckedOp> CheckPad(const v1::Pad& op, const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  TensorType type = inputs[0];
  ABSL_ASSIGN_OR_RETURN(const kernels::Border border, BorderOf(op.mode()));
  ABSL_ASSIGN_OR_RETURN(const Shape widths, inputs.Resolve(op.pad_width()));
  ABSL_RETURN_IF_ERROR(ExpectNotNegative("pad_width", widths));
  const int count = widths.size();
  if (count != 1 && count != 2 && count != 2 * type.rank()) {
    return Error(Reason::kInvalidArgument,
                 "pad_width must hold one width, one pair, or a pair for each "
                 "axis, not ",
                 count, " widths: ", inputs.Describe(0));
  }
  Scalar constant(0);
  if (border == kernels::Border::kConstant && op.has_constant_values()) {
    ABSL_ASSIGN_OR_RETURN(constant, FromProto(op.constant_values()));
    ABSL_RETURN_IF_ERROR(kernels::CheckUnchanged(constant, type.dtype));
  }
  Shape corner;
  for (int axis = 0; axis < type.rank(); ++axis) {
    corner.push_back(widths[2 * axis % count]);
    const int64_t added =
        SaturatingAdd(corner.back(), widths[(2 * axis + 1) % count]);
    if (border != kernels::Border::kConstant && type.shape[axis] == 0 &&
        added > 0) {
      return Error(Reason::kShapeMismatch,
                   "only a constant can pad the empty axis ", axis, ": ",
                   inputs.Describe(0));
    }
    type.shape[axis] = SaturatingAdd(type.shape[axis], added);
  }
  return CheckedOp{
      {type}, Kernel([=](const Context& context, absl::Span<Tensor> x) {
        return OneResult(
            kernels::Pad(context, x[0], type.shape, corner, border, constant));
      })};
}

absl::Status DifferentiatePad(const v1::Pad& op, Backward& b) {
  if (op.mode() != v1::Pad::MODE_UNSPECIFIED &&
      op.mode() != v1::Pad::MODE_CONSTANT) {
    return DifferentiateSelection(b);
  }
  const Shape shape = b.input(0).shape();
  Term inside = b.gradient();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    ABSL_ASSIGN_OR_RETURN(
        const int64_t before,
        b.Resolve(op.pad_width(2 * axis % op.pad_width_size())));
    inside = Slice(inside, axis, before, before + shape[axis]);
  }
  b.Give(0, inside);
  return absl::OkStatus();
}

absl::StatusOr<CheckedOp> CheckTril(const v1::Triangle& op,
                                    const Inputs& inputs) {
  return CheckTriangle(op, inputs, kernels::Triangle::kLower);
}

absl::StatusOr<CheckedOp> CheckTriu(const v1::Triangle& op,
                                    const Inputs& inputs) {
  return CheckTriangle(op, inputs, kernels::Triangle::kUpper);
}

}  // namespace

OpDefs ArrangeOps() {
  return {
      Declare(&v1::Step::copy, {.signatures = {"ascontiguousarray(x)"},
                                .check = CheckCopy,
                                .strings = CheckCopy,
                                .gradient = DifferentiateReshape,
                                .batch = BatchElementwise}),
      Declare(&v1::Step::concat, {.signatures = {"concat([arrays], axis)"},
                                  .check = CheckConcat,
                                  .strings = CheckConcat,
                                  .gradient = DifferentiateConcat,
                                  .batch = BatchConcat}),
      Declare(&v1::Step::stack, {.signatures = {"stack([arrays], axis)"},
                                 .check = CheckStack,
                                 .strings = CheckStack,
                                 .gradient = DifferentiateStack,
                                 .batch = BatchStack}),
      Declare(&v1::Step::append, {.signatures = {"append(x, rows)"},
                                  .check = CheckAppend,
                                  .strings = CheckAppend,
                                  .gradient = DifferentiateAppend}),
      Declare(&v1::Step::roll, {.signatures = {"roll(x, shift, axis)"},
                                .check = CheckRoll,
                                .strings = CheckRoll,
                                .gradient = DifferentiateSelection,
                                .batch = BatchRoll}),
      Declare(&v1::Step::repeat, {.signatures = {"repeat(x, repeats, axis)"},
                                  .check = CheckRepeat,
                                  .strings = CheckRepeat,
                                  .gradient = DifferentiateSelection,
                                  .batch = BatchAlongAxis<v1::AlongAxis, 0>}),
      Declare(&v1::Step::tile, {.signatures = {"tile(x, repetitions)"},
                                .check = CheckTile,
                                .strings = CheckTile,
                                .gradient = DifferentiateSelection,
                                .batch = BatchLengthened}),
      Declare(&v1::Step::pad,
              {.signatures = {"pad(x, pad_width, mode, constant_values)"},
               .check = CheckPad,
               .gradient = DifferentiatePad,
               .batch = BatchLengthened}),
      Declare(&v1::Step::tril, {.signatures = {"tril(x, k)"},
                                .check = CheckTril,
                                .gradient = DifferentiateSymmetric,
                                .batch = BatchMatrices}),
      Declare(&v1::Step::triu, {.signatures = {"triu(x, k)"},
                                .check = CheckTriu,
                                .gradient = DifferentiateSymmetric,
                                .batch = BatchMatrices}),
  };
}

}  // namespace tensord::ops
