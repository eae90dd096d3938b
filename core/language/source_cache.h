// Short texts that have been parsed, kept for the requests that repeat them.

#ifndef TENSORD_CORE_LANGUAGE_SOURCE_CACHE_H_
#define TENSORD_CORE_LANGUAGE_SOURCE_CACHE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "core/language/source.h"

namespace tensord::language {

// The least recently used text goes first. Thread-safe.
class SourceCache {
 public:
  static constexpr int64_t kMaxTextBytes = 4 << 10;
  // By a generous estimate of each text's memory.
  static constexpr int64_t kMaxBytes = 8 << 20;

  // Source::Parse, or its earlier result. Tenants share the room but no entry,
  // so that none can tell from a call's time what another has run.
  absl::StatusOr<std::shared_ptr<const Source>> Parse(std::string_view tenant,
                                                      std::string_view text);

 private:
  struct Entry {
    std::string tenant;
    std::shared_ptr<const Source> source;
  };
  // A tenant and a text, which point into the entry.
  using Key = std::pair<std::string_view, std::string_view>;

  absl::Mutex mutex_;
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);  // The latest first.
  absl::flat_hash_map<Key, std::list<Entry>::iterator> index_
      ABSL_GUARDED_BY(mutex_);
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_SOURCE_CACHE_H_
