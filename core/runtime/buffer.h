// A block of memory that is charged to a budget for as long as it lives.

#ifndef TENSORD_CORE_RUNTIME_BUFFER_H_
#define TENSORD_CORE_RUNTIME_BUFFER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"

namespace tensord::inline runtime {

class Allocator;
class Budget;
class DerivedCache;
class StringBlocks;

// Made by an Allocator, which must outlive it. The bytes start undefined.
class Buffer {
 public:
  static constexpr int64_t kAlignment = 64;

  // Takes over `capacity` bytes at `data`, already charged to `budget`.
  Buffer(Allocator& allocator, std::shared_ptr<Budget> budget, std::byte* data,
         int64_t size, int64_t capacity, bool overdrawn);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  std::byte* data() const { return data_; }
  int64_t size() const { return size_.load(std::memory_order_relaxed); }
  const Budget& budget() const { return *budget_; }

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

  // Tensors see only the bytes before a mark, which starts at size(). The rest
  // is room to append into, even while others read. Claim moves the mark if it
  // is at `from`, so that of two tensors that end there only one gets the room.
  bool Claim(int64_t from, int64_t to) {
    return to <= size() && mark_.compare_exchange_strong(from, to);
  }
  // Moves the mark anywhere. Only for the buffer's sole holder.
  void SetMark(int64_t mark) { mark_.store(mark); }

  // Whether it is a mapping of its own, which can grow without being copied.
  bool growable() const;
  // The size to which it can grow where it is.
  int64_t reach() const { return reach_.load(std::memory_order_relaxed); }
  // Makes a growable buffer at least `bytes` long, and charges only what it
  // adds. Within reach() any thread may do so while others read. Beyond that
  // the pages move, so nobody may be using data(), or a pointer from it.
  absl::Status Grow(int64_t bytes);

  // MEMORY_LIMIT if it was allocated on an overdraft that still stands.
  absl::Status Keep();

  // What its elements point to, if they are strings. It is set before anyone
  // else has the buffer.
  const std::shared_ptr<StringBlocks>& strings() const { return strings_; }
  void set_strings(std::shared_ptr<StringBlocks> strings) {
    strings_ = std::move(strings);
  }

  // Where the copies that are derived from the bytes are kept.
  DerivedCache& derived() const;
  // Comes before a write to the bytes, and drops those copies.
  void WillChange() const {
    if (has_derived_ && repairers_ == 0) DropDerived();
  }

 private:
  friend class DerivedCache;

  void DropDerived() const;

  Allocator& allocator_;
  const std::shared_ptr<Budget> budget_;
  std::shared_ptr<StringBlocks> strings_;
  std::byte* data_;
  std::atomic<int64_t> size_;
  int64_t capacity_;            // What is charged.
  std::atomic<int64_t> reach_;  // What is mapped. The rest is never touched.
  std::atomic<int64_t> mark_;
  std::atomic<bool> overdrawn_;
  mutable std::atomic<bool> has_derived_ = false;
  mutable std::atomic<int> repairers_ = 0;
};

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_BUFFER_H_
