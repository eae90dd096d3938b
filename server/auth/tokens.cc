#include "server/auth/tokens.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/runtime/error.h"
#include "server/host/byte_size.h"

namespace tensord::auth {
namespace {

TokenDigest DigestOf(std::string_view token) {
  // Looking the algorithm up takes longer than hashing.
  static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  TokenDigest digest{};
  CHECK(EVP_Digest(token.data(), token.size(), digest.data(), nullptr, sha256,
                   nullptr));
  return digest;
}

std::string Hex(std::span<const unsigned char> bytes) {
  return absl::BytesToHexString(
      {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

uint32_t PrefixOf(const TokenDigest& digest) {
  uint32_t prefix = 0;
  std::memcpy(&prefix, digest.data(), sizeof(prefix));
  return prefix;
}

absl::StatusOr<TokenDigest> ParseDigest(std::string_view text) {
  TokenDigest digest{};
  std::string bytes;
  if (!absl::ConsumePrefix(&text, "sha256:") ||
      !absl::HexStringToBytes(text, &bytes) || bytes.size() != digest.size()) {
    return absl::InvalidArgumentError(
        "an entry begins with sha256: and 64 hexadecimal digits, as "
        "`tensorctl token` prints it");
  }
  std::ranges::copy(bytes, digest.begin());
  return digest;
}

absl::StatusOr<Role> ParseRole(std::string_view text) {
  for (const Role role : {Role::kRead, Role::kWrite, Role::kAdmin}) {
    if (text == RoleName(role)) return role;
  }
  return absl::InvalidArgumentError("the role must be read, write or admin");
}

absl::StatusOr<TokenEntry> ParseEntry(
    const std::vector<std::string_view>& fields) {
  TokenEntry entry;
  ABSL_ASSIGN_OR_RETURN(entry.digest, ParseDigest(fields[0]));
  if (fields.size() < 3 || fields.size() > 4) {
    return absl::InvalidArgumentError(
        "expected sha256:HEX TENANT ROLE, and perhaps a quota");
  }
  entry.tenant = fields[1];
  ABSL_RETURN_IF_ERROR(ValidateTenant(entry.tenant));
  ABSL_ASSIGN_OR_RETURN(entry.role, ParseRole(fields[2]));
  if (fields.size() == 4) {
    host::ByteSize quota;
    std::string error;
    if (!host::AbslParseFlag(fields[3], &quota, &error) || quota.bytes == 0) {
      return absl::InvalidArgumentError(
          "the quota must be a size above 0, such as 4GiB");
    }
    entry.quota = quota.bytes;
  }
  return entry;
}

}  // namespace

std::string NewToken() {
  std::array<unsigned char, 32> secret{};
  CHECK_EQ(RAND_bytes(secret.data(), secret.size()), 1);
  return "tsd_" + Hex(secret);
}

std::string FormatEntry(std::string_view token, std::string_view tenant,
                        Role role) {
  return absl::StrCat("sha256:", Hex(DigestOf(token)), " ", tenant, " ",
                      RoleName(role), "\n");
}

absl::StatusOr<std::vector<TokenEntry>> ParseTokens(
    const std::vector<std::string>& files) {
  std::vector<TokenEntry> entries;
  std::map<TokenDigest, std::string> places;
  for (size_t file = 0; file < files.size(); ++file) {
    const std::string_view text =
        absl::StripPrefix(files[file], "\xEF\xBB\xBF");  // A byte order mark.
    int number = 0;
    for (const std::string_view line : absl::StrSplit(text, '\n')) {
      std::string place = absl::StrCat("line ", ++number);
      if (files.size() > 1) absl::StrAppend(&place, " of file ", file + 1);
      const std::vector<std::string_view> fields =
          absl::StrSplit(line.substr(0, line.find('#')),
                         absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
      if (fields.empty()) continue;
      absl::StatusOr<TokenEntry> entry = ParseEntry(fields);
      if (!entry.ok()) return WithPrefix(entry.status(), place + ": ");
      if (const auto [first, added] = places.emplace(entry->digest, place);
          !added) {
        return absl::InvalidArgumentError(
            absl::StrCat(place, ": the same token is on ", first->second));
      }
      entries.push_back(*std::move(entry));
    }
  }
  return entries;
}

std::map<std::string, int64_t> QuotasOf(
    const std::vector<TokenEntry>& entries) {
  std::map<std::string, int64_t> quotas;
  for (const TokenEntry& entry : entries) {
    if (!entry.quota) continue;
    int64_t& quota = quotas.emplace(entry.tenant, *entry.quota).first->second;
    quota = std::min(quota, *entry.quota);
  }
  return quotas;
}

// The time that this takes depends only on four bytes of a digest, which say
// nothing of use about any token.
const Tokens::Grant* Tokens::Find(const Grants& grants,
                                  const TokenDigest& digest) {
  for (auto [next, end] = grants.equal_range(PrefixOf(digest)); next != end;
       ++next) {
    const TokenDigest& known = next->second.entry.digest;
    if (CRYPTO_memcmp(known.data(), digest.data(), digest.size()) == 0) {
      return &next->second;
    }
  }
  return nullptr;
}

void Tokens::Replace(const std::vector<TokenEntry>& entries) {
  Grants grants;
  for (const TokenEntry& entry : entries) {
    grants.emplace(PrefixOf(entry.digest),
                   Grant{entry, std::make_shared<std::atomic<bool>>(false)});
  }
  const absl::MutexLock lock(mutex_);
  for (auto& [prefix, grant] : grants) {
    const Grant* old = Find(grants_, grant.entry.digest);
    if (old != nullptr && old->entry.tenant == grant.entry.tenant &&
        old->entry.role <= grant.entry.role) {
      grant.revoked = old->revoked;
    }
  }
  for (const auto& [prefix, old] : grants_) {
    const Grant* kept = Find(grants, old.entry.digest);
    if (kept == nullptr || kept->revoked != old.revoked) *old.revoked = true;
  }
  grants_.swap(grants);
}

absl::StatusOr<Caller> Tokens::Authenticate(
    std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view token =
      absl::StartsWithIgnoreCase(authorization, kScheme)
          ? absl::StripAsciiWhitespace(authorization.substr(kScheme.size()))
          : "";
  if (token.empty()) {
    return Error(Reason::kUnauthenticated,
                 "this server needs a token: set TENSORD_TOKEN, or send the "
                 "header 'authorization: Bearer TOKEN'");
  }
  const TokenDigest digest = DigestOf(token);
  const absl::ReaderMutexLock lock(mutex_);
  const Grant* grant = Find(grants_, digest);
  if (grant == nullptr) {
    return Error(Reason::kUnauthenticated,
                 "the token is unknown to this server, or was revoked");
  }
  return Caller{grant->entry.tenant, grant->entry.role, grant->revoked};
}

}  // namespace tensord::auth
