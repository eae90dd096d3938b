// The rows of the table of functions for comparisons, truth values and bits.

#include <cmath>
#include <limits>

#include "core/kernels/elementwise/formulas.h"
#include "core/kernels/elementwise/function_table.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise/logic.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/loops-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

using Rule = Function::Rule;

template <typename T>
void SelectLoop(const void* const* inputs, void* output, size_t count) {
  const auto* condition = static_cast<const uint8_t*>(inputs[0]);
  const auto* yes = static_cast<const T*>(inputs[1]);
  const auto* no = static_cast<const T*>(inputs[2]);
  for (size_t i = 0; i < count; ++i) {
    // Both are loaded, so that this is a blend and not a branch.
    const T a = yes[i];
    const T b = no[i];
    if constexpr (std::is_integral_v<T>) {
      static_cast<T*>(output)[i] =
          b ^ ((a ^ b) & WrappingNegate<T>(condition[i]));
    } else {
      static_cast<T*>(output)[i] = condition[i] ? a : b;
    }
  }
}

// Selecting moves bits, NaN payloads included, so it goes by size alone.
void DefineWhere(FunctionTable& table) {
  Function& where = Define(table, "where", Rule::kSelect).function();
  for (const DtypeFacts& facts : kNumberDtypes) {
    where.Add(3, facts.dtype, facts.dtype,
              facts.size == 1   ? SelectLoop<uint8_t>
              : facts.size == 2 ? SelectLoop<uint16_t>
              : facts.size == 4 ? SelectLoop<uint32_t>
              : facts.size == 8 ? SelectLoop<uint64_t>
                                : SelectLoop<Complex128>);
  }
}

// The formula's masks for as many elements as a vector has lanes of type
// Narrow.
template <typename Narrow, typename Formula, typename T>
HWY_INLINE auto NarrowMasks(const T* a, const T* b) {
  const hn::ScalableTag<Narrow> narrow;
  if constexpr (sizeof(Narrow) == sizeof(T)) {
    const hn::ScalableTag<T> d;
    return hn::BitCast(narrow, hn::VecFromMask(d, Formula()(hn::LoadU(d, a),
                                                            hn::LoadU(d, b))));
  } else {
    using Wide = hwy::MakeWide<Narrow>;
    const size_t half = hn::Lanes(narrow) / 2;
    const auto low = NarrowMasks<Wide, Formula>(a, b);
    const auto high = NarrowMasks<Wide, Formula>(a + half, b + half);
    if constexpr (sizeof(Wide) == 8) {
      return hn::ConcatEven(narrow, hn::BitCast(narrow, high),
                            hn::BitCast(narrow, low));
    } else {
      return hn::OrderedDemote2To(narrow, low, high);
    }
  }
}

// Highway's != is false for a NaN on AVX2, so it has to be the inverse of ==.
template <typename Mask>
HWY_INLINE Mask Inverse(Mask mask) {
  if constexpr (std::is_same_v<Mask, bool>) {
    return !mask;
  } else {
    return hn::Not(mask);
  }
}

template <typename V>
HWY_INLINE V Magnitude(V v) {
  if constexpr (std::is_floating_point_v<V>) {
    return std::abs(v);
  } else {
    return hn::Abs(v);
  }
}

template <typename V>
HWY_INLINE V InfinityLike(V /*model*/) {
  if constexpr (std::is_floating_point_v<V>) {
    return std::numeric_limits<V>::infinity();
  } else {
    return hn::Inf(hn::DFromV<V>());
  }
}

// The formula compares vectors and elements alike.
template <typename T, typename Formula>
void CompareLoop(const void* const* inputs, void* output, size_t count) {
  const hn::ScalableTag<int8_t> d;
  const auto* a = static_cast<const T*>(inputs[0]);
  const auto* b = static_cast<const T*>(inputs[1]);
  auto* out = static_cast<int8_t*>(output);
  size_t at = 0;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    hn::StoreU(hn::Neg(NarrowMasks<int8_t, Formula>(a + at, b + at)), d,
               out + at);
  }
  HWY_UNROLL(1)
  for (; at < count; ++at) out[at] = Formula()(a[at], b[at]);
}

