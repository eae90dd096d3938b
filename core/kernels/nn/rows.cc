#include "core/kernels/nn/rows.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/kernels/reduce/conditioning.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/nn/rows.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

template <typename T>
constexpr T kLowest = -std::numeric_limits<T>::infinity();

template <typename T>
T* RowOf(const Matrix& matrix, int64_t row) {
  return matrix.as<T>() + row * matrix.row_stride;
}

// The sum of term(place) over a row. Two running sums halve the wait for each
// addition.
template <typename T, typename Term>
HWY_INLINE T SumOf(int64_t length, Term term) {
  const hn::ScalableTag<T> d;
  auto older = hn::Zero(d);
  auto newer = hn::Zero(d);
  ForEachPlace<T>(length, [&](auto place) HWY_ATTR {
    const auto sum = hn::Add(older, place.Or(term(place), hn::Zero(d)));
    older = newer;
    newer = sum;
  });
  return hn::ReduceSum(d, hn::Add(older, newer));
}

// Likewise the largest. It may miss a NaN, whose exponential then spreads.
template <typename T, typename Term>
HWY_INLINE T HighestOf(int64_t length, Term term) {
  const hn::ScalableTag<T> d;
  auto highest = hn::Set(d, kLowest<T>);
  ForEachPlace<T>(length, [&](auto place) HWY_ATTR {
    highest = hn::Max(place.Or(term(place), highest), highest);
  });
  return hn::ReduceMax(d, highest);
}

// Writes exp(from - shift), unless `to` is null, and returns the sum.
template <typename T>
HWY_INLINE T Exponentiate(const T* from, T shift, int64_t length, T* to) {
  const auto shifts = hn::Set(hn::ScalableTag<T>(), shift);
  return SumOf<T>(length, [&](auto place) HWY_ATTR {
    const auto power =
        ExpOfNegative(hn::Sub(place.Or(place.Load(from), shifts), shifts));
    if (to != nullptr) place.Store(power, to);
    return power;
  });
}

template <typename T>
HWY_INLINE void Scale(T* row, int64_t length, T factor) {
  const auto factors = hn::Set(hn::ScalableTag<T>(), factor);
  ForEachPlace<T>(length, [&](auto place) HWY_ATTR {
    place.Store(hn::Mul(place.Load(row), factors), row);
  });
}

template <typename T>
void SoftmaxAs(const Matrix from, const Matrix to, bool logarithm) {
  const hn::ScalableTag<T> d;
  const int64_t length = from.columns;
  for (int64_t i = 0; i < from.rows; ++i) {
    const T* const x = RowOf<T>(from, i);
    T* const y = RowOf<T>(to, i);
    const T highest = HighestOf<T>(
        length, [&](auto place) HWY_ATTR { return place.Load(x); });
    const T total = Exponentiate(x, highest, length, logarithm ? nullptr : y);
    if (!logarithm) {
      Scale(y, length, 1 / total);
      continue;
    }
    const auto log = hn::Set(d, std::log(total));
    ForEachPlace<T>(length, [&](auto place) HWY_ATTR {
      place.Store(hn::Sub(hn::Sub(place.Load(x), hn::Set(d, highest)), log), y);
    });
  }
}

template <typename T>
struct RowMoments {
  T mean = 0;
  T variance = 0;
};

template <typename T>
HWY_INLINE RowMoments<T> MomentsOfRow(const T* x, int64_t length,
                                      bool centred) {
  RowMoments<T> moments;
  const auto deviation = [&](auto place) HWY_ATTR {
    return hn::Sub(place.Load(x), hn::Set(hn::ScalableTag<T>(), moments.mean));
  };
  if (centred) moments.mean = SumOf<T>(length, deviation) / length;
  const T squares = SumOf<T>(length, [&](auto place) HWY_ATTR {
    return hn::Mul(deviation(place), deviation(place));
  });
  moments.variance = squares / length;
  return moments;
}

// Writes `x` to `y` in a unit in which its squares are in range, and returns
// that unit.
template <typename T>
HWY_NOINLINE T Rescale(const T* x, int64_t length, T* y) {
  const T unit = UnitForSquares(HighestOf<T>(
      length, [&](auto place) HWY_ATTR { return hn::Abs(place.Load(x)); }));
  for (int64_t j = 0; j < length; ++j) y[j] = x[j] / unit;
  return unit;
}

