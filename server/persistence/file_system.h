// All that storage asks of a disk. SQLite goes through it too, so a test can
// fail any write or sync, and cut the power.
//
// A missing file that had to exist is NOT_FOUND, and a lack of room DISK_FULL.
// Any other failure is STORAGE_FAILED, a missing directory included.

#ifndef TENSORD_SERVER_PERSISTENCE_FILE_SYSTEM_H_
#define TENSORD_SERVER_PERSISTENCE_FILE_SYSTEM_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "core/runtime/error.h"

namespace tensord::persistence {

// One thread at a time may use it.
class File {
 public:
  virtual ~File() = default;

  // Returns the number of bytes read, which is short only at the file's end.
  virtual absl::StatusOr<int64_t> Read(int64_t offset,
                                       absl::Span<char> into) = 0;
  // If it fails, any part of `bytes` may have been written.
  virtual absl::Status Write(int64_t offset, std::string_view bytes) = 0;
  virtual absl::Status Truncate(int64_t size) = 0;
  virtual absl::StatusOr<int64_t> Size() = 0;

  // Makes the contents, but not the name, survive a loss of power.
  virtual absl::Status Sync() = 0;

  // Takes the file's lock until this is destroyed. False if another has it.
  virtual absl::StatusOr<bool> TryLock() = 0;
};

// The files under one directory, whose own path is ".". Thread-safe.
class FileSystem {
 public:
  enum class Mode { kExisting, kEither };

  virtual ~FileSystem() = default;

  virtual absl::StatusOr<std::unique_ptr<File>> Open(const std::string& path,
                                                     Mode mode) = 0;
  virtual absl::Status Remove(const std::string& path) = 0;

  // It may exist already.
  virtual absl::Status MakeDirectory(const std::string& path) = 0;
  // The names in a directory, in any order.
  virtual absl::StatusOr<std::vector<std::string>> List(
      const std::string& path) = 0;
  // Makes those names survive a loss of power.
  virtual absl::Status SyncDirectory(const std::string& path) = 0;

  virtual absl::StatusOr<int64_t> FreeBytes() = 0;
};

// The machine's files under `root`, which is made if need be. Whatever it opens
// or is asked to make becomes private to its owner, a directory with all that
// it holds. A `root` that exists keeps its mode: it may be a volume's, or
// shared.
absl::StatusOr<std::unique_ptr<FileSystem>> OpenFileSystem(
    const std::string& root);

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_FILE_SYSTEM_H_
