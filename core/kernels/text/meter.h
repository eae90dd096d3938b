// A range of ParallelFor has few elements, but each string may be huge. So a
// loop that reads text meters it, to notice cancellation within its range.

#ifndef TENSORD_CORE_KERNELS_TEXT_METER_H_
#define TENSORD_CORE_KERNELS_TEXT_METER_H_

#include <cstdint>

#include "core/runtime/context.h"

namespace tensord::kernels {

// For one thread.
class TextMeter {
 public:
  // About a millisecond's worth.
  static constexpr int64_t kBytesBetweenChecks = 1 << 20;

  explicit TextMeter(const Context& context) : context_(context) {}

  // Comes before reading `bytes`. False once the work is cancelled.
  bool Allows(int64_t bytes) {
    bytes_ += bytes;
    if (bytes_ < kBytesBetweenChecks) return true;
    if (!context_.CheckCancelled().ok()) return false;
    bytes_ = 0;
    return true;
  }

 private:
  const Context& context_;
  int64_t bytes_ = 0;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TEXT_METER_H_
