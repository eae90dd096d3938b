// The gRPC server: TensorService, and health and reflection, which need no
// token.

#ifndef TENSORD_SERVER_GRPC_SERVER_H_
#define TENSORD_SERVER_GRPC_SERVER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/auth/certificates.h"
#include "server/grpc/backend.h"
#include "server/host/address.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace tensord::transport {
class Transport;
}  // namespace tensord::transport

namespace tensord::rpc {

class HealthService;

class Server {
 public:
  // The names of TensorService's RPCs.
  static std::vector<std::string> MethodNames();

  // `certificates` is null for plain text. It and `backend` must outlive the
  // server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(
      const Backend& backend, const std::vector<host::Address>& addresses,
      const auth::Certificates* certificates);

  // Cancels the calls that remain, and waits for them to end.
  ~Server();

  // With the port that the system chose, where it was 0.
  const std::vector<host::Address>& addresses() const { return addresses_; }

  // Reports NOT_SERVING, and fails waits and new requests with DRAINING. The
  // backend's open calls tell when the requests under way have ended.
  void Drain();

 private:
  explicit Server(const Backend& backend);

  const Backend& backend_;
  std::vector<host::Address> addresses_;
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<HealthService> health_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<transport::Transport> transport_;
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_SERVER_H_
