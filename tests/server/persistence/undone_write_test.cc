// What is derived from a tensor must not outlast a write that is taken back.

#include <algorithm>
#include <limits>

#include "core/kernels/copy/copy.h"
#include "tests/core/kernels/naive_search.h"
#include "tests/server/persistence/disk_fixture.h"

namespace tensord::sessions {
namespace {

constexpr int64_t kRows = 8192;
constexpr int64_t kWidth = 64;

class UndoneWriteTest : public DiskFixture {
 protected:
  // The row with the largest sum.
  int64_t Best() {
    const Context context = ContextOf(handle());
    const Tensor matrix = Hold(handle(), "docs");
    const Tensor ones =
        kernels::Full(context, Dtype::kF32, {kWidth}, Scalar(1)).value();
    const kernels::ScoreFormula formula =
        kernels::FormulaOf(kernels::ScoreFormula::Measure::kDot);
    const kernels::RowSearch search = NaiveSearch(formula, matrix, ones, 1);
    const auto found =
        kernels::SearchRows(context, matrix, {&search, 1}).value();
    return found[0][1].At(0).As<int64_t>();
  }

  absl::Status FillRow(int64_t row, float value) {
    kernels::Patch patch;
    patch.Add({{kRows, kWidth},
               true,
               [=](const Context&, const Tensor& target) {
                 std::fill_n(target.mutable_data<float>() + row * kWidth,
                             kWidth, value);
                 return absl::OkStatus();
               },
               [=](kernels::VisitRun visit) { visit(row * kWidth, kWidth); }});
    return Write({.stores = {"docs"}}, std::move(patch));
  }
};

TEST_F(UndoneWriteTest, ASearchFindsTheRowsThatWereThereBefore) {
  ASSERT_OK(Write({.stores = {"docs"}},
                  kernels::Noise(ContextOf(handle()), {kRows, kWidth}, 1)));
  ASSERT_OK(FillRow(3000, 2));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(Best(), 3000);
  ASSERT_OK(FillRow(5000, 3));
  EXPECT_EQ(Best(), 5000);
  disk_->Fail(0, std::numeric_limits<int>::max(), Reason::kStorageFailed);
  EXPECT_THAT(FillRow(5000, -3), FailsWith("STORAGE_FAILED"));
  EXPECT_EQ(Best(), 5000);
}

}  // namespace
}  // namespace tensord::sessions
