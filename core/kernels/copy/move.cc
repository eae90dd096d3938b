#include "core/kernels/copy/move.h"

#include <algorithm>
#include <cstring>

#include "core/kernels/simd/cpu.h"
#include "core/kernels/simd/prefetch.h"
#include "core/tensor/dtype.h"
#include "hwy/cache_control.h"
#include "hwy/highway.h"

namespace tensord::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Transposes a square with a vector to a side. Each round interleaves the upper
// rows with the lower, which rotates the bits of an element's position by one.
template <typename T>
HWY_INLINE void TransposeSquare(const T* from, int64_t from_stride, T* to,
                                int64_t to_stride) {
  constexpr int kSide = 16 / sizeof(T);
  const hn::Full128<T> d;
  hn::Vec<decltype(d)> rows[kSide];
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i)
    rows[i] = hn::LoadU(d, from + i * from_stride);
  HWY_UNROLL(4)
  for (int round = 1; round < kSide; round *= 2) {
    hn::Vec<decltype(d)> mixed[kSide];
    HWY_UNROLL(8)
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], d, to + i * to_stride);
}

template <typename T>
void TransposeAs(const std::byte* from_bytes, int64_t from_stride,
                 std::byte* to_bytes, int64_t to_stride, int64_t rows,
                 int64_t columns) {
  constexpr int64_t kSide = 16 / sizeof(T);
  const auto* from = reinterpret_cast<const T*>(from_bytes);
  auto* to = reinterpret_cast<T*>(to_bytes);
  int64_t square_rows = 0;
  int64_t square_columns = 0;
  if constexpr (kSide > 1) {
    square_rows = rows / kSide * kSide;
    square_columns = columns / kSide * kSide;
    for (int64_t column = 0; column < square_columns; column += kSide) {
      for (int64_t row = 0; row < square_rows; row += kSide) {
        TransposeSquare(from + column * from_stride + row, from_stride,
                        to + row * to_stride + column, to_stride);
      }
    }
  }
  for (int64_t row = square_rows; row < rows; ++row) {
    for (int64_t column = 0; column < square_columns; ++column) {
      to[row * to_stride + column] = from[column * from_stride + row];
    }
  }
  for (int64_t column = square_columns; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) {
      to[row * to_stride + column] = from[column * from_stride + row];
    }
  }
}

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
  const hn::Full128<uint8_t> d;
  int64_t done = head;
  for (; done + kCacheLine <= bytes; done += kCacheLine) {
    const auto* source = reinterpret_cast<const uint8_t*>(from + done);
    auto* target = reinterpret_cast<uint8_t*>(to + done);
    HWY_UNROLL(4)
    for (int i = 0; i < kCacheLine; i += 16)
      hn::Stream(hn::LoadU(d, source + i), d, target + i);
  }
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
  const auto transpose = size == 1   ? TransposeAs<uint8_t>
                         : size == 2 ? TransposeAs<uint16_t>
                         : size == 4 ? TransposeAs<uint32_t>
                         : size == 8 ? TransposeAs<uint64_t>
                                     : TransposeAs<Opaque<16>>;
  transpose(from, from_stride, to, to_stride, rows, columns);
}

}  // namespace tensord::kernels
