// Sizes at which LAPACK takes its blocked and divide-and-conquer paths, and so
// needs all of its workspace, and input that it is not made for.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/linalg/batch.h"
#include "core/kernels/linalg/factor.h"
#include "core/kernels/linalg/interruption.h"
#include "core/kernels/linalg/openblas.h"
#include "core/kernels/linalg/spectrum.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/reduce/reduce.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

constexpr Dtype kLapackDtypes[] = {Dtype::kF32, Dtype::kF64, Dtype::kC64,
                                   Dtype::kC128};

class LapackTest : public ThreadedTest {
 protected:
  Tensor Noise(Dtype dtype, ShapeView shape) {
    std::uniform_real_distribution<double> uniform(-1, 1);
    std::vector<Complex128> x(CountOf(shape));
    for (Complex128& value : x) value = {uniform(random_), uniform(random_)};
    return AsDtype(context_, TensorOf(x, shape), dtype).value();
  }

  Tensor Times(const Tensor& a, const Tensor& b) const {
    return Matmul(context_, a, b, Promote(a.dtype(), b.dtype())).value();
  }

  Tensor Adjoint(const Tensor& x) const {
    return Evaluate(context_, Call("conj", {Transposed(x)})).value();
  }

  // Each column of `matrices` times its own number.
  Tensor Scaled(const Tensor& matrices, const Tensor& values) const {
    const Tensor row = values.View(values.layout().Expanded(values.rank() - 1));
    return Evaluate(context_, Expression(matrices) * row).value();
  }

  double Largest(const Expression& x) const {
    const Axes all = AllAxes(std::ssize(x.shape()));
    return Reduce(context_, Fold::kMax, Call("abs", {x}), all)
        ->At(0)
        .As<double>();
  }

  // The largest difference relative to the largest element, in epsilons.
  double Distance(const Tensor& a, const Tensor& b) const {
    return Largest(Expression(a) - b) / Largest(b) /
           FloatLimitsOf(b.dtype()).epsilon;
  }

  std::mt19937 random_{std::mt19937::default_seed + GetParam()};
};

TEST_P(LapackTest, FactorsOfRectangularMatricesMultiplyBack) {
  for (const Dtype dtype : kLapackDtypes) {
    for (const auto& [m, n] : {std::pair(150, 40), {40, 150}, {70, 60}}) {
      const Tensor x = Noise(dtype, {3, m, n});
      const int64_t k = std::min(m, n);
      for (const bool full : {false, true}) {
        SCOPED_TRACE(absl::StrCat(x.type(), full ? " full" : ""));
        const Tensors qr = Qr(context_, x, dtype, full).value();
        EXPECT_LT(Distance(Times(qr[0], qr[1]), x), 100);
        const Tensors svd = Svd(context_, x, dtype, full).value();
        const Tensor u = svd[0].View(svd[0].layout().Sliced(2, 0, k));
        const Tensor vh = svd[2].View(svd[2].layout().Sliced(1, 0, k));
        EXPECT_LT(Distance(Times(Scaled(u, svd[1]), vh), x), 500);
        EXPECT_LT(Distance(SingularValues(context_, x, dtype).value(), svd[1]),
                  100);
      }
    }
  }
}

TEST_P(LapackTest, ResultsForSquareMatricesSatisfyTheirEquations) {
  for (const Dtype dtype : kLapackDtypes) {
    SCOPED_TRACE(NameOf(dtype));
    const Tensor x = Noise(dtype, {3, 80, 80});
    const Tensors eigen = Eigen(context_, x, dtype, true).value();
    EXPECT_LT(Distance(Times(x, eigen[1]), Scaled(eigen[1], eigen[0])), 500);

    const Tensor wide = Noise(dtype, {3, 80, 300});
    const Tensor gram = Times(wide, Adjoint(wide));
    const Tensors pairs = HermitianEigen(context_, gram, dtype, true).value();
    EXPECT_LT(Distance(Times(gram, pairs[1]), Scaled(pairs[1], pairs[0])), 500);
    const Tensor lower = Cholesky(context_, gram, dtype, false).value();
    EXPECT_LT(Distance(Times(lower, Adjoint(lower)), gram), 100);
    const Tensor solution = Solve(context_, gram, wide, dtype).value();
    EXPECT_LT(Distance(Times(gram, solution), wide), 100);
  }
}

