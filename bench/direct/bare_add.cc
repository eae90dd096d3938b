#include "bench/direct/bare_add.h"

#include <cstdint>

#include "hwy/cache_control.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/direct/bare_add.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::bench::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void AddLoop(const float* x, const float* y, float* sum, int64_t count,
             bool streaming) {
  const hn::ScalableTag<float> d;
  for (int64_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto lanes = hn::Add(hn::Load(d, x + i), hn::Load(d, y + i));
    streaming ? hn::Stream(lanes, d, sum + i) : hn::Store(lanes, d, sum + i);
  }
  hwy::FlushStream();
}

}  // namespace
}  // namespace tensord::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::bench {

HWY_EXPORT(AddLoop);

void BareAdd(const float* x, const float* y, float* sum, int64_t count,
             bool streaming) {
  HWY_DYNAMIC_DISPATCH(AddLoop)(x, y, sum, count, streaming);
}

}  // namespace tensord::bench
#endif  // HWY_ONCE
