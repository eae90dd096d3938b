// The element types, their C++ counterparts, and how they promote.

#ifndef TENSORD_CORE_TENSOR_DTYPE_H_
#define TENSORD_CORE_TENSOR_DTYPE_H_

#include <array>
#include <complex>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "core/tensor/half.h"

namespace tensord::inline tensor {

// In the order of the protocol's enum.
enum class Dtype : uint8_t {
  kBool,  // Always 0 or 1 in memory.
  kU8,
  kU16,
  kU32,
  kU64,
  kI8,
  kI16,
  kI32,
  kI64,
  kF16,
  kBf16,
  kF32,
  kF64,
  kC64,
  kC128,
  kString,  // See strings.h.
};

// In the order of promotion, except that the two integer kinds rank alike,
// and that strings mix with nothing else.
enum class Kind : uint8_t {
  kBool,
  kUnsigned,
  kSigned,
  kFloat,
  kComplex,
  kString
};

struct DtypeFacts {
  Dtype dtype;
  std::string_view name;
  Kind kind;
  int size;
};

inline constexpr auto kDtypes = std::to_array<DtypeFacts>({
    {Dtype::kBool, "bool", Kind::kBool, 1},
    {Dtype::kU8, "u8", Kind::kUnsigned, 1},
    {Dtype::kU16, "u16", Kind::kUnsigned, 2},
    {Dtype::kU32, "u32", Kind::kUnsigned, 4},
    {Dtype::kU64, "u64", Kind::kUnsigned, 8},
    {Dtype::kI8, "i8", Kind::kSigned, 1},
    {Dtype::kI16, "i16", Kind::kSigned, 2},
    {Dtype::kI32, "i32", Kind::kSigned, 4},
    {Dtype::kI64, "i64", Kind::kSigned, 8},
    {Dtype::kF16, "f16", Kind::kFloat, 2},
    {Dtype::kBf16, "bf16", Kind::kFloat, 2},
    {Dtype::kF32, "f32", Kind::kFloat, 4},
    {Dtype::kF64, "f64", Kind::kFloat, 8},
    {Dtype::kC64, "c64", Kind::kComplex, 8},
    {Dtype::kC128, "c128", Kind::kComplex, 16},
    {Dtype::kString, "string", Kind::kString, 16},
});

// Those that have arithmetic, which is all but the last.
inline constexpr auto kNumberDtypes =
    std::span(kDtypes).first<kDtypes.size() - 1>();

constexpr int IndexOf(Dtype dtype) { return static_cast<int>(dtype); }
constexpr std::string_view NameOf(Dtype dtype) {
  return kDtypes[IndexOf(dtype)].name;
}
constexpr Kind KindOf(Dtype dtype) { return kDtypes[IndexOf(dtype)].kind; }
constexpr int64_t SizeOf(Dtype dtype) { return kDtypes[IndexOf(dtype)].size; }

constexpr bool IsInteger(Dtype dtype) {
  return KindOf(dtype) == Kind::kUnsigned || KindOf(dtype) == Kind::kSigned;
}
constexpr bool IsFloat(Dtype dtype) { return KindOf(dtype) == Kind::kFloat; }
constexpr bool IsComplex(Dtype dtype) {
  return KindOf(dtype) == Kind::kComplex;
}
constexpr bool IsInexact(Dtype dtype) {
  return IsFloat(dtype) || IsComplex(dtype);
}
constexpr bool IsString(Dtype dtype) { return dtype == Dtype::kString; }
constexpr bool IsHalf(Dtype dtype) {
  return IsFloat(dtype) && SizeOf(dtype) == 2;
}

template <typename Sink>
void AbslStringify(Sink& sink, Dtype dtype) {
  sink.Append(NameOf(dtype));
}

// The smallest dtype that holds both, as in NumPy 2; f16 with bf16 gives f32.
// Both are strings or neither is.
Dtype Promote(Dtype a, Dtype b);

// The dtype that arithmetic happens in: f32 for f16 and bf16.
constexpr Dtype ComputeDtype(Dtype dtype) {
  return IsHalf(dtype) ? Dtype::kF32 : dtype;
}

// The dtype of a complex number's parts; any other dtype itself.
constexpr Dtype RealDtype(Dtype dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == Dtype::kC64 ? Dtype::kF32 : Dtype::kF64;
}

// The default dtype of a sum: bools and integers widen to 64 bits.
constexpr Dtype AccumulatorDtype(Dtype dtype) {
  if (IsInexact(dtype)) return dtype;
  return KindOf(dtype) == Kind::kUnsigned ? Dtype::kU64 : Dtype::kI64;
}

// The dtype of a mean: f64 for bools and integers.
constexpr Dtype MeanDtype(Dtype dtype) {
  return IsInexact(dtype) ? dtype : Dtype::kF64;
}

// The bounds of a real floating-point dtype, or of a complex one's parts.
struct FloatLimits {
  double highest;
  double smallest_normal;
  double epsilon;
};
FloatLimits FloatLimitsOf(Dtype dtype);

// The bounds of bool or an integer dtype.
struct IntegerLimits {
  int64_t lowest;
  uint64_t highest;
};
IntegerLimits IntegerLimitsOf(Dtype dtype);

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

template <typename T>
inline constexpr bool kIsHalf =
    std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <typename T>
inline constexpr bool kIsComplex =
    std::is_same_v<T, Complex64> || std::is_same_v<T, Complex128>;

// Ends the process: ops refuse strings before they reach a kernel for numbers.
[[noreturn]] void StringIsNoNumber();

// Returns visit.operator()<T>() for the C++ type of a number's `dtype`:
//   VisitDtype(dtype, [&]<typename T>() { ... });
template <typename Visit>
constexpr decltype(auto) VisitDtype(Dtype dtype, Visit&& visit) {
  // clang-format off
  switch (dtype) {
    case Dtype::kBool: return visit.template operator()<bool>();
    case Dtype::kU8:   return visit.template operator()<uint8_t>();
    case Dtype::kU16:  return visit.template operator()<uint16_t>();
    case Dtype::kU32:  return visit.template operator()<uint32_t>();
    case Dtype::kU64:  return visit.template operator()<uint64_t>();
    case Dtype::kI8:   return visit.template operator()<int8_t>();
    case Dtype::kI16:  return visit.template operator()<int16_t>();
    case Dtype::kI32:  return visit.template operator()<int32_t>();
    case Dtype::kI64:  return visit.template operator()<int64_t>();
    case Dtype::kF16:  return visit.template operator()<Float16>();
    case Dtype::kBf16: return visit.template operator()<BFloat16>();
    case Dtype::kF32:  return visit.template operator()<float>();
    case Dtype::kF64:  return visit.template operator()<double>();
    case Dtype::kC64:  return visit.template operator()<Complex64>();
    case Dtype::kC128: break;
    case Dtype::kString: StringIsNoNumber();
  }
  // clang-format on
  return visit.template operator()<Complex128>();
}

// The dtype of the C++ type T.
template <typename T>
inline constexpr Dtype kDtypeOf = [] {
  int index = 0;
  while (!VisitDtype(kDtypes.at(index).dtype,
                     []<typename U>() { return std::is_same_v<T, U>; })) {
    ++index;
  }
  return kDtypes[index].dtype;
}();

// An element that is only moved, never interpreted.
template <int kSize>
struct Opaque {
  unsigned char bytes[kSize];
};

// Like VisitDtype with T = Opaque<size>, for five instantiations instead of 16.
template <typename Visit>
constexpr decltype(auto) VisitSize(Dtype dtype, Visit&& visit) {
  // clang-format off
  switch (SizeOf(dtype)) {
    case 1:  return visit.template operator()<Opaque<1>>();
    case 2:  return visit.template operator()<Opaque<2>>();
    case 4:  return visit.template operator()<Opaque<4>>();
    case 8:  return visit.template operator()<Opaque<8>>();
    default: return visit.template operator()<Opaque<16>>();
  }
  // clang-format on
}

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_DTYPE_H_
