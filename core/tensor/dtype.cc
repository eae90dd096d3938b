#include "core/tensor/dtype.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/log/log.h"

namespace tensord::inline tensor {
namespace {

// The first dtype of `kind` with at least `size` bytes; failing that, f64.
Dtype Smallest(Kind kind, int64_t size) {
  for (const DtypeFacts& facts : kDtypes) {
    if (facts.kind == kind && facts.size >= size) return facts.dtype;
  }
  return Dtype::kF64;
}

// The size of the float that stands in for `dtype`, or for its parts.
int64_t FloatSize(Dtype dtype) {
  if (IsInexact(dtype)) return SizeOf(RealDtype(dtype));
  return std::min<int64_t>(2 * SizeOf(dtype), 8);
}

}  // namespace

void StringIsNoNumber() { LOG(FATAL) << "a string was taken for a number"; }

Dtype Promote(Dtype a, Dtype b) {
  if (a > b) std::swap(a, b);
  if (a == b || a == Dtype::kBool) return b;
  if (KindOf(a) == KindOf(b)) return IsHalf(b) ? Dtype::kF32 : b;
  if (IsInteger(b)) {
    return Smallest(Kind::kSigned, std::max(2 * SizeOf(a), SizeOf(b)));
  }
  if (FloatSize(a) <= FloatSize(b)) return b;
  return IsComplex(b) ? Dtype::kC128 : Smallest(Kind::kFloat, FloatSize(a));
}

FloatLimits FloatLimitsOf(Dtype dtype) {
  switch (RealDtype(dtype)) {
    case Dtype::kF16:
      return {0x1.ffcp15, 0x1p-14, 0x1p-10};
    case Dtype::kBf16:
      return {0x1.fep127, 0x1p-126, 0x1p-7};
    case Dtype::kF32:
      return {0x1.fffffep127, 0x1p-126, 0x1p-23};
    default:
      return {std::numeric_limits<double>::max(), 0x1p-1022, 0x1p-52};
  }
}

IntegerLimits IntegerLimitsOf(Dtype dtype) {
  if (dtype == Dtype::kBool) return {0, 1};
  const uint64_t all_bits = ~uint64_t{0} >> (64 - 8 * SizeOf(dtype));
  if (KindOf(dtype) == Kind::kUnsigned) return {0, all_bits};
  return {static_cast<int64_t>(~(all_bits >> 1)), all_bits >> 1};
}

}  // namespace tensord::inline tensor
