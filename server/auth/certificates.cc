#include "server/auth/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "core/runtime/error.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"

namespace tensord {
namespace {

namespace tls = grpc::experimental;

template <auto Free>
struct Deleter {
  void operator()(auto* object) const { Free(object); }
};
template <typename Object, auto Free>
using Owned = std::unique_ptr<Object, Deleter<Free>>;
using Certificate = Owned<X509, X509_free>;

// Otherwise OpenSSL would ask for one at the terminal.
int NoPassword(char*, int, int, void*) { return -1; }

Owned<BIO, BIO_free> Open(std::string_view text) {
  return Owned<BIO, BIO_free>(BIO_new_mem_buf(text.data(), text.size()));
}

absl::Status Refusal(std::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return absl::InvalidArgumentError(
      reason == nullptr ? what : absl::StrCat(what, " (", reason, ")"));
}

absl::StatusOr<std::vector<Certificate>> ReadCertificates(
    std::string_view what, std::string_view pem) {
  const auto input = Open(pem);
  std::vector<Certificate> certificates;
  while (X509* next =
             PEM_read_bio_X509(input.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(next);
  }
  if (certificates.empty() ||
      ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Refusal(absl::StrCat(what, " is not a list of certificates in PEM"));
  }
  ERR_clear_error();
  return certificates;
}

// Does what gRPC will do with the set.
absl::Status Check(const Certificates::Set& set) {
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  ABSL_ASSIGN_OR_RETURN(const std::vector<Certificate> chain,
                        ReadCertificates("the certificate", set.chain));
  const Owned<EVP_PKEY, EVP_PKEY_free> key(PEM_read_bio_PrivateKey(
      Open(set.key).get(), nullptr, NoPassword, nullptr));
  if (key == nullptr) {
    return Refusal("the key is not an unencrypted private key in PEM");
  }
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    return Refusal("the key does not belong to the certificate");
  }
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_server_method()));
  for (const Certificate& certificate : chain) {
    if (SSL_CTX_use_certificate(context.get(), certificate.get()) != 1) {
      return Refusal("the certificate cannot be used");
    }
  }
  if (!set.client_authorities) return absl::OkStatus();
  return ReadCertificates("the client CA", *set.client_authorities).status();
}

}  // namespace

Certificates::Certificates()
    : provider_(std::make_shared<tls::InMemoryCertificateProvider>()) {}

absl::Status Certificates::Replace(const Set& set) {
  ABSL_RETURN_IF_ERROR(Check(set));
  mutual_ = set.client_authorities.has_value();
  if (mutual_) {
    ABSL_RETURN_IF_ERROR(provider_->UpdateRoot(*set.client_authorities));
  }
  return provider_->UpdateIdentityKeyCertPair(
      std::vector<tls::IdentityKeyOrSignerCertPair>{{set.key, set.chain}});
}

std::shared_ptr<grpc::ServerCredentials> Certificates::Credentials() const {
  tls::TlsServerCredentialsOptions options =
      tls::TlsServerCredentialsOptions::Create(provider_).value();
  if (mutual_) {
    options.set_root_certificate_provider(provider_);
    options.set_cert_request_type(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(options);
}

}  // namespace tensord
