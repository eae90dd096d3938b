#include "core/kernels/search/row_search.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <thread>
#include <vector>

#include "core/kernels/elementwise/expression.h"
#include "core/kernels/search/row_codes.h"
#include "gmock/gmock.h"
#include "tests/core/kernels/each_target.h"
#include "tests/core/kernels/naive_search.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

using Measure = ScoreFormula::Measure;
using testing::StartsWith;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

Tensor RowOf(const Tensor& matrix, int64_t row) {
  return matrix.View(matrix.layout().Selected(0, row));
}

// The best positions among the selected rows, by a stable sort of all scores.
std::vector<int64_t> NaiveBest(const Tensor& matrix, const RowSearch& search) {
  const Query& query = search.query;
  std::vector<std::pair<int32_t, int64_t>> keys;
  for (int64_t row = 0; row < matrix.shape()[0]; ++row) {
    if (query.selected != nullptr && !query.selected[row]) continue;
    const float score =
        NaiveScore(query.formula->measure, matrix, row, query.vector);
    keys.emplace_back(Directed(OrderKey(score), query.direction), keys.size());
  }
  const int64_t k = std::min<int64_t>(search.k, std::ssize(keys));
  std::ranges::partial_sort(keys, keys.begin() + k);
  std::vector<int64_t> best(k);
  for (int64_t i = 0; i < k; ++i) best[i] = keys[i].second;
  return best;
}

class RowSearchTest : public ThreadedTest {
 protected:
  // Searches that differ in measure, direction, k and mask share a pass, which
  // encodes the rows on its way. Each also has a plain scan to itself.
  void ExpectExact(const std::function<float(int64_t row, float x)>& element) {
    constexpr int64_t kRows = 1601;
    const int64_t width = 17 + 9 * GetParam();
    const Tensor matrix = Noise(context_, {kRows, width}, 1);
    auto* const x = matrix.mutable_data<float>();
    for (int64_t i = 0; i < kRows * width; ++i) x[i] = element(i / width, x[i]);
    const Tensor queries = Noise(context_, {8, width}, 2);
    const Tensor mask =
        Evaluate(context_, Call("less", {Noise(context_, {kRows}, 3), 0.5}))
            .value();
    std::vector<RowSearch> searches;
    std::vector<std::vector<int64_t>> expected;
    for (int i = 0; i < 8; ++i) {
      RowSearch& search = searches.emplace_back(NaiveSearch(
          formulas_[i % 2], matrix,
          i < 6 ? RowOf(queries, i) : RowOf(matrix, 700 + i), 1 + 2 * i));
      if (i / 2 % 2 == 1) search.query.direction = Direction::kAscending;
      if (i % 3 == 2) search.query.selected = mask.data<bool>();
      expected.push_back(NaiveBest(matrix, search));
    }
    OnEachTarget([&] {
      const auto together = SearchRows(context_, matrix, searches).value();
      for (int i = 0; i < 8; ++i) {
        const auto alone = SearchRows(context_, matrix, {&searches[i], 1});
        EXPECT_EQ(ElementsOf<int64_t>(together[i][1]), expected[i]) << i;
        EXPECT_EQ(ElementsOf<int64_t>(alone.value()[0][1]), expected[i]) << i;
      }
    });
  }

  const std::vector<ScoreFormula> formulas_ = {
      FormulaOf(Measure::kDot), FormulaOf(Measure::kSquaredDistance)};
};

INSTANTIATE_TEST_SUITE_P(Threads, RowSearchTest, testing::Values(1, 4));

TEST_P(RowSearchTest, FindsWhatASortOfAllScoresDoes) {
  ExpectExact([](int64_t, float x) { return x; });
  ExpectExact([](int64_t, float x) { return 1000 + x; });
}

TEST_P(RowSearchTest, TellsNearDuplicatesApartAndGivesTiesToTheFirst) {
  ExpectExact([](int64_t row, float x) {
    return static_cast<float>(row % 2) + x * 1e-7F;
  });
}

