#include "server/secrets/authority.h"

#include <openssl/bn.h>
#include <openssl/ec.h>
#include <openssl/x509v3.h>

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/runtime/error.h"
#include "server/auth/openssl.h"

namespace tensord::secrets {
namespace {

using auth::openssl::Certificate;
using auth::openssl::Key;
using auth::openssl::Owned;

// RFC 5280's date for a certificate that does not expire.
constexpr char kNever[] = "99991231235959Z";
// A caller's clock may be behind.
constexpr int kBackdatedSeconds = 24 * 60 * 60;
constexpr int kSerialBits = 127;

struct Issuer {
  Certificate certificate;
  Key key;
};

// An extension's NID, and its value as openssl.cnf would give it.
using Extension = std::pair<int, std::string>;

std::string Written(const auto& write) {
  const auth::openssl::Stream output(BIO_new(BIO_s_mem()));
  CHECK(write(output.get()));
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(output.get(), &text);
  return {text, size};
}

Certificate NewUnsigned(std::string_view name, const Key& key) {
  Certificate certificate(X509_new());
  X509* const x509 = certificate.get();
  const Owned<BIGNUM, BN_free> serial(BN_new());
  CHECK(X509_set_version(x509, X509_VERSION_3));
  CHECK(BN_rand(serial.get(), kSerialBits, BN_RAND_TOP_ONE, 0));
  CHECK(BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(x509)));
  CHECK(X509_gmtime_adj(X509_getm_notBefore(x509), -kBackdatedSeconds));
  CHECK(ASN1_TIME_set_string_X509(X509_getm_notAfter(x509), kNever));
  CHECK(X509_NAME_add_entry_by_NID(
      X509_get_subject_name(x509), NID_commonName, MBSTRING_ASC,
      reinterpret_cast<const unsigned char*>(name.data()), name.size(), -1, 0));
  CHECK(X509_set_pubkey(x509, key.get()));
  return certificate;
}

// Without an `issuer`, the certificate signs itself.
Identity NewIdentity(std::string_view name, const Issuer* issuer,
                     std::initializer_list<Extension> extensions) {
  const Key key(EVP_EC_gen("P-256"));
  CHECK(key != nullptr);
  const Certificate certificate = NewUnsigned(name, key);
  X509* const subject = certificate.get();
  X509* const signer = issuer ? issuer->certificate.get() : subject;
  CHECK(X509_set_issuer_name(subject, X509_get_subject_name(signer)));
  X509V3_CTX context{};
  X509V3_set_ctx(&context, signer, subject, nullptr, nullptr, 0);
  for (const auto& [nid, value] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_nconf_nid(nullptr, &context, nid, value.c_str()));
    CHECK(extension != nullptr && X509_add_ext(subject, extension.get(), -1));
  }
  CHECK(X509_sign(subject, (issuer ? issuer->key : key).get(), EVP_sha256()));
  return {.certificate = Written(
              [&](BIO* output) { return PEM_write_bio_X509(output, subject); }),
          .key = Written([&](BIO* output) {
            return PEM_write_bio_PrivateKey(output, key.get(), nullptr, nullptr,
                                            0, nullptr, nullptr);
          })};
}

absl::StatusOr<std::string> AlternativeName(const std::string& host) {
  const Owned<ASN1_OCTET_STRING, ASN1_OCTET_STRING_free> address(
      a2i_IPADDRESS(host.c_str()));
  if (address != nullptr) return "IP:" + host;
  const std::string_view domain = absl::StripPrefix(host, "*.");
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '.';
  };
  if (!domain.empty() && absl::c_all_of(domain, allowed)) return "DNS:" + host;
  return absl::InvalidArgumentError(
      absl::StrCat(Quote(host), " is neither a DNS name nor an IP address"));
}

}  // namespace

Identity NewAuthority() {
  return NewIdentity("tensord authority", nullptr,
                     {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                      {NID_key_usage, "critical,keyCertSign"},
                      {NID_subject_key_identifier, "hash"}});
}

absl::StatusOr<Identity> NewServerIdentity(const Identity& authority,
                                           std::span<const std::string> hosts) {
  const Issuer issuer{
      auth::openssl::ReadCertificate(
          auth::openssl::Open(authority.certificate)),
      auth::openssl::ReadKey(auth::openssl::Open(authority.key))};
  if (issuer.certificate == nullptr || issuer.key == nullptr ||
      X509_check_private_key(issuer.certificate.get(), issuer.key.get()) != 1) {
    return absl::FailedPreconditionError(
        "the authority's certificate and key are not a pair in PEM");
  }
  if (hosts.empty()) {
    return absl::InvalidArgumentError("a certificate needs a host");
  }
  std::vector<std::string> names;
  for (const std::string& host : hosts) {
    ABSL_ASSIGN_OR_RETURN(names.emplace_back(), AlternativeName(host));
  }
  return NewIdentity("tensord", &issuer,
                     {{NID_basic_constraints, "critical,CA:FALSE"},
                      {NID_key_usage, "critical,digitalSignature"},
                      {NID_ext_key_usage, "serverAuth,clientAuth"},
                      {NID_authority_key_identifier, "keyid,issuer"},
                      {NID_subject_alt_name, absl::StrJoin(names, ",")}});
}

}  // namespace tensord::secrets
