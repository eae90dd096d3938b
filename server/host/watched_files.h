// Settings that are kept in files, and follow them while the server runs.

#ifndef TENSORD_SERVER_HOST_WATCHED_FILES_H_
#define TENSORD_SERVER_HOST_WATCHED_FILES_H_

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace tensord::host {

// Files that belong together, such as a certificate and its key. Their contents
// are compared, not their times, so it does not matter how they change: in
// place, by a rename, or by a link that is swapped, as in Kubernetes.
class WatchedFiles {
 public:
  using Texts = std::vector<std::string>;  // In the order of the paths.
  // Puts the texts into effect, or fails and changes nothing.
  using Apply = std::function<absl::Status(const Texts&)>;

  WatchedFiles(std::vector<std::string> paths, Apply apply)
      : paths_(std::move(paths)), apply_(std::move(apply)) {}

  // Applies the files if they have changed, and returns whether it did. Each
  // broken state of the files is an error once.
  absl::StatusOr<bool> Poll();

 private:
  absl::StatusOr<Texts> Read() const;

  const std::vector<std::string> paths_;
  const Apply apply_;
  absl::StatusOr<Texts> seen_ = Texts();
};

}  // namespace tensord::host

#endif  // TENSORD_SERVER_HOST_WATCHED_FILES_H_