TEST_P(LapackTest, ADeterminantSurvivesFactorsThatOverflowTogether) {
  const Tensor x = TensorOf<double>(
      {0x1p1000, 0, 0, 0, 0x1p1000, 0, 0, 0, -0x1p-1000}, {3, 3});
  EXPECT_EQ(Determinant(context_, x, x.dtype())->At(0).As<double>(), -0x1p1000);
}

TEST_P(LapackTest, MatricesOfSeveralBlocksSatisfyTheirEquations) {
  for (const Dtype dtype : kLapackDtypes) {
    SCOPED_TRACE(NameOf(dtype));
    constexpr int64_t kOrder = 790;
    const Tensor x = Noise(dtype, {kOrder, kOrder});
    const Tensor y = Noise(dtype, {kOrder, 230});
    const Tensor b = Times(x, y);
    EXPECT_LT(Distance(Times(x, Solve(context_, x, b, dtype).value()), b), 500);

    const Tensor wide = Noise(dtype, {kOrder, 1000});
    const Tensor gram = Times(wide, Adjoint(wide));
    const Tensor upper = Cholesky(context_, gram, dtype, true).value();
    EXPECT_LT(Distance(Times(Adjoint(upper), upper), gram), 100);
    double logs = 0;
    for (int64_t i = 0; i < kOrder; ++i) {
      logs += 2 * std::log(upper.At(i * (kOrder + 1)).As<double>());
    }
    const Tensors determinant = LogDeterminant(context_, gram, dtype).value();
    EXPECT_NEAR(determinant[0].At(0).As<double>(), 1, 1e-3);
    EXPECT_NEAR(determinant[1].At(0).As<double>(), logs, 1e-2);

    // The products inside these two are large enough to be cut up.
    const Tensors qr = Qr(context_, wide, dtype, false).value();
    EXPECT_LT(Distance(Times(qr[0], qr[1]), wide), 100);
    const Tensor flat = Noise(dtype, {150, 1100});
    const Tensors svd = Svd(context_, flat, dtype, false).value();
    EXPECT_LT(Distance(Times(Scaled(svd[0], svd[1]), svd[2]), flat), 500);
  }
}

TEST_P(LapackTest, ASubnormalPivotIsUsed) {
  const Tensor x = TensorOf<double>({1e-310, 3, 2e-310, 1}, {2, 2});
  EXPECT_EQ(Determinant(context_, x, x.dtype())->At(0).As<double>(), -5e-310);
}

// Scaling rows and columns by powers of 2 changes the answers by known ones.
TEST_P(LapackTest, EliminationSpansTheWholeRangeOfItsDtype) {
  for (const Dtype dtype : kLapackDtypes) {
    const int top = RealDtype(dtype) == Dtype::kF32 ? 127 : 1023;
    const Complex128 unit = IsComplex(dtype) ? Complex128(1, 1) : 1.0;
    const auto in_dtype = [&](const std::vector<Complex128>& x,
                              ShapeView shape) {
      return AsDtype(context_, TensorOf(x, shape), dtype).value();
    };
    const auto expect = [&](const Tensor& x, int index, Complex128 wanted) {
      // Rounded as the dtype would, which may be to 0 or an infinity.
      wanted = in_dtype({wanted}, {1}).At(0).As<Complex128>();
      const auto found = x.At(index).As<Complex128>();
      if (found == wanted) return;
      EXPECT_LT(std::abs(found / wanted - 1.0), 1e-5) << found << wanted;
    };
    struct Exponents {
      int rows[2];
      int columns[2];
    };
    for (const auto& [rows, columns] : {
             Exponents{{0, 0}, {-top - 8, 0}},  // The first pivot is subnormal.
             Exponents{{0, 0}, {0, -top - 8}},  // The last one is.
             Exponents{{0, 0}, {-top - 8, -top - 8}},
             Exponents{{top * 2 / 3, -top * 2 / 3}, {0, 0}},  // No multiplier.
             Exponents{{top - 1, top - 1}, {0, 0}},  // A sum overflows.
         }) {
      SCOPED_TRACE(absl::StrCat(NameOf(dtype), " ", rows[0], " ", rows[1], " ",
                                columns[0], " ", columns[1]));
      constexpr double kPlain[] = {1, 3, -2, 3};  // Its determinant is 9.
      constexpr double kAdjugate[] = {3, -3, 2, 1};
      // An ordinary matrix goes first in the batch.
      std::vector<Complex128> elements = {1, 0, 0, 1};
      for (int i = 0; i < 4; ++i) {
        elements.push_back(unit *
                           std::ldexp(kPlain[i], rows[i / 2] + columns[i % 2]));
      }
      const Tensor x = in_dtype(elements, {2, 2, 2});
      const int exponent = rows[0] + rows[1] + columns[0] + columns[1];
      const Complex128 square = unit * unit;

      const Tensors logs = LogDeterminant(context_, x, dtype).value();
      expect(logs[0], 1, square / std::abs(square));
      expect(logs[1], 1,
             std::log(9 * std::abs(square)) + exponent * std::log(2.0));
      expect(Determinant(context_, x, dtype).value(), 1,
             {std::ldexp(9 * square.real(), exponent),
              std::ldexp(9 * square.imag(), exponent)});

      const Tensor identity = Solve(context_, x, x, dtype).value();
      for (const int i : {0, 3, 4, 7}) expect(identity, i, 1);
      if (columns[0] != 0 || columns[1] != 0) continue;
      const Tensor inverse = Inverse(context_, x, dtype).value();
      for (int i = 0; i < 4; ++i) {
        expect(inverse, 4 + i,
               kAdjugate[i] / 9 / unit * std::ldexp(1, -rows[i % 2]));
      }
    }
  }
}

