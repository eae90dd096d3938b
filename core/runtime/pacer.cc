#include "core/runtime/pacer.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "core/runtime/context.h"

namespace tensord::inline runtime {
namespace {

// What any program may hold without asking.
constexpr int64_t kTriflingBytes = 256 << 10;

thread_local Pacer* pacer_of_thread = nullptr;

}  // namespace

Pacer::Scope::Scope(const Context& context) {
  Pacer* const pacer = pacer_of_thread;
  if (pacer == nullptr) return;
  presence_.emplace(context.pool());
  pacer->context_ = &context;
  pacer->held_bytes_ = 0;
  pacer->allowed_bytes_ = kTriflingBytes;
}

Pacer::Scope::~Scope() {
  Pacer* const pacer = pacer_of_thread;
  if (pacer == nullptr) return;
  pacer->OnEndOfScope();
  pacer->context_ = nullptr;
}

Pacer::Pacer() { pacer_of_thread = this; }

Pacer::~Pacer() { pacer_of_thread = nullptr; }

Pacer* Pacer::Current() {
  Pacer* const pacer = pacer_of_thread;
  return pacer != nullptr && pacer->context_ != nullptr ? pacer : nullptr;
}

absl::Status Pacer::WillAllocate(const Budget& budget, int64_t bytes) {
  if (bytes > allowed_bytes_ - held_bytes_) {
    ABSL_RETURN_IF_ERROR(AwaitRoom(budget, held_bytes_ + bytes));
    allowed_bytes_ = held_bytes_ + bytes;
  }
  held_bytes_ += bytes;
  return absl::OkStatus();
}

// The last holder of a stored tensor frees what it never allocated.
void Pacer::HasFreed(int64_t bytes) {
  held_bytes_ = std::max<int64_t>(held_bytes_ - bytes, 0);
}

}  // namespace tensord::inline runtime
