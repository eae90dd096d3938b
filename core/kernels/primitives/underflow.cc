#include "core/kernels/primitives/underflow.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/kernels/copy/memory_order.h"
#include "core/runtime/rounding.h"
#include "core/tensor/derived.h"

namespace tensord::kernels {
namespace {

constexpr int kFractionBits = 7;
constexpr int kBias = 127;
constexpr int16_t kMagnitude = 0x7fff;

// The least magnitude's bits, less 1, which turns a zero into the greatest.
int16_t Least(const uint16_t* elements, int64_t count, int64_t stride) {
  int16_t least = kMagnitude;
  for (int64_t i = 0; i < count; ++i) {
    least = std::min<int16_t>(least, (elements[i * stride] - 1) & kMagnitude);
  }
  return least;
}

// The biased exponent of the smallest element that is not 0.
absl::StatusOr<int> LeastExponent(const Context& context, const Tensor& x) {
  constexpr int64_t kPiece = 1 << 14;
  Layout layout = x.layout().Unbroadcast();
  layout = layout.Permuted(MemoryOrder(layout)).Coalesced();
  const int64_t length = layout.shape.back();
  const int64_t stride = layout.strides.back();
  const int64_t pieces = CeilDivide(length, kPiece);
  const Work work = {layout.count() / length * pieces,
                     std::min(length, kPiece)};
  std::vector<int16_t> least(context.Workers(work), kMagnitude);
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
        int16_t found = least[worker];
        for (int64_t piece = begin; piece < end; ++piece) {
          const int64_t first = piece % pieces * kPiece;
          const uint16_t* elements =
              x.buffer()->as<uint16_t>() +
              layout.PositionOf(piece / pieces * length + first);
          const int64_t count = std::min(kPiece, length - first);
          found = std::min(found, stride == 1 ? Least(elements, count, 1)
                                              : Least(elements, count, stride));
        }
        least[worker] = found;
      }));
  return (std::ranges::min(least) + 1) >> kFractionBits;
}

struct KeptExponent : Derived {
  int64_t bytes() const override { return 0; }

  int least = 0;
};

}  // namespace

absl::StatusOr<bool> MayUnderflow(const Context& context, const Tensor& input,
                                  const Tensor& weight) {
  if (input.count() == 0 || weight.count() == 0) return false;
  const auto scan = [&]() -> absl::StatusOr<std::shared_ptr<KeptExponent>> {
    auto kept = std::make_shared<KeptExponent>();
    ABSL_ASSIGN_OR_RETURN(kept->least, LeastExponent(context, weight));
    return kept;
  };
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<KeptExponent> kept,
                        DerivedSlot<KeptExponent>::Of(weight).FindOrMake(scan));
  ABSL_ASSIGN_OR_RETURN(const int least, LeastExponent(context, input));
  // Every sum is a multiple of the product of the two least last bits.
  const int last_bit = least + kept->least - 2 * (kBias + kFractionBits);
  return least == 0 || kept->least == 0 || last_bit < 1 - kBias;
}

}  // namespace tensord::kernels
