#include "tensord/client/error.h"

#include "absl/strings/numbers.h"
#include "tensord/internal/v1/status.pb.h"

namespace tensord::client {
namespace {

using ::tensord::internal::v1::ErrorInfo;

ErrorInfo InfoOf(const absl::Status& status) {
  ErrorInfo info;
  const auto payload = status.GetPayload(internal::kErrorInfoUrl);
  if (payload && !info.ParseFromString(*payload)) info.Clear();
  return info;
}

}  // namespace

std::string ErrorReason(const absl::Status& status) {
  return InfoOf(status).reason();
}

std::optional<int> ErrorStep(const absl::Status& status) {
  int step = 0;
  if (!absl::SimpleAtoi(ErrorDetail(status, "step").value_or(""), &step)) {
    return std::nullopt;
  }
  return step;
}

std::optional<std::string> ErrorDetail(const absl::Status& status,
                                       std::string_view name) {
  const ErrorInfo info = InfoOf(status);
  const auto found = info.metadata().find(name);
  if (found == info.metadata().end()) return std::nullopt;
  return found->second;
}

}  // namespace tensord::client
