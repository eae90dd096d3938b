#include "core/kernels/fft/fourier.h"

#include <cmath>
#include <complex>
#include <cstdint>
#include <numbers>
#include <random>
#include <vector>

#include "core/kernels/elementwise/as_dtype.h"
#include "core/runtime/rounding.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

// NOLINTNEXTLINE(google-runtime-float): the reference needs more bits than f64.
using Extended = long double;
using Signal = std::vector<Complex128>;

constexpr Transform::Form kForms[] = {Transform::kComplex, Transform::kFromReal,
                                      Transform::kToReal};

// The definition, in extended precision, of every `step`th result.
Signal NaiveDft(const Signal& x, bool inverse, int64_t step) {
  const int64_t n = std::ssize(x);
  std::vector<Extended> table(2 * n);
  Extended* const roots = table.data();
  for (int64_t j = 0; j < n; ++j) {
    const Extended angle = 2 * std::numbers::pi_v<Extended> * j / n;
    roots[2 * j] = std::cos(angle);
    roots[2 * j + 1] = inverse ? std::sin(angle) : -std::sin(angle);
  }
  const auto* parts = reinterpret_cast<const double*>(x.data());
  Signal y;
  for (int64_t k = 0; k < n; k += step) {
    Extended real = 0;
    Extended imag = 0;
    for (int64_t j = 0; j < n; ++j) {
      const Extended* root = roots + 2 * (j * k % n);
      real += parts[2 * j] * root[0] - parts[2 * j + 1] * root[1];
      imag += parts[2 * j] * root[1] + parts[2 * j + 1] * root[0];
    }
    y.emplace_back(real, imag);
  }
  return y;
}

// The whole sequence that `transform` takes `x` to stand for.
Signal Meant(Signal x, const Transform& transform) {
  const int64_t n = transform.length;
  for (int64_t j = 0; j < n; ++j) {
    const bool own_mirror = j == 0 || 2 * j == n;
    if (transform.form == Transform::kFromReal ||
        (transform.form == Transform::kToReal && own_mirror)) {
      x[j].imag(0);
    } else if (transform.form == Transform::kToReal && 2 * j > n) {
      x[j] = std::conj(x[n - j]);
    }
  }
  return x;
}

class FourierTest : public ThreadedTest {
 protected:
  ~FourierTest() override { hwy::SetSupportedTargetsForTest(0); }

  // Exact in f32.
  Signal Noise(int64_t count) {
    std::uniform_real_distribution<float> uniform(-1, 1);
    Signal x(count);
    for (Complex128& value : x) value = {uniform(random_), uniform(random_)};
    return x;
  }

  Signal SignalOf(const Tensor& x) const {
    return ElementsOf<Complex128>(AsDtype(context_, x, Dtype::kC128).value());
  }

  // The relative root-mean-square error, in epsilons of `precision`.
  static double Distance(const Signal& actual, const Signal& expected,
                         Dtype precision) {
    double error = 0;
    double size = 0;
    for (size_t j = 0; j < actual.size(); ++j) {
      error += std::norm(actual[j] - expected[j]);
      size += std::norm(expected[j]);
    }
    return std::sqrt(error / size) / FloatLimitsOf(precision).epsilon;
  }

  void Check(const Transform& transform, const std::vector<int64_t>& targets,
             int64_t step = 1) {
    const Signal x = Noise(transform.length);
    const Signal expected =
        NaiveDft(Meant(x, transform), transform.inverse, step);
    for (const int64_t target : targets) {
      hwy::SetSupportedTargetsForTest(target);
      for (const Dtype precision : {Dtype::kF32, Dtype::kF64}) {
        const Tensor y =
            Fourier(context_, TensorOf(x), transform, precision).value();
        ASSERT_EQ(y.count(), transform.result_extent());
        const Tensor some =
            y.View(y.layout().Sliced(0, 0, CeilDivide(y.count(), step), step));
        EXPECT_LT(Distance(SignalOf(some), expected, precision), 4)
            << "length " << transform.length << ", form " << transform.form
            << ", inverse " << transform.inverse << ", " << NameOf(precision)
            << ", " << hwy::TargetName(target);
      }
    }
  }

  std::mt19937 random_{std::mt19937::default_seed + GetParam()};
};

TEST_P(FourierTest, MatchesTheDefinitionAtEveryKindOfLength) {
  std::vector<int64_t> lengths = {125, 128, 243,  254, 257,
                                  360, 961, 1009, 1024};
  for (int64_t n = 1; n <= 76; ++n) lengths.push_back(n);
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  for (const int64_t n : lengths) {
    for (const Transform::Form form : kForms) {
      Check({.form = form, .length = n, .inverse = false}, targets);
      Check({.form = form, .length = n, .inverse = true}, targets);
    }
  }
}

