#include "tests/fuzz/server/direct_call.h"

#include <optional>
#include <utility>

#include "absl/log/check.h"
#include "absl/log/log.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "server/grpc/reactor.h"
#include "tensord/client/internal/connection.h"

// The friend that gRPC gives its contexts, for a test to define.
class grpc::testing::InteropServerContextInspector {
 public:
  static void SetDeadline(ServerContextBase& context, absl::Time deadline) {
    Timepoint2Timespec(absl::ToChronoTime(deadline), &context.deadline_);
  }
  static void MarkCancelled(ServerContextBase& context) {
    context.marked_cancelled_ = true;
  }
};

namespace tensord::fuzz {
namespace {

using grpc::ByteBuffer;
using Inspector = grpc::testing::InteropServerContextInspector;
using Messages = DirectCall::Messages;

ByteBuffer BufferOf(const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {&slice, 1};
}

std::string BytesOf(const ByteBuffer& buffer) {
  grpc::Slice slice;
  CHECK(buffer.DumpToSingleSlice(&slice).ok());
  return {slice.begin(), slice.end()};
}

// `Stream` is what gRPC binds to a `Reactor`, to be told what that wants.
template <typename Stream, typename Reactor>
class Call final : public DirectCall, private Stream {
 public:
  template <typename Handler>
  Call(Handler handler, Messages requests, absl::Duration timeout)
      : requests_(std::move(requests)), deadline_(absl::Now() + timeout) {
    Inspector::SetDeadline(context_, deadline_);
    if constexpr (!kReads) request_ = BufferOf(requests_.at(0));
    if constexpr (kReads && kWrites) {
      reactor_ = handler(&context_);
    } else if constexpr (kReads) {
      reactor_ = handler(&context_, &response_);
    } else if constexpr (kWrites) {
      reactor_ = handler(&context_, &request_);
    } else {
      reactor_ = handler(&context_, &request_, &response_);
    }
    this->BindReactor(reactor_);
  }

  void Cancel() final {
    CHECK(!std::exchange(cancelled_, true)) << "a cancelled call does not end";
    deadline_ = absl::Now() + kPatience;
    Inspector::MarkCancelled(context_);
    reactor_->OnCancel();
  }

  absl::StatusOr<Messages> Finish() final {
    Messages replies;
    Wants wants;
    while (!wants.status) {
      wants = AwaitWants();
      if (!wants.status && absl::Now() >= deadline_) Cancel();
      if constexpr (kWrites) {
        if (wants.write != nullptr) replies.push_back(BytesOf(*wants.write));
        if (wants.write != nullptr && !wants.is_last_write) {
          reactor_->OnWriteDone(!cancelled_);
        }
      }
      if constexpr (kReads) {
        if (wants.read != nullptr) reactor_->OnReadDone(Supply(*wants.read));
      }
    }
    if (!kWrites && wants.status->ok()) replies.push_back(BytesOf(response_));
    reactor_->OnDone();
    ABSL_RETURN_IF_ERROR(client::internal::ToStatus(*wants.status));
    return replies;
  }

 private:
  static constexpr bool kReads =
      requires(Reactor& reactor) { reactor.OnReadDone(true); };
  static constexpr bool kWrites =
      requires(Reactor& reactor) { reactor.OnWriteDone(true); };

  struct Wants {
    bool Any() const { return read != nullptr || write != nullptr || status; }

    ByteBuffer* read = nullptr;
    const ByteBuffer* write = nullptr;
    bool is_last_write = false;
    std::optional<grpc::Status> status;
  };

  // Nothing at the deadline.
  Wants AwaitWants() {
    const absl::MutexLock lock(mutex_);
    mutex_.AwaitWithDeadline(absl::Condition(&wants_, &Wants::Any), deadline_);
    return std::exchange(wants_, {});
  }

  bool Supply(ByteBuffer& buffer) {
    if (cancelled_ || sent_ == requests_.size()) return false;
    buffer = BufferOf(requests_[sent_++]);
    return true;
  }

