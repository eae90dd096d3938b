// Errors that callers can act on: an absl::Status that also carries a stable
// reason and named details, which reach clients as google.rpc.ErrorInfo.

#ifndef TENSORD_CORE_RUNTIME_ERROR_H_
#define TENSORD_CORE_RUNTIME_ERROR_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"  // IWYU pragma: export
#include "absl/status/statusor.h"       // IWYU pragma: export
#include "absl/strings/str_cat.h"

namespace tensord::inline runtime {

// Why a request failed. Each reason implies its canonical code.
enum class Reason {
  kInvalidArgument,
  kUndefinedName,
  kDuplicateName,
  kShapeMismatch,
  kDtypeUnsupported,
  kValueOutOfRange,  // A number does not fit its dtype.
  kSizeMismatch,     // Too few or too many bytes or numbers.
  kInvalidUtf8,
  kInvalidCast,
  kDivisionByZero,
  kIntegerOverflow,
  kNegativePower,
  kSingularMatrix,
  kNotPositiveDefinite,
  kNoConvergence,
  kNotDifferentiable,
  kRecursiveCall,
  kUnseenWrite,  // A program would miss a write of its caller or callee.
  kProgramInUse,
  kGuardFailed,
  kBreaksTable,  // A write would leave a table without one row for each key.
  kAxisOutOfRange,
  kIndexOutOfRange,
  kTensorNotFound,
  kProgramNotFound,
  kTableNotFound,
  kColumnNotFound,
  kSessionNotFound,
  kSessionExists,
  kChecksumMismatch,
  kVersionConflict,
  kSnapshotTooOld,
  kMemoryLimit,
  kLimitExceeded,
  kOverloaded,
  kReadOnly,
  kInvalidHandle,
  kHandleExpired,
  kServerRestarted,
  kWrongServer,
  kNotDurable,
  kDraining,
  kUnauthenticated,
  kPermissionDenied,
  kDataLoss,  // Bytes on disk, or in a dump, are damaged.
  kDiskFull,
  kStorageFailed,
  kFormatTooNew,
  kSessionMoving,
  kHandOverEnded,
  kOwnerUnavailable,
  kClusterUnavailable,  // The Kubernetes API server does not answer.
  kServerAlive,
  kCancelled,
  kDeadlineExceeded,
  kInternal,
};

// The reason as clients see it, such as "SHAPE_MISMATCH".
std::string_view ReasonName(Reason reason);

absl::Status MakeError(Reason reason, std::string_view message);

// An error whose message is the concatenation of `parts`.
template <typename... Parts>
absl::Status Error(Reason reason, const Parts&... parts) {
  return MakeError(reason, absl::StrCat(parts...));
}

// LIMIT_EXCEEDED, with the limit's name and value in the message and details.
absl::Status LimitExceeded(std::string_view name, int64_t limit, int64_t asked);

// Adds a detail, such as the index of the step at fault.
absl::Status WithDetail(absl::Status status, std::string_view key,
                        std::string_view value);

// These change the message, and keep everything else.
absl::Status WithMessage(const absl::Status& status, std::string_view message);
absl::Status WithPrefix(const absl::Status& status, std::string_view prefix);

// The name of the status's reason; empty if it has none.
std::string ReasonOf(const absl::Status& status);

bool HasReason(const absl::Status& status, Reason reason);

std::vector<std::pair<std::string, std::string>> DetailsOf(
    const absl::Status& status);

std::optional<std::string> DetailOf(const absl::Status& status,
                                    std::string_view key);

// A caller's text, fit for a message: in single quotes, with control characters
// escaped, and shortened, because gRPC drops a status that is too long.
std::string Quote(std::string_view text);

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_ERROR_H_
