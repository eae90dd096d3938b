// Einstein's notation, as NumPy reads it.

#ifndef TENSORD_CORE_OPS_EINSUM_EQUATION_H_
#define TENSORD_CORE_OPS_EINSUM_EQUATION_H_

#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "core/kernels/matmul/contraction.h"

namespace tensord::ops {

struct EinsumEquation {
  // Labels the axes of operands that have these ranks, by `text` such as
  // "...ij,...jk". An error does not quote the text.
  static absl::StatusOr<EinsumEquation> Parse(std::string_view text,
                                              absl::Span<const int> ranks);

  // That of tensordot, which sums over these pairs of axes.
  static EinsumEquation Pairing(int left_rank, const Axes& left_summed,
                                int right_rank, const Axes& right_summed);

  std::vector<kernels::Labels> operands;
  kernels::Labels result;
};

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_EINSUM_EQUATION_H_
