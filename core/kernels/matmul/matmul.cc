#include "core/kernels/matmul/matmul.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/matmul/blas_gemm.h"
#include "core/kernels/matmul/blocked_gemm.h"
#include "core/kernels/matmul/dnnl_gemm.h"
#include "core/kernels/matmul/gemm.h"
#include "core/kernels/matmul/gemv.h"
#include "core/kernels/matmul/tiny_gemm.h"
#include "core/kernels/reduce/reduce.h"
#include "core/kernels/simd/target.h"

namespace tensord::kernels {
namespace {

ShapeView BatchOf(ShapeView shape) {
  return shape.first(std::max<int64_t>(std::ssize(shape) - 2, 0));
}

// The dtype that the kernels make the sums of a `result` in.
Dtype SumsFor(Dtype result) {
  if (!IsInteger(result)) return ComputeDtype(result);
  return SizeOf(result) == 8 ? Dtype::kU64 : Dtype::kU32;
}

// Whether converting straight to SumsFor(result), as the kernels do, gives the
// same product as a cast to `result`.
bool KernelsConvert(Dtype operand, Dtype result) {
  if (operand == result) return true;
  if (IsInteger(result)) return !IsInexact(operand);
  return IsFloat(result) && !IsHalf(result) && !IsComplex(operand);
}

// `operand` in a dtype and a layout that the kernels for `result` can read.
absl::StatusOr<Tensor> Readable(const Context& context, Tensor operand,
                                Dtype result) {
  if (!KernelsConvert(operand.dtype(), result)) {
    ABSL_ASSIGN_OR_RETURN(operand, AsDtype(context, operand, result));
  }
  if (IsComplex(result) && !BlasCanRead(MatrixOf(operand))) {
    return Clone(context, operand);
  }
  if (IsInteger(result) && SizeOf(operand.dtype()) == SizeOf(SumsFor(result))) {
    return Tensor(SumsFor(result), operand.layout(), operand.buffer());
  }
  return operand;
}

// Where each matrix of `operand` begins, once broadcast to `batch`.
Layout BatchLayout(const Tensor& operand, ShapeView batch) {
  Layout layout = operand.layout();
  layout.shape.resize(layout.rank() - 2);
  layout.strides.resize(layout.rank());
  layout.offset = 0;
  return layout.BroadcastTo(batch).Coalesced();
}

// Many matrices times the same one are one tall product, if their rows are
// evenly spaced.
void StackRows(Gemm& gemm) {
  auto& [a, b, c] = gemm.first;
  const int64_t count = gemm.count();
  if (count == 1 || gemm.b_batch.Unbroadcast().count() > 1 ||
      gemm.a_batch.rank() > 1) {
    return;
  }
  const int64_t gap = gemm.a_batch.strides[0];
  if (a.rows > 1 && gap != a.rows * a.row_stride) return;
  Matrix stacked = a;
  stacked.rows *= count;
  stacked.row_stride = gap / a.rows;
  if (IsComplex(c.dtype) && !BlasCanRead(stacked)) return;
  a = stacked;
  c.rows = a.rows;
  gemm.a_batch = gemm.b_batch = Layout::RowMajor({1});
}

// A product with few results has too few tiles for the threads. Cutting
// its inner dimension also keeps each run of additions short, and so accurate.
// The count does not depend on the threads, so neither does the rounding.
int64_t PartsFor(int64_t results, int64_t inner) {
  constexpr int64_t kMaxPartialResults = 1 << 20;
  constexpr int64_t kMinInner = 1 << 13;
  return std::max<int64_t>(
      1, std::min(
             {inner / kMinInner, kMaxPartialResults / results, int64_t{256}}));
}

// Whether the elements of a row lie closer together than those of a column.
bool LiesInRows(const Matrix& matrix) {
  if (matrix.rows == 1 || matrix.columns == 1) return matrix.rows == 1;
  return std::abs(matrix.column_stride) <= std::abs(matrix.row_stride);
}

// Whether a library's cost per call is negligible.
bool IsLarge(const Product& product) {
  return std::min(product.rows(), product.columns()) > kThin &&
         SaturatingMultiply(product.rows() * product.columns(),
                            product.inner()) >= (1 << 24);
}

bool IsZen5() {
#ifdef __x86_64__
  return __builtin_cpu_is("amdfam1ah");
#else
  return false;
#endif
}

// In f32 on two cores of a Zen 3 (AVX2), in ms:
//
//   rows x inner x columns   panels   oneDNN   OpenBLAS
//   2048 x 2048 x 2048          99      109       102
//   1024 x  128 x 1024        1.62     1.59      1.83
//     16 x 4096 x 4096         3.6      7.0       5.4
//   256 of 64 x 64 x 64       0.88               1.14
//
// So there oneDNN takes only shallow products, for which it generates a loop of
// just that inner dimension. With AVX-512, at 2048^3, it is behind OpenBLAS on
// Skylake (146 against 99) and Zen 4 (119 against 102), and ahead on Zen 5 (54
// against 59). Only it has the bf16 and 8-bit instructions.
bool SuitsDnnl(const Gemm& gemm) {
  const Product& product = gemm.first;
  if (gemm.parts > 1 || !IsLarge(product)) return false;
  return product.a.dtype != Dtype::kF32 || IsZen5() ||
         (product.inner() >= 64 && product.inner() <= 128);
}

// The panels' block sizes are tuned on AVX2, where they beat OpenBLAS in f64 as
// well (216 against 227 ms). Elsewhere its kernels for that CPU are preferred.
bool SuitsBlas(const Product& product) {
  const auto& [a, b, c] = product;
  return InstructionSet() != "AVX2" && IsLarge(product) && IsFloat(c.dtype) &&
         a.dtype == c.dtype && b.dtype == c.dtype && BlasCanRead(a) &&
         BlasCanRead(b) && BlasCanRead(c);
}

absl::Status Multiply(const Context& context, const Gemm& gemm,
                      const Buffer& a_buffer, const Buffer& b_buffer) {
  const auto& [a, b, c] = gemm.first;
  if (IsComplex(c.dtype)) return BlasGemm(context, gemm);

  if (IsTiny(gemm.first)) return TinyGemm(context, gemm);

  const int64_t narrow = std::min(c.rows, c.columns);
  // Oriented so that a is the larger operand.
  const bool turned = c.rows < c.columns;
  const Matrix large = turned ? b.Transposed() : a;
  if (narrow <= kMaxGemvVectors) {
    if (LiesInRows(large)) {
      return DotRows(context, turned ? gemm.Transposed() : gemm);
    }
    return CombineRows(context, turned ? gemm : gemm.Transposed());
  }
  if (SuitsDnnl(gemm)) {
    ABSL_ASSIGN_OR_RETURN(const bool done, DnnlGemm(context, gemm));
    if (done) return absl::OkStatus();
  }
  if (SuitsBlas(gemm.first)) return BlasGemm(context, gemm);
  // A large operand that lies along the inner dimension is best read in place,
  // as a; one that lies across it is best packed, as b. Turning the product
  // round for that makes the stores scalar, which a long inner dimension hides.
  if (narrow <= kThin && large.rows > kThin && a.columns >= 2 * narrow &&
      turned == LiesInRows(large)) {
    return BlockedGemm(context, gemm.Transposed(), a_buffer);
  }
  return BlockedGemm(context, gemm, b_buffer);
}

// The product of operands of rank 2 or more, in row-major order and `sum`.
absl::StatusOr<Tensor> Sums(const Context& context, const Tensor& a,
                            const Tensor& b, Dtype sum, int64_t count) {
  ABSL_ASSIGN_OR_RETURN(const Shape batch, BroadcastShapes(BatchOf(a.shape()),
                                                           BatchOf(b.shape())));
  const int64_t parts = PartsFor(count, a.shape().back());
  ABSL_ASSIGN_OR_RETURN(Tensor sums,
                        Tensor::Allocate(context, sum, {parts, count}));
  Gemm gemm{
      {MatrixOf(a), MatrixOf(b)}, BatchLayout(a, batch), BatchLayout(b, batch)};
  const int64_t columns = b.shape().back();
  gemm.first.c = {
      sums.mutable_data(), sum, gemm.first.a.rows, columns, columns, 1};
  StackRows(gemm);
  gemm.parts = parts;
  ABSL_RETURN_IF_ERROR(Multiply(context, gemm, *a.buffer(), *b.buffer()));
  if (parts == 1) return sums;
  return Reduce(context, Fold::kSum, std::move(sums), {0});
}

}  // namespace

absl::StatusOr<Shape> MatmulShape(ShapeView a, ShapeView b) {
  if (a.empty() || b.empty()) {
    return Error(Reason::kShapeMismatch, "each input needs at least one axis");
  }
  if (a.back() != b[b.size() - std::min<size_t>(b.size(), 2)]) {
    return Error(Reason::kShapeMismatch, "inner dimensions differ");
  }
  absl::StatusOr<Shape> shape = BroadcastShapes(BatchOf(a), BatchOf(b));
  if (!shape.ok()) {
    return Error(Reason::kShapeMismatch, "batch dimensions do not broadcast");
  }
  if (a.size() > 1) shape->push_back(a[a.size() - 2]);
  if (b.size() > 1) shape->push_back(b.back());
  return shape;
}

absl::StatusOr<Tensor> Matmul(const Context& context, Tensor a, Tensor b,
                              Dtype dtype) {
  ABSL_ASSIGN_OR_RETURN(const Shape shape, MatmulShape(a.shape(), b.shape()));
  ABSL_RETURN_IF_ERROR(Validate(shape));
  if (a.count() == 0 || b.count() == 0) {
    return Full(context, dtype, shape, Scalar(0));
  }
  if (a.rank() == 1) a = a.View(a.layout().Expanded(0));
  if (b.rank() == 1) b = b.View(b.layout().Expanded(1));
  ABSL_ASSIGN_OR_RETURN(a, Readable(context, std::move(a), dtype));
  ABSL_ASSIGN_OR_RETURN(b, Readable(context, std::move(b), dtype));

  const Dtype sum = SumsFor(dtype);
  ABSL_ASSIGN_OR_RETURN(const Tensor sums,
                        Sums(context, a, b, sum, CountOf(shape)));
  if (SizeOf(sum) == SizeOf(dtype)) {
    return Tensor(dtype, Layout::RowMajor(shape), sums.buffer());
  }
  return Evaluate(context, Cast(sums.View(Layout::RowMajor(shape)), dtype));
}

int64_t MatmulCost(ShapeView result, int64_t inner) {
  int64_t cost = SaturatingAdd(inner, 1);
  for (const int64_t extent : result) cost = SaturatingMultiply(cost, extent);
  return cost;
}

}  // namespace tensord::kernels
