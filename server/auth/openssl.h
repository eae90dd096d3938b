// OpenSSL's objects, with owners.

#ifndef TENSORD_SERVER_AUTH_OPENSSL_H_
#define TENSORD_SERVER_AUTH_OPENSSL_H_

#include <openssl/pem.h>

#include <memory>
#include <string_view>

namespace tensord::auth::openssl {

template <auto Free>
struct Deleter {
  void operator()(auto* object) const { Free(object); }
};
template <typename Object, auto Free>
using Owned = std::unique_ptr<Object, Deleter<Free>>;

using Stream = Owned<BIO, BIO_free>;
using Certificate = Owned<X509, X509_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;

// Otherwise OpenSSL would ask for one at the terminal.
inline int NoPassword(char*, int, int, void*) { return -1; }

inline Stream Open(std::string_view text) {
  return Stream(BIO_new_mem_buf(text.data(), text.size()));
}

// These two read PEM, and return null if they cannot.
inline Certificate ReadCertificate(const Stream& input) {
  return Certificate(
      PEM_read_bio_X509(input.get(), nullptr, NoPassword, nullptr));
}
inline Key ReadKey(const Stream& input) {
  return Key(
      PEM_read_bio_PrivateKey(input.get(), nullptr, NoPassword, nullptr));
}

}  // namespace tensord::auth::openssl

#endif  // TENSORD_SERVER_AUTH_OPENSSL_H_
