#include "server/rpc/job.h"

#include <utility>

namespace tensord {
namespace {

// A larger request takes too long even to check on a thread of gRPC's.
constexpr int64_t kMaxInlineRequestBytes = 16 << 10;

}  // namespace

absl::Status Job::Admit(std::string_view handle) {
  admission_.reset();
  ABSL_ASSIGN_OR_RETURN(Admission admission, backend_.Admit(caller_, handle));
  admission_.emplace(std::move(admission));
  return absl::OkStatus();
}

void Job::Idle() {
  if (admission_) admission_->pass.reset();
}

Context Job::MakeContext() const {
  return {backend_.allocator, handle()->session().options().memory,
          backend_.pool, &cancellation_};
}

absl::Status Job::Validate(const Intent& intent) const {
  // The handle may have been opened with another of the tenant's tokens.
  if (WritesSharedNames(intent)) {
    ABSL_RETURN_IF_ERROR(
        caller_.Require(Role::kWrite, "writing a shared name"));
  }
  return tensord::Validate(intent, *handle());
}

void Job::Start(Intent intent, int64_t bytes, Body body, Done done) {
  if (absl::Status valid = Validate(intent); !valid.ok()) {
    return std::move(done)(std::move(valid));
  }
  body_ = std::move(body);
  done_ = std::move(done);
  {
    const absl::MutexLock lock(mutex_);
    transaction_.emplace(*handle(), std::move(intent));
  }
  if (bytes > kMaxInlineRequestBytes || transaction_->durable()) {
    return Enqueue();
  }
  Proceed(/*on_worker=*/false);
}

void Job::Cancel() {
  cancellation_.Cancel();
  const absl::MutexLock lock(mutex_);
  if (transaction_) transaction_->Interrupt();
}

void Job::Proceed(bool on_worker) {
  if (absl::Status status = cancellation_.Check(); !status.ok()) {
    return Finish(std::move(status));
  }
  absl::AnyInvocable<void() &&> resume;
  if (on_worker) resume = [this] { Enqueue(); };
  const absl::StatusOr<Transaction::Start> start =
      transaction_->Begin(std::move(resume));
  if (!start.ok() || *start == Transaction::Start::kAlreadyApplied) {
    return Finish(start.status());
  }
  if (*start == Transaction::Start::kWaiting) {
    // On a worker, the job is now in the hands of whoever resumes it.
    if (!on_worker) Enqueue();
    return;
  }

  Context context = MakeContext();
  const absl::StatusOr<bool> finished =
      body_({*transaction_, context, on_worker});
  if (finished.value_or(false) && transaction_->durable()) {
    // The worker goes on meanwhile, so that many commits can share a sync.
    return transaction_->WhenSettled(
        [this](absl::Status outcome) { Finish(std::move(outcome)); });
  }
  if (!finished.ok() || *finished) return Finish(finished.status());
  transaction_->FinishReading();
  Enqueue();
}

void Job::Enqueue() {
  if (!ticket_) {
    absl::StatusOr<WorkQueue::Ticket> ticket =
        backend_.queue.Admit(&handle()->session(), caller_.tenant);
    if (!ticket.ok()) return Finish(ticket.status());
    ticket_.emplace(*std::move(ticket));
  }
  ticket_->Submit([this, since = SteadyNow()] {
    backend_.metrics.ObserveQueueWait(SteadyNow() - since);
    Proceed(/*on_worker=*/true);
  });
}

void Job::Finish(absl::Status status) {
  const Receipt receipt = transaction_->receipt();
  {
    const absl::MutexLock lock(mutex_);
    transaction_.reset();
  }
  ticket_.reset();
  body_ = nullptr;
  Done done = std::move(done_);
  if (!status.ok()) return std::move(done)(std::move(status));
  std::move(done)(receipt);
}

}  // namespace tensord
