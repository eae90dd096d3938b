#include "server/scheduler/batcher.h"

#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server/blocker.h"

namespace tensord::scheduler {
namespace {

using ::testing::ElementsAre;
using ::testing::SizeIs;

// Only their addresses matter.
constexpr char kOwner = 0;
constexpr char kOther = 0;

// A sixth of what two threads get through in a batch.
constexpr int64_t kLarge = 600'000'000;

// Work that is one step.
Batcher::Request OneStep(WorkQueue::Owner owner, uint64_t kind,
                         int64_t common_cost, int64_t own_cost) {
  return {owner, kind, common_cost, own_cost, common_cost + own_cost};
}

class BatcherTest : public testing::Test {
 protected:
  // A batch that has taken its calls, and goes on until it is dropped.
  struct Running {
    Batcher::Batch batch;
    std::vector<int> calls;
  };

  class Call final : public Batcher::Call {
   public:
    Call(BatcherTest& test, int number, WorkQueue::Ticket ticket)
        : test_(test), number_(number), ticket_(std::move(ticket)) {}

   private:
    void Lead(Batcher::Batch batch) override {
      if (test_.brief_) batch.KeepBrief();
      std::vector<int> calls = {number_};
      while (Batcher::Call* call = batch.Take()) {
        calls.push_back(static_cast<Call*>(call)->number_);
      }
      batch.Close();
      const absl::MutexLock lock(test_.mutex_);
      test_.started_.push_back({std::move(batch), std::move(calls)});
    }
    const WorkQueue::Ticket& ticket() const override { return ticket_; }

    BatcherTest& test_;
    const int number_;
    const WorkQueue::Ticket ticket_;
  };

  ~BatcherTest() override {
    Settle();
    EXPECT_EQ(CountStarted(), 0);
  }

  // The calls are numbered from 0.
  void Submit(const Batcher::Request& request, int count = 1) {
    for (int i = 0; i < count; ++i) {
      batcher_.Submit(request,
                      calls_.emplace_back(*this, std::ssize(calls_),
                                          queue_.Admit(request.owner).value()));
    }
  }

  Running Next() {
    const auto any = [this] { return !started_.empty(); };
    const absl::MutexLock lock(mutex_, absl::Condition(&any));
    Running running = std::move(started_.front());
    started_.pop_front();
    return running;
  }

  Blocker Hold() { return Blocker(queue_.Admit(&kOwner).value()); }
  // An owner has one worker here, so its earlier tasks have run on return.
  void Settle() { Hold(); }
  int CountStarted() {
    const absl::MutexLock lock(mutex_);
    return static_cast<int>(started_.size());
  }

  bool brief_ = false;
  absl::Mutex mutex_;
  Batcher batcher_{/*threads=*/2};
  std::deque<Running> started_;
  WorkQueue queue_{{.workers = 2}};
  std::deque<Call> calls_;
};

TEST_F(BatcherTest, CallsGatherWhileOneOfTheirKindKeepsTheThreadsBusy) {
  const Batcher::Request request = OneStep(&kOwner, 1, 0, kLarge);
  Submit(request);
  std::optional<Running> first = Next();
  EXPECT_THAT(first->calls, ElementsAre(0));
  Submit(request, 3);
  Settle();
  EXPECT_EQ(CountStarted(), 0);
  EXPECT_FALSE(batcher_.TryLead(request));
  first.reset();
  EXPECT_THAT(Next().calls, ElementsAre(1, 2, 3));
  EXPECT_TRUE(batcher_.TryLead(request));
}

TEST_F(BatcherTest, BatchesOfSmallStepsRunOneOnEachThread) {
  const Batcher::Request small = {&kOwner, 1, 0, kLarge, /*largest_step=*/1000};
  Submit(small);
  const Running first = Next();
  Submit(small);
  std::optional<Running> second = Next();
  Submit(small, 2);
  Settle();
  EXPECT_EQ(CountStarted(), 0);
  second.reset();
  EXPECT_THAT(Next().calls, ElementsAre(2, 3));
}

TEST_F(BatcherTest, OtherKindsAndOtherOwnersNeitherWaitNorJoin) {
  {
    const Blocker held = Hold();
    Submit(OneStep(&kOwner, 1, 0, kLarge));
    Submit(OneStep(&kOwner, 2, 0, kLarge));
    Submit(OneStep(&kOther, 1, 0, kLarge));
    EXPECT_THAT(Next().calls, ElementsAre(2));
  }
  const Running first = Next();
  EXPECT_THAT(first.calls, ElementsAre(0));
  EXPECT_THAT(Next().calls, ElementsAre(1));
}

TEST_F(BatcherTest, ABatchIsBoundedInCallsAndInCost) {
  const auto sizes = [this](const Batcher::Request& request, int count) {
    {
      const Blocker held = Hold();
      Submit(request, count);
    }
    std::vector<int> sizes;
    for (; count > 0; count -= sizes.back()) {
      sizes.push_back(static_cast<int>(Next().calls.size()));
    }
    return sizes;
  };
  EXPECT_THAT(sizes(OneStep(&kOwner, 1, kLarge, 1), 70), ElementsAre(64, 6));
  EXPECT_THAT(sizes(OneStep(&kOwner, 1, 0, kLarge), 14), ElementsAre(6, 6, 2));
  // A long pass is shared although it outlasts the usual bound.
  const Batcher::Request huge = OneStep(&kOwner, 1, 400 * kLarge, 100 * kLarge);
  EXPECT_THAT(sizes(huge, 20), ElementsAre(16, 4));
  brief_ = true;
  EXPECT_THAT(sizes(huge, 6), ElementsAre(4, 2));
  EXPECT_THAT(sizes(OneStep(&kOwner, 1, 0, kLarge), 3), ElementsAre(2, 1));
}

TEST_F(BatcherTest, AnotherTaskGetsItsTurnBetweenTwoBatches) {
  bool ran = false;
  {
    const Blocker held = Hold();
    Submit(OneStep(&kOwner, 1, 0, kLarge), 7);
    queue_.Admit(&kOwner)->Submit([&] { ran = true; });
  }
  EXPECT_THAT(Next().calls, SizeIs(6));
  EXPECT_THAT(Next().calls, SizeIs(1));
  EXPECT_TRUE(ran);
}

TEST_F(BatcherTest, ACallThatWouldFillABatchByItselfIsNotAdmitted) {
  EXPECT_TRUE(batcher_.Admits(OneStep(&kOwner, 1, 0, 3 * kLarge)));
  EXPECT_FALSE(batcher_.Admits(OneStep(&kOwner, 1, 0, 4 * kLarge)));
}

}  // namespace
}  // namespace tensord::scheduler
