#include "server/store/program_table.h"

#include <utility>

namespace tensord {

ProgramTable::Program ProgramTable::FindLocked(std::string_view name) const {
  mutex_.AssertReaderHeld();
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : found->second.program;
}

ProgramTable::Entry ProgramTable::Get(std::string_view name) const {
  const absl::ReaderMutexLock lock(mutex_);
  const auto found = entries_.find(name);
  return found == entries_.end() ? Entry() : found->second;
}

Page<ProgramTable::Entry> ProgramTable::List(const PageRequest& request) const {
  const absl::ReaderMutexLock lock(mutex_);
  return PageOf<Entry>(
      entries_, request, [](const std::string&, const Entry& entry) {
        return entry.program ? std::optional(entry) : std::nullopt;
      });
}

int64_t ProgramTable::size() const {
  const absl::ReaderMutexLock lock(mutex_);
  return static_cast<int64_t>(entries_.size());
}

std::vector<ProgramTable::Entry> ProgramTable::All() const {
  const absl::ReaderMutexLock lock(mutex_);
  std::vector<Entry> all;
  all.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) all.push_back(entry);
  return all;
}

void ProgramTable::Put(Entry entry) {
  const absl::MutexLock lock(mutex_);
  std::swap(entries_[entry.name], entry);  // The old one goes after the lock.
}

void ProgramTable::Erase(std::string_view name) {
  Program erased;  // It goes after the lock.
  const absl::MutexLock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) return;
  erased = std::move(entries_.extract(found).mapped().program);
}

}  // namespace tensord
