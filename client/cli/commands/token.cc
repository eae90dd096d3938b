// Makes a bearer token, and the line that admits it to a server's tokens file.

#include <openssl/rand.h>
#include <openssl/sha.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands/commands.h"

namespace tensord::cli {
namespace {

constexpr size_t kSecretBytes = 32;

unsigned char* Unsigned(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

}  // namespace

absl::Status MakeToken(const Invocation& invocation) {
  const auto tenant = invocation.Flag("tenant");
  const auto role = invocation.Flag("role");
  const auto quota = invocation.Flag("quota");
  if (!tenant || !role) return UsageError("token needs --tenant and --role");

  std::string secret(kSecretBytes, '\0');
  if (RAND_bytes(Unsigned(secret), secret.size()) != 1)
    return absl::InternalError("the system gives no random bytes");
  // The prefix lets a scanner for leaked secrets know one.
  std::string token = "tsd_" + absl::BytesToHexString(secret);
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(Unsigned(token), token.size(), Unsigned(digest));
  const std::string entry =
      absl::StrCat("sha256:", absl::BytesToHexString(digest), " ", *tenant, " ",
                   *role, quota ? " " : "", quota.value_or(""));

  invocation.Print({{"token", token}, {"entry", entry}},
                   Table({{"token", token}, {"entry", entry}}));
  if (!invocation.Has("json")) {
    Note(
        "add the entry to the server's --tokens_file, and give the token to "
        "its user: it cannot be shown again");
  }
  return absl::OkStatus();
}

}  // namespace tensord::cli
