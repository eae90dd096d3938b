// A session's stored programs, by name.

#ifndef TENSORD_SERVER_SESSIONS_PROGRAM_TABLE_H_
#define TENSORD_SERVER_SESSIONS_PROGRAM_TABLE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "server/persistence/session_image.h"
#include "server/sessions/page.h"

namespace tensord::sessions {

class Aftermath;

// A program never changes, and a request keeps those that it found. The table
// changes only in a commit, under its session's mutex. Thread-safe.
class ProgramTable {
 public:
  using Program = persistence::SharedProgram;
  using Entry = persistence::NamedProgram;

  // The entry of a name, or null. All that one Find finds existed at once.
  using Find = absl::FunctionRef<const Entry*(std::string_view)>;

  // Returns read(find).
  template <typename Read>
  auto WithFind(Read read) const {
    const absl::ReaderMutexLock lock(mutex_);
    return read([this](std::string_view name) { return FindLocked(name); });
  }

  // At version 0 if there is none.
  Entry Get(std::string_view name) const;

  uint64_t VersionOf(std::string_view name) const;

  Page<Entry> List(const PageRequest& request) const;
  std::vector<Entry> All() const;
  int64_t size() const;

  // Refuses a change after which a defined program could not be linked, or a
  // program would call a deleted one.
  absl::Status CheckChange(absl::Span<const Program> defined,
                           absl::Span<const std::string_view> deleted) const;

 private:
  friend class Session;
  friend class Transaction;

  // Makes the whole change at once.
  void Change(std::vector<Entry> defined, absl::Span<const std::string> deleted,
              Aftermath& aftermath);
  void Clear(Aftermath& aftermath);

  const Entry* FindLocked(std::string_view name) const;

  mutable absl::Mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_PROGRAM_TABLE_H_
