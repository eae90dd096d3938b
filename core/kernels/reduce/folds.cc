#include "core/kernels/reduce/folds.h"

#include <algorithm>
#include <limits>

#include "core/kernels/elementwise/formulas.h"
#include "core/kernels/simd/cpu.h"
#include "core/kernels/simd/prefetch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/reduce/folds.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/extremes-inl.h"
#include "core/kernels/simd/loops-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

template <Fold kFold, typename T>
HWY_INLINE bool Beats(T challenger, T best) {
  const bool beyond =
      kFold == Fold::kMin ? challenger < best : challenger > best;
  if constexpr (std::is_floating_point_v<T>) {
    return beyond || (std::isnan(challenger) && !std::isnan(best));
  } else {
    return beyond;
  }
}

// Sums and products of integers take only unsigned types, which wrap.
template <Fold kFold, typename T>
HWY_INLINE T FoldElements(T a, T b) {
  if constexpr (kFold == Fold::kSum) {
    return a + b;
  } else if constexpr (kFold != Fold::kProduct) {
    return Beats<kFold>(b, a) ? b : a;
  } else if constexpr (kIsComplex<T>) {
    return Multiply(a, b);
  } else if constexpr (std::is_integral_v<T>) {
    return uint64_t{a} * b;
  } else {
    return a * b;
  }
}

template <Fold kFold, typename V>
HWY_INLINE V FoldVectors(V a, V b) {
  if constexpr (kFold == Fold::kSum) {
    return hn::Add(a, b);
  } else if constexpr (kFold == Fold::kProduct) {
    return hn::Mul(a, b);
  } else if constexpr (kFold == Fold::kMin) {
    return Minimum(a, b);
  } else {
    return Maximum(a, b);
  }
}

// Folds a vector's halves together until one lane is left.
template <Fold kFold, typename D>
HWY_INLINE hn::TFromD<D> FoldLanes(D d, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(d) == 1) {
    return hn::GetLane(v);
  } else {
    const hn::Half<D> half;
    return FoldLanes<kFold>(half, FoldVectors<kFold>(hn::LowerHalf(half, v),
                                                     hn::UpperHalf(half, v)));
  }
}

// The two ways in which a fold reads the elements of a row.
struct AsTheyAre {
  template <typename T>
  static HWY_INLINE T Element(T element) {
    return element;
  }
  template <typename D>
  static HWY_INLINE hn::Vec<D> Load(D d, const hn::TFromD<D>* in) {
    return hn::LoadU(d, in);
  }
};

template <Fold kFold, typename T>
struct NanAsWorst {
  static constexpr T kWorst =
      (kFold == Fold::kMin ? 1 : -1) * std::numeric_limits<T>::infinity();

  static HWY_INLINE T Element(T element) {
    return std::isnan(element) ? kWorst : element;
  }
  template <typename D>
  static HWY_INLINE hn::Vec<D> Load(D d, const T* in) {
    const auto v = hn::LoadU(d, in);
    return hn::IfThenElse(hn::IsNaN(v), hn::Set(d, kWorst), v);
  }
};

template <Fold kFold, typename Reader = AsTheyAre, typename T>
HWY_INLINE T FoldOneByOne(T total, const T* in, size_t begin, size_t end) {
  HWY_UNROLL(1)
  for (size_t i = begin; i < end; ++i)
    total = FoldElements<kFold>(total, Reader::Element(in[i]));
  return total;
}

