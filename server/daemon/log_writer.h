// Writes the log to standard error.

#ifndef TENSORD_SERVER_DAEMON_LOG_WRITER_H_
#define TENSORD_SERVER_DAEMON_LOG_WRITER_H_

#include <string>
#include <utility>

#include "absl/base/log_severity.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/log/log_entry.h"
#include "absl/log/log_sink.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace tensord::daemon {

// gRPC and protobuf log a line for each failed handshake or malformed string,
// with which anyone could fill the disk. So each of a library's log statements
// is written at most every ten seconds, and escaped. Thread-safe.
class LogWriter final : public absl::LogSink {
 public:
  // Stands in for Abseil's own writer, for as long as it lives.
  LogWriter();
  ~LogWriter() override;

  void Send(const absl::LogEntry& entry) override;

 private:
  bool IsDue(const absl::LogEntry& entry);

  const absl::LogSeverityAtLeast threshold_;
  absl::Mutex mutex_;
  // By file and line.
  absl::flat_hash_map<std::pair<std::string, int>, absl::Time> quiet_until_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::daemon

#endif  // TENSORD_SERVER_DAEMON_LOG_WRITER_H_
