#include "core/kernels/reduce/folds.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "core/kernels/reduce/fold_types.h"
#include "core/kernels/simd/lookahead.h"
#include "core/runtime/rounding.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/reduce/folds.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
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

// LookAhead, for a loop that reads `count` elements at a time.
template <typename T>
HWY_INLINE void LookAheadOf(const T* in, size_t at, size_t count) {
  if (at * sizeof(T) % kLookaheadStep == 0)
    LookAhead(in + at, count * sizeof(T));
}

// Holds a tile's folds while they shrink. Each round writes to the side that it
// does not read, and both have room for loops to overrun: what those compute
// past the end is never used.
template <typename F>
class Rounds {
 public:
  using T = F::Lane;

  T* Next() { return sides_[side_ ^= 1]; }

  // A copy of the input, past whose end a loop may read.
  const T* Padded(Stretch input, size_t count) {
    if (input.cold) LookAhead(input.data, count * sizeof(T));
    return static_cast<T*>(std::memcpy(Next(), input.data, count * sizeof(T)));
  }

  void Finish(size_t count, void* output) {
    const hn::ScalableTag<T> d;
    T* const results = sides_[side_];
    if constexpr (hwy::IsFloat<T>()) {
      HWY_UNROLL(1)
      for (size_t at = 0; at < count; at += hn::Lanes(d))
        hn::Store(WithOneNan(hn::Load(d, results + at)), d, results + at);
    }
    std::memcpy(output, results, count * sizeof(T));
  }

 private:
  HWY_ALIGN T sides_[2][F::kParts * kTile + 2 * HWY_MAX_BYTES / sizeof(T)];
  int side_ = 0;
};

