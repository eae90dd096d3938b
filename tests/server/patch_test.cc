// Small writes to a tensor that programs, downloads and dumps are reading.

#include <list>
#include <numeric>
#include <random>

#include "absl/time/clock.h"
#include "core/tensor/derived.h"
#include "tests/server/transaction_fixture.h"

namespace tensord::sessions {
namespace {

using Start = Transaction::Start;
using ::testing::ElementsAre;

// 90% of the session's memory.
constexpr int64_t kLarge = (1 << 20) / 8 / 10 * 9;

class PatchTest : public TransactionFixture {
 protected:
  // A writer of "x" that is ready to commit.
  std::unique_ptr<Transaction> Staged(kernels::Patch patch) {
    auto writer = Begun(handle(), {.reads = {"x"}, .stores = {"x"}});
    CHECK_OK(Stage(handle(), *writer, std::move(patch)));
    return writer;
  }

  // Makes one call of Commit. `resumed_` tells when to make another.
  bool Waits(Transaction& writer) {
    resumed_ = false;
    return writer.Commit(ContextOf(handle()), [this] { resumed_ = true; })
               .value() == Transaction::Finish::kWaiting;
  }
  void Apply(kernels::Patch patch) {
    EXPECT_FALSE(Waits(*Staged(std::move(patch))));
  }

  std::unique_ptr<persistence::SlowRead> Download(Tensor tensor) {
    return std::make_unique<persistence::SlowRead>(
        std::move(tensor), handle().session().slow_reads());
  }
  static Numbers Next(persistence::SlowRead& read, int64_t count) {
    Numbers numbers(count);
    EXPECT_EQ(read.Next(8 * count, numbers.data()), absl::OkStatus());
    return numbers;
  }

