// A hash table of row numbers. It holds no keys, only their hashes, so it needs
// no pointer into a tensor, and a row can be removed after its key has gone.

#ifndef TENSORD_CORE_KERNELS_TABLE_KEY_CHAINS_H_
#define TENSORD_CORE_KERNELS_TABLE_KEY_CHAINS_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/base/prefetch.h"
#include "absl/hash/hash.h"
#include "core/kernels/table/keys.h"
#include "core/runtime/context.h"

namespace tensord::kernels {

class KeyChains {
 public:
  static constexpr int64_t kMostRows = int64_t{1} << 31;

  // An empty one, for rows below `capacity`.
  static absl::StatusOr<KeyChains> Allocate(const Context& context,
                                            int64_t capacity) {
    if (capacity > kMostRows) {
      return LimitExceeded("max_table_rows", kMostRows, capacity);
    }
    const auto buckets = std::bit_ceil(static_cast<uint32_t>(capacity));
    const int64_t head_bytes = int64_t{buckets} * sizeof(uint32_t);
    ABSL_ASSIGN_OR_RETURN(
        std::shared_ptr<Buffer> memory,
        context.Allocate(head_bytes + capacity * int64_t{sizeof(Link)}));
    std::memset(memory->data(), 0xFF, head_bytes);
    return KeyChains(std::move(memory), buckets, capacity);
  }

  int64_t capacity() const { return capacity_; }
  int64_t bytes() const { return memory_->size(); }

  // Abseil's seed differs between processes, so callers cannot prepare keys
  // that collide.
  template <typename Key>
  static uint32_t Hash(const Key& key) {
    return static_cast<uint32_t>(absl::HashOf(ValueOfKey(key)));
  }

  void Insert(int64_t row, uint32_t hash) {
    links_[row] = {hash, std::exchange(HeadOf(hash), row)};
  }

  // The row must have been inserted.
  void Remove(int64_t row) {
    uint32_t* link = &HeadOf(links_[row].hash);
    while (*link != row) link = &links_[*link].next;
    *link = links_[row].next;
  }

  // The row, below `rows`, at which `keys` has `key`; or kNoRow.
  template <typename Key>
  int64_t Find(KeyReader<Key> keys, int64_t rows, const Key& key,
               uint32_t hash) const {
    for (uint32_t row = HeadOf(hash); row != kEnd; row = links_[row].next) {
      if (links_[row].hash == hash && row < rows && keys[row] == key) {
        return row;
      }
    }
    return kNoRow;
  }

  // Calls visit(row, hash) for some rows in order. Their buckets are fetched
  // ahead, since each is a miss in the cache.
  template <typename Key, typename Visit>
  void ForEachHash(KeyReader<Key> keys, int64_t begin, int64_t end,
                   Visit visit) const {
    std::array<uint32_t, 32> hashes;
    for (; begin < end; begin += hashes.size()) {
      const int64_t count = std::min(std::ssize(hashes), end - begin);
      for (int64_t i = 0; i < count; ++i) {
        hashes[i] = Hash(keys[begin + i]);
        absl::PrefetchToLocalCache(&HeadOf(hashes[i]));
      }
      for (int64_t i = 0; i < count; ++i) {
        const uint32_t head = HeadOf(hashes[i]);
        if (head != kEnd) absl::PrefetchToLocalCache(&links_[head]);
      }
      for (int64_t i = 0; i < count; ++i) visit(begin + i, hashes[i]);
    }
  }

 private:
  static constexpr uint32_t kEnd = 0xFFFF'FFFF;

  struct Link {
    uint32_t hash;
    uint32_t next;
  };

  KeyChains(std::shared_ptr<Buffer> memory, uint32_t buckets, int64_t capacity)
      : memory_(std::move(memory)),
        heads_(memory_->as<uint32_t>()),
        links_(reinterpret_cast<Link*>(heads_ + buckets)),
        mask_(buckets - 1),
        capacity_(capacity) {}

  uint32_t& HeadOf(uint32_t hash) const { return heads_[hash & mask_]; }

  std::shared_ptr<Buffer> memory_;
  uint32_t* heads_;
  Link* links_;  // By row.
  uint32_t mask_;
  int64_t capacity_;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TABLE_KEY_CHAINS_H_
