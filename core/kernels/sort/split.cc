#include "core/kernels/sort/split.h"

#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/sort/split.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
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
  return below + tensord::kernels::SplitAt<Item>(from + i, count - i, pivot,
                                                 to + below);
}

template <typename Item>
int CountVectors(const Item* items, int count, Item pivot) {
  Item below = 0;  // As wide as the lanes, for the compiler to vectorise.
  for (int i = 0; i < count; ++i) below += items[i] < pivot;
  return below;
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

int SplitAt(const int32_t* from, int count, int32_t pivot, int32_t* to) {
  HWY_EXPORT_T(Table, SplitVectors<int32_t>);
  return HWY_DYNAMIC_DISPATCH_T(Table)(from, count, pivot, to);
}

int SplitAt(const int64_t* from, int count, int64_t pivot, int64_t* to) {
  HWY_EXPORT_T(Table, SplitVectors<int64_t>);
  return HWY_DYNAMIC_DISPATCH_T(Table)(from, count, pivot, to);
}

int CountBelow(const int32_t* items, int count, int32_t pivot) {
  HWY_EXPORT_T(Table, CountVectors<int32_t>);
  return HWY_DYNAMIC_DISPATCH_T(Table)(items, count, pivot);
}

int CountBelow(const int64_t* items, int count, int64_t pivot) {
  HWY_EXPORT_T(Table, CountVectors<int64_t>);
  return HWY_DYNAMIC_DISPATCH_T(Table)(items, count, pivot);
}

}  // namespace tensord::kernels
#endif
