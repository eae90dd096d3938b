#include "server/grpc/open_call.h"

#include <string_view>
#include <vector>

#include "server/grpc/messages.h"
#include "server/transport/intake.h"

namespace tensord::rpc {
namespace {

// How long an interrupted call has to deliver its status. That cannot pass a
// message which the client does not read.
constexpr absl::Duration kGrace = absl::Milliseconds(900);

// How long a reply may stay unread while memory for messages is short.
constexpr absl::Duration kPatience = absl::Seconds(2);

// Fewer unread replies than this are not why the process is short.
constexpr size_t kManyUnread = 8;

absl::Status Stalled(std::string_view what, absl::Duration waited,
                     absl::Duration timeout) {
  const int64_t limit = absl::ToInt64Seconds(timeout);
  const int64_t seconds =
      absl::ToInt64Seconds(absl::Ceil(waited, absl::Seconds(1)));
  return WithPrefix(LimitExceeded("stall_timeout_seconds", limit, seconds),
                    absl::StrCat(what, " has stalled: "));
}

}  // namespace

void OpenCall::Open() {
  if (kind_ != Kind::kUnary) {
    absl::StatusOr<CallGate::Pass> pass =
        backend().gate.EnterStream(caller().tenant);
    if (!pass.ok()) return End(pass.status());
    stream_pass_ = *std::move(pass);
  }
  // gRPC keeps a call at least until its handler returns.
  Begin();
  if (kind_ == Kind::kUnary) {
    const absl::MutexLock lock(mutex_);
    if (ended_ && !writing_since_) return;
  }
  OpenCalls& list = backend().open_calls;
  const absl::MutexLock lock(list.mutex_);
  list.calls_.insert(this);
  listed_ = true;
}

void OpenCall::Abandon() {
  abandoned_memory_ = backend().gate.overhead().Force(transport::kCallBytes);
  Stop();
}

void OpenCall::Dispose() {
  if (listed_) {
    OpenCalls& list = backend().open_calls;
    const absl::MutexLock lock(list.mutex_);
    list.calls_.erase(this);
  }
  delete this;
}

void OpenCall::End(absl::Status status) {
  mutex_.lock();
  if (absl::IsCancelled(status) && !interruption_.ok()) status = interruption_;
  Conclude(std::move(status));
}

void OpenCall::Conclude(absl::Status status) {
  ended_ = true;
  mutex_.unlock();
  // A client that gives up at its deadline only cancels.
  if (absl::IsCancelled(status) && absl::Now() >= call_.deadline()) {
    status = Error(Reason::kDeadlineExceeded, "the deadline has passed");
  }
  // Each request of a conversation has been counted as a call of its own.
  if (kind_ != Kind::kConversation) {
    call_.Record(status, call_.arrival());
  } else if (!status.ok()) {
    call_.Record(status, std::nullopt);
  }
  Close(ToGrpc(status));
}

void OpenCall::BeginRead(absl::FunctionRef<void()> start) {
  mutex_.lock();
  if (!interruption_.ok()) return Conclude(interruption_);
  reading_since_ = sessions::SteadyNow();
  // Under the mutex, so that an interruption cannot end the call first.
  start();
  mutex_.unlock();
}

bool OpenCall::FinishRead() {
  const absl::MutexLock lock(mutex_);
  reading_since_.reset();
  has_read_ = true;
  return !ended_;
}

bool OpenCall::BeginWrite() {
  mutex_.lock();
  if (!interruption_.ok()) {
    Conclude(interruption_);
    return false;
  }
  writing_since_ = sessions::SteadyNow();
  mutex_.unlock();
  return true;
}

void OpenCall::BeginReply() {
  const absl::MutexLock lock(mutex_);
  writing_since_ = sessions::SteadyNow();
}

void OpenCall::FinishWrite() {
  const absl::MutexLock lock(mutex_);
  writing_since_.reset();
}

void OpenCall::Review(absl::Time now, absl::Duration stall_timeout,
                      bool draining) {
  if (absl::Status current = caller().CheckCurrent(); !current.ok()) {
    Interrupt(current);
  }
  mutex_.lock();
  if (reading_since_ && !ended_) {
    if (draining && (kind_ == Kind::kConversation || !has_read_)) {
      return Conclude(CallGate::Draining());
    }
    const absl::Duration waited = now - *reading_since_;
    if (kind_ == Kind::kUpload && waited > stall_timeout) {
      return Conclude(Stalled("the upload", waited, stall_timeout));
    }
  }
  const absl::Duration unread = now - writing_since_.value_or(now);
  const bool stuck = now - interrupted_at_ > kGrace;
  mutex_.unlock();
  if (unread > stall_timeout) {
    Interrupt(Stalled("reading the reply", unread, stall_timeout));
  }
  if (stuck) call_.context().TryCancel();
}

bool OpenCall::IsUnread(absl::Time now) {
  const absl::MutexLock lock(mutex_);
  return writing_since_ && now - *writing_since_ > kPatience;
}

void OpenCall::Interrupt(const absl::Status& reason) {
  mutex_.lock();
  if (!interruption_.ok()) return mutex_.unlock();
  interruption_ = reason;
  interrupted_at_ = sessions::SteadyNow();
  if (reading_since_ && !ended_) return Conclude(reason);
  // Its status has been counted, and only its last message is left to drop.
  if (ended_ && writing_since_) call_.RecordRefusal(reason);
  mutex_.unlock();
  Stop();
}

void OpenCalls::Review(bool draining) {
  const absl::MutexLock lock(mutex_);
  const absl::Time now = sessions::SteadyNow();
  for (OpenCall* call : calls_) call->Review(now, stall_timeout_, draining);
  EvictUnread(now);
}

void OpenCalls::EvictUnread(absl::Time now) {
  std::vector<OpenCall*> unread;
  for (OpenCall* call : calls_) {
    if (call->IsUnread(now)) unread.push_back(call);
  }
  for (OpenCall* call : unread) {
    CallGate& gate = call->backend().gate;
    if ((unread.size() >= kManyUnread && gate.overhead().IsShort()) ||
        gate.IsShortOfMemory(call->caller().tenant)) {
      call->Interrupt(WithDetail(
          Error(Reason::kOverloaded,
                "the client has stopped reading, and the server is short of "
                "memory for messages"),
          "limit", "reply_memory_limit"));
    }
  }
}

void OpenCalls::InterruptAll(const absl::Status& reason) {
  const absl::MutexLock lock(mutex_);
  for (OpenCall* call : calls_) call->Interrupt(reason);
}

bool OpenCalls::AwaitNone(absl::Duration timeout) {
  const absl::MutexLock lock(mutex_);
  return mutex_.AwaitWithTimeout(absl::Condition(this, &OpenCalls::None),
                                 timeout);
}

}  // namespace tensord::rpc
