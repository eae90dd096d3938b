// 8-bit codes for the rows of a matrix and for queries, and their products.
//
//   row = center + scale * codes + error
//
// The center is one vector for the whole matrix, so that rows which all point
// the same way, as embeddings do, spend their bits on how they differ.

#ifndef TENSORD_CORE_KERNELS_SEARCH_ROW_CODES_H_
#define TENSORD_CORE_KERNELS_SEARCH_ROW_CODES_H_

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "core/kernels/search/float_rows.h"
#include "core/runtime/rounding.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// A panel is encoded as one, and a block of panels is searched as one.
inline constexpr int64_t kPanelRows = 16;
inline constexpr int64_t kBlockPanels = 16;
inline constexpr int64_t kBlockRows = kBlockPanels * kPanelRows;

// A bit for each panel of a block.
inline constexpr uint32_t kAllPanels = (1 << kBlockPanels) - 1;

// A step is four codes of each row of a panel, with kCodeOffset added. The
// products of a group of steps are summed in 16 bits, two to a lane and step.
inline constexpr int64_t kStepCodes = 4;
inline constexpr int64_t kStepBytes = kStepCodes * kPanelRows;
inline constexpr int kGroupSteps = 4;
inline constexpr int kCodeOffset = 128;
inline constexpr int kLargestCode = 127;

// So that no product with a scale underflows before the last.
inline constexpr float kSmallestScale = 0x1p-100F;

// What comes before a panel's steps.
struct PanelHead {
  // Euclidean norms, as NormError says. NaN in `norms` if either is not finite.
  std::array<float, kPanelRows> norms;
  std::array<float, kPanelRows> radii;  // Of row - center.
  std::array<BFloat16, kPanelRows> scales;
  // Not below the error's norm, plus the absolute part of the radius's error.
  std::array<BFloat16, kPanelRows> errors;
};

constexpr int64_t CodesPerRow(int64_t width) {
  return RoundUp(width, kStepCodes);
}
constexpr int64_t PanelBytes(int64_t width) {
  return int64_t{sizeof(PanelHead)} + kPanelRows * CodesPerRow(width);
}
constexpr int64_t BlockBytes(int64_t width) {
  return kBlockPanels * PanelBytes(width);
}

// Bounds the error of a norm whose squares are summed in f32 or f64.
struct NormError {
  NormError(Dtype dtype, int64_t width)
      : relative(static_cast<double>(width + 16) *
                 FloatLimitsOf(dtype).epsilon),
        absolute(2 * std::sqrt(static_cast<double>(width) *
                               FloatLimitsOf(dtype).smallest_normal)) {}

  double relative;
  double absolute;
};

// A center for the rows, as f32, from a sample of them. Any center is correct.
absl::StatusOr<Tensor> CenterOf(const Context& context, const FloatRows& rows);

// Writes these `panels` of the block that starts at row `first`.
void EncodeBlock(const FloatRows& rows, int64_t first, const float* center,
                 uint32_t panels, std::byte* block);

// vector = scale * codes + error
struct QueryCodes {
  const int8_t* codes = nullptr;
  int32_t sum = 0;  // Of the codes.
  double scale = 0;
  double error = 0;  // Its norm.
};

// `vector` has a finite norm, and `codes` room for CodesPerRow of them.
QueryCodes EncodeQuery(absl::Span<const double> vector, int8_t* codes);

// The exact dot products of the queries' codes with a block's, in an array of
// shape [kBlockPanels, queries, kPanelRows].
void MultiplyCodes(const std::byte* block, int64_t width,
                   absl::Span<const QueryCodes> queries, int32_t* products);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SEARCH_ROW_CODES_H_