template <typename... T, typename Formula>
Define DefineComparison(FunctionTable& table, std::string_view name,
                        Types<T...>, Formula) {
  Define row(table, name, Rule::kComparison);
  (row.function().Add(2, kDtypeOf<T>, Dtype::kBool,
                      CompareLoop<Lane<T>, Formula>),
   ...);
  return row;
}

// A test of each float. The compiler's own loops narrow the masks several times
// more slowly.
template <typename T, typename Formula>
void TestLoop(const void* const* inputs, void* output, size_t count) {
  const void* twice[] = {inputs[0], inputs[0]};
  CompareLoop<T, Formula>(twice, output, count);
}

template <typename Formula>
Define DefineTest(FunctionTable& table, std::string_view name, Formula) {
  Define row(table, name);
  row.function().Add(1, Dtype::kF32, Dtype::kBool, TestLoop<float, Formula>);
  row.function().Add(1, Dtype::kF64, Dtype::kBool, TestLoop<double, Formula>);
  return row;
}

void DefineRows(FunctionTable& table) {
  DefineWhere(table);
  constexpr auto kBits = kBool + kUnsigned;
  // clang-format off
  DefineComparison(table, "equal", kBits + kFloats, BINARY(a == b))
      .SignedAlike(/*predicate=*/true).Elements(kComplexes, BINARY(a == b));
  DefineComparison(table, "not_equal", kBits + kFloats, BINARY(Inverse(a == b)))
      .SignedAlike(/*predicate=*/true).Elements(kComplexes, BINARY(a != b));
  DefineComparison(table, "less", kBool + kReals, BINARY(a < b));
  DefineComparison(table, "less_equal", kBool + kReals, BINARY(a <= b));
  DefineComparison(table, "greater", kBool + kReals, BINARY(a > b));
  DefineComparison(table, "greater_equal", kBool + kReals, BINARY(a >= b));

  DefineTest(table, "isnan", BINARY(Inverse(a == b)))
      .Elements(kComplexes, UNARY(std::isnan(a.real()) || std::isnan(a.imag())));
  DefineTest(table, "isinf", BINARY(Magnitude(a) == InfinityLike(b)))
      .Elements(kComplexes, UNARY(std::isinf(a.real()) || std::isinf(a.imag())));
  DefineTest(table, "isfinite", BINARY(Magnitude(a) < InfinityLike(b)))
      .Elements(kComplexes, UNARY(std::isfinite(a.real()) && std::isfinite(a.imag())));
  Define(table, "signbit").Elements(kFloats, UNARY(std::signbit(a)));

  constexpr auto kAnd = BINARY(hn::And(a, b));
  constexpr auto kOr = BINARY(hn::Or(a, b));
  constexpr auto kXor = BINARY(hn::Xor(a, b));
  constexpr auto kNot = UNARY(a ^ 1);
  Define(table, "logical_and", Rule::kLogical).Vectors(kBool, kAnd);
  Define(table, "logical_or", Rule::kLogical).Vectors(kBool, kOr);
  Define(table, "logical_xor", Rule::kLogical).Vectors(kBool, kXor);
  Define(table, "logical_not", Rule::kLogical).Elements(kBool, kNot);
  Define(table, "bitwise_and").Vectors(kBits, kAnd).SignedAlike();
  Define(table, "bitwise_or").Vectors(kBits, kOr).SignedAlike();
  Define(table, "bitwise_xor").Vectors(kBits, kXor).SignedAlike();
  Define(table, "bitwise_invert")
      .Elements(kBool, kNot)
      .Vectors(kUnsigned, UNARY(hn::Not(a))).SignedAlike();
  Define(table, "bitwise_left_shift").Elements(kUnsigned, BINARY(ShiftLeft(a, b))).SignedAlike();
  Define(table, "bitwise_right_shift").Elements(kIntegers, BINARY(ShiftRight(a, b)));
  // clang-format on
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(DefineRows);

void DefineLogic(FunctionTable& table) {
  HWY_DYNAMIC_DISPATCH(DefineRows)(table);
}

}  // namespace tensord::kernels
#endif
