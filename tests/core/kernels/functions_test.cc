// Elementwise functions that have a fast way for ordinary operands, over the
// whole range of their dtypes.

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

#include "core/kernels/elementwise/expression.h"
#include "core/kernels/elementwise/function.h"
#include "tests/core/kernels/each_target.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

// NOLINTNEXTLINE(google-runtime-float): the reference has to be more exact.
using Exact = long double;

constexpr int kCount = 3001;

// Whether `actual` is within `ulps` units in the last place of `scale`. What is
// 0 or not finite must match.
template <typename T>
bool IsNear(T actual, Exact expected, double ulps, Exact scale) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(expected);
  if (std::isnan(rounded)) return std::isnan(actual);
  if (actual == rounded) return std::signbit(actual) == std::signbit(rounded);
  const int exponent = std::max(std::ilogb(scale), Limits::min_exponent - 1);
  return std::isfinite(rounded) &&
         std::abs(actual - expected) <=
             ulps * std::ldexp(Exact{Limits::epsilon()}, exponent);
}

class FunctionsTest : public ThreadedTest {
 protected:
  // Mostly near 1, but of every size, with some that are special.
  template <typename T>
  T Number() {
    using Limits = std::numeric_limits<T>;
    constexpr T kSpecial[] = {0,
                              1,
                              Limits::infinity(),
                              Limits::quiet_NaN(),
                              Limits::max(),
                              Limits::denorm_min()};
    const int range = random_() % 4 == 0 ? Limits::max_exponent + 20 : 8;
    const T size =
        random_() % 16 == 0
            ? kSpecial[random_() % std::size(kSpecial)]
            : std::ldexp(std::uniform_real_distribution<T>(1, 2)(random_),
                         std::uniform_int_distribution(-range, range)(random_));
    return random_() % 2 == 0 ? size : -size;
  }

  template <typename T>
  std::vector<T> Numbers() {
    std::vector<T> numbers(kCount);
    for (T& number : numbers) {
      if constexpr (kIsComplex<T>) {
        using Part = T::value_type;
        number = {Number<Part>(), Number<Part>()};
      } else {
        number = Number<T>();
      }
    }
    return numbers;
  }

  template <typename Result>
  std::vector<Result> Apply(std::string_view name,
                            std::vector<Expression> operands) const {
    const Function& function = *FindFunction(name);
    return ElementsOf<Result>(
        Evaluate(context_, Call(function, absl::MakeSpan(operands).first(
                                              function.arity())))
            .value());
  }

  // A function of one operand ignores the second.
  template <typename T>
  void ExpectNear(std::string_view name, double ulps,
                  Exact (*exact)(Exact, Exact)) {
    const std::vector<T> a = Numbers<T>();
    const std::vector<T> b = Numbers<T>();
    OnEachTarget([&] {
      const auto results = Apply<T>(name, {TensorOf(a), TensorOf(b)});
      for (int i = 0; i < kCount; ++i) {
        const Exact expected = exact(a[i], b[i]);
        ASSERT_TRUE(IsNear(results[i], expected, ulps, expected))
            << name << "(" << a[i] << ", " << b[i] << ") = " << results[i];
      }
    });
  }

  // Special values are those of the C library.
  template <typename T, typename Formula>
  void ExpectComplexNear(std::string_view name, Formula formula) {
    using Complex = std::complex<T>;
    const std::vector<Complex> a = Numbers<Complex>();
    const std::vector<Complex> b = Numbers<Complex>();
    OnEachTarget([&] {
      const auto results = Apply<Complex>(name, {TensorOf(a), TensorOf(b)});
      for (int i = 0; i < kCount; ++i) {
        std::complex<Exact> expected =
            formula(std::complex<Exact>(a[i]), std::complex<Exact>(b[i]));
        Exact scale = std::abs(expected);
        if (!std::isnormal(static_cast<T>(scale))) {
          expected = formula(a[i], b[i]);
          scale = std::isfinite(scale) ? scale : std::numeric_limits<T>::max();
        }
        // The sign of a part that vanishes beside the other is open.
        const auto is_near = [&](T actual, Exact part) {
          return actual == static_cast<T>(part) ||
                 IsNear(actual, part, 4, scale);
        };
        ASSERT_TRUE(is_near(results[i].real(), expected.real()) &&
                    is_near(results[i].imag(), expected.imag()))
            << name << a[i] << b[i] << " = " << results[i];
      }
    });
  }

  template <typename T>
  void ExpectIntegerDivisionsExact() {
    // Neighbours have one size, since the way is chosen for many together.
    std::vector<T> a;
    std::vector<T> b;
    for (const int bits : {7, 16, 32, 50, 51, 54, 64}) {
      const auto draw = [&](int most) {
        const auto number = static_cast<int64_t>(random_());
        return static_cast<T>(
            std::is_signed_v<T> ? number >> (64 - most)
                                : static_cast<uint64_t>(number) >> (64 - most));
      };
      for (int i = 0; i < 1024; ++i) {
        const T divisor = draw(1 + random_() % bits);
        b.push_back(divisor == 0 || divisor == T(-1) ? 3 : divisor);
        // Quotients that are whole, or only just not, are the hardest.
        const T dividend = draw(bits);
        a.push_back(
            i % 2 == 0 ? dividend
                       : static_cast<uint64_t>(dividend - dividend % b.back()) +
                             i % 3 - 1);
      }
    }
    OnEachTarget([&] {
      const auto quotients =
          Apply<T>("floor_divide", {TensorOf(a), TensorOf(b)});
      const auto rests = Apply<T>("remainder", {TensorOf(a), TensorOf(b)});
      for (size_t i = 0; i < a.size(); ++i) {
        const T rest = rests[i];
        ASSERT_TRUE(
            __int128_t{quotients[i]} * b[i] + rest == a[i] &&
            (b[i] > 0 ? rest >= 0 && rest < b[i] : rest <= 0 && rest > b[i]))
            << +a[i] << " over " << +b[i];
      }
    });
  }

