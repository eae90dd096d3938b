#include "core/kernels/matmul/matmul.h"

#include <algorithm>
#include <bit>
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
#include "core/kernels/matmul/dnnl_plan.h"
#include "core/kernels/matmul/gemm.h"
#include "core/kernels/matmul/gemv.h"
#include "core/kernels/matmul/packed_product.h"
#include "core/kernels/matmul/tiny_gemm.h"
#include "core/kernels/primitives/preference.h"
#include "core/kernels/primitives/underflow.h"
#include "core/kernels/reduce/reduce.h"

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

// Whether the elements of a row lie closer together than those of a column.
bool LiesInRows(const Matrix& matrix) {
  if (matrix.rows == 1 || matrix.columns == 1) return matrix.rows == 1;
  return std::abs(matrix.column_stride) <= std::abs(matrix.row_stride);
}

// A product with few results has too few tiles for the threads. Cutting
// its inner dimension also keeps each run of additions short, and so accurate.
// The count does not depend on the threads, so neither does the rounding.
int64_t PartsFor(const Matrix& a, const Matrix& b, int64_t results) {
  constexpr int64_t kMaxPartialResults = 1 << 20;
  constexpr int64_t kMinInner = 1 << 13;
  int64_t parts = a.columns / kMinInner;
  // Threads that share weighted sums by their columns would each read a short
  // piece of every row, which is half as fast as reading whole rows.
  const Matrix large = a.rows < b.columns ? b.Transposed() : a;
  if (std::min(a.rows, b.columns) <= kMaxGemvVectors && !LiesInRows(large)) {
    const auto pieces = std::bit_floor<uint64_t>(
        std::min(a.columns / 128, large.rows * large.columns >> 19));
    parts = std::max<int64_t>(parts, std::min<uint64_t>(pieces, 16));
  }
  return std::clamp<int64_t>(std::min(parts, kMaxPartialResults / results), 1,
                             256);
}

// A product with no more rows or columns than this is thin: it uses each
// element of its large operand too few times to repay packing it.
constexpr int64_t kThin = 128;

// Whether a library's cost per call is negligible.
bool IsLarge(const Product& product) {
  return std::min(product.rows(), product.columns()) > kThin &&
         product.multiplies() >= (1 << 24);
}

// Whether it overflows the L2 cache, so that fetching it takes the time.
bool IsStreamed(const Matrix& matrix) {
  return matrix.rows * matrix.columns >= (1 << 17);
}

bool BlasTakes(const Product& product) {
  const auto& [a, b, c] = product;
  return IsFloat(c.dtype) && a.dtype == c.dtype && b.dtype == c.dtype &&
         BlasCanRead(a) && BlasCanRead(b) && BlasCanRead(c);
}

// Whether b is a transposed, and half the results are cheaper to copy than to
// make. oneDNN has no such product.
bool SuitsSymmetric(const Gemm& gemm) {
  const Product& product = gemm.first;
  return product.b == product.a.Transposed() && gemm.a_batch == gemm.b_batch &&
         product.rows() >= 48 && product.inner() >= 64 &&
         product.multiplies() >= (1 << 23) && BlasTakes(product);
}

bool SuitsBlas(const Product& product) {
  const Dtype dtype = product.c.dtype;
  return IsLarge(product) && BlasTakes(product) &&
         !DnnlHas({dtype, dtype, dtype});
}

bool SuitsPacking(const Gemm& gemm) {
  const auto& [a, b, c] = gemm.first;
  // Even a slab of b spans the inner dimension.
  if (gemm.parts > 1 || a.columns > (1 << 15) ||
      !PackedProduct::Takes(a.dtype, b.dtype, c.dtype)) {
    return false;
  }
  if (gemm.count() > 1) return IsLarge(gemm.first) && IsStreamed(c);
  // A weight may come again. A b with dense columns is how a search matrix
  // lies.
  if (a.rows <= kThin) return IsStreamed(b) && b.dense_rows();
  return gemm.first.multiplies() >= 16 * kLeastToGenerate;
}

// Returns false if there is no room to.
absl::StatusOr<bool> TryPacking(const Context& context, const Gemm& gemm,
                                const Tensor& a, const Tensor& b) {
  const auto view = [](const Tensor& owner, const Matrix& matrix) {
    return owner.View(
        {{matrix.rows, matrix.columns},
         {matrix.row_stride, matrix.column_stride},
         (matrix.data - owner.buffer()->data()) / SizeOf(matrix.dtype)});
  };
  for (int64_t index = 0; index < gemm.count(); ++index) {
    const Product product = gemm.At(index);
    const absl::Status status = MultiplyPacked(context, view(a, product.a),
                                               view(b, product.b), product.c);
    if (HasReason(status, Reason::kMemoryLimit)) return false;
    ABSL_RETURN_IF_ERROR(status);
  }
  return true;
}

