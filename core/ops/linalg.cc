// Decompositions of matrices, and what follows from them.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/linalg/batch.h"
#include "core/kernels/linalg/factor.h"
#include "core/kernels/linalg/spectrum.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/reduce/reduce.h"
#include "core/ops/families.h"

namespace tensord::ops {
namespace {

using Op = v1::Linalg;
using Types = decltype(CheckedOp::results);

// The first input, as every function's rule sees it.
struct Operand : kernels::MatrixBatch {
  Operand(const TensorType& type, Dtype promoted)
      : kernels::MatrixBatch(type.shape),
        dtype(MeanDtype(promoted)),
        compute(ComputeDtype(dtype)) {}

  TensorType Matrices(int64_t height, int64_t width) const {
    return {dtype, With({height, width})};
  }
  TensorType RealValues() const {
    return {RealDtype(dtype), With({diagonal()})};
  }

  Dtype dtype;  // Of the results.
  Dtype compute;
};

absl::StatusOr<Tensors> AsResults(absl::StatusOr<Tensors> results) {
  return results;
}
absl::StatusOr<Tensors> AsResults(absl::StatusOr<Tensor> result) {
  return OneResult(std::move(result));
}

// Rounds the results that were computed in f32 for f16 or bf16.
absl::StatusOr<Tensors> Narrowed(const Context& context,
                                 absl::StatusOr<Tensors> results,
                                 const Types& types) {
  for (int i = 0; results.ok() && i < std::ssize(types); ++i) {
    Tensor& result = (*results)[i];
    ABSL_ASSIGN_OR_RETURN(
        result, kernels::AsDtype(context, std::move(result), types[i].dtype));
  }
  return results;
}

template <typename Compute>
CheckedOp Checked(const Types& types, int64_t cost, const Compute& compute) {
  // A square factor of an empty matrix is still written.
  for (const TensorType& type : types) {
    cost = SaturatingAdd(cost, kernels::MatmulCost(type.shape, 0));
  }
  return {types, Kernel([=](const Context& context, absl::Span<Tensor> in) {
            return Narrowed(context, AsResults(compute(context, in)), types);
          }),
          cost};
}

// For kernel(context, x, dtype, options...).
template <typename Function, typename... Options>
CheckedOp Unary(const Operand& x, int64_t weight, const Types& types,
                Function kernel, Options... options) {
  return Checked(
      types, x.CostOf(weight),
      [=, dtype = x.compute](const Context& context, absl::Span<Tensor> in) {
        return kernel(context, in[0], dtype, options...);
      });
}

absl::StatusOr<CheckedOp> CheckSolve(const Operand& x, const Inputs& inputs) {
  const bool vector = inputs[1].rank() == 1;
  absl::StatusOr<Shape> shape =
      kernels::MatmulShape(inputs[0].shape, inputs[1].shape);
  if (!shape.ok()) return Mismatch(shape.status().message(), inputs);
  return Checked(
      {{x.dtype, *shape}},
      SaturatingAdd(x.CostOf(1), kernels::MatmulCost(*shape, x.rows)),
      [vector, shape = *shape, dtype = x.compute](
          const Context& context,
          absl::Span<Tensor> in) -> absl::StatusOr<Tensor> {
        Layout b = in[1].layout().BroadcastTo(shape);
        if (vector) b = b.Expanded(b.rank());
        ABSL_ASSIGN_OR_RETURN(
            Tensor y, kernels::Solve(context, in[0], in[1].View(b), dtype));
        return vector ? y.View(y.layout().Selected(y.rank() - 1, 0)) : y;
      });
}

absl::StatusOr<Tensor> MatrixPower(const Context& context, Tensor x,
                                   Dtype dtype, int64_t n) {
  if (n == 0) return kernels::IdentityMatrices(context, dtype, x.shape());
  if (n < 0) {
    ABSL_ASSIGN_OR_RETURN(x, kernels::Inverse(context, x, dtype));
  }
  const uint64_t exponent = n < 0 ? -static_cast<uint64_t>(n) : n;
  Tensor power = x;
  for (uint64_t bit = std::bit_floor(exponent) >> 1; bit != 0; bit >>= 1) {
    ABSL_ASSIGN_OR_RETURN(power, kernels::Matmul(context, power, power, dtype));
    if ((exponent & bit) == 0) continue;
    ABSL_ASSIGN_OR_RETURN(power, kernels::Matmul(context, power, x, dtype));
  }
  return power;
}

absl::StatusOr<CheckedOp> CheckMatrixPower(const Op& op, Operand x,
                                           const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const int64_t n, inputs.Resolve(op.n()));
  if (n >= 0 && IsInteger(inputs[0].dtype)) {
    x.dtype = x.compute = inputs[0].dtype;
  }
  const int bits = std::bit_width(static_cast<uint64_t>(n < 0 ? ~n : n));
  return Unary(x, 2 * bits + 2, {x.Matrices(x.rows, x.rows)}, MatrixPower, n);
}

// Which of the singular `values` exceed the largest times the tolerance: the
// second of `in` if there is one, else `fallback`.
absl::StatusOr<Expression> Significant(const Context& context,
                                       const Tensor& values,
                                       absl::Span<const Tensor> in,
                                       double fallback) {
  const Expression tolerance =
      in.size() > 1 ? Cast(in[1].View(in[1].layout().Expanded(in[1].rank())),
                           values.dtype())
                    : Expression(fallback);
  ABSL_ASSIGN_OR_RETURN(Tensor largest,
                        kernels::Reduce(context, kernels::Fold::kMax, values,
                                        {values.rank() - 1}));
  return Call("greater", {values, tolerance * std::move(largest)});
}

absl::StatusOr<Tensor> MatrixRank(const Context& context,
                                  absl::Span<const Tensor> in, Dtype dtype,
                                  double tolerance) {
  ABSL_ASSIGN_OR_RETURN(const Tensor values,
                        kernels::SingularValues(context, in[0], dtype));
  ABSL_ASSIGN_OR_RETURN(const Expression kept,
                        Significant(context, values, in, tolerance));
  const int last = values.rank() - 1;
  ABSL_ASSIGN_OR_RETURN(const Tensor ranks,
                        kernels::Reduce(context, kernels::Fold::kSum,
                                        Cast(kept, Dtype::kI64), {last}));
  return kernels::DropAxes(ranks, {last});
}

// The conjugate transpose of U S^-1 Vh, over the significant values alone.
absl::StatusOr<Tensor> PseudoInverse(const Context& context,
                                     absl::Span<const Tensor> in, Dtype dtype,
                                     double tolerance) {
  if (in[0].count() == 0) {
    return Tensor::Allocate(context, dtype, Transposed(in[0]).shape());
  }
  ABSL_ASSIGN_OR_RETURN(const Tensors svd,
                        kernels::Svd(context, in[0], dtype, /*full=*/false));
  ABSL_ASSIGN_OR_RETURN(const Expression kept,
                        Significant(context, svd[1], in, tolerance));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor inverses,
      Evaluate(context,
               Call("where", {kept, Call("reciprocal", {svd[1]}), 0})));
  const Tensor column =
      inverses.View(inverses.layout().Expanded(inverses.rank()));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor scaled,
      Evaluate(context, Expression(Transposed(svd[0])) * column));
  ABSL_ASSIGN_OR_RETURN(
      Tensor result,
      kernels::Matmul(context, Transposed(svd[2]), scaled, dtype));
  if (!IsComplex(dtype)) return result;
  return Evaluate(context, Call("conj", {result}));
}

