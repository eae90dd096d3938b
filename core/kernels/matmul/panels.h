// The inner loops of BlockedGemm. A block of b is packed into panels a few
// vectors wide. A micro-tile is a few rows of c by the width of a panel. The
// microkernel keeps its accumulators in registers, and reads a where it lies.

#ifndef TENSORD_CORE_KERNELS_MATMUL_PANELS_H_
#define TENSORD_CORE_KERNELS_MATMUL_PANELS_H_

#include <cstddef>
#include <cstdint>

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

inline constexpr int kMicroTileRows = 6;
inline constexpr int64_t kPackedLines = 8;

// The columns in a panel, for this instruction set and a dtype of
// VisitAccumulatorDtype.
int64_t PanelWidth(Dtype dtype);

// Packs `b` as `dtype`. `panels` has room for its columns rounded up to whole
// panels, and `scratch` for kPackedLines of its rows or columns; both are
// aligned.
void PackPanels(const Matrix& b, Dtype dtype, std::byte* panels,
                std::byte* scratch);

// How many elements PackPanels writes.
int64_t PackedCount(const Matrix& b, Dtype dtype);

struct PanelProduct {
  Matrix a;  // In the dtype of c.
  const std::byte* panels;
  Matrix c;
  bool accumulate;
  // Whether the panels that follow these in memory come next, and are worth
  // prefetching more than the rows that follow a.
  bool streams_panels;
};

void MultiplyPanels(const PanelProduct& product);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_PANELS_H_