TEST_P(LapackTest, AMatrixIsSingularOnlyIfItIsSoInAWiderRange) {
  const Tensor regular = TensorOf<double>({1e200, 1e200, 1e-200, 0}, {2, 2});
  EXPECT_DOUBLE_EQ(
      Determinant(context_, regular, Dtype::kF64)->At(0).As<double>(), -1);
  const Tensor singular =
      TensorOf<double>({0x1p-1060, 1, 0x1p-1059, 2}, {2, 2});
  EXPECT_EQ(ReasonOf(Inverse(context_, singular, Dtype::kF64).status()),
            "SINGULAR_MATRIX");
}

// A loop that the dynamic linker did not send through a check would succeed.
TEST_P(LapackTest, EachLongLoopOfLapackIsInterrupted) {
  Cancellation cancellation;
  cancellation.Cancel();
  const Context cancelled(allocator_, context_.shared_budget(), pool_,
                          &cancellation);
  constexpr int n = 60;
  constexpr int kOrder = LAPACK_COL_MAJOR;
  std::vector<double> a, b, d, e, work(10 * n * n);
  std::vector<int> integers(10 * n * n);
  int low = 0;
  int high = 0;
  const std::pair<const char*, std::function<int()>> loops[] = {
      {"reflections",
       [&] {
         return LAPACKE_dgeqrf_work(kOrder, n, n, a.data(), n, d.data(),
                                    work.data(), work.size());
       }},
      {"balancing",
       [&] {
         return LAPACKE_dgebal_work(kOrder, 'B', n, a.data(), n, &low, &high,
                                    d.data());
       }},
      {"eigenvectors",
       [&] {
         return LAPACKE_dtrevc_work(kOrder, 'R', 'A', nullptr, n, a.data(), n,
                                    nullptr, 1, b.data(), n, n, &low,
                                    work.data());
       }},
      {"QR iteration",
       [&] { return LAPACKE_dsterf_work(n, d.data(), e.data()); }},
      {"dqds",
       [&] {
         return LAPACKE_dbdsqr_work(kOrder, 'U', n, 0, 0, 0, d.data(), e.data(),
                                    nullptr, 1, nullptr, 1, nullptr, 1,
                                    work.data());
       }},
      {"divide and conquer",
       [&] {
         return LAPACKE_dstedc_work(kOrder, 'I', n, d.data(), e.data(),
                                    b.data(), n, work.data(), work.size(),
                                    integers.data(), integers.size());
       }},
  };
  for (const auto& [name, loop] : loops) {
    for (const Context* context : {&cancelled, &std::as_const(context_)}) {
      for (std::vector<double>* x : {&a, &b, &d, &e}) {
        *x = ElementsOf<double>(Noise(Dtype::kF64, {n, n}));
      }
      const absl::Status status =
          Interruptibly(*context, [&] { return Converged(loop()); });
      EXPECT_EQ(ReasonOf(status), context == &cancelled ? "CANCELLED" : "")
          << name;
    }
  }
}

