#include "core/kernels/elementwise/casts.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/tensor/convert.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise/casts.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/loops-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

template <typename From, typename To>
void ConvertLoop(const void* const* inputs, void* output, size_t count) {
  const auto* in = static_cast<const Lane<From>*>(inputs[0]);
  auto* out = static_cast<Lane<To>*>(output);
  size_t at = 0;
#if HWY_TARGET != \
    HWY_SSE2  // Where Highway only approximates the f16 instructions.
  const hn::ScalableTag<float> wide;
  const hn::Rebind<hwy::float16_t, decltype(wide)> narrow;
  if constexpr (std::is_same_v<From, Float16> && std::is_same_v<To, float>) {
    for (; at + hn::Lanes(wide) <= count; at += hn::Lanes(wide)) {
      const auto* halves = reinterpret_cast<const hwy::float16_t*>(in + at);
      hn::StoreU(hn::PromoteTo(wide, hn::LoadU(narrow, halves)), wide,
                 out + at);
    }
  } else if constexpr (std::is_same_v<From, float> &&
                       std::is_same_v<To, Float16>) {
    for (; at + hn::Lanes(wide) <= count; at += hn::Lanes(wide)) {
      auto* halves = reinterpret_cast<hwy::float16_t*>(out + at);
      hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(wide, in + at)), narrow,
                 halves);
    }
  }
#endif
  for (; at < count; ++at) out[at] = Convert<To>(in[at]);
}

// Whether every float truncates to a number that `To` holds.
template <typename From, typename To>
bool AllFit(const From* in, size_t count) {
  // The nearest floats that do not fit. Where the lowest integer less 1 is no
  // float, the next float is an epsilon further out.
  using Limits = std::numeric_limits<To>;
  constexpr From kAbove = From{2} * (uint64_t{1} << (Limits::digits - 1));
  constexpr auto kLowest = static_cast<From>(Limits::min());
  constexpr From kBelow = std::min(
      kLowest - 1, kLowest * (1 + std::numeric_limits<From>::epsilon()));
  const hn::ScalableTag<From> d;
  auto fit = hn::FirstN(d, hn::Lanes(d));
  size_t at = 0;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    const auto x = hn::LoadU(d, in + at);
    fit = hn::And(fit, hn::And(hn::Gt(x, hn::Set(d, kBelow)),
                               hn::Lt(x, hn::Set(d, kAbove))));
  }
  return hn::AllTrue(d, fit) &&
         std::all_of(in + at, in + count,
                     [](From x) HWY_ATTR { return x > kBelow && x < kAbove; });
}

// Numbers that fit need no saturating, which pays for looking at them twice.
template <typename From, typename To>
Hazards TruncateLoop(const void* const* inputs, void* output, size_t count) {
  const auto* in = static_cast<const From*>(inputs[0]);
  if (!AllFit<From, To>(in, count)) {
    ConvertLoop<From, To>(inputs, output, count);
    return kInvalidCast;
  }
  auto* out = static_cast<To*>(output);
  for (size_t at = 0; at < count; ++at) out[at] = static_cast<To>(in[at]);
  return 0;
}

template <typename From, typename To>
constexpr Loop LoopBetween() {
  constexpr Dtype kFrom = kDtypeOf<From>;
  constexpr Dtype kTo = kDtypeOf<To>;
  if constexpr (kFrom == kTo || (!IsInexact(kFrom) && IsInteger(kTo) &&
                                 sizeof(From) == sizeof(To))) {
    return CopyLoop<sizeof(To)>;
  } else if constexpr (kFrom == Dtype::kBool) {
    return LoopBetween<uint8_t, To>();
  } else if constexpr (IsInteger(kFrom) && KindOf(kTo) == Kind::kSigned) {
    return LoopBetween<From, std::make_unsigned_t<To>>();
  } else if constexpr (KindOf(kFrom) == Kind::kSigned && !IsInexact(kTo) &&
                       sizeof(To) <= sizeof(From)) {
    return LoopBetween<std::make_unsigned_t<From>, To>();
  } else if constexpr (IsHalf(kFrom) ? kTo == Dtype::kF32
                       : IsComplex(kFrom)
                           ? kTo == RealDtype(kFrom) || kTo == Dtype::kBool ||
                                 IsComplex(kTo)
                       : IsComplex(kTo) ? kFrom == RealDtype(kTo)
                       : IsHalf(kTo)    ? IsFloat(kFrom) || sizeof(From) == 8
                                        : true) {
    return ConvertLoop<From, To>;
  } else {
    return nullptr;
  }
}

Loop FindLoop(Dtype from, Dtype to) {
  return VisitDtype(from, [to]<typename From>() HWY_ATTR {
    return VisitDtype(
        to, []<typename To>() HWY_ATTR { return LoopBetween<From, To>(); });
  });
}

DetectingLoop FindDetectingLoop(Dtype from, Dtype to) {
  return VisitDtype(to, [from]<typename To>() HWY_ATTR -> DetectingLoop {
    if constexpr (IsInteger(kDtypeOf<To>)) {
      if (from == Dtype::kF32) return TruncateLoop<float, To>;
      if (from == Dtype::kF64) return TruncateLoop<double, To>;
    }
    return nullptr;
  });
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(FindLoop);
HWY_EXPORT(FindDetectingLoop);

Loop CastLoop(Dtype from, Dtype to) {
  return HWY_DYNAMIC_DISPATCH(FindLoop)(from, to);
}

DetectingLoop DetectingCastLoop(Dtype from, Dtype to) {
  return HWY_DYNAMIC_DISPATCH(FindDetectingLoop)(from, to);
}

Dtype CastStopover(Dtype from, Dtype to) {
  if (IsHalf(from)) return Dtype::kF32;
  if (IsComplex(from)) return RealDtype(from);
  if (IsComplex(to)) return RealDtype(to);
  return Promote(from, Dtype::kF32);  // An integer on its way to f16 or bf16.
}

}  // namespace tensord::kernels
#endif
