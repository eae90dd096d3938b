#include "tests/server/persistence/simulated_disk.h"

#include <algorithm>
#include <random>
#include <utility>

namespace tensord::sessions {
namespace {

std::string ParentOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash);
}

}  // namespace

void SimulatedDisk::Change::ApplyTo(std::string& contents) const {
  if (!bytes) return contents.resize(offset);
  contents.resize(std::max(contents.size(), offset + bytes->size()));
  contents.replace(offset, bytes->size(), *bytes);
}

class SimulatedDisk::OpenFile final : public persistence::File {
 public:
  OpenFile(SimulatedDisk& disk, std::shared_ptr<Node> node)
      : disk_(disk), node_(std::move(node)) {}
  ~OpenFile() override {
    const absl::MutexLock lock(disk_.mutex_);
    if (has_lock_) node_->locked = false;
  }

  absl::StatusOr<int64_t> Read(int64_t offset, absl::Span<char> into) override {
    const absl::MutexLock lock(disk_.mutex_);
    if (offset >= node_->contents.size()) return 0;
    return node_->contents.copy(into.data(), into.size(), offset);
  }

  absl::Status Write(int64_t offset, std::string_view bytes) override {
    const absl::MutexLock lock(disk_.mutex_);
    absl::Status status = disk_.BeginChange();
    const int64_t growth = offset + bytes.size() - node_->contents.size();
    if (growth > 0 && disk_.Used() + growth > disk_.capacity_) {
      return Error(Reason::kDiskFull, "the simulated disk is full");
    }
    if (!status.ok()) bytes = bytes.substr(0, bytes.size() / 2);
    disk_.counts_.written_bytes += bytes.size();
    Make({offset, std::string(bytes)});
    return status;
  }

