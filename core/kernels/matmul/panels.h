// The inner loops of tensord's own products. A block of b is packed into panels
// a few vectors wide, in a layout that oneDNN can read too. A micro-tile is a
// few rows of c by the width of a panel. The microkernel keeps its accumulators
// in registers, and reads a where it lies.

#ifndef TENSORD_CORE_KERNELS_MATMUL_PANELS_H_
#define TENSORD_CORE_KERNELS_MATMUL_PANELS_H_

#include <cstddef>
#include <cstdint>

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

inline constexpr int kMicroTileRows = 6;
// Rows or columns of b that are converted at a time.
inline constexpr int64_t kPackedLines = 8;

// The columns in a panel, for this instruction set and a dtype of
// VisitAccumulatorDtype.
int64_t PanelWidth(Dtype dtype);

// The rows that a panel has room for, in a block with `inner` of them.
constexpr int64_t PanelDepth(int64_t inner) { return RoundUp(inner, 16); }

// What PackPanels needs for a block of that shape.
int64_t PackedBytes(int64_t inner, int64_t columns, Dtype dtype);
int64_t PackingScratchBytes(int64_t inner, int64_t columns, Dtype dtype);

// Packs `b` as `dtype`. `panels` and `scratch` are aligned.
void PackPanels(const Matrix& b, Dtype dtype, std::byte* panels,
                std::byte* scratch);

struct PanelProduct {
  Matrix a;  // In the dtype of c.
  const std::byte* panels;
  Matrix c;
  bool accumulate;
  // Whether the panels that follow these in memory come next, and are worth
  // prefetching more than the rows that follow a.
  bool streams_panels;
  // The last rows of the panels, for which a has no columns.
  int64_t unused_rows = 0;
};

void MultiplyPanels(const PanelProduct& product);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_PANELS_H_
