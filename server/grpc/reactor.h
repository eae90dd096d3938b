// What the reactor of each kind of RPC derives from. open_call.h has the rules.
//
// gRPC hands over raw bytes, so nothing is parsed for a caller that is not
// known, and a malformed message gets a clear error.

#ifndef TENSORD_SERVER_GRPC_REACTOR_H_
#define TENSORD_SERVER_GRPC_REACTOR_H_

#include <array>
#include <cstdint>
#include <utility>

#include "google/protobuf/arena.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "server/grpc/limits.h"
#include "server/grpc/open_call.h"
#include "server/grpc/relay.h"

namespace tensord::rpc {

// What gRPC wants from the handlers of the three kinds of stream.
using RawReader = grpc::ServerReadReactor<grpc::ByteBuffer>;
using RawWriter = grpc::ServerWriteReactor<grpc::ByteBuffer>;
using RawConversation =
    grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// Makes a reactor, which deletes itself when gRPC is done with it.
template <typename Derived, typename... Arguments>
Derived* Launch(Arguments&&... arguments) {
  auto* reactor = new Derived(std::forward<Arguments>(arguments)...);
  reactor->Open();
  return reactor;
}

// Holds a request and its reply. Small ones need no allocation.
class MessageArena {
 public:
  MessageArena()
      : arena_({.max_block_size = 256 << 10,
                .initial_block = first_block_.data(),
                .initial_block_size = first_block_.size()}) {}

  template <typename Message>
  Message& Make() {
    return *google::protobuf::Arena::Create<Message>(&arena_);
  }
  void Reset() { arena_.Reset(); }

 private:
  alignas(8) std::array<char, 4096> first_block_;
  google::protobuf::Arena arena_;
};

// Joins an OpenCall to one of gRPC's reactors.
template <typename Raw>
class Reactor : public Raw, public OpenCall {
 protected:
  Reactor(IncomingCall call, Kind kind) : OpenCall(std::move(call), kind) {}

 private:
  void Close(grpc::Status status) override { this->Finish(std::move(status)); }
  void OnCancel() final { Abandon(); }
  void OnDone() final { Dispose(); }
};

template <typename Request>
concept HasHandle = requires { Request::kHandleFieldNumber; };

// Adds the one request of a unary call or a download.
template <typename Request, typename Base>
class Requested : public Base {
 protected:
  Requested(IncomingCall call, OpenCall::Kind kind,
            const grpc::ByteBuffer& request)
      : Base(std::move(call), kind), unparsed_(request) {}

  // Called if the request parses. Its message took `bytes`.
  virtual void Run(int64_t bytes) = 0;

  MessageArena arena_;
  Request& request_ = arena_.Make<Request>();

 private:
  void Begin() final {
    const int64_t bytes = unparsed_.Length();
    Arrival arrival = this->call().Collect(unparsed_);
    if constexpr (HasHandle<Request>) {
      if (this->ForwardByHandle(arrival, {{Request::kHandleFieldNumber}}))
        return;
    }
    absl::StatusOr<CallGate::Pass> memory =
        this->call().Receive(arrival, request_);
    if (!memory.ok()) return this->End(std::move(memory).status());
    request_memory_ = *std::move(memory);
    Run(bytes);
  }

  grpc::ByteBuffer unparsed_;
  CallGate::Pass request_memory_;
};

// Adds a stream of messages from the client.
template <typename Base>
class Reading : public Base {
 protected:
  using Base::Base;

  // Leads to one of the two below, or to the end of the call.
  void Read() final {
    this->BeginRead([this] { this->StartRead(&incoming_); });
  }
  // Parse it with IncomingCall::Receive.
  virtual void OnMessage(Arrival& message) = 0;
  // The client has closed its side in good order.
  virtual void OnNoMoreMessages() = 0;

 private:
  void OnReadDone(bool ok) final {
    if (!this->FinishRead()) return;
    Relay* const relay = this->relay();
    if (ok) {
      arrival_ = this->call().Collect(incoming_);
      // Each request of a conversation may be for a different server.
      const bool relayed = relay && this->kind() == OpenCall::Kind::kUpload;
      return relayed ? relay->OnMessage(arrival_) : OnMessage(arrival_);
    }
    // A read fails in the same way at a proper end and at a broken one.
    if (this->call().context().IsCancelled()) {
      return this->End(Error(Reason::kCancelled, "the stream was cut off"));
    }
    relay ? relay->OnNoMoreMessages() : OnNoMoreMessages();
  }

