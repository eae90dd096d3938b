// Forwards a call to another server of the cluster, and its answers back.

#ifndef TENSORD_SERVER_GRPC_RELAY_H_
#define TENSORD_SERVER_GRPC_RELAY_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "server/cluster/peer_call.h"
#include "server/grpc/open_call.h"

namespace tensord::rpc {

// It does the work of an OpenCall, one thing at a time: a message is taken from
// one side only when the one before it has gone to the other. So flow control
// holds from end to end, and the call stalls, drains and is revoked as any
// other. In an ExecuteStream it serves the requests for one server, each up to
// the end of its answer.
class Relay final : private cluster::PeerCall::Listener {
 public:
  Relay(OpenCall& call, Destination destination);
  ~Relay();

  const std::string& server() const { return destination_.server; }

  // What the call has got from its caller, or has written to it.
  void OnMessage(Arrival& message);
  void OnNoMoreMessages();
  void OnWritten();

  // As OpenCall::Stop.
  void Cancel();

 private:
  using Kind = OpenCall::Kind;

  void OnSent() override;
  void OnReply(grpc::ByteBuffer& reply) override;
  void OnEnd(const grpc::Status& status) override;
  void OnEarlyEnd(const grpc::Status& status) override;

  absl::Status Admit(Arrival& message);
  void Connect();
  void Begin(const cluster::Peers::Channel& channel);
  void Send();
  // Fails a request that has not been sent.
  void Refuse(const absl::Status& status);
  absl::Status HoldReply(int64_t bytes);

  // What the caller is to hear if the server has left for good. It may block.
  absl::Status Gone() const;
  // What the caller is to hear of the other server's status.
  absl::Status Explain(const grpc::Status& status) const;

  OpenCall& call_;
  const Backend& backend_;
  const Kind kind_;
  const Destination destination_;
  const std::shared_ptr<cluster::PeerCall> peer_;
  std::atomic<bool> cancelled_ = false;
  std::optional<scheduler::WorkQueue::Ticket> ticket_;
  bool begun_ = false;
  transport::Overhead::Hold peer_memory_;

  // Held from a request until the end of its answer.
  std::optional<CallGate::Pass> pass_;
  grpc::ByteBuffer request_;
  CallGate::Pass request_memory_;
  grpc::ByteBuffer reply_;  // Where there is only one, it awaits the status.
  CallGate::Pass reply_memory_;
  int64_t reply_bytes_ = 0;
  // In an ExecuteStream, the bytes of results that are still to come.
  int64_t owed_bytes_ = 0;
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_RELAY_H_