  absl::Status Truncate(int64_t size) override {
    const absl::MutexLock lock(disk_.mutex_);
    ABSL_RETURN_IF_ERROR(disk_.BeginChange());
    Make({size, std::nullopt});
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Size() override {
    const absl::MutexLock lock(disk_.mutex_);
    return node_->contents.size();
  }

  absl::Status Sync() override {
    const absl::MutexLock lock(disk_.mutex_);
    ABSL_RETURN_IF_ERROR(disk_.BeginSync());
    for (const Change& change : node_->unsynced) change.ApplyTo(node_->synced);
    node_->unsynced.clear();
    return absl::OkStatus();
  }

  absl::StatusOr<bool> TryLock() override {
    const absl::MutexLock lock(disk_.mutex_);
    has_lock_ = !std::exchange(node_->locked, true);
    return has_lock_;
  }

 private:
  void Make(Change change) {
    change.ApplyTo(node_->contents);
    node_->unsynced.push_back(std::move(change));
  }

  SimulatedDisk& disk_;
  const std::shared_ptr<Node> node_;
  bool has_lock_ = false;
};

absl::Status SimulatedDisk::BeginChange() {
  const int64_t since = counts_.changes++ - first_failure_;
  if (since < 0 || since >= failures_) return absl::OkStatus();
  return Error(failure_, "a simulated fault");
}

absl::Status SimulatedDisk::BeginSync() {
  mutex_.AssertHeld();
  sync_is_held_ = !passing_syncs_;
  mutex_.Await(absl::Condition(&passing_syncs_));
  sync_is_held_ = false;
  ++counts_.syncs;
  return BeginChange();
}

int64_t SimulatedDisk::Used() const {
  int64_t bytes = 0;
  for (const auto& [path, node] : names_) {
    if (node) bytes += node->contents.size();
  }
  return bytes;
}

SimulatedDisk::Counts SimulatedDisk::counts() {
  const absl::MutexLock lock(mutex_);
  return counts_;
}

void SimulatedDisk::Fail(int64_t after, int64_t count, Reason reason) {
  const absl::MutexLock lock(mutex_);
  first_failure_ = counts_.changes + after;
  failures_ = count;
  failure_ = reason;
}

void SimulatedDisk::SetCapacity(int64_t bytes) {
  const absl::MutexLock lock(mutex_);
  capacity_ = bytes;
}

void SimulatedDisk::HoldSyncs() {
  const absl::MutexLock lock(mutex_);
  passing_syncs_ = false;
}

void SimulatedDisk::ReleaseSyncs() {
  const absl::MutexLock lock(mutex_);
  passing_syncs_ = true;
}

void SimulatedDisk::AwaitHeldSync() {
  const absl::MutexLock lock(mutex_, absl::Condition(&sync_is_held_));
}

std::shared_ptr<SimulatedDisk> SimulatedDisk::AfterKill() {
  const absl::MutexLock lock(mutex_);
  auto next = std::make_shared<SimulatedDisk>();
  std::map<Node*, std::shared_ptr<Node>> copies;
  next->names_ = names_;
  next->synced_names_ = synced_names_;
  for (Names* names : {&next->names_, &next->synced_names_}) {
    for (auto& [path, node] : *names) {
      if (!node) continue;
      std::shared_ptr<Node>& copy = copies[node.get()];
      if (!copy) copy = std::make_shared<Node>(*node);
      copy->locked = false;
      node = copy;
    }
  }
  return next;
}

std::shared_ptr<SimulatedDisk> SimulatedDisk::AfterPowerLoss(unsigned seed) {
  const absl::MutexLock lock(mutex_);
  std::minstd_rand random(seed);
  const auto survives = [&] { return seed != 0 && random() / 16 % 4 != 0; };
  Names names = synced_names_;
  std::erase_if(names, [&](auto& entry) {
    return !names_.contains(entry.first) && survives();
  });
  for (const auto& [path, node] : names_) {
    if (survives()) names[path] = node;
  }

  auto next = std::make_shared<SimulatedDisk>();
  for (const auto& [path, node] : names) {
    if (ParentOf(path) != "." && !names.contains(ParentOf(path))) continue;
    next->names_[path] = nullptr;
    if (!node) continue;
    std::string contents = node->synced;
    for (const Change& change : node->unsynced) {
      if (survives()) change.ApplyTo(contents);
    }
    next->names_[path] = std::make_shared<Node>(Node{contents, contents});
  }
  next->synced_names_ = next->names_;
  return next;
}

std::map<std::string, std::string> SimulatedDisk::Contents() {
  const absl::MutexLock lock(mutex_);
  std::map<std::string, std::string> contents;
  for (const auto& [path, node] : names_) {
    if (node) contents[path] = node->contents;
  }
  return contents;
}

void SimulatedDisk::Replace(const std::string& path, const std::string& bytes) {
  const absl::MutexLock lock(mutex_);
  synced_names_[path] = names_[path] =
      std::make_shared<Node>(Node{bytes, bytes});
}

int64_t SimulatedDisk::UsedBytes() {
  const absl::MutexLock lock(mutex_);
  return Used();
}

absl::StatusOr<std::unique_ptr<persistence::File>> SimulatedDisk::Open(
    const std::string& path, Mode mode) {
  const absl::MutexLock lock(mutex_);
  if (!names_.contains(path)) {
    if (mode == Mode::kExisting) return absl::NotFoundError(path);
    ABSL_RETURN_IF_ERROR(BeginChange());
    names_[path] = std::make_shared<Node>();
  }
  return std::make_unique<OpenFile>(*this, names_[path]);
}

absl::Status SimulatedDisk::Remove(const std::string& path) {
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(BeginChange());
  return names_.erase(path) == 1 ? absl::OkStatus() : absl::NotFoundError(path);
}

absl::Status SimulatedDisk::MakeDirectory(const std::string& path) {
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(BeginChange());
  names_[path] = nullptr;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> SimulatedDisk::List(
    const std::string& path) {
  const absl::MutexLock lock(mutex_);
  std::vector<std::string> found;
  for (const auto& [name, node] : names_) {
    if (ParentOf(name) == path)
      found.push_back(name.substr(name.rfind('/') + 1));
  }
  return found;
}

absl::Status SimulatedDisk::SyncDirectory(const std::string& path) {
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(BeginSync());
  std::erase_if(synced_names_,
                [&](auto& entry) { return ParentOf(entry.first) == path; });
  for (const auto& [name, node] : names_) {
    if (ParentOf(name) == path) synced_names_[name] = node;
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> SimulatedDisk::FreeBytes() {
  const absl::MutexLock lock(mutex_);
  return capacity_ - Used();
}

}  // namespace tensord::sessions
