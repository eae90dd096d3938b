// The innermost loops of scans. Each takes one term at a
// time, in order. Sums of f32 and c64 keep their totals in f64 and c128.

#ifndef TENSORD_CORE_KERNELS_REDUCE_SCAN_LOOPS_H_
#define TENSORD_CORE_KERNELS_REDUCE_SCAN_LOOPS_H_

#include <cstddef>
#include <cstdint>

#include "core/kernels/reduce/reduce.h"
#include "core/tensor/dtype.h"

namespace tensord::kernels {

// Each total waits for the one before it, so this many rows take no longer than
// one.
inline constexpr int64_t kRowsScannedTogether = 4;

// Both give, for each element of [rows, columns], the fold up to it. They go on
// from `totals`, unless the elements are the `first`, and leave the new totals
// there.
struct ScanLoops {
  using Loop = void (*)(const void* input, size_t rows, size_t columns,
                        bool first, void* totals, void* output);

  Loop across = nullptr;  // With a total for each row. It can work in place.
  Loop down = nullptr;    // With one for each column.
  int64_t total_size = 0;
};

// Null where the dtype has no such fold, and for f16 and bf16.
ScanLoops ScanLoopsFor(Fold fold, Dtype dtype);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_SCAN_LOOPS_H_
