#include "core/runtime/heap.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <mutex>

namespace tensord::inline runtime {
namespace {

// Asking the system takes under a hundredth of the time to fill this much.
constexpr int64_t kBytesPerCheck = 16 << 20;
// About what is resident without being charged, such as code.
constexpr int64_t kUnchargedBytes = 64 << 20;
// A block of this size may be filled long after it was expected.
constexpr int64_t kLargeBytes = 128 << 10;

// Since the last check.
std::atomic<int64_t> unchecked_bytes;
std::atomic<int64_t> unchecked_large_bytes;

std::mutex check_mutex;  // It guards the next.
// The system cannot tell what is yet to be filled, so every large block since
// the last trim is taken to be new memory.
int64_t most_resident_bytes = 0;

}  // namespace

int64_t ResidentBytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

void TrimHeap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void ExpectResident(int64_t bytes, const Budget& root) {
  if (bytes >= kLargeBytes) unchecked_large_bytes += bytes;
  if (unchecked_bytes.fetch_add(bytes) + bytes < kBytesPerCheck) return;
  // Whoever comes next waits here for the trim.
  const std::scoped_lock lock(check_mutex);
  const int64_t unchecked = unchecked_bytes;
  if (unchecked < kBytesPerCheck) return;
  const int64_t to_fill = unchecked_large_bytes.exchange(0);
  most_resident_bytes =
      std::max(most_resident_bytes, ResidentBytes()) + to_fill;
  if (most_resident_bytes - kUnchargedBytes > root.limit()) {
    TrimHeap();
    most_resident_bytes = ResidentBytes() + to_fill;
  }
  unchecked_bytes -= unchecked;
}

}  // namespace tensord::inline runtime
