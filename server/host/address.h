// An address to listen on.

#ifndef TENSORD_SERVER_HOST_ADDRESS_H_
#define TENSORD_SERVER_HOST_ADDRESS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tensord::host {

// Either a host and a port, or the path of a Unix socket.
struct Address {
  std::string host;  // An IPv6 address keeps its brackets.
  int port = 0;
  std::string path;

  // Reads "HOST:PORT" or "unix:PATH".
  static absl::StatusOr<Address> Parse(std::string_view text);

  // Whether only this machine can reach it.
  bool IsLocal() const;

  // Fails if a server answers at `path`, which must then not be taken over.
  absl::Status CheckVacant() const;

  // The inverse of Parse.
  std::string Text() const;
};

}  // namespace tensord::host

#endif  // TENSORD_SERVER_HOST_ADDRESS_H_
