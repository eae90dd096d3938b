#include "core/runtime/error.h"

#include <optional>

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"

namespace tensord::inline runtime {
namespace {

constexpr std::string_view kReasonKey = "tensord/reason";
constexpr std::string_view kDetailPrefix = "tensord/detail/";

struct ReasonFacts {
  std::string_view name;
  absl::StatusCode code;
};

ReasonFacts FactsOf(Reason reason) {
  using Code = absl::StatusCode;
  // clang-format off
  switch (reason) {
    case Reason::kInvalidArgument:     return {"INVALID_ARGUMENT", Code::kInvalidArgument};
    case Reason::kUndefinedName:       return {"UNDEFINED_NAME", Code::kInvalidArgument};
    case Reason::kDuplicateName:       return {"DUPLICATE_NAME", Code::kInvalidArgument};
    case Reason::kShapeMismatch:       return {"SHAPE_MISMATCH", Code::kInvalidArgument};
    case Reason::kDtypeUnsupported:    return {"DTYPE_UNSUPPORTED", Code::kInvalidArgument};
    case Reason::kValueOutOfRange:     return {"VALUE_OUT_OF_RANGE", Code::kInvalidArgument};
    case Reason::kSizeMismatch:        return {"SIZE_MISMATCH", Code::kInvalidArgument};
    case Reason::kInvalidUtf8:         return {"INVALID_UTF8", Code::kInvalidArgument};
    case Reason::kInvalidCast:         return {"INVALID_CAST", Code::kInvalidArgument};
    case Reason::kDivisionByZero:      return {"DIVISION_BY_ZERO", Code::kInvalidArgument};
    case Reason::kIntegerOverflow:     return {"INTEGER_OVERFLOW", Code::kInvalidArgument};
    case Reason::kNegativePower:       return {"NEGATIVE_POWER", Code::kInvalidArgument};
    case Reason::kSingularMatrix:      return {"SINGULAR_MATRIX", Code::kInvalidArgument};
    case Reason::kNotPositiveDefinite: return {"NOT_POSITIVE_DEFINITE", Code::kInvalidArgument};
    case Reason::kNoConvergence:       return {"NO_CONVERGENCE", Code::kInvalidArgument};
    case Reason::kNotDifferentiable:   return {"NOT_DIFFERENTIABLE", Code::kInvalidArgument};
    case Reason::kRecursiveCall:       return {"RECURSIVE_CALL", Code::kInvalidArgument};
    case Reason::kUnseenWrite:         return {"UNSEEN_WRITE", Code::kInvalidArgument};
    case Reason::kProgramInUse:        return {"PROGRAM_IN_USE", Code::kFailedPrecondition};
    case Reason::kGuardFailed:         return {"GUARD_FAILED", Code::kFailedPrecondition};
    case Reason::kBreaksTable:         return {"BREAKS_TABLE", Code::kFailedPrecondition};
    case Reason::kAxisOutOfRange:      return {"AXIS_OUT_OF_RANGE", Code::kOutOfRange};
    case Reason::kIndexOutOfRange:     return {"INDEX_OUT_OF_RANGE", Code::kOutOfRange};
    case Reason::kTensorNotFound:      return {"TENSOR_NOT_FOUND", Code::kNotFound};
    case Reason::kProgramNotFound:     return {"PROGRAM_NOT_FOUND", Code::kNotFound};
    case Reason::kTableNotFound:       return {"TABLE_NOT_FOUND", Code::kNotFound};
    case Reason::kColumnNotFound:      return {"COLUMN_NOT_FOUND", Code::kNotFound};
    case Reason::kSessionNotFound:     return {"SESSION_NOT_FOUND", Code::kNotFound};
    case Reason::kSessionExists:       return {"SESSION_EXISTS", Code::kAlreadyExists};
    case Reason::kChecksumMismatch:    return {"CHECKSUM_MISMATCH", Code::kDataLoss};
    case Reason::kVersionConflict:     return {"VERSION_CONFLICT", Code::kAborted};
    case Reason::kSnapshotTooOld:      return {"SNAPSHOT_TOO_OLD", Code::kAborted};
    case Reason::kMemoryLimit:         return {"MEMORY_LIMIT", Code::kResourceExhausted};
    case Reason::kLimitExceeded:       return {"LIMIT_EXCEEDED", Code::kResourceExhausted};
    case Reason::kOverloaded:          return {"OVERLOADED", Code::kResourceExhausted};
    case Reason::kReadOnly:            return {"READ_ONLY", Code::kPermissionDenied};
    case Reason::kInvalidHandle:       return {"INVALID_HANDLE", Code::kInvalidArgument};
    case Reason::kHandleExpired:       return {"HANDLE_EXPIRED", Code::kFailedPrecondition};
    case Reason::kServerRestarted:     return {"SERVER_RESTARTED", Code::kFailedPrecondition};
    case Reason::kWrongServer:         return {"WRONG_SERVER", Code::kFailedPrecondition};
    case Reason::kNotDurable:          return {"NOT_DURABLE", Code::kFailedPrecondition};
    case Reason::kDraining:            return {"DRAINING", Code::kUnavailable};
    case Reason::kUnauthenticated:     return {"UNAUTHENTICATED", Code::kUnauthenticated};
    case Reason::kPermissionDenied:    return {"PERMISSION_DENIED", Code::kPermissionDenied};
    case Reason::kDataLoss:            return {"DATA_LOSS", Code::kDataLoss};
    case Reason::kDiskFull:            return {"DISK_FULL", Code::kResourceExhausted};
    case Reason::kStorageFailed:       return {"STORAGE_FAILED", Code::kUnavailable};
    case Reason::kFormatTooNew:        return {"FORMAT_TOO_NEW", Code::kFailedPrecondition};
    case Reason::kSessionMoving:       return {"SESSION_MOVING", Code::kUnavailable};
    case Reason::kHandOverEnded:       return {"HAND_OVER_ENDED", Code::kAborted};
    case Reason::kOwnerUnavailable:    return {"OWNER_UNAVAILABLE", Code::kUnavailable};
    case Reason::kClusterUnavailable:  return {"CLUSTER_UNAVAILABLE", Code::kUnavailable};
    case Reason::kServerAlive:         return {"SERVER_ALIVE", Code::kFailedPrecondition};
    case Reason::kCancelled:           return {"CANCELLED", Code::kCancelled};
    case Reason::kDeadlineExceeded:    return {"DEADLINE_EXCEEDED", Code::kDeadlineExceeded};
    case Reason::kInternal:            break;
  }
  // clang-format on
  return {"INTERNAL", Code::kInternal};
}

}  // namespace

std::string_view ReasonName(Reason reason) { return FactsOf(reason).name; }

absl::Status MakeError(Reason reason, std::string_view message) {
  absl::Status status(FactsOf(reason).code, message);
  status.SetPayload(kReasonKey, absl::Cord(ReasonName(reason)));
  return status;
}

absl::Status LimitExceeded(std::string_view name, int64_t limit,
                           int64_t asked) {
  absl::Status status = Error(Reason::kLimitExceeded, asked,
                              " is over the limit ", name, " of ", limit);
  status = WithDetail(std::move(status), "limit", name);
  return WithDetail(std::move(status), "value", absl::StrCat(limit));
}

absl::Status WithDetail(absl::Status status, std::string_view key,
                        std::string_view value) {
  status.SetPayload(absl::StrCat(kDetailPrefix, key), absl::Cord(value));
  return status;
}

absl::Status WithMessage(const absl::Status& status, std::string_view message) {
  absl::Status changed(status.code(), message);
  status.ForEachPayload([&](std::string_view key, const absl::Cord& value) {
    changed.SetPayload(key, value);
  });
  return changed;
}

absl::Status WithPrefix(const absl::Status& status, std::string_view prefix) {
  return WithMessage(status, absl::StrCat(prefix, status.message()));
}

std::string ReasonOf(const absl::Status& status) {
  return std::string(status.GetPayload(kReasonKey).value_or(absl::Cord()));
}

bool HasReason(const absl::Status& status, Reason reason) {
  return status.GetPayload(kReasonKey) == ReasonName(reason);
}

std::vector<std::pair<std::string, std::string>> DetailsOf(
    const absl::Status& status) {
  std::vector<std::pair<std::string, std::string>> details;
  status.ForEachPayload([&](std::string_view key, const absl::Cord& value) {
    if (absl::ConsumePrefix(&key, kDetailPrefix)) {
      details.emplace_back(key, std::string(value));
    }
  });
  return details;
}

std::optional<std::string> DetailOf(const absl::Status& status,
                                    std::string_view key) {
  const auto value = status.GetPayload(absl::StrCat(kDetailPrefix, key));
  return value ? std::optional(std::string(*value)) : std::nullopt;
}

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 100;
  if (text.size() <= kLongest) {
    return absl::StrCat("'", absl::Utf8SafeCHexEscape(text), "'");
  }
  size_t cut = kLongest;
  while (cut > 0 && (text[cut] & 0xc0) == 0x80)
    --cut;  // Not inside a character.
  return absl::StrCat("'", absl::Utf8SafeCHexEscape(text.substr(0, cut)),
                      "...'");
}

}  // namespace tensord::inline runtime
