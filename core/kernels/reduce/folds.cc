#include "core/kernels/reduce/folds.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "core/kernels/reduce/fold_types.h"
#include "core/kernels/simd/lookahead.h"
#include "core/runtime/rounding.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/reduce/folds.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/reduce/fold_vectors-inl.h"
#include "core/kernels/simd/complexes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

// A fold of lanes of type T, of which an element has kLanesEach.
template <Fold kFold, typename T, size_t kLanesEach = 1>
struct Folder {
  using Lane = T;
  static constexpr size_t kParts = kLanesEach;
  static constexpr bool kRounds = hwy::IsFloat<T>() && !IsExtreme(kFold);

  static constexpr T kIdentity = NeutralElement<kFold, T>();

  template <typename V>
  static HWY_INLINE V Of(V a, V b) {
    if constexpr (kFold == Fold::kSum) {
      return hn::Add(a, b);
    } else if constexpr (kFold == Fold::kProduct && kParts == 2) {
      return ComplexProduct(a, b);
    } else if constexpr (kFold == Fold::kProduct) {
      return hn::Mul(a, b);
    } else if constexpr (!hwy::IsFloat<T>()) {
      return kFold == Fold::kMin ? hn::Min(a, b) : hn::Max(a, b);
    } else {
      // Of two zeros, or beside a NaN, x86 gives the second operand.
      const V extreme = kFold == Fold::kMin
                            ? hn::Or(hn::Min(a, b), hn::Min(b, a))
                            : hn::And(hn::Max(a, b), hn::Max(b, a));
      return hn::Or(extreme,
                    hn::VecFromMask(hn::DFromV<V>(), hn::IsEitherNaN(a, b)));
    }
  }
};

template <typename V>
HWY_INLINE V WithOneNan(V v) {
  using T = hn::TFromV<V>;
  if constexpr (hwy::IsFloat<T>()) {
    const V nan = hn::Set(hn::DFromV<V>(), std::numeric_limits<T>::quiet_NaN());
    return hn::IfThenElse(hn::IsNaN(v), nan, v);
  } else {
    return v;
  }
}

// Copies what `change` makes of each vector. For a few kilobytes memcpy uses
// `rep movsb`, which is far slower on Zen 3.
template <typename T, typename Change>
HWY_INLINE void CopyElements(const T* in, size_t count, T* out, Change change) {
  size_t at = 0;
  const auto copy = [&](auto d) HWY_ATTR {
    HWY_UNROLL(1)
    for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
      hn::StoreU(change(hn::LoadU(d, in + at)), d, out + at);
      asm("");  // Or the compiler makes a memcpy of it.
    }
  };
  copy(hn::ScalableTag<T>());
  copy(hn::CappedTag<T, 1>());
}

// Holds a tile's folds while they shrink. Each round writes to the side that it
// does not read, and both have room for loops to overrun: what those compute
// past the end is never used.
template <typename F>
class Rounds {
 public:
  using T = F::Lane;

  T* Next() { return sides_[side_ ^= 1]; }

  // The input, or a copy of it, such that a loop may read past its end. Much
  // more follows an input that is cold.
  const T* Padded(Stretch input, size_t count) {
    static_assert(kSlack * sizeof(T) <= kLeastAhead);
    const T* const in = static_cast<const T*>(input.data);
    if (input.cold) return in;
    T* const copy = Next();
    CopyElements(in, count, copy, [](auto v) HWY_ATTR { return v; });
    return copy;
  }

 private:
  static constexpr size_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  static constexpr size_t kSlack = (F::kRounds ? kLanes + 1 : 3) * kLanes;

  HWY_ALIGN T sides_[2][F::kParts * kTile + kSlack];
  int side_ = 0;
};

template <typename T>
HWY_INLINE void Finish(const T* results, size_t count, void* output) {
  CopyElements(results, count, static_cast<T*>(output),
               [](auto v) HWY_ATTR { return WithOneNan(v); });
}

