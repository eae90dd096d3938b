#include "server/grpc/relay.h"

#include <algorithm>
#include <utility>

#include "server/cluster/peek.h"
#include "server/grpc/limits.h"
#include "server/grpc/messages.h"
#include "server/transport/intake.h"

namespace tensord::rpc {
namespace {

using cluster::PeekLength;
using cluster::PeekSum;
using cluster::Peers;
using Answer = v1::ExecuteStreamResponse;

constexpr int kErrorCode[] = {Answer::kErrorFieldNumber,
                              v1::Error::kCodeFieldNumber};
constexpr int kStreamedBytes[] = {Answer::kResponseFieldNumber,
                                  v1::ExecuteResponse::kResultsFieldNumber,
                                  v1::Result::kStreamedBytesFieldNumber};

}  // namespace

Relay::Relay(OpenCall& call, Destination destination)
    : call_(call),
      backend_(call.backend()),
      kind_(call.kind()),
      destination_(std::move(destination)),
      peer_(std::make_shared<cluster::PeerCall>(static_cast<Listener&>(*this))),
      peer_memory_(backend_.gate.overhead().Force(transport::kCallBytes)) {}

Relay::~Relay() {
  // The other server would count a cancelled stream as a failure.
  const bool is_idle = kind_ == Kind::kConversation && !pass_;
  is_idle ? peer_->CloseSending() : Cancel();
  peer_->Leave();
}

void Relay::Cancel() {
  cancelled_ = true;
  peer_->context().TryCancel();
}

void Relay::OnMessage(Arrival& message) {
  if (const absl::Status status = Admit(message); !status.ok()) {
    return Refuse(status);
  }
  begun_ ? Send() : Connect();
}

absl::Status Relay::Admit(Arrival& message) {
  request_.Swap(&message.bytes);
  ABSL_RETURN_IF_ERROR(message.room.status());
  CallGate& gate = backend_.gate;
  const std::string& tenant = call_.caller().tenant;
  if (!pass_) {
    ABSL_ASSIGN_OR_RETURN(pass_, gate.Enter(tenant));
  }
  // One that could never fit is for the owner to refuse, with the reason.
  const int64_t bytes =
      std::min<int64_t>(request_.Length(), gate.max_parsed_request_bytes());
  ABSL_ASSIGN_OR_RETURN(
      request_memory_,
      gate.HoldRequest(tenant, bytes, *std::move(message.room)));
  return absl::OkStatus();
}

void Relay::Connect() {
  if (const Peers::Channel channel = backend_.peers->Find(server())) {
    return Begin(channel);
  }
  absl::StatusOr<scheduler::WorkQueue::Ticket> ticket =
      backend_.blocking.Admit(this, call_.caller().tenant);
  if (!ticket.ok()) return Refuse(ticket.status());
  ticket_.emplace(*std::move(ticket)).Submit([this] {
    const absl::StatusOr<Peers::Channel> channel =
        backend_.peers->Dial(server());
    ticket_.reset();
    if (channel.ok()) return Begin(*channel);
    Refuse(absl::IsNotFound(channel.status()) ? Gone() : channel.status());
  });
}

void Relay::Begin(const Peers::Channel& channel) {
  begun_ = true;
  call_.call().PrepareForwarding(server(), peer_->context());
  const std::string path =
      absl::StrCat("/tensord.v1.TensorService/", call_.call().method());
  if (kind_ == Kind::kUnary) return peer_->Ask(channel, path, request_);
  peer_->Open(channel, path);
  Send();
}

void Relay::Send() {
  peer_->Send(request_, /*is_last=*/kind_ == Kind::kDownload);
}

void Relay::Refuse(const absl::Status& status) {
  request_.Clear();
  request_memory_.reset();
  if (kind_ != Kind::kConversation) return call_.End(status);
  call_.call().RecordForwarded(status);
  Answer answer;
  WriteError(status, *answer.mutable_error());
  call_.PassOn(call_.call().Send(answer));
}

void Relay::OnSent() {
  request_.Clear();
  request_memory_.reset();
  kind_ == Kind::kUpload ? call_.Read() : peer_->Receive();
}

void Relay::OnNoMoreMessages() {
  if (kind_ == Kind::kConversation) return call_.End(absl::OkStatus());
  peer_->CloseSending();
  peer_->Receive();
}

void Relay::OnReply(grpc::ByteBuffer& reply) {
  const int64_t size = reply.Length();
  if (kind_ == Kind::kConversation && owed_bytes_ > 0) {
    owed_bytes_ -= PeekLength(reply, {Answer::kDataFieldNumber});
  } else if (kind_ == Kind::kConversation) {
    owed_bytes_ = PeekSum(reply, kStreamedBytes);
    const auto code = static_cast<grpc::StatusCode>(PeekSum(reply, kErrorCode));
    call_.call().RecordForwarded(Relayed({code, ""}));
  }
  // While this message is written, the next arrives, and a window more.
  const bool more = owed_bytes_ > 0 ||
                    (kind_ == Kind::kDownload && size > kUncountedMessageBytes);
  const absl::Status held =
      HoldReply(more ? std::max(size, kChunkBytes + kUncountedMessageBytes) +
                           kChunkBytes + cluster::kPeerWindowBytes
                     : size);
  if (!held.ok()) return call_.End(held);
  backend_.metrics.CountSent(size);
  if (kind_ == Kind::kDownload || kind_ == Kind::kConversation) {
    return call_.PassOn(reply);
  }
  reply_.Swap(&reply);
  peer_->Receive();
}

absl::Status Relay::HoldReply(int64_t bytes) {
  if (bytes <= reply_bytes_) return absl::OkStatus();
  reply_memory_.reset();
  absl::StatusOr<CallGate::Pass> memory =
      backend_.gate.HoldReply(call_.caller().tenant, bytes);
  if (memory.ok()) {
    reply_memory_ = *std::move(memory);
    reply_bytes_ = bytes;
    return absl::OkStatus();
  }
  if (kind_ == Kind::kDownload) return memory.status();
  // OVERLOADED would say that the request had no effect.
  call_.call().RecordRefusal(memory.status());
  return Error(Reason::kOwnerUnavailable, "the reply of the server ",
               Quote(server()), " was lost: ", memory.status().message());
}

void Relay::OnWritten() {
  if (kind_ == Kind::kDownload || owed_bytes_ > 0) return peer_->Receive();
  reply_memory_.reset();
  reply_bytes_ = 0;
  pass_.reset();
  call_.Read();
}

void Relay::OnEnd(const grpc::Status& status) {
  if (status.ok() && reply_.Valid()) return call_.PassOn(reply_);
  call_.End(Explain(status));
}

void Relay::OnEarlyEnd(const grpc::Status& status) {
  if (!status.ok()) call_.StopReading(Explain(status));
}

absl::Status Relay::Gone() const {
  const std::string gone =
      absl::StrCat("the cluster has no server named ", Quote(server()));
  if (destination_.basis == Destination::Basis::kHandle) {
    return Error(Reason::kHandleExpired, gone,
                 ", which the handle is for: open the session again");
  }
  if (destination_.basis == Destination::Basis::kHeader) {
    // A name that ListServers still gives is no mistake of the caller's.
    ABSL_ASSIGN_OR_RETURN(const auto listed,
                          backend_.cluster->ListServers(std::nullopt));
    if (std::ranges::count(listed, server(), &cluster::ServerAddress::server) ==
        0) {
      return Error(Reason::kInvalidArgument, gone);
    }
  }
  return Error(Reason::kOwnerUnavailable, gone,
               ", which still owns sessions: start it, or release its names");
}

absl::Status Relay::Explain(const grpc::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  const std::string reason = ReasonIn(status);
  if (reason == ReasonName(Reason::kWrongServer)) {
    return Error(Reason::kSessionMoving, "the session has just left ",
                 Quote(server()), ": try again");
  }
  // The address has passed to another pod.
  if (reason == ReasonName(Reason::kOwnerUnavailable)) {
    backend_.peers->Forget(server());
  }
  if (!reason.empty()) return Relayed(status);

  if (cancelled_) return Error(Reason::kCancelled, "the call was cancelled");
  if (status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED) {
    return Error(Reason::kDeadlineExceeded, "the deadline has passed");
  }
  return WithDetail(
      Error(Reason::kOwnerUnavailable, "the server ", Quote(server()),
            " does not answer: ", status.error_message()),
      "server", server());
}

}  // namespace tensord::rpc
