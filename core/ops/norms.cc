#include "core/ops/norms.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/linalg/batch.h"
#include "core/kernels/linalg/spectrum.h"
#include "core/kernels/reduce/reduce.h"
#include "core/ops/expect.h"
#include "core/ops/families.h"
#include "core/ops/reduction_terms.h"

namespace tensord::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Every matrix norm is a vector norm of something.
struct MatrixRecipe {
  enum Source { kElements, kSingularValues, kColumnSums, kRowSums };

  Source source;
  double ord;
};

absl::StatusOr<MatrixRecipe> RecipeOf(v1::MatrixNorm::Order order) {
  using enum MatrixRecipe::Source;
  using Op = v1::MatrixNorm;
  // clang-format off
  switch (order) {
    case Op::ORDER_UNSPECIFIED:
    case Op::ORDER_FRO:       return MatrixRecipe{kElements, 2};
    case Op::ORDER_NUC:       return MatrixRecipe{kSingularValues, 1};
    case Op::ORDER_2:         return MatrixRecipe{kSingularValues, kInfinity};
    case Op::ORDER_MINUS_2:   return MatrixRecipe{kSingularValues, -kInfinity};
    case Op::ORDER_1:         return MatrixRecipe{kColumnSums, kInfinity};
    case Op::ORDER_MINUS_1:   return MatrixRecipe{kColumnSums, -kInfinity};
    case Op::ORDER_INF:       return MatrixRecipe{kRowSums, kInfinity};
    case Op::ORDER_MINUS_INF: return MatrixRecipe{kRowSums, -kInfinity};
    default:                  return UnknownEnumValue("ord", order);
  }
  // clang-format on
}

// How many numbers the vector norm is taken of.
int64_t SourceLength(MatrixRecipe::Source source,
                     const kernels::MatrixBatch& shape) {
  if (source == MatrixRecipe::kSingularValues) return shape.diagonal();
  if (source == MatrixRecipe::kColumnSums) return shape.columns;
  return source == MatrixRecipe::kRowSums ? shape.rows : shape.size();
}

absl::StatusOr<Expression> Norm(const Context& context, const Expression& x,
                                double ord, absl::Span<const int> axes) {
  ABSL_ASSIGN_OR_RETURN(const Norms norms, NormsOf(context, x, ord, axes));
  return norms.units.Multiply(norms.values);
}

// The numbers themselves, along the last two axes.
absl::StatusOr<Expression> SourceOf(const Context& context, Expression x,
                                    MatrixRecipe::Source source) {
  const int last = std::ssize(x.shape()) - 1;
  if (source == MatrixRecipe::kElements) return x;
  if (source != MatrixRecipe::kSingularValues) {
    return Norm(context, x, 1,
                {source == MatrixRecipe::kRowSums ? last : last - 1});
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor matrices, Evaluate(context, std::move(x)));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor values,
      kernels::SingularValues(context, matrices, matrices.dtype()));
  return values.View(values.layout().Expanded(last - 1));
}

absl::Status CheckHasSmallest(double ord, bool empty, const Inputs& inputs) {
  if (ord != -kInfinity || !empty) return absl::OkStatus();
  return Error(Reason::kShapeMismatch,
               "this norm is the smallest of no elements: ", inputs.Describe());
}

// A sink that computes norm(context, x) and gives it `type`.
template <typename Compute>
CheckedOp NormOp(const TensorType& type, Dtype input, const Compute& norm) {
  return {{type},
          Sink([=](const Context& context,
                   absl::Span<Expression> in) -> absl::StatusOr<Tensor> {
            ABSL_ASSIGN_OR_RETURN(
                Expression norms,
                norm(context,
                     Cast(std::move(in[0]), ComputeDtype(MeanDtype(input)))));
            ABSL_ASSIGN_OR_RETURN(
                const Tensor result,
                Evaluate(context, Cast(std::move(norms), type.dtype)));
            return kernels::Reshape(context, result, type.shape);
          })};
}