  // Any thread calls these. Each kind of stream has only some of them.
  // NOLINTBEGIN(modernize-use-override)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Winconsistent-missing-override"
  void Read(ByteBuffer* buffer) {
    const absl::MutexLock lock(mutex_);
    wants_.read = buffer;
  }
  void Write(const ByteBuffer* buffer, grpc::WriteOptions) {
    const absl::MutexLock lock(mutex_);
    wants_.write = buffer;
  }
  void WriteAndFinish(const ByteBuffer* buffer, grpc::WriteOptions,
                      grpc::Status status) {
    const absl::MutexLock lock(mutex_);
    wants_.write = buffer;
    wants_.is_last_write = true;
    wants_.status = std::move(status);
  }
#pragma clang diagnostic pop
  // NOLINTEND(modernize-use-override)
  void Finish(grpc::Status status) final {
    const absl::MutexLock lock(mutex_);
    wants_.status = std::move(status);
  }
  void SendInitialMetadata() final {}

  // Only gRPC's own handlers call these.
  Reactor* reactor() final { return reactor_; }
  grpc_call* call() final { return nullptr; }
  void CallOnDone() final {}

  const Messages requests_;
  size_t sent_ = 0;
  absl::Time deadline_;
  bool cancelled_ = false;
  grpc::CallbackServerContext context_;
  ByteBuffer request_;
  ByteBuffer response_;
  Reactor* reactor_ = nullptr;

  absl::Mutex mutex_;
  Wants wants_;
};

using Unary = Call<grpc::ServerCallbackUnary, grpc::ServerUnaryReactor>;
using Sending = Call<grpc::ServerCallbackReader<ByteBuffer>, rpc::RawReader>;
using Receiving = Call<grpc::ServerCallbackWriter<ByteBuffer>, rpc::RawWriter>;
using Conversation =
    Call<grpc::ServerCallbackReaderWriter<ByteBuffer, ByteBuffer>,
         rpc::RawConversation>;

}  // namespace

std::unique_ptr<DirectCall> DirectCall::Start(rpc::RawService& service,
                                              std::string_view method,
                                              Messages requests,
                                              absl::Duration timeout) {
#define TENSORD_METHOD(Kind, Method)                                      \
  if (method == #Method) {                                                \
    return std::make_unique<Kind>(                                        \
        [&](auto*... arguments) { return service.Method(arguments...); }, \
        std::move(requests), timeout);                                    \
  }
  TENSORD_METHOD(Unary, GetServerInfo)
  TENSORD_METHOD(Unary, OpenSession)
  TENSORD_METHOD(Unary, GetSession)
  TENSORD_METHOD(Unary, CloseSession)
  TENSORD_METHOD(Unary, ListSessions)
  TENSORD_METHOD(Unary, DeleteSession)
  TENSORD_METHOD(Sending, Upload)
  TENSORD_METHOD(Receiving, Download)
  TENSORD_METHOD(Unary, GetTensorInfo)
  TENSORD_METHOD(Unary, ListTensors)
  TENSORD_METHOD(Unary, Execute)
  TENSORD_METHOD(Conversation, ExecuteStream)
  TENSORD_METHOD(Unary, DefineProgram)
  TENSORD_METHOD(Unary, GetProgramInfo)
  TENSORD_METHOD(Unary, ListPrograms)
  TENSORD_METHOD(Unary, CallProgram)
  TENSORD_METHOD(Unary, DeleteProgram)
  TENSORD_METHOD(Receiving, DumpSession)
  TENSORD_METHOD(Sending, RestoreSession)
  TENSORD_METHOD(Unary, ListServers)
  TENSORD_METHOD(Unary, SettleSession)
  TENSORD_METHOD(Unary, ReleaseServer)
#undef TENSORD_METHOD
  LOG(FATAL) << method << " needs a line above";
}

}  // namespace tensord::fuzz
