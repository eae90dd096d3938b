#include "server/host/watched_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace tensord::host {
namespace {

constexpr size_t kMaxBytes = 16 << 20;

// A file that is rewritten in place is empty or cut short for a moment, so a
// change counts only once it has lasted this long.
constexpr absl::Duration kSettlingTime = absl::Milliseconds(20);

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const std::string failure = absl::StrCat("cannot read ", path);
  // Opening a pipe must not wait for its writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return absl::ErrnoToStatus(errno, failure);
  const absl::Cleanup closing = [file] { close(file); };
  struct stat facts{};
  if (fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode) ||
      facts.st_size > kMaxBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(failure, ": it is not a regular file of at most ",
                     kMaxBytes >> 20, " MiB"));
  }
  std::string text;
  std::array<char, 16 << 10> block{};
  while (true) {
    const ssize_t size = read(file, block.data(), block.size());
    if (size < 0) return absl::ErrnoToStatus(errno, failure);
    if (size == 0) return text;
    text.append(block.data(), size);
  }
}

}  // namespace

absl::StatusOr<WatchedFiles::Texts> WatchedFiles::Read() const {
  Texts texts;
  for (const std::string& path : paths_) {
    ABSL_ASSIGN_OR_RETURN(texts.emplace_back(), ReadFile(path));
  }
  return texts;
}

absl::StatusOr<bool> WatchedFiles::Poll() {
  absl::StatusOr<Texts> texts = Read();
  if (texts == seen_) return false;
  absl::SleepFor(kSettlingTime);
  if (texts != Read()) return false;
  seen_ = std::move(texts);
  ABSL_RETURN_IF_ERROR(seen_.status());
  ABSL_RETURN_IF_ERROR(apply_(*seen_));
  return true;
}

}  // namespace tensord::host
