#include "core/kernels/reduce/row_sums.h"

#include <algorithm>
#include <type_traits>

#include "core/kernels/simd/lookahead.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/reduce/row_sums.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/reduce/fold_vectors-inl.h"
#include "core/kernels/simd/widen-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

struct Sum {
  template <typename V>
  static HWY_INLINE V Of(V a, V b) {
    return hn::Add(a, b);
  }
};

template <typename From>
using TagFor = hn::ScalableTag<std::conditional_t<kIsHalf<From>, float, From>>;

template <typename From, bool kSquared>
void SumGroups(Stretch input, size_t count, void* output) {
  const TagFor<From> d;
  constexpr size_t kLanes = hn::MaxLanes(d);
  constexpr size_t kStep = kLanes * kLanes;
  static_assert(kLanes <= kLargestGroup);
  const auto* in = static_cast<const From*>(input.data);
  auto* out = static_cast<hn::TFromD<decltype(d)>*>(output);
  const auto sum = [&](const From* terms) HWY_ATTR {
    hn::StoreU(FoldVectors<Sum, kLanes>([&](size_t i) HWY_ATTR {
                 const auto term = LoadWide(d, terms + i * kLanes);
                 return kSquared ? hn::Mul(term, term) : term;
               }),
               d, out);
  };
  Lookout lookout(in, input.cold);
  HWY_UNROLL(1)
  for (; count >= kStep; count -= kStep, in += kStep, out += kLanes) {
    lookout.Reach(in + kStep);
    sum(in);
  }
  if (count == 0) return;
  lookout.Reach(in + count);
  From rest[kStep];
  std::fill_n(rest, kStep, From(-0.0F));
  std::copy_n(in, count, rest);
  sum(rest);
}

template <typename From, bool kSquared = false>
GroupSums SumsOf() {
  return {SumGroups<From, kSquared>, hn::MaxLanes(TagFor<From>())};
}

GroupSums FindSums(Dtype dtype, bool squared) {
  if (dtype == Dtype::kF16) return SumsOf<Float16>();
  if (dtype == Dtype::kBf16) return SumsOf<BFloat16>();
  if (dtype == Dtype::kF32)
    return squared ? SumsOf<float, true>() : SumsOf<float>();
  return squared ? SumsOf<double, true>() : SumsOf<double>();
}

void SumBytes(Stretch input, size_t rows, size_t length, void* output) {
  const hn::ScalableTag<uint8_t> d;
  const hn::Repartition<uint64_t, decltype(d)> wide;
  Lookout lookout(input.data, input.cold);
  for (size_t row = 0; row < rows; ++row) {
    const uint8_t* in = static_cast<const uint8_t*>(input.data) + row * length;
    auto totals = hn::Zero(wide);
    size_t at = 0;
    for (; at + hn::Lanes(d) <= length; at += hn::Lanes(d)) {
      lookout.Reach(in + at);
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

HWY_EXPORT(FindSums);
HWY_EXPORT(SumBytes);

GroupSums GroupSumsFor(Dtype dtype, bool squared) {
  return HWY_DYNAMIC_DISPATCH(FindSums)(dtype, squared);
}

void SumRowsOfBytes(Stretch input, size_t rows, size_t length, void* output) {
  HWY_DYNAMIC_DISPATCH(SumBytes)(input, rows, length, output);
}

}  // namespace tensord::kernels
#endif
