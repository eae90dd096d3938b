#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/kernels/reduce/reduce.h"
#include "core/ops/gradient_rules.h"

namespace tensord::ops {
namespace {

// A reduction's input, and its result and gradient with the axes kept. Halves
// are widened, and their result is computed again, since neither it nor a count
// need fit them.
struct Reduction {
  Reduction(Backward& b, Axes over)
      : axes(std::move(over)),
        kept(
            kernels::ReducedShape(b.input(0).shape(), axes, /*keepdims=*/true)),
        count(b.input(0).type().count() / CountOf(kept)),
        dtype(ComputeDtype(b.output().dtype())),
        x(Cast(b.input(0), dtype)),
        y(Reshape(b.output().dtype() == dtype ? b.output() : b.Again({x}),
                  kept)),
        g(Cast(Reshape(b.gradient(), kept), dtype)) {}

  // The gradient, shared equally among the `elements` that equal the result.
  Term Shared(const Term& elements) const {
    const Term chosen = Apply(
        "logical_or", {Apply("equal", {elements, y}), Apply("isnan", {x})});
    return Where(chosen, g / Sum(Cast(chosen, dtype), axes), 0);
  }

  // A finite `numerator` over the result, or 0 where that is 0.
  Term OverResult(const Term& numerator) const {
    return numerator / Where(Apply("equal", {y, 0}),
                             std::numeric_limits<double>::infinity(), y);
  }

  // x less its mean, and then less what the rounding of that mean left.
  Term Deviations() const {
    const Term mean = Sum(x * (1.0 / count), axes);  // Which cannot overflow.
    // Two subtractions, since one that had two uses would have to be stored.
    const Term rest = Mean(x - mean, axes);
    return x - mean - rest;
  }

  const Axes axes;
  const Shape kept;
  const int64_t count;
  const Dtype dtype;
  const Term x;
  const Term y;
  const Term g;
};

Term Flip(const Term& x, int axis) {
  v1::Step step;
  step.mutable_flip()->mutable_axis()->add_values(axis);
  return x.backward()->Emit(std::move(step), {x});
}

Term Cumulative(v1::Scan::Function function, const Term& x, int axis,
                bool include_initial) {
  v1::Step step;
  step.mutable_scan()->set_function(function);
  step.mutable_scan()->set_axis(axis);
  step.mutable_scan()->set_include_initial(include_initial);
  return x.backward()->Emit(std::move(step), {x});
}

// The product of the elements before each.
Term ProductsBefore(const Term& x, int axis) {
  return Slice(Cumulative(v1::Scan::FUNCTION_CUMULATIVE_PROD, x, axis, true),
               axis, 0, -1);
}

// For each element, the product of the others. Dividing would fail at zeros.
Term ProductsOfOthers(const Reduction& r, const Shape& shape) {
  Axes order = r.axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::count(r.axes, axis) == 0) order.push_back(axis);
  }
  Axes back(order.size());
  Shape permuted;
  for (int i = 0; i < std::ssize(order); ++i) {
    back[order[i]] = i;
    permuted.push_back(shape[order[i]]);
  }
  const Term columns = Reshape(Permute(r.x, order), {r.count, CountOf(r.kept)});
  const Term products =
      ProductsBefore(columns, 0) * Flip(ProductsBefore(Flip(columns, 0), 0), 0);
  return Permute(Reshape(products, permuted), back);
}

Term OfNorm(const Reduction& r, double ord) {
  if (ord == 2) return r.g * r.OverResult(r.x);
  const Term sign = Apply("sign", {r.x});
  if (ord == 1) return r.g * sign;
  const Term magnitude = Apply("abs", {r.x});
  if (std::isinf(ord)) return r.Shared(magnitude) * sign;
  const Term ratio = r.OverResult(magnitude);
  const Term zero = Apply("equal", {ratio, 0});
  return Where(zero, 0,
               r.g * sign * Apply("pow", {Where(zero, 1, ratio), ord - 1}));
}

}  // namespace

