// What holds for a name, whether a caller gives it or a dump has it.

#ifndef TENSORD_SERVER_PERSISTENCE_SAVED_NAMES_H_
#define TENSORD_SERVER_PERSISTENCE_SAVED_NAMES_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/runtime/error.h"

namespace tensord::persistence {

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

// What a tensor's name costs its session's bookkeeping budget: beyond its own
// bytes, a map's node, a Buffer object, and what malloc adds to each.
inline int64_t CostOfName(std::string_view name) { return 512 + name.size(); }
// Likewise a request id.
inline int64_t CostOfRequestId(std::string_view id) { return 128 + id.size(); }

// The error for a "tensor" or a "program" that could not be read from disk.
inline absl::Status Lost(std::string_view kind, std::string_view name) {
  return WithDetail(Error(Reason::kDataLoss, "the ", kind, " ", Quote(name),
                          " is damaged on disk: replace it or delete it"),
                    "name", name);
}

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_SAVED_NAMES_H_
