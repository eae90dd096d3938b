// The innermost loops of copies.

#ifndef TENSORD_CORE_KERNELS_COPY_MOVE_H_
#define TENSORD_CORE_KERNELS_COPY_MOVE_H_

#include <cstddef>
#include <cstdint>

namespace tensord::kernels {

// An output of this size would not stay in the cache, so it is best written
// past it: that spares reading each line before overwriting it.
inline constexpr int64_t kStreamingBytes = 24 << 20;

// Whether to stream an output of this size that is written in order.
bool WorthStreamingInOrder(int64_t bytes);

// memcpy, at its usual speed wherever the two lie in their pages.
void CopyBytes(const std::byte* from, std::byte* to, int64_t bytes);

// memcpy past the cache. Call FinishStreaming before another thread reads.
void StreamBytes(const std::byte* from, std::byte* to, int64_t bytes);
void FinishStreaming();

// Writes `count` copies of the element of `size` bytes at `element`.
void Splat(const void* element, int64_t size, int64_t count, std::byte* to);

// to[row * to_stride + column] = from[column * from_stride + row], for elements
// of `size` bytes.
void Transpose(int64_t size, const std::byte* from, int64_t from_stride,
               std::byte* to, int64_t to_stride, int64_t rows, int64_t columns);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_COPY_MOVE_H_
