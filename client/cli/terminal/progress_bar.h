// Shows how far a transfer has come.

#ifndef TENSORD_CLIENT_CLI_TERMINAL_PROGRESS_BAR_H_
#define TENSORD_CLIENT_CLI_TERMINAL_PROGRESS_BAR_H_

#include <unistd.h>

#include <cstdint>
#include <iostream>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {

// One line on standard error, if that is a terminal. It appears only once the
// transfer has taken a moment, and the destructor erases it.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (drawn_ > start_) std::cerr << "\r\x1b[K";
  }

  void Update(int64_t done, int64_t total) {
    if (!on_terminal_ || total == 0) return;
    const absl::Time now = absl::Now();
    if (now - drawn_ < absl::Milliseconds(100)) return;
    drawn_ = now;
    const double share = static_cast<double>(done) / total;
    std::cerr << absl::StrFormat(
        "\r[%-30s] %3.0f%%  %s of %s  %s/s\x1b[K",
        std::string(static_cast<int>(share * 30), '='), share * 100,
        ByteSize(done), ByteSize(total),
        ByteSize(done / absl::ToDoubleSeconds(now - start_)));
  }

 private:
  const bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  const absl::Time start_ = absl::Now();
  absl::Time drawn_ = start_;
};

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_TERMINAL_PROGRESS_BAR_H_
