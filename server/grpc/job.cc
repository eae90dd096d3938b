#include "server/grpc/job.h"

#include <utility>

namespace tensord::rpc {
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

void Job::Start(Intend intend, int64_t bytes, Body body, Done done,
                bool slow_intent) {
  intend_ = std::move(intend);
  body_ = std::move(body);
  done_ = std::move(done);
  if (slow_intent) return Enqueue();
  if (absl::Status status = OpenTransaction(); !status.ok()) {
    return Finish(std::move(status));
  }
  if (bytes > kMaxInlineRequestBytes || transaction_->durable() ||
      sessions::ChangesPrograms(transaction_->intent())) {
    return Enqueue();
  }
  Proceed(/*on_worker=*/false);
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

void Job::Proceed(bool on_worker) {
  if (committing_) return Commit(on_worker);
  for (bool outdated = !transaction_;; outdated = true) {
    absl::Status status = cancellation_.Check();
    if (status.ok() && outdated) status = OpenTransaction();
    if (!status.ok()) return Finish(std::move(status));
    const absl::StatusOr<sessions::Transaction::Start> start =
        transaction_->Begin(ResumeFrom(on_worker));
    if (!start.ok() ||
        *start == sessions::Transaction::Start::kAlreadyApplied) {
      return Finish(start.status());
    }
    if (*start == sessions::Transaction::Start::kReady)
      return Compute(on_worker);
    if (!on_worker) return Enqueue();
    if (*start == sessions::Transaction::Start::kWaiting) return;
  }
}

void Job::Compute(bool on_worker) {
  Context context = MakeContext();
  context.set_overdraft(Overdraft::kAllowed);
  const absl::StatusOr<bool> computed =
      body_({*transaction_, context, on_worker});
  const bool preempted = transaction_->FinishReading();
  if (computed.value_or(false)) return Commit(on_worker);
  if (computed.ok() || preempted) return Enqueue();
  Finish(computed.status());
}

void Job::Commit(bool on_worker) {
  committing_ = true;
  const absl::StatusOr<sessions::Transaction::Finish> finish =
      transaction_->Commit(MakeContext(), ResumeFrom(on_worker));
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
sessions::Transaction::Resume Job::ResumeFrom(bool on_worker) {
  if (!on_worker) return nullptr;
  return [this] { Enqueue(); };
}

void Job::Enqueue() {
  if (!ticket_) {
    absl::StatusOr<scheduler::WorkQueue::Ticket> ticket =
        backend_.queue.Admit(&handle()->session(), caller_.tenant);
    if (!ticket.ok()) return Finish(ticket.status());
    ticket_.emplace(*std::move(ticket));
  }
  ticket_->Submit([this, since = sessions::SteadyNow()] {
    backend_.metrics.ObserveQueueWait(sessions::SteadyNow() - since);
    Proceed(/*on_worker=*/true);
  });
}

void Job::Finish(absl::Status status) {
  sessions::Receipt receipt =
      status.ok() ? transaction_->receipt() : sessions::Receipt();
  CloseTransaction();
  ticket_.reset();
  intend_ = nullptr;
  body_ = nullptr;
  Done done = std::move(done_);
  if (!status.ok()) return std::move(done)(std::move(status));
  std::move(done)(std::move(receipt));
}

}  // namespace tensord::rpc
