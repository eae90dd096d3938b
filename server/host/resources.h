// The processors and the memory that this process may use.

#ifndef TENSORD_SERVER_HOST_RESOURCES_H_
#define TENSORD_SERVER_HOST_RESOURCES_H_

#include <cstdint>
#include <filesystem>

namespace tensord::host {

struct Resources {
  int cpus = 0;
  int64_t memory_bytes = 0;
};

// The machine's memory, and the processors that this process can run on.
Resources MachineResources();

// `resources`, lowered to the tightest limits of this process's cgroups (v1 or
// v2) and their ancestors. /proc and /sys are looked for under `root`.
Resources WithinCgroups(Resources resources,
                        const std::filesystem::path& root = "/");

// Lets the process open as many files as it may allow itself, and returns how
// many that is.
int64_t RaiseFileLimit();

}  // namespace tensord::host

#endif  // TENSORD_SERVER_HOST_RESOURCES_H_
