#include "client/cli/files/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cli/terminal/text.h"
#include "unicode/ucnv.h"

namespace tensord::cli {
namespace {

absl::Status Failure(std::string_view action) {
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot ", action));
}

absl::Status WriteAll(int descriptor, std::string_view bytes,
                      std::string_view action) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return Failure(action);
    if (written > 0) bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status Transcode(const char* encoding, const Producer& write, Sink sink) {
  UErrorCode error = U_ZERO_ERROR;
  const icu::LocalUConverterPointer from(ucnv_open(encoding, &error));
  const icu::LocalUConverterPointer to(ucnv_open("UTF-8", &error));
  ucnv_setToUCallBack(from.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr,
                      nullptr, nullptr, &error);
  UChar pivot[1024];
  UChar* pivot_read = pivot;
  UChar* pivot_written = pivot;
  std::string text;
  const auto convert = [&](std::string_view piece) {
    text.resize(4 * piece.size() + 4);
    char* end = text.data();
    const char* at = piece.data();
    ucnv_convertEx(to.getAlias(), from.getAlias(), &end, end + text.size(), &at,
                   at + piece.size(), pivot, &pivot_read, &pivot_written,
                   std::end(pivot), /*reset=*/false, /*flush=*/piece.empty(),
                   &error);
    if (U_SUCCESS(error)) return sink({text.data(), end});
    return absl::InvalidArgumentError(absl::StrCat(
        "its byte-order mark says ", encoding, ", but the text ",
        piece.empty() ? "ends in the middle of a character" : "is damaged"));
  };
  ABSL_RETURN_IF_ERROR(write(convert));
  return convert("");
}

}  // namespace

absl::StatusOr<std::unique_ptr<InputFile>> InputFile::Open(
    const std::string& path) {
  const int descriptor =
      path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY);
  if (descriptor < 0) return Failure("open");
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  std::unique_ptr<InputFile> file(new InputFile);
  struct stat facts = {};
  if (fstat(descriptor, &facts) != 0) return Failure("read");
  if (S_ISREG(facts.st_mode) && facts.st_size > 0 &&
      lseek(descriptor, 0, SEEK_CUR) == 0) {
    ABSL_RETURN_IF_ERROR(file->Map(descriptor));
    return file;
  }
  return Collect([descriptor](Sink sink) -> absl::Status {
    for (std::string block(kPieceBytes, '\0');;) {
      const ssize_t size =
          TEMP_FAILURE_RETRY(read(descriptor, block.data(), block.size()));
      if (size <= 0) return size == 0 ? absl::OkStatus() : Failure("read");
      ABSL_RETURN_IF_ERROR(sink(std::string_view(block).substr(0, size)));
    }
  });
}

absl::StatusOr<std::unique_ptr<InputFile>> InputFile::Collect(
    const Producer& write) {
  std::unique_ptr<InputFile> file(new InputFile);
  ABSL_RETURN_IF_ERROR(file->MapCopyOf(write));
  return file;
}

InputFile::~InputFile() {
  munmap(const_cast<char*>(mapping_.data()), mapping_.size());
}

absl::Status InputFile::Map(int descriptor) {
  struct stat facts = {};
  if (fstat(descriptor, &facts) != 0) return Failure("read");
  if (facts.st_size == 0) return absl::OkStatus();
  void* start =
      mmap(nullptr, facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return Failure("read");
  munmap(const_cast<char*>(mapping_.data()), mapping_.size());
  contents_ = mapping_ = {static_cast<char*>(start),
                          static_cast<size_t>(facts.st_size)};
  released_ = 0;
  return absl::OkStatus();
}

absl::Status InputFile::MapCopyOf(const Producer& write) {
  std::error_code ignored;
  std::string path =
      std::filesystem::temp_directory_path(ignored) / "tensorctl-XXXXXX";
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) return Failure("create a temporary file");
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  unlink(path.c_str());
  ABSL_RETURN_IF_ERROR(write([descriptor](std::string_view bytes) {
    return WriteAll(descriptor, bytes, "write a temporary file");
  }));
  return Map(descriptor);
}

Producer InputFile::Bytes(std::string_view part) {
  return [this, part](Sink sink) -> absl::Status {
    for (size_t at = 0; at < part.size(); at += kPieceBytes) {
      DoneBefore(part.substr(at));
      ABSL_RETURN_IF_ERROR(sink(part.substr(at, kPieceBytes)));
    }
    return absl::OkStatus();
  };
}

