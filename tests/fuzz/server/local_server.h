// The whole server inside the fuzzer's process, where its coverage counts.

#ifndef TENSORD_TESTS_FUZZ_SERVER_LOCAL_SERVER_H_
#define TENSORD_TESTS_FUZZ_SERVER_LOCAL_SERVER_H_

#include "tests/bare_client/bare_client.h"

namespace tensord::fuzz {

// A client of the server, which starts on first use and stops at exit.
BareClient& LocalClient();

// Deletes every named session, and checks that all memory comes back.
void EmptyLocalServer();

// Checks that a failure has a reason, and is not the server's own fault.
void CheckExplained(const absl::Status& status);

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_SERVER_LOCAL_SERVER_H_
