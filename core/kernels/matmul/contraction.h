// Sums of products of any number of tensors, whose axes are matched by label,
// as a series of matrix products.

#ifndef TENSORD_CORE_KERNELS_MATMUL_CONTRACTION_H_
#define TENSORD_CORE_KERNELS_MATMUL_CONTRACTION_H_

#include <array>
#include <bitset>
#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Enough for 52 letters and an ellipsis of the highest rank.
inline constexpr int kMaxLabels = 52 + kMaxRank;

// As in NumPy.
inline constexpr int kMaxContractionOperands = 64;

// A label for each axis, below kMaxLabels.
using Labels = absl::InlinedVector<int, 6>;

// An operand that repeats a label gives its diagonal. A label that the result
// lacks is summed over. An axis of extent 1 broadcasts against other operands.
class Contraction {
 public:
  struct Operand {
    Labels labels;
    Shape shape;
  };

  // SHAPE_MISMATCH if the extents of a label differ. There is at least one
  // operand, and the result's labels are distinct and occur among them.
  static absl::StatusOr<Contraction> Plan(std::vector<Operand> operands,
                                          Labels result);

  const Shape& shape() const { return shape_; }

  // In the unit of Work::cost_each.
  int64_t cost() const { return cost_; }

  // Computes in `dtype`, or in f32 if that is f16 or bf16. The result may be a
  // view in any layout.
  absl::StatusOr<Tensor> Run(const Context& context,
                             absl::Span<const Tensor> operands,
                             Dtype dtype) const;

 private:
  using LabelSet = std::bitset<kMaxLabels>;

  // Operand `left` becomes its product with `right`, summed over all labels but
  // those `kept`.
  struct Pairing {
    int left;
    int right;
    LabelSet kept;
  };

  Contraction() = default;

  absl::Status FindExtents();
  void ChoosePairings();
  int64_t CountOver(const LabelSet& labels) const;

  std::vector<Operand> operands_;
  Labels result_;
  std::array<int64_t, kMaxLabels> extents_{};
  // For each operand, its labels that the result or another operand has.
  std::vector<LabelSet> needed_;
  std::vector<Pairing> pairings_;
  Shape shape_;
  int64_t cost_ = 0;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_CONTRACTION_H_
