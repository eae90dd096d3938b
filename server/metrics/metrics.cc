#include "server/metrics/metrics.h"

#include <span>
#include <utility>

#include "absl/log/log.h"
#include "prometheus/histogram.h"
#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"

namespace tensord::metrics {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using Samples = std::vector<ClientMetric>;
using Labels = std::vector<ClientMetric::Label>;

std::unique_ptr<prometheus::Histogram> HistogramOfSeconds() {
  return std::make_unique<prometheus::Histogram>(
      std::vector<double>{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01,
                          0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60});
}

// It serves a counter and a gauge alike.
ClientMetric Sample(int64_t value, Labels labels = {}) {
  const auto number = static_cast<double>(value);
  return {.label = std::move(labels), .counter = {number}, .gauge = {number}};
}

void AddByCode(std::span<const std::atomic<int64_t>> counts,
               const ClientMetric::Label& method, Samples& samples) {
  for (size_t index = 0; index < counts.size(); ++index) {
    const auto code = static_cast<absl::StatusCode>(index);
    const int64_t count = counts[index];
    if (count == 0 && code != absl::StatusCode::kOk) continue;
    samples.push_back(
        Sample(count, {method, {"code", absl::StatusCodeToString(code)}}));
  }
}

MetricFamily Counter(const char* name, const char* help, Samples samples) {
  return {name, help, prometheus::MetricType::Counter, std::move(samples)};
}

MetricFamily Gauge(const char* name, const char* help, Samples samples) {
  return {name, help, prometheus::MetricType::Gauge, std::move(samples)};
}

MetricFamily Histogram(const char* name, const char* help, Samples samples) {
  return {name, help, prometheus::MetricType::Histogram, std::move(samples)};
}

}  // namespace

Metrics::Method::Method(std::string name)
    : name_(std::move(name)), durations_(HistogramOfSeconds()) {}

Metrics::Method::~Method() = default;

void Metrics::Method::Count(absl::StatusCode code) {
  ++calls_[static_cast<int>(code)];
}

void Metrics::Method::CountForwarded(absl::StatusCode code) {
  ++forwarded_[static_cast<int>(code)];
}

void Metrics::Method::ObserveDuration(absl::Duration duration) {
  durations_->Observe(absl::ToDoubleSeconds(duration));
}

Metrics::Metrics(const std::vector<std::string>& methods)
    : queue_waits_(HistogramOfSeconds()) {
  for (const std::string& name : methods) {
    Method& method = *methods_.emplace_back(std::make_unique<Method>(name));
    by_name_.emplace(method.name(), &method);
  }
  // Prometheus sees no increase in the first sample of a series.
  for (const char* limit : {"max_connections", "memory_limit",
                            "process_memory_limit", "reply_memory_limit",
                            "request_memory_limit", "transport_memory_limit"}) {
    refusals_.try_emplace(limit);
  }
}

Metrics::~Metrics() = default;

void Metrics::ObserveQueueWait(absl::Duration wait) {
  queue_waits_->Observe(absl::ToDoubleSeconds(wait));
}

void Metrics::CountRefusal(std::string_view limit, std::string_view what) {
  const auto now = std::chrono::steady_clock::now();
  absl::ReleasableMutexLock lock(mutex_);
  Refusals& refusals = refusals_[std::string(limit)];
  const int64_t count = ++refusals.count;
  if (now < refusals.quiet_until) return;
  refusals.quiet_until = now + std::chrono::seconds(10);
  lock.Release();
  LOG(WARNING) << "refused " << what << " at " << limit << " (" << count
               << " so far)";
}

std::string Metrics::Render(const Readings& readings) const {
  Samples refused;
  {
    const absl::MutexLock lock(mutex_);
    for (const auto& [limit, refusals] : refusals_) {
      refused.push_back(Sample(refusals.count, {{"limit", limit}}));
    }
  }
  Samples calls;
  Samples forwarded;
  Samples durations;
  for (const std::unique_ptr<Method>& method : methods_) {
    const ClientMetric::Label name{"method", method->name()};
    AddByCode(method->calls_, name, calls);
    AddByCode(method->forwarded_, name, forwarded);
    durations.emplace_back(method->durations_->Collect()).label = {name};
  }
  return prometheus::TextSerializer().Serialize({
      Counter("tensord_calls_total",
              "Calls that have ended, and requests in an ExecuteStream.",
              std::move(calls)),
      Counter("tensord_forwarded_calls_total",
              "The same for those that were for another server.",
              std::move(forwarded)),
      Histogram("tensord_call_duration_seconds",
                "The time from a call's arrival to its status.",
                std::move(durations)),
      Counter("tensord_refusals_total",
              "Calls and connections that were refused or ended at a limit.",
              std::move(refused)),
      Gauge("tensord_queue_requests",
            "Requests on a worker, or waiting for one or for a lock.",
            {Sample(readings.queue_requests)}),
      Gauge("tensord_idle_workers", "Workers that have no program to run.",
            {Sample(readings.idle_workers)}),
      Histogram("tensord_queue_wait_seconds",
                "The time that requests waited for a worker.",
                {queue_waits_->Collect()}),
      Counter("tensord_batches_total", "Batches in which calls shared work.",
              {Sample(batches_)}),
      Counter("tensord_batched_calls_total", "The calls in those batches.",
              {Sample(batched_calls_)}),
      Counter("tensord_transferred_bytes_total", "The bytes of all messages.",
              {Sample(received_, {{"direction", "received"}}),
               Sample(sent_, {{"direction", "sent"}})}),
      Gauge("tensord_memory_bytes", "Memory in use.",
            {Sample(readings.tensor_bytes, {{"kind", "tensors"}}),
             Sample(readings.bookkeeping_bytes, {{"kind", "bookkeeping"}}),
             Sample(readings.cached_bytes, {{"kind", "cached"}}),
             Sample(readings.connection_bytes, {{"kind", "connections"}}),
             Sample(readings.transport_bytes, {{"kind", "transport"}}),
             Sample(readings.request_bytes, {{"kind", "requests"}}),
             Sample(readings.reply_bytes, {{"kind", "replies"}})}),
      Gauge("tensord_memory_limit_bytes",
            "The limit on memory of the kind tensors.",
            {Sample(readings.memory_limit_bytes)}),
      Gauge("process_resident_memory_bytes", "The process's resident memory.",
            {Sample(readings.resident_bytes)}),
      Gauge("tensord_connections", "Open connections.", {Sample(connections_)}),
      Gauge("tensord_sessions", "Sessions, named and private.",
            {Sample(readings.sessions)}),
      Gauge("tensord_handles", "Open handles.", {Sample(readings.handles)}),
      Gauge("tensord_open_streams", "Streaming calls in progress.",
            {Sample(readings.open_streams)}),
      Gauge("tensord_unloadable_sessions",
            "Sessions that are on disk but cannot be opened.",
            {Sample(readings.unloadable_sessions)}),
      Counter("tensord_storage_errors_total",
              "Failures to read or write the data directory.",
              {Sample(readings.storage_errors)}),
      Counter("tensord_cluster_errors_total",
              "Failed requests to the Kubernetes API server.",
              {Sample(readings.cluster_errors)}),
      Counter("tensord_reload_errors_total",
              "Changes to the tokens or the certificates that were refused.",
              {Sample(readings.reload_errors)}),
  });
}

}  // namespace tensord::metrics