template <Fold kFold, typename Reader = AsTheyAre, typename T>
T FoldRow(const T* in, size_t length) {
  if constexpr (kIsComplex<T>) {
    if (length <= 16) return FoldOneByOne<kFold>(in[0], in, 1, length);
    const size_t half = length / 2;
    return FoldElements<kFold>(FoldRow<kFold>(in, half),
                               FoldRow<kFold>(in + half, length - half));
  } else {
    const hn::ScalableTag<T> d;
    const size_t lanes = hn::Lanes(d);
    if (length < lanes)
      return FoldOneByOne<kFold, Reader>(Reader::Element(in[0]), in, 1, length);
    auto total = Reader::Load(d, in);
    size_t at = lanes;
    // Four totals hide the instruction's latency, and shorten each run of
    // roundings.
    if (length >= 4 * lanes) {
      // Prefetching saves a fifth of the time there, and adds a third on Zen 4.
      const bool prefetch = IsSkylakeServer();
      if (prefetch) PrefetchAhead(in, 4 * lanes * sizeof(T));
      auto second = Reader::Load(d, in + lanes);
      auto third = Reader::Load(d, in + 2 * lanes);
      auto fourth = Reader::Load(d, in + 3 * lanes);
      HWY_UNROLL(1)
      for (at = 4 * lanes; at + 4 * lanes <= length; at += 4 * lanes) {
        if (prefetch) PrefetchAhead(in + at, 4 * lanes * sizeof(T));
        total = FoldVectors<kFold>(total, Reader::Load(d, in + at));
        second = FoldVectors<kFold>(second, Reader::Load(d, in + at + lanes));
        third = FoldVectors<kFold>(third, Reader::Load(d, in + at + 2 * lanes));
        fourth =
            FoldVectors<kFold>(fourth, Reader::Load(d, in + at + 3 * lanes));
      }
      total = FoldVectors<kFold>(FoldVectors<kFold>(total, second),
                                 FoldVectors<kFold>(third, fourth));
    }
    HWY_UNROLL(1)
    for (; at + lanes <= length; at += lanes) {
      total = FoldVectors<kFold>(total, Reader::Load(d, in + at));
    }
    return FoldOneByOne<kFold, Reader>(FoldLanes<kFold>(d, total), in, at,
                                       length);
  }
}

template <Fold kFold, typename T, typename Reader = AsTheyAre>
void Rows(const void* input, size_t rows, size_t length, void* output) {
  HWY_UNROLL(1)
  for (size_t row = 0; row < rows; ++row) {
    static_cast<T*>(output)[row] = FoldRow<kFold, Reader>(
        static_cast<const T*>(input) + row * length, length);
  }
}

template <Fold kFold, size_t kRows, typename T>
HWY_INLINE void ScanTogether(T* data, size_t length) {
  T totals[kRows];
  for (size_t row = 0; row < kRows; ++row) totals[row] = data[row * length];
  HWY_UNROLL(1)
  for (size_t i = 1; i < length; ++i) {
    HWY_UNROLL(4)
    for (size_t row = 0; row < kRows; ++row) {
      T& element = data[row * length + i];
      element = totals[row] = FoldElements<kFold>(totals[row], element);
    }
  }
}

// Each total waits for the one before it, so several rows take no longer than
// one.
template <Fold kFold, typename T>
void Scan(void* data, size_t rows, size_t length) {
  auto* next = static_cast<T*>(data);
  for (; rows >= 4; rows -= 4, next += 4 * length)
    ScanTogether<kFold, 4>(next, length);
  for (; rows > 0; --rows, next += length) ScanTogether<kFold, 1>(next, length);
}

template <Fold kFold, typename T>
int64_t Find(const void* input, size_t count, bool first, void* best) {
  const auto* in = static_cast<const T*>(input);
  const T extreme = FoldRow<kFold>(in, count);
  if (!first && !Beats<kFold>(extreme, *static_cast<T*>(best))) return -1;
  *static_cast<T*>(best) = extreme;
  const hn::ScalableTag<T> d;
  size_t at = 0;
  if (!std::isnan(extreme)) {
    for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
      const intptr_t lane = hn::FindFirstTrue(
          d, hn::Eq(hn::LoadU(d, in + at), hn::Set(d, extreme)));
      if (lane >= 0) return at + lane;
    }
  }
  while (Beats<kFold>(extreme, in[at])) ++at;
  return at;
}

