#include "core/kernels/linalg/multiply_add.h"

#include <algorithm>
#include <cstdint>
#include <memory>

#include "core/kernels/linalg/pieces.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

struct TileShape {
  int64_t height;
  int64_t width;
};

// Each call of gemm packs its operands anew, so tiles are large and square. A
// product that is worth a second thread has two, and more while they stay so.
TileShape TileShapeFor(int64_t m, int64_t n, int64_t k) {
  constexpr int64_t kLongest = 1024;
  constexpr int64_t kWorthAThread = 1 << 20;
  TileShape tile{m, n};
  for (int64_t tiles = 1;; tiles *= 2) {
    int64_t& longer = tile.height > tile.width ? tile.height : tile.width;
    const int64_t least = tiles == 1 ? 64 : tiles < 16 ? 640 : kLongest;
    if (longer <= least || (longer <= kLongest &&
                            tile.height * tile.width * k < 2 * kWorthAThread)) {
      return tile;
    }
    longer = RoundUp(CeilDivide(longer, 2), 8);
  }
}

template <typename T>
absl::Status MultiplyTiles(const Context& context, int64_t m, int64_t n,
                           int64_t k, T alpha, Factor<T> a, Factor<T> b, T beta,
                           T* c, int64_t leading) {
  const auto gemm =
      RoutineFor<T>(cblas_sgemm, cblas_dgemm, cblas_cgemm, cblas_zgemm);
  const auto [height, width] = TileShapeFor(m, n, k);
  // So that a call takes 10 ms or so, at most.
  const int64_t deepest = std::clamp<int64_t>(
      (kIsComplex<T> ? 1 << 26 : 1 << 28) / (height * width), 256, 1 << 16);
  const int64_t inner = CeilDivide(k, CeilDivide(k, deepest));
  const int64_t down = CeilDivide(m, height);
  const Work work{down * CeilDivide(n, width),
                  CeilDivide(height * width, 8) * k};
  return context.ParallelFor(work, [&](int, int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t i = tile % down * height;
      const int64_t j = tile / down * width;
      for (int64_t p = 0; p < k; p += inner) {
        if (p > 0 && !context.CheckCancelled().ok()) return;
        const T kept = p == 0 ? beta : T{1};
        gemm(CblasColMajor, a.form, b.form, std::min(height, m - i),
             std::min(width, n - j), std::min(inner, k - p), BlasScalar(alpha),
             a.At(i, p), a.leading, b.At(p, j), b.leading, BlasScalar(kept),
             c + i + j * leading, leading);
      }
    }
  });
}

}  // namespace

template <typename T>
absl::Status MultiplyAdd(const Context& context, int64_t m, int64_t n,
                         int64_t k, T alpha, Factor<T> a, Factor<T> b, T beta,
                         T* c, int64_t leading) {
  constexpr int64_t kSmallResult = 128 * 128;
  constexpr int64_t kShortestPart = 4096;
  constexpr int64_t kMostParts = 16;
  if (m == 0 || n == 0) return absl::OkStatus();
  if (m * n > kSmallResult || k <= kShortestPart) {
    return MultiplyTiles(context, m, n, k, alpha, a, b, beta, c, leading);
  }

  // A tall matrix's inner products give too few tiles, so their sums are cut.
  const int64_t length =
      PieceLength(k, std::max(kShortestPart, CeilDivide(k, kMostParts)));
  const int64_t parts = CeilDivide(k, length);
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                        context.Allocate((parts - 1) * m * n * sizeof(T)));
  T* const sums = scratch->as<T>();
  ABSL_RETURN_IF_ERROR(
      ForEachStrip(context, k, length, m * n / 8 + m + n, [&](Strip part) {
        const Factor<T> left{a.At(0, part.first), a.leading, a.form};
        const Factor<T> right{b.At(part.first, 0), b.leading, b.form};
        const bool first = part.first == 0;
        return MultiplyTiles(
            context, m, n, part.count, alpha, left, right, first ? beta : T{0},
            first ? c : sums + (part.first / length - 1) * m * n,
            first ? leading : m);
      }));
  for (int64_t j = 0; j < (parts - 1) * n; ++j) {
    T* const column = c + j % n * leading;
    for (int64_t i = 0; i < m; ++i) column[i] += sums[j * m + i];
  }
  return absl::OkStatus();
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define TENSORD_INSTANTIATE(T)                                                 \
  template absl::Status MultiplyAdd(const Context&, int64_t, int64_t, int64_t, \
                                    T, Factor<T>, Factor<T>, T, T*, int64_t);
// NOLINTEND(bugprone-macro-parentheses)
TENSORD_INSTANTIATE(float)
TENSORD_INSTANTIATE(double)
TENSORD_INSTANTIATE(Complex64)
TENSORD_INSTANTIATE(Complex128)

}  // namespace tensord::kernels
