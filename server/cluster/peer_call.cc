#include "server/cluster/peer_call.h"

#include <utility>

#include "grpcpp/generic/generic_stub_callback.h"

namespace tensord::cluster {

// A stream could do this too, with several more hops between threads.
void PeerCall::Ask(const Peers::Channel& channel, const std::string& path,
                   grpc::ByteBuffer request) {
  outgoing_.Swap(&request);
  grpc::GenericStubCallback(channel).UnaryCall(
      &context_, path, {}, &outgoing_, &incoming_,
      [this, self = shared_from_this()](grpc::Status status) {
        {
          const absl::MutexLock lock(mutex_);
          has_incoming_ = status.ok();
          status_ = std::move(status);
        }
        OnWriteDone(true);
      });
}

void PeerCall::Open(const Peers::Channel& channel, const std::string& path) {
  self_ = shared_from_this();
  grpc::GenericStubCallback(channel).PrepareBidiStreamingCall(&context_, path,
                                                              {}, this);
  const absl::MutexLock lock(mutex_);
  open_ = true;
  AddHold();
  StartRead(&incoming_);
  StartCall();
}

void PeerCall::Send(grpc::ByteBuffer message, bool is_last) {
  {
    const absl::MutexLock lock(mutex_);
    outgoing_.Swap(&message);
    if (open_) {
      return is_last ? StartWriteLast(&outgoing_, {}) : StartWrite(&outgoing_);
    }
  }
  OnWriteDone(false);
}

void PeerCall::OnWriteDone(bool) {
  outgoing_.Clear();
  absl::ReleasableMutexLock lock(mutex_);
  Listener& listener = *listener_;
  lock.Release();
  listener.OnSent();
}

void PeerCall::CloseSending() {
  const absl::MutexLock lock(mutex_);
  if (open_) StartWritesDone();
}

void PeerCall::Receive() {
  mutex_.lock();
  receiving_ = true;
  Deliver();
}

void PeerCall::OnReadDone(bool ok) {
  mutex_.lock();
  has_incoming_ = ok;
  if (!ok) Release();
  Deliver();
}

void PeerCall::OnDone(const grpc::Status& status) {
  const std::shared_ptr<PeerCall> self = std::move(self_);
  mutex_.lock();
  status_ = status;
  if (listener_ != nullptr && !receiving_) listener_->OnEarlyEnd(status);
  Deliver();
}

void PeerCall::Deliver() {
  if (!receiving_ || !(has_incoming_ || status_)) return mutex_.unlock();
  receiving_ = false;
  Listener& listener = *listener_;
  if (!std::exchange(has_incoming_, false)) {
    const grpc::Status status = *status_;
    mutex_.unlock();
    return listener.OnEnd(status);
  }
  grpc::ByteBuffer reply;
  reply.Swap(&incoming_);
  if (open_) StartRead(&incoming_);
  mutex_.unlock();
  listener.OnReply(reply);
}

void PeerCall::Leave() {
  const absl::MutexLock lock(mutex_);
  listener_ = nullptr;
  Release();
}

void PeerCall::Release() {
  if (std::exchange(open_, false)) RemoveHold();
}

}  // namespace tensord::cluster
