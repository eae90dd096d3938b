// Starting on a directory that is damaged, full, foreign or too large.

#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "tests/server/persistence/disk_fixture.h"

namespace tensord::sessions {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr int64_t kCount = 4000;

class RecoveryTest : public DiskFixture {
 protected:
  absl::Status Read(std::string_view name) {
    return Transaction(handle(), {.reads = {name}}).Begin().status();
  }

  // Stops the store, and returns a file's bytes.
  std::string Stopped(const std::string& path) {
    Shutdown();
    return disk_->Contents().at(path);
  }

  void BootWith(const std::string& path, const std::string& bytes) {
    disk_->Replace(path, bytes);
    Boot(disk_);
  }
};

TEST_F(RecoveryTest, ADamagedFileLosesItsTensorAlone) {
  ASSERT_OK(Write({.stores = {"hit", "spared"}}, Filled(4 * kCount, 1),
                  Filled(kCount, 2)));
  ASSERT_OK(Write({.stores = {"hit"}}, SetElements(4 * kCount, 0, kCount, 3)));
  const std::vector<std::string> files = PieceFiles();
  ASSERT_THAT(files, SizeIs(3));
  for (const std::string& path : {files[0], files[2]}) {
    const std::string good = Stopped(path);
    std::vector<std::string> damaged = {"", good.substr(0, good.size() - 1),
                                        good + "x",
                                        std::string(good.size(), '\0')};
    for (const size_t position : {0UL, 7UL, 8UL, 15UL, 16UL, good.size() - 1}) {
      damaged.emplace_back(good)[position] ^= '\x81';
    }
    for (const std::string& bytes : damaged) {
      Shutdown();
      BootWith(path, bytes);
      EXPECT_THAT(Read("hit"), FailsWith("DATA_LOSS"));
      EXPECT_EQ(handle().Describe("hit")->type.count(), 4 * kCount);
      EXPECT_EQ(Get(handle(), "spared").back(), 2);
      EXPECT_EQ(store_->Counts().storage_errors, 1);
    }
    Shutdown();
    BootWith(path, good);
    EXPECT_EQ(Get(handle(), "hit").front(), 3) << "it was put back";
  }
}

TEST_F(RecoveryTest, ALostTensorCanBeReplacedOrDeleted) {
  ASSERT_OK(
      Write({.stores = {"a", "b"}}, Filled(kCount, 1), Filled(kCount, 2)));
  for (const std::string& path : PieceFiles()) ASSERT_OK(disk_->Remove(path));
  Boot(disk_);
  EXPECT_THAT(Read("a"), FailsWith("DATA_LOSS"));
  ASSERT_OK(Write({.stores = {"a"}, .deletes = {"b"}}, Filled(1, 3)));
  CutPower();
  EXPECT_THAT(Get(handle(), "a"), ElementsAre(3));
  EXPECT_EQ(handle().session().tensor_count(), 1);
}

TEST_F(RecoveryTest, DamageToOneRowOfTheCatalogueLosesOneObject) {
  int64_t marker = 0;
  std::memcpy(&marker, "elements", sizeof(marker));
  ASSERT_OK(
      Write({.stores = {"bytes", "shape", "spared"}}, Filled(1, marker),
            Tensor::Allocate(ContextOf(handle()), Dtype::kC128, {0}).value(),
            Filled(1, 1)));
  ASSERT_OK(Define("f", "description"));
  std::string catalogue = Stopped("catalogue.db");
  for (const char* text : {"elements", "c128",
                           "\x0b"
                           "description"}) {
    catalogue.at(catalogue.find(text) + 1) ^= 1;
  }
  BootWith("catalogue.db", catalogue);
  EXPECT_THAT(Read("bytes"), FailsWith("DATA_LOSS"));
  EXPECT_THAT(Read("shape"), FailsWith("DATA_LOSS"));
  EXPECT_EQ(Observe().at("f()@2"), "lost");
  EXPECT_THAT(Get(handle(), "spared"), ElementsAre(1));
  EXPECT_OK(ChangePrograms(handle(), {}, {"f"}));
}

TEST_F(RecoveryTest, NoFlippedBitOfTheCatalogueChangesWhatIsServed) {
  ASSERT_OK(
      Write({.stores = {"patched", "small"}}, Filled(kCount, 1), Filled(2, 2)));
  for (int64_t i = 0; i < 3; ++i) {
    ASSERT_OK(Write({.stores = {"patched"}}, SetElements(kCount, i, i + 1, 5)));
  }
  const State before = Observe();
  const std::string good = Stopped("catalogue.db");
  const auto stopped = disk_;
  int refusals = 0;
  int losses = 0;
  for (size_t i = 0; i < good.size(); ++i) {
    // The free space is zeros. The first page is mostly the tables' own SQL.
    if (good[i] == 0 || (i < 4096 && i % 5 != 0)) continue;
    std::string bytes = good;
    bytes[i] ^= 1 << i % 3;
    const auto disk = stopped->AfterKill();
    disk->Replace("catalogue.db", bytes);
    if (!Mount(disk).ok() || store_->Counts().unloadable_sessions > 0) {
      ++refusals;
      continue;
    }
    for (const auto& [name, found] : Observe()) {
      losses += found == "lost" ? 1 : 0;
      ASSERT_TRUE(found == "lost" ||
                  (before.contains(name) && before.at(name) == found))
          << name << " after a flip in byte " << i;
    }
    EXPECT_THAT(store_->Names(), ElementsAre(SessionKey{.name = "shop"})) << i;
    EXPECT_EQ(store_->Describe({.name = "shop"})->ttl,
              absl::InfiniteDuration());
  }
  EXPECT_GT(refusals, 50);
  EXPECT_GT(losses, 50);
}

TEST_F(RecoveryTest, WithoutItsCatalogueItRemovesNoPiece) {
  ASSERT_OK(Write({.stores = {"x"}}, Filled(kCount, 1)));
  const std::string good = Stopped("catalogue.db");
  for (const std::string& bytes :
       {std::string(), good.substr(0, good.size() / 2),
        std::string(good.size(), 'x')}) {
    disk_->Replace("catalogue.db", bytes);
    EXPECT_THAT(Mount(disk_), FailsWith("DATA_LOSS"));
    EXPECT_THAT(PieceFiles(), SizeIs(1));
  }
}

TEST_F(RecoveryTest, ADamagedOrMissingLogIsNotTakenForACrash) {
  Boot(disk_);
  ASSERT_OK(Write({.stores = {"early"}}, Filled(kCount, 1)));
  ASSERT_OK(Write({.stores = {"late"}}, Filled(kCount, 2)));
  const auto killed = disk_->AfterKill();
  std::string flipped = killed->Contents().at("catalogue.db-wal");
  flipped.back() ^= 1;
  for (const std::string& log : {std::string(), flipped}) {
    const auto disk = killed->AfterKill();
    disk->Replace("catalogue.db-wal", log);
    const auto before = disk->Contents();
    EXPECT_THAT(Mount(disk), FailsWith("DATA_LOSS"));
    EXPECT_TRUE(disk->Contents() == before);
  }

  ASSERT_OK(disk_->Remove("COMMITS"));
  Boot(disk_);
  EXPECT_EQ(Get(handle(), "early").back(), 1);
  EXPECT_THAT(handle().Describe("late"), FailsWith("TENSOR_NOT_FOUND"));
}

TEST_F(RecoveryTest, RemovesOrphansAndNothingElse) {
  ASSERT_OK(Write({.stores = {"x"}}, Filled(kCount, 1)));
  const std::string piece = PieceFiles().at(0);
  Shutdown();
  disk_->Replace("pieces/notes.txt", "not ours");
  BootWith("pieces/00000099.piece", "from a commit that never happened");
  EXPECT_THAT(PieceFiles(), ElementsAre(piece, "pieces/notes.txt"));
}

TEST_F(RecoveryTest, RefusesANewerOrUnknownFormatUntouched) {
  ASSERT_OK(Write({.stores = {"x"}}, Filled(kCount, 1)));
  for (const auto& [mark, reason] :
       {std::pair("tensord data format 3\nand more", "FORMAT_TOO_NEW"),
        std::pair("", "DATA_LOSS")}) {
    const auto disk = disk_->AfterKill();
    disk->Replace("FORMAT", mark);
    EXPECT_THAT(persistence::DataDirectory::Open(disk), FailsWith(reason));
    EXPECT_EQ(disk->counts().changes, 0);
  }
}

TEST_F(RecoveryTest, AFullDiskFailsWritesUntilSomethingIsDeleted) {
  disk_->SetCapacity(3 << 20);
  std::vector<std::string> names;
  // Files first, and then the catalogue, take all that they may.
  for (const int64_t count : {16 * kCount, kCount / 4}) {
    absl::Status status;
    while (status.ok()) {
      names.push_back(absl::StrCat(names.size()));
      status = Write({.stores = {names.back()}}, Filled(count, 1));
    }
    EXPECT_THAT(status, FailsWith("DISK_FULL"));
    EXPECT_THAT(handle().Describe(names.back()), FailsWith("TENSOR_NOT_FOUND"));
  }
  const State before = Observe();
  EXPECT_THAT(Write({.stores = {"0"}}, SetElements(16 * kCount, 0, kCount, 2)),
              FailsWith("DISK_FULL"));
  EXPECT_TRUE(Observe() == before);

  const auto no_room_at_all = disk_->AfterPowerLoss();
  no_room_at_all->SetCapacity(no_room_at_all->UsedBytes());
  ASSERT_OK(Write({.deletes = {"0"}}));
  EXPECT_OK(Write({.stores = {"again"}}, Filled(kCount, 1)));
  Boot(no_room_at_all);
  EXPECT_TRUE(Observe() == before);
}

TEST_F(RecoveryTest, DeletingSmallTensorsMakesRoomAtOnce) {
  disk_->SetCapacity(5 << 20);
  int count = 0;
  while (Write({.stores = {absl::StrCat(count)}}, Filled(2000, 1)).ok())
    ++count;
  ASSERT_GT(count, 50);
  EXPECT_THAT(PieceFiles(), IsEmpty());
  ASSERT_OK(Write({.deletes = {"0", "1", "2"}}));
  EXPECT_OK(Write({.stores = {"again"}}, Filled(2000, 1)));
}

TEST_F(RecoveryTest, ADiskThatOthersHaveFilledStillTakesADeletion) {
  Boot(disk_);  // The log then holds no pages that the catalogue has yet to
                // gain.
  for (const char* name : {"a", "b", "c"}) {
    ASSERT_OK(Write({.stores = {name}}, Filled(kCount, 1)));
  }
  disk_->SetCapacity(disk_->UsedBytes());
  // The first try finds that the log cannot grow, and rewinds it.
  EXPECT_THAT(Write({.deletes = {"a"}}), FailsWith("DISK_FULL"));
  EXPECT_OK(Write({.deletes = {"a"}}));
  CutPower();
  EXPECT_EQ(handle().session().tensor_count(), 2);
}

TEST_F(RecoveryTest, ASessionThatDoesNotFitWaitsUntilThereIsRoom) {
  ASSERT_OK(Write({.stores = {"x"}}, Filled(100'000, 1)));
  persistence::SessionImage copy = Capture({.name = "shop"}).value();
  copy.key.name = "second";
  copy.ttl = absl::Seconds(1);
  ASSERT_OK(store_->Install(std::exchange(copy, {})));
  options_.memory_limit = 1 << 20;
  CutPower();
  Advance(absl::Seconds(10));
  store_->Sweep();

  const SessionInfo info = store_->List({.size = 10}).items.at(0);
  EXPECT_EQ(info.name, "second");
  EXPECT_THAT(info.problem.message(), HasSubstr("memory_limit"));
  EXPECT_EQ(store_->Counts().unloadable_sessions, 1);
  EXPECT_THAT(store_->Open({.name = "second"}), FailsWith("MEMORY_LIMIT"));
  const auto crowded = disk_->AfterKill();

  ASSERT_OK(store_->Delete({.name = "shop"}));
  EXPECT_EQ(Get(Acquire({.name = "second"}).handle(), "x").back(), 1);
  EXPECT_EQ(store_->Counts().unloadable_sessions, 0);

  Boot(crowded);
  for (const char* name : {"second", "shop"}) {
    EXPECT_OK(store_->Delete({.name = name}));
  }
  EXPECT_THAT(PieceFiles(), IsEmpty());
}

TEST_F(RecoveryTest, WritesToADirectoryThatHasGoneAreStorageFailures) {
  const std::string root = absl::StrCat(testing::TempDir(), "/gone", getpid());
  Shutdown();
  Restart();
  directory_ = persistence::DataDirectory::Open(
                   persistence::OpenFileSystem(root).value())
                   .value();
  ASSERT_OK(store_->Load({*directory_, allocator_, pool_}));
  ASSERT_OK(OpenShop());
  std::filesystem::remove_all(root);

  for (const int64_t count : {int64_t{1}, kCount}) {
    EXPECT_THAT(Write({.stores = {"x"}}, Filled(count, 1)),
                FailsWith("STORAGE_FAILED"));
  }
  EXPECT_THAT(store_->Open({.name = "second", .durable = true}),
              FailsWith("STORAGE_FAILED"));
  EXPECT_EQ(directory_->error_count(), 3);
}

}  // namespace
}  // namespace tensord::sessions
