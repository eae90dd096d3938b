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

// Searches, changes rows, moves amounts between tensors, or moves bytes, and
// checks what comes back. A wrong answer is an INTERNAL error.
absl::Status Behave(const BareClient& client, const std::string& address,
                    Random& random);

// Connects, and then cancels, stalls, vanishes, hoards memory or sends rubbish.
void Misbehave(const std::string& address, Random& random);

}  // namespace tensord::soak

#endif  // TENSORD_TESTS_SOAK_CLIENTS_H_
