// Durable sessions on a real disk. tests/server/persistence has the disk's
// faults.

#include <sys/resource.h>

#include <fstream>
#include <numeric>

#include "tests/end-to-end/durable_fixture.h"

namespace tensord {
namespace {

namespace fs = std::filesystem;

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

class DurabilityTest : public DurableFixture {
 protected:
  // What another server on the directory prints before it exits with status 1.
  std::string Refusal() {
    const std::string log = folder_ / "refusal";
    EXPECT_THAT(ServerProcess::Start({DataFlag()}, log).status().message(),
                HasSubstr("exit status 1"));
    return ReadFile(log);
  }

  // The bytes of every file, by path.
  std::map<std::string, std::string> Files() const {
    std::map<std::string, std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(data())) {
      if (!entry.is_regular_file()) continue;
      files[entry.path().lexically_relative(data())] = ReadFile(entry);
    }
    return files;
  }

  // Flips a bit wherever a file has `bytes`.
  void Damage(std::string_view bytes) {
    for (auto& [path, contents] : Files()) {
      for (size_t at = 0;
           (at = contents.find(bytes, at)) != std::string::npos;) {
        contents[at++] ^= 1;
      }
      std::ofstream(data() / path) << contents;
    }
  }

  // What the session of the files in format-1 holds.
  void ExpectFormat1() {
    std::vector<int64_t> big(12'002);
    std::iota(big.begin(), big.end(), 0);
    std::fill_n(big.begin() + 100, 4200, -1);
    big[7] = -2;
    big[12'000] = 5;
    big[12'001] = 6;
    EXPECT_EQ(Ints("big"), big);
    EXPECT_EQ(Get("big")->header.version(), 1'000'010);
    EXPECT_THAT(Ints("wide"), ElementsAre(1, 2, 3, 1, 2, 3));
    EXPECT_THAT(Get("wide")->header.shape(), ElementsAre(2, 3));
    EXPECT_EQ(Get("../half")->bytes, "\x01\x3c");
    EXPECT_EQ(Get("../half")->header.dtype(), v1::DTYPE_F16);
    EXPECT_THAT(Get("empty")->header.shape(), ElementsAre(0, 4));
    EXPECT_EQ(Session().tensor_count(), 4);

    // It has the input [10, 20], and had captured [1, 2].
    const auto sum =
        Call(&Stub::CallProgram, "name: 'sum' encoding: ENCODING_NUMBERS");
    EXPECT_THAT(sum->response().results().at(0).tensor().ints(),
                ElementsAre(11, 22));
    EXPECT_TRUE(Put("big", 1, "request_id: 'first'")->already_applied());
    EXPECT_TRUE(Execute("", "request_id: 'first'")->results_lost());
  }

  // The same for format-2. It changes the session.
  void ExpectFormat2() {
    std::vector<std::string> notes(2001);
    for (int i = 0; i < 2000; ++i) notes[i] = absl::StrCat("note ", i);
    notes[7] = "patched, and patched again";
    notes[8] = std::string(5000, 'x');
    notes[2000] = "appended";
    EXPECT_EQ(Texts("notes"), notes);
    EXPECT_THAT(Texts("words"), ElementsAre("", "größer als zwölf",
                                            std::string_view("a\0b", 3)));
    EXPECT_THAT(Texts("wide"), ElementsAre("left", "right", "left", "right"));

    EXPECT_THAT(Texts("scan_rows('products').key"),
                ElementsAre("b-2", "c-3", "d-4"));
    EXPECT_THAT(Texts("get_rows('products', ['d-4', 'a-1', 'b-2'], "
                      "columns=['title']).title"),
                ElementsAre("A table of solid oak", "Lamp, now dimmable"));
    EXPECT_THAT(Ints("products/stock"), ElementsAre(4, 4, 20, 20, 3, 3));
    EXPECT_THAT(Ints("ids/key"), ElementsAre(-5, 1'000'000'000'000));
    EXPECT_THAT(Put("ids/short", 1),
                FailsWith(grpc::FAILED_PRECONDITION, "BREAKS_TABLE"));
    EXPECT_THAT(Ints("plain/key"), ElementsAre(1, 1));
    EXPECT_THAT(Put("plain/short", 1), Succeeds());
    EXPECT_THAT(Texts("call('lamps')"), ElementsAre("b-2"));
  }
};

TEST_F(DurabilityTest, OnlyDurableSessionsOutliveTheProcess) {
  Operate({});
  EXPECT_FALSE(Call(&Stub::GetServerInfo)->durable());
  EXPECT_THAT(Call(&Stub::OpenSession, "name: 'ledger' durable: true"),
              FailsWith(grpc::FAILED_PRECONDITION, "NOT_DURABLE"));

  Boot();
  EXPECT_TRUE(Call(&Stub::GetServerInfo)->durable());
  const std::string id = Session().id();
  const uint64_t version =
      Put("x", 5000, "request_id: 'r'")->tensor().version();
  handle_ =
      Call(&Stub::OpenSession, "name: 'fleeting' in_memory: true")->handle();
  ASSERT_THAT(Put("x", 1), Succeeds());
  EXPECT_EQ(server_->Stop(), 0);

  Boot();
  EXPECT_EQ(Session().id(), id);
  EXPECT_EQ(Get("x")->bytes, Iota(5000));
  const auto retry = Put("x", 5000, "request_id: 'r'");
  EXPECT_TRUE(retry->already_applied());
  EXPECT_EQ(retry->tensor().version(), version);
  EXPECT_THAT(Call(&Stub::OpenSession, "name: 'fleeting' mode: MODE_EXISTING"),
              FailsWith(grpc::NOT_FOUND, "SESSION_NOT_FOUND"));
}

TEST_F(DurabilityTest, NamesNeverBecomePaths) {
  const std::vector<std::string> names = {
      "../../x", "..", "a/b", R"(a\0b)", "FORMAT", R"(\'); DROP TABLE pieces)"};
  const auto open = [&](const std::string& name) {
    handle_ = Call(&Stub::OpenSession, "durable: true name: '" + name + "'")
                  ->handle();
  };
  Boot();
  for (const std::string& name : names) {
    open(name);
    ASSERT_THAT(Put(name, 5000), Succeeds());
  }
  Boot();
  for (const std::string& name : names) {
    open(name);
    EXPECT_EQ(Get(name)->bytes, Iota(5000));
  }
  for (const auto& [path, bytes] : Files()) {
    EXPECT_THAT(path, MatchesRegex(R"(FORMAT|COMMITS|catalogue\.db(-wal)?|)"
                                   R"(pieces/[0-9]+\.piece)"));
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(data().parent_path()), {}), 1);
}

TEST_F(DurabilityTest, RefusesADirectoryInUseOrOfANewerFormatUntouched) {
  Boot();
  ASSERT_THAT(Put("x", 5000), Succeeds());
  EXPECT_THAT(Refusal(), AllOf(HasSubstr("data directory"),
                               HasSubstr("another server is using it")));
  EXPECT_THAT(Put("y", 1), Succeeds());

  std::exchange(server_, nullptr)->Stop(SIGKILL);
  std::ofstream(data() / "FORMAT") << "tensord data format 3\n";
  const auto before = Files();
  EXPECT_THAT(Refusal(), HasSubstr("format 3, which is newer"));
  EXPECT_TRUE(Files() == before);
}

TEST_F(DurabilityTest, AWriteThatDoesNotFitFailsAndLosesNothing) {
  Boot();
  ASSERT_THAT(Put("x", 5000), Succeeds());
  const rlimit limit = {4 << 20, 4 << 20};
  ASSERT_EQ(prlimit(server_->pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  EXPECT_THAT(Put("x", 2 << 20),
              FailsWith(grpc::RESOURCE_EXHAUSTED, "DISK_FULL"));
  EXPECT_EQ(Metric("tensord_storage_errors_total"), 1);
  EXPECT_EQ(Get("x")->bytes, Iota(5000));
  EXPECT_EQ(std::distance(fs::directory_iterator(data() / "pieces"), {}), 1);
  ASSERT_THAT(Put("y", 6000), Succeeds());
  Boot();
  EXPECT_EQ(Get("x")->bytes, Iota(5000));
  EXPECT_EQ(Get("y")->bytes, Iota(6000));
}

TEST_F(DurabilityTest, DamageCostsOneTensorOrProgram) {
  Boot();
  ASSERT_THAT(Put("hit", 9000), Succeeds());
  ASSERT_THAT(Put("spared", 5000), Succeeds());
  ASSERT_THAT(Call(&Stub::DefineProgram,
                   "name: 'f' definition { description: 'fragile' }"),
              Succeeds());
  ASSERT_EQ(server_->Stop(), 0);
  Damage(Iota(9000).substr(35'000));
  Damage("fragile");

  Boot();
  const auto is_lost = FailsWith(grpc::DATA_LOSS, "DATA_LOSS");
  EXPECT_THAT(Get("hit"), is_lost);
  EXPECT_THAT(Call(&Stub::CallProgram, "name: 'f'"), is_lost);
  EXPECT_THAT(Execute("steps { call { program: 'f' } }"), is_lost);
  EXPECT_THAT(Log(), HasSubstr("the tensor 'hit' of the session 'ledger'"));
  EXPECT_EQ(Get("spared")->bytes, Iota(5000));
  EXPECT_THAT(Put("hit", 1), Succeeds());
}

TEST_F(DurabilityTest, StartsWithTooLittleMemoryAndSaysWhatItLeftOnDisk) {
  Boot();
  ASSERT_THAT(Put("x", 3), Succeeds());
  handle_ = Call(&Stub::OpenSession, "name: 'large' durable: true")->handle();
  ASSERT_THAT(Put("x", 2 << 20), Succeeds());

  Boot({"--memory_limit=4MiB"});
  EXPECT_THAT(Ints("x"), ElementsAre(0, 1, 2));
  EXPECT_THAT(Log(), HasSubstr("the session 'large': cannot load"));
  EXPECT_EQ(Metric("tensord_unloadable_sessions"), 1);
  EXPECT_THAT(Call(&Stub::ListSessions)->sessions(0).problem(),
              HasSubstr("memory_limit"));
  EXPECT_THAT(Call(&Stub::OpenSession, "name: 'large'"),
              FailsWith(grpc::RESOURCE_EXHAUSTED, "MEMORY_LIMIT"));

  Boot();
  Become("", "large");
  EXPECT_TRUE(Get("x")->bytes == Iota(2 << 20));
}

// Users have files like these. They must open as they are, in every release.
TEST_F(DurabilityTest, OpensADirectoryAndADumpOfFormat1) {
  const fs::path files = "tests/end-to-end/format-1";
  fs::create_directories(data());
  fs::copy(files / "data", data(), fs::copy_options::recursive);
  token_ = "secret";
  Boot({}, Entry(token_, "acme write"));
  const std::string dump = ReadFile(files / "ledger.dump");
  EXPECT_NE(dump.find(Session().id()), std::string::npos);
  EXPECT_EQ(Session().ttl().seconds(), 3600);
  ExpectFormat1();

  ASSERT_THAT(Restore("name: 'copy'", dump), Succeeds());
  Become(token_, "copy");
  EXPECT_EQ(Session().ttl().seconds(), 3600);
  ExpectFormat1();
  EXPECT_EQ(ReadFile(data() / "FORMAT"), "tensord data format 1\n");

  ASSERT_THAT(
      Eval("upsert('t', ['a', 'b'], n=[1, 2]); delete_rows('t', ['a'])"),
      Succeeds());
  Boot({}, Entry(token_, "acme write"));
  EXPECT_EQ(ReadFile(data() / "FORMAT"), "tensord data format 2\n");
  ExpectFormat1();
  Become(token_, "copy");
  EXPECT_THAT(Texts("scan_rows('t').key"), ElementsAre("b"));
}

TEST_F(DurabilityTest, OpensADirectoryAndADumpOfFormat2) {
  const fs::path files = "tests/end-to-end/format-2";
  fs::create_directories(data());
  fs::copy(files / "data", data(), fs::copy_options::recursive);
  Boot();
  ExpectFormat2();

  ASSERT_THAT(Restore("name: 'copy'", ReadFile(files / "ledger.dump")),
              Succeeds());
  Become("", "copy");
  ExpectFormat2();
}

}  // namespace
}  // namespace tensord
