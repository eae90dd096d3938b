// How a program that uses the library ends.

#include <openssl/crypto.h>

#include <cstdlib>

#include "gtest/gtest.h"
#include "tensord/client/client.h"

namespace tensord::client {
namespace {

void UseTlsAndExit() {
  const Client client("unix:absent.socket",
                      {.tls = true, .retry_window = absl::ZeroDuration()});
  client.GetServerInfo().IgnoreError();
  // OpenSSL calls this when it frees its state.
  OPENSSL_atexit([] { std::_Exit(EXIT_FAILURE); });
  std::exit(EXIT_SUCCESS);
}

TEST(ExitDeathTest, OpenSslOutlivesTheThreadsOfGrpc) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(UseTlsAndExit(), testing::ExitedWithCode(EXIT_SUCCESS), "");
}

}  // namespace
}  // namespace tensord::client
