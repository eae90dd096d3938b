// The rows of the elementwise functions, and of casts.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

// Rounded correctly. The reference is itself rounded, so a tie may go either
// way.
constexpr Tolerance kRounded = {0.5};
constexpr Tolerance kTranscendental = {4};

Examples ExamplesOf(int arity) {
  if (arity == 1) {
    return {"T[3,5,7]", "T[67]:special", "T[1031]", "T[]", "T[0,3]"};
  }
  if (arity == 2) {
    return {"T[3,5,7] T[3,5,7]", "T[1031]:special T[1031]:special",
            "T[11,1] T[19]",     "T[67] T[]",
            "T[] T[]",           "T[0,3] T[3]"};
  }
  return {"T[3,5,7] T[3,5,7] T[3,5,7]",
          "T[1031]:special T[1031]:special T[1031]", "T[5,1,1] T[3,1] T[7]",
          "T[] T[] T[]", "T[0,3] T[3] T[]"};
}

using OfElements = std::function<Number(Dtype, const Number*)>;

Row Pointwise(std::string step, int arity, Dtypes takes, DtypeRule result,
              Tolerance tolerance, const OfElements& function) {
  return {std::move(step), takes, ExamplesOf(arity),
          [=](const Given& x) {
            return Map(result(x.dtype), x.inputs,
                       [&](const Number* e) { return function(x.dtype, e); });
          },
          tolerance};
}

// A function of one or two numbers of type T.
template <typename T>
struct Function {
  // NOLINTBEGIN(google-explicit-constructor): rows give lambdas.
  Function(std::invocable<T> auto f)
      : arity(1), call([f](T a, T) { return T(f(a)); }) {}
  Function(std::invocable<T, T> auto f)
      : arity(2), call([f](T a, T b) { return T(f(a, b)); }) {}
  // NOLINTEND(google-explicit-constructor)

  int arity;
  std::function<T(T, T)> call;
};

Row OfReals(const char* name, Dtypes takes, DtypeRule result,
            Tolerance tolerance, const Function<Real>& f) {
  return Pointwise(
      name, f.arity, takes, result, tolerance,
      [f, result](Dtype input, const Number* e) {
        // A wide integer is rounded on its way into a float.
        const Dtype dtype = result(input);
        const auto operand = [&](int i) {
          return (IsFloat(dtype) ? Round(dtype, e[i]) : e[i]).real();
        };
        return f.call(operand(0), operand(f.arity - 1));
      });
}

Row OfFloats(const char* name, const Function<Real>& f) {
  return OfReals(name, kOrdered, FloatDtype, kTranscendental, f);
}

// The result wraps.
Row OfIntegers(const char* name, Dtypes takes, const Function<Int128>& f) {
  return Pointwise(
      name, f.arity, takes, Same, {}, [f](Dtype dtype, const Number* e) {
        return Wrap(dtype, f.call(static_cast<Int128>(e[0].real()),
                                  static_cast<Int128>(e[f.arity - 1].real())));
      });
}

Row OfNumbers(const char* name, Dtypes takes, DtypeRule result,
              Tolerance tolerance, const Function<Number>& f) {
  return Pointwise(
      name, f.arity, takes, result, tolerance,
      [f](Dtype, const Number* e) { return f.call(e[0], e[f.arity - 1]); });
}

Row OfComplexes(const char* name, const Function<Number>& f) {
  return OfNumbers(name, kComplexes, Same, kTranscendental, f);
}

// For a function whose special cases the standard leaves open.
Row OfModerateComplexes(const char* name, const Function<Number>& f) {
  Row row = OfComplexes(name, f);
  row.tolerance.scale = Tolerance::kElementOrAnyZero;
  for (std::string& example : row.examples) {
    example =
        absl::StrReplaceAll(example, {{":special", ""}, {"]", "]:moderate"}});
  }
  return row;
}

