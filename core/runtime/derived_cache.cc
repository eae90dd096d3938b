#include "core/runtime/derived_cache.h"

#include <algorithm>
#include <map>

namespace tensord::inline runtime {
namespace {

// What an entry is charged for itself.
constexpr int64_t kEntryBytes = 512;

constexpr int64_t kMostCopiesOfABuffer = 1024;

// Enough for an 8-bit weight that is widened to f32 in two orientations, and
// for a tiny one that is mostly padding once packed.
int64_t MostBytesDerivedFrom(const Buffer& source) {
  return 8 * source.size() + (16 << 20);
}

int64_t CostOf(const Derived& copy) { return copy.bytes() + kEntryBytes; }

}  // namespace

DerivedCache::Repairs::Repairs(const Buffer& source) : source_(source) {
  ++source.repairers_;
  if (!source.has_derived_) return;
  DerivedCache& cache = source.derived();
  const absl::MutexLock lock(cache.mutex_);
  const auto found = cache.by_source_.find(&source);
  if (found == cache.by_source_.end()) return;
  for (const auto& [key, entry] : found->second) {
    copies_.emplace_back(key, entry.copy);
  }
}

DerivedCache::Repairs::~Repairs() { --source_.repairers_; }

void DerivedCache::Repairs::Report(ByteRange changed) {
  std::erase_if(copies_, [&](const auto& keyed) {
    const auto& [key, copy] = keyed;
    if (!key.depends_on.Overlaps(changed) || copy->Repair(source_, changed)) {
      return false;
    }
    source_.derived().Drop(source_, key);
    return true;
  });
}

std::shared_ptr<Derived> DerivedCache::Find(const Buffer& source,
                                            const Key& key) {
  if (!source.has_derived_) return nullptr;
  const absl::MutexLock lock(mutex_);
  const auto entries = by_source_.find(&source);
  if (entries == by_source_.end()) return nullptr;
  const auto found = entries->second.find(key);
  if (found == entries->second.end()) return nullptr;
  found->second.last_use = ++uses_;
  return found->second.copy;
}

std::shared_ptr<Derived> DerivedCache::Keep(const Buffer& source,
                                            const Key& key,
                                            std::shared_ptr<Derived> copy) {
  if (!source.budget_->Charge(kEntryBytes).ok()) return copy;
  Dropped dropped;
  const absl::MutexLock lock(mutex_);
  const auto [kept, added] =
      by_source_[&source].try_emplace(key, Entry{copy, ++uses_});
  if (!added) {
    source.budget_->Refund(kEntryBytes);
    return kept->second.copy;
  }
  source.has_derived_ = true;
  Thin(source, dropped);
  return copy;
}

void DerivedCache::Drop(const Buffer& source, const Key& key) {
  Dropped dropped;
  const absl::MutexLock lock(mutex_);
  Erase(source, key, dropped);
}

void DerivedCache::DropAll(const Buffer& source) {
  Entries dropped;
  const absl::MutexLock lock(mutex_);
  if (auto found = by_source_.extract(&source)) dropped.swap(found.mapped());
  source.budget_->Refund(std::ssize(dropped) * kEntryBytes);
  source.has_derived_ = false;
}

bool DerivedCache::MakeRoom(const Budget& budget, int64_t bytes) {
  struct Candidate {
    const Buffer* source;
    Key key;
    int64_t cost;
  };
  Dropped dropped;
  const absl::MutexLock lock(mutex_);
  std::map<uint64_t, Candidate> by_use;
  int64_t total = 0;
  for (const auto& [source, entries] : by_source_) {
    if (!source->budget().IsWithin(budget)) continue;
    for (const auto& [key, entry] : entries) {
      const int64_t cost = CostOf(*entry.copy);
      by_use.emplace(entry.last_use, Candidate{source, key, cost});
      total += cost;
    }
  }
  if (total < bytes) return false;
  for (auto next = by_use.begin(); bytes > 0; ++next) {
    Erase(*next->second.source, next->second.key, dropped);
    bytes -= next->second.cost;
  }
  return true;
}

void DerivedCache::Erase(const Buffer& source, const Key& key,
                         Dropped& dropped) {
  const auto entries = by_source_.find(&source);
  if (entries == by_source_.end()) return;
  auto found = entries->second.extract(key);
  if (!found) return;
  dropped.push_back(std::move(found.mapped().copy));
  source.budget_->Refund(kEntryBytes);
  if (!entries->second.empty()) return;
  by_source_.erase(entries);
  // This comes last: once it is clear, the buffer may go without the mutex.
  source.has_derived_ = false;
}

void DerivedCache::Thin(const Buffer& source, Dropped& dropped) {
  const Entries& entries = by_source_.at(&source);
  int64_t bytes = 0;
  for (const auto& [key, entry] : entries) bytes += entry.copy->bytes();
  while (entries.size() > 1 && (std::ssize(entries) > kMostCopiesOfABuffer ||
                                bytes > MostBytesDerivedFrom(source))) {
    const auto oldest = std::ranges::min_element(
        entries, {}, [](const auto& keyed) { return keyed.second.last_use; });
    bytes -= oldest->second.copy->bytes();
    Erase(source, Key(oldest->first), dropped);
  }
}

}  // namespace tensord::inline runtime
