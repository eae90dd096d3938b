#include "core/runtime/thread_pool.h"

#include <sched.h>

#include <atomic>
#include <ctime>
#include <latch>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tensord::inline runtime {
namespace {

using ::testing::Each;

TEST(ThreadPoolTest, EachTaskRunsOnceForManyCallersWhoNest) {
  constexpr int kCallers = 6;
  constexpr int kRounds = 200;
  ThreadPool pool(4);
  std::vector<std::jthread> callers;
  callers.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&pool] {
      std::vector<int> runs(35);
      for (int round = 0; round < kRounds; ++round) {
        pool.Run(
            5, [&](int i) { pool.Run(7, [&](int j) { ++runs[7 * i + j]; }); });
      }
      EXPECT_THAT(runs, Each(kRounds));
    });
  }
}

// The tasks end only once all of them have begun.
TEST(ThreadPoolTest, ALoneCallerGetsEveryThreadWhetherTheySpinOrSleep) {
  constexpr int kThreads = 8;
  ThreadPool pool(kThreads);
  cpu_set_t own;
  ASSERT_EQ(sched_getaffinity(0, sizeof(own), &own), 0);
  for (int round = 0; round < 20; ++round) {
    std::latch begun(kThreads);
    pool.Run(kThreads, [&](int) {
      begun.arrive_and_wait();
      cpu_set_t allowed;
      ASSERT_EQ(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
      EXPECT_TRUE(CPU_EQUAL(&allowed, &own));
    });
    if (round % 2 == 0) absl::SleepFor(absl::Milliseconds(2));
  }
}

TEST(ThreadPoolTest, AJobGetsHelpOnceAnotherCallerHasLeft) {
  ThreadPool pool(2);
  std::latch first_has_both(3);
  std::latch second_has_begun(1);
  const std::jthread first([&] {
    pool.Run(2, [&](int) {
      first_has_both.count_down();
      second_has_begun.wait();
    });
  });
  first_has_both.arrive_and_wait();
  std::latch second_has_both(2);
  std::atomic<int> done = 0;
  pool.Run(2, [&](int index) {
    if (index == 0) second_has_begun.count_down();
    second_has_both.arrive_and_wait();
    ++done;
  });
  EXPECT_EQ(done, 2);
}

TEST(ThreadPoolTest, NoHelperCompetesWithAThreadThatIsPresent) {
  ThreadPool pool(2);
  const ThreadPool::Presence presence(pool);
  const std::jthread other([&] {
    const std::thread::id caller = std::this_thread::get_id();
    pool.Run(4, [&](int) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      absl::SleepFor(absl::Milliseconds(2));
    });
  });
}

TEST(ThreadPoolTest, AnIdlePoolComesToUseNoCpu) {
  ThreadPool pool(4);
  std::latch begun(4);
  pool.Run(4, [&](int) { begun.arrive_and_wait(); });
  bool quiet = false;
  for (int attempt = 0; attempt < 100 && !quiet; ++attempt) {
    const std::clock_t before = std::clock();
    absl::SleepFor(absl::Milliseconds(50));
    quiet = std::clock() - before < CLOCKS_PER_SEC / 2000;
  }
  EXPECT_TRUE(quiet);
}

}  // namespace
}  // namespace tensord::inline runtime
