// The SQLite database that says which sessions, objects and pieces exist.
// docs/contributing/storage-format.md describes its tables.

#ifndef TENSORD_SERVER_PERSISTENCE_CATALOGUE_H_
#define TENSORD_SERVER_PERSISTENCE_CATALOGUE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "server/persistence/database.h"
#include "server/persistence/id_sequence.h"
#include "server/persistence/update.h"

namespace tensord::persistence {

// An object's pieces at one moment.
struct PieceChain {
  int64_t object = 0;
  int64_t size = 0;
  int64_t last_piece = 0;
  // About what they take, and cost to read, beyond what one piece would.
  int64_t debt = 0;
  // The sum of their checksums, which tells if one has gone missing.
  int64_t checksum_sum = 0;
  // Those after the last, which the fields above leave out. A merge takes in
  // their bytes but leaves them: writing them a second time changes nothing.
  std::vector<Piece> recent;

  // A merge rewrites the object, so it waits until that is a fixed multiple of
  // what the patches wrote.
  bool WorthMerging() const;
  // Whether patches have outrun the merges, and reached twice that debt.
  bool Overdue() const;
};

// Thread-safe.
class Catalogue {
 public:
  static constexpr const char* kPath = "catalogue.db";

  // What a commit leaves to be done.
  struct Chores {
    std::vector<int64_t> dead_files;
    std::vector<int64_t> objects_to_merge;
    std::map<int64_t, int64_t> overdue;  // Some of those, and their sessions.
  };

  // Without `may_create`, an empty catalogue is DATA_LOSS, as one that has lost
  // commits always is. It tells `numbers`
  // those in use. The references must outlive it.
  static absl::StatusOr<std::unique_ptr<Catalogue>> Open(FileSystem& files,
                                                         IdSequence& ids,
                                                         bool may_create);

  // Applies all of `updates`, with one sync, or none of them. After a failure
  // they may still be found after a crash, until Fence has succeeded.
  absl::StatusOr<Chores> Commit(absl::Span<Update* const> updates);
  absl::Status Fence();

  // Gives the disk back the room of what has been deleted, which otherwise
  // waits until the log is long.
  absl::Status Shrink();

  // Oldest first.
  absl::StatusOr<std::vector<SavedSession>> Sessions();
  absl::StatusOr<std::vector<SavedRequest>> Requests(int64_t session);
  absl::StatusOr<std::vector<SavedObject>> Objects(int64_t session);

  // Nothing if the object is gone.
  absl::StatusOr<std::optional<PieceChain>> ChainOf(int64_t object);
  // The next few of a chain's pieces, in order.
  absl::StatusOr<std::vector<Piece>> Pieces(const PieceChain& chain,
                                            int64_t after);

  // The numbers of the files that pieces have.
  absl::StatusOr<absl::flat_hash_set<int64_t>> Files();

 private:
  Catalogue(std::unique_ptr<Database> database,
            std::unique_ptr<File> count_file, IdSequence& ids)
      : ids_(ids),
        database_(std::move(database)),
        count_file_(std::move(count_file)) {}

  IdSequence& ids_;
  absl::Mutex mutex_;
  const std::unique_ptr<Database> database_ ABSL_PT_GUARDED_BY(mutex_);
  const std::unique_ptr<File> count_file_ ABSL_PT_GUARDED_BY(mutex_);
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_CATALOGUE_H_
