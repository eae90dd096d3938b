// Keeps alive the text that a buffer's string elements point to.
//
// The text lies in blocks, whose bytes never change. The blocks hang on a list
// whose links never change either. So one buffer can take on all the blocks of
// another in O(1), and two buffers can never hold each other.

#ifndef TENSORD_CORE_RUNTIME_STRING_BLOCKS_H_
#define TENSORD_CORE_RUNTIME_STRING_BLOCKS_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "core/runtime/buffer.h"
#include "core/runtime/context.h"

namespace tensord::inline runtime {

// Thread-safe. Whoever reads a buffer's elements while it may be patched, as a
// download does, holds its StringBlocks: that puts off their collection.
class StringBlocks {
 public:
  struct Link;
  using Held = std::shared_ptr<const Link>;
  using Block = std::shared_ptr<Buffer>;

  // What a block is charged beyond its bytes, for the objects that track it.
  static constexpr int64_t kOverhead = 384;

  // Adds a block of `bytes`, and returns them to be filled.
  absl::StatusOr<char*> Allocate(const Context& context, int64_t bytes);

  // Keeps the present blocks alive, whatever becomes of this object.
  Held Share() const;
  void Add(Held blocks);

  // With their overhead. A block that came by two ways counts twice.
  int64_t bytes() const;

  // Each block once, in the order of their addresses.
  std::vector<Block> List() const;
  void Replace(const std::vector<Block>& blocks);

  // About how many of bytes() no element needs any more.
  int64_t garbage() const { return garbage_; }
  void set_garbage(int64_t bytes) { garbage_ = bytes; }

  // The bytes that appends have added while others held the buffer. They are
  // garbage if it is written again at a length from before those appends.
  int64_t appended() const { return appended_; }
  void AddAppended(int64_t bytes) { appended_ += bytes; }
  int64_t TakeAppended() { return appended_.exchange(0); }

  // Whether the buffer's present writer has it to itself.
  bool exclusive() const { return exclusive_; }
  void set_exclusive(bool exclusive) { exclusive_ = exclusive; }

 private:
  mutable absl::Mutex mutex_;
  Held head_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int64_t> garbage_ = 0;
  std::atomic<int64_t> appended_ = 0;
  std::atomic<bool> exclusive_ = false;
};

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_STRING_BLOCKS_H_