  bool resumed_ = false;
};

TEST_F(PatchTest, APatchToAReleasedNameRunsAgain) {
  const std::string name = "$x";
  Put(handle(), name, {1});
  const auto patching = Begun(handle(), {.reads = {name}, .stores = {name}});
  handle().Release({name});
  EXPECT_FALSE(Commit(handle(), *patching, SetElement(1, 0, 9)).value());
}

TEST_F(PatchTest, AReaderThatGivesWayBeginsAfterEveryWriterInLine) {
  Put(handle(), "x", {0, 0, 0});
  const auto reader = Begun(handle(), {.reads = {"x"}});
  const auto gives_way = [&] {
    return reader->GiveWayToPatches(absl::ZeroDuration(),
                                    absl::InfiniteDuration());
  };
  EXPECT_FALSE(gives_way());
  const auto first = Staged(SetElement(3, 0, 1));
  ASSERT_TRUE(Waits(*first));
  Transaction second(handle(), {.reads = {"x"}, .stores = {"x"}});
  ASSERT_EQ(second.Begin().value(), Start::kWaiting);

  reader->FinishReading();
  std::thread writers([&] {
    EXPECT_FALSE(Waits(*first));
    EXPECT_EQ(second.Begin().value(), Start::kReady);
    EXPECT_TRUE(Commit(handle(), second, SetElement(3, 1, 2)).value());
  });
  // On a machine that has stalled, the first patch is no longer recent.
  if (!gives_way()) writers.join();
  EXPECT_THAT(Get(handle(), "x"), ElementsAre(1, 2, 0));
  if (writers.joinable()) writers.join();
}

TEST_F(PatchTest, ReadsGoOnWhileAPatchWaitsForAnEarlierReader) {
  Put(handle(), "x", {1, 2, 3});
  const std::byte* const place = Hold(handle(), "x").data();
  auto reader = Begun(handle(), {.reads = {"x"}});
  const auto writer = Staged(SetElement(3, 1, 9));
  ASSERT_TRUE(Waits(*writer));
  EXPECT_THAT(Get(handle(), "x"), ElementsAre(1, 2, 3));
  EXPECT_FALSE(resumed_);

  EXPECT_THAT(NumbersOf(reader->TakeSnapshot().at("x")), ElementsAre(1, 2, 3));
  reader.reset();
  EXPECT_TRUE(resumed_);
  ASSERT_FALSE(Waits(*writer));
  EXPECT_THAT(Get(handle(), "x"), ElementsAre(1, 9, 3));
  EXPECT_EQ(Hold(handle(), "x").data(), place);
}

TEST_F(PatchTest, ALongLateReaderGivesWayOnce) {
  Put(handle(), "x", {1});
  auto early = Begun(handle(), {.reads = {"x"}});
  auto writer = Staged(SetElement(1, 0, 2));
  ASSERT_TRUE(Waits(*writer));
  Cancellation cancellation;
  Transaction late(handle(), {.reads = {"x"}}, &cancellation);
  ASSERT_EQ(late.Begin().value(), Start::kReady);

  early.reset();
  ASSERT_TRUE(Waits(*writer));
  Transaction behind(handle(), {.reads = {"x"}});
  bool opened = false;
  EXPECT_EQ(behind.Begin([&] { opened = true; }).value(), Start::kWaiting);
  while (cancellation.Check().ok()) absl::SleepFor(absl::Milliseconds(5));
  EXPECT_TRUE(late.FinishReading());
  EXPECT_EQ(cancellation.Check(), absl::OkStatus());
  ASSERT_TRUE(resumed_);
  ASSERT_FALSE(Waits(*writer));
  EXPECT_TRUE(opened);

  // Now it is waited for, with the gate open, even by a patch that came first.
  early = Begun(handle(), {.reads = {"x"}});
  writer = Staged(SetElement(1, 0, 3));
  ASSERT_TRUE(Waits(*writer));
  ASSERT_EQ(late.Begin().value(), Start::kReady);
  early.reset();
  ASSERT_TRUE(Waits(*writer));
  EXPECT_THAT(Get(handle(), "x"), ElementsAre(2));
  EXPECT_FALSE(late.FinishReading());
  EXPECT_FALSE(Waits(*writer));
}

TEST_F(PatchTest, AWriterLetsGoOfTheBufferBeforeTheNextOneResumes) {
  Put(handle(), "x", {1});
  const std::weak_ptr<Buffer> buffer = Hold(handle(), "x").buffer();
  const auto first = Begun(handle(), {.reads = {"x"}, .stores = {"x"}});
  Transaction second(handle(), {.stores = {"x"}});
  int64_t holders = 0;
  ASSERT_EQ(second.Begin([&] { holders = buffer.use_count(); }).value(),
            Start::kWaiting);
  ASSERT_TRUE(Commit(handle(), *first, SetElement(1, 0, 9)).value());
  EXPECT_EQ(holders, 1);
}

TEST_F(PatchTest, AnInterruptedPatchOpensItsGateAndChangesNothing) {
  Put(handle(), "x", {1});
  auto early = Begun(handle(), {.reads = {"x"}});
  const auto writer = Staged(SetElement(1, 0, 9));
  ASSERT_TRUE(Waits(*writer));
  const auto late = Begun(handle(), {.reads = {"x"}});
  early.reset();
  ASSERT_TRUE(Waits(*writer));
  writer->Interrupt();
  EXPECT_TRUE(resumed_);
  EXPECT_THAT(Finish(handle(), *writer), FailsWith("CANCELLED"));
  EXPECT_THAT(Get(handle(), "x"), ElementsAre(1));
}

TEST_F(PatchTest, APatchCopiesASharedBufferOrASmallTensorThatIsBeingRead) {
  options_.max_copied_bytes = 16;
  Reopen();
  Put(handle(), "x", {1, 2});
  const Tensor held = Hold(handle(), "x");
  Apply(SetElement(2, 0, 8));
  const auto slow = Begun(handle(), {.reads = {"x"}});
  Apply(SetElement(2, 1, 9));

  EXPECT_THAT(NumbersOf(held), ElementsAre(1, 2));
  EXPECT_THAT(NumbersOf(slow->TakeSnapshot().at("x")), ElementsAre(8, 2));
  EXPECT_THAT(Get(handle(), "x"), ElementsAre(8, 9));
}

TEST_F(PatchTest, APrivateNameCanShareTheResultOfAPatchInPlace) {
  Put(handle(), "x", Numbers(kLarge, 1));
  const auto writer = Begun(handle(), {.reads = {"x"}, .stores = {"$y", "x"}});
  ASSERT_TRUE(Commit(handle(), *writer, kernels::ResultOfPatch{1},
                     SetElement(kLarge, 0, 9))
                  .value());
  EXPECT_EQ(Get(handle(), "x")[0], 9);
  EXPECT_EQ(Get(handle(), "$y")[0], 9);
}

TEST_F(PatchTest, WithNoRoomForASmallCopyAPatchWaits) {
  options_.max_copied_bytes = 1 << 20;
  Reopen();
  Put(handle(), "x", Numbers(kLarge, 1));
  auto reader = Begun(handle(), {.reads = {"x"}});
  const auto writer = Staged(SetElement(kLarge, 0, 9));
  ASSERT_TRUE(Waits(*writer));
  reader.reset();
  ASSERT_FALSE(Waits(*writer));
  EXPECT_EQ(Get(handle(), "x")[0], 9);
}

TEST_F(PatchTest, IfOnePatchCannotBeCopiedNoneIsApplied) {
  Put(handle(), "small", {1});
  Put(handle(), "large", Numbers(80'000, 1));
  const Tensor held = Hold(handle(), "large");
  const auto both = Begun(
      handle(), {.reads = {"small", "large"}, .stores = {"small", "large"}});
  EXPECT_THAT(
      Commit(handle(), *both, SetElement(1, 0, 9), SetElement(80'000, 0, 9)),
      FailsWith("MEMORY_LIMIT"));
  EXPECT_THAT(Get(handle(), "small"), ElementsAre(1));
  EXPECT_EQ(Get(handle(), "large")[0], 1);
}

TEST_F(PatchTest, AppendsSeldomMoveASmallTensorAndNeverWaitForItsReaders) {
  Put(handle(), "x", {0});
  int moves = 0;
  for (int64_t size = 1; size < 1000; ++size) {
    const auto reader = Begun(handle(), {.reads = {"x"}});
    const Tensor before = reader->TakeSnapshot().at("x");
    ASSERT_TRUE(Commit(handle(),
                       *Begun(handle(), {.reads = {"x"}, .stores = {"x"}}),
                       SetElement(size + 1, size, size, /*overwrites=*/false))
                    .value());
    moves += Hold(handle(), "x").data() != before.data();
  }
  Numbers expected(1000);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(Get(handle(), "x"), expected);
  EXPECT_LT(moves, 20);
}

TEST_F(PatchTest, ATensorThatNearlyFillsTheMemoryGrowsWithoutACopy) {
  options_.session_memory_limit = 40 << 20;
  Reopen();
  constexpr int64_t kSize = (36 << 20) / 8;
  Put(handle(), "x", Numbers(kSize, 1));
  const auto download = Download(Hold(handle(), "x"));
  Apply(SetElement(kSize + 1, kSize, 2, /*overwrites=*/false));
  // Only the first append has to move the pages.
  const auto reader = Begun(handle(), {.reads = {"x"}});
  constexpr int64_t kGrown = (39 << 20) / 8;
  Apply(SetElement(kGrown, kGrown - 1, 3, /*overwrites=*/false));

  const Tensor grown = Hold(handle(), "x");
  EXPECT_EQ(grown.data<int64_t>()[kSize - 1], 1);
  EXPECT_EQ(grown.data<int64_t>()[kSize], 2);
  EXPECT_EQ(grown.data<int64_t>()[kGrown - 1], 3);
  EXPECT_TRUE(Next(*download, kSize) == Numbers(kSize, 1));
}

TEST_F(PatchTest, ASlowReadCostsOnlyTheOverwrittenBytesThatItStillNeeds) {
  Put(handle(), "x", Numbers(kLarge, 1));
  const int64_t used = store_->used_bytes();
  auto download = Download(Hold(handle(), "x"));
  Next(*download, 1000);
  Apply(SetElement(kLarge, 0, 2));
  EXPECT_EQ(store_->used_bytes(), used);
  Apply(SetElement(kLarge, 1500, 2));
  Apply(SetElement(kLarge, 1500, 3));
  EXPECT_EQ(store_->used_bytes(), used + 320);
  EXPECT_EQ(Next(*download, 1000), Numbers(1000, 1));
  EXPECT_EQ(store_->used_bytes(), used);

  Apply(SetElement(kLarge, 5000, 2));
  download.reset();
  EXPECT_EQ(store_->used_bytes(), used);
}

TEST_F(PatchTest, ASlowReadOfAFullSessionOutlivesSomeWrites) {
  constexpr int64_t kAll = (1 << 20) / 8;
  Put(handle(), "x", Numbers(kAll, 1));
  const auto download = Download(Hold(handle(), "x"));
  for (int64_t i = 0; i < 100; ++i) Apply(SetElement(kAll, 1000 * i, 2));
  EXPECT_TRUE(Next(*download, kAll) == Numbers(kAll, 1));
}

TEST_F(PatchTest, DerivedCopiesGiveWayToASlowRead) {
  struct Packed : Derived {
    int64_t bytes() const override { return memory->size(); }
    std::shared_ptr<Buffer> memory;
  };
  constexpr int64_t kThird = (1 << 20) / 8 / 3;
  Put(handle(), "x", Numbers(kThird, 1));
  const Context context = ContextOf(handle());
  const Tensor weight = Tensor::Of(context, Dtype::kF32, Scalar(1)).value();
  auto packed = std::make_shared<Packed>();
  packed->memory = context.Allocate(15 * kThird).value();
  DerivedSlot<Packed>::Of(weight).Keep(std::move(packed));

  const auto download = Download(Hold(handle(), "x"));
  for (int64_t i = 0; i < kThird; i += 32) Apply(SetElement(kThird, i, 2));
  EXPECT_TRUE(Next(*download, kThird) == Numbers(kThird, 1));
}

TEST_F(PatchTest, ASlowReadEndsRatherThanMakeAWriteFail) {
  Put(handle(), "x", Numbers(kLarge, 1));
  const int64_t used = store_->used_bytes();
  const auto download = Download(Hold(handle(), "x"));
  for (int64_t i = 0; i < kLarge; i += 32) Apply(SetElement(kLarge, i, 2));
  int64_t first = 0;
  EXPECT_THAT(download->Next(8, &first), FailsWith("SNAPSHOT_TOO_OLD"));
  EXPECT_EQ(store_->used_bytes(), used);
}

TEST_F(PatchTest, APatchWaitsOnlyUntilACaptureHasItsSlowReads) {
  Put(handle(), "x", Numbers(kLarge, 1));
  const auto writer = Staged(SetElement(kLarge, 0, 2));
  std::unique_ptr<persistence::SlowRead> dump;
  ASSERT_TRUE(store_
                  ->Capture({.name = "shop"}, false,
                            [&](persistence::SessionImage image) {
                              EXPECT_TRUE(Waits(*writer));
                              dump = Download(
                                  std::move(image.tensors.at(0).tensor));
                              return absl::OkStatus();
                            })
                  .ok());
  EXPECT_TRUE(resumed_);
  EXPECT_FALSE(Waits(*writer));
  EXPECT_THAT(Next(*dump, 1), ElementsAre(1));
}

// Views of any layout are read a part at a time, while their tensor is written,
// cut short and appended to.
TEST_F(PatchTest, EverySlowReadGetsTheVersionThatItBeganWith) {
  options_.session_memory_limit = options_.memory_limit;
  Reopen();
  struct Reader {
    std::unique_ptr<persistence::SlowRead> read;
    Numbers expected;
  };
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): repeatable
  const auto below = [&](int64_t bound) -> int64_t { return random() % bound; };
  Numbers model(20'000);
  std::iota(model.begin(), model.end(), 0);
  Put(handle(), "x", model);
  std::list<Reader> readers;
  int finished = 0;
  for (int64_t step = 1; step <= 3000; ++step) {
    const int64_t size = std::ssize(model);
    const int64_t action = below(20);
    if (action == 0) {
      const Tensor x = Hold(handle(), "x");
      const Layout rows =
          x.layout().Sliced(0, size - 600, 600).Reshaped({20, 30}).value();
      const Layout layouts[] = {x.layout().Sliced(0, size - 700, 700),
                                rows.Moved(0, 1),
                                rows.Sliced(1, 3, 20),
                                rows.Sliced(0, 19, 10, -2),
                                x.layout().Sliced(0, size - 1, 200, -3),
                                rows.Selected(0, 19).BroadcastTo({9, 30})};
      const Tensor view = x.View(layouts[below(std::ssize(layouts))]);
      Numbers expected(view.count());
      for (int64_t i = 0; i < view.count(); ++i) {
        expected[i] = model[view.layout().PositionOf(i)];
      }
      readers.push_back({Download(view), std::move(expected)});
    } else if (action == 1) {
      model.resize(size - below(12));
      RunToCommit(
          {.reads = {"x"}, .stores = {"x"}}, [&](auto snapshot, auto& changes) {
            changes.emplace_back(
                snapshot.at("x").View(Layout::RowMajor({std::ssize(model)})));
          });
    } else if (action < 8) {
      model.push_back(-step);
      Apply(SetElement(size + 1, size, -step, /*overwrites=*/false));
    } else {
      const int64_t position = size - 1 - below(700);
      model[position] = -step;
      Apply(SetElement(size, position, -step));
    }
    finished += readers.remove_if([&](Reader& reader) {
      Numbers& rest = reader.expected;
      const int64_t count = std::min(below(12), std::ssize(rest));
      EXPECT_EQ(Next(*reader.read, count),
                Numbers(rest.begin(), rest.begin() + count));
      rest.erase(rest.begin(), rest.begin() + count);
      return rest.empty();
    });
  }
  EXPECT_GT(finished, 100);
  EXPECT_TRUE(Get(handle(), "x") == model);
}

TEST_F(PatchTest, SlowReadsOnOtherThreadsSeeWholeCommits) {
  Put(handle(), "x", Numbers(kLarge / 2, 0));
  InThreads(3, [&](int thread) {
    for (int i = 1; i <= 200; ++i) {
      if (thread == 0) {
        RunToCommit(
            {.reads = {"x"}, .stores = {"x"}}, [&](const auto&, auto& changes) {
              kernels::Patch patch = SetElement(kLarge / 2, 0, i);
              patch.Add({{kLarge / 2},
                         true,
                         [i](const Context&, const Tensor& target) {
                           target.mutable_data<int64_t>()[999] = i;
                           return absl::OkStatus();
                         },
                         [](kernels::VisitRun visit) { visit(999, 1); }});
              changes.emplace_back(std::move(patch));
            });
        continue;
      }
      std::unique_ptr<persistence::SlowRead> read;
      RunToCommit({.reads = {"x"}}, [&](auto snapshot, auto&) {
        read = Download(snapshot.at("x"));
      });
      const int64_t first = Next(*read, 500).front();
      std::this_thread::yield();
      EXPECT_EQ(Next(*read, 500).back(), first);
    }
  });
}

}  // namespace
}  // namespace tensord::sessions
