// Ops that order elements.

#ifndef TENSORD_CORE_OPS_SORTING_H_
#define TENSORD_CORE_OPS_SORTING_H_

#include <cstdint>

namespace tensord::ops {

// The cost of sorting or searching for `count` elements, in rows of `length`.
int64_t SortCost(int64_t count, int64_t length);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_SORTING_H_
