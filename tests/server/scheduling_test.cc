#include <algorithm>
#include <atomic>
#include <deque>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "core/runtime/pacer.h"
#include "server/grpc/call_gate.h"
#include "server/grpc/job.h"
#include "server/grpc/open_call.h"
#include "server/scheduler/fair_queue.h"
#include "server/scheduler/work_queue.h"
#include "tests/server/blocker.h"
#include "tests/server/transaction_fixture.h"

namespace tensord::rpc {
namespace {

using scheduler::Blocker;

// Only their addresses matter.
constexpr char kBusy = 0;
constexpr char kQuiet = 0;
constexpr char kThird = 0;

TEST(WorkQueueTest, OwnersTakeTurns) {
  scheduler::WorkQueue queue({.workers = 2});
  const auto busy = queue.Admit(&kBusy).value();
  const auto quiet = queue.Admit(&kQuiet).value();
  const Blocker throughout(queue.Admit(&kThird).value());
  std::string order;
  absl::Notification finished;
  {
    const Blocker while_queueing(quiet);
    for (const char task : {'1', '2', '3', '4'})
      busy.Submit([&, task] { order += task; });
    for (const char task : {'a', 'b'})
      quiet.Submit([&, task] { order += task; });
    busy.Submit([&] { finished.Notify(); });
  }
  finished.WaitForNotification();
  EXPECT_EQ(order, "1a2b34");
}

TEST(WorkQueueTest, OneOwnerNeverHasEveryWorker) {
  std::atomic<bool> second_ran = false;
  absl::Notification quiet_ran;
  {
    scheduler::WorkQueue queue({.workers = 2});
    const auto busy = queue.Admit(&kBusy).value();
    const Blocker first(busy);
    busy.Submit([&] { second_ran = true; });
    queue.Admit(&kQuiet)->Submit([&] { quiet_ran.Notify(); });
    quiet_ran.WaitForNotification();
    EXPECT_FALSE(second_ran);
  }
  EXPECT_TRUE(second_ran);
}

TEST(WorkQueueTest, TheWorkerThatWentIdleLastIsWokenFirst) {
  scheduler::WorkQueue queue({.workers = 8});
  const auto ticket = queue.Admit(&kBusy).value();
  const auto worker = [&] {
    std::thread::id id;
    absl::Notification ran;
    ticket.Submit([&] {
      id = std::this_thread::get_id();
      ran.Notify();
    });
    ran.WaitForNotification();
    while (queue.idle_workers() < 8) std::this_thread::yield();
    return id;
  };
  worker();
  const std::thread::id warm = worker();
  for (int i = 0; i < 8; ++i) EXPECT_EQ(worker(), warm);
}

TEST(WorkQueueTest, RefusesWhatWouldPassALimit) {
  scheduler::WorkQueue queue({.max_requests = 3, .max_requests_per_owner = 2});
  std::vector<scheduler::WorkQueue::Ticket> tickets;
  tickets.push_back(queue.Admit(&kBusy).value());
  tickets.push_back(queue.Admit(&kBusy).value());
  EXPECT_THAT(queue.Admit(&kBusy), sessions::FailsWith("OVERLOADED"));
  tickets.push_back(queue.Admit(&kQuiet).value());
  EXPECT_THAT(queue.Admit(&kThird), sessions::FailsWith("OVERLOADED"));
  tickets.clear();
  EXPECT_TRUE(queue.Admit(&kBusy).ok());
}

TEST(WorkQueueTest, ATenantWithManyOwnersLeavesAWorkerAndTakesOneTurn) {
  scheduler::WorkQueue queue({.workers = 2});
  const auto first = queue.Admit(&kBusy, "big").value();
  const auto second = queue.Admit(&kQuiet, "big").value();
  const auto small = queue.Admit(&kThird, "small").value();
  std::string order;
  absl::Notification finished;
  std::optional<Blocker> big(first);
  first.Submit([&] { order += '1'; });
  second.Submit([&] { order += '2'; });
  // It starts although the other tenant's tasks came first.
  const Blocker throughout(queue.Admit(&kThird, "third").value());
  for (const char task : {'a', 'b'}) small.Submit([&, task] { order += task; });
  small.Submit([&] { finished.Notify(); });
  big.reset();
  finished.WaitForNotification();
  EXPECT_EQ(order, "a2b1");
}

// Runs programs that go on until they are cancelled.
class LongTaskTest : public testing::Test {
 protected:
  static constexpr int64_t kMiB = 1 << 20;

