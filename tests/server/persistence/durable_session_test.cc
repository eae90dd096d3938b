// What a durable session keeps, when it shows it, and what that costs.

#include <random>
#include <thread>

#include "core/program/stored_program.h"
#include "tests/server/persistence/disk_fixture.h"

namespace tensord::sessions {
namespace {

using DurableSessionTest = DiskFixture;
using Start = Transaction::Start;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::SizeIs;

constexpr int64_t kMebi = (1 << 20) / sizeof(int64_t);

TEST_F(DurableSessionTest, KeepsTensorsVersionsProgramsAndRequestIds) {
  const std::string id = store_->Describe(*ref_).id;
  const Tensor seven = Filled(1, 7);
  ASSERT_OK(Write({.stores = {"../a", "empty", "wide"}, .request_id = "r"},
                  Vector(handle(), {1, 2}), Filled(0, 0),
                  seven.View(seven.layout().BroadcastTo({4 * kMebi}))));
  ASSERT_OK(Define("f", "adds"));
  ASSERT_OK(Write({.stores = {"big"}}, Filled(kMebi, 3)));
  const State before = Observe();
  EXPECT_THAT(before, ElementsAre(Key("#r@1"), Key("../a@1"), Key("big@3"),
                                  Key("empty@1"), Key("f()@2"), Key("wide@1")));
  CutPower();
  EXPECT_TRUE(Observe() == before);
  EXPECT_THAT(Get(handle(), "../a"), ElementsAre(1, 2));
  EXPECT_EQ(store_->Describe(*ref_).id, id);
  EXPECT_EQ(store_->Describe(*ref_).version, 3);
  EXPECT_LT(store_->used_bytes(), 2 << 20) << "a broadcast stays one";
}

TEST_F(DurableSessionTest, WritesNothingForPrivateNamesOrOtherSessions) {
  const int64_t changes = disk_->counts().changes;
  ASSERT_OK(Write({.stores = {"$own"}, .request_id = "r"}, Filled(kMebi, 1)));
  Put(Acquire({.name = "in memory", .in_memory = true}).handle(), "x", {1});
  store_->Sweep();
  handle().session().AwaitSaves();
  EXPECT_EQ(disk_->counts().changes, changes);

  ASSERT_OK(Write({.stores = {"$own", "x"}}, Filled(kMebi, 2), Filled(1, 3)));
  EXPECT_THAT(PieceFiles(), IsEmpty());
  EXPECT_EQ(Get(handle(), "$own").back(), 2);
  CutPower();
  EXPECT_THAT(Observe(), ElementsAre(Key("x@2")));
  EXPECT_THAT(store_->Names(), SizeIs(1));
}

TEST_F(DurableSessionTest, NeverReusesTheNumberOfACommitThatWasNotSaved) {
  for (int boot = 0; boot < 2; ++boot) {
    const uint64_t unsaved = Put(handle(), "$own", {1});
    CutPower();
    ASSERT_OK(Write({.stores = {"x"}}, Filled(1, 1)));
    EXPECT_GT(handle().Describe("x")->version, unsaved);
    CutPower();
  }
}

TEST_F(DurableSessionTest, ForgetsARequestIdOnDiskToo) {
  ASSERT_OK(Write({.stores = {"x"}, .request_id = "old"}, Filled(1, 1)));
  Advance(absl::Minutes(4));
  ASSERT_OK(Write({.stores = {"x"}, .request_id = "new"}, Filled(1, 2)));
  Advance(absl::Minutes(2));
  handle().session().AwaitSaves();
  store_->Sweep();
  handle().session().AwaitSaves();
  CutPower();
  EXPECT_THAT(Observe(), ElementsAre(Key("#new@2"), Key("x@2")));
}

TEST_F(DurableSessionTest, SavesOnlyTheRepliesThatItKeeps) {
  // The server has room for nearly seven replies, so a session keeps three.
  options_.memory_limit = 32 * 7 * persistence::kMaxKeptReplyBytes;
  options_.min_bookkeeping_limit = 0;
  CutPower();
  const std::string reply(persistence::kMaxKeptReplyBytes, 'r');
  for (const char* id : {"a", "b", "c", "d"}) {
    const auto write = Begun(handle(), {.stores = {"x"}, .request_id = id});
    write->KeepReply([&](const Receipt&) { return std::string(reply); });
    ASSERT_OK(Commit(handle(), *write, Filled(1, 1)));
    ASSERT_OK(Settled(*write));
  }
  handle().ForgetRequests({"c"}, /*may_write=*/true);
  handle().session().AwaitSaves();
  store_->Sweep();
  handle().session().AwaitSaves();
  options_.min_bookkeeping_limit = 128 << 20;
  CutPower();
  const State saved = Observe();
  EXPECT_THAT(saved, SizeIs(4));
  EXPECT_THAT(saved.at("#a@1000001"), IsEmpty());
  EXPECT_EQ(saved.at("#b@1000002"), reply);
  EXPECT_EQ(saved.at("#d@1000004"), reply);
}

TEST_F(DurableSessionTest, ANamedSessionIsDurableUnlessItsCreatorOptsOut) {
  EXPECT_TRUE(store_->Open({.name = "plain"})->session.durable);
  EXPECT_TRUE(
      store_->Open({.name = "plain", .in_memory = true})->session.durable);
  EXPECT_FALSE(store_->Open({})->session.durable);
  EXPECT_THAT(
      store_->Open({.name = "both", .durable = true, .in_memory = true}),
      FailsWith("INVALID_ARGUMENT"));
  Open({.name = "fleeting", .in_memory = true});
  EXPECT_THAT(store_->Open({.name = "fleeting", .durable = true}),
              FailsWith("NOT_DURABLE"));
  EXPECT_THAT(store_->Open({.durable = true}), FailsWith("INVALID_ARGUMENT"));
  EXPECT_TRUE(store_->Open({.name = "shop"})->session.durable);
}

TEST_F(DurableSessionTest, ATimeToLiveStartsAgainAtARestartAndEndsItOnDisk) {
  const SessionKey key = {"sales", "brief"};
  Open({.name = key.name,
        .tenant = key.tenant,
        .durable = true,
        .session_ttl = absl::Seconds(10)});
  Advance(absl::Hours(1));
  CutPower();
  Advance(absl::Seconds(9));
  store_->Sweep();
  EXPECT_OK(store_->Describe(key));
  Advance(absl::Seconds(1));
  store_->Sweep();
  CutPower();
  EXPECT_THAT(store_->Describe(key), FailsWith("SESSION_NOT_FOUND"));
}

TEST_F(DurableSessionTest, NobodySeesACommitBeforeItsSync) {
  ASSERT_OK(Write({.stores = {"x", "big"}}, Filled(1, 1), Filled(kMebi, 1)));
  std::atomic<bool> woken = false;
  handle().Wait("x", 1, [&](const auto&) { woken = true; });
  disk_->HoldSyncs();
  Pending commit = Submit({.stores = {"x", "big"}}, Filled(1, 2),
                          SetElements(kMebi, 0, 1, 2));
  disk_->AwaitHeldSync();
  EXPECT_THAT(Get(handle(), "x"), ElementsAre(1));
  EXPECT_EQ(handle().Describe("big")->version, 1);
  EXPECT_EQ(handle().session().version(), 1);
  EXPECT_EQ(Transaction(handle(), {.reads = {"big"}}).Begin().value(),
            Start::kWaiting);
  EXPECT_FALSE(woken);

  disk_->ReleaseSyncs();
  ASSERT_OK(commit.outcome.get());
  EXPECT_TRUE(woken);
  EXPECT_EQ(Get(handle(), "big").front(), 2);
}

TEST_F(DurableSessionTest, AWriterThatReadWhatIsBeingSavedRunsAgain) {
  ASSERT_OK(Write({.stores = {"x", "y"}}, Filled(1, 0), Filled(1, 0)));
  disk_->HoldSyncs();
  Pending first = Submit({.reads = {"y"}, .stores = {"x"}}, Filled(1, 1));
  const auto second = Begun(handle(), {.reads = {"x"}, .stores = {"y"}});
  EXPECT_EQ(Commit(handle(), *second, Filled(1, 1)).value(), false);
  EXPECT_EQ(second->Begin().value(), Start::kWaiting);
  disk_->ReleaseSyncs();
  ASSERT_OK(first.outcome.get());
  EXPECT_EQ(second->Begin().value(), Start::kReady);
}

TEST_F(DurableSessionTest, CommitsThatArriveTogetherShareASync) {
  std::vector<std::string> names(50);
  std::vector<Pending> commits;
  const int64_t syncs = disk_->counts().syncs;
  disk_->HoldSyncs();
  for (std::string& name : names) {
    name = absl::StrCat(commits.size());
    commits.push_back(Submit({.stores = {name}}, Filled(100, 1)));
    disk_->AwaitHeldSync();
  }
  disk_->ReleaseSyncs();
  for (Pending& commit : commits) EXPECT_OK(commit.outcome.get());
  EXPECT_EQ(disk_->counts().syncs - syncs, 2);
}

TEST_F(DurableSessionTest, ACommitBehindADeletionFailsAloneInItsGroup) {
  const auto session = handle().session().options().number;
  disk_->HoldSyncs();
  Pending first = Submit({.stores = {"a"}}, Filled(1, 1));
  disk_->AwaitHeldSync();
  Pending before = Submit({.stores = {"b"}}, Filled(1, 1));
  persistence::Update removal = {.session = session};
  removal.mutations.emplace_back(persistence::Update::RemoveSession());
  directory_->Submit(std::move(removal), [](const absl::Status&) {});
  Pending after = Submit({.stores = {"c"}}, Filled(1, 1));
  disk_->ReleaseSyncs();
  EXPECT_OK(before.outcome.get());
  EXPECT_THAT(after.outcome.get(), FailsWith("HANDLE_EXPIRED"));
}

TEST_F(DurableSessionTest, ChangingAFewRowsWritesAboutThatMuch) {
  constexpr int64_t kSize = 8 * kMebi;
  ASSERT_OK(Write({.stores = {"x"}}, Filled(kSize, 1)));
  const int64_t written = disk_->counts().written_bytes;
  ASSERT_OK(Write({.stores = {"x"}}, SetElements(kSize, 500, 600, 2)));
  ASSERT_OK(Write({.stores = {"x"}},
                  SetElements(kSize + 100, kSize, kSize + 100, 3, false)));
  {
    // This one has to copy in memory.
    const Tensor held = Hold(handle(), "x");
    ASSERT_OK(Write({.stores = {"x"}}, SetElements(kSize + 100, 0, 100, 4)));
    EXPECT_EQ(held.data<int64_t>()[0], 1);
  }
  const Tensor whole = Hold(handle(), "x");
  ASSERT_OK(Write({.stores = {"x"}},
                  whole.View(whole.layout().Sliced(0, 0, kSize + 50))));
  EXPECT_LT(disk_->counts().written_bytes - written, 4 * (40 << 10));
  const State before = Observe();
  CutPower();
  EXPECT_TRUE(Observe() == before);
}

TEST_F(DurableSessionTest, ABroadcastSurvivesAWriteOfNoElements) {
  const Tensor seven = Filled(1, 7);
  ASSERT_OK(
      Write({.stores = {"x"}}, seven.View(seven.layout().BroadcastTo({5000}))));
  ASSERT_OK(Write({.stores = {"x"}}, SetElements(5000, 0, 0, 1)));
  CutPower();
  EXPECT_EQ(Hold(handle(), "x").At(4999).As<int64_t>(), 7);
}

TEST_F(DurableSessionTest, OldDataIsCompactedAwayWhilePatchesGoOn) {
  ASSERT_OK(Write({.stores = {"x"}}, Filled(kMebi, 0)));
  Numbers expected(kMebi);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int i = 1; i <= 200; ++i) {
    const int64_t length = i % 2 ? 1000 : 8000;
    const int64_t begin = random() % (kMebi - length);
    ASSERT_OK(
        Write({.stores = {"x"}}, SetElements(kMebi, begin, begin + length, i)));
    std::fill_n(expected.begin() + begin, length, i);
  }
  directory_->AwaitMerges();
  Shutdown();
  EXPECT_LT(disk_->UsedBytes(), 2 << 20) << "of the 8 MB that were written";
  CutPower();
  EXPECT_TRUE(Get(handle(), "x") == expected);

