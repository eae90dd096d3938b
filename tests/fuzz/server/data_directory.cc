// A damaged data directory gives an error or a lost tensor, never other
// elements. Even with checksums that match the damage, it crashes nothing.

#include <algorithm>
#include <memory>
#include <optional>
#include <random>

#include "server/persistence/catalogue.h"
#include "server/sessions/names.h"
#include "tests/fuzz/server/catalogue_editor.h"
#include "tests/fuzz/server/memory_disk.h"
#include "tests/fuzz/server/shop.h"
#include "tests/fuzz/server/sqlite_heap.h"
#include "tests/fuzz/server/targets.h"

namespace tensord::fuzz {
namespace {

void EditFile(const Edit& edit, MemoryDisk& disk) {
  const std::vector<std::string> paths = disk.Paths();
  if (paths.empty()) return;
  const std::string& path = paths[edit.table_or_file % paths.size()];
  if (edit.kind() == Edit::kRemoveFile) return disk.Remove(path).IgnoreError();
  std::string& bytes = disk.Bytes(path);
  if (edit.kind() == Edit::kOverwriteFile) edit.Overwrite(bytes);
  if (edit.kind() == Edit::kTruncateFile)
    bytes.resize(edit.offset % (bytes.size() + 1));
}

class DamagedShop : public Shop {
 public:
  DamagedShop() {
    // The first piece of each has a file.
    CHECK_OK(Write({.stores = {"large"}}, Filled(2100, 9)));
    CHECK_OK(
        Write({.stores = {"large"}}, sessions::SetElements(2100, 50, 60, 1)));
    CHECK_OK(Write({.stores = {"texts"}},
                   Strings({std::string(17'000, 'x'), "short"})));
    whole_ = Observe();
    killed_ = disk_->Contents();
    Shutdown();
    stopped_ = disk_->Contents();
    editor_.emplace(stopped_.at(persistence::Catalogue::kPath));

    // Otherwise every input could end at the first error, and pass.
    damaged_->Reset(stopped_);
    damaged_->Bytes(persistence::Catalogue::kPath) = editor_->Edited({});
    CHECK_OK(Load());
    CHECK(Observe() == whole_);
    Shutdown();
  }

  void Damage(std::vector<Edit> edits) {
    const auto on_files = std::ranges::stable_partition(
        edits, [](const Edit& e) { return e.kind() < Edit::kOverwriteFile; });
    const size_t on_cells = edits.size() - on_files.size();
    damaged_->Reset(on_cells == 0 && edits.size() % 2 == 0 ? killed_
                                                           : stopped_);
    if (on_cells > 0) {
      damaged_->Bytes(persistence::Catalogue::kPath) =
          editor_->Edited({edits.data(), on_cells});
    }
    for (const Edit& edit : on_files) EditFile(edit, *damaged_);

    const int64_t sqlite_bytes = sqlite3_memory_used();
    if (Succeeded(Load()) && Succeeded(OpenShop())) {
      if (std::ranges::none_of(edits, &Edit::forges)) CheckNoOtherElements();
      ChangeEverything();
    }
    Shutdown();
    CHECK_EQ(sqlite3_memory_used(), sqlite_bytes);
  }

 private:
  absl::Status Load() {
    Restart();
    ABSL_ASSIGN_OR_RETURN(directory_,
                          persistence::DataDirectory::Open(damaged_));
    return store_->Load({*directory_, allocator_, pool_});
  }

  // The log's end may be lost, as in a crash, so a version may be an older one.
  void CheckNoOtherElements() {
    for (const auto& [name_and_version, bytes] : Observe()) {
      const auto saved = whole_.find(name_and_version);
      CHECK(bytes == "lost" || saved == whole_.end() || bytes == saved->second)
          << name_and_version << " has changed";
    }
  }

  void ChangeEverything() {
    persistence::SessionImage image = Capture({.name = "shop"}).value();
    for (auto& named : image.tensors) {
      const std::string& name = named.name;
      // A program that patches a lost tensor fails when it reads it.
      const bool lost = named.tensor.buffer() == nullptr;
      // A patch would wait for whoever holds the buffer.
      const TensorType type = std::exchange(named.tensor, Tensor()).type();
      if (!persistence::ValidateName("", name).ok()) continue;
      const bool has_rows = !lost && type.rank() == 1 && type.shape[0] > 0;
      if (has_rows && type.dtype == Dtype::kI64) {
        Succeeded(Write({.stores = {name}},
                        sessions::SetElements(type.shape[0], 0, 1, 3)));
      } else if (has_rows && IsString(type.dtype)) {
        Succeeded(
            Write({.stores = {name}}, sessions::RowEdits(type.shape)
                                          .Set(0, Strings({"a changed string"}))
                                          .Done()));
      } else {
        Succeeded(Write({.stores = {name}}, Filled(1, 3)));
      }
    }
    directory_->AwaitMerges();
    Succeeded(store_->Delete({.name = "shop"}));
  }

  State whole_;
  const std::shared_ptr<MemoryDisk> damaged_ = std::make_shared<MemoryDisk>();
  MemoryDisk::Files killed_;  // Its commits are still in SQLite's log.
  MemoryDisk::Files stopped_;
  std::optional<CatalogueEditor> editor_;
};

}  // namespace

Target DataDirectories() {
  UsePlainHeapForSqlite();
  return {.seeds =
              [] {
                std::vector<std::string> seeds;
                std::mt19937 random;  // NOLINT(bugprone-random-generator-seed)
                for (int i = 0; i < 200; ++i) {
                  std::string& seed =
                      seeds.emplace_back((1 + i % 3) * sizeof(Edit), 0);
                  for (char& byte : seed) byte = random();
                }
                return seeds;
              },
          .run =
              [shop = std::make_shared<DamagedShop>()](std::string_view input) {
                std::vector<Edit> edits(
                    std::min<size_t>(input.size() / sizeof(Edit), 8));
                input.copy(reinterpret_cast<char*>(edits.data()),
                           edits.size() * sizeof(Edit));
                shop->Damage(std::move(edits));
              }};
}

}  // namespace tensord::fuzz
