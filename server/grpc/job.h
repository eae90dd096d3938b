// Takes a request from gRPC's thread to its commit.

#ifndef TENSORD_SERVER_GRPC_JOB_H_
#define TENSORD_SERVER_GRPC_JOB_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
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
  // If not, this is a thread of gRPC's, which may neither block nor compute for
  // more than a few microseconds.
  bool on_worker;
};

// A request is first tried where it arrived, since for a tiny one the hop to a
// worker would cost more than the work. It goes to a worker if it asks to or
// has to wait, and occupies none while it waits for a lock or for readers.
//
// A call has one job, which runs its requests one after another.
class Job {
 public:
  // Says what the request will touch. It is asked again if a stored program has
  // changed since.
  using Intend = absl::AnyInvocable<absl::StatusOr<sessions::Intent>()>;
  // Computes, and stages any changes. Returns false to be tried on a worker
  // instead. It is also called again if the commit needs a new snapshot.
  using Body = absl::AnyInvocable<absl::StatusOr<bool>(const Attempt&)>;
  // Runs last, on any thread, once the request holds no lock. It may destroy
  // the job.
  using Done = absl::AnyInvocable<void(absl::StatusOr<sessions::Receipt>) &&>;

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
  // The same for a plan.
  absl::StatusOr<transport::Overhead::Hold> HoldPlan(int64_t steps,
                                                     int64_t own_steps) const {
    return backend_.gate.HoldPlan(steps, own_steps);
  }
  // And for what is made of a text.
  absl::StatusOr<transport::Overhead::Hold> HoldText(int64_t bytes) const {
    return backend_.gate.HoldText(bytes);
  }
  absl::StatusOr<std::shared_ptr<const language::Source>> Parse(
      std::string_view text) const {
    return backend_.sources.Parse(caller_.tenant, text);
  }

  // Refuses what the handle or the caller's role may not do. Start calls it.
  absl::Status Validate(const sessions::Intent& intent) const;

  // Runs the admitted request, whose message takes `bytes`. With `slow_intent`,
  // even `intend` is left to a worker.
  void Start(Intend intend, int64_t bytes, Body body, Done done,
             bool slow_intent = false);

  // Stops the request under way and any later ones. Thread-safe.
  void Cancel();

 private:
  absl::Status OpenTransaction();
  void CloseTransaction();
  void Proceed(bool on_worker);
  void Compute(bool on_worker);
  void Commit(bool on_worker);
  sessions::Transaction::Resume ResumeFrom(bool on_worker);
  void Enqueue();
  void Finish(absl::Status status);

  const Backend& backend_;
  const auth::Caller& caller_;
  Cancellation cancellation_;
  std::optional<Admission> admission_;

  Intend intend_;
  Body body_;
  Done done_;
  bool committing_ = false;
  std::optional<scheduler::WorkQueue::Ticket> ticket_;

  // Keeps Cancel away from the transaction's creation and destruction.
  absl::Mutex mutex_;
  std::optional<sessions::Transaction> transaction_;
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_JOB_H_
