// What the server tells Prometheus. No label holds a caller's text, so there
// are no secrets in it, and the number of series is bounded.

#ifndef TENSORD_SERVER_METRICS_METRICS_H_
#define TENSORD_SERVER_METRICS_METRICS_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace prometheus {
class Histogram;
}  // namespace prometheus

namespace tensord::metrics {

// The figures that other parts keep anyway, read at each scrape.
struct Readings {
  int64_t queue_requests = 0;
  int64_t idle_workers = 0;
  int64_t tensor_bytes = 0;
  int64_t bookkeeping_bytes = 0;
  int64_t cached_bytes = 0;
  int64_t connection_bytes = 0;
  int64_t transport_bytes = 0;
  int64_t request_bytes = 0;
  int64_t reply_bytes = 0;
  int64_t resident_bytes = 0;
  int64_t memory_limit_bytes = 0;
  int64_t sessions = 0;
  int64_t handles = 0;
  int64_t open_streams = 0;
  int64_t unloadable_sessions = 0;
  int64_t storage_errors = 0;
  int64_t cluster_errors = 0;
  int64_t reload_errors = 0;
};

// The figures that are recorded as things happen. Thread-safe.
class Metrics {
 public:
  // The calls of one RPC.
  class Method {
   public:
    explicit Method(std::string name);
    ~Method();

    const std::string& name() const { return name_; }
    void Count(absl::StatusCode code);
    // For a call that was for another server, in place of Count.
    void CountForwarded(absl::StatusCode code);
    void ObserveDuration(absl::Duration duration);

   private:
    friend class Metrics;

    static constexpr int kCodes =
        static_cast<int>(absl::StatusCode::kUnauthenticated) + 1;

    const std::string name_;
    std::array<std::atomic<int64_t>, kCodes> calls_{};
    std::array<std::atomic<int64_t>, kCodes> forwarded_{};
    const std::unique_ptr<prometheus::Histogram> durations_;
  };

  explicit Metrics(const std::vector<std::string>& methods);
  ~Metrics();

  // `name` is one of the constructor's.
  Method& method(std::string_view name) const { return *by_name_.at(name); }

  // The gauge of open connections.
  std::atomic<int64_t>& connections() { return connections_; }

  void CountReceived(int64_t bytes) { received_ += bytes; }
  void CountSent(int64_t bytes) { sent_ += bytes; }
  void ObserveQueueWait(absl::Duration wait);
  // For a batch in which so many calls have shared work.
  void CountBatch(int calls) {
    ++batches_;
    batched_calls_ += calls;
  }

  // Counts that `what`, such as "a connection", has met `limit`, and logs it at
  // most every 10 seconds for each limit. Neither may be a caller's text.
  void CountRefusal(std::string_view limit, std::string_view what);

  // In Prometheus's text format.
  std::string Render(const Readings& readings) const;

 private:
  struct Refusals {
    int64_t count = 0;
    std::chrono::steady_clock::time_point quiet_until;
  };

  std::vector<std::unique_ptr<Method>> methods_;
  absl::flat_hash_map<std::string_view, Method*> by_name_;
  std::atomic<int64_t> connections_ = 0;
  std::atomic<int64_t> received_ = 0;
  std::atomic<int64_t> sent_ = 0;
  std::atomic<int64_t> batches_ = 0;
  std::atomic<int64_t> batched_calls_ = 0;
  const std::unique_ptr<prometheus::Histogram> queue_waits_;
  mutable absl::Mutex mutex_;
  std::map<std::string, Refusals> refusals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::metrics

#endif  // TENSORD_SERVER_METRICS_METRICS_H_
