#include "core/runtime/allocator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <utility>
#include <vector>

#include "absl/base/config.h"
#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "core/runtime/derived_cache.h"
#include "core/runtime/error.h"
#include "core/runtime/heap.h"
#include "core/runtime/pacer.h"
#include "core/runtime/rounding.h"
#include "core/runtime/string_blocks.h"

// AddressSanitizer knows nothing of blocks. Poison shows it where a buffer
// ends, and that a kept block is free.
#if ABSL_HAVE_FEATURE(address_sanitizer)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

namespace tensord::inline runtime {
namespace {

// From this size on, a block is a mapping of its own.
constexpr int64_t kLarge = 128 << 10;
constexpr int64_t kHugePage = 2 << 20;

int64_t CapacityFor(int64_t bytes) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t aligned =
      RoundUp(std::max<int64_t>(bytes, 1), Buffer::kAlignment);
  return aligned < kLarge ? aligned : RoundUp(bytes, page);
}

// malloc with the alignment done by hand, which is several times faster than
// aligned_alloc. The byte before the block says where malloc's began.
std::byte* AllocateSmall(int64_t capacity) {
  auto* start =
      static_cast<std::byte*>(std::malloc(capacity + Buffer::kAlignment));
  if (start == nullptr) return nullptr;
  const size_t skip = Buffer::kAlignment -
                      reinterpret_cast<uintptr_t>(start) % Buffer::kAlignment;
  start[skip - 1] = static_cast<std::byte>(skip);
  ASAN_POISON_MEMORY_REGION(start, capacity + Buffer::kAlignment);
  return start + skip;
}

void FreeSmall(std::byte* data) {
  ASAN_UNPOISON_MEMORY_REGION(data - 1, 1);
  std::free(data - std::to_integer<int>(data[-1]));
}

std::byte* Map(int64_t capacity, int protection = PROT_READ | PROT_WRITE) {
  const int64_t slack = capacity >= kHugePage ? kHugePage : 0;
  void* mapping = mmap(nullptr, capacity + slack, protection,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto* start = static_cast<std::byte*>(mapping);
  if (slack == 0) return start;
  const int64_t skip = -reinterpret_cast<uintptr_t>(start) % kHugePage;
  if (skip > 0) munmap(start, skip);
  munmap(start + skip + capacity, slack - skip);
  madvise(start + skip, capacity, MADV_HUGEPAGE);
  return start + skip;
}

// Moves a mapping's pages to the start of a longer one. The place is reserved
// first, so that it is aligned and huge pages move whole.
std::byte* Remap(std::byte* data, int64_t length, int64_t new_length) {
  std::byte* place = Map(new_length, PROT_NONE);
  if (place == nullptr) return nullptr;
  if (mremap(data, length, new_length, MREMAP_MAYMOVE | MREMAP_FIXED, place) ==
      MAP_FAILED) {
    // The kernel may already have freed the place for other threads to map, so
    // it cannot be unmapped here. It holds no memory.
    return nullptr;
  }
  madvise(place, new_length, MADV_HUGEPAGE);
  ASAN_UNPOISON_MEMORY_REGION(data, length);
  return place;
}

absl::Status SystemIsFull(int64_t bytes) {
  return Error(Reason::kMemoryLimit, "the system has no room for ", bytes,
               " bytes");
}

}  // namespace

// Raw memory, and the free mappings that are being kept.
class Allocator::Blocks {
 public:
  ~Blocks() { Shrink(0); }

  // A block, or null. The mappings still kept afterwards fit in what `root` has
  // left.
  std::byte* Take(int64_t capacity, const Budget& root) {
    std::byte* data =
        capacity < kLarge ? AllocateSmall(capacity) : Reuse(capacity);
    Shrink(root.limit() - root.used());
    if (data == nullptr || capacity < kLarge) ExpectResident(capacity, root);
    return data != nullptr || capacity < kLarge ? data : Map(capacity);
  }

  void Give(std::byte* data, int64_t capacity) {
    if (capacity < kLarge) return FreeSmall(data);
    absl::MutexLock lock(mutex_);
    kept_.emplace(capacity, Kept{data, round_});
    kept_bytes_ += capacity;
  }

  void ReleaseIdle() {
    std::vector<std::pair<std::byte*, int64_t>> idle;
    {
      absl::MutexLock lock(mutex_);
      std::erase_if(kept_, [&, round = round_++](const auto& entry) {
        if (entry.second.round == round) return false;
        idle.emplace_back(entry.second.data, entry.first);
        kept_bytes_ -= entry.first;
        return true;
      });
    }
    for (const auto& [data, capacity] : idle) munmap(data, capacity);
  }

  int64_t kept_bytes() const {
    return kept_bytes_.load(std::memory_order_relaxed);
  }

  // Unmaps what is kept, until the rest fits in `room`.
  void Shrink(int64_t room) {
    if (kept_bytes() <= std::max<int64_t>(room, 0)) return;
    absl::MutexLock lock(mutex_);
    while (!kept_.empty() && kept_bytes_ > room) {
      const auto largest = std::prev(kept_.end());
      munmap(largest->second.data, largest->first);
      kept_bytes_ -= largest->first;
      kept_.erase(largest);
    }
  }

  // Serialises Buffer::Grow, which is rare and short.
  absl::Mutex growth;

 private:
  struct Kept {
    std::byte* data;
    int64_t round;
  };

