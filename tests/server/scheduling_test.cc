#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/notification.h"
#include "server/rpc/call_gate.h"
#include "server/rpc/job.h"
#include "server/rpc/open_call.h"
#include "server/rpc/work_queue.h"
#include "tests/server/store_fixture.h"

namespace tensord {
namespace {

// Only their addresses matter.
constexpr char kBusy = 0;
constexpr char kQuiet = 0;
constexpr char kThird = 0;

// Occupies a worker until it is released.
class Blocker {
 public:
  explicit Blocker(const WorkQueue::Ticket& ticket) {
    ticket.Submit([state = state_] {
      state->started.Notify();
      state->released.WaitForNotification();
    });
    state_->started.WaitForNotification();
  }
  ~Blocker() { state_->released.Notify(); }

 private:
  struct State {
    absl::Notification started;
    absl::Notification released;
  };
  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

TEST(WorkQueueTest, OwnersTakeTurns) {
  WorkQueue queue({.workers = 2});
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
    WorkQueue queue({.workers = 2});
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
  WorkQueue queue({.workers = 8});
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
  WorkQueue queue({.max_requests = 3, .max_requests_per_owner = 2});
  std::vector<WorkQueue::Ticket> tickets;
  tickets.push_back(queue.Admit(&kBusy).value());
  tickets.push_back(queue.Admit(&kBusy).value());
  EXPECT_THAT(queue.Admit(&kBusy), FailsWith("OVERLOADED"));
  tickets.push_back(queue.Admit(&kQuiet).value());
  EXPECT_THAT(queue.Admit(&kThird), FailsWith("OVERLOADED"));
  tickets.clear();
  EXPECT_TRUE(queue.Admit(&kBusy).ok());
}

TEST(WorkQueueTest, ATenantWithManyOwnersLeavesAWorkerAndTakesOneTurn) {
  WorkQueue queue({.workers = 2});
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

TEST(CallGateTest, BoundsCallsAndStreamsUntilItCloses) {
  CallGate gate(/*max_calls=*/1, /*max_open_streams=*/1);
  CallGate::Pass pass = gate.Enter("").value();
  const CallGate::Pass stream = gate.EnterStream("").value();
  EXPECT_THAT(gate.Enter(""), FailsWith("OVERLOADED"));
  EXPECT_THAT(gate.EnterStream(""), FailsWith("OVERLOADED"));
  pass.reset();
  EXPECT_TRUE(gate.Enter("").ok());
  gate.Close();
  EXPECT_THAT(gate.Enter(""), FailsWith("DRAINING"));
  EXPECT_THAT(gate.EnterStream(""), FailsWith("DRAINING"));
}

TEST(SharedLimitTest, ATenantGetsHalf) {
  SharedLimit limit("max_things", 10);
  SharedLimit::Share first = limit.Take("a", 5).value();
  EXPECT_THAT(
      DetailsOf(limit.Take("a").status()),
      testing::UnorderedElementsAre(testing::Pair("limit", "tenant_max_things"),
                                    testing::Pair("value", "5")));
  const SharedLimit::Share second = limit.Take("b", 5).value();
  EXPECT_THAT(
      DetailsOf(limit.Take("c").status()),
      testing::UnorderedElementsAre(testing::Pair("limit", "max_things"),
                                    testing::Pair("value", "10")));
  first.reset();
  EXPECT_TRUE(limit.Take("a", 5).ok());
}

class JobTest : public StoreFixture {
 protected:
  struct Call {
    Call(const Backend& backend, const Caller& caller, absl::Time deadline)
        : job(backend, caller, deadline) {}

    Job job;
    absl::Notification ended;
    absl::StatusOr<Receipt> result = Receipt();

    const absl::StatusOr<Receipt>& Await() const {
      ended.WaitForNotification();
      return result;
    }
  };

  std::unique_ptr<Call> Start(Intent intent, Job::Body body,
                              absl::Time deadline = absl::InfiniteFuture()) {
    auto call = std::make_unique<Call>(backend_, caller_, deadline);
    CHECK_OK(call->job.Admit(handle_));
    call->job.Start(std::move(intent), 0, std::move(body),
                    [call = call.get()](absl::StatusOr<Receipt> result) {
                      call->result = std::move(result);
                      call->ended.Notify();
                    });
    return call;
  }

  std::unique_ptr<Call> StartWriting(std::string_view name) {
    return Start({.stores = {name}},
                 [this](const Attempt& attempt) -> absl::StatusOr<bool> {
                   if (!attempt.on_worker) return false;
                   return Commit(lease_.handle(), attempt.transaction,
                                 Vector(lease_.handle(), {1}));
                 });
  }

  const std::string handle_ = Open();
  const Store::Lease lease_ = store_->Acquire(handle_).value();
  WorkQueue queue_{{.workers = 2, .max_requests = 11}};
  CallGate gate_{100, 100};
  OpenCalls open_calls_{absl::InfiniteDuration()};
  Metrics metrics_{{"Execute"}};
  const Caller caller_;
  const Backend backend_{allocator_, pool_, *store_,     queue_,
                         queue_,     gate_, open_calls_, metrics_};
};

TEST_F(JobTest, ATinyRequestEndsOnTheThreadThatStartedIt) {
  const auto call =
      Start({}, [](const Attempt& attempt) { return !attempt.on_worker; });
  EXPECT_TRUE(call->ended.HasBeenNotified());
  EXPECT_TRUE(call->Await().ok());
}

TEST_F(JobTest, WritersWaitingForALockOccupyNoWorkerAndAreBounded) {
  auto holder = Begun(lease_.handle(), {.stores = {"x"}});
  std::vector<std::unique_ptr<Call>> waiting(10);
  for (auto& call : waiting) call = StartWriting("x");
  EXPECT_EQ(StartWriting("y")->Await()->version, 1);

  const auto cancelled = StartWriting("x");
  EXPECT_THAT(StartWriting("x")->Await(), FailsWith("OVERLOADED"));
  cancelled->job.Cancel();
  EXPECT_THAT(cancelled->Await(), FailsWith("CANCELLED"));

  holder.reset();
  for (int i = 0; i < 10; ++i) EXPECT_EQ(waiting[i]->Await()->version, i + 2);
}

TEST_F(JobTest, CancellingReachesTheArithmetic) {
  absl::Notification computing;
  const auto call =
      Start({}, [&](const Attempt& attempt) -> absl::StatusOr<bool> {
        if (!attempt.on_worker) return false;
        computing.Notify();
        while (true) ABSL_RETURN_IF_ERROR(attempt.context.CheckCancelled());
      });
  computing.WaitForNotification();
  call->job.Cancel();
  EXPECT_THAT(call->Await(), FailsWith("CANCELLED"));
}

TEST_F(JobTest, NothingStartsAfterItsDeadline) {
  const auto call =
      Start({}, [](const Attempt&) { return true; }, absl::UnixEpoch());
  EXPECT_THAT(call->Await(), FailsWith("DEADLINE_EXCEEDED"));
}

}  // namespace
}  // namespace tensord
