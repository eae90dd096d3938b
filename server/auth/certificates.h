// The server's side of TLS.

#ifndef TENSORD_SERVER_AUTH_CERTIFICATES_H_
#define TENSORD_SERVER_AUTH_CERTIFICATES_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"

namespace grpc {
class ServerCredentials;
namespace experimental {
class InMemoryCertificateProvider;
}  // namespace experimental
}  // namespace grpc

namespace tensord {

// The certificates in force. gRPC can watch files itself, but it stops serving
// when they are broken or only half replaced, so they are checked here first.
class Certificates {
 public:
  // Texts in PEM.
  struct Set {
    std::string chain;  // The server's certificate, then any intermediate ones.
    std::string key;
    // If present, a client needs a certificate that one of these has signed.
    std::optional<std::string> client_authorities;
  };

  Certificates();

  // Takes effect for new connections, or fails and changes nothing.
  absl::Status Replace(const Set& set);

  // They follow later replacements. Call it after the first one, which decides
  // whether clients need certificates.
  std::shared_ptr<grpc::ServerCredentials> Credentials() const;

 private:
  const std::shared_ptr<grpc::experimental::InMemoryCertificateProvider>
      provider_;
  bool mutual_ = false;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_AUTH_CERTIFICATES_H_
