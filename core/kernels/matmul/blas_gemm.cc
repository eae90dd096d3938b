#include "core/kernels/matmul/blas_gemm.h"

#include <algorithm>
#include <cstdint>

#include "core/kernels/copy/move.h"
#include "core/kernels/linalg/openblas.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

bool ReadsAsIs(const Matrix& matrix) {
  return matrix.row_major() && matrix.leading() <= kMaxBlasSize;
}

CBLAS_TRANSPOSE FormOf(const Matrix& matrix) {
  return ReadsAsIs(matrix) ? CblasNoTrans : CblasTrans;
}

// The row-major matrix that BLAS is told of.
Matrix Stored(const Matrix& matrix) {
  return ReadsAsIs(matrix) ? matrix : matrix.Transposed();
}

template <typename T, typename Routine>
void Multiply(Routine gemm, const Tile& tile) {
  const auto& [a, b, c] = tile.product;
  const auto call = [&](auto alpha, auto beta) {
    gemm(CblasRowMajor, FormOf(a), FormOf(b), c.rows, c.columns, a.columns,
         alpha, a.as<T>(), Stored(a).leading(), b.as<T>(), Stored(b).leading(),
         beta, c.as<T>(), c.leading());
  };
  const T alpha = 1;
  const T beta = tile.inner > 0 ? 1 : 0;
  if constexpr (kIsComplex<T>) {
    call(&alpha, &beta);
  } else {
    call(alpha, beta);
  }
}

// Unlike gemm, gemv does not pack its matrix first.
template <typename T, typename Matrices, typename Vector>
void MultiplyComplex(Matrices gemm, Vector gemv, const Tile& tile) {
  const auto [a, b, c] =
      tile.product.columns() == 1 ? tile.product : tile.product.Transposed();
  if (c.columns > 1) return Multiply<T>(gemm, tile);
  const auto step = [](const Matrix& v) {
    return v.rows == 1 ? 1 : v.row_stride;
  };
  for (int64_t i = 0; tile.inner == 0 && i < c.rows; ++i) {
    c.as<T>()[i * c.row_stride] = 0;
  }
  const Matrix stored = Stored(a);
  const T one = 1;
  gemv(CblasRowMajor, FormOf(a), stored.rows, stored.columns, &one, a.data,
       stored.leading(), b.data, step(b), &one, c.data, step(c));
}

// Of a tile's rows and columns.
constexpr int64_t kMostSide = 1024;

// A call cannot be stopped, so a large tile goes through the inner dimension in
// steps as short as OpenBLAS's own.
Tiling WithInner(const Gemm& gemm, int64_t rows, int64_t columns) {
  const int64_t most =
      std::clamp<int64_t>((1 << 28) / (rows * columns), 256, 1024);
  return {rows, columns, EvenPiece(gemm.first.inner(), most)};
}

// Every call packs its operands anew, so tiles are as few and as square as the
// threads and prompt cancellation allow.
Tiling TilingFor(const Gemm& gemm, int threads) {
  constexpr int64_t kLeast = 64;
  const Product& first = gemm.first;
  int64_t down = CeilDivide(first.rows(), kMostSide);
  int64_t across = CeilDivide(first.columns(), kMostSide);
  const auto unevenly_shared = [&] {
    const int64_t tiles = gemm.count() * down * across;
    return tiles % threads != 0 && tiles < 4 * threads;
  };
  while (unevenly_shared()) {
    const int64_t rows = first.rows() / down;
    const int64_t columns = first.columns() / across;
    if (std::max(rows, columns) < 2 * kLeast) break;
    ++(rows >= columns ? down : across);
  }
  return WithInner(gemm, CeilDivide(first.rows(), down),
                   CeilDivide(first.columns(), across));
}

// Computes what a tile has on and above the diagonal.
template <typename T, typename Matrices, typename Symmetric>
void MultiplyUpper(Matrices gemm, Symmetric syrk, const Tile& tile) {
  if (tile.row < tile.column) return Multiply<T>(gemm, tile);
  if (tile.row > tile.column) return;
  const auto& [a, b, c] = tile.product;
  syrk(CblasRowMajor, CblasUpper, FormOf(a), c.rows, a.columns, 1, a.as<T>(),
       Stored(a).leading(), tile.inner > 0 ? 1 : 0, c.as<T>(), c.leading());
}

