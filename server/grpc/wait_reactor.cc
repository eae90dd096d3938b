// GetTensorInfo, which can wait for its tensor.

#include <optional>
#include <utility>

#include "server/grpc/messages.h"
#include "server/grpc/reactors.h"

namespace tensord::rpc {
namespace {

class WaitReactor final
    : public UnaryReactor<v1::GetTensorInfoRequest, v1::GetTensorInfoResponse> {
 public:
  using UnaryReactor::UnaryReactor;

 private:
  void Run(int64_t) override {
    absl::StatusOr<Admission> admission =
        backend().Admit(caller(), request_.handle());
    if (!admission.ok()) return Reply(admission.status());
    if (!request_.wait()) {
      return Describe(admission->handle().Describe(request_.name()));
    }
    waiting_.emplace(*std::move(admission));
    wait_ = waiting_->handle().Wait(
        request_.name(), request_.newer_than(),
        [this](const absl::StatusOr<sessions::TensorInfo>& info) {
          Describe(info);
        });
  }

  void Describe(const absl::StatusOr<sessions::TensorInfo>& info) {
    if (info.ok()) WriteInfo(*info, *response_.mutable_tensor());
    Reply(info.status());
  }

  void Stop() override {
    if (!waiting_) return;
    waiting_->handle().EndWait(
        wait_, Error(Reason::kCancelled, "the wait was cancelled"));
  }

  std::optional<Admission> waiting_;
  sessions::Handle::WaitId wait_ = 0;
};

}  // namespace

grpc::ServerUnaryReactor* StartGetTensorInfo(IncomingCall call,
                                             const grpc::ByteBuffer& request,
                                             grpc::ByteBuffer& response) {
  return Launch<WaitReactor>(std::move(call), request, response);
}

}  // namespace tensord::rpc
