// Sizes at which LAPACK takes its blocked and divide-and-conquer paths, and so
// needs all of its workspace and threads; batches of matrices too small for it;
// and input that it is not made for.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/linalg/batch.h"
#include "core/kernels/linalg/factor.h"
#include "core/kernels/linalg/hermitian_product.h"
#include "core/kernels/linalg/interception.h"
#include "core/kernels/linalg/openblas.h"
#include "core/kernels/linalg/spectrum.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/reduce/reduce.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/kernels/each_target.h"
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

  Tensor Identity(const Tensor& like) const {
    return IdentityMatrices(context_, like.dtype(), like.shape()).value();
  }

  // How far the columns of `q` are from orthonormal.
  double Skew(const Tensor& q) const {
    const Tensor gram = Times(Adjoint(q), q);
    return Distance(gram, Identity(gram));
  }

  // Hermitian, positive definite and well conditioned.
  Tensor Definite(Dtype dtype, Shape shape) {
    shape.back() *= 3;
    const Tensor wide = Noise(dtype, shape);
    return Times(wide, Adjoint(wide));
  }

  // Well conditioned, and yet each matrix has other pivots.
  Tensor Regular(Dtype dtype, const Shape& shape) {
    return Times(Qr(context_, Noise(dtype, shape), dtype, false)->front(),
                 Definite(dtype, shape));
  }

  static Tensor Item(const Tensor& batch, int64_t index) {
    return batch.View(batch.layout().Selected(0, index));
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

TEST_P(LapackTest, QrOfManyPanelsOrOfManyRowsIsOrthonormal) {
  for (const Dtype dtype : kLapackDtypes) {
    for (const auto& [m, n, complete] :
         {std::tuple(301, 203, true), {150, 333, false}, {9001, 21, false}}) {
      const Tensor x = Noise(dtype, {m, n});
      SCOPED_TRACE(absl::StrCat(x.type()));
      const Tensors qr = Qr(context_, x, dtype, complete).value();
      EXPECT_LT(Distance(Times(qr[0], qr[1]), x), 100);
      EXPECT_LT(Skew(qr[0]), 100);
    }
  }
}

TEST_P(LapackTest, QrHasTheSignsThatLapackGivesIt) {
  for (const auto& [m, n] : {std::pair(1, 1), {3, 3}, {4, 7}, {170, 130}}) {
    const Tensor x = Noise(Dtype::kC128, {m, n});
    const Tensor r = Qr(context_, x, x.dtype(), false)->back();
    std::vector<Complex128> a = ElementsOf<Complex128>(x);
    std::vector<Complex128> tau(n);
    LAPACKE_zgeqrf(LAPACK_ROW_MAJOR, m, n, a.data(), n, tau.data());
    for (int i = 0; i < std::min(m, n) * (n + 1); i += n + 1) {
      EXPECT_LT(std::abs(r.At(i).As<Complex128>() - a[i]), 1e-10) << m << i;
    }
  }
  // A column with nothing below its diagonal is not reflected.
  const Tensor upper = TensorOf<double>({2, 1, 0, 3}, {2, 2});
  EXPECT_THAT(
      ElementsOf<double>(Qr(context_, upper, Dtype::kF64, false)->back()),
      testing::ElementsAre(2, 1, 0, 3));
}

TEST_P(LapackTest, QrKeepsANanOutOfTheColumnsBeforeIt) {
  for (const int64_t n : {5, 100}) {
    const Tensor x = Noise(Dtype::kF64, {n, n});
    x.mutable_data<double>()[n - 2] = NAN;
    for (const Tensor& factor :
         Tensors(Qr(context_, x, x.dtype(), false).value())) {
      const Tensor before = factor.View(factor.layout().Sliced(1, 0, n - 2));
      EXPECT_TRUE(std::isfinite(Largest(before))) << n;
    }
  }
}

TEST_P(LapackTest, SingularValuesScaleWithTheMatrixToTheEndsOfItsRange) {
  for (const Dtype dtype : {Dtype::kF64, Dtype::kC128}) {
    const Tensor x = Noise(dtype, {200, 60});
    const Tensor values = SingularValues(context_, x, dtype).value();
    for (const double scale : {0x1p1018, 0x1p-1015}) {
      const auto scaled = [&](const Tensor& any) {
        return Evaluate(context_, Expression(any) * scale).value();
      };
      EXPECT_LT(Distance(SingularValues(context_, scaled(x), dtype).value(),
                         scaled(values)),
                50);
    }
  }
}

TEST_P(LapackTest, SharedDecompositionsAreRightAndTheSameOnOneThread) {
  ThreadPool one_thread(1);
  const Context alone(allocator_, context_.shared_budget(), one_thread);
  const auto expect_same = [&](const Tensor& x, const Tensor& y) {
    EXPECT_EQ(Largest(Expression(x) - y), 0);
  };
  for (const Dtype dtype : {Dtype::kF64, Dtype::kC64}) {
    SCOPED_TRACE(NameOf(dtype));
    const Tensor x = Regular(dtype, {291, 291});
    const Tensor inverse = Inverse(context_, x, dtype).value();
    EXPECT_LT(Distance(Times(x, inverse), Identity(x)), 500);
    expect_same(Inverse(alone, x, dtype).value(), inverse);

    const Tensors svd = Svd(context_, x, dtype, true).value();
    EXPECT_LT(Distance(Times(Scaled(svd[0], svd[1]), svd[2]), x), 500);
    expect_same(Svd(alone, x, dtype, true)->back(), svd[2]);

    const Tensor gram = Definite(dtype, x.shape());
    const Tensors pairs = HermitianEigen(context_, gram, dtype, true).value();
    EXPECT_LT(Distance(Times(gram, pairs[1]), Scaled(pairs[1], pairs[0])), 500);
    EXPECT_LT(Skew(pairs[1]), 500);
    expect_same(HermitianEigen(alone, gram, dtype, true)->back(), pairs[1]);
  }
}

TEST_P(LapackTest, AHermitianProductReadsOnlyTheLowerTriangle) {
  OnEachTarget([&] {
    for (const Dtype dtype : kLapackDtypes) {
      for (const int64_t n : {1, 6, 45}) {
        const Tensor a = Definite(dtype, {n, n});
        const Tensor lower = CopyMatrices(context_, a, dtype).value();
        const Tensor x = Noise(dtype, {n, 1});
        const Tensor y = Noise(dtype, {n, 1});
        VisitLapackDtype(dtype, [&]<typename T>() {
          T* const elements = lower.mutable_data<T>();
          for (int64_t j = 0; j < n; ++j) std::fill_n(elements + j * n, j, NAN);
          ASSERT_TRUE(HermitianProduct(context_, n, elements, n, x.data<T>(),
                                       y.mutable_data<T>())
                          .ok());
        });
        EXPECT_LT(Distance(y, Times(a, x)), 20) << NameOf(dtype) << " " << n;
      }
    }
  });
}

TEST_P(LapackTest, TinyMatricesSatisfyTheirEquations) {
  OnEachTarget([&] {
    for (const Dtype dtype : kLapackDtypes) {
      for (const int64_t n : {1, 2, 3, 7, 19}) {
        SCOPED_TRACE(absl::StrCat(NameOf(dtype), " ", n));
        const Tensor x = Regular(dtype, {19, n, n});
        const Tensor b = Noise(dtype, {19, n, 2});
        EXPECT_LT(Distance(Times(x, Solve(context_, x, b, dtype).value()), b),
                  100);
        const Tensor inverse = Inverse(context_, x, dtype).value();
        EXPECT_LT(Distance(Times(inverse, x), Identity(x)), 500);

        const Tensor gram = Definite(dtype, x.shape());
        const Tensor lower = Cholesky(context_, gram, dtype, false).value();
        EXPECT_LT(Distance(Times(lower, Adjoint(lower)), gram), 20);
        for (const Tensor& oblong : {b, Transposed(b)}) {
          const Tensors qr = Qr(context_, oblong, dtype, n % 2 == 1).value();
          EXPECT_LT(Distance(Times(qr[0], qr[1]), oblong), 20);
          EXPECT_LT(Skew(qr[0]), 20);
        }

        // With vectors, the values come from LAPACK.
        const Tensor any = Noise(dtype, x.shape());
        EXPECT_LT(Distance(HermitianEigen(context_, any, dtype, false)->front(),
                           HermitianEigen(context_, any, dtype, true)->front()),
                  40);
        for (const Tensor& each : {any, b, Transposed(b)}) {
          EXPECT_LT(Distance(SingularValues(context_, each, dtype).value(),
                             Svd(context_, each, dtype, false)->at(1)),
                    40);
        }

        // The determinant is the product of the eigenvalues.
        const Tensor values = Eigen(context_, x, dtype, false)->front();
        const Tensor product = DropAxes(
            Reduce(context_, Fold::kProduct, values, {1}).value(), {1});
        EXPECT_LT(Distance(Determinant(context_, x, dtype).value(), product),
                  500);
        const Tensors logs = LogDeterminant(context_, x, dtype).value();
        EXPECT_LT(
            Distance(
                Evaluate(context_, Call("exp", {logs[1]}) * logs[0]).value(),
                product),
            500);
      }
    }
  });
}

TEST_P(LapackTest, ATinyMatrixGetsTheSameBitsWhateverItsNeighbours) {
  const Tensor x = Noise(Dtype::kF64, {21, 3, 3});
  double* const elements = x.mutable_data<double>();
  for (int i = 0; i < 9; ++i) elements[5 * 9 + i] *= 1e-300;
  elements[6 * 9] = NAN;
  elements[20 * 9 + 4] = 1e200;
  for (const Tensor& batch : {x, Transposed(x)}) {
    const Tensor all = Inverse(context_, batch, x.dtype()).value();
    for (int i = 0; i < 21; ++i) {
      const Tensor one = Inverse(context_, Item(batch, i), x.dtype()).value();
      EXPECT_EQ(ElementsOf<uint64_t>(Item(all, i)), ElementsOf<uint64_t>(one));
    }
  }
}

TEST_P(LapackTest, ATinyMatrixIsUnchangedWhileItsNeighboursConverge) {
  const Tensor x = Noise(Dtype::kF32, {21, 5, 5});
  const Tensor singular = SingularValues(context_, x, x.dtype()).value();
  const Tensor eigen = HermitianEigen(context_, x, x.dtype(), false)->front();
  for (int i = 0; i < 21; ++i) {
    const Tensor one = Item(x, i);
    EXPECT_EQ(
        ElementsOf<float>(Item(singular, i)),
        ElementsOf<float>(SingularValues(context_, one, x.dtype()).value()));
    EXPECT_EQ(ElementsOf<float>(Item(eigen, i)),
              ElementsOf<float>(
                  HermitianEigen(context_, one, x.dtype(), false)->front()));
  }
}

// A fused multiply-add would leave a rounding error as the last pivot.
TEST_P(LapackTest, ATinyMatrixIsSingularIfLapackFindsItSo) {
  for (int third = 3; third < 60; ++third) {
    std::vector<double> elements = {1, 1.0 * third, 2, 2.0 * third};
    const Tensor x = Transposed(TensorOf(elements, {2, 2}));
    int pivots[2];
    const int info =
        LAPACKE_dgetrf(LAPACK_COL_MAJOR, 2, 2, elements.data(), 2, pivots);
    EXPECT_EQ(ReasonOf(Inverse(context_, x, x.dtype()).status()),
              info > 0 ? "SINGULAR_MATRIX" : "");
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
              HermitianEigen(context_, x, dtype, false).status(),
              SingularValues(context_, x, dtype).status(),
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
