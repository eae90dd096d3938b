#include "server/persistence/file_system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <limits>
#include <system_error>
#include <utility>

#include "absl/log/log.h"

namespace tensord::persistence {
namespace {

namespace fs = std::filesystem;

// It reaches callers, so it names no path.
absl::Status Failure(std::string_view action, int error = errno) {
  const std::string message = absl::StrCat(
      "cannot ", action, ": ", std::generic_category().message(error));
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  return Error(full ? Reason::kDiskFull : Reason::kStorageFailed, message);
}

absl::Status Missing() { return absl::NotFoundError("there is no such file"); }

absl::Status Check(int result, std::string_view action) {
  return result == 0 ? absl::OkStatus() : Failure(action);
}

// The mode that creates a file goes through the umask, and a copy or
// Kubernetes' fsGroup widens it later. Only the owner can change it, and a
// server that is not the owner must still reach its data, so a failure is only
// logged.
void MakePrivate(const fs::path& path) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0) return;
  const mode_t wanted = S_ISDIR(facts.st_mode) ? S_IRWXU : S_IRUSR | S_IWUSR;
  if ((facts.st_mode & ACCESSPERMS) == wanted) return;
  if (chmod(path.c_str(), wanted) == 0) return;
  PLOG_FIRST_N(WARNING, 1) << "cannot make " << Quote(path.native())
                           << " private to its owner";
}

class PosixFile final : public File {
 public:
  explicit PosixFile(int descriptor) : descriptor_(descriptor) {}
  ~PosixFile() override { close(descriptor_); }

  absl::StatusOr<int64_t> Read(int64_t offset, absl::Span<char> into) override {
    int64_t done = 0;
    while (done < into.size()) {
      const ssize_t count = pread(descriptor_, into.data() + done,
                                  into.size() - done, offset + done);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) return Failure("read a file");
      done += std::max<ssize_t>(count, 0);
    }
    return done;
  }

  absl::Status Write(int64_t offset, std::string_view bytes) override {
    for (int64_t done = 0; done < bytes.size();) {
      const ssize_t count = pwrite(descriptor_, bytes.data() + done,
                                   bytes.size() - done, offset + done);
      if (count < 0 && errno != EINTR) return Failure("write a file");
      done += std::max<ssize_t>(count, 0);
    }
    return absl::OkStatus();
  }

  absl::Status Truncate(int64_t size) override {
    return Check(ftruncate(descriptor_, size), "truncate a file");
  }

  absl::StatusOr<int64_t> Size() override {
    struct stat facts{};
    ABSL_RETURN_IF_ERROR(Check(fstat(descriptor_, &facts), "measure a file"));
    return facts.st_size;
  }

  absl::Status Sync() override {
    return Check(fdatasync(descriptor_), "sync a file");
  }

  // Unlike flock, this kind of lock also keeps out the sqlite3 shell.
  absl::StatusOr<bool> TryLock() override {
    struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(descriptor_, F_OFD_SETLK, &whole) == 0) return true;
    if (errno == EAGAIN || errno == EACCES) return false;
    return Failure("lock a file");
  }

 private:
  const int descriptor_;
};

absl::Status SyncDirectoryAt(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return Failure("open a directory");
  const PosixFile closer(descriptor);
  return Check(fsync(descriptor), "sync a directory");
}

absl::Status MakeDirectoryAt(const fs::path& path) {
  if (mkdir(path.c_str(), S_IRWXU) == 0) {
    MakePrivate(path);
  } else if (errno != EEXIST) {
    return Failure("make a directory");
  }
  return absl::OkStatus();
}

// Makes an absolute path and its ancestors, so that they survive.
absl::Status MakeDirectories(const fs::path& path) {
  if (access(path.c_str(), F_OK) == 0) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(MakeDirectories(path.parent_path()));
  ABSL_RETURN_IF_ERROR(MakeDirectoryAt(path));
  return SyncDirectoryAt(path.parent_path());
}

class PosixFileSystem final : public FileSystem {
 public:
  explicit PosixFileSystem(fs::path root) : root_(std::move(root)) {}

  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& path,
                                             Mode mode) override {
    const fs::path full = root_ / path;
    const int descriptor =
        open(full.c_str(),
             O_RDWR | O_CLOEXEC | (mode == Mode::kEither ? O_CREAT : 0),
             S_IRUSR | S_IWUSR);
    if (descriptor < 0) {
      if (errno == ENOENT && mode == Mode::kExisting) return Missing();
      return Failure("open a file");
    }
    MakePrivate(full);
    return std::make_unique<PosixFile>(descriptor);
  }

  absl::Status Remove(const std::string& path) override {
    if (unlink((root_ / path).c_str()) == 0) return absl::OkStatus();
    return errno == ENOENT ? Missing() : Failure("remove a file");
  }

  absl::Status MakeDirectory(const std::string& path) override {
    ABSL_RETURN_IF_ERROR(MakeDirectoryAt(root_ / path));
    MakePrivate(root_ / path);
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, List(path));
    for (const std::string& name : names) MakePrivate(root_ / path / name);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::string>> List(
      const std::string& path) override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator next(root_ / path, error);
         !error && next != fs::directory_iterator(); next.increment(error)) {
      names.push_back(next->path().filename());
    }
    if (error) return Failure("list a directory", error.value());
    return names;
  }

  absl::Status SyncDirectory(const std::string& path) override {
    return SyncDirectoryAt(root_ / path);
  }

  absl::StatusOr<int64_t> FreeBytes() override {
    constexpr int64_t kPlenty = std::numeric_limits<int64_t>::max();
    std::error_code error;
    const fs::space_info space = fs::space(root_, error);
    if (error) return Failure("measure the disk", error.value());
    // Some network file systems report no size at all.
    if (space.capacity == 0) return kPlenty;
    return std::min<uintmax_t>(space.available, kPlenty);
  }

 private:
  const fs::path root_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<FileSystem>> OpenFileSystem(
    const std::string& root) {
  std::error_code error;
  fs::path path = fs::absolute(root, error);
  if (error) return Failure("find the directory", error.value());
  ABSL_RETURN_IF_ERROR(MakeDirectories(path));
  return std::make_unique<PosixFileSystem>(std::move(path));
}

}  // namespace tensord::persistence
