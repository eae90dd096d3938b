#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "core/runtime/context.h"
#include "core/runtime/heap.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tensord::inline runtime {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

constexpr int64_t kMiB = 1 << 20;

TEST(ErrorTest, PrefixKeepsCodeReasonAndDetails) {
  const absl::Status status =
      WithPrefix(LimitExceeded("max_rank", 32, 40), "step 1: ");
  EXPECT_EQ(status.code(), absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(status.message(), "step 1: 40 is over the limit max_rank of 32");
  EXPECT_EQ(ReasonOf(status), "LIMIT_EXCEEDED");
  EXPECT_TRUE(HasReason(status, Reason::kLimitExceeded));
  EXPECT_FALSE(HasReason(status, Reason::kOverloaded));
  EXPECT_FALSE(HasReason(absl::OkStatus(), Reason::kLimitExceeded));
  EXPECT_EQ(DetailOf(status, "limit"), "max_rank");
  EXPECT_EQ(DetailOf(status, "line"), std::nullopt);
  EXPECT_THAT(DetailsOf(status), UnorderedElementsAre(Pair("limit", "max_rank"),
                                                      Pair("value", "32")));
}

TEST(ErrorTest, QuoteEscapesControlsAndCutsBetweenCharacters) {
  EXPECT_EQ(Quote("a\n\x1b[ü"), "'a\\n\\x1b[ü'");
  EXPECT_EQ(Quote(std::string(99, 'x') + "üü"),
            "'" + std::string(99, 'x') + "...'");
}

TEST(BudgetTest, ChargesAllLevelsOrNone) {
  const auto server = std::make_shared<Budget>("memory_limit", 100);
  Budget first("session_memory_limit", 80, server);
  Budget second("session_memory_limit", 80, server);
  ASSERT_TRUE(first.Charge(60).ok());
  EXPECT_THAT(first.Charge(21).message(),
              HasSubstr("session_memory_limit is 80"));
  EXPECT_THAT(second.Charge(41).message(), HasSubstr(": memory_limit is 100"));
  EXPECT_EQ(second.used(), 0);
  EXPECT_EQ(server->used(), 60);
  first.Refund(60);
  EXPECT_EQ(server->used(), 0);
}

TEST(HeapResidentMemoryTest, IsTrimmedForBlocksThatAreYetToBeFilled) {
  // What stays keeps malloc from returning the rest by itself.
  std::vector<std::string> blocks(2000, std::string(100'000, 'x'));
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (i % 10 != 9) std::string().swap(blocks[i]);
  }
  const int64_t before = ResidentBytes();
  const Budget budget("process_memory_limit", before + 100 * kMiB);
  const auto expect_chunks = [&](int count) {
    for (int i = 0; i < count; ++i) ExpectResident(kMiB, budget);
  };
  expect_chunks(50);
  EXPECT_GT(ResidentBytes(), before - 10 * kMiB);
  expect_chunks(150);
  EXPECT_LT(ResidentBytes(), before - 100 * kMiB);
}

class AllocatorTest : public testing::Test {
 protected:
  std::shared_ptr<Buffer> Allocate(int64_t bytes) {
    return allocator_.Allocate(budget_, bytes).value();
  }

  Allocator allocator_;
  const std::shared_ptr<Budget> budget_ =
      std::make_shared<Budget>("memory_limit", 16 * kMiB);
};

TEST_F(AllocatorTest, BuffersAreAlignedAndChargedWhileTheyLive) {
  for (const int64_t bytes : {0, 1, 65, 131071, 131072, 3000001}) {
    const auto buffer = Allocate(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer->data()) % 64, 0);
    EXPECT_GE(budget_->used(), bytes);
    std::fill_n(buffer->data(), bytes, std::byte{1});
  }
  EXPECT_EQ(budget_->used(), 0);
}

TEST_F(AllocatorTest, RefusesWhatIsOverTheBudget) {
  for (const int64_t bytes : {16 * kMiB + 1, INT64_MAX, int64_t{-1}}) {
    EXPECT_EQ(ReasonOf(allocator_.Allocate(budget_, bytes).status()),
              "MEMORY_LIMIT");
  }
}

TEST_F(AllocatorTest, ReusesALargeBlockUntilItHasBeenIdle) {
  const std::byte* first = Allocate(4 * kMiB)->data();
  EXPECT_EQ(Allocate(4 * kMiB - 5000)->data(), first);
  allocator_.ReleaseIdle();
  EXPECT_GT(allocator_.kept_bytes(), 0);
  allocator_.ReleaseIdle();
  EXPECT_EQ(allocator_.kept_bytes(), 0);
}

TEST_F(AllocatorTest, KeptBlocksGiveWayToTheBudget) {
  Allocate(12 * kMiB);
  const auto other = Allocate(6 * kMiB);
  EXPECT_EQ(allocator_.kept_bytes(), 0);
}

TEST_F(AllocatorTest, AnOverdraftIsSmallAndCannotBeKept) {
  auto all = Allocate(16 * kMiB);
  EXPECT_FALSE(allocator_.Allocate(budget_, 64).ok());
  EXPECT_FALSE(allocator_.Allocate(budget_, kMiB, Overdraft::kAllowed).ok());
  const auto extra = allocator_.Allocate(budget_, 64, Overdraft::kAllowed);
  ASSERT_TRUE(extra.ok());
  EXPECT_EQ(ReasonOf((*extra)->Keep()), "MEMORY_LIMIT");
  EXPECT_TRUE(all->Keep().ok());
  all.reset();
  EXPECT_TRUE((*extra)->Keep().ok());
}

TEST_F(AllocatorTest, ABufferGrowsToTheLimitAndKeepsItsBytes) {
  auto buffer = Allocate(kMiB);
  ASSERT_TRUE(buffer->growable());
  for (int mib = 1; mib <= 16; ++mib) {
    ASSERT_TRUE(buffer->Grow(mib * kMiB).ok());
    EXPECT_LT(budget_->used(), (mib + 2) * kMiB);
    std::fill_n(buffer->as<char>() + (mib - 1) * kMiB, kMiB, mib);
  }
  EXPECT_EQ(ReasonOf(buffer->Grow(16 * kMiB + 1)), "MEMORY_LIMIT");
  for (int mib = 1; mib <= 16; ++mib) {
    EXPECT_EQ(buffer->as<char>()[mib * kMiB - 1], mib);
  }
  buffer.reset();
  EXPECT_EQ(budget_->used(), 0);
}

class ContextTest : public AllocatorTest {
 protected:
  ThreadPool pool_{3};
};

TEST_F(ContextTest, ParallelForCoversEachItemOnceAndNeverSharesAWorker) {
  const Context context(allocator_, budget_, pool_);
  for (const Work work :
       {Work{1, 1}, Work{1000, 1}, Work{1001, 5000}, Work{7, INT64_MAX}}) {
    std::vector<int> visits(work.count);
    std::vector<std::atomic<bool>> busy(context.Workers(work));
    const absl::Status status =
        context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
          EXPECT_FALSE(busy.at(worker).exchange(true));
          for (int64_t i = begin; i < end; ++i) ++visits[i];
          busy[worker] = false;
        });
    EXPECT_TRUE(status.ok());
    EXPECT_THAT(visits, Each(1));
  }
}

TEST_F(ContextTest, EndlessWorkStopsWhenCancelled) {
  Cancellation cancellation;
  const Context context(allocator_, budget_, pool_, &cancellation);
  const absl::Status status = context.ParallelFor(
      {int64_t{1} << 56},
      [&](int, int64_t, int64_t) { cancellation.Cancel(); });
  EXPECT_EQ(ReasonOf(status), "CANCELLED");
  EXPECT_TRUE(context.Uncancellable().CheckCancelled().ok());
}

TEST(CancellationTest, APassedDeadlineStopsWork) {
  EXPECT_EQ(ReasonOf(Cancellation(absl::UnixEpoch()).Check()),
            "DEADLINE_EXCEEDED");
  EXPECT_TRUE(Cancellation(absl::Now() + absl::Hours(1)).Check().ok());
}

}  // namespace
}  // namespace tensord::inline runtime
