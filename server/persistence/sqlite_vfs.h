// Lets SQLite keep its files on a FileSystem.

#ifndef TENSORD_SERVER_PERSISTENCE_SQLITE_VFS_H_
#define TENSORD_SERVER_PERSISTENCE_SQLITE_VFS_H_

#include <sqlite3.h>

#include <string>
#include <utility>

#include "server/persistence/file_system.h"

namespace tensord::persistence {

// It serves one connection in exclusive locking mode, which needs neither
// shared memory nor graded locks. One thread at a time may use it.
class SqliteVfs {
 public:
  // `files` must outlive it.
  explicit SqliteVfs(FileSystem& files);
  SqliteVfs(const SqliteVfs&) = delete;
  SqliteVfs& operator=(const SqliteVfs&) = delete;
  ~SqliteVfs();

  // What sqlite3_open_v2 knows it by.
  const char* name() const { return name_.c_str(); }

  // The first failure since the last call, which says more than SQLite's code.
  absl::Status TakeFailure() { return std::exchange(failure_, {}); }

 private:
  struct Methods;

  FileSystem& files_;
  const std::string name_;
  sqlite3_vfs vfs_;
  absl::Status failure_;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_SQLITE_VFS_H_