TEST_P(RowSearchTest, TakesRowsOfAnyNorm) {
  ExpectExact([](int64_t row, float x) {
    return std::ldexp(x, static_cast<int>(row * 37 % 270) - 145);
  });
}

TEST_P(RowSearchTest, RanksRowsThatAreNotFinite) {
  ExpectExact([](int64_t row, float x) {
    if (row % 400 != 306 || x < 0.8) return x;
    return row < 800 ? kNan : row < 1200 ? kInfinity : -kInfinity;
  });
}

// Random errors mostly cancel. Here the winner's all point along the query, so
// that its codes alone make it look worse than its rivals.
TEST_P(RowSearchTest, FindsARowWhoseCodesAllErrTheSameWay) {
  constexpr int64_t kRows = 1024;
  constexpr int64_t kWidth = 32;
  constexpr int64_t kWinner = 900;
  std::vector<float> rows(kRows * kWidth);
  for (int64_t row = 0; row < kRows; ++row) {
    rows[row * kWidth] = row % 3 == 0 ? 127 : -127;
    rows[row * kWidth + 1] = row % 100 == 7 ? 1.9F : 0;
  }
  // With one element in each 16-bit lane, the query's codes are exact.
  std::vector<float> ones(kWidth);
  for (const int column : {1, 2, 17, 18}) {
    ones[column] = 1;
    rows[kWinner * kWidth + column] = 0.49F;
  }
  const Tensor matrix = TensorOf(rows, {kRows, kWidth});
  std::vector<RowSearch> searches(8);
  for (RowSearch& search : searches) {
    search = NaiveSearch(formulas_[0], matrix, TensorOf(ones), 1);
  }
  const auto found = SearchRows(context_, matrix, searches).value();
  EXPECT_EQ(found[0][1].At(0).As<int64_t>(), kWinner);
}

// A row of the largest codes, and a query of one sign, fill a 16-bit lane most.
TEST_P(RowSearchTest, ProductsOfCodesDoNotSaturate) {
  constexpr int64_t kWidth = 45;
  const Tensor ones =
      Full(context_, Dtype::kF32, {kBlockRows, kWidth}, Scalar(127)).value();
  const std::vector<float> center(kWidth);
  const auto block = context_.Allocate(BlockBytes(kWidth)).value();
  std::vector<double> spike(kWidth);
  spike[20] = -3;
  for (const auto& vector :
       {std::vector(kWidth, 1.0), std::vector(kWidth, -1.0), spike}) {
    std::vector<int8_t> codes(CodesPerRow(kWidth));
    const QueryCodes query = EncodeQuery(vector, codes.data());
    EXPECT_GE(std::abs(query.sum), 127);
    OnEachTarget([&] {
      EncodeBlock(FloatRows(ones), 0, center.data(), kAllPanels, block->data());
      std::vector<int32_t> products(kBlockRows);
      MultiplyCodes(block->data(), kWidth, {query}, products.data());
      EXPECT_THAT(products, testing::Each(127 * query.sum));
    });
  }
}

class KeptCodesTest : public testing::Test {
 protected:
  static constexpr int64_t kRows = 8192;
  static constexpr int64_t kWidth = 64;
  static constexpr std::string_view kKept = "search: kept";
  static constexpr std::string_view kPlain = "search: plain";

  // Looks for a row of `matrix`, and returns the explanation.
  std::string Search(const Tensor& matrix) const {
    std::vector<std::string> lines;
    Context context = context_;
    context.ExplainInto(&lines);
    const RowSearch search = SearchFor(matrix);
    EXPECT_EQ(SearchRows(context, matrix, {&search, 1})
                  .value()[0][1]
                  .At(0)
                  .As<int64_t>(),
              kSought);
    return lines.at(0);
  }

