// A disk in memory that fails when it is told to, and forgets at a loss of
// power whatever was not synced.

#ifndef TENSORD_TESTS_SERVER_PERSISTENCE_SIMULATED_DISK_H_
#define TENSORD_TESTS_SERVER_PERSISTENCE_SIMULATED_DISK_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/persistence/file_system.h"

namespace tensord::sessions {

class SimulatedDisk final : public persistence::FileSystem {
 public:
  struct Counts {
    int64_t changes = 0;  // The calls that write, sync, create or remove.
    int64_t syncs = 0;
    int64_t written_bytes = 0;
  };
  Counts counts();

  // Fails `count` changes, after letting `after` more succeed. A write that
  // fails has written half of its bytes.
  void Fail(int64_t after, int64_t count, Reason reason);
  void SetCapacity(int64_t bytes);

  // Between these two, syncs wait.
  void HoldSyncs();
  void ReleaseSyncs();
  void AwaitHeldSync();

  // The disk as the next process finds it, if this one is killed now.
  std::shared_ptr<SimulatedDisk> AfterKill();
  // The same after a loss of power. With seed 0 it has only what was synced.
  // Other seeds keep some of the rest.
  std::shared_ptr<SimulatedDisk> AfterPowerLoss(unsigned seed = 0);

  // Each file's bytes, by path.
  std::map<std::string, std::string> Contents();
  void Replace(const std::string& path, const std::string& bytes);
  int64_t UsedBytes();

  absl::StatusOr<std::unique_ptr<persistence::File>> Open(
      const std::string& path, Mode mode) override;
  absl::Status Remove(const std::string& path) override;
  absl::Status MakeDirectory(const std::string& path) override;
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& path) override;
  absl::Status SyncDirectory(const std::string& path) override;
  absl::StatusOr<int64_t> FreeBytes() override;

 private:
  class OpenFile;

  // A write, or without bytes, a truncation.
  struct Change {
    int64_t offset;
    std::optional<std::string> bytes;

    void ApplyTo(std::string& contents) const;
  };
  struct Node {
    std::string contents;
    std::string synced;
    std::vector<Change> unsynced;
    bool locked = false;
  };
  // A directory has no node.
  using Names = std::map<std::string, std::shared_ptr<Node>>;

  // These need the mutex.
  absl::Status BeginChange();
  absl::Status BeginSync();
  int64_t Used() const;

  absl::Mutex mutex_;
  Names names_;
  Names synced_names_;
  Counts counts_;
  int64_t capacity_ = int64_t{1} << 40;
  int64_t first_failure_ = 0;
  int64_t failures_ = 0;
  Reason failure_ = Reason::kStorageFailed;
  bool passing_syncs_ = true;
  bool sync_is_held_ = false;
};

}  // namespace tensord::sessions

#endif  // TENSORD_TESTS_SERVER_PERSISTENCE_SIMULATED_DISK_H_
