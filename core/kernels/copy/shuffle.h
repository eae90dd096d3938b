// The innermost loops of copies that change the order or the spacing of
// elements.

#ifndef TENSORD_CORE_KERNELS_COPY_SHUFFLE_H_
#define TENSORD_CORE_KERNELS_COPY_SHUFFLE_H_

#include <cstddef>
#include <cstdint>

namespace tensord::kernels {

// A rectangle of items (item.h) on one side of a copy: the bytes from one row
// to the next, and from one column to the next.
struct Steps {
  int64_t row;
  int64_t column;
};

// Copies `rows` by `columns` items of `size` bytes, with vectors if the target
// is dense along its rows and the source is transposed, flipped, broadcast or
// closely spaced.
void Shuffle(int64_t size, const std::byte* from, Steps from_steps,
             std::byte* to, Steps to_steps, int64_t rows, int64_t columns);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_COPY_SHUFFLE_H_
