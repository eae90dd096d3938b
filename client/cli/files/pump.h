// Lets a caller that pulls bytes, such as an upload, read what a Producer
// pushes.

#ifndef TENSORD_CLIENT_CLI_FILES_PUMP_H_
#define TENSORD_CLIENT_CLI_FILES_PUMP_H_

#include <optional>
#include <string_view>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "client/cli/files/file.h"

namespace tensord::cli {

// Runs the producer on a thread of its own, which waits while a piece is
// unread.
class Pump {
 public:
  explicit Pump(const Producer& write)
      : thread_([this, write] {
          const absl::Status status =
              write([this](std::string_view piece) { return Offer(piece); });
          const absl::MutexLock lock(mutex_);
          result_ = status;
        }) {}

  ~Pump() {
    const absl::MutexLock lock(mutex_);
    abandoned_ = true;
  }

  // Fills `chunk`. The stream's last bytes come only once the producer has
  // succeeded, so they never complete an upload whose checksum is yet to fail.
  absl::Status Read(absl::Span<char> chunk) {
    const absl::MutexLock lock(mutex_);
    const auto ready = [this] { return !piece_.empty() || result_; };
    while (mutex_.Await(absl::Condition(&ready)), !result_ && !chunk.empty()) {
      const size_t size = piece_.copy(chunk.data(), chunk.size());
      piece_.remove_prefix(size);
      chunk.remove_prefix(size);
    }
    if (result_ && !result_->ok()) return *result_;
    return chunk.empty() ? absl::OkStatus()
                         : absl::DataLossError("it changed while it was read");
  }

 private:
  absl::Status Offer(std::string_view piece) {
    const absl::MutexLock lock(mutex_);
    piece_ = piece;
    const auto taken = [this] { return piece_.empty() || abandoned_; };
    mutex_.Await(absl::Condition(&taken));
    return abandoned_ ? absl::CancelledError() : absl::OkStatus();
  }

  absl::Mutex mutex_;  // Guards the next three.
  std::string_view piece_;
  std::optional<absl::Status> result_;
  bool abandoned_ = false;
  std::jthread thread_;
};

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_PUMP_H_
