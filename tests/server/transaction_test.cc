#include <numeric>
#include <random>
#include <thread>

#include "tests/server/transaction_fixture.h"

namespace tensord::sessions {
namespace {

using Start = Transaction::Start;
using ::testing::ElementsAre;
using ::testing::Field;

class TransactionTest : public TransactionFixture {
 protected:
  // A program that does nothing, or only calls another.
  ProgramTable::Program Program(std::string name,
                                std::string_view callee = "") {
    v1::Definition definition;
    if (!callee.empty()) {
      definition.mutable_body()->add_steps()->mutable_call()->set_program(
          callee);
    }
    return program::StoredProgram::Define(ContextOf(handle()), std::move(name),
                                          definition, {})
        .value();
  }
};

TEST_F(TransactionTest, VersionsCountCommitsAndAreNeverReused) {
  EXPECT_EQ(Put(handle(), "x", {1}), 1);
  ASSERT_TRUE(Commit(handle(), *Begun(handle(), {.deletes = {"x"}})).value());
  EXPECT_THAT(handle().Describe("x"), FailsWith("TENSOR_NOT_FOUND"));
  EXPECT_EQ(Put(handle(), "x", {1}), 3);
}

TEST_F(TransactionTest, RefusesWhatCannotBeWritten) {
  const std::string long_name(513, 'n');
  EXPECT_THAT(Validate({.stores = {""}}, handle()),
              FailsWith("INVALID_ARGUMENT"));
  EXPECT_THAT(Validate({.stores = {long_name}}, handle()),
              FailsWith("LIMIT_EXCEEDED"));
  EXPECT_THAT(Validate({.stores = {"a"}, .deletes = {"a"}}, handle()),
              FailsWith("DUPLICATE_NAME"));
  EXPECT_THAT(Transaction(handle(), {.deletes = {"a"}}).Begin(),
              FailsWith("TENSOR_NOT_FOUND"));

  const SessionStore::HandleRef reader =
      Acquire({.name = "shop", .read_only = true});
  EXPECT_THAT(Validate({.deletes = {"a"}}, reader.handle()),
              FailsWith("READ_ONLY"));
  EXPECT_TRUE(
      Validate({.reads = {"a"}, .stores = {"$a"}}, reader.handle()).ok());
}

TEST_F(TransactionTest, AHugeBroadcastViewIsKeptOnlyUnderAPrivateName) {
  const Tensor one = One(7);
  const Tensor huge = one.View(one.layout().BroadcastTo({int64_t{1} << 40}));
  EXPECT_THAT(Commit(handle(), *Begun(handle(), {.stores = {"small", "huge"}}),
                     one, huge),
              FailsWith("MEMORY_LIMIT"));
  EXPECT_EQ(handle().session().tensor_count(), 0);
  EXPECT_TRUE(
      Commit(handle(), *Begun(handle(), {.stores = {"$huge"}}), huge).ok());
}

TEST_F(TransactionTest, PreconditionsHoldAtTheCommit) {
  const uint64_t version = Put(handle(), "x", {1});
  EXPECT_THAT(Transaction(handle(), {.preconditions = {{"x", 0}}}).Begin(),
              FailsWith("VERSION_CONFLICT"));
  const auto late = Begun(
      handle(), {.stores = {"y"}, .preconditions = {{"x", version}, {"y", 0}}});
  Put(handle(), "x", {2});
  EXPECT_THAT(Commit(handle(), *late, One(3)), FailsWith("VERSION_CONFLICT"));
  EXPECT_THAT(handle().Describe("y"), FailsWith("TENSOR_NOT_FOUND"));
}

TEST_F(TransactionTest, ARequestIdTakesEffectOnceForAsLongAsItIsKept) {
  const Intent intent{
      .stores = {"x"}, .preconditions = {{"x", 0}}, .request_id = "r"};
  const auto racing = Begun(handle(), {.stores = {"y"}, .request_id = "r"});
  ASSERT_TRUE(Commit(handle(), *Begun(handle(), intent), One(1)).value());
  ASSERT_TRUE(Commit(handle(), *racing, One(2)).value());
  EXPECT_TRUE(racing->receipt().already_applied);
  EXPECT_EQ(handle().session().tensor_count(), 1);

  Advance(kRequestIdTtl);
  store_->Sweep();
  Transaction retry(handle(), intent);
  EXPECT_EQ(retry.Begin().value(), Start::kAlreadyApplied);
  EXPECT_EQ(retry.receipt().version, 1);

  Advance(absl::Seconds(1));
  store_->Sweep();
  EXPECT_THAT(Transaction(handle(), intent).Begin(),
              FailsWith("VERSION_CONFLICT"));
}

TEST_F(TransactionTest, TheIdOfAPrivateWriteBelongsToItsHandle) {
  const Intent own{.stores = {"$x"}, .request_id = "r"};
  const SessionStore::HandleRef reader =
      Acquire({.name = "shop", .read_only = true});
  ASSERT_TRUE(
      Commit(reader.handle(), *Begun(reader.handle(), own), One(1)).value());
  EXPECT_EQ(Transaction(reader.handle(), own).Begin().value(),
            Start::kAlreadyApplied);

  Transaction write(handle(), {.stores = {"x"}, .request_id = "r"});
  ASSERT_EQ(write.Begin().value(), Start::kReady);
  ASSERT_TRUE(Commit(handle(), write, One(2)).value());
  EXPECT_THAT(Get(handle(), "x"), ElementsAre(2));

  const SessionStore::HandleRef later = Acquire();
  Transaction question(later.handle(), {.request_id = "r"});
  EXPECT_EQ(question.Begin().value(), Start::kAlreadyApplied);
  EXPECT_EQ(question.receipt().version, 2);
}

TEST_F(TransactionTest, AClosedHandleCommitsNothing) {
  const auto transaction = Begun(handle(), {.stores = {"x"}});
  store_->Close(*ref_);
  EXPECT_THAT(Commit(handle(), *transaction, One(1)),
              FailsWith("HANDLE_EXPIRED"));
  EXPECT_EQ(store_->used_bytes(), 0);
}

TEST_F(TransactionTest, OnlyWritersOfOneNameWaitAndTheyTakeTurns) {
  Put(handle(), "x", {1});
  auto first = Begun(handle(), {.reads = {"x"}, .stores = {"x"}});
  EXPECT_THAT(Get(handle(), "x"), ElementsAre(1));
  Put(handle(), "y", {1});

  std::string resumed;
  Transaction second(handle(), {.stores = {"x"}});
  Transaction third(handle(), {.stores = {"y", "x"}});
  EXPECT_EQ(second.Begin([&] { resumed += "2"; }).value(), Start::kWaiting);
  EXPECT_EQ(third.Begin([&] { resumed += "3"; }).value(), Start::kWaiting);
  first.reset();
  EXPECT_EQ(resumed, "2");
  ASSERT_EQ(second.Begin().value(), Start::kReady);
  ASSERT_TRUE(Commit(handle(), second, One(2)).value());
  EXPECT_EQ(resumed, "23");
}

TEST_F(TransactionTest, AnInterruptEndsAWaitForALock) {
  const auto first = Begun(handle(), {.stores = {"x"}});
  Transaction second(handle(), {.stores = {"x"}});
  bool resumed = false;
  ASSERT_EQ(second.Begin([&] { resumed = true; }).value(), Start::kWaiting);
  second.Interrupt();
  EXPECT_TRUE(resumed);
  EXPECT_THAT(second.Begin(), FailsWith("CANCELLED"));
}

TEST_F(TransactionTest, WriteSkewRunsAgain) {
  Put(handle(), "a", {1});
  Put(handle(), "b", {1});
  const auto writes_a = Begun(handle(), {.reads = {"b"}, .stores = {"a"}});
  const auto writes_b = Begun(handle(), {.reads = {"a"}, .stores = {"b"}});
  EXPECT_TRUE(Commit(handle(), *writes_a, One(0)).value());
  EXPECT_FALSE(Commit(handle(), *writes_b, One(0)).value());
  EXPECT_THAT(Get(handle(), "b"), ElementsAre(1));
}

TEST_F(TransactionTest, AStaleReadStandsIfNobodyCouldTell) {
  Put(handle(), "in", {1});
  const auto slow = Begun(handle(), {.reads = {"in"}, .stores = {"out"}});
  Put(handle(), "in", {2});
  EXPECT_TRUE(Commit(handle(), *slow, One(1)).value());
}

TEST_F(TransactionTest,
       AStaleReadThatSomeoneCouldTellRunsAgainWithItsReadsLocked) {
  for (const bool by_listing : {false, true}) {
    Put(handle(), "in", {1});
    const auto slow = Begun(handle(), {.reads = {"in"}, .stores = {"out"}});
    Put(handle(), "in", {2});
    if (by_listing) {
      handle().List({.size = 10});
    } else {
      handle().Describe("out").IgnoreError();
    }
    ASSERT_FALSE(Commit(handle(), *slow, One(1)).value());

    ASSERT_EQ(slow->Begin().value(), Start::kReady);
    EXPECT_THAT(NumbersOf(slow->TakeSnapshot().at("in")), ElementsAre(2));
    EXPECT_EQ(Transaction(handle(), {.stores = {"in"}}).Begin().value(),
              Start::kWaiting);
    EXPECT_TRUE(Commit(handle(), *slow, One(2)).value());
  }
}

TEST_F(TransactionTest, AWriterOfPrivateNamesIsAReader) {
  Put(handle(), "in", {1});
  const auto slow = Begun(handle(), {.reads = {"in"}, .stores = {"$out"}});
  Put(handle(), "in", {2});
  handle().List({.prefix = "$", .size = 10});
  EXPECT_TRUE(Commit(handle(), *slow, One(1)).value());
}

TEST_F(TransactionTest, ACallNeverMeetsTensorsFromAfterItsProgramChanged) {
  ASSERT_TRUE(ChangePrograms(handle(), {Program("f"), Program("g")}).ok());
  const Intent calling{.reads = {"w"}, .calls = {{"f", 1}}};
  ASSERT_TRUE(ChangePrograms(handle(), {Program("g")}).ok());
  EXPECT_EQ(Transaction(handle(), calling).Begin().value(), Start::kReady);
  ASSERT_TRUE(ChangePrograms(handle(), {Program("f")}).ok());
  EXPECT_EQ(Transaction(handle(), calling).Begin().value(), Start::kOutdated);
}

TEST_F(TransactionTest, AWriterWhoseProgramChangedRunsAgainIfSomeoneCouldTell) {
  ASSERT_TRUE(ChangePrograms(handle(), {Program("f")}).ok());
  const auto unseen = Begun(handle(), {.stores = {"a"}, .calls = {{"f", 1}}});
  const auto seen = Begun(handle(), {.stores = {"b"}, .calls = {{"f", 1}}});
  ASSERT_TRUE(ChangePrograms(handle(), {Program("f")}).ok());
  handle().Describe("b").IgnoreError();
  EXPECT_TRUE(Commit(handle(), *unseen, One(1)).value());
  EXPECT_FALSE(Commit(handle(), *seen, One(1)).value());
}

TEST_F(TransactionTest, AProgramThatAnotherCallsCannotBeDeletedAlone) {
  ASSERT_TRUE(ChangePrograms(handle(), {Program("f", "g"), Program("g")}).ok());
  EXPECT_THAT(ChangePrograms(handle(), {}, {"g"}), FailsWith("PROGRAM_IN_USE"));
  EXPECT_THAT(ChangePrograms(handle(), {Program("h", "f")}, {"f"}),
              FailsWith("PROGRAM_NOT_FOUND"));
  EXPECT_THAT(ChangePrograms(handle(), {Program("g", "h"), Program("h", "f")}),
              FailsWith("RECURSIVE_CALL"));
  EXPECT_EQ(handle().session().programs().size(), 2);
  EXPECT_TRUE(ChangePrograms(handle(), {Program("f")}, {"g"}).ok());
  EXPECT_EQ(handle().session().programs().size(), 1);
}

TEST_F(TransactionTest,
       AReplacementDeletesWhatEarlierWritersCreateButNotLaterOnes) {
  Put(handle(), "old", {1});
  Put(handle(), "$own", {1});
  ASSERT_TRUE(ChangePrograms(handle(), {Program("f")}).ok());
  const auto earlier = Begun(handle(), {.stores = {"earlier"}});
  Transaction replacing(handle(), {.stores = {"new"}, .replaces_all = true});
  ASSERT_EQ(replacing.Begin().value(), Start::kWaiting);
  Transaction later(handle(), {.stores = {"later"}});
  ASSERT_EQ(later.Begin().value(), Start::kWaiting);
  EXPECT_THAT(Get(handle(), "old"), ElementsAre(1));

  ASSERT_TRUE(Commit(handle(), *earlier, One(2)).value());
  ASSERT_EQ(replacing.Begin().value(), Start::kReady);
  ASSERT_TRUE(Commit(handle(), replacing, One(3)).value());
  ASSERT_EQ(later.Begin().value(), Start::kReady);
  ASSERT_TRUE(Commit(handle(), later, One(4)).value());
  EXPECT_THAT(handle().List({.size = 10}).items,
              ElementsAre(Field(&TensorInfo::name, "later"),
                          Field(&TensorInfo::name, "new")));
  EXPECT_EQ(handle().session().programs().size(), 0);
  EXPECT_THAT(Get(handle(), "$own"), ElementsAre(1));
}

TEST_F(TransactionTest, ConcurrentIncrementsLoseNothing) {
  Put(handle(), "x", {0});
  InThreads(8, [&](int thread) {
    for (int i = 0; i < 200; ++i) {
      RunToCommit({.reads = {"x"}, .stores = {"x"}}, [&](auto snapshot,
                                                         auto& changes) {
        const int64_t next = NumbersOf(snapshot.at("x"))[0] + 1;
        std::this_thread::yield();
        changes.push_back(thread % 2 ? kernels::Change(One(next))
                                     : kernels::Change(SetElement(1, 0, next)));
      });
    }
  });
  EXPECT_THAT(Get(handle(), "x"), ElementsAre(1600));
}

TEST_F(TransactionTest, EverySnapshotHasTheSameTotalUnderTransfers) {
  const std::vector<std::string_view> accounts = {"a", "b", "c", "d"};
  for (const auto name : accounts) Put(handle(), name, {100});
  InThreads(6, [&](int thread) {
    std::mt19937 random(thread);
    std::vector<std::string_view> order = accounts;
    for (int i = 0; i < 200; ++i) {
      std::ranges::shuffle(order, random);
      Intent intent{.reads = order};
      const bool audits = thread < 2;
      if (!audits) intent.stores = {order[0], order[1]};
      RunToCommit(std::move(intent), [&](auto snapshot, auto& changes) {
        Numbers balances;
        for (const auto name : order) {
          balances.push_back(NumbersOf(snapshot.at(name))[0]);
          std::this_thread::yield();
        }
        EXPECT_EQ(std::reduce(balances.begin(), balances.end()), 400);
        if (audits) return;
        changes.emplace_back(SetElement(1, 0, balances[0] - i));
        changes.emplace_back(One(balances[1] + i));
      });
    }
  });
  EXPECT_EQ(handle().session().version(), 4 + 4 * 200);
}

// In any serial order each commit raises the maximum by one. Under snapshot
// isolation alone, writers of different names would reuse a maximum.
TEST_F(TransactionTest, WritersOfDifferentNamesAreSerialisable) {
  const std::vector<std::string_view> names = {"a", "b", "c", "d"};
  for (const auto name : names) Put(handle(), name, {0});
  const auto highest = [](const auto& snapshot) {
    int64_t most = 0;
    for (const auto& [name, tensor] : snapshot)
      most = std::max(most, NumbersOf(tensor)[0]);
    return most;
  };
  InThreads(4, [&](int thread) {
    for (int i = 0; i < 300; ++i) {
      RunToCommit({.reads = names, .stores = {names[thread]}},
                  [&](const auto& snapshot, auto& changes) {
                    std::this_thread::yield();
                    changes.emplace_back(One(highest(snapshot) + 1));
                  });
    }
  });
  EXPECT_EQ(highest(Begun(handle(), {.reads = names})->TakeSnapshot()), 1200);
}

}  // namespace
}  // namespace tensord::sessions
