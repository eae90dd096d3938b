#include "server/sessions/program_table.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/program/linkage.h"
#include "server/sessions/name_table.h"

namespace tensord::sessions {

const ProgramTable::Entry* ProgramTable::FindLocked(
    std::string_view name) const {
  mutex_.AssertReaderHeld();
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : &found->second;
}

uint64_t ProgramTable::VersionOf(std::string_view name) const {
  const absl::ReaderMutexLock lock(mutex_);
  const Entry* entry = FindLocked(name);
  return entry ? entry->version : 0;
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

absl::Status ProgramTable::CheckChange(
    absl::Span<const Program> defined,
    absl::Span<const std::string_view> deleted) const {
  absl::flat_hash_map<std::string_view, Program> changed;
  for (const Program& program : defined) changed[program->name()] = program;
  for (const std::string_view name : deleted) changed[name] = nullptr;

  const absl::ReaderMutexLock lock(mutex_);
  const auto find = [&](std::string_view name) -> Program {
    if (const auto found = changed.find(name); found != changed.end()) {
      return found->second;
    }
    const Entry* entry = FindLocked(name);
    return entry ? entry->program : nullptr;
  };
  for (const Program& program : defined) {
    ABSL_RETURN_IF_ERROR(program::Linkage::Of(program, find).status());
  }
  if (deleted.empty()) return absl::OkStatus();
  for (const auto& [caller, entry] : entries_) {
    if (entry.lost() || changed.contains(caller)) continue;
    for (const std::string_view callee : entry.program->calls()) {
      if (!changed.contains(callee) || find(callee) != nullptr) continue;
      return WithDetail(Error(Reason::kProgramInUse, "cannot delete ",
                              Quote(callee), ": the program ", Quote(caller),
                              " calls it, so delete or replace that first"),
                        "name", caller);
    }
  }
  return absl::OkStatus();
}

void ProgramTable::Change(std::vector<Entry> defined,
                          absl::Span<const std::string> deleted,
                          Aftermath& aftermath) {
  const absl::MutexLock lock(mutex_);
  for (Entry& entry : defined) std::swap(entries_[entry.name], entry);
  for (const std::string_view name : deleted) {
    const auto found = entries_.find(name);
    if (found == entries_.end()) continue;
    defined.push_back(std::move(entries_.extract(found).mapped()));
  }
  aftermath.Call([freed = std::move(defined)] {});
}

void ProgramTable::Clear(Aftermath& aftermath) {
  const absl::MutexLock lock(mutex_);
  aftermath.Call([freed = std::exchange(entries_, {})] {});
}

}  // namespace tensord::sessions
