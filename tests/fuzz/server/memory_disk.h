// Files in memory that never fail, for one input after another. SimulatedDisk
// keeps each file twice and each write once more, and under AddressSanitizer
// growing those costs a fifth of an input. This one reuses its memory.

#ifndef TENSORD_TESTS_FUZZ_SERVER_MEMORY_DISK_H_
#define TENSORD_TESTS_FUZZ_SERVER_MEMORY_DISK_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/persistence/file_system.h"

namespace tensord::fuzz {

class MemoryDisk final : public persistence::FileSystem {
 public:
  // Each file's bytes, by path.
  using Files = std::map<std::string, std::string>;

  // These three are for while no file is open.
  void Reset(const Files& files);
  std::vector<std::string> Paths() const;
  std::string& Bytes(const std::string& path) { return nodes_.at(path).bytes; }

  absl::StatusOr<std::unique_ptr<persistence::File>> Open(
      const std::string& path, Mode mode) override;
  absl::Status Remove(const std::string& path) override;
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& path) override;
  absl::Status MakeDirectory(const std::string&) override { return {}; }
  absl::Status SyncDirectory(const std::string&) override { return {}; }
  absl::StatusOr<int64_t> FreeBytes() override { return int64_t{1} << 40; }

 private:
  class OpenFile;

  struct Node {
    std::string bytes;
    bool exists = false;
  };

  absl::Mutex mutex_;
  std::map<std::string, Node> nodes_;
};

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_SERVER_MEMORY_DISK_H_
