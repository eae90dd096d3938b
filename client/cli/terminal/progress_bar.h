// Shows how far a transfer has come.

#ifndef TENSORD_CLIENT_CLI_TERMINAL_PROGRESS_BAR_H_
#define TENSORD_CLIENT_CLI_TERMINAL_PROGRESS_BAR_H_

#include <unistd.h>

#include <iostream>
#include <memory>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {

// A callback that draws one line on standard error, if that is a terminal. The
// line appears only once the transfer has taken a moment, and goes with the
// callback's last copy. `size` stands in for an unknown total.
inline auto ProgressBar(int64_t size = 0) {
  struct Line {
    ~Line() {
      if (drawn > start) std::cerr << "\r\x1b[K";
    }
    const bool on_terminal = isatty(STDERR_FILENO) != 0;
    const absl::Time start = absl::Now();
    absl::Time drawn = start;
  };
  return [size, line = std::make_shared<Line>()](int64_t done, int64_t total) {
    if (total == 0) total = size;
    const absl::Time now = absl::Now();
    if (!line->on_terminal || total == 0 ||
        now - line->drawn < absl::Milliseconds(100))
      return;
    line->drawn = now;
    const double share = static_cast<double>(done) / total;
    std::cerr << absl::StrFormat(
        "\r[%-30s] %3.0f%%  %s of %s  %s/s\x1b[K",
        std::string(static_cast<int>(share * 30), '='), share * 100,
        ByteSize(done), ByteSize(total),
        ByteSize(done / absl::ToDoubleSeconds(now - line->start)));
  };
}

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_TERMINAL_PROGRESS_BAR_H_
