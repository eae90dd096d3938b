// Shows ThreadSanitizer the locks of a prebuilt Abseil, which are made of
// atomics that it cannot see. Each function here takes the place of the
// library's own, calls that, and reports the ordering that it gave.

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <cstdlib>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);

// These libraries count references out of sight, which orders their frees.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the runtime looks for it.
extern "C" const char* __tsan_default_suppressions() {
  return "race:absl::*::Status::Unref\n"
         "called_from_lib:libabsl_status.so\n"
         "called_from_lib:libabsl_cord.so\n";
}

namespace {

// The library's definition of the function that calls this.
template <typename Result, typename... Parameters>
[[gnu::noinline]] auto Original() {
  Dl_info caller{};
  dladdr(__builtin_return_address(0), &caller);
  if (caller.dli_sname == nullptr) std::abort();
  return reinterpret_cast<Result (*)(const void* self, Parameters...)>(
      dlsym(RTLD_NEXT, caller.dli_sname));
}

// Spans a call into the library, which may evaluate any waiter's condition
// while the lock is held in a way that only the library knows.
class Inside {
 public:
  Inside(const void* releases, const void* acquires) : acquires_(acquires) {
    if (releases != nullptr) __tsan_release(const_cast<void*>(releases));
    AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
  }
  ~Inside() {
    AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
    if (acquires_ != nullptr) __tsan_acquire(const_cast<void*>(acquires_));
  }

 private:
  const void* const acquires_;
};

using Timeout = absl::synchronization_internal::KernelTimeout;

}  // namespace

#define TENSORD_INTERPOSE(function, releases, acquires) \
  ABSL_NO_THREAD_SAFETY_ANALYSIS void absl::function {  \
    static const auto original = Original<void>();      \
    const Inside inside(releases, acquires);            \
    original(this);                                     \
  }
TENSORD_INTERPOSE(Mutex::lock(), nullptr, this)
TENSORD_INTERPOSE(Mutex::lock_shared(), nullptr, this)
TENSORD_INTERPOSE(Mutex::unlock(), this, nullptr)
TENSORD_INTERPOSE(Mutex::unlock_shared(), this, nullptr)
TENSORD_INTERPOSE(Notification::Notify(), &notified_yet_, nullptr)
TENSORD_INTERPOSE(Notification::WaitForNotification() const, nullptr,
                  &notified_yet_)
#undef TENSORD_INTERPOSE

bool absl::Notification::WaitForNotificationWithTimeout(
    Duration timeout) const {
  static const auto original = Original<bool, Duration>();
  const Inside inside(nullptr, &notified_yet_);
  return original(this, timeout);
}

ABSL_NO_THREAD_SAFETY_ANALYSIS bool absl::Mutex::try_lock() {
  static const auto original = Original<bool>();
  const bool locked = original(this);
  if (locked) __tsan_acquire(this);
  return locked;
}

ABSL_NO_THREAD_SAFETY_ANALYSIS bool absl::Mutex::LockWhenCommon(
    const Condition& condition, Timeout timeout, bool write) {
  static const auto original =
      Original<bool, const Condition&, Timeout, bool>();
  const Inside inside(nullptr, this);
  return original(this, condition, timeout, write);
}

bool absl::Mutex::AwaitCommon(const Condition& condition, Timeout timeout) {
  static const auto original = Original<bool, const Condition&, Timeout>();
  const Inside inside(this, this);
  return original(this, condition, timeout);
}

bool absl::CondVar::WaitCommon(Mutex* mutex, Timeout timeout) {
  static const auto original = Original<bool, Mutex*, Timeout>();
  const Inside inside(mutex, mutex);
  return original(this, mutex, timeout);
}
