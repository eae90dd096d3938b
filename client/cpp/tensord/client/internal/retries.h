// When a failed call is sent again.

#ifndef TENSORD_CLIENT_INTERNAL_RETRIES_H_
#define TENSORD_CLIENT_INTERNAL_RETRIES_H_

#include <atomic>
#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace tensord::client::internal {

// What the calls of one client share. ClientOptions explains the first two.
struct RetryPolicy {
  std::optional<absl::Duration> window;
  std::function<void(const absl::Status&, absl::Duration)> on_retry;
  std::atomic<bool> answered = false;  // Whether a server ever has.
};

// The attempts of one call.
class Retries {
 public:
  enum Kind {
    kLookup,  // Quick, so an attempt has a deadline even if the call has none.
    kRead,    // Harmless to repeat.
    kWrite,   // Harmless for as long as the server keeps its request id.
    kIfRefused,  // Repeated only if it certainly had no effect.
    kNever,
  };

  Retries(const RetryPolicy& policy, Kind kind, absl::Duration timeout,
          absl::Time began = absl::Now());

  // Of an attempt that begins now.
  absl::Time deadline() const;

  // Whether another attempt may begin now.
  bool InTime() const { return absl::Now() < latest_; }

  // Takes an attempt's outcome. Either it pauses and returns true, or it leaves
  // the call's outcome in `status`.
  bool Again(absl::Status& status);

 private:
  bool IsTransient(const absl::Status& status) const;

  const RetryPolicy& policy_;
  const Kind kind_;
  const absl::Time deadline_;
  const absl::Time latest_;  // For an attempt to begin.
  absl::Duration backoff_ = absl::Milliseconds(20);
  absl::Time first_failure_ = absl::InfiniteFuture();
  // The last failure, if the attempt after it had little time.
  absl::Status final_;
};

}  // namespace tensord::client::internal

#endif  // TENSORD_CLIENT_INTERNAL_RETRIES_H_
