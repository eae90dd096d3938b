#include "core/kernels/simd/partition.h"

#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/simd/partition.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Item>
int PartitionVectors(const Item* from, int count, Item pivot, Item* to) {
  const hn::ScalableTag<Item> d;
  const int lanes = hn::Lanes(d);
  int below = 0;
  int i = 0;
  // Each end gets a whole vector, so the gap between them must hold two.
  for (; i + 2 * lanes <= count; i += lanes) {
    const auto items = hn::LoadU(d, from + i);
    const auto low = hn::Lt(items, hn::Set(d, pivot));
    const auto packed = hn::Compress(items, low);
    Item* const back = to + below + count - i - lanes;
    hn::StoreU(packed, d, to + below);
    if constexpr (hn::CompressIsPartition<Item>::value) {
      hn::StoreU(packed, d, back);
    } else {
      hn::StoreU(hn::Reverse(d, hn::CompressNot(items, low)), d, back);
    }
    below += hn::CountTrue(d, low);
  }
  return below +
         tensord::Partition<Item>(from + i, count - i, pivot, to + below);
}

int Partition32(const int32_t* from, int count, int32_t pivot, int32_t* to) {
  return PartitionVectors(from, count, pivot, to);
}

int Partition64(const int64_t* from, int count, int64_t pivot, int64_t* to) {
  return PartitionVectors(from, count, pivot, to);
}

}  // namespace
}  // namespace tensord::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord {

HWY_EXPORT(Partition32);
HWY_EXPORT(Partition64);

int Partition(const int32_t* from, int count, int32_t pivot, int32_t* to) {
  return HWY_DYNAMIC_DISPATCH(Partition32)(from, count, pivot, to);
}

int Partition(const int64_t* from, int count, int64_t pivot, int64_t* to) {
  return HWY_DYNAMIC_DISPATCH(Partition64)(from, count, pivot, to);
}

}  // namespace tensord
#endif
