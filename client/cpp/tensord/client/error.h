// What a failed call says beyond its code and its sentence.
//
//   absl::Status status = session.Execute(program).status();
//   if (ErrorReason(status) == "VERSION_CONFLICT") Retry();

#ifndef TENSORD_CLIENT_ERROR_H_
#define TENSORD_CLIENT_ERROR_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace tensord::client {

// The server's stable reason, such as "SHAPE_MISMATCH". It is empty if the
// error is not the server's: a broken connection, say.
std::string ErrorReason(const absl::Status& status);

// The index of the program's step that is at fault, if one is.
std::optional<int> ErrorStep(const absl::Status& status);

// Any detail of the error, by its name in google.rpc.ErrorInfo's metadata.
std::optional<std::string> ErrorDetail(const absl::Status& status,
                                       std::string_view name);

namespace internal {

// The payload of a status that holds its serialised ErrorInfo.
inline constexpr std::string_view kErrorInfoUrl =
    "type.googleapis.com/google.rpc.ErrorInfo";

}  // namespace internal
}  // namespace tensord::client

#endif  // TENSORD_CLIENT_ERROR_H_
