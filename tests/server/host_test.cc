#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "server/host/address.h"
#include "server/host/byte_size.h"
#include "server/host/resources.h"
#include "server/host/watched_files.h"

namespace tensord::host {
namespace {

TEST(ByteSizeTest, ReadsBinaryAndDecimalUnits) {
  const std::map<std::string, int64_t> sizes = {
      {"123", 123},          {"64B", 64},      {"4GiB", 4294967296},
      {"4Gi", 4294967296},   {"1.5kib", 1536}, {"500MB", 500000000},
      {"2 T", 2000000000000}};
  for (const auto& [text, bytes] : sizes) {
    ByteSize size;
    std::string error;
    EXPECT_TRUE(AbslParseFlag(text, &size, &error)) << text;
    EXPECT_EQ(size.bytes, bytes) << text;
  }
  EXPECT_EQ(AbslUnparseFlag(ByteSize{3 << 20}), "3MiB");
  EXPECT_EQ(AbslUnparseFlag(ByteSize{1000}), "1000");
}

TEST(ByteSizeTest, RefusesWhatIsNoSize) {
  for (const char* text :
       {"", "GiB", "-1", "4iB", "4XB", "nan", "inf", "9999PiB"}) {
    ByteSize size;
    std::string error;
    EXPECT_FALSE(AbslParseFlag(text, &size, &error)) << text;
  }
}

TEST(AddressTest, KnowsWhatOnlyThisMachineCanReach) {
  const std::map<std::string, bool> local = {
      {"127.0.0.1:7070", true},   {"127.9.9.9:0", true},
      {"localhost:1", true},      {"[::1]:1", true},
      {"unix:/run/t.sock", true}, {"0.0.0.0:1", false},
      {"[::]:1", false},          {"10.0.0.1:1", false},
      {"127.example:1", false}};
  for (const auto& [text, expected] : local) {
    const Address address = Address::Parse(text).value();
    EXPECT_EQ(address.IsLocal(), expected) << text;
    EXPECT_EQ(address.Text(), text);
  }
  for (const char* text :
       {"", "7070", ":7070", "host:", "host:65536", "unix:"}) {
    EXPECT_FALSE(Address::Parse(text).ok()) << text;
  }
}

// What a machine of 16 CPUs and 1000 bytes offers with these files.
Resources WithFiles(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root =
      absl::StrCat(testing::TempDir(), "/cgroups", getpid());
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }
  const Resources resources = WithinCgroups({16, 1000}, root);
  std::filesystem::remove_all(root);
  return resources;
}

TEST(ResourcesTest, TakesTheTightestAncestorInVersion2) {
  const Resources resources =
      WithFiles({{"proc/self/cgroup", "0::/pod/app\n"},
                 {"sys/fs/cgroup/pod/memory.max", "600\n"},
                 {"sys/fs/cgroup/pod/cpu.max", "max 100000\n"},
                 {"sys/fs/cgroup/pod/app/memory.max", "max\n"},
                 {"sys/fs/cgroup/pod/app/cpu.max", "250000 100000\n"}});
  EXPECT_EQ(resources.cpus, 3);
  EXPECT_EQ(resources.memory_bytes, 600);
}

TEST(ResourcesTest, FindsAContainersOwnGroupInVersion1) {
  const Resources resources = WithFiles(
      {{"proc/self/cgroup", "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n"},
       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(resources.cpus, 1);
  EXPECT_EQ(resources.memory_bytes, 700);
}

TEST(ResourcesTest, KeepsTheMachinesWithoutLimits) {
  const Resources resources = WithFiles(
      {{"proc/self/cgroup", "4:memory:/\n3:cpu:/\n"},
       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(resources.cpus, 16);
  EXPECT_EQ(resources.memory_bytes, 1000);
}

TEST(WatchedFilesTest, AppliesEachChangeAndReportsEachFaultOnce) {
  const std::string path = absl::StrCat(testing::TempDir(), "/watch", getpid());
  std::string applied;
  WatchedFiles files({path}, [&](const WatchedFiles::Texts& texts) {
    if (texts[0] == "bad") return absl::InvalidArgumentError("bad");
    applied += texts[0];
    return absl::OkStatus();
  });
  for (const std::string text : {"one", "two", "bad", "two"}) {
    std::ofstream(path) << text;
    EXPECT_EQ(files.Poll().value_or(false), text != "bad");
    EXPECT_FALSE(files.Poll().value());
  }
  EXPECT_EQ(applied, "onetwotwo");
  std::filesystem::remove(path);
  EXPECT_TRUE(absl::IsNotFound(files.Poll().status()));
  EXPECT_FALSE(files.Poll().value());
}

}  // namespace
}  // namespace tensord::host