// Who runs a product whose operands are read where they lie. oneDNN prefetches
// nothing, is slow to transpose b, and takes some microseconds to start.
Provider ProviderFor(const Gemm& gemm) {
  const auto& [a, b, c] = gemm.first;
  const int64_t narrow = std::min(c.rows, c.columns);
  if (narrow == 1 && a.dtype == Dtype::kF32) {
    return PreferredToAvx2Code(Provider::kTensord);
  }
  const bool streams = narrow <= kMaxGemvVectors ||
                       (narrow <= kThin && (IsStreamed(a) || IsStreamed(b)));
  const bool small = gemm.count() == 1 && !IsLarge(gemm.first);
  const bool ahead = streams || small || !b.dense_rows();
  return Preferred(ahead ? Provider::kTensord : Provider::kOneDnn);
}

// Returns false if tensord's own kernels are to run.
absl::StatusOr<bool> TryDnnl(const Context& context, const Gemm& gemm,
                             const Tensor& a, const Tensor& b) {
  const Product& product = gemm.first;
  if (product.c.dtype != Dtype::kF32 ||
      ProviderFor(gemm) != Provider::kOneDnn ||
      SaturatingMultiply(gemm.count(), product.multiplies()) <
          kLeastToGenerate) {
    return false;
  }
  // Mixed dtypes are converted best on the way into a panel.
  if (a.dtype() != b.dtype() || !IsFloat(a.dtype())) return false;
  if (a.dtype() == Dtype::kBf16) {
    if (!DnnlHas({Dtype::kBf16, Dtype::kBf16, Dtype::kF32})) return false;
    const bool a_is_larger = a.count() > b.count();
    ABSL_ASSIGN_OR_RETURN(
        const bool inexact,
        MayUnderflow(context, a_is_larger ? b : a, a_is_larger ? a : b));
    if (inexact) return false;
  }
  return DnnlGemm(context, gemm);
}

// By tensord's own kernels, which take any real dtypes and any strides.
absl::Status MultiplyInPlace(const Context& context, const Gemm& gemm) {
  const auto& [a, b, c] = gemm.first;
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
  // A large operand that lies along the inner dimension is best read in place,
  // as a; one that lies across it is best packed, as b. Turning the product
  // round for that makes the stores scalar, which a long inner dimension hides.
  if (narrow <= kThin && large.rows > kThin && a.columns >= 2 * narrow &&
      turned == LiesInRows(large)) {
    return BlockedGemm(context, gemm.Transposed());
  }
  return BlockedGemm(context, gemm);
}

// docs/contributing/architecture.md has these choices as a table. `a` and `b`
// hold the operands.
absl::Status Multiply(const Context& context, const Gemm& gemm, const Tensor& a,
                      const Tensor& b) {
  const Product& product = gemm.first;
  if (IsTiny(product)) return TinyGemm(context, gemm);
  if (SuitsSymmetric(gemm)) return BlasSymmetric(context, gemm);
  if (IsComplex(product.c.dtype) || SuitsBlas(product)) {
    return BlasGemm(context, gemm);
  }
  if (std::min(product.rows(), product.columns()) > kMaxGemvVectors &&
      SuitsPacking(gemm)) {
    ABSL_ASSIGN_OR_RETURN(const bool done, TryPacking(context, gemm, a, b));
    if (done) return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const bool done, TryDnnl(context, gemm, a, b));
  return done ? absl::OkStatus() : MultiplyInPlace(context, gemm);
}

// The product of operands of rank 2 or more, in row-major order and `sum`.
absl::StatusOr<Tensor> Sums(const Context& context, const Tensor& a,
                            const Tensor& b, Dtype sum, int64_t count) {
  ABSL_ASSIGN_OR_RETURN(const Shape batch, BroadcastShapes(BatchOf(a.shape()),
                                                           BatchOf(b.shape())));
  const int64_t parts = PartsFor(MatrixOf(a), MatrixOf(b), count);
  ABSL_ASSIGN_OR_RETURN(Tensor sums,
                        Tensor::Allocate(context, sum, {parts, count}));
  Gemm gemm{
      {MatrixOf(a), MatrixOf(b)}, BatchLayout(a, batch), BatchLayout(b, batch)};
  const int64_t columns = b.shape().back();
  gemm.first.c = {
      sums.mutable_data(), sum, gemm.first.a.rows, columns, columns, 1};
  StackRows(gemm);
  gemm.parts = parts;
  ABSL_RETURN_IF_ERROR(Multiply(context, gemm, a, b));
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
