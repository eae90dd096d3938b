#include "core/language/source_cache.h"

namespace tensord::language {
namespace {

int64_t SizeOf(const Source& source) {
  constexpr int64_t kEntryBytes = 1024;
  return kEntryBytes + kMemoryPerSourceByte * std::ssize(source.text());
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Source>> SourceCache::Parse(
    std::string_view tenant, std::string_view text) {
  if (text.size() > kMaxTextBytes) return Source::Parse(text);
  {
    const absl::MutexLock lock(mutex_);
    if (const auto found = index_.find({tenant, text}); found != index_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return found->second->source;
    }
  }
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Source> source,
                        Source::Parse(text));
  const absl::MutexLock lock(mutex_);
  if (index_.contains({tenant, text})) return source;
  entries_.push_front({std::string(tenant), source});
  index_[{entries_.front().tenant, source->text()}] = entries_.begin();
  for (bytes_ += SizeOf(*source); bytes_ > kMaxBytes; entries_.pop_back()) {
    const Entry& oldest = entries_.back();
    bytes_ -= SizeOf(*oldest.source);
    index_.erase({oldest.tenant, oldest.source->text()});
  }
  return source;
}

}  // namespace tensord::language
