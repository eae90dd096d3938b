// The source of every buffer.

#ifndef TENSORD_CORE_RUNTIME_ALLOCATOR_H_
#define TENSORD_CORE_RUNTIME_ALLOCATOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "core/runtime/budget.h"
#include "core/runtime/buffer.h"

namespace tensord::inline runtime {

// Large blocks are mapped on huge pages, and kept for a while once free: the
// page faults of a fresh mapping cost more than most ops that fill it. Kept
// blocks give way as soon as the root budget needs their room. Thread-safe.
class Allocator {
 public:
  Allocator();
  ~Allocator();

  // Charges `budget` first, and fails with MEMORY_LIMIT if that cannot be done.
  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(
      const std::shared_ptr<Budget>& budget, int64_t bytes,
      Overdraft overdraft = Overdraft::kRefused);

  // As Budget::Charge, but the derived copies under a budget that is short make
  // room, if they take enough. Allocate charges in this way.
  absl::Status Charge(Budget& budget, int64_t bytes,
                      Overdraft overdraft = Overdraft::kRefused);

  // Gives the system the blocks that have been free since before the previous
  // call. Call it about once a second.
  void ReleaseIdle();

  // The bytes in free blocks that are being kept.
  int64_t kept_bytes() const;

 private:
  friend class Buffer;
  class Blocks;

  const std::unique_ptr<Blocks> blocks_;
  const std::unique_ptr<DerivedCache> derived_;
};

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_ALLOCATOR_H_
