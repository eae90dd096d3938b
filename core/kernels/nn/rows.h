// Loops that pass over each row of a matrix a few times while it is in L1. The
// matrices have dense rows and one dtype, f32 or f64, and `to` may be `from`.

#ifndef TENSORD_CORE_KERNELS_NN_ROWS_H_
#define TENSORD_CORE_KERNELS_NN_ROWS_H_

#include <cstddef>
#include <cstdint>

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

void SoftmaxRows(const Matrix& from, const Matrix& to, bool logarithm);

struct RowNorm {
  bool centred;  // Whether the mean is subtracted.
  double eps;
  const std::byte* weight;  // A row each.
  const std::byte* bias;
};

void NormalizeRows(const Matrix& from, const Matrix& to, const RowNorm& norm);

// One block of keys in the running softmax of attention, which has a row for
// each query.
struct ScoreBlock {
  // They become exponentials, relative to each row's highest score so far.
  Matrix scores;
  double scale;
  // Added to the scaled scores, unless its data is null. -inf excludes a key.
  Matrix mask;
  // Row i sees only its first `visible + i` scores.
  int64_t visible;
  // For each row, its highest score and its sum of exponentials so far.
  double* highest;
  double* totals;
  // The weighted sums of values so far, which are rescaled to match.
  Matrix sums;
};

void ExponentiateScores(const ScoreBlock& block);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_ROWS_H_
