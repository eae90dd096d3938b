// What a client connects with, once its options and the environment are merged.

#ifndef TENSORD_CLIENT_INTERNAL_SETTINGS_H_
#define TENSORD_CLIENT_INTERNAL_SETTINGS_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensord/client/client.h"

namespace tensord::client::internal {

struct Settings {
  // Fails with INVALID_ARGUMENT, or if a file cannot be read.
  static absl::StatusOr<Settings> Read(std::string_view address,
                                       const ClientOptions& options);

  // Whether a server's word is enough to call `address`, token and all.
  bool Trusts(std::string_view address) const;

  std::string authorization;  // The header's value; empty without a token.
  std::shared_ptr<grpc::ChannelCredentials> credentials;
  // Whether the token may go only to this machine, for want of TLS.
  bool local_only = false;
  // Patterns: the peers, and the subdomains of the client's own address.
  std::vector<std::string> trusted;
  std::optional<absl::Duration> retry_window;
};

// Whether a target of gRPC is a Unix socket, localhost or a loopback address.
bool IsLocal(std::string_view target);

// Whether it is a plain HOST:PORT, and none of gRPC's other kinds of target.
bool IsHostPort(std::string_view text);

// `address`, else TENSORD_ADDRESS, else the server's default.
std::string AddressOrDefault(std::string_view address);

}  // namespace tensord::client::internal

#endif  // TENSORD_CLIENT_INTERNAL_SETTINGS_H_