Int128 FloorDivide(Int128 a, Int128 b) {
  if (b == 0) return 0;
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Real Remainder(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(Real{0}, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

Int128 Power(Int128 base, Int128 exponent) {
  if (exponent < 0) {
    if (base != 1 && base != -1) return 0;
    exponent = -exponent;
  }
  uint64_t power = 1;
  for (int bit = 63; bit >= 0; --bit) {
    power *=
        power * ((exponent >> bit & 1) != 0 ? static_cast<uint64_t>(base) : 1);
  }
  return power;
}

Real Least(Real a, Real b) { return std::isnan(a) || a < b ? a : b; }
Real Greatest(Real a, Real b) { return std::isnan(a) || a > b ? a : b; }

Real LogAddExp(Real a, Real b) {
  if (a == b) return a + std::numbers::ln2_v<Real>;
  return Greatest(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

Number NextAfter(Dtype input, const Number* e) {
  const Dtype dtype = FloatDtype(input);
  const Real from = Round(dtype, e[0]).real();
  const Real to = Round(dtype, e[1]).real();
  if (std::isnan(from) || std::isnan(to)) return kNan;
  if (from == to) return to;
  if (std::isinf(from)) return std::copysign(Highest(dtype), from);
  const Real gap = Ulp(dtype, std::nextafter(from, to));
  const Real next = from < to ? from + gap : from - gap;
  return next == 0 ? std::copysign(Real{0}, from) : next;
}

// The standard gives the zero the sign of y, where C gives it that of sin(2y).
Number Tanh(Number z) {
  if (!std::isinf(z.real())) return std::tanh(z);
  return {std::copysign(Real{1}, z.real()), std::copysign(Real{0}, z.imag())};
}

bool IsInf(Number a) { return std::isinf(a.real()) || std::isinf(a.imag()); }

Row Closeness(const std::string& op, const char* parameters, Real rtol,
              Real atol, bool equal_nan) {
  Row row = Pointwise(
      absl::StrCat(op, " {", parameters, "}"), 2, kAll, Boolean, {},
      [=](Dtype, const Number* e) {
        if (IsNan(e[0]) || IsNan(e[1])) {
          return Truth(equal_nan && IsNan(e[0]) && IsNan(e[1]));
        }
        if (IsInf(e[0]) || IsInf(e[1])) return Truth(e[0] == e[1]);
        return Truth(std::abs(e[0] - e[1]) <= atol + rtol * std::abs(e[1]));
      });
  row.examples = {"T[3,5,7]:small T[5,1]:small",
                  "T[1031]:small T[1031]:small",
                  "T[]:small T[]:small",
                  "T[0,3] T[3]",
                  "T[3]=0,1,100 T[3]=0,1,100",
                  "f64[3]=1.000001,1e-9,inf f64[3]=1,0,inf",
                  "f32[2]=nan,1 f32[2]=nan,1",
                  "f32[5]=inf,inf,1,nan,1.0001 f32[5]=-inf,1,inf,1,1"};
  if (op == "allclose") {
    row.reference = [each = row.reference](const Given& x) {
      const Numbers close = each(x)[0].values;
      return Array{
          Dtype::kBool, {}, {Truth(std::ranges::count(close, Number()) == 0)}};
    };
  }
  return row;
}

Row NanToNum(const char* parameters, Real nan, std::optional<Real> posinf,
             std::optional<Real> neginf) {
  return Pointwise(absl::StrCat("nan_to_num {", parameters, "}"), 1, kAll, Same,
                   {}, [=](Dtype dtype, const Number* e) {
                     const auto finite = [&](Real x) {
                       if (x == kInfinity)
                         return posinf.value_or(Highest(dtype));
                       if (x == -kInfinity)
                         return neginf.value_or(Lowest(dtype));
                       return std::isnan(x) ? nan : x;
                     };
                     return Number(finite(e->real()), finite(e->imag()));
                   });
}

Row Where() {
  Row row = Pointwise("where", 3, kAll, Same, {}, [](Dtype, const Number* e) {
    return e[0] != Number() ? e[1] : e[2];
  });
  for (std::string& example : row.examples) example.replace(0, 1, "bool");
  return row;
}

Row Cast(Dtype to) {
  return {absl::StrCat("cast { dtype: DTYPE_",
                       absl::AsciiStrToUpper(NameOf(to)), " }"),
          kAll, ExamplesOf(1),
          [to](const Given& x) { return CastArray(x[0], to); }};
}

}  // namespace

Rows ElementwiseRows() {
  using N = Number;
  using I = Int128;
  using R = Real;
  // clang-format off
  Rows rows = {
    Pointwise("add", 2, kNumbers, Same, kRounded, [](Dtype t, const N* e) { return Add(t, e[0], e[1]); }),
    OfIntegers("subtract", kIntegers, [](I a, I b) { return a - b; }),
    OfNumbers("subtract", kInexact, Same, kRounded, [](N a, N b) { return a - b; }),
    Pointwise("multiply", 2, kRealNumbers, Same, kRounded, [](Dtype t, const N* e) { return Multiply(t, e[0], e[1]); }),
    OfModerateComplexes("multiply", [](N a, N b) { return a * b; }),
    OfReals("divide", kRealNumbers, MeanDtype, kRounded, [](R a, R b) { return a / b; }),
    OfModerateComplexes("divide", [](N a, N b) { return a / b; }),
    OfIntegers("floor_divide", kIntegers, FloorDivide),
    OfReals("floor_divide", kFloats, Same, {2}, [](R a, R b) { return std::floor(a / b); }),
    OfIntegers("remainder", kIntegers, [](I a, I b) { return b == 0 ? 0 : a - FloorDivide(a, b) * b; }),
    OfReals("remainder", kFloats, Same, kRounded, Remainder),
    OfIntegers("pow", kIntegers, Power),
    OfReals("pow", kFloats, Same, kTranscendental, [](R a, R b) { return std::pow(a, b); }),
    OfModerateComplexes("pow", [](N a, N b) { return std::pow(a, b); }),
    OfIntegers("negative", kIntegers, [](I a) { return -a; }),
    OfNumbers("negative", kInexact, Same, {}, [](N a) { return -a; }),
    OfNumbers("positive", kNumbers, Same, {}, [](N a) { return a; }),
    OfIntegers("abs", kBits, [](I a) { return a < 0 ? -a : a; }),
    OfReals("abs", kFloats, Same, {}, [](R a) { return std::abs(a); }),
    OfNumbers("abs", kComplexes, RealDtype, kTranscendental, [](N a) { return std::abs(a); }),
    OfReals("sign", kRealNumbers, Same, kAnyZero, [](R a) { return a > 0 ? 1 : a < 0 ? -1 : a; }),
    OfModerateComplexes("sign", [](N a) { return a / std::abs(a); }),
    Pointwise("square", 1, kRealNumbers, Same, kRounded, [](Dtype t, const N* e) { return Multiply(t, *e, *e); }),
    OfModerateComplexes("square", [](N a) { return a * a; }),
    OfReals("sqrt", kOrdered, FloatDtype, kRounded, [](R a) { return std::sqrt(a); }),
    OfComplexes("sqrt", [](N a) { return std::sqrt(a); }),
    OfReals("reciprocal", kRealNumbers, MeanDtype, kRounded, [](R a) { return 1 / a; }),
    OfModerateComplexes("reciprocal", [](N a) { return N(1) / a; }),

    OfReals("minimum", kOrdered, Same, kAnyZero, Least),
    OfReals("maximum", kOrdered, Same, kAnyZero, Greatest),
    Pointwise("clip", 3, kOrdered, Same, kAnyZero, [](Dtype, const N* e) { return Least(Greatest(e[0].real(), e[1].real()), e[2].real()); }),
    Where(),
    OfNumbers("equal", kAll, Boolean, {}, [](N a, N b) { return a == b; }),
    OfNumbers("not_equal", kAll, Boolean, {}, [](N a, N b) { return a != b; }),
    OfReals("less", kOrdered, Boolean, {}, [](R a, R b) { return a < b; }),
    OfReals("less_equal", kOrdered, Boolean, {}, [](R a, R b) { return a <= b; }),
    OfReals("greater", kOrdered, Boolean, {}, [](R a, R b) { return a > b; }),
    OfReals("greater_equal", kOrdered, Boolean, {}, [](R a, R b) { return a >= b; }),
    OfNumbers("logical_and", kAll, Boolean, {}, [](N a, N b) { return a != N() && b != N(); }),
    OfNumbers("logical_or", kAll, Boolean, {}, [](N a, N b) { return a != N() || b != N(); }),
    OfNumbers("logical_xor", kAll, Boolean, {}, [](N a, N b) { return (a != N()) != (b != N()); }),
    OfNumbers("logical_not", kAll, Boolean, {}, [](N a) { return a == N(); }),
    OfIntegers("bitwise_and", kBits, [](I a, I b) { return a & b; }),
    OfIntegers("bitwise_or", kBits, [](I a, I b) { return a | b; }),
    OfIntegers("bitwise_xor", kBits, [](I a, I b) { return a ^ b; }),
    OfIntegers("bitwise_invert", kBits, [](I a) { return ~a; }),
    OfIntegers("bitwise_left_shift", kIntegers, [](I a, I b) { return b < 0 || b > 63 ? 0 : a << b; }),
    OfIntegers("bitwise_right_shift", kIntegers, [](I a, I b) { return a >> (b < 0 || b > 63 ? 64 : b); }),

    OfReals("ceil", kOrdered, Same, {}, [](R a) { return std::ceil(a); }),
    OfReals("floor", kOrdered, Same, {}, [](R a) { return std::floor(a); }),
    OfReals("trunc", kOrdered, Same, {}, [](R a) { return std::trunc(a); }),
    OfNumbers("round", kAll, Same, {}, [](N a) { return N(std::rint(a.real()), std::rint(a.imag())); }),
    OfNumbers("isfinite", kAll, Boolean, {}, [](N a) { return !IsNan(a) && !IsInf(a); }),
    OfNumbers("isinf", kAll, Boolean, {}, IsInf),
    OfNumbers("isnan", kAll, Boolean, {}, IsNan),
    OfReals("signbit", kOrdered, Boolean, {}, [](R a) { return std::signbit(a); }),
    OfReals("copysign", kOrdered, FloatDtype, {}, [](R a, R b) { return std::copysign(a, b); }),
    Pointwise("nextafter", 2, kOrdered, FloatDtype, {}, NextAfter),

    OfFloats("exp", [](R a) { return std::exp(a); }),
    OfComplexes("exp", [](N a) { return std::exp(a); }),
    OfFloats("expm1", [](R a) { return std::expm1(a); }),
    OfModerateComplexes("expm1", [](N a) { return std::exp(a) - N(1); }),
    OfFloats("log", [](R a) { return std::log(a); }),
    OfComplexes("log", [](N a) { return std::log(a); }),
    OfFloats("log1p", [](R a) { return std::log1p(a); }),
    OfModerateComplexes("log1p", [](N a) { return std::log(a + R{1}); }),
    OfFloats("log2", [](R a) { return std::log2(a); }),
    OfComplexes("log2", [](N a) { return std::log(a) / std::numbers::ln2_v<R>; }),
    OfFloats("log10", [](R a) { return std::log10(a); }),
    OfComplexes("log10", [](N a) { return std::log(a) / std::numbers::ln10_v<R>; }),
    OfReals("logaddexp", kOrdered, FloatDtype, {4, Tolerance::kAtLeastOne}, LogAddExp),
    OfFloats("sin", [](R a) { return std::sin(a); }),
    OfComplexes("sin", [](N a) { return std::sin(a); }),
    OfFloats("cos", [](R a) { return std::cos(a); }),
    OfComplexes("cos", [](N a) { return std::cos(a); }),
    OfFloats("tan", [](R a) { return std::tan(a); }),
    OfComplexes("tan", [](N a) { return std::tan(a); }),
    OfFloats("asin", [](R a) { return std::asin(a); }),
    OfComplexes("asin", [](N a) { return std::asin(a); }),
    OfFloats("acos", [](R a) { return std::acos(a); }),
    OfComplexes("acos", [](N a) { return std::acos(a); }),
    OfFloats("atan", [](R a) { return std::atan(a); }),
    OfComplexes("atan", [](N a) { return std::atan(a); }),
    OfFloats("atan2", [](R a, R b) { return std::atan2(a, b); }),
    OfFloats("hypot", [](R a, R b) { return std::hypot(a, b); }),
    OfFloats("sinh", [](R a) { return std::sinh(a); }),
    OfComplexes("sinh", [](N a) { return std::sinh(a); }),
    OfFloats("cosh", [](R a) { return std::cosh(a); }),
    OfComplexes("cosh", [](N a) { return std::cosh(a); }),
    OfFloats("tanh", [](R a) { return std::tanh(a); }),
    OfComplexes("tanh", Tanh),
    OfFloats("asinh", [](R a) { return std::asinh(a); }),
    OfComplexes("asinh", [](N a) { return std::asinh(a); }),
    OfFloats("acosh", [](R a) { return std::acosh(a); }),
    OfComplexes("acosh", [](N a) { return std::acosh(a); }),
    OfFloats("atanh", [](R a) { return std::atanh(a); }),
    OfComplexes("atanh", [](N a) { return std::atanh(a); }),
    OfFloats("erf", [](R a) { return std::erf(a); }),

    OfNumbers("real", kAll, RealDtype, {}, [](N a) { return a.real(); }),
    OfNumbers("imag", kAll, RealDtype, {}, [](N a) { return a.imag(); }),
    OfNumbers("conj", kAll, Same, {}, [](N a) { return std::conj(a); }),

    Closeness("isclose", "", 1e-5, 1e-8, false),
    Closeness("isclose", "rtol: 0.3183 atol: 0.6 equal_nan: true", 0.3183, 0.6, true),
    Closeness("allclose", "", 1e-5, 1e-8, false),
    Closeness("allclose", "rtol: 0 atol: 7.9 equal_nan: true", 0, 7.9, true),
    NanToNum("", 0, std::nullopt, std::nullopt),
    NanToNum("nan: 1.5 posinf: 7 neginf: -9", 1.5, 7, -9),
  };
  // clang-format on
  for (const DtypeFacts& to : kNumberDtypes) rows.push_back(Cast(to.dtype));
  return rows;
}

}  // namespace tensord::ops::testing
