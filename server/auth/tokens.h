// Bearer tokens, of which the server knows only the SHA-256 digests.

#ifndef TENSORD_SERVER_AUTH_TOKENS_H_
#define TENSORD_SERVER_AUTH_TOKENS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/auth/caller.h"

namespace tensord::auth {

using TokenDigest = std::array<unsigned char, 32>;

// One line of a tokens file: `sha256:HEX TENANT ROLE [QUOTA]`.
struct TokenEntry {
  TokenDigest digest{};
  std::string tenant;
  Role role = Role::kRead;
  std::optional<int64_t> quota;
};

std::string NewToken();
// The line that admits `token`, with its line break.
std::string FormatEntry(std::string_view token, std::string_view tenant,
                        Role role);

// Takes the files' texts. An error gives the line's number but never its text,
// which may be a token that was pasted by mistake.
absl::StatusOr<std::vector<TokenEntry>> ParseTokens(
    const std::vector<std::string>& files);

// For each tenant with a quota, the smallest that its entries give.
std::map<std::string, int64_t> QuotasOf(const std::vector<TokenEntry>& entries);

// The tokens in force. Thread-safe.
class Tokens {
 public:
  // The callers of a token that is gone, or has another tenant or a lower role,
  // become revoked.
  void Replace(const std::vector<TokenEntry>& entries);

  // Takes the value of an "authorization" header. Fails with UNAUTHENTICATED.
  absl::StatusOr<Caller> Authenticate(std::string_view authorization) const;

 private:
  struct Grant {
    TokenEntry entry;
    std::shared_ptr<std::atomic<bool>> revoked;
  };
  // By the first bytes of the digest.
  using Grants = std::multimap<uint32_t, Grant>;

  static const Grant* Find(const Grants& grants, const TokenDigest& digest);

  mutable absl::Mutex mutex_;
  Grants grants_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::auth

#endif  // TENSORD_SERVER_AUTH_TOKENS_H_
