#include "core/kernels/nn/taps.h"

#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>

#include "core/kernels/matmul/gemm.h"
#include "hwy/cache_control.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/nn/taps.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/nn/wide-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

// The lines that are read side by side: few enough for the hardware to prefetch
// them all, and for one cache set to hold them.
constexpr int64_t kTapsAtOnce = 4;

template <typename T>
constexpr T kLowest = -std::numeric_limits<T>::infinity();

// Calls visit(first, count) for each few of the taps. The count
// is a constant, so that loops over it unroll.
template <typename Visit>
HWY_INLINE void ForEachFew(int64_t taps, Visit visit) {
  int64_t first = 0;
  for (; taps - first >= kTapsAtOnce; first += kTapsAtOnce) {
    visit(first, std::integral_constant<int, kTapsAtOnce>());
  }
  if (taps - first == 3) visit(first, std::integral_constant<int, 3>());
  if (taps - first == 2) visit(first, std::integral_constant<int, 2>());
  if (taps - first == 1) visit(first, std::integral_constant<int, 1>());
}

// In these, the taps of the first element lie `gap` apart from `from` on.

template <typename T>
HWY_INLINE void TakeMaxima(const T* from, int64_t gap, int64_t taps,
                           int64_t count, T* to) {
  ForEachFew(taps, [&](int64_t first, auto few) HWY_ATTR {
    const T* const lines = from + first * gap;
    const T* const so_far = first == 0 ? from : to;
    ForEachPlace<T>(count, [&](auto place) HWY_ATTR {
      auto highest = place.Load(so_far);
      for (int i = 0; i < few; ++i) {
        const auto x = place.Load(lines + i * gap);
        highest = hn::IfThenElse(hn::Or(hn::Gt(x, highest), hn::IsNaN(x)), x,
                                 highest);
      }
      place.Store(highest, to);
    });
  });
}

// The error of multiplying by the reciprocal is lost in rounding to f32.
template <typename T>
HWY_INLINE Wide Divide(Wide sum, Wide divisor, Wide reciprocal) {
  return std::is_same_v<T, float> ? hn::Mul(sum, reciprocal)
                                  : hn::Div(sum, divisor);
}

template <typename T>
HWY_INLINE void TakeSums(const T* from, int64_t gap, const Taps taps,
                         int64_t count, T* to) {
  std::array<double, kRun> sums;
  const Wide divisor = hn::Set(WideTag(), taps.divisor);
  const Wide reciprocal = hn::Set(WideTag(), 1 / taps.divisor);
  ForEachFew(taps.count, [&](int64_t first, auto few) HWY_ATTR {
    const T* const lines = from + first * gap;
    Wide weights[kTapsAtOnce];
    for (int i = 0; i < few; ++i) {
      weights[i] = hn::Set(WideTag(), taps.WeightOf(first + i));
    }
    ForEachPlace<double>(count, [&](auto place) HWY_ATTR {
      for (int i = 0; i < few; ++i)
        hwy::Prefetch(lines + i * gap + place.at + kRun);
      Wide sum = hn::Mul(weights[0], LoadWide(place, lines));
      if (first > 0) sum = hn::Add(place.Load(sums.data()), sum);
      for (int i = 1; i < few; ++i) {
        sum =
            hn::Add(sum, hn::Mul(weights[i], LoadWide(place, lines + i * gap)));
      }
      if (first + few < taps.count) return place.Store(sum, sums.data());
      StoreWide(place, Divide<T>(sum, divisor, reciprocal), to);
    });
  });
}

// The commonest mean needs no f64 to be rounded once.
template <typename T>
HWY_INLINE void TakeMidpoints(const T* from, int64_t gap, int64_t count,
                              T* to) {
  const auto half = hn::Set(hn::ScalableTag<T>(), T{0.5});
  ForEachPlace<T>(count, [&](auto place) HWY_ATTR {
    const auto a = place.Load(from);
    const auto b = place.Load(from + gap);
    const auto sum = hn::Add(a, b);
    place.Store(
        hn::IfThenElse(hn::IsInf(sum), hn::MulAdd(a, half, hn::Mul(b, half)),
                       hn::Mul(sum, half)),
        to);
  });
}

