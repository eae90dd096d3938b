#include "server/cluster/withholding.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>
#include <tuple>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "core/runtime/error.h"

namespace tensord::cluster {

Withholding::Withholding(sessions::SessionStore& store, Mark mark)
    : store_(store), mark_(std::move(mark)) {}

bool Withholding::OnlyPaused() const {
  std::string pod_uid;
  struct stat facts = {};
  return std::ifstream(mark_.path) >> pod_uid && pod_uid == mark_.pod_uid &&
         stat(mark_.path.c_str(), &facts) == 0 &&
         absl::AbsDuration(absl::Now() - absl::FromTimeT(facts.st_mtime)) <
             kLongestPause;
}

absl::Status Withholding::Begin(const sessions::SessionKey& session,
                                const absl::Status& why) {
  store_.Freeze(session, why).IgnoreError();  // It need not be here.
  const absl::MutexLock lock(mutex_);
  withheld_.insert(session);
  return EraseMark();
}

void Withholding::End(const sessions::SessionKey& session) {
  {
    const absl::MutexLock lock(mutex_);
    if (withheld_.erase(session) == 0) return;
  }
  store_.Thaw(session).IgnoreError();
}

bool Withholding::Contains(const sessions::SessionKey& session) const {
  const absl::MutexLock lock(mutex_);
  return withheld_.contains(session);
}

absl::Status Withholding::EraseMark() {
  if (mark_.path.empty() || !marked_) return absl::OkStatus();
  const int folder = open(mark_.path.parent_path().c_str(),
                          O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const absl::Cleanup close_folder = [folder] { close(folder); };
  if (folder < 0 || (unlink(mark_.path.c_str()) != 0 && errno != ENOENT) ||
      fsync(folder) != 0) {
    return Error(Reason::kStorageFailed, "cannot change the data directory: ",
                 std::generic_category().message(errno));
  }
  marked_ = false;
  return absl::OkStatus();
}

// A failure only makes the next start more careful.
void Withholding::RenewMark() {
  const absl::MutexLock lock(mutex_);
  if (mark_.path.empty() || !withheld_.empty()) return;
  marked_ = true;
  const int file =
      open(mark_.path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return;
  // Every uid is as long as the last, and writing one also sets the time.
  std::ignore = write(file, mark_.pod_uid.data(), mark_.pod_uid.size());
  close(file);
}

}  // namespace tensord::cluster
