// Tables in a data directory: what they keep, and what a row costs.

#include <functional>
#include <numeric>
#include <random>

#include "core/kernels/table/key_index.h"
#include "tests/server/persistence/disk_fixture.h"
#include "tests/server/persistence/row_edits.h"

namespace tensord::sessions {
namespace {

using ::testing::ElementsAre;

// Each row of the table "t" is made from one number, so a list of numbers says
// what all of its columns hold.
// NOLINTNEXTLINE(bugprone-random-generator-seed): repeatable
class SavedTablesTest : public DiskFixture {
 protected:
  struct Column {
    std::string name;
    int64_t width = 0;  // In i64 numbers. 0 for strings.
  };
  // Edits one column. `rows` gives that column's rows for some numbers.
  using MakeRows = absl::FunctionRef<Tensor(const Numbers&)>;
  using EditColumn = absl::FunctionRef<void(RowEdits&, MakeRows rows)>;

  static std::string TextOf(int64_t number) {
    return absl::StrCat(number, std::string(number % 5 * 9, '.'));
  }

  Tensor Rows(const Column& column, const Numbers& numbers) {
    std::vector<std::string> texts;
    Numbers elements;
    for (const int64_t number : numbers) {
      if (column.width == 0) texts.push_back(TextOf(number));
      elements.insert(elements.end(), column.width, number);
    }
    if (column.width == 0) return Strings(texts);
    return Vector(handle(), elements)
        .View(Layout::RowMajor({std::ssize(numbers), column.width}));
  }

  Numbers Fresh(int64_t count) {
    Numbers numbers(count);
    for (int64_t& number : numbers) number = next_number_++;
    return numbers;
  }

  absl::Status WriteAll(
      absl::FunctionRef<kernels::Change(const Column&)> change) {
    Intent intent{.request_id = request_id_, .table_keys = {"t/key"}};
    std::vector<kernels::Change> changes;
    for (const Column& column : columns_) {
      intent.stores.push_back(column.name);
      changes.push_back(change(column));
    }
    return Write(std::move(intent), std::move(changes));
  }

  void Create(int64_t rows) {
    model_ = Fresh(rows);
    ASSERT_OK(
        WriteAll([&](const Column& column) { return Rows(column, model_); }));
  }

  absl::Status Edit(EditColumn edit) {
    return WriteAll([&](const Column& column) {
      RowEdits edits(handle().Describe(column.name)->type.shape);
      edit(edits,
           [&](const Numbers& numbers) { return Rows(column, numbers); });
      return edits.Done();
    });
  }

  void ExpectModel() {
    int64_t bytes = 0;
    for (const Column& column : columns_) {
      const Tensor found = Hold(handle(), column.name);
      const Tensor wanted = Rows(column, model_);
      ASSERT_EQ(found.type(), wanted.type()) << column.name;
      ASSERT_TRUE(column.width == 0 ? TextsOf(found) == TextsOf(wanted)
                                    : NumbersOf(found) == NumbersOf(wanted))
          << column.name;
      bytes += wanted.bytes();
      if (column.width != 0) continue;
      for (const std::string& text : TextsOf(wanted)) {
        if (text.size() > 12) bytes += std::ssize(text);
      }
    }
    EXPECT_EQ(handle().session().options().saved->used(), bytes);
    Numbers places(model_.size());
    std::iota(places.begin(), places.end(), 0);
    ASSERT_EQ(Find(model_), places);
  }

  Numbers Find(const Numbers& numbers) {
    return NumbersOf(kernels::FindRows(ContextOf(handle()),
                                       Hold(handle(), "t/key"),
                                       Rows(columns_[0], numbers))
                         .value());
  }

  // What a commit writes on average, merges included, in a stream that
  // overwrites, adds and removes single rows.
  int64_t BytesPerCommit(int64_t rows, int commits) {
    Boot(std::make_shared<SimulatedDisk>());
    Create(rows);
    const int64_t before = disk_->counts().written_bytes;
    for (int i = 0; i < commits; ++i) {
      const int64_t row = random_() % rows;
      const Numbers fresh = Fresh(1);
      request_id_ =
          absl::StrCat("a request id as clients make them ", random_());
      EXPECT_OK(Edit([&](RowEdits& edits, MakeRows make) {
        if (i % 3 == 0) edits.Set(row, make(fresh));
        if (i % 3 == 1) edits.Append(make(fresh));
        if (i % 3 == 2) edits.Remove(row);
      }));
      directory_->AwaitMerges();
    }
    return (disk_->counts().written_bytes - before) / commits;
  }

