#include "server/auth/certificates.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "core/runtime/error.h"
#include "server/auth/openssl.h"

namespace tensord::auth {
namespace {

using openssl::Certificate;

absl::Status Refusal(std::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return absl::InvalidArgumentError(
      reason == nullptr ? what : absl::StrCat(what, " (", reason, ")"));
}

absl::StatusOr<std::vector<Certificate>> ReadCertificates(
    std::string_view what, std::string_view pem) {
  const openssl::Stream input = openssl::Open(pem);
  std::vector<Certificate> certificates;
  while (Certificate next = openssl::ReadCertificate(input)) {
    certificates.push_back(std::move(next));
  }
  if (certificates.empty() ||
      ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Refusal(absl::StrCat(what, " is not a list of certificates in PEM"));
  }
  ERR_clear_error();
  return certificates;
}

int ChooseHttp2(SSL*, const uint8_t** chosen, uint8_t* size,
                const uint8_t* offered, unsigned offered_size, void*) {
  static constexpr uint8_t kHttp2[] = {2, 'h', '2'};
  return SSL_select_next_proto(const_cast<uint8_t**>(chosen), size, kHttp2,
                               sizeof(kHttp2), offered,
                               offered_size) == OPENSSL_NPN_NEGOTIATED
             ? SSL_TLSEXT_ERR_OK
             : SSL_TLSEXT_ERR_ALERT_FATAL;
}

// What HTTP/2 asks of TLS (RFC 9113, section 9.2).
void SetProtocol(SSL_CTX& context) {
  SSL_CTX_set_min_proto_version(&context, TLS1_2_VERSION);
  SSL_CTX_set_cipher_list(&context, "ECDHE+AESGCM:ECDHE+CHACHA20");
  SSL_CTX_set_alpn_select_cb(&context, ChooseHttp2, nullptr);
  // No session is resumed, so each connection meets the certificates in force.
  SSL_CTX_set_options(&context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(&context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(&context, 0);
}

absl::Status SetIdentity(SSL_CTX& context, const Certificates::Set& set) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Certificate> chain,
                        ReadCertificates("the certificate", set.chain));
  const openssl::Key key = openssl::ReadKey(openssl::Open(set.key));
  if (key == nullptr) {
    return Refusal("the key is not an unencrypted private key in PEM");
  }
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    return Refusal("the key does not belong to the certificate");
  }
  bool usable = SSL_CTX_use_certificate(&context, chain.front().get()) == 1 &&
                SSL_CTX_use_PrivateKey(&context, key.get()) == 1;
  for (size_t i = 1; usable && i < chain.size(); ++i) {
    usable = SSL_CTX_add1_chain_cert(&context, chain[i].get()) == 1;
  }
  return usable ? absl::OkStatus() : Refusal("the certificate cannot be used");
}

absl::Status RequireClientCertificates(SSL_CTX& context, std::string_view pem) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Certificate> authorities,
                        ReadCertificates("the client CA", pem));
  X509_STORE* const trusted = SSL_CTX_get_cert_store(&context);
  for (const Certificate& authority : authorities) {
    if (X509_STORE_add_cert(trusted, authority.get()) != 1) {
      return Refusal("the client CA cannot be used");
    }
  }
  // An authority in the file is trusted even if it is not a root.
  X509_STORE_set_flags(trusted, X509_V_FLAG_PARTIAL_CHAIN);
  SSL_CTX_set_verify(
      &context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  return absl::OkStatus();
}

// Whether a server with this context would admit its own certificate.
absl::Status CheckAdmitsItself(SSL_CTX& context) {
  STACK_OF(X509)* issuers = nullptr;
  SSL_CTX_get0_chain_certs(&context, static_cast<void*>(&issuers));
  const openssl::Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(
      X509_STORE_CTX_new());
  if (check == nullptr ||
      X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(&context),
                          SSL_CTX_get0_certificate(&context), issuers) != 1) {
    return Refusal("the certificate cannot be checked");
  }
  X509_STORE_CTX_set_purpose(check.get(), X509_PURPOSE_SSL_CLIENT);
  // A certificate that is refused now is not read again once it is valid.
  X509_STORE_CTX_set_flags(check.get(), X509_V_FLAG_NO_CHECK_TIME);
  if (X509_verify_cert(check.get()) == 1) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the servers of a cluster call each other, so the certificate needs the "
      "usage 'client auth' and an issuer in the client CA (",
      X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())),
      ")"));
}

}  // namespace

absl::Status Certificates::Replace(const Set& set) {
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()),
                                   SSL_CTX_free);
  if (context == nullptr) return Refusal("OpenSSL cannot serve TLS");
  SetProtocol(*context);
  ABSL_RETURN_IF_ERROR(SetIdentity(*context, set));
  if (set.client_authorities) {
    ABSL_RETURN_IF_ERROR(
        RequireClientCertificates(*context, *set.client_authorities));
    if (set.in_cluster) ABSL_RETURN_IF_ERROR(CheckAdmitsItself(*context));
  }
  if (set.cluster_authorities) {
    ABSL_RETURN_IF_ERROR(
        ReadCertificates("the cluster CA", *set.cluster_authorities).status());
  }
  const absl::MutexLock lock(mutex_);
  context_ = std::move(context);
  set_ = set;
  return absl::OkStatus();
}

Certificates::Set Certificates::InForce() const {
  const absl::MutexLock lock(mutex_);
  return set_;
}

std::shared_ptr<SSL_CTX> Certificates::Context() const {
  const absl::MutexLock lock(mutex_);
  return context_;
}

}  // namespace tensord::auth
