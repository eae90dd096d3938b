#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "core/runtime/context.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tensord {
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

TEST_F(AllocatorTest, AttachmentsGoWhenMemoryIsShort) {
  struct Packed : Buffer::Attachment {
    std::shared_ptr<Buffer> bytes;
  };
  const auto weight = Allocate(6 * kMiB);
  auto packed = std::make_shared<Packed>();
  packed->bytes = Allocate(6 * kMiB);
  weight->Attach(std::move(packed));
  Allocate(kMiB);
  EXPECT_NE(weight->attachment(), nullptr);
  Allocate(6 * kMiB);
  EXPECT_EQ(weight->attachment(), nullptr);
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
}  // namespace tensord