TEST_P(FourierTest, LongLinesMatchTheDefinition) {
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  // Small primes, even and odd; a large one in one step; and no divisor to use.
  for (const int64_t n : {16800, 9801, 32 * 523, 8209, 2 * 8209}) {
    for (const Transform::Form form : kForms) {
      Check({.form = form, .length = n, .inverse = n % 3 == 0}, targets, 401);
    }
  }
}

// Its halves meet in the middle of a vector, and at the end of one.
TEST_P(FourierTest, ALongRealSignalComesBackWhole) {
  for (const int64_t n : {16800, 16902, 18432}) {
    // An odd offset, and padding.
    const Tensor noise = TensorOf(Noise(n + 1));
    const Tensor reals = AsDtype(context_, noise, Dtype::kF64).value();
    for (const int64_t given : {n, n - 5}) {
      const Tensor x = reals.View(reals.layout().Sliced(0, 1, given));
      const Tensor spectrum =
          Fourier(context_, x, {Transform::kFromReal, 0, n}, Dtype::kF64)
              .value();
      const Tensor back =
          Fourier(context_, spectrum, {Transform::kToReal, 0, n, true, 1.0 / n},
                  Dtype::kF64)
              .value();
      Signal expected = SignalOf(x);
      expected.resize(n);
      EXPECT_LT(Distance(SignalOf(back), expected, Dtype::kF64), 6) << n;
    }
  }
}

TEST_P(FourierTest, ALongImpulseGivesTheRootsOfUnity) {
  for (const int64_t n : {1 << 17, 100003}) {
    Signal expected(n);
    for (int64_t k = 0; k < n; ++k) {
      const Extended turns = static_cast<Extended>(3 * k % n) / n;
      expected[k] =
          std::polar(Extended{1}, -2 * std::numbers::pi_v<Extended> * turns);
    }
    for (const Dtype precision : {Dtype::kF32, Dtype::kF64}) {
      const Tensor y = Fourier(context_, TensorOf<double>({0, 0, 0, 1}),
                               {.length = n}, precision)
                           .value();
      EXPECT_LT(Distance(SignalOf(y), expected, precision), 6) << n;
    }
  }
}

TEST_P(FourierTest, ALineInABatchGetsTheSameBitsAsOnItsOwn) {
  struct Batch {
    Shape shape;
    int axis;
  };
  // Lines that are dense, adjacent, and adjacent only in short runs.
  for (const auto& [shape, axis] : {Batch{{37, 60}, 1},
                                    {{37, 77}, 1},
                                    {{74, 37}, 0},
                                    {{1024, 19}, 0},
                                    {{6, 450}, 0},
                                    {{7, 12, 3}, 1},
                                    {{2, 16800}, 1},
                                    {{8209, 2}, 0}}) {
    const Tensor x = TensorOf(Noise(CountOf(shape)), shape);
    const int64_t n = shape[axis];
    const auto lines = [&](const Tensor& all) {
      const Layout last = all.layout().Moved(axis, all.rank() - 1);
      return Reshape(context_, all.View(last),
                     {x.count() / n, last.shape.back()})
          .value();
    };
    const auto line = [](const Tensor& rows, int64_t i) {
      return rows.View(rows.layout().Selected(0, i));
    };
    const Tensor inputs = lines(x);
    for (const Transform::Form form : kForms) {
      const Tensor all =
          lines(Fourier(context_, x, {form, axis, n}, Dtype::kF32).value());
      for (int64_t i = 0; i < x.count() / n; ++i) {
        const Tensor one =
            Fourier(context_, line(inputs, i), {form, 0, n}, Dtype::kF32)
                .value();
        ASSERT_EQ(SignalOf(line(all, i)), SignalOf(one)) << n << " " << i;
      }
    }
  }
}

TEST_P(FourierTest, RefusesALengthBeyondTheBudget) {
  const absl::StatusOr<Tensor> y = Fourier(context_, TensorOf<double>({1}),
                                           {.length = 50'000'017}, Dtype::kF64);
  EXPECT_EQ(ReasonOf(y.status()), "MEMORY_LIMIT");
}

INSTANTIATE_TEST_SUITE_P(Threads, FourierTest, testing::Values(3));

}  // namespace
}  // namespace tensord::kernels
