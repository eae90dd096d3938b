// Who can read a data directory on a real disk.

#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/persistence/data_directory.h"
#include "tests/client/cli/scratch_folder.h"

namespace tensord::sessions {
namespace {

namespace fs = std::filesystem;

using ::testing::ElementsAre;
using ::testing::Pair;

// The permissions of all that is under `root`, in octal.
std::map<std::string, std::string> ModesUnder(const fs::path& root) {
  std::map<std::string, std::string> modes;
  for (const auto& entry : fs::recursive_directory_iterator(root)) {
    modes[entry.path().lexically_relative(root)] = absl::StrFormat(
        "%o", static_cast<int>(entry.status().permissions() & fs::perms::all));
  }
  return modes;
}

std::unique_ptr<persistence::DataDirectory> Open(const fs::path& root) {
  return persistence::DataDirectory::Open(
             persistence::OpenFileSystem(root).value())
      .value();
}

TEST(PrivacyTest, ANewDirectoryIsPrivateWhateverTheUmask) {
  for (const mode_t mask : {0000, 0022, 0777}) {
    const cli::ScratchFolder folder;
    const absl::Cleanup restore = [before = umask(mask)] { umask(before); };
    const auto directory = Open(folder.path() / "data");
    const persistence::NewPiece piece =
        directory
            ->Write({{0, persistence::kMaxInlinePiece}},
                    [](int64_t, absl::Span<char>) { return absl::OkStatus(); })
            .value();
    EXPECT_THAT(ModesUnder(folder.path()),
                ElementsAre(Pair("data", "700"), Pair("data/COMMITS", "600"),
                            Pair("data/FORMAT", "600"),
                            Pair("data/catalogue.db", "600"),
                            Pair("data/catalogue.db-wal", "600"),
                            Pair("data/pieces", "700"),
                            Pair("data/pieces/00000001.piece", "600")));
  }
}

// If the root of a volume with fsGroup changed, the kubelet would open all of
// it to the group again at the next start.
TEST(PrivacyTest, ExistingFilesBecomePrivateAndTheRestOfTheVolumeStays) {
  const cli::ScratchFolder folder;
  const fs::path volume = folder.path() / "volume";
  fs::copy("tests/end-to-end/format-1/data", volume,
           fs::copy_options::recursive);
  std::ofstream(volume / "notes") << "not the server's";
  for (const auto& entry : fs::recursive_directory_iterator(folder.path())) {
    fs::permissions(entry, fs::perms(entry.is_directory() ? 02775 : 0664));
  }

  const auto directory = Open(volume);
  EXPECT_THAT(
      ModesUnder(volume),
      ElementsAre(Pair("COMMITS", "600"), Pair("FORMAT", "600"),
                  Pair("catalogue.db", "600"), Pair("catalogue.db-wal", "600"),
                  Pair("notes", "664"), Pair("pieces", "700"),
                  Pair("pieces/00000002.piece", "600"),
                  Pair("pieces/00000005.piece", "600")));
  EXPECT_EQ(fs::status(volume).permissions(), fs::perms(02775));
}

}  // namespace
}  // namespace tensord::sessions
