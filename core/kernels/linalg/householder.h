// QR by Householder's reflections, with nearly all the work in matrix products.
//
// LAPACK's own routines factor each panel by matrix-vector products on one
// thread, which for a tall matrix is all of the work. These take the same
// arguments and store the same things. T is one of LAPACK's four types.

#ifndef TENSORD_CORE_KERNELS_LINALG_HOUSEHOLDER_H_
#define TENSORD_CORE_KERNELS_LINALG_HOUSEHOLDER_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "core/kernels/linalg/interception.h"
#include "core/kernels/linalg/multiply_add.h"
#include "core/kernels/linalg/openblas.h"
#include "core/kernels/linalg/pieces.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {

// Up to so many columns are left to LAPACK.
inline constexpr int64_t kFewReflections = 8;

// The product of the reflections of one panel is I - V T V^H, with T upper
// triangular. Here V is written out, with its ones and the zeros above them.
template <typename T>
class BlockReflections {
 public:
  // For the `count` columns of `vectors`, which have `rows` each.
  static absl::StatusOr<BlockReflections> Make(const Context& context,
                                               int64_t rows, int64_t count,
                                               const T* vectors,
                                               int64_t leading, const T* tau) {
    BlockReflections blocks(context, rows, count, vectors, leading, tau);
    ABSL_ASSIGN_OR_RETURN(blocks.triangles_,
                          context.Allocate(blocks.width_ * count * sizeof(T)));
    return blocks;
  }

  int64_t width() const { return width_; }

  // Works out T for some adjacent reflections of one panel.
  absl::Status Join(Strip block) const {
    T* const t = TriangleOf(block);
    const T* const v = VectorsOf(block);
    ABSL_RETURN_IF_ERROR(MultiplyAdd<T>(
        *context_, block.count, block.count, rows_ - block.first, 1,
        {v, leading_, kAdjoint<T>}, {v, leading_}, 0, t, width_));
    for (int64_t j = 0; j < block.count; ++j) {
      T* const column = t + j * width_;
      const T tau = tau_[block.first + j];
      for (int64_t p = 0; p < j; ++p) {
        const T weight = -tau * std::exchange(column[p], T{0});
        for (int64_t i = 0; i <= p; ++i)
          column[i] += t[i + p * width_] * weight;
      }
      column[j] = tau;
      std::fill(column + j + 1, column + block.count, T{0});
    }
    return absl::OkStatus();
  }

  // Multiplies the `columns` of `c` by a joined block, in this `form`. From row
  // `zeros` on, they hold zeros.
  absl::Status Reflect(Strip block, CBLAS_TRANSPOSE form, T* c, int64_t leading,
                       Strip columns, int64_t zeros) const {
    const int64_t k = block.count;
    const int64_t n = columns.count;
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                          context_->Allocate(2 * k * n * sizeof(T)));
    T* const overlaps = scratch->as<T>();
    T* const weights = overlaps + k * n;
    const T* const v = VectorsOf(block);
    c += block.first + columns.first * leading;
    ABSL_RETURN_IF_ERROR(MultiplyAdd<T>(*context_, k, n, zeros - block.first, 1,
                                        {v, leading_, kAdjoint<T>},
                                        {c, leading}, 0, overlaps, k));
    ABSL_RETURN_IF_ERROR(MultiplyAdd<T>(*context_, k, n, k, 1,
                                        {TriangleOf(block), width_, form},
                                        {overlaps, k}, 0, weights, k));
    return MultiplyAdd<T>(*context_, rows_ - block.first, n, k, -1,
                          {v, leading_}, {weights, k}, 1, c, leading);
  }

 private:
  BlockReflections(const Context& context, int64_t rows, int64_t count,
                   const T* vectors, int64_t leading, const T* tau)
      : context_(&context),
        rows_(rows),
        width_(std::min<int64_t>(Panels::WidthFor(count), 128)),
        vectors_(vectors),
        leading_(leading),
        tau_(tau) {}

  const T* VectorsOf(Strip block) const {
    return vectors_ + block.first * (leading_ + 1);
  }
  T* TriangleOf(Strip block) const {
    return triangles_->as<T>() + block.first * width_ + block.first % width_;
  }

  const Context* context_;
  int64_t rows_;
  int64_t width_;
  const T* vectors_;
  int64_t leading_;
  const T* tau_;
  std::shared_ptr<Buffer> triangles_;
};