// Takes the same care as moments.h, with the result's row for scratch.
template <typename T>
void NormalizeAs(const Matrix from, const Matrix to, const RowNorm norm) {
  const hn::ScalableTag<T> d;
  const int64_t length = from.columns;
  const auto* const weight = reinterpret_cast<const T*>(norm.weight);
  const auto* const bias = reinterpret_cast<const T*>(norm.bias);
  for (int64_t i = 0; i < from.rows; ++i) {
    const T* x = RowOf<T>(from, i);
    T* const y = RowOf<T>(to, i);
    RowMoments<T> moments = MomentsOfRow(x, length, norm.centred);
    const auto eps = static_cast<T>(norm.eps);
    T unit = 1;
    if (HWY_UNLIKELY(!InRange(moments.variance + eps))) {
      unit = Rescale(std::exchange(x, y), length, y);
      moments = MomentsOfRow(y, length, norm.centred);
    }
    if (HWY_UNLIKELY(Cancels(moments.mean, moments.variance,
                             kMostOffsetForDeviations))) {
      ForEachPlace<T>(length, [&](auto place) HWY_ATTR {
        place.Store(hn::Sub(place.Load(x), hn::Set(d, moments.mean)), y);
      });
      x = y;
      moments = MomentsOfRow(y, length, norm.centred);
    }
    // Zeros are the same in any unit, but eps could vanish in a large one.
    const double wide_eps =
        unit == 1 || moments.variance == 0 ? norm.eps : norm.eps / unit / unit;
    const auto scale =
        hn::Set(d, static_cast<T>(1 / std::sqrt(moments.variance + wide_eps)));
    const auto mean = hn::Set(d, moments.mean);
    ForEachPlace<T>(length, [&](auto place) HWY_ATTR {
      place.Store(hn::MulAdd(hn::Mul(hn::Sub(place.Load(x), mean), scale),
                             place.Load(weight), place.Load(bias)),
                  y);
    });
  }
}

// The masked score. That of an excluded key is -inf whatever it was.
template <typename V>
HWY_INLINE V Masked(V score, V mask) {
  const auto lowest = hn::Set(hn::DFromV<V>(), kLowest<hn::TFromV<V>>);
  return hn::IfThenElse(hn::Eq(mask, lowest), lowest, hn::Add(score, mask));
}

template <typename T>
void ExponentiateAs(const ScoreBlock block) {
  const auto scale = hn::Set(hn::ScalableTag<T>(), static_cast<T>(block.scale));
  const int64_t columns = block.scores.columns;
  for (int64_t i = 0; i < block.scores.rows; ++i) {
    T* const scores = RowOf<T>(block.scores, i);
    const T* const mask = block.mask.data ? RowOf<T>(block.mask, i) : nullptr;
    const int64_t length = std::clamp<int64_t>(block.visible + i, 0, columns);
    std::fill(scores + length, scores + columns, T{0});

    const auto before = static_cast<T>(block.highest[i]);
    const T highest =
        std::max(before, HighestOf<T>(length, [&](auto place) HWY_ATTR {
                   auto score = hn::Mul(place.Load(scores), scale);
                   if (mask != nullptr) score = Masked(score, place.Load(mask));
                   place.Store(score, scores);
                   return score;
                 }));
    if (before != highest && before != kLowest<T>) {
      const T shrink = std::exp(before - highest);
      Scale(RowOf<T>(block.sums, i), block.sums.columns, shrink);
      block.totals[i] *= shrink;
    }
    block.highest[i] = highest;
    block.totals[i] += Exponentiate(
        scores, highest == kLowest<T> ? T{0} : highest, length, scores);
  }
}

void Softmax(const Matrix& from, const Matrix& to, bool logarithm) {
  VisitComputeDtype(from.dtype,
                    [&]<typename T>() { SoftmaxAs<T>(from, to, logarithm); });
}

void Normalize(const Matrix& from, const Matrix& to, const RowNorm& norm) {
  VisitComputeDtype(from.dtype,
                    [&]<typename T>() { NormalizeAs<T>(from, to, norm); });
}

void Scores(const ScoreBlock& block) {
  VisitComputeDtype(block.scores.dtype,
                    [&]<typename T>() { ExponentiateAs<T>(block); });
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(Softmax);
HWY_EXPORT(Normalize);
HWY_EXPORT(Scores);

void SoftmaxRows(const Matrix& from, const Matrix& to, bool logarithm) {
  HWY_DYNAMIC_DISPATCH(Softmax)(from, to, logarithm);
}

void NormalizeRows(const Matrix& from, const Matrix& to, const RowNorm& norm) {
  HWY_DYNAMIC_DISPATCH(Normalize)(from, to, norm);
}

void ExponentiateScores(const ScoreBlock& block) {
  HWY_DYNAMIC_DISPATCH(Scores)(block);
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
