// What the server shows and trusts in TLS.

#ifndef TENSORD_SERVER_AUTH_CERTIFICATES_H_
#define TENSORD_SERVER_AUTH_CERTIFICATES_H_

#include <openssl/types.h>

#include <memory>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace tensord::auth {

// The certificates in force. Thread-safe.
class Certificates {
 public:
  // Texts in PEM.
  struct Set {
    std::string chain;  // The server's certificate, then any intermediate ones.
    std::string key;
    // If present, a client needs a certificate that one of these has signed.
    std::optional<std::string> client_authorities;
    // If present, only these vouch for the other servers of the cluster.
    std::optional<std::string> cluster_authorities;
    // If so, the others must admit this server as one of their clients.
    bool in_cluster = false;
  };

  // Takes effect for new connections, or fails and changes nothing.
  absl::Status Replace(const Set& set);

  // What a new connection is to use. Null until Replace has succeeded.
  std::shared_ptr<SSL_CTX> Context() const;
  // What a new connection to another server is to use.
  Set InForce() const;

 private:
  mutable absl::Mutex mutex_;
  std::shared_ptr<SSL_CTX> context_ ABSL_GUARDED_BY(mutex_);
  Set set_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::auth

#endif  // TENSORD_SERVER_AUTH_CERTIFICATES_H_
