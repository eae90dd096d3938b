#include "core/kernels/nn/normalize.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/functional/function_ref.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/nn/rows.h"
#include "core/kernels/reduce/conditioning.h"
#include "core/kernels/reduce/reduce.h"

namespace tensord::kernels {
namespace {

// Longer rows go to the reductions, which share them between threads and sum
// them pairwise.
constexpr int64_t kLongestRow = 1 << 13;

// Applies `kernel` to blocks of the rows of x, which has `length` elements in
// its last axes.
absl::StatusOr<Tensor> MapRows(
    const Context& context, Tensor x, int64_t length,
    absl::FunctionRef<void(const Matrix& from, const Matrix& to)> kernel) {
  ABSL_ASSIGN_OR_RETURN(x, Contiguous(context, std::move(x)));
  const bool in_place = x.writable();
  Tensor result = x;
  if (!in_place) {
    ABSL_ASSIGN_OR_RETURN(result,
                          Tensor::Allocate(context, x.dtype(), x.shape()));
  }
  result.buffer()->WillChange();
  const Shape shape = {x.count() / length, length};
  const Matrix from = MatrixOf(x.View(*x.layout().Reshaped(shape)));
  const Matrix to = MatrixOf(result.View(*result.layout().Reshaped(shape)));
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {from.rows, 4 * length + 32}, [&](int, int64_t begin, int64_t end) {
        kernel(from.Block(begin, 0, end - begin, length),
               to.Block(begin, 0, end - begin, length));
      }));
  return result;
}

int64_t CountOver(ShapeView shape, const Axes& axes) {
  int64_t count = 1;
  for (const int axis : axes) count *= shape[axis];
  return count;
}

}  // namespace

absl::StatusOr<Tensor> Softmax(const Context& context, Tensor x, int axis,
                               bool logarithm) {
  if (x.count() == 0) return x;
  const int64_t length = x.shape()[axis];
  const int last = x.rank() - 1;
  if (length <= kLongestRow && (axis == last || x.strides()[axis] == 1)) {
    x = x.View(x.layout().Moved(axis, last));
    ABSL_ASSIGN_OR_RETURN(x, MapRows(context, std::move(x), length,
                                     [&](const Matrix& from, const Matrix& to) {
                                       SoftmaxRows(from, to, logarithm);
                                     }));
    return x.View(x.layout().Moved(last, axis));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor highest,
                        Reduce(context, Fold::kMax, x, {axis}));
  const Expression powers = Call("exp", {x - highest});
  ABSL_ASSIGN_OR_RETURN(const Tensor total,
                        Reduce(context, Fold::kSum, powers, {axis}));
  return Evaluate(
      context, logarithm ? x - highest - Call("log", {total}) : powers / total);
}

absl::StatusOr<Moments> MomentsOf(const Context& context, const Tensor& x,
                                  const Standardization& how) {
  Spread spread;
  if (how.centred) {
    ABSL_ASSIGN_OR_RETURN(
        spread, SpreadOf(context, x, how.axes, kMostOffsetForDeviations));
  } else {
    ABSL_ASSIGN_OR_RETURN(const PowerSums powers,
                          SumPowers(context, x, 2, how.axes));
    spread = {powers.units.Divide(x), powers.sums, powers.units};
  }
  auto& [deviations, squares, units] = spread;
  if (units.sizes) {
    // Zeros are the same in any unit, but eps could vanish in a large one.
    ABSL_ASSIGN_OR_RETURN(
        units.sizes,
        Evaluate(context, Call("where", {squares, *units.sizes, 1})));
  }
  const Expression variance =
      Cast(squares, Dtype::kF64) /
      static_cast<double>(CountOver(x.shape(), how.axes));
  const Expression eps = units.Divide(units.Divide(Cast(how.eps, Dtype::kF64)));
  ABSL_ASSIGN_OR_RETURN(
      Tensor scale,
      Evaluate(context, Cast(1 / Call("sqrt", {variance + eps}), x.dtype())));
  return Moments{std::move(deviations), std::move(scale), std::move(units)};
}

absl::StatusOr<Tensor> Standardize(const Context& context, Tensor x,
                                   const Standardization& how,
                                   const Tensor& weight, const Tensor& bias) {
  if (x.count() == 0) return x;
  const int count = std::ssize(how.axes);
  const int64_t length = CountOver(x.shape(), how.axes);
  if (length <= kLongestRow && how.axes.front() == x.rank() - count &&
      std::max(weight.rank(), bias.rank()) <= count) {
    const auto row = [&](const Tensor& tensor) {
      return Contiguous(context, tensor.View(tensor.layout().BroadcastTo(
                                     ShapeView(x.shape()).last(count))));
    };
    ABSL_ASSIGN_OR_RETURN(const Tensor weights, row(weight));
    ABSL_ASSIGN_OR_RETURN(const Tensor biases, row(bias));
    const RowNorm norm = {how.centred, how.eps, weights.data(), biases.data()};
    return MapRows(context, std::move(x), length,
                   [&](const Matrix& from, const Matrix& to) {
                     NormalizeRows(from, to, norm);
                   });
  }
  ABSL_ASSIGN_OR_RETURN(const Moments moments, MomentsOf(context, x, how));
  return Evaluate(
      context,
      Call("multiply_add", {moments.deviations, moments.scale * weight, bias}));
}

absl::StatusOr<Tensor> SumTo(const Context& context, Expression x,
                             ShapeView shape) {
  ABSL_RETURN_IF_ERROR(x.status());
  const int rank = std::ssize(x.shape());
  const int extra = rank - std::ssize(shape);
  Axes axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (x.shape()[axis] != (axis < extra ? 1 : shape[axis - extra])) {
      axes.push_back(axis);
    }
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor sum,
                        axes.empty()
                            ? Evaluate(context, std::move(x))
                            : Reduce(context, Fold::kSum, std::move(x), axes));
  return Reshape(context, sum, shape);
}

}  // namespace tensord::kernels
