#include "server/auth/caller.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "core/runtime/error.h"

namespace tensord::auth {

std::string_view RoleName(Role role) {
  constexpr std::array<std::string_view, 3> kNames = {"read", "write", "admin"};
  return kNames[static_cast<int>(role)];
}

absl::Status ValidateTenant(std::string_view name) {
  constexpr size_t kMaxBytes = 128;
  const auto allowed = [](char c) {
    return absl::ascii_isgraph(c) && c != '#';
  };
  if (name.size() <= kMaxBytes && std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidArgument, "a tenant's name has at most ",
               kMaxBytes, " printable ASCII characters, and no space or '#'");
}

absl::Status Caller::Require(Role needed, std::string_view action) const {
  if (role >= needed) return absl::OkStatus();
  return Error(Reason::kPermissionDenied, action, " needs the ",
               RoleName(needed), " role, and the caller has the ",
               RoleName(role), " role");
}

absl::Status Caller::CheckCurrent() const {
  if (revoked == nullptr || !revoked->load()) return absl::OkStatus();
  return Error(Reason::kUnauthenticated,
               "the token was revoked, or lost rights, during the call");
}

}  // namespace tensord::auth