  ASSERT_OK(store_->Delete({.name = "shop"}));
  EXPECT_THAT(PieceFiles(), IsEmpty());
}

TEST_F(DurableSessionTest, RefusesToSaveMoreThanItCouldLoad) {
  options_.session_memory_limit = 3 << 20;
  CutPower();
  const Tensor shared = Filled(kMebi, 1);
  ASSERT_OK(Write({.stores = {"a", "b"}}, shared, shared));
  EXPECT_THAT(Write({.stores = {"c", "d"}}, shared, shared),
              FailsWith("MEMORY_LIMIT"));
  EXPECT_OK(
      Write({.stores = {"c", "d"}, .deletes = {"a", "b"}}, shared, shared));
}

TEST_F(DurableSessionTest, FreezingWaitsForTheCommitsUnderWay) {
  disk_->HoldSyncs();
  Pending commit = Submit({.stores = {"x"}}, Filled(1, 1));
  std::thread freezer([&] {
    EXPECT_OK(store_->Freeze({.name = "shop"}, Error(Reason::kSessionMoving)));
    EXPECT_THAT(Capture({.name = "shop"}, true)->tensors, SizeIs(1));
  });
  while (!store_->Describe(*ref_).frozen) std::this_thread::yield();
  disk_->ReleaseSyncs();
  freezer.join();
  EXPECT_OK(commit.outcome.get());
}

TEST_F(DurableSessionTest, EveryReaderAndEveryCrashSeesTheSameTotal) {
  // Large enough to be patched in place.
  constexpr int64_t kSize = 4096;
  const std::vector<std::string_view> accounts = {"a", "b", "c", "d"};
  for (const auto name : accounts) {
    ASSERT_OK(Write({.stores = {name}}, Filled(kSize, 100)));
  }
  // Reads every account, and moves an amount between the stores, if any.
  const auto run = [&](Intent intent, int64_t amount) {
    const std::vector<std::string_view> stores = intent.stores;
    Transaction transaction(handle(), std::move(intent));
    for (bool committed = false; !committed;) {
      ASSERT_OK(Blocking([&](Transaction::Resume resume) {
        return transaction.Begin(std::move(resume));
      }));
      std::map<std::string_view, int64_t> balances;
      int64_t total = 0;
      for (const auto& [name, tensor] : transaction.TakeSnapshot()) {
        total += balances[name] = *tensor.data<int64_t>();
      }
      EXPECT_EQ(total, 400);
      std::vector<kernels::Change> changes;
      if (!stores.empty()) {
        changes.emplace_back(
            SetElements(kSize, 0, 1, balances[stores[0]] - amount));
        changes.emplace_back(Filled(kSize, balances[stores[1]] + amount));
      }
      ASSERT_OK(
          transaction.Stage(ContextOf(handle()).budget(), std::move(changes)));
      committed = Finish(handle(), transaction).value();
    }
  };

  std::vector<std::shared_ptr<SimulatedDisk>> crashes;
  std::vector<std::thread> threads(6);
  for (int t = 0; t < threads.size(); ++t) {
    threads[t] = std::thread([&, t] {
      std::mt19937 random(t);
      std::vector<std::string_view> order = accounts;
      for (int i = 1; i <= 60; ++i) {
        std::ranges::shuffle(order, random);
        Intent intent{.reads = order};
        if (t > 0) intent.stores = {order[0], order[1]};
        run(std::move(intent), i);
        if (t != 1 || i % 10 != 0) continue;
        crashes.push_back(disk_->AfterPowerLoss(i));
        int64_t total = 0;
        const auto dump = Capture({.name = "shop"}).value();
        for (const auto& each : dump.tensors)
          total += *each.tensor.data<int64_t>();
        EXPECT_EQ(total, 400);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(handle().session().version(), 4 + 5 * 60);
  for (const auto& disk : crashes) {
    Boot(disk);
    run({.reads = accounts}, 0);
  }
}

TEST_F(DurableSessionTest, DeletingFreesEverythingThoughALeaseRemains) {
  ASSERT_OK(Write({.stores = {"x"}, .request_id = "r"}, Filled(10, 1)));
  ASSERT_OK(Define("f", "a program"));
  ASSERT_OK(store_->Delete({.name = "shop"}));
  EXPECT_EQ(store_->Counts().memory_bytes, 0);
  EXPECT_EQ(store_->Counts().bookkeeping_bytes, 0);
}

TEST_F(DurableSessionTest, EachProgramsConstantsCountTowardsARestart) {
  options_.session_memory_limit = 5 << 19;
  CutPower();
  const auto define = [&](const std::string& name, const Tensor& weights) {
    v1::Definition definition;
    v1::Step& step = *definition.mutable_body()->add_steps();
    step.mutable_index();
    step.add_inputs()->set_stored("$w");
    const Context context = ContextOf(handle());
    const auto program = program::StoredProgram::Define(
        context, name, definition, {{"$w", weights}});
    return ChangePrograms(handle(), {program.value()});
  };
  ASSERT_OK(Write({.stores = {"w"}}, Filled(kMebi, 1)));
  ASSERT_OK(define("f", Hold(handle(), "w")));
  EXPECT_THAT(define("g", Hold(handle(), "w")), FailsWith("MEMORY_LIMIT"));
  EXPECT_OK(define("f", Hold(handle(), "w")));

  CutPower();
  EXPECT_THAT(Write({.stores = {"v"}}, Hold(handle(), "w")),
              FailsWith("MEMORY_LIMIT"));
  ASSERT_OK(ChangePrograms(handle(), {}, {"f"}));
  EXPECT_OK(Write({.stores = {"v"}}, Hold(handle(), "w")));
}

TEST_F(DurableSessionTest, CommitsThatOverlapCannotOutgrowARestartTogether) {
  options_.session_memory_limit = (2 << 20) + 1000;
  CutPower();
  ASSERT_OK(Write({.stores = {"a"}}, Filled(kMebi, 1)));
  disk_->HoldSyncs();
  std::thread large(
      [&] { EXPECT_OK(Write({.stores = {"b"}}, Hold(handle(), "a"))); });
  disk_->AwaitHeldSync();  // That of its piece.
  EXPECT_THAT(Write({.stores = {"c"}}, Filled(1000, 1)),
              FailsWith("MEMORY_LIMIT"));
  disk_->ReleaseSyncs();
  large.join();
}

TEST_F(DurableSessionTest, ATenantsQuotaBoundsWhatAllOfItsSessionsSave) {
  store_->SetQuotas({{"acme", 5 << 20}});
  // Saves 3 MiB, which take 1 MiB of memory.
  const auto fill = [&](const SessionStore::HandleRef& ref) -> absl::Status {
    Handle& own = ref.handle();
    const Tensor shared = Vector(own, Numbers(kMebi, 1));
    const auto transaction = Begun(own, {.stores = {"a", "b", "c"}});
    ABSL_RETURN_IF_ERROR(
        Commit(own, *transaction, shared, shared, shared).status());
    return Settled(*transaction);
  };
  const SessionStore::HandleRef second =
      Acquire({.name = "second", .tenant = "acme"});
  ASSERT_OK(fill(Acquire({.name = "first", .tenant = "acme"})));
  const int64_t written = disk_->counts().written_bytes;
  const absl::Status refusal = fill(second);
  EXPECT_THAT(refusal, FailsWith("MEMORY_LIMIT"));
  EXPECT_THAT(refusal.message(), testing::HasSubstr("tenant_memory_limit"));
  EXPECT_EQ(disk_->counts().written_bytes, written);
  EXPECT_OK(fill(*ref_)) << "another tenant's";

  ASSERT_OK(store_->Delete({"acme", "first"}));
  EXPECT_OK(fill(second));
}

TEST_F(DurableSessionTest, PatchesNeverTakeMuchMoreDiskThanTheirTensors) {
  constexpr int64_t kSize = 8 << 10;
  std::vector<std::string> names(20);
  for (int i = 0; i < names.size(); ++i) {
    names[i] = absl::StrCat(i);
    ASSERT_OK(Write({.stores = {names[i]}}, Filled(kSize, 0)));
  }
  // Each patch is large enough for a file of its own.
  size_t most_files = 0;
  for (int round = 0; round < 20; ++round) {
    for (const std::string& name : names) {
      ASSERT_OK(
          Write({.stores = {name}}, SetElements(kSize, 0, kSize / 3, round)));
      most_files = std::max(most_files, PieceFiles().size());
    }
  }
  EXPECT_LE(most_files, 5 * names.size());
}

TEST_F(DurableSessionTest, ProgramsAndTensorsOfOneCommitAreSavedTogether) {
  ASSERT_OK(Define("old", "goes"));
  const auto program =
      program::StoredProgram::Define(ContextOf(handle()), "new", {}, {})
          .value();
  const auto change = [&]() -> absl::Status {
    const auto transaction = Begun(
        handle(),
        {.stores = {"w"}, .defines = {"new"}, .program_deletes = {"old"}});
    std::vector<kernels::Change> changes;
    changes.emplace_back(Filled(1, 1));
    ABSL_RETURN_IF_ERROR(transaction->Stage(ContextOf(handle()).budget(),
                                            std::move(changes), {program}));
    ABSL_RETURN_IF_ERROR(Finish(handle(), *transaction).status());
    return Settled(*transaction);
  };
  disk_->Fail(/*after=*/0, /*count=*/1, Reason::kStorageFailed);
  EXPECT_THAT(change(), FailsWith("STORAGE_FAILED"));
  EXPECT_THAT(Observe(), ElementsAre(Key("old()@1")));
  ASSERT_OK(change());
  const auto is_changed = ElementsAre(Key("new()@3"), Key("w@3"));
  EXPECT_THAT(Observe(), is_changed);
  CutPower();
  EXPECT_THAT(Observe(), is_changed);
}

}  // namespace
}  // namespace tensord::sessions