  struct Program {
    Cancellation cancellation;
    std::atomic<int64_t> progress = 0;
    absl::Notification ended;
    absl::Status status;
  };

  ~LongTaskTest() override {
    for (Program& program : programs_) program.cancellation.Cancel();
  }

  Program& StartEndless(scheduler::WorkQueue::Owner owner, int64_t bytes = 0,
                        std::string_view tenant = "") {
    Program& program = programs_.emplace_back();
    queue_.Admit(owner, tenant)->Submit([this, &program, bytes] {
      const Context context(allocator_, budget_, pool_, &program.cancellation);
      program.status = [&]() -> absl::Status {
        const Pacer::Scope paced(context);
        ABSL_ASSIGN_OR_RETURN(const auto held, context.Allocate(bytes));
        return context.ParallelFor(
            {int64_t{1} << 60},
            [&](int, int64_t, int64_t) { ++program.progress; });
      }();
      program.ended.Notify();
    });
    return program;
  }

  // Returns once a task that needs the pool and a little memory has run.
  void RunShort(scheduler::WorkQueue::Owner owner,
                std::string_view tenant = "") {
    absl::Notification ran;
    queue_.Admit(owner, tenant)->Submit([&] {
      const Context context(allocator_, budget_, pool_);
      {
        const Pacer::Scope paced(context);
        EXPECT_TRUE(context.Allocate(kMiB).ok());
        EXPECT_TRUE(
            context.ParallelFor({1 << 22}, [](int, int64_t, int64_t) {}).ok());
      }
      ran.Notify();
    });
    ran.WaitForNotification();
  }

  static void Until(absl::FunctionRef<bool()> holds) {
    while (!holds()) absl::SleepFor(absl::Milliseconds(1));
  }

  int CountStarted() const {
    return std::ranges::count_if(
        programs_, [](const Program& program) { return program.progress > 0; });
  }

