// How far an Overdraft may pass a budget's limit.

#ifndef TENSORD_CORE_RUNTIME_OVERDRAFT_H_
#define TENSORD_CORE_RUNTIME_OVERDRAFT_H_

#include <algorithm>
#include <cstdint>

namespace tensord::inline runtime {

constexpr int64_t OverdraftOn(int64_t limit) {
  return std::max<int64_t>(limit / 64, 256 << 10);
}

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_OVERDRAFT_H_