// For lines of one element.

template <typename T>
HWY_INLINE T Maximum(const T* from, const Taps& taps) {
  T highest = kLowest<T>;
  ForEachFew(taps.count, [&](int64_t first, auto few) HWY_ATTR {
    for (int i = 0; i < few; ++i) {
      const T x = from[(first + i) * taps.step];
      highest = HWY_UNLIKELY(std::isnan(x)) ? x : std::max(highest, x);
    }
  });
  return highest;
}

template <typename T>
HWY_INLINE T Sum(const T* from, const Taps& taps) {
  if (taps.count == 0) return 0 / taps.divisor;
  double sum = -0.0;
  ForEachFew(taps.count - 1, [&](int64_t first, auto few) HWY_ATTR {
    for (int i = 0; i < few; ++i) {
      sum += taps.weight * from[(first + i) * taps.step];
    }
  });
  sum += taps.last_weight * from[(taps.count - 1) * taps.step];
  if (taps.divisor == 1) return sum;
  return std::is_same_v<T, float> ? sum * (1 / taps.divisor)
                                  : sum / taps.divisor;
}

// Calls visit(first, taps, to) for each line, with where its taps begin.
template <typename T, typename Visit>
HWY_INLINE void ForEachLine(const TapLines& lines, const T* from, int64_t begin,
                            int64_t end, T* to, Visit visit) {
  from += begin / lines.after * lines.before * lines.inner;
  int64_t position = begin % lines.after;
  for (int64_t left = end - begin; left > 0; position = 0) {
    const int64_t stop = std::min(lines.after, position + left);
    left -= stop - position;
    for (; position < stop; ++position, to += lines.inner) {
      const Taps& taps = lines.taps[position];
      visit(from + taps.first * lines.inner, taps, to);
    }
    from += lines.before * lines.inner;
  }
}

template <typename T>
void CombineAs(const TapLines lines, const T* from, int64_t begin, int64_t end,
               int64_t columns, T* result) {
  const auto for_each = [&](auto visit) HWY_ATTR {
    ForEachLine(lines, from, begin, end, result, visit);
  };
  if (lines.inner == 1 && lines.maximum) {
    return for_each([](const T* first, const Taps& taps, T* to)
                        HWY_ATTR { *to = Maximum(first, taps); });
  }
  if (lines.inner == 1) {
    return for_each([](const T* first, const Taps& taps, T* to)
                        HWY_ATTR { *to = Sum(first, taps); });
  }
  for_each([&](const T* first, const Taps& taps, T* to) HWY_ATTR {
    if (taps.count == 0) {
      std::fill_n(to, columns, lines.maximum ? kLowest<T> : Sum(first, taps));
      return;
    }
    const int64_t gap = taps.step * lines.inner;
    if (!lines.maximum && taps.count <= 2 && taps.IsMean()) {
      // One tap is its own midpoint.
      return TakeMidpoints(first, (taps.count - 1) * gap, columns, to);
    }
    for (int64_t j = 0; j < columns; j += kRun) {
      const int64_t count = std::min(kRun, columns - j);
      if (lines.maximum) {
        TakeMaxima(first + j, gap, taps.count, count, to + j);
      } else {
        TakeSums(first + j, gap, taps, count, to + j);
      }
    }
  });
}

void Combine(const TapLines& lines, const std::byte* from, int64_t begin,
             int64_t end, int64_t columns, std::byte* to) {
  VisitComputeDtype(lines.dtype, [&]<typename T>() {
    CombineAs(lines, reinterpret_cast<const T*>(from), begin, end, columns,
              reinterpret_cast<T*>(to));
  });
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(Combine);

void CombineTaps(const TapLines& lines, const std::byte* from, int64_t begin,
                 int64_t end, int64_t columns, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(Combine)(lines, from, begin, end, columns, to);
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