  std::vector<Column> columns_ = {
      {"t/key"}, {"t/title"}, {"t/price", 1}, {"t/vec", 8}};
  Numbers model_;
  std::string request_id_;
  int64_t next_number_ = 0;
  std::mt19937 random_;
};

TEST_F(SavedTablesTest, StaysATableAndPlainTensorsStayPlain) {
  Create(3);
  ASSERT_OK(Write({.stores = {"plain/key"}}, Vector(handle(), {1, 1})));
  ASSERT_OK(Edit([](RowEdits& edits, MakeRows) { edits.Remove(0); }));
  CutPower();
  std::vector<std::string> keys;
  const persistence::SessionImage image = Capture({.name = "shop"}).value();
  for (const auto& named : image.tensors) {
    if (named.table_key) keys.push_back(named.name);
  }
  EXPECT_THAT(keys, ElementsAre("t/key"));
  EXPECT_THAT(Texts("t/key"), ElementsAre(TextOf(2), TextOf(1)));
}

TEST_F(SavedTablesTest, FollowsAPlainListThroughEditsFaultsAndCrashes) {
  Create(300);
  for (int commit = 0; commit < 250 && !HasFailure(); ++commit) {
    SCOPED_TRACE(commit);
    // Up to three edits, each of which may shrink or grow it.
    std::vector<std::function<void(RowEdits&, MakeRows)>> edits;
    Numbers after = model_;
    for (int count = random_() % 4; count > 0; --count) {
      const int64_t size = std::ssize(after);
      const int64_t row = random_() % (size + 1);
      const int64_t most = random_() % 10 == 0 ? 200 : 3;
      const int64_t some = std::min<int64_t>(random_() % most + 1, size - row);
      const int kind = row == size ? 0 : random_() % 4;
      if (kind == 0) {
        const Numbers fresh = Fresh(random_() % most + 1);
        after.insert(after.end(), fresh.begin(), fresh.end());
        edits.emplace_back([=](auto& e, auto make) { e.Append(make(fresh)); });
      } else if (kind == 1) {
        const Numbers fresh = Fresh(some);
        std::ranges::copy(fresh, after.begin() + row);
        edits.emplace_back(
            [=](auto& e, auto make) { e.Set(row, make(fresh)); });
      } else if (kind == 2) {
        after[row] = after.back();
        after.pop_back();
        edits.emplace_back([=](auto& e, auto) { e.Remove(row); });
      } else {
        after.resize(size - some);
        edits.emplace_back([=](auto& e, auto) { e.Truncate(size - some); });
      }
    }
    if (commit % 7 == 0) {
      directory_->AwaitMerges();
      disk_->Fail(random_() % 3, 1, Reason::kStorageFailed);
    }
    const absl::Status status = Edit([&](RowEdits& column, MakeRows make) {
      for (const auto& edit : edits) edit(column, make);
    });
    ASSERT_EQ(status.ok(), commit % 7 != 0) << status;
    if (status.ok()) model_ = after;
    if (commit % 50 == 49) CutPower();
    ExpectModel();
  }
}

TEST_F(SavedTablesTest, AFailedCommitBringsBackTheRowsThatItDropped) {
  Create(2000);
  ExpectModel();
  disk_->Fail(0, 1, Reason::kStorageFailed);
  const Numbers fresh = Fresh(5);
  EXPECT_THAT(Edit([&](RowEdits& edits, MakeRows make) {
                edits.Remove(7).Truncate(20).Append(make(fresh));
              }),
              FailsWith("STORAGE_FAILED"));
  ExpectModel();
  EXPECT_THAT(Find(fresh), testing::Each(testing::Lt(0)));
}

TEST_F(SavedTablesTest, AnUntouchedColumnWritesNoElements) {
  Create(1000);
  const Tensor row = Filled(2000, 7);
  ASSERT_OK(Write({.stores = {"t/same"}},
                  row.View(row.layout().BroadcastTo({1000, 2000}))));
  columns_.push_back({"t/same"});
  const std::vector<std::string> files = PieceFiles();
  const auto same = [&](const Column& column) {
    return Hold(handle(), column.name);
  };
  for (int i = 0; i < 100; ++i) {
    const int64_t written = disk_->counts().written_bytes;
    ASSERT_OK(i % 2 ? WriteAll(same) : Edit([](RowEdits&, MakeRows) {}));
    // Three pages, except when the log is folded into the catalogue.
    if (i < 10) EXPECT_LT(disk_->counts().written_bytes - written, 13'000);
  }
  directory_->AwaitMerges();
  EXPECT_EQ(PieceFiles(), files);
  CutPower();
  EXPECT_EQ(Hold(handle(), "t/same").At(1'999'999).As<int64_t>(), 7);
}

TEST_F(SavedTablesTest, ARowCostsUnder100KBHoweverLongTheTableIs) {
  columns_ = {{"t/key"},      {"t/title"},    {"t/brand"},
              {"t/price", 1}, {"t/stock", 1}, {"t/vec", 192}};
  // So many commits have even the longer one's vectors merged.
  const int64_t few = BytesPerCommit(50, 600);
  const int64_t many = BytesPerCommit(500, 600);
  EXPECT_LT(std::max(few, many), 100'000);
  EXPECT_LT(many, few * 5 / 4);
}

TEST_F(SavedTablesTest, ARowOfTwentyColumnsCostsUnder100KB) {
  columns_ = {{"t/key"}, {"t/vec", 192}};
  for (int i = 0; i < 18; ++i)
    columns_.push_back({absl::StrCat("t/", i), i % 3});
  for (const int64_t rows : {3, 300}) {
    EXPECT_LT(BytesPerCommit(rows, 300), 100'000) << rows;
  }
}

}  // namespace
}  // namespace tensord::sessions
