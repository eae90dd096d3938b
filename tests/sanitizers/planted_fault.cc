// Commits the fault that its argument names, for a sanitizer to report.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "core/runtime/allocator.h"

int main(int argc, char** argv) {
  tensord::Allocator allocator;
  const auto budget = std::make_shared<tensord::Budget>("limit", 1 << 30);
  const auto allocate = [&](int64_t bytes) {
    return allocator.Allocate(budget, bytes).value();
  };
  const std::string_view fault = argc == 2 ? argv[1] : "";
  if (fault == "small_overrun" || fault == "large_overrun") {
    const auto buffer = allocate(fault == "small_overrun" ? 12 : 1'000'001);
    buffer->data()[buffer->size()] = std::byte{1};
  } else if (fault == "use_after_free") {
    std::byte* const freed = allocate(1'000'000)->data();
    *freed = std::byte{1};
  } else if (fault == "overflow") {
    return std::numeric_limits<int>::max() + argc;
  } else if (fault == "leak") {
    // On a thread, whose stack then holds no stray copy of the pointer.
    std::thread([] { std::make_unique<int>().release(); }).join();  // NOLINT
  } else if (fault == "race") {
    int count = 0;
    const auto add_under_the_wrong_lock = [&count] {
      absl::Mutex own;
      const absl::MutexLock lock(own);
      ++count;
    };
    const std::jthread other(add_under_the_wrong_lock);
    add_under_the_wrong_lock();
  }
  return 0;
}