// For kernel(context, inputs, dtype, default tolerance).
template <typename Function>
absl::StatusOr<CheckedOp> WithTolerance(const Operand& x, const Inputs& inputs,
                                        const TensorType& type,
                                        Function kernel) {
  if (inputs.size() > 1 && IsComplex(inputs[1].dtype)) {
    return Error(Reason::kDtypeUnsupported,
                 "rtol must be real: ", inputs.Describe(1));
  }
  if (inputs.size() > 1 && !BroadcastsTo(inputs[1].shape, x.batch)) {
    return Mismatch("rtol must broadcast to the batch of matrices", inputs);
  }
  const double tolerance =
      std::max(x.rows, x.columns) * FloatLimitsOf(x.dtype).epsilon;
  return Checked(
      {type}, x.CostOf(kernels::kSpectrumWeight),
      [=, dtype = x.compute](const Context& context, absl::Span<Tensor> in) {
        return kernel(context, in, dtype, tolerance);
      });
}

// The functions of matrices of any shape; nothing for the others.
std::optional<absl::StatusOr<CheckedOp>> CheckRectangular(
    const Op& op, const Operand& x, const Inputs& inputs) {
  const int64_t m = x.rows;
  const int64_t n = x.columns;
  const int64_t k = x.diagonal();
  switch (op.function()) {
    case Op::FUNCTION_QR: {
      if (!Op::Mode_IsValid(op.mode()))
        return UnknownEnumValue("mode", op.mode());
      const bool complete = op.mode() == Op::MODE_COMPLETE;
      const int64_t inner = complete ? m : k;
      return Unary(x, 4, {x.Matrices(m, inner), x.Matrices(inner, n)},
                   kernels::Qr, complete);
    }
    case Op::FUNCTION_SVD: {
      const bool full = !op.has_full_matrices() || op.full_matrices();
      return Unary(x, kernels::kSpectrumWeight,
                   {x.Matrices(m, full ? m : k), x.RealValues(),
                    x.Matrices(full ? n : k, n)},
                   kernels::Svd, full);
    }
    case Op::FUNCTION_SVDVALS:
      return Unary(x, kernels::kSpectrumWeight, {x.RealValues()},
                   kernels::SingularValues);
    case Op::FUNCTION_PINV:
      return WithTolerance(x, inputs, x.Matrices(n, m), PseudoInverse);
    case Op::FUNCTION_MATRIX_RANK:
      return WithTolerance(x, inputs, {Dtype::kI64, x.batch}, MatrixRank);
    default:
      return std::nullopt;
  }
}

