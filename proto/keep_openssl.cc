// Every program that links the stubs has this.

#include <openssl/crypto.h>

// gRPC's threads may still be ending when a program exits. Each then frees its
// part of OpenSSL's state, which OpenSSL's handler at exit would free too. Only
// the first use of OpenSSL can turn that handler off, so this runs before main.
extern "C" [[gnu::constructor]] void TensordKeepOpenSsl() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
}