// The folds of neighbouring lanes: those of `low`, then those of `high`.
template <typename F, typename V>
HWY_INLINE V FoldPairs(V low, V high) {
  const hn::DFromV<V> d;
  return F::Of(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
}

// In each lane, the fold of kGroup neighbours.
template <typename F, size_t kGroup, typename T>
HWY_INLINE auto FoldGroups(const T* in) {
  const hn::ScalableTag<T> d;
  if constexpr (kGroup == 1) {
    return hn::LoadU(d, in);
  } else {
    return FoldPairs<F>(
        FoldGroups<F, kGroup / 2>(in),
        FoldGroups<F, kGroup / 2>(in + kGroup / 2 * hn::Lanes(d)));
  }
}

template <typename F, size_t kGroup, typename T>
HWY_INLINE void Shrink(const T* in, bool cold, size_t count, T* out) {
  const hn::ScalableTag<T> d;
  HWY_UNROLL(1)
  for (size_t at = 0; at < count; at += kGroup * hn::Lanes(d)) {
    if (cold) LookAheadOf(in, at, kGroup * hn::Lanes(d));
    hn::Store(FoldGroups<F, kGroup>(in + at), d, out + at / kGroup);
  }
}

// Folds pairs in rows of an odd length, and pads the results with the identity.
// Returns their length.
template <typename F, typename T>
HWY_INLINE size_t ShrinkOddRows(const T* in, size_t rows, size_t length,
                                T* out) {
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
    HWY_UNROLL(1)
    for (size_t at = 0; at < whole; at += 2 * lanes)
      hn::StoreU(FoldGroups<F, 2>(in + at), d, out + at / 2);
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
HWY_INLINE void StackRows(const T* in, bool cold, size_t rows, size_t length,
                          T* out) {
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
      if (cold) LookAheadOf(in, at, kMostRuns * lanes);
      total = F::Of(total, FoldRuns<F>(kMostRuns, [&](size_t run) HWY_ATTR {
                      return hn::LoadU(d, in + at + run * lanes);
                    }));
    }
    if (cold) LookAheadOf(in, at, length - at);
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
  const T* in = static_cast<const T*>(input.data);
  Rounds<F> rounds;
  if (!F::kRounds && length > kLanes) {
    T* const out = rounds.Next();
    if constexpr (!F::kRounds) StackRows<F>(in, input.cold, rows, length, out);
    in = out;
    length = kLanes;
  } else if (length % 2 != 0 || rows * length % (2 * kLanes) != 0) {
    in = rounds.Padded(input, rows * length);
  }
  while (length > 1) {
    if (rows == 1 && length <= kLanes && std::has_single_bit(length)) {
      *static_cast<T*>(output) = FoldLanes<F>(in, length);
      return;
    }
    const bool cold = input.cold && in == input.data;
    T* const out = rounds.Next();
    if (F::kRounds && length % 8 == 0 && rows * length % (8 * kLanes) == 0) {
      if constexpr (F::kRounds) Shrink<F, 8>(in, cold, rows * length, out);
      length /= 8;
    } else if (length % 2 == 0) {
      Shrink<F, 2>(in, cold, rows * length, out);
      length /= 2;
    } else {
      length = ShrinkOddRows<F>(in, rows, length, out);
    }
    in = out;
  }
  rounds.Finish(rows, output);
}

// Folds each of `groups` groups of `runs` rows into one row. A row's last
// vector runs over into the next row, which is written later.
template <typename F, typename D, typename T>
HWY_INLINE void FoldNeighbours(D d, const T* in, bool cold, size_t groups,
                               size_t runs, size_t width, T* out) {
  HWY_UNROLL(1)
  for (; groups > 0; --groups, in += runs * width, out += width) {
    if (cold) LookAhead(in, runs * width * sizeof(T));
    size_t at = 0;
    HWY_UNROLL(1)
    do {
      hn::StoreU(FoldRuns<F>(runs,
                             [&](size_t run) HWY_ATTR {
                               return hn::LoadU(d, in + run * width + at);
                             }),
                 d, out + at);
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
  Rounds<F> rounds;
  if (height == 1 || width % hn::Lanes(d) != 0)
    in = rounds.Padded(input, planes * height * width);
  for (; height > 1; height = CeilDivide(height, kMostRuns)) {
    const bool cold = input.cold && in == input.data;
    T* const first = rounds.Next();
    T* out = first;
    const size_t rest = height % kMostRuns;
    // Without a rest, no group has rows of two planes.
    const size_t groups = height / kMostRuns * (rest == 0 ? planes : 1);
    HWY_UNROLL(1)
    for (size_t left = rest == 0 ? 1 : planes; left > 0; --left) {
      FoldNeighbours<F>(d, in, cold, groups, kMostRuns, width, out);
      in += groups * kMostRuns * width;
      out += groups * width;
      if (rest == 0) break;
      FoldNeighbours<F>(d, in, cold, 1, rest, width, out);
      in += rest * width;
      out += width;
    }
    in = first;
  }
  rounds.Finish(planes * width, output);
}

template <typename F>
void RowsAsColumns(Stretch input, size_t rows, size_t length, void* output) {
  Columns<F>(input, rows, length, 1, output);
}

template <typename F>
void Combine(const Stretch* inputs, size_t runs, size_t count, void* output) {
  using T = F::Lane;
  const T* in[kMostRuns] = {};
  for (size_t run = 0; run < runs; ++run)
    in[run] = static_cast<const T*>(inputs[run].data);
  count *= F::kParts;
  const bool cold = inputs[0].cold;
  size_t at = 0;
  const auto combine = [&](auto d) HWY_ATTR {
    HWY_UNROLL(1)
    for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
      const auto total = FoldRuns<F>(runs, [&](size_t run) HWY_ATTR {
        if (cold) LookAheadOf(in[run], at, hn::Lanes(d));
        return hn::LoadU(d, in[run] + at);
      });
      hn::StoreU(WithOneNan(total), d, static_cast<T*>(output) + at);
    }
  };
  combine(hn::ScalableTag<T>());
  combine(hn::CappedTag<T, F::kParts>());
}

template <Fold kFold>
FoldLoops LoopsFor(Dtype dtype) {
  return VisitDtype(dtype, []<typename T>() HWY_ATTR -> FoldLoops {
    if constexpr (!kHasFold<kFold, T>) {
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

void SumBytes(Stretch input, size_t rows, size_t length, void* output) {
  const hn::ScalableTag<uint8_t> d;
  const hn::Repartition<uint64_t, decltype(d)> wide;
  for (size_t row = 0; row < rows; ++row) {
    const uint8_t* in = static_cast<const uint8_t*>(input.data) + row * length;
    auto totals = hn::Zero(wide);
    size_t at = 0;
    for (; at + hn::Lanes(d) <= length; at += hn::Lanes(d)) {
      if (input.cold) LookAheadOf(in, at, hn::Lanes(d));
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
HWY_EXPORT(SumBytes);

FoldLoops FoldLoopsFor(Fold fold, Dtype dtype) {
  return HWY_DYNAMIC_DISPATCH(FindLoops)(fold, dtype);
}

void SumRowsOfBytes(Stretch input, size_t rows, size_t length, void* output) {
  HWY_DYNAMIC_DISPATCH(SumBytes)(input, rows, length, output);
}

}  // namespace tensord::kernels
#endif