TEST_P(LapackTest, TheFirstMatrixAtFaultIsNamed) {
  const Tensor x = Noise(Dtype::kF64, {500, 9, 9});
  for (const int index : {480, 123}) {
    std::fill_n(x.mutable_data<double>() + index * 81, 9, 0);
  }
  const absl::Status status = Inverse(context_, x, x.dtype()).status();
  EXPECT_EQ(ReasonOf(status), "SINGULAR_MATRIX");
  EXPECT_THAT(status.message(), testing::HasSubstr("position 123"));
}

TEST_P(LapackTest, NanAndInfinityEndQuietly) {
  using Limits = std::numeric_limits<double>;
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  for (const Dtype dtype : kLapackDtypes) {
    for (const double bad : {Limits::quiet_NaN(), Limits::infinity()}) {
      for (const int64_t n : {1, 3, 70}) {
        const Tensor x = Full(context_, dtype, {n, n}, Scalar(bad)).value();
        for (const absl::Status& status :
             {Eigen(context_, x, dtype, true).status(),
              HermitianEigen(context_, x, dtype, true).status(),
              Svd(context_, x, dtype, true).status()}) {
          EXPECT_EQ(ReasonOf(status), "NO_CONVERGENCE");
        }
        EXPECT_TRUE(Qr(context_, x, dtype, true).ok());
        EXPECT_TRUE(Determinant(context_, x, dtype).ok());
        EXPECT_THAT(ReasonOf(Inverse(context_, x, dtype).status()),
                    testing::AnyOf("", "SINGULAR_MATRIX"));
        EXPECT_THAT(ReasonOf(Cholesky(context_, x, dtype, false).status()),
                    testing::AnyOf("", "NOT_POSITIVE_DEFINITE"));
      }
    }
  }
  // A bad argument is the other thing that makes LAPACK print.
  EXPECT_LT(LAPACKE_dgeqrf_work(LAPACK_COL_MAJOR, -1, 1, nullptr, 1, nullptr,
                                std::vector<double>(1).data(), 1),
            0);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
}

// With no memory, the refusal shows which limit a matrix meets first.
TEST_P(LapackTest, RefusesOnlyAWorkspaceThatItsIntegersCannotCount) {
  const Context poor(allocator_, std::make_shared<Budget>("none", 0), pool_);
  const Dtype dtype = Dtype::kF32;
  const Tensor one = Tensor::Of(context_, dtype, Scalar(1)).value();
  for (const int64_t n : {16384, 50000}) {
    const Tensor x = one.View(one.layout().BroadcastTo({n, n}));
    for (const absl::Status& status :
         {Cholesky(poor, x, dtype, false).status(),
          Determinant(poor, x, dtype).status(),
          LogDeterminant(poor, x, dtype).status(),
          Solve(poor, x, x, dtype).status(), Inverse(poor, x, dtype).status(),
          Qr(poor, x, dtype, true).status(),
          Eigen(poor, x, dtype, true).status(),
          HermitianEigen(poor, x, dtype, false).status(),
          SingularValues(poor, x, dtype).status()}) {
      EXPECT_EQ(ReasonOf(status), "MEMORY_LIMIT");
    }
    EXPECT_EQ(ReasonOf(HermitianEigen(poor, x, dtype, true).status()),
              n < 32768 ? "MEMORY_LIMIT" : "LIMIT_EXCEEDED");
    EXPECT_EQ(ReasonOf(Svd(poor, x, dtype, true).status()), "LIMIT_EXCEEDED");
  }
}

TEST(OpenBlasTest, RunsOnTheCallingThreadAlone) {
  EXPECT_EQ(openblas_get_num_threads(), 1);
}

INSTANTIATE_TEST_SUITE_P(Threads, LapackTest, testing::Values(3));

}  // namespace
}  // namespace tensord::kernels
