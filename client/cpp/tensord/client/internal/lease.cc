#include "tensord/client/internal/lease.h"

#include <algorithm>
#include <utility>

#include "tensord/client/error.h"

namespace tensord::client::internal {
namespace {

// Also the longest that a renewal can hold up Close.
constexpr absl::Duration kRenewalTimeout = absl::Seconds(5);
// A session can move again between a reopening and the call after it.
constexpr int kMaxReopenings = 3;

bool IsHandleGone(const absl::Status& status) {
  const std::string reason = ErrorReason(status);
  return reason == "HANDLE_EXPIRED" || reason == "SERVER_RESTARTED";
}

// Whether a handle that `server` made was refused because its session has gone
// to another.
bool HasMoved(const absl::Status& status, const std::string& server) {
  return !status.ok() && ErrorReason(status) == "WRONG_SERVER" &&
         ErrorDetail(status, "server") != server;
}

bool IsServerAway(const absl::Status& status) {
  return absl::IsUnavailable(status) &&
         (IsUnanswered(status) || ErrorReason(status) == "DRAINING");
}

v1::OpenSessionRequest OnlyExisting(v1::OpenSessionRequest request) {
  request.set_mode(v1::OpenSessionRequest::MODE_EXISTING);
  return request;
}

}  // namespace

Lease::Lease(std::shared_ptr<const Connection> connection, const Route& route,
             v1::OpenSessionRequest request,
             const v1::OpenSessionResponse& opened)
    : connection_(std::move(connection)),
      reopening_(OnlyExisting(std::move(request))),
      session_id_(opened.session().id()),
      binding_(Bind(route, opened)),
      renewer_(&Lease::Renew, this,
               absl::Seconds(opened.handle_ttl().seconds()) +
                   absl::Nanoseconds(opened.handle_ttl().nanos())) {}

Lease::~Lease() {
  if (renewer_.joinable()) Close().IgnoreError();
}

Lease::SharedBinding Lease::Bind(const Route& route,
                                 const v1::OpenSessionResponse& opened) {
  const std::string& server = opened.session().server();
  return std::make_shared<Binding>(
      Binding{{route.stub, server}, opened.handle(), server});
}

Lease::SharedBinding Lease::Current() const {
  const absl::MutexLock lock(mutex_);
  return binding_;
}

bool Lease::Replace(const Binding& old, SharedBinding fresh) {
  const absl::MutexLock lock(mutex_);
  if (binding_->handle != old.handle) return false;
  binding_ = std::move(fresh);
  return true;
}

absl::Status Lease::Run(absl::Time deadline, Attempt attempt) {
  if (lost_ && !reopening_.name().empty()) {
    // The session may have moved away from a server that is now gone, and only
    // its name can tell.
    const absl::Time soon = std::min(deadline, connection_->Deadline());
    const SharedBinding old = Current();
    absl::Status found =
        Pursue(soon, [&](const Route& route, const std::string& handle) {
          return Probe(route, handle, soon);
        });
    if (IsServerAway(found)) {
      found = Reopen(*old, found, connection_->Entry(), soon);
    }
    ABSL_RETURN_IF_ERROR(found);
  }
  absl::Status status = Pursue(deadline, attempt);
  lost_ = IsServerAway(status);
  return status;
}

absl::Status Lease::Pursue(absl::Time deadline, Attempt attempt) {
  for (int reopenings = 0;; ++reopenings) {
    const SharedBinding binding = Current();
    Route route = binding->route;
    absl::Status moved;
    absl::Status status =
        connection_->Follow(route, deadline, [&](const Route& way) {
          absl::Status outcome = attempt(way, binding->handle);
          // The handle would be of no use where that leads.
          if (HasMoved(outcome, binding->server)) std::swap(moved, outcome);
          return outcome;
        });
    status.Update(moved);
    if (route.stub != binding->route.stub && !IsUnanswered(status)) {
      Replace(*binding, std::make_shared<Binding>(
                            Binding{route, binding->handle, binding->server}));
    }
    if (status.ok() || (moved.ok() && !IsHandleGone(status)) ||
        reopening_.name().empty() || reopenings == kMaxReopenings) {
      return status;
    }
    ABSL_RETURN_IF_ERROR(Reopen(*binding, status, route,
                                std::min(deadline, connection_->Deadline())));
  }
}

absl::Status Lease::Reopen(const Binding& old, const absl::Status& cause,
                           Route route, absl::Time deadline) {
  if (Current()->handle != old.handle) return absl::OkStatus();
  const absl::StatusOr<v1::OpenSessionResponse> opened =
      connection_->Call(route, deadline, &Stub::OpenSession, reopening_);
  if (absl::IsNotFound(opened.status())) {
    return IsHandleGone(cause)
               ? WithSuffix(cause, "; the session no longer exists")
               : opened.status();
  }
  ABSL_RETURN_IF_ERROR(opened.status());
  const SharedBinding fresh = Bind(route, *opened);
  const bool same = opened->session().id() == session_id_;
  // A handle that has outlasted its server's absence still has its "$" names.
  const bool outlasted = same && IsServerAway(cause) &&
                         fresh->server == old.server &&
                         Probe(fresh->route, old.handle, deadline).ok();
  if (outlasted) {
    Replace(old, std::make_shared<Binding>(
                     Binding{fresh->route, old.handle, old.server}));
  }
  if (!same || outlasted || !Replace(old, fresh)) {
    CloseHandle(*fresh, deadline).IgnoreError();
  }
  if (same) return absl::OkStatus();
  v1::Error replaced;
  replaced.set_code(grpc::StatusCode::FAILED_PRECONDITION);
  replaced.set_reason(IsHandleGone(cause) ? ErrorReason(cause)
                                          : "HANDLE_EXPIRED");
  replaced.set_message(
      "the session has ended, and its name now belongs to a new one");
  return ToStatus(replaced);
}

absl::Status Lease::Probe(const Route& route, const std::string& handle,
                          absl::Time deadline) const {
  v1::GetSessionRequest request;
  request.set_handle(handle);
  v1::GetSessionResponse response;
  return connection_->Send(route, deadline, &Stub::GetSession, request,
                           response);
}

absl::Status Lease::CloseHandle(const Binding& binding,
                                absl::Time deadline) const {
  v1::CloseSessionRequest request;
  request.set_handle(binding.handle);
  Route route = binding.route;
  return connection_->Follow(route, deadline, [&](const Route& way) {
    v1::CloseSessionResponse response;
    const absl::Status closed = connection_->Send(
        way, deadline, &Stub::CloseSession, request, response);
    // A move is not waited for: it ends the handle, or else the lease does.
    return ErrorReason(closed) == "SESSION_MOVING" ? absl::OkStatus() : closed;
  });
}

absl::Status Lease::Close() {
  closing_.Notify();
  renewer_.join();
  return CloseHandle(*Current(), connection_->Deadline());
}

// Three tries fit in a lease, so one lost call does no harm. A failure is not
// reported here: the caller's next call meets it too.
void Lease::Renew(absl::Duration ttl) {
  const absl::Duration period = std::max(ttl / 4, absl::Milliseconds(1));
  v1::GetSessionRequest request;
  while (!closing_.WaitForNotificationWithTimeout(period)) {
    const auto reply =
        Call(&Stub::GetSession, request, absl::Now() + kRenewalTimeout);
    if (IsHandleGone(reply.status())) return;
  }
}

}  // namespace tensord::client::internal
