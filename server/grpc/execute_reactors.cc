// Execute, ExecuteStream, and the calls that stand for an Execute.

#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "server/grpc/execution.h"
#include "server/grpc/messages.h"
#include "server/grpc/program_call.h"
#include "server/grpc/reactors.h"

namespace tensord::rpc {
namespace {

// One request and one reply, through a job.
template <typename Request, typename Response>
class JobReactor : public UnaryReactor<Request, Response> {
 public:
  using UnaryReactor<Request, Response>::UnaryReactor;

 protected:
  Job job_{this->backend(), this->caller(), this->call().deadline()};

 private:
  void Stop() override { job_.Cancel(); }
};

class ExecuteReactor final
    : public JobReactor<v1::ExecuteRequest, v1::ExecuteResponse> {
 public:
  using JobReactor::JobReactor;

 private:
  void Run(int64_t bytes) override {
    execution_.Start(bytes,
                     [this](const absl::Status& status) { Reply(status); });
  }

  Execution execution_{job_, request_, response_};
};

class CallReactor final
    : public JobReactor<v1::CallProgramRequest, v1::CallProgramResponse> {
 public:
  using JobReactor::JobReactor;

 private:
  void Run(int64_t bytes) override {
    execution_.set_call(&program_call_.emplace(request_, translated_));
    execution_.Start(bytes,
                     [this](const absl::Status& status) { Reply(status); });
  }

  v1::ExecuteRequest& translated_ = arena_.Make<v1::ExecuteRequest>();
  std::optional<ProgramCall> program_call_;
  Execution execution_{job_, translated_, *response_.mutable_response()};
};

// DefineProgram or DeleteProgram, as an Execute that does nothing else.
template <typename Request, typename Response>
class ProgramChangeReactor final : public JobReactor<Request, Response> {
 public:
  using JobReactor<Request, Response>::JobReactor;

 private:
  static constexpr bool kDefines =
      std::is_same_v<Request, v1::DefineProgramRequest>;

  void Run(int64_t bytes) override {
    Request& request = this->request_;
    translated_.set_handle(request.handle());
    if constexpr (kDefines) {
      v1::NamedDefinition& named = *translated_.add_define();
      named.set_name(request.name());
      named.mutable_definition()->Swap(request.mutable_definition());
    } else {
      translated_.add_delete_programs(request.name());
    }
    execution_.Start(bytes, [this](const absl::Status& status) {
      if constexpr (kDefines) {
        if (status.ok()) {
          this->response_.mutable_program()->Swap(executed_.mutable_defined(0));
        }
      }
      this->Reply(status);
    });
  }

  v1::ExecuteRequest& translated_ =
      this->arena_.template Make<v1::ExecuteRequest>();
  v1::ExecuteResponse& executed_ =
      this->arena_.template Make<v1::ExecuteResponse>();
  Execution execution_{this->job_, translated_, executed_};
};

// Reads a request, runs it, writes its reply and its chunks, and only then
// reads the next. Requests sent ahead wait in the transport, under flow
// control.
class ExecuteStreamReactor final : public ConversationReactor {
 public:
  using ConversationReactor::ConversationReactor;

 private:
  void OnMessage(Arrival& message) override {
    constexpr int kInCall[] = {v1::ExecuteStreamRequest::kCallFieldNumber,
                               v1::CallProgramRequest::kHandleFieldNumber};
    constexpr int kInRequest[] = {v1::ExecuteStreamRequest::kRequestFieldNumber,
                                  v1::ExecuteRequest::kHandleFieldNumber};
    if (ForwardByHandle(message, {kInCall, kInRequest})) return;
    const int64_t bytes = message.bytes.Length();
    auto& request = arena_.Make<v1::ExecuteStreamRequest>();
    auto& reply = arena_.Make<v1::ExecuteStreamResponse>();
    const auto answer = [this, &reply, began = sessions::SteadyNow()](
                            const absl::Status& status) {
      // Only the whole stream is ever cancelled, or has a deadline.
      if (absl::IsCancelled(status) || absl::IsDeadlineExceeded(status))
        return End(status);
      call().Record(status, began);
      if (status.ok()) return Write(reply);
      // The client may never take the error, so the request must not wait for
      // it.
      v1::ExecuteStreamResponse failure;
      WriteError(status, *failure.mutable_error());
      Forget();
      Write(failure);
    };
    absl::StatusOr<CallGate::Pass> memory = call().Receive(message, request);
    if (!memory.ok()) return answer(memory.status());
    request_memory_ = *std::move(memory);
    if (request.has_request() && request.has_call()) {
      return answer(Error(Reason::kInvalidArgument,
                          "a message has a request or a call, not both"));
    }
    v1::ExecuteRequest& execute = *request.mutable_request();
    execution_.emplace(job_, execute, *reply.mutable_response(), &streamed_);
    if (request.has_call()) {
      execution_->set_call(
          &program_call_.emplace(*request.mutable_call(), execute));
    }
    execution_->Start(bytes, answer);
  }

  void OnWritten() override {
    if (sending_ < streamed_.size()) {
      absl::StatusOr<absl::Cord> data = streamed_[sending_].Next();
      if (!data.ok()) return End(data.status());
      v1::ExecuteStreamResponse chunk;
      chunk.set_data(*std::move(data));
      if (streamed_[sending_].done()) ++sending_;
      return Write(chunk);
    }
    Forget();
    Read();
  }

  void Forget() {
    job_.Idle();
    execution_.reset();
    program_call_.reset();
    streamed_.clear();
    sending_ = 0;
    arena_.Reset();
    request_memory_.reset();
  }

  void Stop() override { job_.Cancel(); }

  Job job_{backend(), caller(), call().deadline()};
  MessageArena arena_;
  CallGate::Pass request_memory_;
  std::optional<ProgramCall> program_call_;
  std::optional<Execution> execution_;
  std::vector<Chunker> streamed_;
  size_t sending_ = 0;
};

}  // namespace

grpc::ServerUnaryReactor* StartExecute(IncomingCall call,
                                       const grpc::ByteBuffer& request,
                                       grpc::ByteBuffer& response) {
  return Launch<ExecuteReactor>(std::move(call), request, response);
}

grpc::ServerUnaryReactor* StartCallProgram(IncomingCall call,
                                           const grpc::ByteBuffer& request,
                                           grpc::ByteBuffer& response) {
  return Launch<CallReactor>(std::move(call), request, response);
}

grpc::ServerUnaryReactor* StartDefineProgram(IncomingCall call,
                                             const grpc::ByteBuffer& request,
                                             grpc::ByteBuffer& response) {
  return Launch<ProgramChangeReactor<v1::DefineProgramRequest,
                                     v1::DefineProgramResponse>>(
      std::move(call), request, response);
}

grpc::ServerUnaryReactor* StartDeleteProgram(IncomingCall call,
                                             const grpc::ByteBuffer& request,
                                             grpc::ByteBuffer& response) {
  return Launch<ProgramChangeReactor<v1::DeleteProgramRequest,
                                     v1::DeleteProgramResponse>>(
      std::move(call), request, response);
}

RawConversation* StartExecuteStream(IncomingCall call) {
  return Launch<ExecuteStreamReactor>(std::move(call));
}

}  // namespace tensord::rpc