  Allocator allocator_;
  const std::shared_ptr<Budget> budget_ =
      std::make_shared<Budget>("memory_limit", 100 * kMiB);
  ThreadPool pool_{2};
  std::deque<Program> programs_;
  scheduler::WorkQueue queue_{{.workers = 3, .turns = 2, .max_long_tasks = 32}};
};

TEST_F(LongTaskTest, ShortTasksOfAnyOwnerRunAndEveryLongOneGetsTurns) {
  for (int i = 0; i < 12; ++i) StartEndless(i < 9 ? &kBusy : &kThird);
  Until([&] { return queue_.long_tasks() == 12; });
  RunShort(&kBusy);
  RunShort(&kQuiet);
  for (const Program& program : programs_) {
    Until([&, before = program.progress.load()] {
      return program.progress > before;
    });
  }
}

TEST_F(LongTaskTest, ATaskThatWaitsForATurnEndsWhenCancelled) {
  // These two never check again once they have a turn, so they keep both.
  std::atomic<int> stuck = 0;
  absl::Notification released;
  for (int i = 0; i < 2; ++i) {
    queue_.Admit(&kBusy)->Submit([&] {
      const Context context(allocator_, budget_, pool_);
      const Pacer::Scope paced(context);
      // The first may be a grace.
      for (int turn = 0; turn < 2; ++turn) {
        while (!Pacer::Current()->turn_is_over()) continue;
        Pacer::Current()->KeepPace();
      }
      ++stuck;
      released.WaitForNotification();
      --stuck;
    });
  }
  Until([&] { return stuck == 2; });
  Program& third = StartEndless(&kQuiet);
  Until([&] {
    const int64_t before = third.progress;
    absl::SleepFor(absl::Milliseconds(50));
    return before > 0 && third.progress == before;
  });
  third.cancellation.Cancel();
  third.ended.WaitForNotification();
  EXPECT_EQ(ReasonOf(third.status), "CANCELLED");
  released.Notify();
  Until([&] { return stuck == 0; });
}

TEST_F(LongTaskTest, ABlockedTaskGivesUpItsWorker) {
  const auto ticket = queue_.Admit(&kBusy).value();
  const Blocker first(ticket);
  const Blocker second(ticket);
  const Blocker third(ticket);
  RunShort(&kBusy);
  EXPECT_GE(queue_.long_tasks(), 2);
}

TEST_F(LongTaskTest, ATenantsLongTasksAreBoundedAndLeaveRoomForOthers) {
  for (int i = 0; i < 30; ++i) StartEndless(&kBusy, 0, "big");
  // Half of the long tasks, and the one worker that an owner may have.
  Until([&] { return CountStarted() == 17; });
  const Program& other = StartEndless(&kQuiet, 0, "small");
  Until([&] { return other.progress > 0 && queue_.long_tasks() == 17; });
  RunShort(&kQuiet, "small");
  EXPECT_EQ(CountStarted(), 18);
}

TEST_F(LongTaskTest, TasksThatWouldNotFitTogetherWaitAndNoneFails) {
  for (int i = 0; i < 6; ++i) StartEndless(&kBusy, 40 * kMiB);
  Until([&] { return queue_.long_tasks() == 6 && CountStarted() == 2; });
  RunShort(&kBusy);

  const auto waits = [](const Program& program) {
    return program.progress == 0 && !program.ended.HasBeenNotified();
  };
  Program& impatient = *std::ranges::find_if(programs_, waits);
  impatient.cancellation.Cancel();
  impatient.ended.WaitForNotification();
  EXPECT_EQ(CountStarted(), 2);

  Until([&] {
    for (Program& program : programs_) {
      if (program.progress > 0) program.cancellation.Cancel();
    }
    return std::ranges::all_of(programs_, [](const Program& program) {
      return program.ended.HasBeenNotified();
    });
  });
  for (const Program& program : programs_) {
    EXPECT_EQ(ReasonOf(program.status), "CANCELLED");
  }
}

TEST(FairQueueTest, TurnsGoByTenantAndThenByOwner) {
  scheduler::FairQueue<char> turns(/*places=*/1, /*spare=*/0);
  for (const char task : {'1', '2'}) turns.Push({"big", &kBusy}, task);
  turns.Push({"big", &kQuiet}, '3');
  turns.Push({"small", &kThird}, 'a');
  turns.Push({"gone", &kThird}, 'x');
  turns.Remove({"gone", &kThird}, 'x');
  std::string order;
  while (order.size() < 10) {
    const auto [party, task] = turns.Pop();
    order += task;
    turns.Push(party, task);
    EXPECT_FALSE(turns.ready());
    turns.Release(party);
  }
  EXPECT_EQ(order, "1a3a2a3a1a");
}

TEST(CallGateTest, BoundsCallsAndStreamsUntilItCloses) {
  CallGate gate(/*max_calls=*/1, /*max_open_streams=*/1);
  CallGate::Pass pass = gate.Enter("").value();
  const CallGate::Pass stream = gate.EnterStream("").value();
  EXPECT_THAT(gate.Enter(""), sessions::FailsWith("OVERLOADED"));
  EXPECT_THAT(gate.EnterStream(""), sessions::FailsWith("OVERLOADED"));
  pass.reset();
  EXPECT_TRUE(gate.Enter("").ok());
  gate.Close();
  EXPECT_THAT(gate.Enter(""), sessions::FailsWith("DRAINING"));
  EXPECT_THAT(gate.EnterStream(""), sessions::FailsWith("DRAINING"));
}

TEST(SharedLimitTest, ATenantGetsHalf) {
  scheduler::SharedLimit limit("max_things", 10);
  scheduler::SharedLimit::Share first = limit.Take("a", 5).value();
  EXPECT_THAT(
      DetailsOf(limit.Take("a").status()),
      testing::UnorderedElementsAre(testing::Pair("limit", "tenant_max_things"),
                                    testing::Pair("value", "5")));
  const scheduler::SharedLimit::Share second = limit.Take("b", 5).value();
  EXPECT_THAT(
      DetailsOf(limit.Take("c").status()),
      testing::UnorderedElementsAre(testing::Pair("limit", "max_things"),
                                    testing::Pair("value", "10")));
  first.reset();
  EXPECT_TRUE(limit.Take("a", 5).ok());
}

class JobTest : public sessions::StoreFixture {
 protected:
  // A request of this size goes to a worker.
  static constexpr int64_t kLarge = 1 << 20;

  struct Call {
    Call(const Backend& backend, const auth::Caller& caller,
         absl::Time deadline)
        : job(backend, caller, deadline) {}

    Job job;
    absl::Notification ended;
    absl::StatusOr<sessions::Receipt> result = sessions::Receipt();

    const absl::StatusOr<sessions::Receipt>& Await() const {
      ended.WaitForNotification();
      return result;
    }
  };

  std::unique_ptr<Call> Start(sessions::Intent intent, Job::Body body,
                              int64_t bytes = kLarge,
                              absl::Time deadline = absl::InfiniteFuture()) {
    auto call = std::make_unique<Call>(backend_, caller_, deadline);
    CHECK_OK(call->job.Admit(handle_));
    call->job.Start(
        [intent = std::move(intent)] { return intent; }, bytes, std::move(body),
        [call = call.get()](absl::StatusOr<sessions::Receipt> result) {
          call->result = std::move(result);
          call->ended.Notify();
        });
    return call;
  }