  std::seed_seq seed_ = {5};
  std::mt19937_64 random_{seed_};
};

INSTANTIATE_TEST_SUITE_P(Threads, FunctionsTest, testing::Values(1));

TEST_P(FunctionsTest, LogarithmsAndHypotAreWithinTwoUlp) {
  const auto check = [&]<typename T>(T) {
    ExpectNear<T>("log", 2, [](Exact a, Exact) { return std::log(a); });
    ExpectNear<T>("log2", 2, [](Exact a, Exact) { return std::log2(a); });
    ExpectNear<T>("log1p", 2, [](Exact a, Exact) { return std::log1p(a); });
    ExpectNear<T>("hypot", 2,
                  [](Exact a, Exact b) { return std::hypot(a, b); });
  };
  check(float{});
  check(double{});
}

TEST_P(FunctionsTest, ExponentialsAndAnglesAreWithinFourUlp) {
  const auto check = [&]<typename T>(T) {
    ExpectNear<T>("exp", 2, [](Exact a, Exact) { return std::exp(a); });
    ExpectNear<T>("expm1", 4, [](Exact a, Exact) { return std::expm1(a); });
    ExpectNear<T>("sinh", 4, [](Exact a, Exact) { return std::sinh(a); });
    ExpectNear<T>("cosh", 4, [](Exact a, Exact) { return std::cosh(a); });
    ExpectNear<T>("tanh", 4, [](Exact a, Exact) { return std::tanh(a); });
    ExpectNear<T>("pow", 1, [](Exact a, Exact b) { return std::pow(a, b); });
    ExpectNear<T>("atan", 4, [](Exact a, Exact) { return std::atan(a); });
    ExpectNear<T>("atan2", 4,
                  [](Exact a, Exact b) { return std::atan2(a, b); });
  };
  check(float{});
  check(double{});
}

TEST_P(FunctionsTest, RemaindersOfFloatsAreRoundedOnce) {
  const auto remainder = [](Exact a, Exact b) {
    const Exact rest = std::fmod(a, b);
    if (rest == 0) return std::copysign(rest, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
  };
  ExpectNear<float>("remainder", 0.5, remainder);
  ExpectNear<double>("remainder", 0.501, remainder);
}

TEST_P(FunctionsTest, AQuotientThatRoundsUpToAnIntegerIsFlooredBelowIt) {
  const Tensor a = TensorOf<double>({1, -1, -1e-300, 0.0, 6});
  const Tensor b = TensorOf<double>({0.1, -0.1, 1e300, -2, 3});
  OnEachTarget([&] {
    EXPECT_EQ(Apply<double>("floor_divide", {a, b}),
              (std::vector<double>{9, 9, -1, 0, 2}));
    EXPECT_EQ(Apply<double>("remainder", {a, b}),
              (std::vector<double>{0.09999999999999995, -0.09999999999999995,
                                   1e300, 0, 0}));
  });
}

TEST_P(FunctionsTest, IntegerDivisionsAreExactAtEverySize) {
  ExpectIntegerDivisionsExact<int8_t>();
  ExpectIntegerDivisionsExact<uint16_t>();
  ExpectIntegerDivisionsExact<int32_t>();
  ExpectIntegerDivisionsExact<uint32_t>();
  ExpectIntegerDivisionsExact<int64_t>();
  ExpectIntegerDivisionsExact<uint64_t>();
}

TEST_P(FunctionsTest, ComplexFunctionsAreRightFromTinyToHuge) {
  const auto check = [&]<typename T>(T) {
    ExpectComplexNear<T>("divide", [](auto a, auto b) { return a / b; });
    ExpectComplexNear<T>("sqrt", [](auto a, auto) { return std::sqrt(a); });
    ExpectComplexNear<T>("exp", [](auto a, auto) { return std::exp(a); });
  };
  check(float{});
  check(double{});
}

TEST_P(FunctionsTest, SimplePowersKeepTheSpecialValuesOfPow) {
  const std::vector<float> x = Numbers<float>();
  for (const double power : {2.0, 3.0, 4.0, 0.5, -0.5, -1.0, -2.0}) {
    const auto results = Apply<float>("pow", {TensorOf(x), power});
    for (int i = 0; i < kCount; ++i) {
      const Exact expected = std::pow(Exact{x[i]}, power);
      ASSERT_TRUE(IsNear(results[i], expected, 3, expected))
          << x[i] << " ** " << power << " = " << results[i];
    }
  }
}

}  // namespace
}  // namespace tensord::kernels
