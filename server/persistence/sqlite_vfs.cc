#include "server/persistence/sqlite_vfs.h"

#include <algorithm>
#include <memory>

#include "absl/log/check.h"
#include "absl/strings/str_format.h"

namespace tensord::persistence {

// The functions that SQLite calls.
struct SqliteVfs::Methods {
  // SQLite allocates it, and takes it for its first member.
  struct Opened {
    sqlite3_file base;
    SqliteVfs* owner;
    File* file;
  };

  static Opened& Of(sqlite3_file* file) {
    return *reinterpret_cast<Opened*>(file);
  }
  static SqliteVfs& Of(sqlite3_vfs* vfs) {
    return *static_cast<SqliteVfs*>(vfs->pAppData);
  }

  static int Report(SqliteVfs& owner, const absl::Status& status, int code) {
    owner.failure_.Update(status);
    return status.ok() ? SQLITE_OK : code;
  }

  static int Close(sqlite3_file* file) {
    delete Of(file).file;
    return SQLITE_OK;
  }

  static int Read(sqlite3_file* file, void* data, int size,
                  sqlite3_int64 offset) {
    const absl::Span<char> into(static_cast<char*>(data), size);
    const absl::StatusOr<int64_t> count = Of(file).file->Read(offset, into);
    if (count.ok() && *count < size) {
      std::ranges::fill(into.subspan(*count), 0);
      return SQLITE_IOERR_SHORT_READ;
    }
    return Report(*Of(file).owner, count.status(), SQLITE_IOERR_READ);
  }

  static int Write(sqlite3_file* file, const void* data, int size,
                   sqlite3_int64 offset) {
    const std::string_view bytes(static_cast<const char*>(data), size);
    return Report(*Of(file).owner, Of(file).file->Write(offset, bytes),
                  SQLITE_IOERR_WRITE);
  }

  static int Truncate(sqlite3_file* file, sqlite3_int64 size) {
    return Report(*Of(file).owner, Of(file).file->Truncate(size),
                  SQLITE_IOERR_TRUNCATE);
  }

  static int Sync(sqlite3_file* file, int) {
    return Report(*Of(file).owner, Of(file).file->Sync(), SQLITE_IOERR_FSYNC);
  }

  static int Size(sqlite3_file* file, sqlite3_int64* size) {
    const absl::StatusOr<int64_t> found = Of(file).file->Size();
    *size = found.value_or(0);
    return Report(*Of(file).owner, found.status(), SQLITE_IOERR_FSTAT);
  }

  static constexpr sqlite3_io_methods kFileMethods = {
      .iVersion = 1,
      .xClose = Close,
      .xRead = Read,
      .xWrite = Write,
      .xTruncate = Truncate,
      .xSync = Sync,
      .xFileSize = Size,
      .xLock = [](sqlite3_file*, int) { return SQLITE_OK; },
      .xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; },
      .xCheckReservedLock =
          [](sqlite3_file*, int* reserved) {
            *reserved = 0;
            return SQLITE_OK;
          },
      .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
      .xSectorSize = [](sqlite3_file*) { return 4096; },
      .xDeviceCharacteristics =
          [](sqlite3_file*) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; }};

  static absl::StatusOr<std::unique_ptr<File>> OpenLocked(FileSystem& files,
                                                          const char* path,
                                                          bool create) {
    ABSL_ASSIGN_OR_RETURN(
        std::unique_ptr<File> file,
        files.Open(path, create ? FileSystem::Mode::kEither
                                : FileSystem::Mode::kExisting));
    ABSL_ASSIGN_OR_RETURN(const bool locked, file->TryLock());
    if (!locked) {
      return Error(Reason::kStorageFailed, "another program has ", path,
                   " open");
    }
    // A process that was killed may have left a commit in the page cache alone.
    // Once recovered it will be read, so it must no longer be able to vanish.
    ABSL_RETURN_IF_ERROR(file->Sync());
    ABSL_RETURN_IF_ERROR(files.SyncDirectory("."));
    return file;
  }

  static int Open(sqlite3_vfs* vfs, const char* path, sqlite3_file* opened,
                  int flags, int* granted) {
    opened->pMethods = nullptr;
    if (path == nullptr) return SQLITE_CANTOPEN;  // A temporary file.
    absl::StatusOr<std::unique_ptr<File>> file =
        OpenLocked(Of(vfs).files_, path, (flags & SQLITE_OPEN_CREATE) != 0);
    if (!file.ok()) return Report(Of(vfs), file.status(), SQLITE_CANTOPEN);
    Of(opened) = {{&kFileMethods}, &Of(vfs), file->release()};
    if (granted != nullptr) *granted = flags;
    return SQLITE_OK;
  }

  static int Delete(sqlite3_vfs* vfs, const char* path, int sync) {
    absl::Status status = Of(vfs).files_.Remove(path);
    if (absl::IsNotFound(status)) return SQLITE_IOERR_DELETE_NOENT;
    if (status.ok() && sync != 0) status = Of(vfs).files_.SyncDirectory(".");
    return Report(Of(vfs), status, SQLITE_IOERR_DELETE);
  }

  static int Access(sqlite3_vfs* vfs, const char* path, int, int* exists) {
    const absl::Status status =
        Of(vfs).files_.Open(path, FileSystem::Mode::kExisting).status();
    *exists = status.ok() ? 1 : 0;
    if (absl::IsNotFound(status)) return SQLITE_OK;
    return Report(Of(vfs), status, SQLITE_IOERR_ACCESS);
  }

  static int FullPath(sqlite3_vfs*, const char* path, int size, char* full) {
    sqlite3_snprintf(size, full, "%s", path);
    return SQLITE_OK;
  }
};

// Time and randomness still come from the default VFS.
SqliteVfs::SqliteVfs(FileSystem& files)
    : files_(files),
      name_(absl::StrFormat("tensord-%p", this)),
      vfs_(*sqlite3_vfs_find(nullptr)) {
  vfs_.szOsFile = sizeof(Methods::Opened);
  vfs_.zName = name();
  vfs_.pAppData = this;
  vfs_.xOpen = Methods::Open;
  vfs_.xDelete = Methods::Delete;
  vfs_.xAccess = Methods::Access;
  vfs_.xFullPathname = Methods::FullPath;
  CHECK_EQ(sqlite3_vfs_register(&vfs_, /*makeDflt=*/0), SQLITE_OK);
}

SqliteVfs::~SqliteVfs() { sqlite3_vfs_unregister(&vfs_); }

}  // namespace tensord::persistence