// As geqrf.
template <typename T>
absl::Status FactorQr(const Context& context, int64_t m, int64_t n, T* a,
                      int64_t leading, T* tau) {
  const int64_t k = std::min(m, n);
  ABSL_ASSIGN_OR_RETURN(const auto blocks, BlockReflections<T>::Make(
                                               context, m, k, a, leading, tau));
  const int64_t width = blocks.width();
  // Until the end, each panel's part of R changes places with V's ones and
  // zeros, which are kept here.
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> tops,
                        context.Allocate(width * k * sizeof(T)));
  const auto exchange_top = [&](int64_t j) {
    T* const top = tops->as<T>() + j * width;
    std::swap_ranges(top, top + j % width + 1,
                     a + j * (leading + 1) - j % width);
  };
  for (int64_t j = 0; j < k; ++j) {
    *std::fill_n(tops->as<T>() + j * width, j % width, T{0}) = 1;
  }

  const auto update = [&](Strip block, Strip later) {
    return blocks.Reflect(block, kAdjoint<T>, a, leading, later, m);
  };
  const auto factor_few = [&](Strip block) {
    T work[kFewReflections];
    RoutineFor<T>(LAPACKE_sgeqr2_work, LAPACKE_dgeqr2_work, LAPACKE_cgeqr2_work,
                  LAPACKE_zgeqr2_work)(
        LAPACK_COL_MAJOR, m - block.first, block.count,
        a + block.first * (leading + 1), leading, tau + block.first, work);
    for (int64_t j = block.first; j < block.end(); ++j) exchange_top(j);
    return absl::OkStatus();
  };
  // Joins the block too if later columns need it.
  const auto factor = [&](auto& self, Strip block,
                          bool needed) -> absl::Status {
    if (block.count <= kFewReflections) {
      ABSL_RETURN_IF_ERROR(
          Interruptibly(context, [&] { return factor_few(block); }));
    } else {
      const Strip left{block.first, RoundUp(block.count / 2, kFewReflections)};
      const Strip right{left.end(), block.count - left.count};
      ABSL_RETURN_IF_ERROR(self(self, left, true));
      ABSL_RETURN_IF_ERROR(update(left, right));
      ABSL_RETURN_IF_ERROR(self(self, right, false));
    }
    return needed ? blocks.Join(block) : absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(FactorByPanels(
      context, {m, n, k, width},
      [&](Strip panel) { return factor(factor, panel, panel.end() < n); },
      update));
  for (int64_t j = 0; j < k; ++j) exchange_top(j);
  return absl::OkStatus();
}

// As orgqr: turns the `k` reflections in `a` into the first `n` columns of Q.
template <typename T>
absl::Status ExpandQ(const Context& context, int64_t m, int64_t n, int64_t k,
                     T* a, int64_t leading, const T* tau) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> vectors,
                        context.Allocate(m * k * sizeof(T)));
  ABSL_RETURN_IF_ERROR(ForEachStrip(context, n, 1, 2 * m, [&](Strip one) {
    const int64_t j = one.first;
    T* const column = a + j * leading;
    if (j < k) {
      T* const diagonal = std::fill_n(vectors->as<T>() + j * m, j, T{0});
      std::copy(column + j, column + m, diagonal);
      *diagonal = 1;
    }
    std::fill_n(column, m, T{0});
    column[j] = 1;
    return absl::OkStatus();
  }));
  ABSL_ASSIGN_OR_RETURN(
      const auto blocks,
      BlockReflections<T>::Make(context, m, k, vectors->as<T>(), m, tau));
  const int64_t width = blocks.width();
  ABSL_RETURN_IF_ERROR(
      ForEachStrip(context, k, width, m * width / 8,
                   [&](Strip panel) { return blocks.Join(panel); }));

  // A strip of Q needs only the panels up to its own, last first. The last
  // strips need the most, so they begin.
  const int64_t length = 2 * width;
  const int64_t strips = CeilDivide(n, length);
  return ForEachStrip(
      context, strips, 1, m * k / 8 * length, [&](Strip index) -> absl::Status {
        const int64_t begin = (strips - 1 - index.first) * length;
        const int64_t end = std::min(begin + length, n);
        int64_t zeros = end;
        for (int64_t j = (std::min(end, k) - 1) / width * width; j >= 0;
             j -= width) {
          const int64_t first = std::max(begin, j);
          ABSL_RETURN_IF_ERROR(blocks.Reflect(
              {j, std::min(width, k - j)}, CblasNoTrans, a, leading,
              {first, end - first}, std::exchange(zeros, m)));
        }
        return absl::OkStatus();
      });
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_HOUSEHOLDER_H_
