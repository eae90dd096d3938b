// For kernels that solve one small problem in each lane of a vector, with the
// code that would solve a single one: numbers that fill a vector, and the
// transposition that brings rows into that form and back.

#if defined(TENSORD_CORE_KERNELS_SIMD_LANES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_LANES_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_LANES_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_LANES_INL_H_
#endif

#include <algorithm>
#include <array>
#include <complex>
#include <concepts>
#include <cstdint>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE::lanes {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Vector = hn::Vec<Tag<T>>;
template <typename T>
inline constexpr int kCount = hn::MaxLanes(Tag<T>());

// A complex number in each lane.
template <typename T>
struct Pair {
  HWY_INLINE Pair operator+(Pair other) const {
    return {hn::Add(real, other.real), hn::Add(imag, other.imag)};
  }
  HWY_INLINE Pair operator-(Pair other) const {
    return {hn::Sub(real, other.real), hn::Sub(imag, other.imag)};
  }
  HWY_INLINE Pair operator*(Pair other) const {
    return {hn::NegMulAdd(imag, other.imag, hn::Mul(real, other.real)),
            hn::MulAdd(real, other.imag, hn::Mul(imag, other.real))};
  }
  HWY_INLINE Pair operator*(Vector<T> factor) const {
    return {hn::Mul(real, factor), hn::Mul(imag, factor)};
  }
  // This plus, and minus, i times `other`.
  HWY_INLINE Pair PlusI(Pair other) const {
    return {hn::Sub(real, other.imag), hn::Add(imag, other.real)};
  }
  HWY_INLINE Pair MinusI(Pair other) const {
    return {hn::Add(real, other.imag), hn::Sub(imag, other.real)};
  }

  Vector<T> real;
  Vector<T> imag;
};

// The functions below take a Vector or a Pair alike.

// `value` in every lane.
template <std::floating_point T>
HWY_INLINE Vector<T> All(T value) {
  return hn::Set(Tag<T>(), value);
}
template <typename T>
HWY_INLINE Pair<T> All(const std::complex<T>& value) {
  // Broadcasts from memory need no shuffle.
  const T* const parts = reinterpret_cast<const T*>(&value);
  return {All(parts[0]), All(parts[1])};
}

template <typename V, typename T = hn::TFromV<V>>
HWY_INLINE T SumOfAll(V x) {
  return hn::ReduceSum(Tag<T>(), x);
}
template <typename T>
HWY_INLINE std::complex<T> SumOfAll(Pair<T> x) {
  return {SumOfAll(x.real), SumOfAll(x.imag)};
}

template <typename V, typename T = hn::TFromV<V>>
HWY_INLINE V Conjugate(V x) {
  return x;
}
template <typename T>
HWY_INLINE Pair<T> Conjugate(Pair<T> x) {
  return {x.real, hn::Neg(x.imag)};
}

// a b + c.
using hn::MulAdd;
template <typename T>
HWY_INLINE Pair<T> MulAdd(Pair<T> a, Vector<T> b, Pair<T> c) {
  return {hn::MulAdd(a.real, b, c.real), hn::MulAdd(a.imag, b, c.imag)};
}
template <typename T>
HWY_INLINE Pair<T> MulAdd(Pair<T> a, Pair<T> b, Pair<T> c) {
  return {hn::NegMulAdd(a.imag, b.imag, hn::MulAdd(a.real, b.real, c.real)),
          hn::MulAdd(a.real, b.imag, hn::MulAdd(a.imag, b.real, c.imag))};
}

// c - a b.
using hn::NegMulAdd;
template <typename T>
HWY_INLINE Pair<T> NegMulAdd(Pair<T> a, Pair<T> b, Pair<T> c) {
  return {hn::MulAdd(a.imag, b.imag, hn::NegMulAdd(a.real, b.real, c.real)),
          hn::NegMulAdd(a.real, b.imag, hn::NegMulAdd(a.imag, b.real, c.imag))};
}

