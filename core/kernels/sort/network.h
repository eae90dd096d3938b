// Sorts many short rows at once, with a row in each lane of a vector.

#ifndef TENSORD_CORE_KERNELS_SORT_NETWORK_H_
#define TENSORD_CORE_KERNELS_SORT_NETWORK_H_

#include <cstdint>

namespace tensord::kernels {

// A longer row is sorted faster by itself.
inline constexpr int kLongestNetwork = 31;

// How many rows go through the network together.
inline constexpr int kNetworkRows = 64;

// Sorts each of `rows` <= kNetworkRows rows that lie end to end.
void SortByNetwork(int32_t* items, int rows, int length);
void SortByNetwork(int64_t* items, int rows, int length);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SORT_NETWORK_H_
