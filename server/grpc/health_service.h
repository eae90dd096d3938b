// gRPC's standard health service. The one that comes with gRPC copies a request
// of any length before it looks at it, outside of every budget.

#ifndef TENSORD_SERVER_GRPC_HEALTH_SERVICE_H_
#define TENSORD_SERVER_GRPC_HEALTH_SERVICE_H_

#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "health.grpc.pb.h"
#include "server/grpc/backend.h"

namespace tensord::rpc {

// Thread-safe.
class HealthService final : public grpc::health::v1::Health::CallbackService {
 public:
  // It answers for `service`, and for the empty name.
  HealthService(const Backend& backend, std::string service)
      : backend_(backend), service_(std::move(service)) {}

  void StopServing();

 private:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;
  class Watcher;

  grpc::ServerUnaryReactor* Check(grpc::CallbackServerContext* context,
                                  const Request* request,
                                  Response* response) override;
  grpc::ServerWriteReactor<Response>* Watch(grpc::CallbackServerContext*,
                                            const Request* request) override;

  bool Knows(const Request& request) const {
    return request.service().empty() || request.service() == service_;
  }

  const Backend& backend_;
  const std::string service_;
  absl::Mutex mutex_;  // It also guards the watchers.
  Response::ServingStatus status_ ABSL_GUARDED_BY(mutex_) = Response::SERVING;
  absl::flat_hash_set<Watcher*> watchers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_HEALTH_SERVICE_H_
