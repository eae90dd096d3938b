// The derived copies of a table's keys, at sizes where they matter.

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "core/kernels/table/key_index.h"
#include "core/kernels/table/key_order.h"
#include "core/kernels/table/keys.h"
#include "core/kernels/table/row_changes.h"
#include "gtest/gtest.h"

namespace tensord::kernels {
namespace {

using Numbers = std::vector<int64_t>;

class TableKeysTest : public testing::Test {
 protected:
  static constexpr int64_t kRows = 20'000;

  TableKeysTest() : model_(kRows) {
    std::iota(model_.begin(), model_.end(), 0);
    std::ranges::shuffle(model_, dice_);
    keys_ = Of(model_);
  }

  Tensor Of(const Numbers& numbers) {
    Tensor tensor =
        Tensor::Allocate(context_, Dtype::kI64, {std::ssize(numbers)}).value();
    std::ranges::copy(numbers, tensor.mutable_data<int64_t>());
    return tensor;
  }
  static Numbers NumbersOf(const Tensor& tensor) {
    return {tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.count()};
  }

  // Gives `count` rows from `first` on new keys, appending where it must.
  void Rekey(int64_t first, int64_t count, int64_t key) {
    Numbers rows(count), keys(count);
    std::iota(rows.begin(), rows.end(), first);
    std::iota(keys.begin(), keys.end(), key);
    const int64_t before = keys_.count();
    model_.resize(std::max(before, first + count));
    std::ranges::copy(keys, model_.begin() + first);
    Patch patch;
    patch.Add(PutRows({Dtype::kI64, {std::ssize(model_)}}, before, Of(keys),
                      Of(rows)));
    keys_ = patch.Prepare(context_, keys_).value();
    patch.Apply(context_, keys_, before);
  }

  void ExpectAllFoundAndInOrder() {
    Numbers rows(model_.size());
    std::iota(rows.begin(), rows.end(), 0);
    EXPECT_EQ(NumbersOf(FindRows(context_, keys_, Of(model_)).value()), rows);
    std::ranges::sort(rows, {}, [this](int64_t row) { return model_[row]; });
    Numbers paged;
    Tensor last;
    while (paged.size() < rows.size()) {
      const Numbers page = NumbersOf(
          RowsOfPage(context_, keys_, {3000, paged.empty() ? nullptr : &last})
              .value());
      ASSERT_FALSE(page.empty());
      paged.insert(paged.end(), page.begin(), page.end());
      last = Of({model_[page.back()]});
    }
    EXPECT_EQ(paged, rows);
  }

  Allocator allocator_;
  ThreadPool pool_{1};
  const std::shared_ptr<Budget> budget_ = std::make_shared<Budget>("", 1 << 30);
  const Context context_{allocator_, budget_, pool_};
  std::mt19937 dice_{1};  // NOLINT(bugprone-random-generator-seed)
  Numbers model_;
  Tensor keys_;
};

TEST_F(TableKeysTest, FollowFewChangesAndMany) {
  ExpectAllFoundAndInOrder();
  int64_t key = -1'000'000;
  for (const int64_t count : {1, 3000, 5000, 15'000}) {
    const int64_t old_key = model_[count];
    Rekey(count, count, key += 20'000);
    EXPECT_EQ(NumbersOf(FindRows(context_, keys_, Of({old_key})).value()),
              Numbers{kNoRow});
    ExpectAllFoundAndInOrder();
    Rekey(keys_.count(), count, -key);
    ExpectAllFoundAndInOrder();
  }
}

TEST_F(TableKeysTest, FollowRowsThatAreRemoved) {
  for (const int64_t count : {1, 3000, 5000}) {
    ExpectAllFoundAndInOrder();
    Numbers rows(count);
    std::iota(rows.begin(), rows.end(), 10);
    const int64_t before = keys_.count();
    Patch patch;
    patch.Add(RemoveRows({Dtype::kI64, {before - count}},
                         PlanRemoval(context_, Of(rows), before).value()));
    keys_ = patch.Prepare(context_, keys_).value();
    patch.Apply(context_, keys_, before);
    std::copy_n(model_.end() - count, count, model_.begin() + 10);
    model_.resize(before - count);
  }
  ExpectAllFoundAndInOrder();
}

TEST_F(TableKeysTest, MayLieBackwards) {
  keys_ = keys_.View(keys_.layout().Sliced(0, kRows - 1, kRows, -1));
  std::ranges::reverse(model_);
  ExpectAllFoundAndInOrder();
}

TEST_F(TableKeysTest, AfterASmallWriteNothingIsBuiltAgain) {
  ExpectAllFoundAndInOrder();
  Rekey(7, 1, -5);
  const Tensor asked = Of({-5});
  const int64_t used = budget_->used();
  EXPECT_GT(used, 3 * keys_.bytes());
  const auto tight = std::make_shared<Budget>("", 4096);
  const Context context(allocator_, tight, pool_);
  EXPECT_EQ(NumbersOf(FindRows(context, keys_, asked).value()), Numbers{7});
  EXPECT_EQ(NumbersOf(RowsOfPage(context, keys_, {1}).value()), Numbers{7});
  EXPECT_EQ(budget_->used(), used);
}

TEST_F(TableKeysTest, KeysAreFoundAndPagedWithoutRoomForCopies) {
  budget_->set_limit(budget_->used() + 4096);
  EXPECT_EQ(
      NumbersOf(
          FindRows(context_, keys_, Of({model_[9], -1, model_[9]})).value()),
      (Numbers{9, kNoRow, 9}));
  const Tensor after = Of({99});
  const Numbers page =
      NumbersOf(RowsOfPage(context_, keys_, {3, &after}).value());
  ASSERT_EQ(page.size(), 3);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(model_[page[i]], 100 + i);
}

TEST_F(TableKeysTest, ARepeatedKeyIsFoundInLittleMemory) {
  const Tensor distinct = keys_;
  Rekey(kRows - 1, 1, model_[9000]);
  budget_->set_limit(budget_->used() + 200'000);
  EXPECT_TRUE(CheckDistinctKeys(context_, distinct).ok());
  EXPECT_EQ(
      CheckDistinctKeys(context_, keys_).message(),
      absl::StrCat("rows 9000 and 19999 both have the key ", model_[9000]));
}

TEST_F(TableKeysTest, RowsAmongAMaskAreThoseOfItsTrueElements) {
  for (const int64_t rows : {1, 127, 128, 129, 5000}) {
    for (const unsigned one_in : {1, 3, 300}) {
      const Tensor mask =
          Tensor::Allocate(context_, Dtype::kBool, {rows}).value();
      Numbers expected;
      for (int64_t row = 0; row < rows; ++row) {
        const bool passes = dice_() % one_in == 0;
        mask.mutable_data<bool>()[row] = passes;
        if (passes) expected.push_back(row);
      }
      Numbers positions(expected.size());
      std::iota(positions.begin(), positions.end(), 0);
      EXPECT_EQ(NumbersOf(RowsAmong(context_, mask, Of(positions)).value()),
                expected);
    }
  }
}

}  // namespace
}  // namespace tensord::kernels
