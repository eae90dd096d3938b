#include "server/grpc/open_call.h"

#include <string_view>
#include <vector>

#include "server/grpc/messages.h"
#include "server/grpc/relay.h"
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

bool IsWait(const IncomingCall& call) {
  return call.method() == "GetTensorInfo";
}

}  // namespace

OpenCall::OpenCall(IncomingCall call, Kind kind)
    : call_(std::move(call)), kind_(kind) {}

OpenCall::~OpenCall() = default;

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
  Halt();
}

void OpenCall::Halt() {
  {
    const absl::MutexLock lock(mutex_);
    halted_ = true;
    if (relay_ != nullptr) relay_->Cancel();
  }
  Stop();
}

bool OpenCall::ForwardByHandle(
    Arrival& request, std::initializer_list<cluster::FieldPath> paths) {
  if (!call_.may_forward()) return false;
  std::string handle;
  for (const cluster::FieldPath path : paths) {
    if (handle.empty() && request.room.ok()) {
      handle = cluster::PeekString(request.bytes, path);
    }
  }
  SetRelay(call_.OwnerOf(handle));
  if (relay_ == nullptr) return false;
  relay_->OnMessage(request);
  return true;
}

bool OpenCall::Forward(std::optional<Destination> destination,
                       const google::protobuf::Message& request) {
  if (!destination) return false;
  SetRelay(std::move(destination));
  Arrival arrival{Serialize(request), transport::Overhead::Hold()};
  relay_->OnMessage(arrival);
  return true;
}

void OpenCall::SetRelay(std::optional<Destination> destination) {
  if (relay_ == nullptr && !destination) return;
  if (relay_ && destination && relay_->server() == destination->server) return;
  // The old one goes once the mutex is free, which its last event may need.
  std::unique_ptr<Relay> other;
  if (destination) {
    other = std::make_unique<Relay>(*this, *std::move(destination));
  }
  const absl::MutexLock lock(mutex_);
  relay_.swap(other);
  if (halted_ && relay_ != nullptr) relay_->Cancel();
}

void OpenCall::StopReading(const absl::Status& status) {
  mutex_.lock();
  end_of_reading_ = status;
  if (reading_since_ && !ended_) return Conclude(status);
  mutex_.unlock();
}

void OpenCall::Dispose() {
  if (listed_) {
    OpenCalls& list = backend().open_calls;
    const absl::MutexLock lock(list.mutex_);
    list.calls_.erase(this);
  }
  relay_.reset();
  delete this;
}

void OpenCall::End(absl::Status status) {
  mutex_.lock();
  if (absl::IsCancelled(status) && !interruption_.ok()) {
    status = interruption_;
    // DRAINING would say that the request had no effect.
    if (relay_ != nullptr && !IsWait(call_) && absl::IsUnavailable(status)) {
      status = Error(Reason::kOwnerUnavailable, "the server shut down before ",
                     Quote(relay_->server()), " had answered");
    }
  }
  Conclude(std::move(status));
}

void OpenCall::Conclude(absl::Status status) {
  ended_ = true;
  const bool forwarded = relay_ != nullptr;
  mutex_.unlock();
  // A client that gives up at its deadline only cancels.
  if (absl::IsCancelled(status) && absl::Now() >= call_.deadline()) {
    status = Error(Reason::kDeadlineExceeded, "the deadline has passed");
  }
  // Each request of a conversation has been counted as a call of its own.
  if (kind_ != Kind::kConversation || !status.ok()) {
    std::optional<absl::Time> began;
    if (kind_ != Kind::kConversation) began = call_.arrival();
    forwarded ? call_.RecordForwarded(status) : call_.Record(status, began);
  }
  Close(ToGrpc(status));
}

void OpenCall::BeginRead(absl::FunctionRef<void()> start) {
  mutex_.lock();
  if (!interruption_.ok()) return Conclude(interruption_);
  if (!end_of_reading_.ok()) return Conclude(end_of_reading_);
  reading_since_ = sessions::SteadyNow();
  // Under the mutex, so that an interruption cannot end the call first.
  start();
  mutex_.unlock();
}

bool OpenCall::FinishRead() {
  const absl::MutexLock lock(mutex_);
  reading_since_.reset();
  has_read_ = owes_answer_ = true;
  return !ended_;
}

bool OpenCall::BeginWrite() {
  mutex_.lock();
  if (!std::exchange(owes_answer_, false) && !interruption_.ok()) {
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
  const bool waits_elsewhere = relay_ != nullptr && IsWait(call_);
  mutex_.unlock();
  if (draining && waits_elsewhere) Interrupt(CallGate::Draining());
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
  Halt();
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
