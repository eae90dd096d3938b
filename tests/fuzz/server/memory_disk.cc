#include "tests/fuzz/server/memory_disk.h"

#include <utility>

#include "absl/strings/strip.h"

namespace tensord::fuzz {

class MemoryDisk::OpenFile final : public persistence::File {
 public:
  OpenFile(absl::Mutex& mutex, std::string& bytes)
      : mutex_(mutex), bytes_(bytes) {}

  absl::StatusOr<int64_t> Read(int64_t offset, absl::Span<char> into) override {
    const absl::MutexLock lock(mutex_);
    if (offset >= bytes_.size()) return 0;
    return bytes_.copy(into.data(), into.size(), offset);
  }

  absl::Status Write(int64_t offset, std::string_view bytes) override {
    const absl::MutexLock lock(mutex_);
    if (offset > bytes_.size()) bytes_.resize(offset);
    bytes_.replace(offset, bytes.size(), bytes);
    return absl::OkStatus();
  }

  absl::Status Truncate(int64_t size) override {
    const absl::MutexLock lock(mutex_);
    bytes_.resize(size);
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Size() override {
    const absl::MutexLock lock(mutex_);
    return bytes_.size();
  }

  absl::Status Sync() override { return absl::OkStatus(); }
  absl::StatusOr<bool> TryLock() override { return true; }

 private:
  absl::Mutex& mutex_;
  std::string& bytes_;
};

void MemoryDisk::Reset(const Files& files) {
  // A piece's number may be any, so those would pile up.
  std::erase_if(nodes_, [&](const auto& entry) {
    return entry.first.ends_with(".piece") && !files.contains(entry.first);
  });
  for (auto& [path, node] : nodes_) node.exists = false;
  for (const auto& [path, bytes] : files) {
    nodes_[path].bytes = bytes;
    nodes_[path].exists = true;
  }
}

std::vector<std::string> MemoryDisk::Paths() const {
  std::vector<std::string> paths;
  for (const auto& [path, node] : nodes_) {
    if (node.exists) paths.push_back(path);
  }
  return paths;
}

absl::StatusOr<std::unique_ptr<persistence::File>> MemoryDisk::Open(
    const std::string& path, Mode mode) {
  const absl::MutexLock lock(mutex_);
  Node& node = nodes_[path];
  if (!node.exists && mode == Mode::kExisting) return absl::NotFoundError(path);
  if (!std::exchange(node.exists, true)) node.bytes.clear();
  return std::make_unique<OpenFile>(mutex_, node.bytes);
}

absl::Status MemoryDisk::Remove(const std::string& path) {
  const absl::MutexLock lock(mutex_);
  return std::exchange(nodes_[path].exists, false) ? absl::OkStatus()
                                                   : absl::NotFoundError(path);
}

absl::StatusOr<std::vector<std::string>> MemoryDisk::List(
    const std::string& path) {
  const absl::MutexLock lock(mutex_);
  const std::string prefix = path == "." ? "" : path + "/";
  std::vector<std::string> names;
  for (std::string_view name : Paths()) {
    if (absl::ConsumePrefix(&name, prefix) && name.find('/') == name.npos) {
      names.emplace_back(name);
    }
  }
  return names;
}

}  // namespace tensord::fuzz
