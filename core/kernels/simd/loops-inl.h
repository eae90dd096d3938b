// Turns a formula for one vector, or for one element, into a Loop for each
// dtype in a list, and adds those to a function. Included once per SIMD target.
//
//   Define(table, "add").Vectors(kFloats, BINARY(hn::Add(a, b)))
//                       .Elements(kComplexes, BINARY(a + b));
//
// The compiler vectorises most formulas for elements too, with the target's
// instructions; that is simpler where operands and result differ in width.

#if defined(TENSORD_CORE_KERNELS_SIMD_LOOPS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_LOOPS_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_LOOPS_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_LOOPS_INL_H_
#endif

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "core/kernels/elementwise/function.h"
#include "core/tensor/dtype.h"
#include "hwy/highway.h"

// A formula of `a`, `b` and `c`, which are vectors or elements.
#undef UNARY
#undef BINARY
#undef TERNARY
#define UNARY(...) []([[maybe_unused]] auto a) HWY_ATTR { return __VA_ARGS__; }
#define BINARY(...) [](auto a, auto b) HWY_ATTR { return __VA_ARGS__; }
#define TERNARY(...) [](auto a, auto b, auto c) HWY_ATTR { return __VA_ARGS__; }

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename... T>
struct Types {};

template <typename... A, typename... B>
constexpr Types<A..., B...> operator+(Types<A...>, Types<B...>) {
  return {};
}

inline constexpr Types<bool> kBool;
inline constexpr Types<uint8_t, uint16_t, uint32_t, uint64_t> kUnsigned;
inline constexpr Types<int8_t, int16_t, int32_t, int64_t> kSigned;
inline constexpr Types<float, double> kFloats;
inline constexpr Types<Float16, BFloat16> kHalves;
inline constexpr Types<Complex64, Complex128> kComplexes;
inline constexpr auto kIntegers = kUnsigned + kSigned;
inline constexpr auto kReals = kIntegers + kFloats;

// A bool is a byte to Highway, and to the vectoriser.
template <typename T>
using Lane = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <typename Formula, typename V>
constexpr int kArity = std::is_invocable_v<Formula, V>      ? 1
                       : std::is_invocable_v<Formula, V, V> ? 2
                                                            : 3;

// The formula applied to get(0), get(1) and get(2), as far as it takes them.
template <typename Formula, typename Get>
HWY_INLINE auto ApplyFormula(Get get) {
  constexpr int kCount = kArity<Formula, decltype(get(0))>;
  if constexpr (kCount == 1) {
    return Formula()(get(0));
  } else if constexpr (kCount == 2) {
    return Formula()(get(0), get(1));
  } else {
    return Formula()(get(0), get(1), get(2));
  }
}

template <typename T, typename Formula>
void VectorLoop(const void* const* inputs, void* output, size_t count) {
  const hn::ScalableTag<T> d;
  const T* in[kMaxArity] = {};
  for (int i = 0; i < kArity<Formula, hn::Vec<decltype(d)>>; ++i) {
    in[i] = static_cast<const T*>(inputs[i]);
  }
  T* out = static_cast<T*>(output);
  size_t at = 0;
  HWY_UNROLL(2)
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    hn::StoreU(ApplyFormula<Formula>(
                   [&](int i) HWY_ATTR { return hn::LoadU(d, in[i] + at); }),
               d, out + at);
  }
  if (at == count) return;
  // The rest goes through a whole vector on the stack. Highway's partial loads
  // would make every loop several times larger on targets without masks.
  HWY_ALIGN T lanes[hn::MaxLanes(d)] = {};
  const size_t bytes = (count - at) * sizeof(T);
  hn::Store(ApplyFormula<Formula>([&](int i) HWY_ATTR {
              std::memcpy(lanes, in[i] + at, bytes);
              return hn::Load(d, lanes);
            }),
            d, lanes);
  std::memcpy(out + at, lanes, bytes);
}

