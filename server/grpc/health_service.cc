#include "server/grpc/health_service.h"

#include "server/grpc/refusal.h"
#include "server/transport/intake.h"

namespace tensord::rpc {

class HealthService::Watcher final : public grpc::ServerWriteReactor<Response> {
 public:
  Watcher(HealthService& health, bool known) : health_(health), known_(known) {
    const absl::MutexLock lock(health_.mutex_);
    health_.watchers_.insert(this);
    Update();
  }

  // Sends any news, or ends the call, unless it is busy.
  void Update() {
    health_.mutex_.AssertHeld();
    const auto status = known_ ? health_.status_ : Response::SERVICE_UNKNOWN;
    if (busy_ || (!cancelled_ && status == sent_.status())) return;
    busy_ = true;
    if (cancelled_) return Finish(grpc::Status::CANCELLED);
    sent_.set_status(status);
    StartWrite(&sent_);
  }

 private:
  void OnWriteDone(bool ok) override {
    const absl::MutexLock lock(health_.mutex_);
    busy_ = false;
    cancelled_ |= !ok;
    Update();
  }

  void OnCancel() override {
    const absl::MutexLock lock(health_.mutex_);
    cancelled_ = true;
    Update();
  }

  void OnDone() override {
    {
      const absl::MutexLock lock(health_.mutex_);
      health_.watchers_.erase(this);
    }
    delete this;
  }

  HealthService& health_;
  const bool known_;
  Response sent_;
  bool busy_ = false;  // With a write, or for good with the call's end.
  bool cancelled_ = false;
};

void HealthService::StopServing() {
  const absl::MutexLock lock(mutex_);
  status_ = Response::NOT_SERVING;
  for (Watcher* watcher : watchers_) watcher->Update();
}

grpc::ServerUnaryReactor* HealthService::Check(
    grpc::CallbackServerContext* context, const Request* request,
    Response* response) {
  {
    const absl::MutexLock lock(mutex_);
    response->set_status(status_);
  }
  grpc::ServerUnaryReactor* const reactor = context->DefaultReactor();
  reactor->Finish(Knows(*request) ? grpc::Status::OK
                                  : grpc::Status(grpc::NOT_FOUND,
                                                 "there is no such service"));
  return reactor;
}

grpc::ServerWriteReactor<HealthService::Response>* HealthService::Watch(
    grpc::CallbackServerContext*, const Request* request) {
  // A watch needs no token and never ends, so it gets only what is to spare.
  if (backend_.gate.overhead().WouldCrowdTensors(transport::kCallBytes)) {
    backend_.metrics.CountRefusal("process_memory_limit", "a health watch");
    return new Refusal<grpc::ServerWriteReactor<Response>>(
        backend_.gate.ProcessIsFull());
  }
  return new Watcher(*this, Knows(*request));
}

}  // namespace tensord::rpc
