// Sizes at which LAPACK takes its blocked and divide-and-conquer paths, and so
// needs all of its workspace, and input that it is not made for.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "core/kernels/as_dtype.h"
#include "core/kernels/lapack/batch.h"
#include "core/kernels/lapack/factor.h"
#include "core/kernels/lapack/openblas.h"
#include "core/kernels/lapack/spectrum.h"
#include "core/kernels/matmul.h"
#include "core/kernels/reduce.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord {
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

TEST_P(LapackTest, RefusesAMatrixThatItsIntegersCannotIndex) {
  const Tensor one = Tensor::Of(context_, Dtype::kF32, Scalar(1)).value();
  const Tensor x = one.View(one.layout().BroadcastTo({50000, 50000}));
  EXPECT_EQ(ReasonOf(SingularValues(context_, x, x.dtype()).status()),
            "LIMIT_EXCEEDED");
}

TEST(OpenBlasTest, RunsOnTheCallingThreadAlone) {
  EXPECT_EQ(openblas_get_num_threads(), 1);
}

INSTANTIATE_TEST_SUITE_P(Threads, LapackTest, testing::Values(3));

}  // namespace
}  // namespace tensord
