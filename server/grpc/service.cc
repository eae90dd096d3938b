#include "server/grpc/service.h"

#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "core/runtime/cancellation.h"
#include "server/grpc/backup.h"
#include "server/grpc/cluster_calls.h"
#include "server/grpc/lookups.h"
#include "server/grpc/messages.h"
#include "server/grpc/programs.h"
#include "server/grpc/reactors.h"
#include "server/grpc/refusal.h"
#include "server/grpc/session_listing.h"

namespace tensord::rpc {
namespace {

using CallContext = grpc::CallbackServerContext;
using grpc::ByteBuffer;

// A call that an overload of Answer serves: on the thread that received it, or
// on a blocking one if an overload of MayBlock says so.
template <typename Request, typename Response>
class AnswerReactor final : public UnaryReactor<Request, Response> {
 public:
  using UnaryReactor<Request, Response>::UnaryReactor;

 private:
  static constexpr bool kLists =
      std::is_same_v<Request, v1::ListSessionsRequest>;

  void Run(int64_t) override {
    const bool asks_others = kLists && this->call().is_for_cluster();
    if (!asks_others && !MayBlock(this->request_)) return Respond();
    // With an owner of its own, each request may have any of the threads.
    absl::StatusOr<scheduler::WorkQueue::Ticket> ticket =
        this->backend().blocking.Admit(this, this->caller().tenant);
    if (!ticket.ok()) return this->Reply(ticket.status());
    ticket_.emplace(*std::move(ticket));
    ticket_->Submit([this] {
      const absl::Status status = cancellation_.Check();
      if (status.ok()) return Respond();
      this->Reply(status);
    });
  }

  void Respond() {
    const IncomingCall& call = this->call();
    const Request& request = this->request_;
    if constexpr (!HasHandle<Request>) {
      if (this->Forward(AddresseeOf(call, request), request)) return;
    }
    absl::Status status;
    if constexpr (kLists) {
      status = ListSessions(call, request, this->response_);
    } else {
      status = Answer(call.backend(), call.caller(), request, this->response_);
    }
    if (this->Forward(call.OwnerIn(status), request)) return;
    this->Reply(status.ok() ? HoldReply() : status);
  }

  // Only a lookup has a large answer, so a refusal hides no change.
  absl::Status HoldReply() {
    int64_t bytes = this->response_.ByteSizeLong();
    // The message stays beside its serialised form.
    if (bytes > kUncountedMessageBytes)
      bytes += this->response_.SpaceUsedLong();
    ABSL_ASSIGN_OR_RETURN(reply_memory_, this->backend().gate.HoldReply(
                                             this->caller().tenant, bytes));
    return absl::OkStatus();
  }

  void Stop() override { cancellation_.Cancel(); }

  std::optional<scheduler::WorkQueue::Ticket> ticket_;
  CallGate::Pass reply_memory_;
  Cancellation cancellation_;
};

class Service final : public RawService {
 public:
  explicit Service(const Backend& backend) : backend_(backend) {}

#define TENSORD_UNARY(Method, start)                                         \
  grpc::ServerUnaryReactor* Method(                                          \
      CallContext* context, const ByteBuffer* request, ByteBuffer* response) \
      override {                                                             \
    return Serve<grpc::ServerUnaryReactor>(*context, #Method, (start),       \
                                           *request, *response);             \
  }
#define TENSORD_ANSWER(Method)                                          \
  TENSORD_UNARY(                                                        \
      Method,                                                           \
      (Launch<AnswerReactor<v1::Method##Request, v1::Method##Response>, \
              IncomingCall, const ByteBuffer&, ByteBuffer&>))
  TENSORD_ANSWER(GetServerInfo)
  TENSORD_ANSWER(OpenSession)
  TENSORD_ANSWER(GetSession)
  TENSORD_ANSWER(CloseSession)
  TENSORD_ANSWER(ListSessions)
  TENSORD_ANSWER(DeleteSession)
  TENSORD_ANSWER(ListTensors)
  TENSORD_ANSWER(GetProgramInfo)
  TENSORD_ANSWER(ListPrograms)
  TENSORD_ANSWER(ListServers)
  TENSORD_ANSWER(SettleSession)
  TENSORD_ANSWER(ReleaseServer)
  TENSORD_UNARY(GetTensorInfo, StartGetTensorInfo)
  TENSORD_UNARY(Execute, StartExecute)
  TENSORD_UNARY(DefineProgram, StartDefineProgram)
  TENSORD_UNARY(DeleteProgram, StartDeleteProgram)
  TENSORD_UNARY(CallProgram, StartCallProgram)
#undef TENSORD_ANSWER
#undef TENSORD_UNARY

  RawReader* Upload(CallContext* context, ByteBuffer* response) override {
    return Serve<RawReader>(*context, "Upload", StartUpload, *response);
  }

  RawWriter* Download(CallContext* context,
                      const ByteBuffer* request) override {
    return Serve<RawWriter>(*context, "Download", StartDownload, *request);
  }

  RawConversation* ExecuteStream(CallContext* context) override {
    return Serve<RawConversation>(*context, "ExecuteStream",
                                  StartExecuteStream);
  }

  RawWriter* DumpSession(CallContext* context,
                         const ByteBuffer* request) override {
    return Serve<RawWriter>(*context, "DumpSession", StartDump, *request);
  }

  RawReader* RestoreSession(CallContext* context,
                            ByteBuffer* response) override {
    return Serve<RawReader>(*context, "RestoreSession", StartRestore,
                            *response);
  }

 private:
  // Every call comes through here.
  template <typename Raw, typename Start, typename... Arguments>
  Raw* Serve(CallContext& context, std::string_view method, Start start,
             Arguments&... arguments) {
    absl::StatusOr<IncomingCall> call =
        IncomingCall::Authenticate(backend_, context, method);
    if (!call.ok()) return new Refusal<Raw>(call.status());
    return start(*std::move(call), arguments...);
  }

  const Backend& backend_;
};

}  // namespace

std::unique_ptr<RawService> MakeService(const Backend& backend) {
  return std::make_unique<Service>(backend);
}

}  // namespace tensord::rpc