// A tile on the diagonal is half the work of another, so n x n tiles are n^2
// such halves.
Tiling SquareTilingFor(const Gemm& gemm, int threads) {
  const int64_t side = gemm.first.rows();
  int64_t pieces = CeilDivide(side, kMostSide);
  const auto unevenly_shared = [&] {
    const int64_t halves = gemm.count() * pieces * pieces;
    return halves % (pieces == 1 ? threads : 2 * threads) != 0 &&
           halves < 8 * threads;
  };
  while (unevenly_shared() && side / pieces >= 96) ++pieces;
  const int64_t piece = RoundUp(CeilDivide(side, pieces), 8);
  return WithInner(gemm, piece, piece);
}

// Fills `width` columns of `c` below the diagonal, from those rows above it.
template <typename T>
void MirrorStrip(const Matrix& c, int64_t first, int64_t width) {
  T* const corner = c.Block(first, first, width, width).as<T>();
  for (int64_t i = 1; i < width; ++i) {
    for (int64_t j = 0; j < i; ++j) {
      corner[i * c.row_stride + j] = corner[j * c.row_stride + i];
    }
  }
  const int64_t below = c.rows - first - width;
  if (below == 0) return;
  Transpose(sizeof(T), c.Block(first, first + width, width, below).data,
            c.row_stride, c.Block(first + width, first, below, width).data,
            c.row_stride, below, width);
}

absl::Status Mirror(const Context& context, const Gemm& gemm) {
  constexpr int64_t kStrip = 32;
  const int64_t side = gemm.first.rows();
  const int64_t strips = CeilDivide(side, kStrip);
  return context.ParallelFor(
      {gemm.count() * strips, side * kStrip},
      [&](int, int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          const Matrix c = gemm.At(index / strips).c;
          const int64_t first = index % strips * kStrip;
          VisitComputeDtype(c.dtype, [&]<typename T>() {
            MirrorStrip<T>(c, first, std::min(kStrip, side - first));
          });
        }
      });
}

}  // namespace

bool BlasCanRead(const Matrix& matrix) {
  return ReadsAsIs(matrix) || ReadsAsIs(matrix.Transposed());
}

absl::Status BlasGemm(const Context& context, const Gemm& gemm) {
  const Product& first = gemm.first;
  if (!BlasCanRead(first.a) || !BlasCanRead(first.b) || !ReadsAsIs(first.c)) {
    return LimitExceeded("BLAS row length", kMaxBlasSize,
                         std::max(first.inner(), first.columns()));
  }
  const Tiling tiling = TilingFor(gemm, context.pool().threads());
  context.Explain("matmul: OpenBLAS ", OpenBlasKernels(), " tiles");
  return ForEachTile(context, gemm, tiling, [](const Tile& tile) {
    switch (tile.product.c.dtype) {
      case Dtype::kF32:
        return Multiply<float>(cblas_sgemm, tile);
      case Dtype::kF64:
        return Multiply<double>(cblas_dgemm, tile);
      case Dtype::kC64:
        return MultiplyComplex<Complex64>(cblas_cgemm, cblas_cgemv, tile);
      default:
        return MultiplyComplex<Complex128>(cblas_zgemm, cblas_zgemv, tile);
    }
  });
}

absl::Status BlasSymmetric(const Context& context, const Gemm& gemm) {
  const Tiling tiling = SquareTilingFor(gemm, context.pool().threads());
  context.Explain("matmul: OpenBLAS ", OpenBlasKernels(), " symmetric tiles");
  ABSL_RETURN_IF_ERROR(ForEachTile(context, gemm, tiling, [](const Tile& tile) {
    if (tile.product.c.dtype == Dtype::kF32) {
      return MultiplyUpper<float>(cblas_sgemm, cblas_ssyrk, tile);
    }
    MultiplyUpper<double>(cblas_dgemm, cblas_dsyrk, tile);
  }));
  return Mirror(context, gemm);
}

}  // namespace tensord::kernels
