// What a retry is answered, and how a caller frees the ids that it is done
// with.

#include <string>

#include "absl/strings/str_cat.h"
#include "tests/end-to-end/durable_fixture.h"

namespace tensord {
namespace {

using ::testing::ElementsAre;

constexpr std::string_view kBump = R"(
    steps { inputs { stored: 'n' } inputs { scalar { int_value: 1 } }
            elementwise { function: FUNCTION_ADD } outputs: 'y' }
    store { name: 'n' local: 'y' } fetch: 'y')";

class RequestIdTest : public DurableFixture {
 protected:
  void SetUp() override {
    DurableFixture::SetUp();
    Boot();
    ASSERT_THAT(Put("n", 1), Succeeds());
    ASSERT_THAT(
        Call(&Stub::DefineProgram,
             absl::StrCat("name: 'bump' definition { results { name: 'count' }",
                          " body {", kBump, "} }")),
        Succeeds());
  }

  v1::ExecuteResponse Bump(std::string_view id, std::string_view options = "") {
    return Call(&Stub::CallProgram,
                absl::StrCat("name: 'bump' encoding: ENCODING_NUMBERS ",
                             "request_id: '", id, "' ", options))
        ->response();
  }

  bool IsKnown(std::string_view id) {
    return Execute("", absl::StrCat("request_id: '", id, "'"))
        ->already_applied();
  }
};

TEST_F(RequestIdTest, ARetryGetsTheFirstReplyAfterAKillAndAfterARestore) {
  EXPECT_THAT(Bump("a").results().at(0).tensor().ints(), ElementsAre(1));
  EXPECT_THAT(Bump("b").results().at(0).tensor().ints(), ElementsAre(2));
  const auto expect_first_reply = [&] {
    const v1::ExecuteResponse retry = Bump("a");
    EXPECT_TRUE(retry.already_applied());
    EXPECT_FALSE(retry.results_lost());
    EXPECT_EQ(retry.results().at(0).name(), "count");
    EXPECT_THAT(retry.results().at(0).tensor().ints(), ElementsAre(1));
    EXPECT_EQ(retry.stored().at(0).version(), 3);
    EXPECT_EQ(retry.called().at(0).name(), "bump");
    EXPECT_THAT(Ints("n"), ElementsAre(2));
  };
  expect_first_reply();
  Boot();
  expect_first_reply();
  const std::string dump = Dumped();
  ASSERT_THAT(Call(&Stub::DeleteSession, "name: 'ledger'"), Succeeds());
  ASSERT_THAT(Restore("", dump), Succeeds());
  Boot();
  expect_first_reply();
}

TEST_F(RequestIdTest, ResultsComeInTheEncodingOfTheRetry) {
  Bump("numbers");
  EXPECT_EQ(Call(&Stub::Execute, "request_id: 'numbers'")
                ->results()
                .at(0)
                .tensor()
                .data(),
            std::string("\1\0\0\0", 4));
  ASSERT_THAT(Call(&Stub::CallProgram, "name: 'bump' request_id: 'bytes'"),
              Succeeds());
  EXPECT_THAT(Bump("bytes").results().at(0).tensor().ints(), ElementsAre(2));
}

TEST_F(RequestIdTest, ResultsAboveTheLimitAreReportedAsLost) {
  const int64_t limit =
      Call(&Stub::GetServerInfo)->limits().at("max_kept_reply_bytes");
  for (const int64_t count : {limit / 4 - 50, limit / 4}) {
    ASSERT_THAT(Put("n", count), Succeeds());
    const std::string call =
        absl::StrCat("name: 'bump' request_id: '", count, "'");
    ASSERT_THAT(Call(&Stub::CallProgram, call), Succeeds());
    const v1::ExecuteResponse retry =
        Call(&Stub::CallProgram, call)->response();
    EXPECT_EQ(retry.results_lost(), count == limit / 4);
    EXPECT_EQ(retry.results().empty(), count == limit / 4);
    EXPECT_THAT(retry.stored().at(0).shape(), ElementsAre(count));
  }
  EXPECT_THAT(Restore("name: 'copy'", Dumped()), Succeeds());
}

TEST_F(RequestIdTest, ARetryIsAnsweredAlthoughItsProgramHasGone) {
  Bump("a");
  ASSERT_THAT(Call(&Stub::DeleteProgram, "name: 'bump'"), Succeeds());
  EXPECT_THAT(Bump("a").results().at(0).tensor().ints(), ElementsAre(1));
}

TEST_F(RequestIdTest, EachKindOfWriteForgetsIdsInMemoryAndOnDisk) {
  for (const char* id : {"a", "b", "c", "kept"}) Bump(id);
  Bump("", "forget_request_ids: ['a', 'never']");
  ASSERT_THAT(Execute("", "forget_request_ids: 'b'"), Succeeds());
  ASSERT_THAT(Put("x", 1, "forget_request_ids: 'c'"), Succeeds());
  for (int boot = 0; boot < 2; ++boot) {
    for (const char* id : {"a", "b", "c"}) EXPECT_FALSE(IsKnown(id)) << id;
    EXPECT_TRUE(IsKnown("kept"));
    Boot();
  }
}

TEST_F(RequestIdTest, AReaderForgetsOnlyItsOwnIds) {
  token_ = "token-of-a-writer";
  Boot({},
       Entry(token_, "acme write") + Entry("token-of-a-reader", "acme read"));
  ASSERT_THAT(Put("x", 1, "request_id: 'shared'"), Succeeds());
  const auto expect_only_own_forgotten = [&] {
    ASSERT_THAT(Put("$x", 1, "request_id: 'own'"), Succeeds());
    ASSERT_THAT(Execute("", "forget_request_ids: ['shared', 'own']"),
                Succeeds());
    EXPECT_TRUE(IsKnown("shared"));
    EXPECT_FALSE(IsKnown("own"));
  };
  token_ = "token-of-a-reader";  // With the writer's handle.
  expect_only_own_forgotten();
  token_ = "token-of-a-writer";
  handle_ =
      Call(&Stub::OpenSession, "name: 'ledger' read_only: true")->handle();
  expect_only_own_forgotten();
}

}  // namespace
}  // namespace tensord
