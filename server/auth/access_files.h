// The files that decide who gets in, followed while the server runs.

#ifndef TENSORD_SERVER_AUTH_ACCESS_FILES_H_
#define TENSORD_SERVER_AUTH_ACCESS_FILES_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/auth/certificates.h"
#include "server/auth/tokens.h"
#include "server/host/watched_files.h"

namespace tensord::auth {

// A path is empty if it is not used.
struct AccessPaths {
  std::string tokens;  // One or more, separated by commas.
  std::string certificate;
  std::string key;
  std::string client_authorities;
  std::string cluster_authorities;
  bool in_cluster = false;

  bool Authenticate() const {
    return !tokens.empty() || !client_authorities.empty();
  }
  // An authority signs for many, so a certificate alone makes nobody an admin.
  Role RoleWithoutTokens() const {
    return client_authorities.empty() ? Role::kAdmin : Role::kWrite;
  }
};

// One thread loads and reloads. Any may use the rest.
class AccessFiles {
 public:
  using SetQuotas = std::function<void(const std::map<std::string, int64_t>&)>;

  // `set_quotas` gets the tenants' quotas whenever the tokens are read.
  AccessFiles(const AccessPaths& paths, SetQuotas set_quotas);

  // Reads the files for the first time.
  absl::Status Load();
  // Reads those that have changed. If they are broken, it logs why and keeps
  // what it had.
  void Reload();
  int64_t reload_errors() const { return reload_errors_; }

  // Null if callers need no token.
  const Tokens* tokens() const { return tokens_ ? &*tokens_ : nullptr; }
  // Null without TLS.
  const Certificates* certificates() const {
    return certificates_ ? &*certificates_ : nullptr;
  }

 private:
  struct Watch {
    std::string subject;  // For the log.
    host::WatchedFiles files;
  };

  absl::Status ApplyTokens(const host::WatchedFiles::Texts& texts);
  absl::Status ApplyCertificates(const host::WatchedFiles::Texts& texts);

  const AccessPaths paths_;
  const SetQuotas set_quotas_;
  std::optional<Tokens> tokens_;
  std::optional<Certificates> certificates_;
  std::vector<Watch> watches_;
  std::atomic<int64_t> reload_errors_ = 0;
};

}  // namespace tensord::auth

#endif  // TENSORD_SERVER_AUTH_ACCESS_FILES_H_
