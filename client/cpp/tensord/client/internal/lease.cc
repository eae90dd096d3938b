#include "tensord/client/internal/lease.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"

namespace tensord::client::internal {
namespace {

// For renewing and closing, which are not retried: a lease ends by itself.
constexpr absl::Duration kUpkeepTimeout = absl::Seconds(5);
// A session can move again between a reopening and the call after it.
constexpr int kMaxReopenings = 8;

// WRONG_SERVER is from a lone server that has come back under another name.
bool IsHandleGone(const absl::Status& status) {
  const std::string reason = ErrorReason(status);
  return reason == "HANDLE_EXPIRED" || reason == "SERVER_RESTARTED" ||
         reason == "WRONG_SERVER";
}

// Makes a call whose request is only a handle.
template <typename Request, typename Response>
absl::Status Upkeep(const Connection& connection,
                    Method<Request, Response> method, std::string_view handle) {
  Request request;
  request.set_handle(handle);
  return connection
      .Call(method, request, connection.Begin(Retries::kNever, kUpkeepTimeout))
      .status();
}

}  // namespace

Lease::Lease(Connection connection, v1::OpenSessionRequest request,
             const v1::OpenSessionResponse& opened)
    : connection_(std::move(connection)),
      reopening_(std::move(request)),
      session_id_(opened.session().id()),
      binding_(Bind(opened)) {
  reopening_.set_mode(v1::OpenSessionRequest::MODE_EXISTING);
  // Processes that are forked from one would share a generator's numbers.
  std::random_device random;
  for (int i = 0; i < 4; ++i)
    absl::StrAppend(&id_prefix_, absl::Hex(random(), absl::kZeroPad8));
  renewer_ = std::thread(&Lease::Renew, this,
                         absl::Seconds(opened.handle_ttl().seconds()) +
                             absl::Nanoseconds(opened.handle_ttl().nanos()));
}

Lease::~Lease() {
  if (renewer_.joinable()) Close().IgnoreError();
}

std::string Lease::NewId() { return absl::StrCat(id_prefix_, "-", ++ids_); }

std::shared_ptr<Lease::Binding> Lease::Bind(
    const v1::OpenSessionResponse& opened) const {
  return std::make_shared<Binding>(
      opened.handle(), opened.session().server(),
      connection_.Shortcut(opened.session().address()));
}

std::shared_ptr<Lease::Binding> Lease::Current() const {
  const absl::MutexLock lock(mutex_);
  return binding_;
}

absl::Status Lease::Run(Retries retries, Connection::Send send) {
  for (int reopenings = 0;;) {
    const std::shared_ptr<Binding> binding = Current();
    const bool direct = binding->direct;
    absl::Status status = send({direct ? *binding->shortcut : connection_,
                                retries.deadline(), binding->handle});
    if (status.ok()) return status;
    const bool gone = IsHandleGone(status);
    if (direct && (gone || absl::IsUnavailable(status) ||
                   absl::IsDeadlineExceeded(status))) {
      binding->direct = false;
      if (retries.InTime() && !absl::IsDeadlineExceeded(status)) continue;
    } else if ((gone || ErrorReason(status) == "OWNER_UNAVAILABLE") &&
               !reopening_.name().empty() && reopenings < kMaxReopenings) {
      // The session may have left a server that is now gone, and only its name
      // can tell.
      absl::Status reopened = Reopen(*binding, status, retries.deadline());
      if (reopened.ok() && retries.InTime()) {
        ++reopenings;
        continue;
      }
      if (!reopened.ok()) status = std::move(reopened);
    }
    if (!retries.Again(status)) return status;
  }
}

absl::Status Lease::Reopen(const Binding& old, const absl::Status& cause,
                           absl::Time deadline) {
  if (Current().get() != &old) return absl::OkStatus();
  v1::OpenSessionResponse opened;
  absl::Status status =
      Attempt{connection_,
              std::min(deadline, connection_.BeginLookup().deadline())}
          .Send(&Stub::OpenSession, reopening_, opened);
  const bool gone = IsHandleGone(cause);
  const auto ended = [&](std::string_view how) {
    return Failure(absl::StatusCode::kFailedPrecondition,
                   gone ? ErrorReason(cause) : "HANDLE_EXPIRED",
                   absl::StrCat(cause.message(), "; the session ", how));
  };
  if (absl::IsNotFound(status)) return ended("no longer exists");
  ABSL_RETURN_IF_ERROR(status);
  if (opened.session().id() != session_id_) {
    status = ended("has ended, and its name now belongs to a new one");
  } else if (!gone && opened.session().server() == old.server) {
    status = cause;  // The old handle may still have its "$" names.
  } else {
    std::shared_ptr<Binding> fresh = Bind(opened);
    const absl::MutexLock lock(mutex_);
    if (binding_.get() == &old) {
      binding_ = std::move(fresh);
      return status;
    }
  }
  Upkeep(connection_, &Stub::CloseSession, opened.handle()).IgnoreError();
  return status;
}

absl::Status Lease::Close() {
  closing_.Notify();
  renewer_.join();
  const absl::Status closed =
      Upkeep(connection_, &Stub::CloseSession, handle());
  // A move is not waited for: it ends the handle, or else the lease does.
  return ErrorReason(closed) == "SESSION_MOVING" ? absl::OkStatus() : closed;
}

// Three tries fit in a lease, so one lost call does no harm. A failure is not
// reported here: the caller's next call meets it too.
void Lease::Renew(absl::Duration ttl) {
  const absl::Duration period = std::max(ttl / 4, absl::Milliseconds(1));
  absl::Duration pause = Current()->shortcut ? absl::Milliseconds(10) : period;
  while (!closing_.WaitForNotificationWithTimeout(std::min(pause, period))) {
    const auto renewed =
        Call(&Stub::GetSession, {},
             connection_.Begin(Retries::kNever, kUpkeepTimeout));
    if (IsHandleGone(renewed.status())) return;
    const std::shared_ptr<Binding> binding = Current();
    if (!binding->direct && binding->shortcut && binding->shortcut->IsReady()) {
      binding->direct =
          Upkeep(*binding->shortcut, &Stub::GetSession, binding->handle).ok();
    }
    pause = binding->direct ? period : 2 * pause;
  }
}

std::vector<std::string> Lease::TakeSpentIds() {
  const absl::MutexLock lock(mutex_);
  return std::exchange(spent_ids_, {});
}

void Lease::Spend(std::string id) {
  const absl::MutexLock lock(mutex_);
  spent_ids_.push_back(std::move(id));
}

}  // namespace tensord::client::internal
