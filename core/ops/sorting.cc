#include "core/ops/sorting.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/kernels/indexing/positions.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/search/top_k.h"
#include "core/kernels/sort/partition.h"
#include "core/kernels/sort/sort.h"
#include "core/ops/families.h"
#include "core/ops/strings.h"

namespace tensord::ops {
namespace {

// `sort` is Sort or ArgSort.
absl::StatusOr<CheckedOp> CheckOrder(const v1::Sort& op, const Inputs& inputs,
                                     Dtype dtype,
                                     decltype(&kernels::Sort) sort) {
  const Shape& shape = inputs[0].shape;
  ABSL_ASSIGN_OR_RETURN(
      const int axis,
      ResolveAxis(op.has_axis() ? op.axis() : -1, shape.size()));
  const kernels::Direction direction = op.descending()
                                           ? kernels::Direction::kDescending
                                           : kernels::Direction::kAscending;
  return CheckedOp{{{dtype, shape}},
                   Kernel([=](const Context& context, absl::Span<Tensor> x) {
                     return OneResult(sort(context, x[0], axis, direction));
                   }),
                   SortCost(CountOf(shape), shape[axis])};
}

// `partition` is Partition or ArgPartition.
absl::StatusOr<CheckedOp> CheckPartialOrder(
    const v1::Partition& op, const Inputs& inputs, Dtype dtype,
    decltype(&kernels::Partition) partition) {
  const Shape& shape = inputs[0].shape;
  ABSL_ASSIGN_OR_RETURN(
      const int axis,
      ResolveAxis(op.has_axis() ? op.axis() : -1, shape.size()));
  const int64_t length = shape[axis];
  std::vector<int64_t> kth;
  for (const v1::Integer& integer : op.kth()) {
    ABSL_ASSIGN_OR_RETURN(const int64_t position, inputs.Resolve(integer));
    if (CountOf(shape) == 0) continue;  // As in NumPy, any position will do.
    if (position < -length || position >= length) {
      return Error(Reason::kInvalidArgument, "kth must be from ", -length,
                   " to ", length - 1, " along axis ", axis, ", but is ",
                   position, ": ", inputs.Describe(0));
    }
    kth.push_back(position < 0 ? position + length : position);
  }
  std::ranges::sort(kth);
  kth.erase(std::ranges::unique(kth).begin(), kth.end());
  return CheckedOp{{{dtype, shape}},
                   Kernel([=](const Context& context, absl::Span<Tensor> x) {
                     return OneResult(partition(context, x[0], axis, kth));
                   }),
                   SaturatingMultiply(CountOf(shape),
                                      kernels::PartitionCost(std::ssize(kth)))};
}

// For an op whose result is its input at `indices` along an axis.
absl::Status DifferentiateOrder(Backward& b, const Term& indices, int axis) {
  const Shape shape = b.input(0).shape();
  v1::Step take;
  take.mutable_take_along_axis()->set_axis(axis);
  const Term positions = b.Emit(std::move(take), {b.Iota(shape), indices});
  b.Give(0, Scatter(shape, positions, b.gradient()));
  return absl::OkStatus();
}

absl::StatusOr<CheckedOp> CheckSort(const v1::Sort& op, const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  return CheckOrder(op, inputs, inputs[0].dtype, kernels::Sort);
}

absl::Status DifferentiateSort(const v1::Sort& op, Backward& b) {
  v1::Step argsort;
  *argsort.mutable_argsort() = op;
  return DifferentiateOrder(b, b.Emit(std::move(argsort), {b.input(0)}),
                            op.has_axis() ? op.axis() : -1);
}

absl::StatusOr<CheckedOp> CheckArgsort(const v1::Sort& op,
                                       const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  return CheckOrder(op, inputs, Dtype::kI64, kernels::ArgSort);
}

absl::StatusOr<CheckedOp> CheckPartition(const v1::Partition& op,
                                         const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  return CheckPartialOrder(op, inputs, inputs[0].dtype, kernels::Partition);
}

absl::Status DifferentiatePartition(const v1::Partition& op, Backward& b) {
  v1::Step argpartition;
  *argpartition.mutable_argpartition() = op;
  return DifferentiateOrder(b, b.Emit(std::move(argpartition), {b.input(0)}),
                            op.has_axis() ? op.axis() : -1);
}

absl::StatusOr<CheckedOp> CheckArgpartition(const v1::Partition& op,
                                            const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  return CheckPartialOrder(op, inputs, Dtype::kI64, kernels::ArgPartition);
}

absl::StatusOr<CheckedOp> CheckTopK(const v1::TopK& op, const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  if (!v1::TopK::Mode_IsValid(op.mode()))
    return UnknownEnumValue("mode", op.mode());
  const kernels::Direction direction = op.mode() == v1::TopK::MODE_SMALLEST
                                           ? kernels::Direction::kAscending
                                           : kernels::Direction::kDescending;
  Shape shape = inputs[0].shape;
  ABSL_ASSIGN_OR_RETURN(
      const int axis,
      ResolveAxis(op.has_axis() ? op.axis() : -1, shape.size()));
  ABSL_ASSIGN_OR_RETURN(int64_t k, inputs.Resolve(op.k()));
  if (k < 0)
    return Error(Reason::kInvalidArgument, "k must not be negative, but is ",
                 k);
  shape[axis] = k = std::min(k, shape[axis]);
  return CheckedOp{{{inputs[0].dtype, shape}, {Dtype::kI64, shape}},
                   Kernel([=](const Context& context, absl::Span<Tensor> x) {
                     return kernels::TopK(context, x[0], axis, k, direction);
                   }),
                   SortCost(inputs[0].count(), k)};
}

absl::Status DifferentiateTopK(const v1::TopK& op, Backward& b) {
  return DifferentiateOrder(b, b.output(1), op.has_axis() ? op.axis() : -1);
}

}  // namespace

int64_t SortCost(int64_t count, int64_t length) {
  return SaturatingMultiply(count, kernels::OrderingCost(length));
}

OpDefs SortingOps() {
  return {
      Declare(&v1::Step::sort, {.signatures = {"sort(x, axis, descending)"},
                                .check = CheckSort,
                                .strings = ReadingText<CheckSort, v1::Sort>,
                                .gradient = DifferentiateSort,
                                .batch = BatchAlongAxis<v1::Sort, -1>}),
      Declare(&v1::Step::argsort,
              {.signatures = {"argsort(x, axis, descending)"},
               .check = CheckArgsort,
               .strings = ReadingText<CheckArgsort, v1::Sort>,
               .batch = BatchAlongAxis<v1::Sort, -1>}),
      Declare(&v1::Step::partition,
              {.signatures = {"partition(x, kth, axis)"},
               .check = CheckPartition,
               .gradient = DifferentiatePartition,
               .batch = BatchAlongAxis<v1::Partition, -1>}),
      Declare(&v1::Step::argpartition,
              {.signatures = {"argpartition(x, kth, axis)"},
               .check = CheckArgpartition,
               .batch = BatchAlongAxis<v1::Partition, -1>}),
      Declare(&v1::Step::top_k,
              {.signatures = {"top_k(x, k, axis, mode) -> values, indices"},
               .check = CheckTopK,
               .strings = ReadingText<CheckTopK, v1::TopK>,
               .gradient = DifferentiateTopK,
               .batch = BatchAlongAxis<v1::TopK, -1>}),
  };
}

}  // namespace tensord::ops