template <Fold kFold, typename T>
void Challenge(const void* input, size_t count, int64_t position, void* best,
               int64_t* HWY_RESTRICT positions) {
  const T* HWY_RESTRICT in = static_cast<const T*>(input);
  T* HWY_RESTRICT held = static_cast<T*>(best);
  const hn::ScalableTag<T> d;
  for (size_t at = 0; at < count;) {
    const size_t end = std::min(at + hn::Lanes(d), count);
    // New extremes soon get rare, so most vectors are passed over whole.
    if (end - at == hn::Lanes(d)) {
      const auto a = hn::LoadU(d, in + at);
      const auto b = hn::LoadU(d, held + at);
      if (hn::AllTrue(d, kFold == Fold::kMin ? hn::Ge(a, b) : hn::Le(a, b)))
        at = end;
    }
    HWY_UNROLL(1)
    for (; at < end; ++at) {
      const bool beats = Beats<kFold>(in[at], held[at]);
      held[at] = beats ? in[at] : held[at];
      positions[at] = beats ? position : positions[at];
    }
  }
}

template <Fold kFold>
FoldLoops LoopsFor(Dtype dtype) {
  return VisitDtype(dtype, []<typename T>() HWY_ATTR -> FoldLoops {
    constexpr bool kExtreme = kFold == Fold::kMin || kFold == Fold::kMax;
    if constexpr (kIsHalf<T> ||
                  (kExtreme ? kIsComplex<T> : std::is_same_v<T, bool>)) {
      return {};
    } else if constexpr (kExtreme) {
      FoldLoops loops = {.rows = Rows<kFold, Lane<T>>,
                         .find = Find<kFold, Lane<T>>,
                         .challenge = Challenge<kFold, Lane<T>>};
      if constexpr (std::is_floating_point_v<T>)
        loops.rows_without_nan = Rows<kFold, T, NanAsWorst<kFold, T>>;
      return loops;
    } else if constexpr (std::is_integral_v<T>) {
      using Unsigned = std::make_unsigned_t<T>;
      return {.rows = Rows<kFold, Unsigned>, .scan = Scan<kFold, Unsigned>};
    } else {
      return {.rows = Rows<kFold, T>, .scan = Scan<kFold, T>};
    }
  });
}

FoldLoops FindLoops(Fold fold, Dtype dtype) {
  const auto with = [dtype](std::string_view function,
                            FoldLoops loops) HWY_ATTR {
    loops.combine = FindFunction(function)->LoopFor(dtype);
    return loops;
  };
  switch (fold) {
    case Fold::kSum:
      return with("add", LoopsFor<Fold::kSum>(dtype));
    case Fold::kProduct:
      return with("multiply", LoopsFor<Fold::kProduct>(dtype));
    case Fold::kMin:
      return with("minimum", LoopsFor<Fold::kMin>(dtype));
    case Fold::kMax:
      break;
  }
  return with("maximum", LoopsFor<Fold::kMax>(dtype));
}

void Count(const void* input, size_t rows, size_t length, void* output) {
  const hn::ScalableTag<uint8_t> d;
  const hn::Repartition<uint64_t, decltype(d)> wide;
  for (size_t row = 0; row < rows; ++row) {
    const uint8_t* in = static_cast<const uint8_t*>(input) + row * length;
    auto totals = hn::Zero(wide);
    size_t at = 0;
    for (; at + hn::Lanes(d) <= length; at += hn::Lanes(d)) {
      totals = hn::Add(totals, hn::SumsOf8(hn::LoadU(d, in + at)));
    }
    uint64_t total = hn::ReduceSum(wide, totals);
    for (; at < length; ++at) total += in[at];
    static_cast<uint64_t*>(output)[row] = total;
  }
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(FindLoops);
HWY_EXPORT(Count);

FoldLoops FoldLoopsFor(Fold fold, Dtype dtype) {
  return HWY_DYNAMIC_DISPATCH(FindLoops)(fold, dtype);
}

void CountRows(const void* input, size_t rows, size_t length, void* output) {
  HWY_DYNAMIC_DISPATCH(Count)(input, rows, length, output);
}

}  // namespace tensord::kernels
#endif
