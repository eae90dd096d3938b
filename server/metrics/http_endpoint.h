// Plain HTTP for probes and scrapers: /healthz, /readyz and /metrics.

#ifndef TENSORD_SERVER_METRICS_HTTP_ENDPOINT_H_
#define TENSORD_SERVER_METRICS_HTTP_ENDPOINT_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/host/address.h"

namespace tensord::metrics {

// It has threads of its own, so it answers however busy the server is.
class HttpEndpoint {
 public:
  // These run on the endpoint's threads, and never after its destructor.
  struct Sources {
    std::function<bool()> ready;
    std::function<std::string()> metrics;
  };

  // `address` is a host and a port.
  static absl::StatusOr<std::unique_ptr<HttpEndpoint>> Start(
      host::Address address, Sources sources);
  ~HttpEndpoint();

  // With the port that the system chose, where it was 0.
  const host::Address& address() const { return address_; }

 private:
  struct State;

  HttpEndpoint(host::Address address, std::shared_ptr<State> state);

  const host::Address address_;
  const std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace tensord::metrics

#endif  // TENSORD_SERVER_METRICS_HTTP_ENDPOINT_H_
