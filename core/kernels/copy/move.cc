#include "core/kernels/copy/move.h"

#include <algorithm>
#include <cstring>

#include "core/kernels/copy/shuffle.h"
#include "core/kernels/simd/cpu.h"
#include "core/kernels/simd/prefetch.h"
#include "core/tensor/dtype.h"
#include "hwy/cache_control.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/copy/move.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void StreamLines(const std::byte* from, std::byte* to, int64_t lines) {
  const hn::CappedTag<uint8_t, kCacheLine> d;
  const auto* source = reinterpret_cast<const uint8_t*>(from);
  auto* target = reinterpret_cast<uint8_t*>(to);
  for (; lines > 0; --lines, source += kCacheLine, target += kCacheLine) {
    for (int i = 0; i < kCacheLine; i += hn::Lanes(d))
      hn::Stream(hn::LoadU(d, source + i), d, target + i);
  }
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

HWY_EXPORT(StreamLines);

template <typename T>
void SplatAs(const void* element, int64_t count, std::byte* to) {
  T value;
  std::memcpy(&value, element, sizeof(T));
  std::fill_n(reinterpret_cast<T*>(to), count, value);
}

}  // namespace

bool WorthStreamingInOrder(int64_t bytes) {
  // A Skylake core streams more slowly than it overwrites the lines that its
  // prefetcher has brought.
  return bytes >= kStreamingBytes && !IsSkylakeServer();
}

void CopyBytes(const std::byte* from, std::byte* to, int64_t bytes) {
  // glibc copies with `rep movsb`, which on Zen 3 is up to 14 times slower if
  // the target is a few bytes further into its page, as after a short border.
  constexpr uintptr_t kPage = 4096;
  const uintptr_t lead =
      (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from)) %
      kPage;
  int64_t done = 0;
  if (lead > 0 && lead < kCacheLine / 2) {
    const hn::Full128<uint8_t> d;
    const auto* source = reinterpret_cast<const uint8_t*>(from);
    auto* target = reinterpret_cast<uint8_t*>(to);
    HWY_UNROLL(4)
    for (; done + 16 <= bytes; done += 16)
      hn::StoreU(hn::LoadU(d, source + done), d, target + done);
  }
  std::memcpy(to + done, from + done, bytes - done);
}

void StreamBytes(const std::byte* from, std::byte* to, int64_t bytes) {
  // Only whole lines are streamed: a partial one costs more than it saves.
  const int64_t head =
      std::min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(to) % kCacheLine);
  if (head > 0) std::memcpy(to, from, head);
  const int64_t lines = (bytes - head) / kCacheLine;
  HWY_DYNAMIC_DISPATCH(StreamLines)(from + head, to + head, lines);
  const int64_t done = head + lines * kCacheLine;
  if (done < bytes) std::memcpy(to + done, from + done, bytes - done);
}

void FinishStreaming() { hwy::FlushStream(); }

void Splat(const void* element, int64_t size, int64_t count, std::byte* to) {
  // clang-format off
  switch (size) {
    case 1:  return SplatAs<uint8_t>(element, count, to);
    case 2:  return SplatAs<uint16_t>(element, count, to);
    case 4:  return SplatAs<uint32_t>(element, count, to);
    case 8:  return SplatAs<uint64_t>(element, count, to);
    default: return SplatAs<Opaque<16>>(element, count, to);
  }
  // clang-format on
}

void Transpose(int64_t size, const std::byte* from, int64_t from_stride,
               std::byte* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  Shuffle(size, from, {size, from_stride * size}, to, {to_stride * size, size},
          rows, columns);
}

}  // namespace tensord::kernels
#endif