Term OfNorm(const ReductionTerms& r, double ord) {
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

absl::StatusOr<CheckedOp> CheckVectorNorm(const v1::VectorNorm& op,
                                          const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  const TensorType& x = inputs[0];
  ABSL_ASSIGN_OR_RETURN(Axes axes,
                        AxesOrAll(op.has_axis(), op.axis(), x.rank()));
  absl::c_sort(axes);
  const double ord = op.has_ord() ? op.ord() : 2;
  if (std::isnan(ord)) return Error(Reason::kInvalidArgument, "ord is NaN");
  ABSL_RETURN_IF_ERROR(CheckHasSmallest(
      ord, absl::c_any_of(axes, [&](int axis) { return x.shape[axis] == 0; }),
      inputs));
  return NormOp({RealDtype(MeanDtype(x.dtype)),
                 kernels::ReducedShape(x.shape, axes, op.keepdims())},
                x.dtype, [=](const Context& context, const Expression& in) {
                  return Norm(context, in, ord, axes);
                });
}

absl::Status DifferentiateVectorNorm(const v1::VectorNorm& op, Backward& b) {
  ABSL_ASSIGN_OR_RETURN(Axes axes,
                        AxesOrAll(op.has_axis(), op.axis(), b.input(0).rank()));
  const double ord = op.has_ord() ? op.ord() : 2;
  if (ord != 0) b.Give(0, OfNorm(ReductionTerms(b, std::move(axes)), ord));
  return absl::OkStatus();
}

absl::StatusOr<CheckedOp> CheckMatrixNorm(const v1::MatrixNorm& op,
                                          const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(ExpectOneStackOfMatrices(inputs));
  ABSL_ASSIGN_OR_RETURN(const MatrixRecipe recipe, RecipeOf(op.ord()));
  const TensorType& x = inputs[0];
  const kernels::MatrixBatch shape(x.shape);
  ABSL_RETURN_IF_ERROR(CheckHasSmallest(
      recipe.ord, SourceLength(recipe.source, shape) == 0, inputs));
  const Axes axes = {x.rank() - 2, x.rank() - 1};
  CheckedOp checked = NormOp(
      {RealDtype(MeanDtype(x.dtype)),
       kernels::ReducedShape(x.shape, axes, op.keepdims())},
      x.dtype,
      [=](const Context& context, Expression in) -> absl::StatusOr<Expression> {
        ABSL_ASSIGN_OR_RETURN(const Expression source,
                              SourceOf(context, std::move(in), recipe.source));
        return Norm(context, source, recipe.ord, axes);
      });
  if (recipe.source == MatrixRecipe::kSingularValues) {
    checked.cost = shape.CostOf(kernels::kSpectrumWeight);
  } else if (x.count() == 0) {
    checked.cost =
        SaturatingMultiply(shape.count(), shape.rows + shape.columns + 1);
  }
  return checked;
}

absl::Status DifferentiateMatrixNorm(const v1::MatrixNorm& op, Backward& b) {
  if (op.ord() != v1::MatrixNorm::ORDER_UNSPECIFIED &&
      op.ord() != v1::MatrixNorm::ORDER_FRO) {
    return NoRuleFor("orders other than \"fro\"");
  }
  const int rank = b.input(0).rank();
  b.Give(0, OfNorm(ReductionTerms(b, {rank - 2, rank - 1}), 2));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Norms> NormsOf(const Context& context, const Expression& x,
                              double ord, absl::Span<const int> axes) {
  if (ord == 0) {
    ABSL_ASSIGN_OR_RETURN(
        Tensor counts,
        kernels::Reduce(context, kernels::Fold::kSum,
                        Cast(Cast(x, Dtype::kBool), Dtype::kI64), axes));
    return Norms{std::move(counts)};
  }
  if (std::isinf(ord)) {
    ABSL_ASSIGN_OR_RETURN(
        const Tensor extremes,
        kernels::Reduce(context,
                        ord > 0 ? kernels::Fold::kMax : kernels::Fold::kMin,
                        Call("abs", {x}), axes));
    return Norms{Call("maximum", {extremes, 0})};  // That of no elements is 0.
  }
  ABSL_ASSIGN_OR_RETURN(
      kernels::PowerSums powers,
      kernels::SumPowers(context, x, ord, Axes(axes.begin(), axes.end())));
  Expression values = std::move(powers.sums);
  if (ord != 1) {
    values = ord == 2 ? Call("sqrt", {values}) : Call("pow", {values, 1 / ord});
  }
  return Norms{std::move(values), std::move(powers.units)};
}

OpDefs NormOps() {
  return {
      Declare(&v1::Step::vector_norm,
              {.signatures = {"linalg.vector_norm(x, axis, keepdims, ord)"},
               .check = CheckVectorNorm,
               .gradient = DifferentiateVectorNorm,
               .batch = BatchOverAxes<v1::VectorNorm>}),
      Declare(&v1::Step::matrix_norm,
              {.signatures = {"linalg.matrix_norm(x, keepdims, ord)"},
               .check = CheckMatrixNorm,
               .gradient = DifferentiateMatrixNorm,
               .batch = BatchMatrices}),
  };
}

}  // namespace tensord::ops
