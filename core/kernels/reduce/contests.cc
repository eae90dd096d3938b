#include "core/kernels/reduce/contests.h"

#include <algorithm>
#include <bit>
#include <cmath>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/reduce/contests.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/loops-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

template <Fold kFold, typename T>
HWY_INLINE bool Beats(T challenger, T best) {
  const bool beyond =
      kFold == Fold::kMin ? challenger < best : challenger > best;
  return beyond || (std::isnan(challenger) && !std::isnan(best));
}

template <Fold kFold, typename V>
HWY_INLINE auto LanesThatBeat(V challenger, V best) {
  const auto beyond =
      kFold == Fold::kMin ? hn::Lt(challenger, best) : hn::Gt(challenger, best);
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::Or(beyond, hn::AndNot(hn::IsNaN(best), hn::IsNaN(challenger)));
  } else {
    return beyond;
  }
}

// A bit for each lane that has the extreme. That is NaN if any element is.
template <typename T>
HWY_INLINE uint64_t Matches(const T* in, T extreme) {
  const hn::ScalableTag<T> d;
  const auto elements = hn::LoadU(d, in);
  auto matches = hn::Eq(elements, hn::Set(d, extreme));
  if constexpr (hwy::IsFloat<T>())
    matches = hn::Or(matches, hn::IsNaN(elements));
  return hn::BitsFromMask(d, matches);
}

// Takes `span` elements at a time, since a branch on each vector would often be
// mispredicted. Those may run into the next row, but not past `end`.
template <typename T>
HWY_INLINE int64_t FirstMatch(const T* row, const T* end, T extreme,
                              int64_t span) {
  const T* in = row;
  for (; end - in >= span; in += span) {
    uint64_t matches = 0;
    HWY_UNROLL(1)
    for (int64_t at = 0; at < span; at += hn::Lanes(hn::ScalableTag<T>()))
      matches |= Matches(in + at, extreme) << at;
    if (matches != 0) return in - row + std::countr_zero(matches);
  }
  while (*in != extreme && !std::isnan(*in)) ++in;
  return in - row;
}

template <typename T>
void Locate(const void* input, size_t rows, size_t length, const void* extremes,
            int64_t* positions) {
  const T* const in = static_cast<const T*>(input);
  const int64_t span = hwy::RoundUpTo(std::min<size_t>(length, 64),
                                      hn::Lanes(hn::ScalableTag<T>()));
  for (size_t row = 0; row < rows; ++row) {
    positions[row] = FirstMatch(in + row * length, in + rows * length,
                                static_cast<const T*>(extremes)[row], span);
  }
}

template <Fold kFold, typename T>
void Play(const void* input, size_t rows, size_t width, size_t round,
          void* best, void* won) {
  using Round = hwy::MakeUnsigned<T>;
  const T* const in = static_cast<const T*>(input);
  T* const bests = static_cast<T*>(best);
  Round* const wins = static_cast<Round*>(won);
  size_t at = 0;
  const auto play = [&](auto d) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(d)> du;
    const auto first = hn::Set(du, static_cast<Round>(round));
    HWY_UNROLL(1)
    for (; at + hn::Lanes(d) <= width; at += hn::Lanes(d)) {
      auto held = hn::LoadU(d, (round == 0 ? in : bests) + at);
      auto since = round == 0 ? first : hn::LoadU(du, wins + at);
      auto now = first;
      HWY_UNROLL(1)
      for (size_t row = 0; row < rows; ++row) {
        const auto challenger = hn::LoadU(d, in + row * width + at);
        const auto beats = LanesThatBeat<kFold>(challenger, held);
        held = hn::IfThenElse(beats, challenger, held);
        since = hn::IfThenElse(hn::RebindMask(du, beats), now, since);
        now = hn::Add(now, hn::Set(du, 1));
      }
      hn::StoreU(held, d, bests + at);
      hn::StoreU(since, du, wins + at);
    }
  };
  play(hn::ScalableTag<T>());
  play(hn::CappedTag<T, 1>());
}

template <Fold kFold, typename T>
void Decide(const void* best, const void* won, size_t height, size_t width,
            int64_t top, void* output, int64_t* positions) {
  const T* const bests = static_cast<const T*>(best);
  const auto* const wins = static_cast<const hwy::MakeUnsigned<T>*>(won);
  T* const extremes = static_cast<T*>(output);
  std::copy_n(bests, width, extremes);
  HWY_UNROLL(1)
  for (size_t column = 0; column < width; ++column)
    positions[column] = top + wins[column] * height;
  for (size_t row = 1; row < height; ++row) {
    HWY_UNROLL(1)
    for (size_t column = 0; column < width; ++column) {
      const T rival = bests[row * width + column];
      const int64_t position = top + wins[row * width + column] * height + row;
      if (position < positions[column]
              ? !Beats<kFold>(extremes[column], rival)
              : Beats<kFold>(rival, extremes[column])) {
        extremes[column] = rival;
        positions[column] = position;
      }
    }
  }
}

ContestLoops FindLoops(Fold fold, Dtype dtype) {
  return VisitDtype(dtype, [fold]<typename Element>() HWY_ATTR -> ContestLoops {
    using T = Lane<Element>;
    if constexpr (kIsHalf<T> || kIsComplex<T>) {
      return {};
    } else if (fold == Fold::kMin) {
      return {Locate<T>, Play<Fold::kMin, T>, Decide<Fold::kMin, T>};
    } else {
      return {Locate<T>, Play<Fold::kMax, T>, Decide<Fold::kMax, T>};
    }
  });
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(FindLoops);

ContestLoops ContestLoopsFor(Fold fold, Dtype dtype) {
  return HWY_DYNAMIC_DISPATCH(FindLoops)(fold, dtype);
}

}  // namespace tensord::kernels
#endif