  // A kept mapping that is at most a quarter too large, cut to size.
  std::byte* Reuse(int64_t capacity) {
    absl::ReleasableMutexLock lock(mutex_);
    auto found = kept_.lower_bound(capacity);
    if (found == kept_.end() || found->first > capacity + capacity / 4)
      return nullptr;
    // The one freed last is the likeliest to be in the cache.
    found = std::prev(kept_.upper_bound(found->first));
    const auto [size, kept] = *found;
    kept_.erase(found);
    kept_bytes_ -= size;
    lock.Release();
    if (size > capacity) munmap(kept.data + capacity, size - capacity);
    return kept.data;
  }

  absl::Mutex mutex_;
  std::multimap<int64_t, Kept> kept_ ABSL_GUARDED_BY(mutex_);
  int64_t round_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<int64_t> kept_bytes_ = 0;
};

Allocator::Allocator()
    : blocks_(std::make_unique<Blocks>()),
      derived_(std::make_unique<DerivedCache>()) {}

Allocator::~Allocator() = default;

absl::StatusOr<std::shared_ptr<Buffer>> Allocator::Allocate(
    const std::shared_ptr<Budget>& budget, int64_t bytes, Overdraft overdraft) {
  if (bytes < 0 || bytes > int64_t{1} << 62) {
    return Error(Reason::kMemoryLimit,
                 "no machine has room for a buffer this large");
  }
  ABSL_RETURN_IF_ERROR(budget->CheckCouldHold(bytes));
  const int64_t capacity = CapacityFor(bytes);
  if (Pacer* pacer = Pacer::Current()) {
    ABSL_RETURN_IF_ERROR(pacer->WillAllocate(*budget, capacity));
  }
  absl::Status charged = Charge(*budget, capacity);
  if (!charged.ok() && (overdraft == Overdraft::kRefused ||
                        !budget->Charge(capacity, overdraft).ok())) {
    return charged;
  }

  std::byte* data = blocks_->Take(capacity, budget->root());
  if (data == nullptr) {
    budget->Refund(capacity);
    return SystemIsFull(bytes);
  }
  ASAN_UNPOISON_MEMORY_REGION(data, bytes);
  ASAN_POISON_MEMORY_REGION(data + bytes, capacity - bytes);
  return std::make_shared<Buffer>(*this, budget, data, bytes, capacity,
                                  /*overdrawn=*/!charged.ok());
}

absl::Status Allocator::Charge(Budget& budget, int64_t bytes,
                               Overdraft overdraft) {
  while (true) {
    absl::Status charged = budget.Charge(bytes);
    if (charged.ok()) return charged;
    const Budget* full = budget.ShortOf(bytes);
    if (full != nullptr &&
        !derived_->MakeRoom(*full, bytes - (full->limit() - full->used()))) {
      return budget.Charge(bytes, overdraft);
    }
  }
}

void Allocator::ReleaseIdle() { blocks_->ReleaseIdle(); }

int64_t Allocator::kept_bytes() const { return blocks_->kept_bytes(); }

Buffer::Buffer(Allocator& allocator, std::shared_ptr<Budget> budget,
               std::byte* data, int64_t size, int64_t capacity, bool overdrawn)
    : allocator_(allocator),
      budget_(std::move(budget)),
      data_(data),
      size_(size),
      capacity_(capacity),
      reach_(capacity),
      mark_(size),
      overdrawn_(overdrawn) {}

Buffer::~Buffer() {
  WillChange();
  if (reach() > capacity_) munmap(data_ + capacity_, reach() - capacity_);
  ASAN_POISON_MEMORY_REGION(data_, capacity_);
  allocator_.blocks_->Give(data_, capacity_);
  budget_->Refund(capacity_);
  if (Pacer* pacer = Pacer::Current()) pacer->HasFreed(capacity_);
}

bool Buffer::growable() const { return reach() >= kLarge; }

absl::Status Buffer::Grow(int64_t bytes) {
  const absl::MutexLock lock(allocator_.blocks_->growth);
  if (bytes <= size()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(budget_->CheckCouldHold(bytes));
  // Addresses for half as much again make moving O(1) a byte, amortised. Memory
  // is charged to the end of the huge page that a first touch may bring in.
  const int64_t mapped =
      bytes <= reach() ? reach() : CapacityFor(bytes + bytes / 2);
  const int64_t capacity = std::min(mapped, RoundUp(bytes, kHugePage));
  ABSL_RETURN_IF_ERROR(allocator_.Charge(*budget_, capacity - capacity_));
  const Budget& root = budget_->root();
  allocator_.blocks_->Shrink(root.limit() - root.used());
  ExpectResident(capacity - capacity_, root);
  if (mapped > reach()) {
    std::byte* moved = Remap(data_, reach(), mapped);
    if (moved == nullptr) {
      budget_->Refund(capacity - capacity_);
      return SystemIsFull(bytes);
    }
    data_ = moved;
    reach_ = mapped;
  }
  ASAN_UNPOISON_MEMORY_REGION(data_, capacity);
  size_ = capacity_ = capacity;
  return absl::OkStatus();
}

absl::Status Buffer::Keep() {
  if (strings_ && budget_->ShortOf(0)) {
    for (const StringBlocks::Block& block : strings_->List()) {
      ABSL_RETURN_IF_ERROR(block->Keep());
    }
  }
  if (!overdrawn_) return absl::OkStatus();
  if (!allocator_.Charge(*budget_, 0).ok()) {
    if (const Budget* full = budget_->ShortOf(0)) return full->Refusal(size());
  }
  overdrawn_ = false;
  return absl::OkStatus();
}

DerivedCache& Buffer::derived() const { return *allocator_.derived_; }

void Buffer::DropDerived() const { derived().DropAll(*this); }

}  // namespace tensord::inline runtime