// The folds of neighbouring lanes: those of `low`, then those of `high`.
template <typename F, typename V>
HWY_INLINE V FoldPairs(V low, V high) {
  const hn::DFromV<V> d;
  return F::Of(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
}

// Folds each kGroup neighbours: 2, 3, or a vector of floats.
template <typename F, size_t kGroup, typename T>
HWY_INLINE void Shrink(const T* in, Lookout& lookout, size_t count, T* out) {
  const hn::ScalableTag<T> d;
  HWY_UNROLL(1)
  for (const T* const end = in + count; in < end; out += hn::Lanes(d)) {
    const T* const group = std::exchange(in, in + kGroup * hn::Lanes(d));
    lookout.Reach(in);
    if constexpr (kGroup == 2) {
      hn::StoreU(
          FoldPairs<F>(hn::LoadU(d, group), hn::LoadU(d, group + hn::Lanes(d))),
          d, out);
    } else if constexpr (kGroup == 3) {
      hn::Vec<decltype(d)> first, second, third;
      hn::LoadInterleaved3(d, group, first, second, third);
      hn::Store(F::Of(F::Of(first, second), third), d, out);
    } else {
      hn::Store(FoldVectors<F, kGroup>([&](size_t i) HWY_ATTR {
                  return hn::LoadU(d, group + i * hn::Lanes(d));
                }),
                d, out);
    }
  }
}

// Folds pairs in rows of an odd length, and pads the results with the identity.
// Returns their length.
template <typename F, typename T>
HWY_INLINE size_t ShrinkOddRows(const T* in, Lookout& lookout, size_t rows,
                                size_t length, T* out) {
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  const size_t half = length / 2 + 1;
  const size_t padded =
      std::min<size_t>(std::bit_ceil(half), RoundUp(half, lanes));
  const size_t rest = length % (2 * lanes);
  const size_t whole = length - rest;
  const auto in_low = hn::FirstN(d, rest);
  const auto in_high = hn::FirstN(d, rest - std::min(rest, lanes));
  const auto identity = hn::Set(d, F::kIdentity);
  HWY_UNROLL(1)
  for (; rows > 0; --rows, in += length, out += padded) {
    Shrink<F, 2>(in, lookout, whole, out);
    lookout.Reach(in + length);
    const auto low = hn::LoadU(d, in + whole);
    const auto high = hn::LoadU(d, in + whole + lanes);
    hn::StoreU(FoldPairs<F>(hn::IfThenElse(in_low, low, identity),
                            hn::IfThenElse(in_high, high, identity)),
               d, out + whole / 2);
  }
  return padded;
}

// The fold of load(0) to load(runs - 1), lane by lane.
template <typename F, typename Load>
HWY_INLINE auto FoldRuns(size_t runs, Load load) {
  auto total = load(0);
  if (runs > 1) total = F::Of(total, load(1));
  if (runs > 2) {
    total = F::Of(total, runs > 3 ? F::Of(load(2), load(3)) : load(2));
  }
  return total;
}

// Folds each row, which is longer than a vector, into one vector. That is not
// the order of pairs, but needs no shuffles.
template <typename F, typename T>
HWY_INLINE void StackRows(const T* in, Lookout& lookout, size_t rows,
                          size_t length, T* out) {
  static_assert(!F::kRounds);
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  const size_t whole = (length - 1) / lanes * lanes;
  const auto repeated = hn::FirstN(d, whole + lanes - length);
  HWY_UNROLL(1)
  for (; rows > 0; --rows, in += length, out += lanes) {
    auto total = hn::IfThenElse(repeated, hn::Set(d, F::kIdentity),
                                hn::LoadU(d, in + length - lanes));
    size_t at = 0;
    HWY_UNROLL(1)
    for (; at + kMostRuns * lanes <= whole; at += kMostRuns * lanes) {
      lookout.Reach(in + at + kMostRuns * lanes);
      total = F::Of(total, FoldRuns<F>(kMostRuns, [&](size_t run) HWY_ATTR {
                      return hn::LoadU(d, in + at + run * lanes);
                    }));
    }
    lookout.Reach(in + length);
    HWY_UNROLL(1)
    for (; at < whole; at += lanes) total = F::Of(total, hn::LoadU(d, in + at));
    hn::Store(total, d, out);
  }
}

// The fold of one vector's first `count` lanes, which is a power of two.
template <typename F, typename T>
HWY_INLINE T FoldLanes(const T* in, size_t count) {
  auto total = hn::LoadU(hn::ScalableTag<T>(), in);
  HWY_UNROLL(1)
  for (; count > 1; count /= 2) total = FoldPairs<F>(total, total);
  return hn::GetLane(WithOneNan(total));
}

template <typename F>
void Rows(Stretch input, size_t rows, size_t length, void* output) {
  using T = F::Lane;
  constexpr size_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  // The elements that the widest of the loops below takes at a time.
  constexpr size_t kStep = (F::kRounds ? kLanes : 2) * kLanes;
  const T* in = static_cast<const T*>(input.data);
  Lookout lookout(in, input.cold);
  Rounds<F> rounds;
  const bool stacks = !F::kRounds && length > kLanes;
  if (!stacks && (length % 2 != 0 || rows * length % kStep != 0))
    in = rounds.Padded(input, rows * length);
  for (; length > 1; lookout = Lookout(nullptr, false)) {
    if (rows == 1 && length <= kLanes && std::has_single_bit(length)) {
      *static_cast<T*>(output) = FoldLanes<F>(in, length);
      return;
    }
    const size_t count = rows * length;
    T* const out = rounds.Next();
    if (!F::kRounds && length > kLanes) {
      if constexpr (!F::kRounds) StackRows<F>(in, lookout, rows, length, out);
      length = kLanes;
    } else if (F::kRounds && length % kLanes == 0 && 4 * count > kStep) {
      if constexpr (F::kRounds) Shrink<F, kLanes>(in, lookout, count, out);
      length /= kLanes;
    } else if (length % 2 == 0) {
      Shrink<F, 2>(in, lookout, count, out);
      length /= 2;
    } else if (length == 3) {
      Shrink<F, 3>(in, lookout, count, out);
      length = 1;
    } else {
      length = ShrinkOddRows<F>(in, lookout, rows, length, out);
    }
    in = out;
  }
  Finish(in, rows, output);
}

// The fold of kRows rows' vectors.
template <typename F, size_t kRows, typename D, typename T>
HWY_INLINE auto FoldColumn(D d, const T* in, size_t width) {
  if constexpr (kRows == 1) {
    return hn::LoadU(d, in);
  } else {
    return F::Of(FoldColumn<F, kRows / 2>(d, in, width),
                 FoldColumn<F, kRows / 2>(d, in + kRows / 2 * width, width));
  }
}

// Folds each of `groups` groups of `rows` rows into one row, by fold(a vector's
// place in the group's first row), and moves `in` and `out` past them. A row's
// last vector runs over into the next row, which is written later.
template <typename D, typename T, typename Column>
HWY_INLINE void FoldNeighbours(D d, const T*& in, Lookout& lookout,
                               size_t groups, size_t rows, size_t width,
                               T*& out, Column fold) {
  HWY_UNROLL(1)
  for (; groups > 0; --groups, in += rows * width, out += width) {
    lookout.Reach(in + rows * width);
    size_t at = 0;
    HWY_UNROLL(1)
    do {
      hn::StoreU(fold(in + at), d, out + at);
      at += hn::Lanes(d);
    } while (at < width);
  }
}

template <typename F>
void Columns(Stretch input, size_t planes, size_t height, size_t width,
             void* output) {
  using T = F::Lane;
  // With a wider vector, every load of a narrow row would straddle two lines.
  const hn::CappedTag<T, 32 / sizeof(T)> d;
  width *= F::kParts;
  const T* in = static_cast<const T*>(input.data);
  Lookout lookout(in, input.cold);
  Rounds<F> rounds;
  if (width % hn::Lanes(d) != 0)
    in = rounds.Padded(input, planes * height * width);
  for (; height > 1; lookout = Lookout(nullptr, false)) {
    T* const first = rounds.Next();
    T* out = first;
    if (height % 8 == 0) {
      height /= 8;
      FoldNeighbours(d, in, lookout, planes * height, 8, width, out,
                     [&](const T* top)
                         HWY_ATTR { return FoldColumn<F, 8>(d, top, width); });
    } else {
      HWY_UNROLL(1)
      for (size_t plane = 0; plane < planes; ++plane) {
        HWY_UNROLL(1)
        for (size_t row = 0; row < height; row += kMostRuns) {
          const size_t runs = std::min<size_t>(kMostRuns, height - row);
          FoldNeighbours(d, in, lookout, 1, runs, width, out,
                         [&](const T* top) HWY_ATTR {
                           return FoldRuns<F>(runs, [&](size_t run) HWY_ATTR {
                             return hn::LoadU(d, top + run * width);
                           });
                         });
        }
      }
      height = CeilDivide(height, kMostRuns);
    }
    in = first;
  }
  Finish(in, planes * width, output);
}

template <typename F>
void RowsAsColumns(Stretch input, size_t rows, size_t length, void* output) {
  Columns<F>(input, rows, length, 1, output);
}

template <typename F>
void Combine(const Stretch* inputs, size_t runs, size_t count, void* output) {
  using T = F::Lane;
  const T* in[kMostRuns];
  for (size_t run = 0; run < kMostRuns; ++run)
    in[run] = static_cast<const T*>(inputs[std::min(run, runs - 1)].data);
  count *= F::kParts;
  size_t at = 0;
  // Where the runs are next looked ahead of.
  size_t due = inputs[0].cold ? 0 : count;
  const auto combine = [&](auto d) HWY_ATTR {
    HWY_UNROLL(1)
    for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
      if (at >= due) {
        HWY_UNROLL(1)
        for (size_t run = 0; run < runs; ++run)
          LookAhead(static_cast<const T*>(inputs[run].data) + at,
                    kLookaheadStep);
        due += kLookaheadStep / sizeof(T);
      }
      const auto total = FoldRuns<F>(runs, [&](size_t run) HWY_ATTR {
        return hn::LoadU(d, in[run] + at);
      });
      hn::StoreU(WithOneNan(total), d, static_cast<T*>(output) + at);
    }
  };
  // A last vector that overlaps the one before is faster than single lanes.
  const hn::ScalableTag<T> d;
  HWY_UNROLL(1)
  while (count >= hn::Lanes(d) && at < count) {
    at = std::min(at, count - hn::Lanes(d));
    combine(d);
  }
  combine(hn::CappedTag<T, F::kParts>());
}

template <Fold kFold>
FoldLoops LoopsFor(Dtype dtype) {
  return VisitDtype(dtype, []<typename T>() HWY_ATTR -> FoldLoops {
    if constexpr (!HasFold<kFold, T>()) {
      return {};
    } else if constexpr (kIsComplex<T>) {
      using F = Folder<kFold, typename T::value_type, 2>;
      return {RowsAsColumns<F>, Columns<F>, Combine<F>};
    } else {
      using F = Folder<kFold, FoldedAs<kFold, T>>;
      return {Rows<F>, Columns<F>, Combine<F>};
    }
  });
}

FoldLoops FindLoops(Fold fold, Dtype dtype) {
  return VisitFold(
      fold, [dtype]<Fold kFold>() HWY_ATTR { return LoopsFor<kFold>(dtype); });
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(FindLoops);

FoldLoops FoldLoopsFor(Fold fold, Dtype dtype) {
  return HWY_DYNAMIC_DISPATCH(FindLoops)(fold, dtype);
}

}  // namespace tensord::kernels
#endif