absl::StatusOr<CheckedOp> CheckSquare(const Op& op, const Operand& x,
                                      const Inputs& inputs) {
  if (x.rows != x.columns) return Mismatch("the matrix must be square", inputs);
  const TensorType square = x.Matrices(x.rows, x.rows);
  const Dtype complex = Promote(x.compute, Dtype::kC64);
  const TensorType eigenvalues{complex, x.With({x.rows})};
  switch (op.function()) {
    case Op::FUNCTION_CHOLESKY:
      return Unary(x, 1, {square}, kernels::Cholesky, op.upper());
    case Op::FUNCTION_DET:
      return Unary(x, 1, {{x.dtype, x.batch}}, kernels::Determinant);
    case Op::FUNCTION_SLOGDET:
      return Unary(x, 1, {{x.dtype, x.batch}, {RealDtype(x.dtype), x.batch}},
                   kernels::LogDeterminant);
    case Op::FUNCTION_EIG:
      return Unary(x, kernels::kSpectrumWeight,
                   {eigenvalues, {complex, square.shape}}, kernels::Eigen,
                   true);
    case Op::FUNCTION_EIGVALS:
      return Unary(x, kernels::kSpectrumWeight, {eigenvalues}, kernels::Eigen,
                   false);
    case Op::FUNCTION_EIGH:
      return Unary(x, kernels::kSpectrumWeight, {x.RealValues(), square},
                   kernels::HermitianEigen, true);
    case Op::FUNCTION_EIGVALSH:
      return Unary(x, kernels::kSpectrumWeight, {x.RealValues()},
                   kernels::HermitianEigen, false);
    case Op::FUNCTION_INV:
      return Unary(x, 2, {square}, kernels::Inverse);
    case Op::FUNCTION_MATRIX_POWER:
      return CheckMatrixPower(op, x, inputs);
    case Op::FUNCTION_SOLVE:
      return CheckSolve(x, inputs);
    default:
      return UnknownEnumValue("function", op.function());
  }
}

absl::StatusOr<CheckedOp> CheckLinalg(const Op& op, const Inputs& inputs) {
  if (op.function() == Op::FUNCTION_UNSPECIFIED ||
      !Op::Function_IsValid(op.function())) {
    return UnknownEnumValue("function", op.function());
  }
  const bool solves = op.function() == Op::FUNCTION_SOLVE;
  const bool has_tolerance = op.function() == Op::FUNCTION_PINV ||
                             op.function() == Op::FUNCTION_MATRIX_RANK;
  ABSL_RETURN_IF_ERROR(
      inputs.Expect(solves ? 2 : 1, solves || has_tolerance ? 2 : 1));
  if (inputs[0].rank() < 2) return Mismatch("a matrix needs two axes", inputs);
  const Operand x(inputs[0], solves ? inputs.Promoted() : inputs[0].dtype);
  if (auto checked = CheckRectangular(op, x, inputs))
    return *std::move(checked);
  return CheckSquare(op, x, inputs);
}

