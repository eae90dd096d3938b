// Histories of commits, with a fault at each write and sync of them in turn.

#include <functional>
#include <limits>

#include "tests/server/persistence/disk_fixture.h"
#include "tests/server/persistence/row_edits.h"

namespace tensord::sessions {
namespace {

// Large enough for a file, and for dropping most of it to be worth a merge.
constexpr int64_t kLarge = 48'000;
constexpr int64_t kShort = 13'000;

enum class History { kTensors, kTable };

class FaultsTest : public DiskFixture,
                   public testing::WithParamInterface<History> {
 protected:
  using Step = std::function<absl::Status()>;

  Tensor Beginning(std::string_view name, int64_t count) {
    const Tensor whole = Hold(handle(), name);
    return whole.View(whole.layout().Sliced(0, 0, count));
  }

  // Between them they make every kind of update.
  const std::vector<Step> of_tensors_ = {
      [this] { return Mount(disk_); },
      [this] { return OpenShop(); },
      [this] {
        return Write({.stores = {"big", "small"}, .request_id = "first"},
                     Filled(kLarge, 1), Filled(3, 2));
      },
      [this] {
        return Write({.stores = {"big"}}, SetElements(kLarge, 10, 20, 3));
      },
      [this] {
        return Write({.stores = {"big", "$own"}, .deletes = {"small"}},
                     SetElements(kLarge, 15, 3000, 4), Filled(1, 5));
      },
      [this] { return Write({.stores = {"big"}}, Beginning("big", kShort)); },
      [this] {
        return Write({.stores = {"big"}, .request_id = "second"},
                     SetElements(kShort + 5, kShort, kShort + 5, 6, false));
      },
      [this] { return Define("f", "a program"); },
      [this] { return Write({.stores = {"big"}}, Filled(4000, 7)); },
      [this] { return ChangePrograms(handle(), {}, {"f"}); },
      [this] { return store_->Delete({.name = "shop"}); },
  };

  absl::Status WriteTable(kernels::Change keys, kernels::Change numbers) {
    return Write({.stores = {"t/key", "t/n"}, .table_keys = {"t/key"}},
                 std::move(keys), std::move(numbers));
  }

  // The mark of format 2, recent pieces, their moving on, and a new log.
  const std::vector<Step> of_table_ = {
      [this] { return Mount(disk_); },
      [this] { return OpenShop(); },
      [this] {
        return WriteTable(Strings({"a", "b", "c, which is long"}),
                          Filled(3, 1));
      },
      [this] {
        return WriteTable(
            RowEdits({3}).Remove(0).Append(Strings({"d", "e"})).Done(),
            RowEdits({3}).Remove(0).Append(Filled(2, 2)).Done());
      },
      [this] {
        const std::string large(20'000, 'f');
        return WriteTable(RowEdits({4}).Set(1, Strings({large})).Done(),
                          RowEdits({4}).Done());
      },
      [this] {
        return WriteTable(RowEdits({4}).Remove(1).Done(),
                          RowEdits({4}).Remove(1).Done());
      },
      [this] { return Write({.deletes = {"t/key", "t/n"}}); },
  };

  const std::vector<Step>& steps_ =
      GetParam() == History::kTensors ? of_tensors_ : of_table_;

  // A failed commit uses up a number, so versions are left out.
  State Unnumbered() {
    State state;
    for (auto& [name, bytes] : Observe()) {
      state[name.substr(0, name.find('@'))] = std::move(bytes);
    }
    return state;
  }

  absl::Status Run(int step) {
    const absl::Status status = steps_[step]();
    if (directory_) directory_->AwaitMerges();
    return status;
  }

  // Runs the history without faults, to learn the state before each step, and
  // how many changes the disk sees.
  void SetUp() override {
    disk_ = std::make_shared<SimulatedDisk>();
    states_.emplace_back();
    for (int step = 0; step < steps_.size(); ++step) {
      ASSERT_OK(Run(step));
      states_.push_back(Unnumbered());
    }
    changes_ = disk_->counts().changes;
    ASSERT_GT(changes_, 100);
  }

  // Returns the first step that fails, or their number.
  int RunUntilFailure(int64_t after, int64_t count, Reason reason) {
    Shutdown();
    disk_ = std::make_shared<SimulatedDisk>();
    disk_->Fail(after, count, reason);
    for (int step = 0; step < steps_.size(); ++step) {
      const absl::Status status = Run(step);
      if (status.ok()) continue;
      EXPECT_THAT(status, FailsWith(ReasonName(reason)));
      EXPECT_TRUE(Unnumbered() == states_[step]) << "in memory, step " << step;
      return step;
    }
    return steps_.size();
  }

  std::vector<State> states_;
  int64_t changes_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Histories, FaultsTest,
                         testing::Values(History::kTensors, History::kTable));

TEST_P(FaultsTest, AFailedWriteOrSyncChangesNothingAndCanBeRetried) {
  int failed_steps = 0;
  for (int64_t change = 0; change < changes_ && !HasFailure(); ++change) {
    SCOPED_TRACE(change);
    const int step = RunUntilFailure(
        change, 1, change % 2 ? Reason::kDiskFull : Reason::kStorageFailed);
    if (step == steps_.size()) continue;
    ++failed_steps;
    const auto before_retry = disk_->AfterKill();
    ASSERT_OK(Run(step));
    EXPECT_TRUE(Unnumbered() == states_[step + 1]) << "retried step " << step;
    ASSERT_OK(Mount(disk_->AfterPowerLoss()));
    EXPECT_TRUE(Unnumbered() == states_[step + 1]) << "saved step " << step;
    ASSERT_OK(Mount(before_retry));
    EXPECT_TRUE(Unnumbered() == states_[step]) << "failed step " << step;
  }
  EXPECT_GT(failed_steps, changes_ / 2);
}

TEST_P(FaultsTest, ACrashAtAnyMomentLeavesEachCommitWholeOrAbsent) {
  for (int64_t change = 0; change < changes_ && !HasFailure(); ++change) {
    SCOPED_TRACE(change);
    const int step = RunUntilFailure(change, std::numeric_limits<int>::max(),
                                     Reason::kStorageFailed);
    const State& acknowledged = states_[step];
    const State& attempted = states_[std::min<int>(step + 1, steps_.size())];
    for (const auto& disk : {disk_->AfterKill(), disk_->AfterPowerLoss(),
                             disk_->AfterPowerLoss(change + 1)}) {
      ASSERT_OK(Mount(disk));
      const State found = Unnumbered();
      EXPECT_TRUE(found == acknowledged || found == attempted) << step;
      if (found.contains("t/key")) {
        EXPECT_EQ(disk->Contents().at("FORMAT"), "tensord data format 2\n");
      }
      if (found == acknowledged) continue;
      // What recovery has shown to readers must not go either.
      ASSERT_OK(Mount(disk_->AfterPowerLoss()));
      EXPECT_TRUE(Unnumbered() == found) << step;
    }
  }
}

}  // namespace
}  // namespace tensord::sessions
