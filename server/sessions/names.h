// The rules for what callers name: tensors, sessions and requests.

#ifndef TENSORD_SERVER_SESSIONS_NAMES_H_
#define TENSORD_SERVER_SESSIONS_NAMES_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "core/runtime/error.h"
#include "core/tensor/names.h"  // IWYU pragma: export

namespace tensord::sessions {

inline constexpr int64_t kMaxNameBytes = 512;

// `what` is for the message, such as "a tensor's name".
inline absl::Status ValidateName(std::string_view what, std::string_view name) {
  if (name.empty()) return Error(Reason::kInvalidArgument, what, " is empty");
  if (name.size() > kMaxNameBytes) {
    return WithPrefix(
        LimitExceeded("max_name_bytes", kMaxNameBytes, name.size()),
        absl::StrCat(what, " ", Quote(name), " is too long: "));
  }
  return absl::OkStatus();
}

inline absl::Status ValidateTensorName(std::string_view name) {
  return ValidateName("a tensor's name", name);
}

inline absl::Status ValidateProgramName(std::string_view name) {
  ABSL_RETURN_IF_ERROR(ValidateName("a program's name", name));
  if (!IsPrivate(name)) return absl::OkStatus();
  return Error(Reason::kInvalidArgument,
               "a program's name may not begin with '$': ", Quote(name));
}

inline absl::Status ValidateSessionName(std::string_view name) {
  return ValidateName("a session's name", name);
}

inline absl::Status SessionExists(std::string_view name) {
  return Error(Reason::kSessionExists, "a session named ", Quote(name),
               " exists already");
}

// The error for a "tensor" or a "program" that could not be read from disk.
inline absl::Status Lost(std::string_view kind, std::string_view name) {
  return WithDetail(Error(Reason::kDataLoss, "the ", kind, " ", Quote(name),
                          " is damaged on disk: replace it or delete it"),
                    "name", name);
}

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_NAMES_H_
