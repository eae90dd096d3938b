// The directory in which a server keeps its durable sessions.
//
// A writer first writes its pieces, on its own thread, and then submits an
// update that names them. One thread commits the updates to the catalogue, in
// the order of their arrival; those that arrive during a sync share the next.
// Another merges the pieces of objects that have gathered too many, from disk
// to disk, so that it needs neither memory nor any lock of a session.

#ifndef TENSORD_SERVER_PERSISTENCE_DATA_DIRECTORY_H_
#define TENSORD_SERVER_PERSISTENCE_DATA_DIRECTORY_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"
#include "server/persistence/file_system.h"
#include "server/persistence/piece.h"
#include "server/persistence/update.h"

namespace tensord::persistence {

class Catalogue;
struct PieceChain;

// Thread-safe.
class DataDirectory {
 public:
  using Done = absl::AnyInvocable<void(absl::Status) &&>;

  // Locks the directory, sets it up if it is new, and removes the files that a
  // crash left without a commit.
  static absl::StatusOr<std::unique_ptr<DataDirectory>> Open(
      std::shared_ptr<FileSystem> files);

  // Commits what has been submitted first. No NewPiece may outlive it.
  ~DataDirectory();

  // A number for a session that is to be created.
  int64_t NewNumber() { return ids_.Next(); }

  // Blocks, and fails as `source` or the disk does.
  absl::StatusOr<NewPiece> Write(absl::Span<const ByteRun> runs,
                                 PieceFiles::Source source);

  // Never blocks. `done` runs once the update would survive a loss of power, or
  // has failed. It runs on the committing thread, in the order of submission,
  // so it must be brief.
  void Submit(Update update, Done done);
  // Submits, and waits.
  absl::Status Save(Update update);

  Catalogue& catalogue() { return *catalogue_; }

  // Gives `sink` every byte of an object that nobody is changing, some of them
  // more than once; the last is right, unless this then fails.
  absl::Status Read(const SavedObject& object, PieceFiles::Sink sink);

  // The reads, writes and syncs that have failed, and the damage found.
  int64_t error_count() const { return error_count_; }

  // Returns once no merge is due or under way.
  void AwaitMerges();
  // Returns once none of the session's objects is overdue for one. A writer
  // calls it first, so that patches cannot fill the disk faster than that.
  void AwaitOverdueMerges(int64_t session);

 private:
  struct Submission {
    Update update;
    Done done;
    absl::Status status;
  };

  explicit DataDirectory(std::shared_ptr<FileSystem> files);

  absl::Status Recover();
  void Note(const absl::Status& status);
  absl::Status Assemble(const PieceChain& chain, PieceFiles::Sink sink);

  // The committing thread.
  void CommitSubmissions();
  void CommitGroup(std::vector<Submission>& group);
  absl::Status Commit(absl::Span<Update* const> updates);

  // The merging thread.
  void MergeObjects();
  absl::Status Merge(const PieceChain& chain);

  const std::shared_ptr<FileSystem> files_;
  std::unique_ptr<File> format_file_;
  IdSequence ids_;
  PieceFiles pieces_;
  std::unique_ptr<Catalogue> catalogue_;
  std::atomic<int64_t> error_count_ = 0;

  // Only the committing thread uses these. While a failed commit could still
  // turn up after a crash, its files have to stay.
  bool in_doubt_ = false;
  std::vector<int64_t> doubtful_files_;
  // The mark that this process has synced. One that it found may not have been.
  int marked_format_ = kFirstFormat;

  absl::Mutex mutex_;
  std::vector<Submission> submissions_ ABSL_GUARDED_BY(mutex_);
  std::set<int64_t> objects_to_merge_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, int64_t> overdue_ ABSL_GUARDED_BY(mutex_);
  bool merging_ ABSL_GUARDED_BY(mutex_) = false;
  bool stop_committing_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> stop_merging_ = false;  // Set under the mutex.

  std::thread committer_;
  std::thread merger_;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_DATA_DIRECTORY_H_
