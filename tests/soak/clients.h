// What the clients of the soak do, one deed at a time.

#ifndef TENSORD_TESTS_SOAK_CLIENTS_H_
#define TENSORD_TESTS_SOAK_CLIENTS_H_

#include <random>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "tests/bare_client/bare_client.h"

namespace tensord::soak {

using Random = std::mt19937;

// The sessions that the clients share. The last is durable.
inline constexpr int kSessions = 4;

// Opens one of the shared sessions.
absl::Status OpenShared(BareClient& client, int session,
                        std::string_view lease = "");

// Fills a shared session.
absl::Status Prepare(const BareClient& client);

// Searches, changes rows or a table, moves amounts between tensors, moves bytes
// or strings, or dumps, and checks what comes back. A wrong answer is an
// INTERNAL error.
absl::Status Behave(const BareClient& client, const std::string& address,
                    Random& random);

// Runs a program of a billion operations, and checks its answer.
absl::Status ComputeForLong(const BareClient& client);

// Sends a valid request of 60 MiB.
absl::Status SendLargeRequest(const BareClient& client);

// Uploads 4 MiB into a session of its own, which it closes again.
absl::Status StoreOnce(BareClient& client);

// Connects, and then cancels, stalls, vanishes, hoards memory or sends rubbish.
void Misbehave(const std::string& address, Random& random);

}  // namespace tensord::soak

#endif  // TENSORD_TESTS_SOAK_CLIENTS_H_
