// The rules for what callers name: tensors, sessions and requests.

#ifndef TENSORD_SERVER_SESSIONS_NAMES_H_
#define TENSORD_SERVER_SESSIONS_NAMES_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "core/runtime/error.h"
#include "core/tensor/names.h"
#include "server/persistence/saved_names.h"  // IWYU pragma: export

namespace tensord::sessions {

inline absl::Status ValidateTensorName(std::string_view name) {
  return persistence::ValidateName("a tensor's name", name);
}

inline absl::Status ValidateProgramName(std::string_view name) {
  ABSL_RETURN_IF_ERROR(persistence::ValidateName("a program's name", name));
  if (!IsPrivate(name)) return absl::OkStatus();
  return Error(Reason::kInvalidArgument,
               "a program's name may not begin with '$': ", Quote(name));
}

inline absl::Status ValidateSessionName(std::string_view name) {
  return persistence::ValidateName("a session's name", name);
}

inline absl::Status SessionExists(std::string_view name) {
  return Error(Reason::kSessionExists, "a session named ", Quote(name),
               " exists already");
}

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_NAMES_H_
