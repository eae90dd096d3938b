// One call to another server, of raw messages, taken a step at a time.

#ifndef TENSORD_SERVER_CLUSTER_PEER_CALL_H_
#define TENSORD_SERVER_CLUSTER_PEER_CALL_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/client_callback.h"
#include "server/cluster/peers.h"

namespace tensord::cluster {

// It reads one message ahead, so it learns of the call's end even while its
// listener is busy elsewhere. It lives until gRPC is done with it, which may be
// after the listener has left.
class PeerCall final
    : public std::enable_shared_from_this<PeerCall>,
      private grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  // Each step leads to one of the first three, on any thread and perhaps before
  // it returns. Only then may the next step be taken, or the listener leave.
  class Listener {
   public:
    // Whether or not the server took the message: Receive tells.
    virtual void OnSent() = 0;
    virtual void OnReply(grpc::ByteBuffer& reply) = 0;
    virtual void OnEnd(const grpc::Status& status) = 0;
    // The call has ended while no Receive was waiting. It comes at any time
    // before Leave returns, and must not call back.
    virtual void OnEarlyEnd(const grpc::Status& status) = 0;

   protected:
    ~Listener() = default;
  };

  explicit PeerCall(Listener& listener) : listener_(&listener) {}

  // Its TryCancel works from any thread, even before the call has begun.
  grpc::ClientContext& context() { return context_; }

  // Begins a unary call, and sends its request. That is a step.
  void Ask(const Peers::Channel& channel, const std::string& path,
           grpc::ByteBuffer request);
  // Begins any other kind of call.
  void Open(const Peers::Channel& channel, const std::string& path);

  // The steps.
  void Send(grpc::ByteBuffer message, bool is_last);
  void Receive();

  // Tells the server that no more messages come.
  void CloseSending();
  // The listener hears no more. Cancel the call or close it first.
  void Leave();

 private:
  void OnWriteDone(bool ok) override;
  void OnReadDone(bool ok) override;
  void OnDone(const grpc::Status& status) override;

  // Answers a Receive that is waiting, if it can.
  void Deliver() ABSL_UNLOCK_FUNCTION(mutex_);
  void Release() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  grpc::ClientContext context_;
  grpc::ByteBuffer outgoing_;
  grpc::ByteBuffer incoming_;
  std::shared_ptr<PeerCall> self_;  // While gRPC knows the reactor.

  absl::Mutex mutex_;
  Listener* listener_ ABSL_GUARDED_BY(mutex_);
  // Whether it has a hold on gRPC's call, and so may start operations.
  bool open_ ABSL_GUARDED_BY(mutex_) = false;
  bool receiving_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_incoming_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<grpc::Status> status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::cluster

#endif  // TENSORD_SERVER_CLUSTER_PEER_CALL_H_
