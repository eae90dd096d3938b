// Searches that score their rows with a plain loop.

#ifndef TENSORD_TESTS_CORE_KERNELS_NAIVE_SEARCH_H_
#define TENSORD_TESTS_CORE_KERNELS_NAIVE_SEARCH_H_

#include <cstdint>

#include "core/kernels/search/row_search.h"

namespace tensord::kernels {

// The f32 nearest to the measure in f64. Both tensors are contiguous f32.
inline float NaiveScore(ScoreFormula::Measure measure, const Tensor& matrix,
                        int64_t row, const Tensor& vector) {
  const int64_t width = vector.count();
  const float* x = matrix.data<float>() + row * width;
  const float* y = vector.data<float>();
  double sum = 0;
  for (int64_t i = 0; i < width; ++i) {
    const double a = x[i];
    const double b = y[i];
    sum += measure == ScoreFormula::Measure::kDot ? a * b : (a - b) * (a - b);
  }
  return static_cast<float>(sum);
}

// The measure itself, with a tolerance that holds for up to 200 columns.
inline ScoreFormula FormulaOf(ScoreFormula::Measure measure) {
  return {.measure = measure,
          .tolerance = {.relative = 4e-5, .absolute = 1e-35, .limit = 2e18},
          .instructions = {{ScoreFormula::Op::kMeasure}}};
}

// `formula` and `matrix` must outlive it.
inline RowSearch NaiveSearch(const ScoreFormula& formula, const Tensor& matrix,
                             const Tensor& vector, int64_t k) {
  return {.query = {.formula = &formula, .vector = vector},
          .k = k,
          .score = [&formula, &matrix, vector](
                       const Context& context,
                       const Tensor& rows) -> absl::StatusOr<Tensor> {
            ABSL_ASSIGN_OR_RETURN(
                Tensor scores,
                Tensor::Allocate(context, Dtype::kF32, rows.shape()));
            auto* const out = scores.mutable_data<float>();
            const auto* const listed = rows.data<int64_t>();
            for (int64_t i = rows.count(); i-- > 0;) {
              out[i] = NaiveScore(formula.measure, matrix, listed[i], vector);
            }
            return scores;
          }};
}

// Numbers from -1 to 1, as f32.
inline Tensor Noise(const Context& context, ShapeView shape, uint32_t seed) {
  Tensor tensor = Tensor::Allocate(context, Dtype::kF32, shape).value();
  auto* const out = tensor.mutable_data<float>();
  uint64_t state = seed;
  for (int64_t i = tensor.count(); i-- > 0;) {
    state = state * 6364136223846793005 + 1442695040888963407;
    out[i] = static_cast<float>(static_cast<int32_t>(state >> 32)) * 0x1p-31F;
  }
  return tensor;
}

}  // namespace tensord::kernels

#endif  // TENSORD_TESTS_CORE_KERNELS_NAIVE_SEARCH_H_
