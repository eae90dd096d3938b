// Plain loops, which the compiler vectorises once for each target.

#include "core/kernels/sort/key_loops.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "hwy/cache_control.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/sort/key_loops.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
bool Encode(const void* elements, int64_t count, Direction direction,
            KeyOf<T>* HWY_RESTRICT keys) {
  const T* const in = static_cast<const T*>(elements);
  std::conditional_t<sizeof(T) == 8, int64_t, int32_t> lossy = 0;
  for (int64_t i = 0; i < count; ++i) {
    keys[i] = Directed(OrderKey(in[i]), direction);
    if constexpr (IsFloat(kDtypeOf<T>)) {
      using Bits = FloatBits<T>;
      const auto bits = std::bit_cast<typename Bits::Signed>(in[i]);
      lossy |= -int{bits == Bits::kSign} |
               -int{(bits & Bits::kMagnitude) > Bits::kInfinity};
    }
  }
  return lossy != 0;
}

template <typename T>
void Decode(const KeyOf<T>* HWY_RESTRICT keys, int64_t count,
            Direction direction, void* elements) {
  T* const out = static_cast<T*>(elements);
  for (int64_t i = 0; i < count; ++i) {
    out[i] = FromOrderKey<T>(Directed(keys[i], direction));
  }
}

template <typename T>
void Restore(const void* original, int64_t count, Direction direction,
             void* sorted) {
  using Bits = FloatBits<T>;
  const T* const in = static_cast<const T*>(original);
  T* const out = static_cast<T*>(sorted);
  const auto first_with = [&](KeyOf<T> key) {
    return std::partition_point(out, out + count, [&](T value) {
      return Directed(OrderKey(value), direction) < Directed(key, direction);
    });
  };
  T* zeros = first_with(0);
  T* nans = first_with(Bits::kMagnitude);
  for (int64_t i = 0; i < count; ++i) {
    const auto magnitude =
        std::bit_cast<typename Bits::Signed>(in[i]) & Bits::kMagnitude;
    if (magnitude == 0) *zeros++ = in[i];
    if (magnitude > Bits::kInfinity) *nans++ = in[i];
  }
}

// With the magnitude of the negative ones flipped, the bits of floats ascend
// from the negative NaNs to the positive ones. Its own inverse.
template <typename Signed>
Signed FlipNegative(Signed bits) {
  return bits < 0 ? bits ^ std::numeric_limits<Signed>::max() : bits;
}

// Taken from those bits, it wraps the negative NaNs round to the top.
template <typename T>
constexpr std::make_unsigned_t<typename FloatBits<T>::Signed> kNansOfASign =
    FloatBits<T>::kMagnitude - FloatBits<T>::kInfinity;

template <typename T>
bool EncodeLossless(const void* elements, int64_t count, Direction direction,
                    KeyOf<T>* HWY_RESTRICT keys) {
  using Signed = FloatBits<T>::Signed;
  const T* const in = static_cast<const T*>(elements);
  for (int64_t i = 0; i < count; ++i) {
    const auto key = static_cast<Signed>(
        FlipNegative(std::bit_cast<Signed>(in[i])) - kNansOfASign<T>);
    keys[i] = Directed<KeyOf<T>>(key, direction);
  }
  return false;
}

template <typename T>
void DecodeLossless(const KeyOf<T>* HWY_RESTRICT keys, int64_t count,
                    Direction direction, void* elements) {
  using Signed = FloatBits<T>::Signed;
  T* const out = static_cast<T*>(elements);
  for (int64_t i = 0; i < count; ++i) {
    out[i] = std::bit_cast<T>(FlipNegative(
        static_cast<Signed>(Directed(keys[i], direction) + kNansOfASign<T>)));
  }
}

// Bit i says whether keys[i] < limits[i], for at most 64.
template <typename Key>
uint64_t BitsBelow(const Key* keys, const Key* limits, int count) {
  uint64_t bits = 0;
  int i = 0;
  if constexpr (std::is_integral_v<Key>) {
    const hn::ScalableTag<Key> d;
    for (const int lanes = hn::Lanes(d); i + lanes <= count; i += lanes) {
      const auto below =
          hn::Lt(hn::LoadU(d, keys + i), hn::LoadU(d, limits + i));
      bits |= hn::BitsFromMask(d, below) << i;
    }
  }
  for (; i < count; ++i) bits |= uint64_t{keys[i] < limits[i]} << i;
  return bits;
}

template <typename T>
int FindBelow(const void* elements, int count, Direction direction,
              const KeyOf<T>* HWY_RESTRICT limits, KeyOf<T>* HWY_RESTRICT keys,
              int* HWY_RESTRICT positions) {
  constexpr int kBlock = 64;
  constexpr int kPrefetchBytes = 2048;
  const T* const in = static_cast<const T*>(elements);
  int found = 0;
  for (int begin = 0; begin < count; begin += kBlock) {
    const int size = std::min(kBlock, count - begin);
    if (size == kBlock && !kIsComplex<T>) {
      for (int i = 0; i < kBlock * sizeof(T); i += 64) {
        hwy::Prefetch(reinterpret_cast<const char*>(in + begin) +
                      kPrefetchBytes + i);
      }
      std::conditional_t<sizeof(T) == 8, int64_t, int32_t> below = 0;
      for (int i = begin; i < begin + kBlock; ++i) {
        below += Directed(OrderKey(in[i]), direction) < limits[i];
      }
      if (below == 0) continue;
    }
    Encode<T>(in + begin, size, direction, keys + begin);
    for (uint64_t bits = BitsBelow(keys + begin, limits + begin, size);
         bits != 0; bits &= bits - 1) {
      positions[found++] = begin + std::countr_zero(bits);
    }
  }
  return found;
}

AnyKeyLoops LoopsOf(Dtype dtype) {
  // Vectors of bools are loaded faster as bytes.
  return VisitDtype(dtype, []<typename Element>() -> AnyKeyLoops {
    using T =
        std::conditional_t<std::is_same_v<Element, bool>, uint8_t, Element>;
    KeyLoops<KeyOf<T>> loops = {.encode = Encode<T>,
                                .find_below = FindBelow<T>};
    if constexpr (!kIsComplex<T>) loops.decode = Decode<T>;
    if constexpr (IsFloat(kDtypeOf<T>)) loops.restore = Restore<T>;
    return loops;
  });
}

AnyKeyLoops LosslessLoopsOf(Dtype dtype) {
  return VisitDtype(dtype, []<typename T>() -> AnyKeyLoops {
    if constexpr (IsFloat(kDtypeOf<T>)) {
      return KeyLoops<KeyOf<T>>{EncodeLossless<T>, DecodeLossless<T>};
    } else {
      return LoopsOf(kDtypeOf<T>);
    }
  });
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(LoopsOf);
HWY_EXPORT(LosslessLoopsOf);

AnyKeyLoops KeyLoopsOf(Dtype dtype) {
  return HWY_DYNAMIC_DISPATCH(LoopsOf)(dtype);
}

AnyKeyLoops LosslessKeyLoopsOf(Dtype dtype) {
  return HWY_DYNAMIC_DISPATCH(LosslessLoopsOf)(dtype);
}

}  // namespace tensord::kernels
#endif