Term Inverse(const Term& x) {
  v1::Step step;
  step.mutable_linalg()->set_function(v1::Linalg::FUNCTION_INV);
  return x.backward()->Emit(std::move(step), {x});
}

// `x` with more axes of extent 1 at its end.
Term Widened(const Term& x, int axes) {
  Shape shape = x.shape();
  shape.insert(shape.end(), axes, 1);
  return Reshape(x, shape);
}

void DifferentiateSolve(Backward& b) {
  const bool vector = b.input(1).rank() == 1;
  const Term solution = Widened(b.output(), vector ? 1 : 0);
  const Term back = b.Again(
      {MatrixTranspose(b.input(0)), Widened(b.gradient(), vector ? 1 : 0)});
  if (b.wants(0)) b.Give(0, -Matmul(back, MatrixTranspose(solution)));
  if (b.wants(1)) b.Give(1, Reshape(back, b.output().shape()));
}

absl::Status DifferentiateLinalg(const v1::Linalg& op, Backward& b) {
  const auto give_over_input = [&b](const Term& factor) {
    b.Give(0, Widened(factor, 2) * MatrixTranspose(Inverse(b.input(0))));
  };
  switch (op.function()) {
    case v1::Linalg::FUNCTION_INV: {
      const Term inverse = MatrixTranspose(b.output());
      b.Give(0, -Matmul(inverse, Matmul(b.gradient(), inverse)));
      return absl::OkStatus();
    }
    case v1::Linalg::FUNCTION_DET:
      give_over_input(b.gradient() * b.output());
      return absl::OkStatus();
    case v1::Linalg::FUNCTION_SLOGDET:
      if (b.has_gradient(1)) give_over_input(b.gradient(1));
      return absl::OkStatus();
    case v1::Linalg::FUNCTION_SOLVE:
      DifferentiateSolve(b);
      return absl::OkStatus();
    default:
      return NoRuleFor("this function");
  }
}

bool BatchLinalg(const Op& op, const Batch& batch) {
  if (op.function() == Op::FUNCTION_SOLVE) return batch.Broadcasts(2);
  return batch.SparesLast(2) &&
         (batch.input_count() == 1 || batch.input(1).rank() == 0);
}

}  // namespace

OpDefs LinalgOps() {
  return {
      Declare(
          &v1::Step::linalg,
          {.signatures =
               {{Op::FUNCTION_CHOLESKY, "linalg.cholesky(x, upper)"},
                {Op::FUNCTION_DET, "linalg.det(x)"},
                {Op::FUNCTION_SLOGDET, "linalg.slogdet(x) -> sign, logabsdet"},
                {Op::FUNCTION_EIG,
                 "linalg.eig(x) -> eigenvalues, eigenvectors"},
                {Op::FUNCTION_EIGVALS, "linalg.eigvals(x)"},
                {Op::FUNCTION_EIGH,
                 "linalg.eigh(x) -> eigenvalues, eigenvectors"},
                {Op::FUNCTION_EIGVALSH, "linalg.eigvalsh(x)"},
                {Op::FUNCTION_INV, "linalg.inv(x)"},
                {Op::FUNCTION_PINV, "linalg.pinv(x, rtol?)"},
                {Op::FUNCTION_MATRIX_RANK, "linalg.matrix_rank(x, rtol?)"},
                {Op::FUNCTION_MATRIX_POWER, "linalg.matrix_power(x, n)"},
                {Op::FUNCTION_QR, "linalg.qr(x, mode) -> Q, R"},
                {Op::FUNCTION_SOLVE, "linalg.solve(x1, x2)"},
                {Op::FUNCTION_SVD, "linalg.svd(x, full_matrices) -> U, S, Vh"},
                {Op::FUNCTION_SVDVALS, "linalg.svdvals(x)"}},
           .check = CheckLinalg,
           .gradient = DifferentiateLinalg,
           .batch = BatchLinalg}),
  };
}

}  // namespace tensord::ops