absl::Status DifferentiateReduce(const v1::Reduce& op, Backward& b) {
  ABSL_ASSIGN_OR_RETURN(Axes axes,
                        AxesOrAll(op.has_axis(), op.axis(), b.input(0).rank()));
  const Reduction r(b, std::move(axes));
  const double freedom = r.count > op.correction()
                             ? r.count - op.correction()
                             : std::numeric_limits<double>::quiet_NaN();
  switch (op.function()) {
    case v1::Reduce::FUNCTION_SUM:
      b.Give(0, r.g);
      break;
    case v1::Reduce::FUNCTION_MEAN:
      b.Give(0, r.g / r.count);
      break;
    case v1::Reduce::FUNCTION_PROD:
      b.Give(0, r.g * ProductsOfOthers(r, b.input(0).shape()));
      break;
    case v1::Reduce::FUNCTION_VAR:
      b.Give(0, r.Deviations() * (r.g * (2 / freedom)));
      break;
    case v1::Reduce::FUNCTION_STD:
      b.Give(0, r.OverResult(r.Deviations()) * (r.g / freedom));
      break;
    case v1::Reduce::FUNCTION_MIN:
    case v1::Reduce::FUNCTION_MAX:
      b.Give(0, r.Shared(r.x));
      break;
    case v1::Reduce::FUNCTION_LOGSUMEXP: {
      // They would sum to 1 but for the rounding of y, which grows with y.
      const Term shares = Apply("exp", {r.x - r.y});
      b.Give(0, shares * (r.g / Sum(shares, r.axes)));
      break;
    }
    default:
      return NoRuleFor("this function");
  }
  return absl::OkStatus();
}

absl::Status DifferentiateVectorNorm(const v1::VectorNorm& op, Backward& b) {
  ABSL_ASSIGN_OR_RETURN(Axes axes,
                        AxesOrAll(op.has_axis(), op.axis(), b.input(0).rank()));
  const double ord = op.has_ord() ? op.ord() : 2;
  if (ord != 0) b.Give(0, OfNorm(Reduction(b, std::move(axes)), ord));
  return absl::OkStatus();
}

absl::Status DifferentiateMatrixNorm(const v1::MatrixNorm& op, Backward& b) {
  if (op.ord() != v1::MatrixNorm::ORDER_UNSPECIFIED &&
      op.ord() != v1::MatrixNorm::ORDER_FRO) {
    return NoRuleFor("orders other than \"fro\"");
  }
  const int rank = b.input(0).rank();
  b.Give(0, OfNorm(Reduction(b, {rank - 2, rank - 1}), 2));
  return absl::OkStatus();
}

absl::Status DifferentiateScan(const v1::Scan& op, Backward& b) {
  const Term x = Cast(b.input(0), ComputeDtype(b.output().dtype()));
  ABSL_ASSIGN_OR_RETURN(const int axis,
                        ResolveAxis(op.axis(), b.input(0).rank()));
  const int64_t length = b.input(0).shape()[axis];
  Term sums = b.gradient();
  if (op.include_initial()) sums = Slice(sums, axis, 1, length + 1);
  if (op.function() == v1::Scan::FUNCTION_CUMULATIVE_SUM) {
    b.Give(0, Flip(Cumulative(op.function(), Flip(sums, axis), axis, false),
                   axis));
    return absl::OkStatus();
  }
  // s[i] = g[i] + x[i + 1] * s[i + 1], solved by doubling the distance, which
  // needs no division and so is right at zeros.
  sums = Cast(sums, x.dtype());
  Term factors = Slice(x, axis, 1, length);
  for (int64_t distance = 1; distance < length; distance *= 2) {
    sums = sums + Pad(factors * Slice(sums, axis, distance, length), axis, 0,
                      distance);
    factors = Slice(factors, axis, 0, -distance) *
              Slice(factors, axis, distance, length);
  }
  b.Give(0, sums * ProductsBefore(x, axis));
  return absl::OkStatus();
}

absl::Status DifferentiateDiff(const v1::Diff& op, Backward& b) {
  ABSL_ASSIGN_OR_RETURN(
      const int axis,
      ResolveAxis(op.has_axis() ? op.axis() : -1, b.input(0).rank()));
  const int64_t times = b.input(0).shape()[axis] - b.output().shape()[axis];
  const Term differences = b.Again({Pad(b.gradient(), axis, times, times)});
  b.Give(0, times % 2 == 0 ? differences : -differences);
  return absl::OkStatus();
}

}  // namespace tensord::ops