// As many adjacent numbers as there are lanes.
template <std::floating_point T>
HWY_INLINE Vector<T> LoadNumbers(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}
template <typename T>
HWY_INLINE Pair<T> LoadNumbers(const std::complex<T>* from) {
  Pair<T> x;
  hn::LoadInterleaved2(Tag<T>(), reinterpret_cast<const T*>(from), x.real,
                       x.imag);
  return x;
}
template <std::floating_point T>
HWY_INLINE void StoreNumbers(Vector<T> x, T* to) {
  hn::StoreU(x, Tag<T>(), to);
}
template <typename T>
HWY_INLINE void StoreNumbers(Pair<T> x, std::complex<T>* to) {
  hn::StoreInterleaved2(x.real, x.imag, Tag<T>(), reinterpret_cast<T*>(to));
}

// The vector that has a T in each lane.
template <typename T>
using Number = decltype(LoadNumbers(static_cast<const T*>(nullptr)));

// Transposes a square of kCount<T> vectors, by riffling its two halves until
// each bit of a row's number has changed places with one of the column's.
template <typename T>
HWY_INLINE void Transpose(Vector<T>* rows) {
  const Tag<T> d;
  // AVX2 is slow to interleave across the halves of a vector, so there the
  // quarters of the square are transposed, and two of them exchanged.
  constexpr bool kQuartered = sizeof(Vector<T>) == 32;
  constexpr int kSide = kQuartered ? kCount<T> / 2 : kCount<T>;
#pragma unroll
  for (int round = 1; round < kSide; round *= 2) {
    Vector<T> riffled[kCount<T>];
#pragma unroll
    for (int i = 0; i < kCount<T>; i += 2) {
      const int from = i / kSide * kSide + i % kSide / 2;
      const Vector<T> a = rows[from];
      const Vector<T> b = rows[from + kSide / 2];
      if constexpr (kQuartered) {
        riffled[i] = hn::InterleaveLower(d, a, b);
        riffled[i + 1] = hn::InterleaveUpper(d, a, b);
      } else {
        riffled[i] = hn::InterleaveWholeLower(d, a, b);
        riffled[i + 1] = hn::InterleaveWholeUpper(d, a, b);
      }
    }
    for (int i = 0; i < kCount<T>; ++i) rows[i] = riffled[i];
  }
  for (int i = 0; kQuartered && i < kSide; ++i) {
    const Vector<T> top = rows[i];
    rows[i] = hn::ConcatLowerLower(d, rows[i + kSide], top);
    rows[i + kSide] = hn::ConcatUpperUpper(d, rows[i + kSide], top);
  }
}

// Where each lane's row begins. Lanes that have no row of their own repeat
// another's, so that they read and write only what it does.
template <typename T>
using Rows = std::array<T*, kCount<T>>;

// Lane q of to[i] becomes rows[q][i], for each i below `count`.
template <typename T>
void FromRows(const Rows<T> rows, int64_t count, Vector<T>* to) {
  constexpr int kSide = kCount<T>;
  if (count < kSide) {
    for (int64_t i = 0; i < count; ++i) {
      T* const lane = reinterpret_cast<T*>(to + i);
      for (int q = 0; q < kSide; ++q) lane[q] = rows[q][i];
    }
    return;
  }
  for (int64_t next = 0; next < count; next += kSide) {
    const int64_t at = std::min(next, count - kSide);
    Vector<T> square[kSide];
    for (int q = 0; q < kSide; ++q) square[q] = LoadNumbers(rows[q] + at);
    Transpose<T>(square);
    for (int i = 0; i < kSide; ++i) to[at + i] = square[i];
  }
}

// rows[q][i] becomes lane q of from(i), for each i below `count`.
template <typename T, typename From>
void ToRows(const From from, int64_t count, const Rows<T> rows) {
  constexpr int kSide = kCount<T>;
  if (count < kSide) {
    for (int64_t i = 0; i < count; ++i) {
      T lane[kSide];
      StoreNumbers(from(i), lane);
      for (int q = 0; q < kSide; ++q) rows[q][i] = lane[q];
    }
    return;
  }
  for (int64_t next = 0; next < count; next += kSide) {
    const int64_t at = std::min(next, count - kSide);
    Vector<T> square[kSide];
#pragma unroll
    for (int i = 0; i < kSide; ++i) square[i] = from(at + i);
    Transpose<T>(square);
    for (int q = 0; q < kSide; ++q) StoreNumbers(square[q], rows[q] + at);
  }
}

}  // namespace tensord::kernels::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_CORE_KERNELS_SIMD_LANES_INL_H_
