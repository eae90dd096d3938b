#include "server/host/resources.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace tensord::host {
namespace {

// The numbers that a file begins with. "max", which means no limit, ends them.
std::vector<int64_t> ReadNumbers(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

void Lower(Resources& resources, const std::filesystem::path& group) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    for (const int64_t limit : ReadNumbers(group / name)) {
      if (limit > 0) {
        resources.memory_bytes = std::min(resources.memory_bytes, limit);
      }
    }
  }
  // Either version yields a quota and then a period.
  std::vector<int64_t> cpu;
  for (const char* name :
       {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    for (const int64_t number : ReadNumbers(group / name))
      cpu.push_back(number);
  }
  if (cpu.size() == 2 && cpu[0] > 0 && cpu[1] > 0) {
    resources.cpus =
        std::min<int64_t>(resources.cpus, (cpu[0] - 1) / cpu[1] + 1);
  }
}

}  // namespace

Resources MachineResources() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
  return {.cpus = known ? CPU_COUNT(&allowed)
                        : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)),
          .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
}

Resources WithinCgroups(Resources resources,
                        const std::filesystem::path& root) {
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line reads ID:CONTROLLERS:PATH, with no controllers in version 2.
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    // A container often sees its own group at the top, whatever the path says.
    std::filesystem::path group = root / "sys/fs/cgroup" / fields[1];
    Lower(resources, group);
    for (const auto& part : std::filesystem::path(fields[2]).relative_path()) {
      Lower(resources, group /= part);
    }
  }
  return resources;
}

int64_t RaiseFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return sysconf(_SC_OPEN_MAX);
}

}  // namespace tensord::host
