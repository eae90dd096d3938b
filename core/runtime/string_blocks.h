// Keeps alive the bytes that a buffer's string elements point to.

#ifndef TENSORD_CORE_RUNTIME_STRING_BLOCKS_H_
#define TENSORD_CORE_RUNTIME_STRING_BLOCKS_H_

#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "core/runtime/buffer.h"

namespace tensord::inline runtime {

// It only ever gains blocks, and their bytes never change. Thread-safe.
class StringBlocks {
 public:
  void Add(std::shared_ptr<const Buffer> block) {
    const absl::MutexLock lock(mutex_);
    own_.push_back(std::move(block));
  }
  // Keeps all that `other` does, in O(1).
  void Borrow(std::shared_ptr<const StringBlocks> other) {
    const absl::MutexLock lock(mutex_);
    if (other.get() != this) borrowed_.push_back(std::move(other));
  }

 private:
  absl::Mutex mutex_;
  std::vector<std::shared_ptr<const Buffer>> own_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<const StringBlocks>> borrowed_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_STRING_BLOCKS_H_
