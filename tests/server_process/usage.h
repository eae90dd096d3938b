// What a running process has taken of the machine.

#ifndef TENSORD_TESTS_SERVER_PROCESS_USAGE_H_
#define TENSORD_TESTS_SERVER_PROCESS_USAGE_H_

#include <sys/types.h>

#include <cstdint>
#include <ctime>
#include <fstream>
#include <string>
#include <string_view>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace tensord {

// Of all its threads. Unlike the time on a clock, it does not grow while other
// processes have the CPUs, so a bound on it holds on a busy machine.
inline absl::Duration CpuTime(pid_t pid) {
  clockid_t clock{};
  timespec time{};
  ABSL_CHECK(clock_getcpuclockid(pid, &clock) == 0 &&
             clock_gettime(clock, &time) == 0)
      << "the process has ended";
  return absl::DurationFromTimespec(time);
}

// A size that /proc/PID/status gives under `label`.
inline int64_t StatusBytes(pid_t pid, std::string_view label) {
  std::ifstream status(absl::StrCat("/proc/", pid, "/status"));
  std::string word;
  while (status >> word && word != label) continue;
  int64_t kibibytes = 0;
  ABSL_CHECK(status >> kibibytes) << "the process has ended";
  return kibibytes << 10;
}

inline int64_t ResidentBytes(pid_t pid) { return StatusBytes(pid, "VmRSS:"); }
inline int64_t PeakResidentBytes(pid_t pid) {
  return StatusBytes(pid, "VmHWM:");
}

}  // namespace tensord

#endif  // TENSORD_TESTS_SERVER_PROCESS_USAGE_H_
