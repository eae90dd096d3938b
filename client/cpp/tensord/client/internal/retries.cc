#include "tensord/client/internal/retries.h"

#include <algorithm>

#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "tensord/client/error.h"

namespace tensord::client::internal {
namespace {

constexpr absl::Duration kLongestPause = absl::Seconds(1);
constexpr absl::Duration kLongestLookup = absl::Seconds(30);
// The server keeps a request id for a minute longer.
constexpr absl::Duration kLastWrite = absl::Minutes(4);
// A pod's restart fits in the first. The second may be for a mistyped address.
constexpr absl::Duration kWindow = absl::Seconds(120);
constexpr absl::Duration kWindowWithoutAnswer = absl::Seconds(30);

// gRPC tells a refused certificate from a dead connection only in words.
bool IsTlsRefusal(const absl::Status& status) {
  return absl::StrContains(status.message(), "SSL_ERROR_SSL") ||
         absl::StrContains(status.message(), "Hostname Verification") ||
         absl::StrContains(status.message(), "is not in peer certificate");
}

}  // namespace

Retries::Retries(const RetryPolicy& policy, Kind kind, absl::Duration timeout,
                 absl::Time began)
    : policy_(policy),
      kind_(kind),
      deadline_(began + timeout),
      latest_(kind == kWrite ? std::min(deadline_, began + kLastWrite)
                             : deadline_) {}

absl::Time Retries::deadline() const {
  if (kind_ != kLookup) return deadline_;
  return std::min(deadline_, absl::Now() + kLongestLookup);
}

bool Retries::IsTransient(const absl::Status& status) const {
  if (status.ok() || kind_ == kNever) return false;
  const std::string reason = ErrorReason(status);
  return reason == "OVERLOADED" || reason == "DRAINING" ||
         reason == "SESSION_MOVING" ||
         (kind_ != kIfRefused && absl::IsUnavailable(status) &&
          !(reason.empty() && IsTlsRefusal(status)));
}

bool Retries::Again(absl::Status& status) {
  if (absl::IsDeadlineExceeded(status) && !final_.ok()) {
    status = final_;
    return false;
  }
  if (!IsTransient(status)) return false;
  const absl::Time now = absl::Now();
  first_failure_ = std::min(first_failure_, now);
  const absl::Time end =
      first_failure_ + policy_.window.value_or(
                           policy_.answered ? kWindow : kWindowWithoutAnswer);
  const absl::Time next =
      std::min(end, now + backoff_ * absl::Uniform(absl::BitGen(), 0.5, 1.0));
  if (now >= end || next >= latest_) return false;
  if (deadline_ - next < kLongestPause) final_ = status;
  if (policy_.on_retry) policy_.on_retry(status, now - first_failure_);
  absl::SleepFor(next - absl::Now());
  backoff_ = std::min(2 * backoff_, kLongestPause);
  return InTime();  // The process may have been suspended.
}

}  // namespace tensord::client::internal