  grpc::ByteBuffer incoming_;
  Arrival arrival_;
};

// Adds a stream of messages to the client.
template <typename Base>
class Writing : public Base {
 protected:
  using Base::Base;

  // Leads to OnWritten, or to the end of the call.
  void Write(const google::protobuf::Message& message) {
    PassOn(this->call().Send(message));
  }
  virtual void OnWritten() = 0;

 private:
  void PassOn(grpc::ByteBuffer reply) final {
    outgoing_.Swap(&reply);
    if (this->BeginWrite()) this->StartWrite(&outgoing_);
  }

  void OnWriteDone(bool ok) final {
    this->FinishWrite();
    outgoing_.Clear();
    Relay* const relay = this->relay();
    if (ok) return relay ? relay->OnWritten() : OnWritten();
    this->End(Error(Reason::kCancelled, "the stream was cut off"));
  }

  grpc::ByteBuffer outgoing_;
};

// One request and one reply. Override Run, and end it with Reply.
template <typename Request, typename Response>
class UnaryReactor
    : public Requested<Request, Reactor<grpc::ServerUnaryReactor>> {
 public:
  UnaryReactor(IncomingCall call, const grpc::ByteBuffer& request,
               grpc::ByteBuffer& response)
      : UnaryReactor::Requested(std::move(call), OpenCall::Kind::kUnary,
                                request),
        outgoing_(response) {}

 protected:
  // Neither message may be used afterwards.
  void Reply(const absl::Status& status) {
    if (status.ok()) return PassOn(this->call().Send(response_));
    // A reply that was refused is not charged for, and on a busy server gRPC
    // may not dispose of the call until hundreds more have been built.
    this->arena_.Reset();
    this->End(status);
  }

  Response& response_ = this->arena_.template Make<Response>();

 private:
  void PassOn(grpc::ByteBuffer reply) final {
    outgoing_.Swap(&reply);
    if (outgoing_.Length() > kUncountedMessageBytes) this->BeginReply();
    this->End(absl::OkStatus());
  }

  grpc::ByteBuffer& outgoing_;
};

// An upload. Override OnMessage and OnNoMoreMessages, and end with Reply or
// End.
class ReadReactor : public Reading<Reactor<RawReader>> {
 public:
  ReadReactor(IncomingCall call, grpc::ByteBuffer& response)
      : Reading(std::move(call), Kind::kUpload), outgoing_(response) {}

 protected:
  void Reply(const google::protobuf::Message& response) {
    PassOn(call().Send(response));
  }

 private:
  void Begin() override { Read(); }
  void PassOn(grpc::ByteBuffer reply) final {
    outgoing_.Swap(&reply);
    End(absl::OkStatus());
  }

  grpc::ByteBuffer& outgoing_;
};

// A download. Override Run and OnWritten, and end with WriteLast or End.
template <typename Request>
class WriteReactor : public Requested<Request, Writing<Reactor<RawWriter>>> {
 public:
  WriteReactor(IncomingCall call, const grpc::ByteBuffer& request)
      : WriteReactor::Requested(std::move(call), OpenCall::Kind::kDownload,
                                request) {}

 protected:
  // Sends a message together with the status OK.
  void WriteLast(const google::protobuf::Message& message) {
    last_ = this->call().Send(message);
    if (this->BeginWrite()) this->End(absl::OkStatus());
  }

 private:
  void Close(grpc::Status status) final {
    if (!status.ok() || !last_.Valid()) return this->Finish(std::move(status));
    this->StartWriteAndFinish(&last_, grpc::WriteOptions(), std::move(status));
  }

  grpc::ByteBuffer last_;
};

// Requests and their answers, in turn. It is idle whenever it reads.
class ConversationReactor : public Reading<Writing<Reactor<RawConversation>>> {
 public:
  explicit ConversationReactor(IncomingCall call)
      : Reading(std::move(call), Kind::kConversation) {}

 private:
  void Begin() final { Read(); }
  void OnNoMoreMessages() final { End(absl::OkStatus()); }
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_REACTOR_H_
