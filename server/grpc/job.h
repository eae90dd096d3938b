// Takes a request from gRPC's thread to its commit.

#ifndef TENSORD_SERVER_GRPC_JOB_H_
#define TENSORD_SERVER_GRPC_JOB_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "core/program/plan.h"
#include "core/program/shared_work.h"
#include "core/runtime/cancellation.h"
#include "core/runtime/context.h"
#include "google/protobuf/repeated_ptr_field.h"
#include "server/grpc/backend.h"
#include "server/sessions/transaction.h"

namespace tensord::rpc {

// One try at a request, on a fresh snapshot.
struct Attempt {
  sessions::Transaction& transaction;
  Context& context;  // It allows an overdraft.
};

// What is left of an attempt once its program has been checked. Without a plan,
// nothing is.
struct Remainder {
  // Gets what running the plan gave, and stages any changes. It outlives the
  // plan, and so can own what that points into.
  absl::AnyInvocable<absl::Status(absl::StatusOr<program::Outcome>) &&> stage;
  std::optional<program::Plan> plan;
};

// The job decides where each part of a request runs. A request is first tried
// where it arrived, on a thread of gRPC's, since for a tiny one the hop to a
// worker would cost more than the work. It goes to a worker if it turns out not
// to be tiny or has to wait, and occupies none while it waits for a lock or for
// readers. If it could share work with others, it goes in a batch with those
// that are waiting (job_batch.h).
//
// A call has one job, which runs its requests one after another.
class Job final : private scheduler::Batcher::Call {
 public:
  // Says what the request will touch. It is asked again if a stored program has
  // changed since.
  using Intend = absl::AnyInvocable<absl::StatusOr<sessions::Intent>()>;
  // Checks the request against a snapshot. It is called again whenever the
  // request needs a new one.
  using Body = absl::AnyInvocable<absl::StatusOr<Remainder>(const Attempt&)>;
  // Runs last, on any thread, once the request holds no lock. It may destroy
  // the job.
  using Done = absl::AnyInvocable<void(absl::StatusOr<sessions::Receipt>) &&>;

  // A view costs nothing to make, but measuring, sending, keeping or patching a
  // larger one needs a worker.
  static constexpr int64_t kMaxTinyResultBytes = 256 << 10;

  // The first two must outlive the job.
  Job(const Backend& backend, const auth::Caller& caller, absl::Time deadline)
      : backend_(backend), caller_(caller), cancellation_(deadline) {}

  const auth::Caller& caller() const { return caller_; }

  // Lets the call's next request in, and keeps its handle from expiring until
  // the one after, or the end of the call.
  absl::Status Admit(std::string_view handle);
  // The same for a handle that the server has opened for the caller.
  void Admit(sessions::SessionStore::HandleRef ref);
  // Stops counting as a call in progress, as a stream does between requests.
  void Idle();

  // The admitted handle, if any.
  sessions::Handle* handle() const {
    return admission_ ? &admission_->handle() : nullptr;
  }
  const sessions::SessionStore::HandleRef& ref() const {
    return admission_->ref;
  }
  Context MakeContext() const;

  // Frees the request ids that this caller may free.
  void ForgetRequests(
      const google::protobuf::RepeatedPtrField<std::string>& ids) const;

  // Counts a reply of `bytes` until the result is dropped.
  absl::StatusOr<CallGate::Pass> HoldReply(int64_t bytes) const {
    return backend_.gate.HoldReply(caller_.tenant, bytes);
  }
  // The same for a plan, which needs a worker if it calls many steps.
  absl::StatusOr<transport::Overhead::Hold> HoldPlan(int64_t steps,
                                                     int64_t own_steps);
  // And for what is made of a text.
  absl::StatusOr<transport::Overhead::Hold> HoldText(int64_t bytes) const {
    return backend_.gate.HoldText(bytes);
  }
  absl::StatusOr<std::shared_ptr<const language::Source>> Parse(
      std::string_view text) const {
    return backend_.sources.Parse(caller_.tenant, text);
  }

  // For a body that is about to take more than a few microseconds. It passes
  // any error on, and is then called again on a worker.
  absl::Status RequireWorker();

  // Refuses what the handle or the caller's role may not do. Start calls it.
  absl::Status Validate(const sessions::Intent& intent) const;

  // Runs the admitted request, whose message takes `bytes`. With `slow_intent`,
  // even `intend` is left to a worker.
  void Start(Intend intend, int64_t bytes, Body body, Done done,
             bool slow_intent = false);

  // What the request has spent on checking and running, alone or in a batch.
  absl::Duration compute_time() const { return compute_time_; }

  // Stops the request under way and any later ones. Thread-safe.
  void Cancel();

 private:
  friend class JobBatch;

  // What follows an attempt that has not ended the request.
  enum class Next { kCommit, kAgain };

  absl::Status OpenTransaction();
  void CloseTransaction();

  void Proceed();
  // These return false if the request has gone on by itself, and may be gone.
  // Otherwise it has a snapshot; or that and a plan.
  bool Begin();
  bool Prepare();
  void FindSharedWork();
  // These two end the attempt.
  absl::StatusOr<Next> Compute();
  absl::StatusOr<Next> EndAttempt(absl::StatusOr<Next> next);
  void GoOn(absl::StatusOr<Next> next);
  void Commit();
  void Finish(absl::Status status);

  sessions::Transaction::Resume Resumption();
  void Enqueue();
  void LeaveQueue();
  // Leaves the plan, with its snapshot, to a task of its own.
  void ComputeElsewhere();

  void Lead(scheduler::Batcher::Batch batch) override;
  const scheduler::WorkQueue::Ticket& ticket() const override {
    return *ticket_;
  }

  const Backend& backend_;
  const auth::Caller& caller_;
  Cancellation cancellation_;
  std::optional<Admission> admission_;

  Intend intend_;
  Body body_;
  Done done_;
  bool committing_ = false;
  absl::Duration compute_time_;

  // A request that has one has left gRPC's thread for good.
  std::optional<scheduler::WorkQueue::Ticket> ticket_;
  absl::Time queued_at_;
  bool needs_worker_ = false;
  // What its latest plan could share, which says what line it waits in.
  std::optional<scheduler::Batcher::Request> line_;
  // The attempt has been in a batch with others; an earlier one found no room
  // there.
  bool had_company_ = false;
  bool stays_alone_ = false;

  // These last for one attempt.
  std::optional<Context> context_;
  std::optional<Remainder> remainder_;
  bool tiny_ = false;  // Whether its plan may run on a thread of gRPC's.
  std::optional<program::SharedWork> shared_work_;

  // Keeps Cancel away from the transaction's creation and destruction.
  absl::Mutex mutex_;
  std::optional<sessions::Transaction> transaction_;
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_JOB_H_
