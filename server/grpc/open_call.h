// The calls that outlast their handler, and how the server ends one early: when
// its token is revoked, its client stalls, its unread replies crowd others out,
// or the server drains.

#ifndef TENSORD_SERVER_GRPC_OPEN_CALL_H_
#define TENSORD_SERVER_GRPC_OPEN_CALL_H_

#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "grpcpp/support/status.h"
#include "server/cluster/peek.h"
#include "server/grpc/incoming_call.h"

namespace tensord::rpc {

class Relay;

// The part of a reactor that is the same for every kind of RPC; reactor.h has
// the rest. A call does one thing at a time: it reads, works or writes. It may
// go on to the next, or end, on any thread, and may be gone from then on.
class OpenCall {
 public:
  enum class Kind { kUnary, kUpload, kDownload, kConversation };

  virtual ~OpenCall();

  // Begins the call, or refuses it. The handler calls it once.
  void Open();

 protected:
  OpenCall(IncomingCall call, Kind kind);

  const IncomingCall& call() const { return call_; }
  const Backend& backend() const { return call_.backend(); }
  const auth::Caller& caller() const { return call_.caller(); }
  Kind kind() const { return kind_; }

  virtual void Begin() = 0;
  // Asks the work under way to give up and call End with CANCELLED. It comes
  // from any thread, at any time after Begin, and perhaps more than once.
  virtual void Stop() {}
  void End(absl::Status status);

  // If the handle at one of `paths` is another server's, hands `request` to a
  // relay and returns true. The relay then takes the call to its end, or in a
  // conversation, to its next request.
  bool ForwardByHandle(Arrival& request,
                       std::initializer_list<cluster::FieldPath> paths);
  // The same for a request that has been parsed, if there is a destination.
  bool Forward(std::optional<Destination> destination,
               const google::protobuf::Message& request);

  // The rest is for reactor.h.
  Relay* relay() const { return relay_.get(); }
  virtual void Read() {}
  // Sends another server's message. One that is the call's only reply ends it.
  virtual void PassOn(grpc::ByteBuffer reply) = 0;
  virtual void Close(grpc::Status status) = 0;
  // If the call has been interrupted, these two end it instead. The first write
  // after a read still goes ahead, since it may tell of a commit.
  void BeginRead(absl::FunctionRef<void()> start);
  bool BeginWrite();
  // The write of a unary call, which likewise no interruption replaces.
  void BeginReply();
  // Returns whether the call is still to go on.
  bool FinishRead();
  void FinishWrite();
  // Stops a call that gRPC has cancelled.
  void Abandon();
  // Deletes the call, once gRPC is done with it.
  void Dispose();

 private:
  friend class OpenCalls;
  friend class Relay;

  void SetRelay(std::optional<Destination> destination);
  // Stops the work under way, here or at another server.
  void Halt();
  // Ends the call with `status` in place of its present or next read.
  void StopReading(const absl::Status& status);

  void Review(absl::Time now, absl::Duration stall_timeout, bool draining);
  // Whether its client has kept a reply waiting for some time.
  bool IsUnread(absl::Time now);
  void Interrupt(const absl::Status& reason);
  // Lets go of the mutex, and sends the status.
  void Conclude(absl::Status status) ABSL_UNLOCK_FUNCTION(mutex_);

  const IncomingCall call_;
  const Kind kind_;
  CallGate::Pass stream_pass_;
  // The transport charges for a call only while its stream is open.
  transport::Overhead::Hold abandoned_memory_;
  bool listed_ = false;

  absl::Mutex mutex_;
  // Present while a read, or a write, is outstanding.
  std::optional<absl::Time> reading_since_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Time> writing_since_ ABSL_GUARDED_BY(mutex_);
  bool has_read_ ABSL_GUARDED_BY(mutex_) = false;
  bool owes_answer_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status interruption_ ABSL_GUARDED_BY(mutex_);
  absl::Time interrupted_at_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteFuture();
  absl::Status end_of_reading_ ABSL_GUARDED_BY(mutex_);
  bool halted_ ABSL_GUARDED_BY(mutex_) = false;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  // The thread that carries the call on changes it under the mutex, and so may
  // read it without.
  std::unique_ptr<Relay> relay_;
};

// Thread-safe.
class OpenCalls {
 public:
  // `stall_timeout` is the longest that an upload may wait for a message, and
  // any call for its client to take one.
  explicit OpenCalls(absl::Duration stall_timeout)
      : stall_timeout_(stall_timeout) {}

  absl::Duration stall_timeout() const { return stall_timeout_; }

  // Ends the calls whose token is revoked and those that have stalled. If
  // memory for messages is short, it ends the calls whose client is not
  // reading, and if `draining`, the streams that have no request under way and
  // the waits at other servers. Call it about once a second.
  void Review(bool draining);

  void InterruptAll(const absl::Status& reason);

  // Returns whether every call ended within `timeout`.
  bool AwaitNone(absl::Duration timeout);

 private:
  friend class OpenCall;

  bool None() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return calls_.empty();
  }

  void EvictUnread(absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const absl::Duration stall_timeout_;
  // Taken before any call's mutex. While it is held, no listed call is deleted.
  absl::Mutex mutex_;
  absl::flat_hash_set<OpenCall*> calls_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_OPEN_CALL_H_