  RowSearch SearchFor(const Tensor& matrix) const {
    RowSearch search = NaiveSearch(formula_, matrix, RowOf(matrix, kSought), 1);
    search.query.direction = Direction::kAscending;
    return search;
  }

  void LeaveRoomFor(int64_t bytes) {
    budget_->set_limit(budget_->used() + bytes);
  }

  static constexpr int64_t kSought = 1000;
  const ScoreFormula formula_ = FormulaOf(Measure::kSquaredDistance);
  Allocator allocator_;
  ThreadPool pool_{2};
  const std::shared_ptr<Budget> budget_ =
      std::make_shared<Budget>("memory_limit", 1 << 30);
  const Context context_{allocator_, budget_, pool_};
  const Tensor matrix_ = Noise(context_, {kRows, kWidth}, 1);
};

TEST_F(KeptCodesTest, ComeWithTheSecondSearchAndTakeAtMostThirtyPercent) {
  EXPECT_THAT(Search(matrix_), StartsWith(kPlain));
  EXPECT_LT(budget_->used(), matrix_.bytes() + 1024);
  EXPECT_THAT(Search(matrix_), StartsWith(kKept));
  EXPECT_LE(budget_->used(), matrix_.bytes() * 13 / 10);
}

TEST_F(KeptCodesTest, AreNotKeptForASmallOrANarrowMatrix) {
  for (const Shape& shape :
       {Shape{kRows / 2, kWidth}, {2 * kRows, kWidth / 2}}) {
    const Tensor matrix = matrix_.View(Layout::RowMajor(shape));
    for (int i = 0; i < 3; ++i) EXPECT_THAT(Search(matrix), StartsWith(kPlain));
  }
}

TEST_F(KeptCodesTest, OfOneMatrixAreNotEvictedForThoseOfAnother) {
  const Tensor other = Clone(context_, matrix_).value();
  LeaveRoomFor(matrix_.bytes() / 2);
  Search(matrix_);
  for (int i = 0; i < 4; ++i) {
    EXPECT_THAT(Search(matrix_), StartsWith(kKept));
    EXPECT_THAT(Search(other), StartsWith(kPlain));
  }
}

TEST_F(KeptCodesTest, MakeRoomEvenDuringASearchAndThenTakeLongerToEarn) {
  LeaveRoomFor(matrix_.bytes() / 2);
  Search(matrix_);
  Search(matrix_);
  RowSearch search = SearchFor(matrix_);
  search.score = [&, score = std::move(search.score)](const Context& context,
                                                      const Tensor& rows) {
    EXPECT_TRUE(context_.Allocate(matrix_.bytes() * 2 / 5).ok());
    return score(context, rows);
  };
  EXPECT_TRUE(SearchRows(context_, matrix_, {&search, 1}).ok());
  for (int i = 0; i < 7; ++i) EXPECT_THAT(Search(matrix_), StartsWith(kPlain));
  EXPECT_THAT(Search(matrix_), StartsWith(kKept));
}

TEST_F(KeptCodesTest, AreMadeOnceForCallersThatComeTogether) {
  std::vector<std::jthread> callers;
  callers.reserve(6);
  for (int i = 0; i < 6; ++i) callers.emplace_back([this] { Search(matrix_); });
  callers.clear();
  EXPECT_THAT(Search(matrix_), StartsWith(kKept));
  EXPECT_LE(budget_->used(), matrix_.bytes() * 13 / 10);
}

TEST_F(KeptCodesTest, OutliveTheCancelledSearchThatAskedForThem) {
  Search(matrix_);
  Cancellation cancellation;
  cancellation.Cancel();
  const RowSearch search = SearchFor(matrix_);
  EXPECT_TRUE(absl::IsCancelled(
      SearchRows(context_.StoppedBy(&cancellation), matrix_, {&search, 1})
          .status()));
  EXPECT_THAT(Search(matrix_), StartsWith(kKept));
}

}  // namespace
}  // namespace tensord::kernels
