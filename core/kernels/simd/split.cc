#include "core/kernels/simd/split.h"

#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/simd/split.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Item>
int SplitVectors(const Item* from, int count, Item pivot, Item* to) {
  const hn::ScalableTag<Item> d;
  const int lanes = hn::Lanes(d);
  int below = 0;
  int i = 0;
  // Each end gets a whole vector, so the gap between them must hold two.
  for (; i + 2 * lanes <= count; i += lanes) {
    const auto items = hn::LoadU(d, from + i);
    const auto low = hn::Lt(items, hn::Set(d, pivot));
    Item* const back = to + below + count - i - lanes;
    hn::StoreU(hn::Compress(items, low), d, to + below);
    hn::StoreU(hn::Reverse(d, hn::CompressNot(items, low)), d, back);
    below += hn::CountTrue(d, low);
  }
  return below + tensord::SplitAt<Item>(from + i, count - i, pivot, to + below);
}

int Split32(const int32_t* from, int count, int32_t pivot, int32_t* to) {
  return SplitVectors(from, count, pivot, to);
}

int Split64(const int64_t* from, int count, int64_t pivot, int64_t* to) {
  return SplitVectors(from, count, pivot, to);
}

}  // namespace
}  // namespace tensord::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord {

HWY_EXPORT(Split32);
HWY_EXPORT(Split64);

int SplitAt(const int32_t* from, int count, int32_t pivot, int32_t* to) {
  return HWY_DYNAMIC_DISPATCH(Split32)(from, count, pivot, to);
}

int SplitAt(const int64_t* from, int count, int64_t pivot, int64_t* to) {
  return HWY_DYNAMIC_DISPATCH(Split64)(from, count, pivot, to);
}

}  // namespace tensord
#endif
