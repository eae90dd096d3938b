// What transactions do to keep tables whole.

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server/transaction_fixture.h"

namespace tensord::sessions {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Start = Transaction::Start;

class TableRulesTest : public TransactionFixture {
 protected:
  void SetUp() override {
    TransactionFixture::SetUp();
    ASSERT_TRUE(Write({.stores = {"t/key", "t/n"}, .table_keys = {"t/key"}},
                      Of({1, 2}), Of({10, 20}))
                    .ok());
  }

  Tensor Of(const Numbers& numbers) { return Vector(handle(), numbers); }

  template <typename... Changes>
  absl::Status Write(Intent intent, Changes... changes) {
    return Commit(handle(), *Begun(handle(), std::move(intent)),
                  std::move(changes)...)
        .status();
  }

  std::vector<std::string> Columns(std::string_view table = "t") {
    return handle().session().ColumnsOf(table);
  }
};

TEST_F(TableRulesTest, AWriteThatWouldBreakATableChangesNothing) {
  const Tensor floats =
      Tensor(Dtype::kF64, Layout::RowMajor({2}), Of({1, 2}).buffer());
  const Tensor number = Of({1}).View(Layout::RowMajor({}));
  for (const absl::Status& status : {
           Write({.stores = {"t/n"}}, Of({1, 2, 3})),
           Write({.stores = {"t/more"}}, Of({1})),
           Write({.stores = {"t/more"}}, number),
           Write({.stores = {"t/key"}}, Of({1, 2, 3})),
           Write({.stores = {"t/key"}}, Of({5, 5})),
           Write({.stores = {"t/key"}}, floats),
           Write({.stores = {"t/key"}}, SetElement(2, 0, 2)),
           Write({.stores = {"t/n"}}, SetElement(3, 2, 30, false)),
           Write({.stores = {"t/key", "t/n"}}, SetElement(3, 2, 1, false),
                 SetElement(3, 2, 30, false)),
           Write({.deletes = {"t/key"}}),
       }) {
    EXPECT_THAT(status, FailsWith("BREAKS_TABLE"));
  }
  EXPECT_THAT(Columns(), ElementsAre("t/key", "t/n"));
  EXPECT_THAT(Get(handle(), "t/key"), ElementsAre(1, 2));
  EXPECT_THAT(Get(handle(), "t/n"), ElementsAre(10, 20));
}

TEST_F(TableRulesTest, AWriteThatKeepsItWholeIsMade) {
  EXPECT_TRUE(Write({.stores = {"t/key", "t/n"}}, SetElement(3, 2, 3, false),
                    SetElement(3, 2, 30, false))
                  .ok());
  EXPECT_TRUE(
      Write({.stores = {"t/m"}, .deletes = {"t/n"}}, Of({7, 8, 9})).ok());
  EXPECT_THAT(Columns(), ElementsAre("t/key", "t/m"));
  EXPECT_TRUE(Write({.deletes = {"t/key", "t/m"}}).ok());
  Put(handle(), "t/key", {4, 4});
  EXPECT_THAT(Columns(), IsEmpty());
}

TEST_F(TableRulesTest, OtherNamesAreNoColumns) {
  for (const std::string_view name : {"t/", "t/n/x", "t/o/x", "t0", "u/key"}) {
    Put(handle(), name, {5, 5, 5});
  }
  Put(handle(), "t/o0", {1, 2});
  EXPECT_THAT(Columns(), ElementsAre("t/key", "t/n", "t/o0"));
  EXPECT_THAT(Columns("u"), IsEmpty());
}

TEST_F(TableRulesTest, ATableIsNotCreatedOverOtherTensors) {
  Put(handle(), "u/n", {1, 2, 3});
  EXPECT_THAT(Write({.stores = {"u/key", "u/n"}, .table_keys = {"u/key"}},
                    Of({1}), Of({1})),
              FailsWith("BREAKS_TABLE"));
  EXPECT_THAT(Get(handle(), "u/n"), ElementsAre(1, 2, 3));
}

TEST_F(TableRulesTest, AnUpsertWaitsForANewColumnAndIsThenLinkedAgain) {
  auto adding = Begun(handle(), {.stores = {"t/m"}});
  Transaction upsert(handle(), {.stores = {"t/key", "t/n"},
                                .tables = {{"t", {"t/key", "t/n"}}},
                                .table_keys = {"t/key"}});
  EXPECT_EQ(upsert.Begin().value(), Start::kWaiting);
  ASSERT_TRUE(Commit(handle(), *adding, Of({7, 8})).value());
  EXPECT_EQ(upsert.Begin().value(), Start::kOutdated);
}

TEST_F(TableRulesTest, WritersOfDifferentColumnsDoNotWait) {
  const auto one = Begun(handle(), {.stores = {"t/n"}});
  Transaction other(handle(), {.stores = {"t/m"}});
  EXPECT_EQ(other.Begin().value(), Start::kReady);
}

}  // namespace
}  // namespace tensord::sessions
