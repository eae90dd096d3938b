// The sockets that listen on one address.

#ifndef TENSORD_SERVER_TRANSPORT_LISTENER_H_
#define TENSORD_SERVER_TRANSPORT_LISTENER_H_

#include <sys/socket.h>

#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/host/address.h"

namespace tensord::transport {

class Listener {
 public:
  // A host's name is served on each of its addresses, and either wildcard on
  // both IPv4 and IPv6.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(host::Address address);

  Listener(const Listener&) = delete;
  ~Listener();

  // With the port that the system chose, where it was 0.
  const host::Address& address() const { return address_; }
  // They never block.
  const std::vector<int>& descriptors() const { return descriptors_; }

 private:
  explicit Listener(host::Address address) : address_(std::move(address)) {}

  absl::Status BindPath();
  absl::Status BindHost();
  absl::Status Bind(sockaddr* target, socklen_t size);

  host::Address address_;
  std::vector<int> descriptors_;
};

}  // namespace tensord::transport

#endif  // TENSORD_SERVER_TRANSPORT_LISTENER_H_
