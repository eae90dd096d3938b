// An item is a few adjacent bytes that move as one: an element, or a short run
// of them such as a pixel. A call of memcpy would cost more than the move.

#ifndef TENSORD_CORE_KERNELS_COPY_ITEM_H_
#define TENSORD_CORE_KERNELS_COPY_ITEM_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tensord::kernels {

inline constexpr int64_t kLargestItem = 64;

// Returns visit(move), where move(from, to) copies an item of `size` bytes.
template <typename Visit>
auto VisitItemMove(int64_t size, Visit visit) {
  const auto whole = [&]<int kSize>() {
    return visit([](const std::byte* from, std::byte* to) {
      std::memcpy(to, from, kSize);
    });
  };
  const auto overlapping = [&]<int kPart>() {
    return visit([rest = size - kPart](const std::byte* from, std::byte* to) {
      std::memcpy(to, from, kPart);
      std::memcpy(to + rest, from + rest, kPart);
    });
  };
  if (size == 1) return whole.template operator()<1>();
  if (size == 2) return whole.template operator()<2>();
  if (size == 3) return whole.template operator()<3>();
  if (size == 4) return whole.template operator()<4>();
  if (size < 8) return overlapping.template operator()<4>();
  if (size == 8) return whole.template operator()<8>();
  if (size < 16) return overlapping.template operator()<8>();
  if (size == 16) return whole.template operator()<16>();
  if (size <= 32) return overlapping.template operator()<16>();
  return overlapping.template operator()<32>();
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_COPY_ITEM_H_