absl::Status InputFile::DecodeText(bool has_strings) {
  UErrorCode error = U_ZERO_ERROR;
  int32_t mark_bytes = 0;
  const std::string_view start = contents_.substr(0, 8);
  const char* const encoding = ucnv_detectUnicodeSignature(
      start.data(), start.size(), &mark_bytes, &error);
  contents_.remove_prefix(mark_bytes);
  if (encoding != nullptr && std::string_view(encoding) != "UTF-8") {
    ABSL_RETURN_IF_ERROR(MapCopyOf([&](Sink sink) {
      return Transcode(encoding, Bytes(contents_), sink);
    }));
  }
  if (!absl::StrContains(contents_.substr(0, has_strings ? 2 : 4096), '\0'))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "this is not UTF-8 text; UTF-16 and UTF-32 need a byte-order mark, and "
      "raw bytes need --dtype and --shape");
}

void InputFile::DoneBefore(std::string_view rest) {
  const int64_t end =
      (rest.data() - mapping_.data()) / kPieceBytes * kPieceBytes;
  if (end == released_) return;
  // Going back to an earlier position releases all that was read after it.
  const int64_t size = (end > released_ ? end : mapping_.size()) - released_;
  madvise(const_cast<char*>(mapping_.data()) + released_, size, MADV_DONTNEED);
  released_ = end;
}

void InputFile::DoneWithAll() {
  madvise(const_cast<char*>(mapping_.data()), mapping_.size(), MADV_DONTNEED);
}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(
    const std::string& path, Readers readers) {
  std::unique_ptr<OutputFile> file(new OutputFile);
  struct stat existing = {};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (path == "-" || path == "/dev/stdout") {
    file->descriptor_ = dup(STDOUT_FILENO);
    // A shell has made the file of a redirection by its umask.
    if (readers == kOwner && fstat(file->descriptor_, &existing) == 0 &&
        S_ISREG(existing.st_mode)) {
      fchmod(file->descriptor_, 0600);
    }
  } else if (exists && !S_ISREG(existing.st_mode)) {
    file->descriptor_ = open(path.c_str(), O_WRONLY);
  } else if (!exists || access(path.c_str(), W_OK) == 0) {
    // Through a symbolic link, the file that it points at is replaced.
    std::error_code error;
    std::filesystem::path target = std::filesystem::canonical(path, error);
    if (error) target = std::filesystem::absolute(path, error);
    file->path_ = target;
    file->draft_path_ =
        target.parent_path() /
        absl::StrCat(".tensorctl-", getpid(), "-", absl::GetCurrentTimeNanos());
    const mode_t usual = exists ? existing.st_mode & 0777 : 0666;
    const mode_t mode = readers == kOwner ? 0600 : usual;
    // A nameless draft goes with the process, however that ends.
    if (access("/proc/self/fd", X_OK) == 0) {
      file->descriptor_ =
          open(target.parent_path().c_str(), O_TMPFILE | O_WRONLY, mode);
    }
    if (file->descriptor_ < 0) {
      file->descriptor_ =
          open(file->draft_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY, mode);
      file->draft_exists_ = file->descriptor_ >= 0;
    }
    if (exists && file->descriptor_ >= 0) fchmod(file->descriptor_, mode);
  }
  if (file->descriptor_ < 0)
    return Failure(absl::StrCat("write ", Quote(path)));
  return file;
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (draft_exists_) unlink(draft_path_.c_str());
}

absl::Status OutputFile::Write(std::string_view bytes) {
  return WriteAll(descriptor_, bytes, "write the file");
}

absl::Status OutputFile::Commit() {
  if (draft_path_.empty()) return absl::OkStatus();
  const std::string action = absl::StrCat("write ", Quote(path_));
  if (fdatasync(descriptor_) != 0) return Failure(action);
  if (!draft_exists_ &&
      linkat(AT_FDCWD, absl::StrCat("/proc/self/fd/", descriptor_).c_str(),
             AT_FDCWD, draft_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return Failure(action);
  }
  draft_exists_ = std::rename(draft_path_.c_str(), path_.c_str()) != 0;
  if (draft_exists_) return Failure(action);
  // The new name outlasts a power cut only once its folder is synced. Not every
  // folder that can be written can be opened or synced.
  const int folder = open(std::filesystem::path(path_).parent_path().c_str(),
                          O_RDONLY | O_DIRECTORY);
  if (folder < 0) return absl::OkStatus();
  absl::Status synced = fsync(folder) == 0 || errno == EINVAL ? absl::OkStatus()
                                                              : Failure(action);
  close(folder);
  return synced;
}

}  // namespace tensord::cli
