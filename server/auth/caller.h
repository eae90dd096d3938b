// Who makes a call, and what they may do.

#ifndef TENSORD_SERVER_AUTH_CALLER_H_
#define TENSORD_SERVER_AUTH_CALLER_H_

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace tensord::auth {

// Each role includes those before it.
enum class Role { kRead, kWrite, kAdmin };

// As the tokens file spells it.
std::string_view RoleName(Role role);

// A tenant's name is one word of a tokens file. The error does not repeat it.
absl::Status ValidateTenant(std::string_view name);

// A value. By default it is the caller of a server that authenticates nobody,
// who belongs to no tenant and may do everything.
struct Caller {
  std::string tenant;
  Role role = Role::kAdmin;
  // Set once the caller's token no longer gives this tenant and role.
  std::shared_ptr<const std::atomic<bool>> revoked;

  // PERMISSION_DENIED below `needed`. `action` is for the message, such as
  // "deleting a session".
  absl::Status Require(Role needed, std::string_view action) const;

  // UNAUTHENTICATED once it is revoked.
  absl::Status CheckCurrent() const;
};

}  // namespace tensord::auth

#endif  // TENSORD_SERVER_AUTH_CALLER_H_