template <typename T, typename Result, typename Formula>
void ElementLoop(const void* const* inputs, void* output, size_t count) {
  const T* in[kMaxArity] = {};
  for (int i = 0; i < kArity<Formula, T>; ++i)
    in[i] = static_cast<const T*>(inputs[i]);
  auto* out = static_cast<Result*>(output);
  for (size_t at = 0; at < count; ++at) {
    out[at] = static_cast<Result>(
        ApplyFormula<Formula>([&](int i) HWY_ATTR { return in[i][at]; }));
  }
}

// For two operands. `Detect` gives an element's Hazards.
template <typename T, typename Formula, typename Detect>
Hazards DetectingElementLoop(const void* const* inputs, void* output,
                             size_t count) {
  const auto* a = static_cast<const T*>(inputs[0]);
  const auto* b = static_cast<const T*>(inputs[1]);
  auto* out = static_cast<T*>(output);
  Hazards met = 0;
  for (size_t at = 0; at < count; ++at) {
    met |= Detect()(a[at], b[at]);
    out[at] = Formula()(a[at], b[at]);
  }
  return met;
}

template <size_t kSize>
void CopyLoop(const void* const* inputs, void* output, size_t count) {
  std::memmove(output, inputs[0], count * kSize);
}

// A row of the table of functions.
class Define {
 public:
  Define(FunctionTable& table, std::string_view name,
         Function::Rule rule = Function::Rule::kPlain)
      : function_(table.try_emplace(name, name, rule).first->second) {}

  template <typename... T, typename Formula>
  Define& Vectors(Types<T...>, Formula) {
    (function_.Add(kArity<Formula, hn::Vec<hn::ScalableTag<Lane<T>>>>,
                   kDtypeOf<T>, kDtypeOf<T>, VectorLoop<Lane<T>, Formula>),
     ...);
    return *this;
  }

  // The result has the type that the formula gives, except that an integer
  // keeps the operands' type, which C++ would widen to int.
  template <typename... T, typename Formula>
  Define& Elements(Types<T...>, Formula) {
    (AddElements<T, Formula>(), ...);
    return *this;
  }

  // The same for integers, with a formula for the Hazards of an element.
  template <typename... T, typename Formula, typename Detect>
  Define& Elements(Types<T...>, Formula, Detect) {
    (function_.Add(kArity<Formula, T>, kDtypeOf<T>, kDtypeOf<T>,
                   ElementLoop<T, T, Formula>,
                   DetectingElementLoop<T, Formula, Detect>),
     ...);
    return *this;
  }

  // The function changes nothing in these dtypes.
  template <typename... T>
  Define& Identity(Types<T...>) {
    (function_.Add(1, kDtypeOf<T>, kDtypeOf<T>, CopyLoop<sizeof(T)>), ...);
    return *this;
  }

  // Signed integers use the loops of the unsigned ones, whose bits come out the
  // same. If `predicate`, the result is a bool.
  Define& SignedAlike(bool predicate = false) {
    for (int i = 0; i < 4; ++i) {
      const Dtype dtype = kDtypes[IndexOf(Dtype::kI8) + i].dtype;
      function_.Add(function_.arity(), dtype, predicate ? Dtype::kBool : dtype,
                    function_.LoopFor(kDtypes[IndexOf(Dtype::kU8) + i].dtype));
    }
    return *this;
  }

  Function& function() { return function_; }

 private:
  template <typename T, typename Formula>
  void AddElements() {
    using Given =
        decltype(ApplyFormula<Formula>([](int) { return Lane<T>(); }));
    constexpr bool kWidened =
        std::is_integral_v<Given> && !std::is_same_v<Given, bool>;
    using Result = std::conditional_t<kWidened, T, Given>;
    function_.Add(kArity<Formula, Lane<T>>, kDtypeOf<T>, kDtypeOf<Result>,
                  ElementLoop<Lane<T>, Lane<Result>, Formula>);
  }

  Function& function_;
};

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
