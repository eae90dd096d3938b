// The innermost loops of reductions and scans.

#ifndef TENSORD_CORE_KERNELS_REDUCE_FOLDS_H_
#define TENSORD_CORE_KERNELS_REDUCE_FOLDS_H_

#include <cstddef>
#include <cstdint>

#include "core/kernels/elementwise/function.h"
#include "core/kernels/reduce/reduce.h"
#include "core/tensor/dtype.h"

namespace tensord::kernels {

// Null where the dtype has no such operation. There are none for f16 and bf16.
struct FoldLoops {
  // Folds two runs of elements into one, element by element.
  Loop combine = nullptr;

  // Folds each of `rows` adjacent rows of `length` >= 1 elements into one.
  void (*rows)(const void* input, size_t rows, size_t length,
               void* output) = nullptr;

  // The same with each NaN as the infinity that never wins. Null except for
  // kMin and kMax of floats.
  decltype(rows) rows_without_nan = nullptr;

  // For sums and products: in each of `rows` adjacent rows, replaces each
  // element by the fold of the row up to it, from left to right.
  void (*scan)(void* data, size_t rows, size_t length) = nullptr;

  // For extremes: if `first`, or if an element beats *best, sets that and
  // returns the first such element's position; else -1. A NaN beats every
  // number.
  int64_t (*find)(const void* input, size_t count, bool first,
                  void* best) = nullptr;

  // For extremes: wherever input[i] beats best[i], replaces that, and sets
  // positions[i] to `position`.
  void (*challenge)(const void* input, size_t count, int64_t position,
                    void* best, int64_t* positions) = nullptr;
};

FoldLoops FoldLoopsFor(Fold fold, Dtype dtype);

// As FoldLoops::rows, from bools to the number of true ones, in 64 bits.
void CountRows(const void* input, size_t rows, size_t length, void* output);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_FOLDS_H_
