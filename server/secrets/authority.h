// A private certificate authority for one cluster's servers.
//
// Its certificates never expire. Nothing would be there to renew them, and the
// authority's key is kept beside the servers', so an expiry would guard
// nothing.

#ifndef TENSORD_SERVER_SECRETS_AUTHORITY_H_
#define TENSORD_SERVER_SECRETS_AUTHORITY_H_

#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace tensord::secrets {

// Texts in PEM.
struct Identity {
  std::string certificate;
  std::string key;
};

Identity NewAuthority();

// Each of `hosts` is an IP address, or a DNS name that may begin with "*.".
absl::StatusOr<Identity> NewServerIdentity(const Identity& authority,
                                           std::span<const std::string> hosts);

}  // namespace tensord::secrets

#endif  // TENSORD_SERVER_SECRETS_AUTHORITY_H_
