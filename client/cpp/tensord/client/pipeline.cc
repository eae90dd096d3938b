#include "tensord/client/pipeline.h"

#include <utility>

#include "absl/strings/cord.h"
#include "tensord/client/internal/connection.h"

namespace tensord::client {

v1::Precondition Precondition::ToProto() const {
  v1::Precondition message;
  message.set_name(name);
  message.set_version(version);
  return message;
}

v1::ExecuteRequest MakeRequest(const Program& program,
                               const ExecuteOptions& options) {
  v1::ExecuteRequest request;
  *request.mutable_program() = program.proto();
  for (const Precondition& precondition : options.preconditions)
    *request.add_preconditions() = precondition.ToProto();
  request.set_request_id(options.request_id);
  request.mutable_release()->Assign(options.release.begin(),
                                    options.release.end());
  request.set_check_only(options.check_only);
  request.set_explain(options.explain);
  for (const auto& [name, definition] : options.define) {
    v1::NamedDefinition& named = *request.add_define();
    named.set_name(name);
    *named.mutable_definition() = definition;
  }
  request.mutable_delete_programs()->Assign(options.delete_programs.begin(),
                                            options.delete_programs.end());
  return request;
}

class Pipeline::Stream {
 public:
  explicit Stream(const internal::Attempt& attempt)
      : handle_(attempt.handle),
        call_(attempt.Prepare(context_).ExecuteStream(&context_)) {}

  ~Stream() { Abandon().IgnoreError(); }

  void Send(v1::ExecuteStreamRequest& message) {
    if (message.has_call()) message.mutable_call()->set_handle(handle_);
    if (message.has_request()) message.mutable_request()->set_handle(handle_);
    call_->Write(message);
  }

  absl::StatusOr<v1::ExecuteResponse> Receive() {
    ABSL_ASSIGN_OR_RETURN(v1::ExecuteStreamResponse first, Read());
    if (first.has_error()) return internal::ToStatus(first.error());
    if (!first.has_response()) return Abandon();
    v1::ExecuteResponse response = std::move(*first.mutable_response());
    for (v1::Result& result : *response.mutable_results()) {
      if (result.streamed_bytes() <= 0) continue;
      std::string& data = *result.mutable_tensor()->mutable_data();
      data.reserve(result.streamed_bytes());
      while (data.size() < result.streamed_bytes()) {
        ABSL_ASSIGN_OR_RETURN(const v1::ExecuteStreamResponse next, Read());
        if (!next.has_data()) return Abandon();
        absl::AppendCordToString(next.data(), &data);
      }
      result.clear_streamed_bytes();
    }
    return response;
  }

 private:
  absl::StatusOr<v1::ExecuteStreamResponse> Read() {
    if (ended_.ok()) {
      v1::ExecuteStreamResponse message;
      if (call_->Read(&message)) return message;
      ended_ = internal::ToStatus(call_->Finish());
      ended_.Update(absl::UnavailableError("the server ended the stream"));
    }
    return ended_;
  }

  // Ends the call, and returns the error for a reply that breaks the protocol.
  absl::Status Abandon() {
    if (ended_.ok()) context_.TryCancel();
    while (Read().ok()) {
    }
    ended_ = absl::InternalError("the server's replies are out of order");
    return ended_;
  }

  const std::string handle_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::ExecuteStreamRequest,
                                           v1::ExecuteStreamResponse>>
      call_;
  absl::Status ended_;  // OK while the call lasts. Only the receiver uses it.
};

Pipeline::Pipeline(const internal::Attempt& attempt)
    : stream_(std::make_unique<Stream>(attempt)) {}

Pipeline::Pipeline(Pipeline&&) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&&) noexcept = default;
Pipeline::~Pipeline() = default;

void Pipeline::Send(const Program& program, const ExecuteOptions& options) {
  Send(MakeRequest(program, options));
}

void Pipeline::Send(v1::ExecuteRequest request) {
  v1::ExecuteStreamRequest message;
  *message.mutable_request() = std::move(request);
  stream_->Send(message);
}

void Pipeline::Send(v1::CallProgramRequest call) {
  v1::ExecuteStreamRequest message;
  *message.mutable_call() = std::move(call);
  stream_->Send(message);
}

absl::StatusOr<v1::ExecuteResponse> Pipeline::Receive() {
  return stream_->Receive();
}

}  // namespace tensord::client
