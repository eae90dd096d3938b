// The innermost loops of argmin and argmax. A NaN beats every number, and of
// equal elements the first wins.

#ifndef TENSORD_CORE_KERNELS_REDUCE_CONTESTS_H_
#define TENSORD_CORE_KERNELS_REDUCE_CONTESTS_H_

#include <cstddef>
#include <cstdint>

#include "core/kernels/reduce/reduce.h"
#include "core/tensor/dtype.h"

namespace tensord::kernels {

// The number of a round is kept in as many bits as an element, so that the two
// go through the same lanes. There can be no more rounds than a byte counts.
inline constexpr int64_t kMostRounds = 256;

// Null for f16, bf16 and complex numbers.
struct ContestLoops {
  // Finds where each of `rows` adjacent rows first has its extreme, which is
  // given.
  void (*locate)(const void* input, size_t rows, size_t length,
                 const void* extremes, int64_t* positions) = nullptr;

  // Plays a round with each row of [rows, width], the first of which has the
  // number `round`. Each column keeps its `best` element, and in `won` the
  // round that brought it. Round 0 starts both afresh.
  void (*play)(const void* input, size_t rows, size_t width, size_t round,
               void* best, void* won) = nullptr;

  // Ends contests in which each round was `height` rows of `width` columns,
  // from row `top` on. Gives the extreme of each column, and its row.
  void (*decide)(const void* best, const void* won, size_t height, size_t width,
                 int64_t top, void* extremes, int64_t* positions) = nullptr;
};

// `fold` is kMin or kMax.
ContestLoops ContestLoopsFor(Fold fold, Dtype dtype);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_CONTESTS_H_
