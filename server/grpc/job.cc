#include "server/grpc/job.h"

#include <utility>

#include "absl/time/clock.h"
#include "server/grpc/job_batch.h"

namespace tensord::rpc {
namespace {

// What takes about as long as the hop to a worker and back: checking such a
// request or so many steps of stored programs, and running such a plan.
constexpr int64_t kMaxTinyRequestBytes = 16 << 10;
constexpr int64_t kMaxTinyCalledSteps = 1024;
constexpr int64_t kMaxTinyCost = 1 << 16;

bool IsTiny(const program::Plan& plan) {
  return plan.cost() <= kMaxTinyCost &&
         plan.result_bytes() <= Job::kMaxTinyResultBytes;
}

}  // namespace

absl::Status Job::Admit(std::string_view handle) {
  admission_.reset();
  ABSL_ASSIGN_OR_RETURN(Admission admission, backend_.Admit(caller_, handle));
  admission_.emplace(std::move(admission));
  return absl::OkStatus();
}

void Job::Admit(sessions::SessionStore::HandleRef ref) {
  admission_.emplace(Admission{.ref = std::move(ref)});
}

void Job::Idle() {
  if (admission_) admission_->pass.reset();
}

Context Job::MakeContext() const {
  return {backend_.allocator, handle()->session().options().memory,
          backend_.pool, &cancellation_};
}

void Job::ForgetRequests(
    const google::protobuf::RepeatedPtrField<std::string>& ids) const {
  if (ids.empty()) return;
  handle()->ForgetRequests(
      absl::InlinedVector<std::string_view, 4>(ids.begin(), ids.end()),
      caller_.role >= auth::Role::kWrite);
}

absl::Status Job::Validate(const sessions::Intent& intent) const {
  // The handle may have been opened with another of the tenant's tokens.
  if (sessions::WritesSharedNames(intent)) {
    ABSL_RETURN_IF_ERROR(
        caller_.Require(auth::Role::kWrite, sessions::ChangesPrograms(intent)
                                                ? "changing a program"
                                                : "writing a shared name"));
  }
  return sessions::Validate(intent, *handle());
}

absl::StatusOr<transport::Overhead::Hold> Job::HoldPlan(int64_t steps,
                                                        int64_t own_steps) {
  if (steps - own_steps > kMaxTinyCalledSteps) {
    ABSL_RETURN_IF_ERROR(RequireWorker());
  }
  return backend_.gate.HoldPlan(steps, own_steps);
}

absl::Status Job::RequireWorker() {
  if (ticket_) return absl::OkStatus();
  needs_worker_ = true;
  return absl::AbortedError("");
}

void Job::Start(Intend intend, int64_t bytes, Body body, Done done,
                bool slow_intent) {
  intend_ = std::move(intend);
  body_ = std::move(body);
  done_ = std::move(done);
  compute_time_ = absl::ZeroDuration();
  if (slow_intent) return Enqueue();
  if (absl::Status status = OpenTransaction(); !status.ok()) {
    return Finish(std::move(status));
  }
  if (bytes > kMaxTinyRequestBytes || transaction_->durable() ||
      sessions::ChangesPrograms(transaction_->intent())) {
    return Enqueue();
  }
  Proceed();
}

absl::Status Job::OpenTransaction() {
  const bool locks_reads = transaction_ && transaction_->intent().locks_reads;
  CloseTransaction();
  ABSL_ASSIGN_OR_RETURN(sessions::Intent intent, intend_());
  ABSL_RETURN_IF_ERROR(Validate(intent));
  intent.locks_reads = locks_reads;
  const absl::MutexLock lock(mutex_);
  transaction_.emplace(*handle(), std::move(intent), &cancellation_);
  return absl::OkStatus();
}

void Job::CloseTransaction() {
  committing_ = false;
  if (!transaction_) return;
  const absl::MutexLock lock(mutex_);
  transaction_.reset();
}

void Job::Cancel() {
  cancellation_.Cancel();
  const absl::MutexLock lock(mutex_);
  if (transaction_) transaction_->Interrupt();
}

void Job::Proceed() {
  if (committing_) return Commit();
  if (!Prepare()) return;
  if (!ticket_ && !tiny_) return GoOn(EndAttempt(Next::kAgain));
  if (!shared_work_) return GoOn(Compute());
  std::optional<scheduler::Batcher::Batch> batch =
      backend_.batcher.TryLead(*line_);
  if (batch) return Lead(*std::move(batch));
  // It holds no snapshot in line, where writers would have to wait for it.
  GoOn(EndAttempt(Next::kAgain));
}

bool Job::Begin() {
  using Start = sessions::Transaction::Start;
  for (bool outdated = !transaction_;; outdated = true) {
    absl::Status status = cancellation_.Check();
    if (status.ok() && outdated) status = OpenTransaction();
    // Once it waits, another thread may have the job.
    const bool on_worker = ticket_.has_value();
    const absl::StatusOr<Start> start =
        status.ok() ? transaction_->Begin(Resumption()) : status;
    if (!start.ok() || *start == Start::kAlreadyApplied) {
      Finish(start.status());
      return false;
    }
    if (*start == Start::kReady) return true;
    if (!on_worker) Enqueue();
    if (!on_worker || *start == Start::kWaiting) return false;
  }
}

bool Job::Prepare() {
  if (!Begin()) return false;
  const absl::Time start = absl::Now();
  context_.emplace(MakeContext()).set_overdraft(Overdraft::kAllowed);
  absl::StatusOr<Remainder> remainder = body_({*transaction_, *context_});
  compute_time_ += absl::Now() - start;
  if (!remainder.ok() || !remainder->plan) {
    GoOn(remainder.ok() ? EndAttempt(Next::kCommit)
                        : EndAttempt(remainder.status()));
    return false;
  }
  remainder_.emplace(*std::move(remainder));
  tiny_ = IsTiny(*remainder_->plan);
  FindSharedWork();
  return true;
}

void Job::FindSharedWork() {
  line_.reset();
  // A writer would keep its locks for as long as the whole batch takes.
  if (stays_alone_ || tiny_ ||
      sessions::WritesSharedNames(transaction_->intent())) {
    return;
  }
  std::optional<program::SharedWork> work =
      program::SharedWork::Of(*remainder_->plan, *context_);
  if (!work) return;
  const auto& [common, own, largest_step] = work->costs();
  const scheduler::Batcher::Request line = {&handle()->session(), work->kind(),
                                            common, own, largest_step};
  if (!backend_.batcher.Admits(line)) return;
  line_ = line;
  shared_work_ = std::move(work);
}

absl::StatusOr<Job::Next> Job::Compute() {
  const absl::Time start = absl::Now();
  shared_work_.reset();
  // Running uses up the plan, whose snapshot must be gone by the commit.
  const absl::Status status =
      std::move(remainder_->stage)(std::move(*remainder_->plan).Run(*context_));
  compute_time_ += absl::Now() - start;
  return status.ok() ? EndAttempt(Next::kCommit) : EndAttempt(status);
}

absl::StatusOr<Job::Next> Job::EndAttempt(absl::StatusOr<Next> next) {
  shared_work_.reset();
  remainder_.reset();
  context_.reset();
  const bool preempted = transaction_->FinishReading();
  const bool needs_worker = std::exchange(needs_worker_, false);
  // The room that it lacked may have been taken by the rest of its batch.
  const bool crowded = std::exchange(had_company_, false) &&
                       absl::IsResourceExhausted(next.status());
  if (crowded) {
    stays_alone_ = true;
    line_.reset();
  }
  const bool blameless = preempted || needs_worker || crowded;
  return !next.ok() && blameless ? Next::kAgain : std::move(next);
}

void Job::GoOn(absl::StatusOr<Next> next) {
  if (!next.ok()) return Finish(std::move(next).status());
  *next == Next::kCommit ? Commit() : Enqueue();
}

void Job::Commit() {
  committing_ = true;
  const bool on_worker = ticket_.has_value();
  const absl::StatusOr<sessions::Transaction::Finish> finish =
      transaction_->Commit(MakeContext(), Resumption());
  if (!finish.ok()) return Finish(finish.status());
  if (*finish == sessions::Transaction::Finish::kWaiting) {
    if (!on_worker) Enqueue();
  } else if (*finish == sessions::Transaction::Finish::kAgain) {
    committing_ = false;
    Enqueue();
  } else if (transaction_->durable()) {
    // The worker goes on meanwhile, so that many commits can share a sync.
    transaction_->WhenSettled(
        [this](absl::Status outcome) { Finish(std::move(outcome)); });
  } else {
    Finish(absl::OkStatus());
  }
}

// Only a request that has a ticket may wait. From then on it is in the hands of
// whoever resumes it.
sessions::Transaction::Resume Job::Resumption() {
  if (!ticket_) return nullptr;
  return [this] { Enqueue(); };
}

void Job::Enqueue() {
  if (!ticket_) {
    absl::StatusOr<scheduler::WorkQueue::Ticket> ticket =
        backend_.queue.Admit(&handle()->session(), caller_.tenant);
    if (!ticket.ok()) return Finish(ticket.status());
    ticket_.emplace(*std::move(ticket));
  }
  queued_at_ = sessions::SteadyNow();
  if (line_ && !committing_) return backend_.batcher.Submit(*line_, *this);
  ticket_->Submit([this] {
    LeaveQueue();
    Proceed();
  });
}

void Job::LeaveQueue() {
  backend_.metrics.ObserveQueueWait(sessions::SteadyNow() - queued_at_);
}

void Job::ComputeElsewhere() {
  ticket_->Submit([this] { GoOn(Compute()); });
}

void Job::Lead(scheduler::Batcher::Batch batch) {
  JobBatch::Run(*this, std::move(batch));
}

void Job::Finish(absl::Status status) {
  sessions::Receipt receipt =
      status.ok() ? transaction_->receipt() : sessions::Receipt();
  CloseTransaction();
  ticket_.reset();
  line_.reset();
  had_company_ = stays_alone_ = false;
  intend_ = nullptr;
  body_ = nullptr;
  Done done = std::move(done_);
  if (!status.ok()) return std::move(done)(std::move(status));
  std::move(done)(std::move(receipt));
}

}  // namespace tensord::rpc
