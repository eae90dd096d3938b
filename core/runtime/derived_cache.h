// The one cache for what is derived from a buffer's bytes and worth keeping,
// such as a packed weight. Kernels use it through core/tensor/derived.h.

#ifndef TENSORD_CORE_RUNTIME_DERIVED_CACHE_H_
#define TENSORD_CORE_RUNTIME_DERIVED_CACHE_H_

#include <cstdint>
#include <memory>
#include <typeindex>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/synchronization/mutex.h"
#include "core/runtime/budget.h"
#include "core/runtime/buffer.h"

namespace tensord::inline runtime {

// A buffer's bytes from `begin` up to `end`.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool Overlaps(ByteRange other) const {
    return begin < other.end && other.begin < end;
  }
  friend bool operator==(const ByteRange&, const ByteRange&) = default;
};

// A derived copy. It must not hold its source, which it would keep alive, nor a
// pointer into it, since a buffer moves as it grows.
class Derived {
 public:
  virtual ~Derived() = default;

  // What dropping it gives back to its source's budget. Any thread may ask at
  // any time, and it must take no lock.
  virtual int64_t bytes() const = 0;

  // Catches up with some bytes that a patch has written, or notes them for
  // later. Returns false to be dropped instead. It cannot fail, and has no
  // Context to allocate from. Others may be using the copy meanwhile, but only
  // for views that end before `changed`, as when rows are appended.
  virtual bool Repair(const Buffer& /*source*/, ByteRange /*changed*/) {
    return false;
  }
};

// A copy goes when its source does, when the bytes that it depends on change
// and it cannot be repaired, and when memory is short. Thread-safe.
class DerivedCache {
 public:
  // Tells the copies of one buffer apart.
  struct Key {
    std::type_index kind;
    ByteRange depends_on;
    absl::InlinedVector<int64_t, 16> numbers;

    friend bool operator==(const Key&, const Key&) = default;
    template <typename H>
    friend H AbslHashValue(H state, const Key& key) {
      return H::combine(std::move(state), key.depends_on.begin, key.numbers);
    }
  };

  // While one lives, writing to the buffer drops none of its copies. Whoever
  // writes reports what has changed instead.
  class Repairs {
   public:
    explicit Repairs(const Buffer& source);
    Repairs(const Repairs&) = delete;
    Repairs& operator=(const Repairs&) = delete;
    ~Repairs();

    // Whether any copy is left to hear of changes.
    bool wanted() const { return !copies_.empty(); }
    // Comes after the bytes have been written.
    void Report(ByteRange changed);

   private:
    const Buffer& source_;
    std::vector<std::pair<Key, std::shared_ptr<Derived>>> copies_;
  };

  // Null if there is none.
  std::shared_ptr<Derived> Find(const Buffer& source, const Key& key);

  // Keeps `copy` if there is room to, and returns it. If the key has a copy
  // already, it returns that one instead.
  std::shared_ptr<Derived> Keep(const Buffer& source, const Key& key,
                                std::shared_ptr<Derived> copy);

  void Drop(const Buffer& source, const Key& key);
  void DropAll(const Buffer& source);

  // Drops copies under `budget`, the least recently used first, until they add
  // up to `bytes`. If all of them would not, it drops none and returns false.
  bool MakeRoom(const Budget& budget, int64_t bytes);

 private:
  struct Entry {
    std::shared_ptr<Derived> copy;
    uint64_t last_use = 0;
  };
  using Entries = absl::flat_hash_map<Key, Entry>;
  // Copies hold buffers, so none may be destroyed under the mutex.
  using Dropped = std::vector<std::shared_ptr<Derived>>;

  void Erase(const Buffer& source, const Key& key, Dropped& dropped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Keeps a buffer that is read through ever new views from filling memory.
  void Thin(const Buffer& source, Dropped& dropped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  absl::flat_hash_map<const Buffer*, Entries> by_source_
      ABSL_GUARDED_BY(mutex_);
  uint64_t uses_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_DERIVED_CACHE_H_