  std::unique_ptr<Call> StartWriting(std::string_view name) {
    return Start(
        {.stores = {name}},
        [this](const Attempt& attempt) -> absl::StatusOr<Remainder> {
          ABSL_RETURN_IF_ERROR(Stage(ref_.handle(), attempt.transaction,
                                     Vector(ref_.handle(), {1})));
          return Remainder();
        });
  }

  const std::string handle_ = Open();
  const sessions::SessionStore::HandleRef ref_ =
      store_->Acquire(handle_).value();
  scheduler::Batcher batcher_{/*threads=*/1};
  scheduler::WorkQueue queue_{{.workers = 2, .max_requests = 11}};
  CallGate gate_{100, 100};
  OpenCalls open_calls_{absl::InfiniteDuration()};
  metrics::Metrics metrics_{{"Execute"}};
  language::SourceCache sources_;
  const auth::Caller caller_;
  const Backend backend_{allocator_, pool_, *store_,     queue_,   batcher_,
                         queue_,     gate_, open_calls_, metrics_, sources_};
};

TEST_F(JobTest, ATinyRequestEndsOnTheThreadThatStartedIt) {
  const auto call =
      Start({}, [](const Attempt&) { return Remainder(); }, /*bytes=*/0);
  EXPECT_TRUE(call->ended.HasBeenNotified());
  EXPECT_TRUE(call->Await().ok());
}

TEST_F(JobTest, WritersWaitingForALockOccupyNoWorkerAndAreBounded) {
  auto holder = Begun(ref_.handle(), {.stores = {"x"}});
  std::vector<std::unique_ptr<Call>> waiting(10);
  for (auto& call : waiting) call = StartWriting("x");
  EXPECT_EQ(StartWriting("y")->Await()->version, 1);

  const auto cancelled = StartWriting("x");
  EXPECT_THAT(StartWriting("x")->Await(), sessions::FailsWith("OVERLOADED"));
  cancelled->job.Cancel();
  EXPECT_THAT(cancelled->Await(), sessions::FailsWith("CANCELLED"));

  holder.reset();
  for (int i = 0; i < 10; ++i) EXPECT_EQ(waiting[i]->Await()->version, i + 2);
}

TEST_F(JobTest, CancellingReachesTheArithmetic) {
  absl::Notification computing;
  const auto call =
      Start({}, [&](const Attempt& attempt) -> absl::StatusOr<Remainder> {
        computing.Notify();
        while (true) ABSL_RETURN_IF_ERROR(attempt.context.CheckCancelled());
      });
  computing.WaitForNotification();
  call->job.Cancel();
  EXPECT_THAT(call->Await(), sessions::FailsWith("CANCELLED"));
}

TEST_F(JobTest, APreemptedReaderRunsAgainAfterThePatch) {
  sessions::Handle& handle = ref_.handle();
  Put(handle, "x", {1});
  auto early = Begun(handle, {.reads = {"x"}});
  const auto writer = Begun(handle, {.reads = {"x"}, .stores = {"x"}});
  CHECK_OK(Stage(handle, *writer, sessions::SetElement(1, 0, 2)));
  ASSERT_EQ(writer->Commit(ContextOf(handle)).value(),
            sessions::Transaction::Finish::kWaiting);

  // It goes on for as long as it sees the old element.
  absl::Notification computing;
  const auto reader =
      Start({.reads = {"x"}},
            [&](const Attempt& attempt) -> absl::StatusOr<Remainder> {
              const Tensor x = attempt.transaction.TakeSnapshot().at("x");
              if (NumbersOf(x)[0] == 2) return Remainder();
              computing.Notify();
              while (true)
                ABSL_RETURN_IF_ERROR(attempt.context.CheckCancelled());
            });
  computing.WaitForNotification();
  early.reset();
  EXPECT_TRUE(Finish(handle, *writer).value());
  EXPECT_TRUE(reader->Await().ok());
}

TEST_F(JobTest, NothingStartsAfterItsDeadline) {
  const auto call = Start(
      {}, [](const Attempt&) { return Remainder(); }, /*bytes=*/0,
      absl::UnixEpoch());
  EXPECT_THAT(call->Await(), sessions::FailsWith("DEADLINE_EXCEEDED"));
}

}  // namespace
}  // namespace tensord::rpc
