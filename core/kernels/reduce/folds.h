// The innermost loops of reductions.
//
// Each folds neighbours in pairs, then the pairs' results in pairs, and so on;
// one that is left without a partner moves up as it is. So runs whose length is
// a power of two can be folded apart, by any of these loops and on any thread,
// and folding their results gives the same bits as folding the whole.
//
// Every NaN in a result is the same one, and -0 counts as less than +0. That
// leaves the order of operands no effect.

#ifndef TENSORD_CORE_KERNELS_REDUCE_FOLDS_H_
#define TENSORD_CORE_KERNELS_REDUCE_FOLDS_H_

#include <cstddef>

#include "core/kernels/elementwise/chain.h"
#include "core/kernels/reduce/reduce.h"
#include "core/tensor/dtype.h"

namespace tensord::kernels {

// The most runs that FoldLoops::combine takes.
inline constexpr int kMostRuns = 4;

// Null where the dtype has no such operation. There are none for f16 and bf16.
// No output may overlap an input.
struct FoldLoops {
  // Folds each of `rows` adjacent rows of `length` >= 1 elements into one.
  // There are at most kTile elements, unless they are one row of integers.
  void (*rows)(Stretch input, size_t rows, size_t length,
               void* output) = nullptr;

  // Folds [planes, height, width] into [planes, width]. There are at most kTile
  // elements.
  void (*columns)(Stretch input, size_t planes, size_t height, size_t width,
                  void* output) = nullptr;

  // Folds `runs` runs of `count` elements into one, element by element. The
  // first says whether they are cold.
  void (*combine)(const Stretch* inputs, size_t runs, size_t count,
                  void* output) = nullptr;
};

FoldLoops FoldLoopsFor(Fold fold, Dtype dtype);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_FOLDS_H_
