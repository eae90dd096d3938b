// Programs as text, with the rest of a request. tests/core/language has the
// language itself.

#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/end-to-end/operated_fixture.h"

namespace tensord {
namespace {

using ::grpc::StatusCode;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;
using ::testing::UnorderedElementsAre;

class TextTest : public ServiceFixture {
 protected:
  // Such as "body 1:5".
  static std::string Place(const grpc::Status& status) {
    auto details = ErrorInfoOf(status).metadata();
    return absl::StrCat(details["text"], " ", details["line"], ":",
                        details["column"]);
  }
};

TEST_F(TextTest, ARequestsOptionsApplyToText) {
  const auto checked = Eval("x = arange(3); x[None]", "check_only: true");
  EXPECT_EQ(checked->results(0).name(), "x[None]");
  EXPECT_THAT(checked->results(0).tensor().shape(), ElementsAre(1, 3));
  EXPECT_THAT(Eval("x = arange(3)", "preconditions { name: 'x' version: 0 }"),
              Succeeds());
  EXPECT_THAT(Eval("x = 0", "preconditions { name: 'x' version: 0 }"),
              FailsWith(StatusCode::ABORTED, "VERSION_CONFLICT"));
  EXPECT_FALSE(Eval("x += 1", "request_id: 'once'")->already_applied());
  EXPECT_TRUE(Eval("x += 1", "request_id: 'once'")->already_applied());
  EXPECT_THAT(Ints("x"), ElementsAre(1, 2, 3));
  EXPECT_THAT(Eval("sqrt(x)", "explain: true")->kernels(),
              ElementsAre(HasSubstr("sqrt")));
}

TEST_F(TextTest, ShapesAreThoseOfTheSnapshotWhateverOthersWrite) {
  ASSERT_THAT(Eval("log = zeros(0, i64); n = 0"), Succeeds());
  std::vector<std::thread> writers(4);
  for (std::thread& writer : writers) {
    writer = std::thread([this] {
      for (int i = 0; i < 25; ++i) {
        EXPECT_THAT(Eval("log = append(log, [len(log)]); n += 1"), Succeeds());
      }
    });
  }
  for (std::thread& writer : writers) writer.join();
  EXPECT_THAT(
      Eval("count_nonzero(log == arange(100)) + n")->results(0).tensor().ints(),
      ElementsAre(200));
}

TEST_F(TextTest, ErrorsAndWarningsSayWhereTheyAre) {
  ASSERT_THAT(Eval("x = arange(3)"), Succeeds());
  EXPECT_EQ(Place(Eval("x\\nx +").status), "source 2:4");
  EXPECT_EQ(Place(Eval("x + ones(2)").status), "source 1:3");
  EXPECT_EQ(Place(Eval("1; x[x + 1]").status), "source 1:5");
  EXPECT_EQ(Place(Eval("del absent").status), "source 1:5");
  const auto define = [&](std::string_view definition) {
    return Place(Eval("x", absl::StrCat("define { name: 'f' definition {",
                                        definition, "} }"))
                     .status);
  };
  EXPECT_EQ(define("signature: 'a: f31'"), "signature 1:4");
  EXPECT_EQ(define("body { source: '1 +' }"), "body 1:4");
  EXPECT_EQ(define("body { source: 'x.ndim' }"), "body 1:3");
  const v1::StepWarning warning = Eval("1\\n 6 // x")->warnings(0);
  EXPECT_EQ(warning.line(), 2);
  EXPECT_EQ(warning.column(), 4);
}

TEST_F(TextTest, AnErrorInsideACallKeepsAllOfItsMetadata) {
  ASSERT_THAT(Execute("",
                      "define { name: 'f' definition { body { source: "
                      "'zeros((1,) * 100)' } } }"),
              Succeeds());
  EXPECT_THAT(ErrorInfoOf(Eval("1 + call('f')").status).metadata(),
              UnorderedElementsAre(Key("limit"), Key("value"), Key("step"),
                                   Key("program"), Key("program_step"),
                                   Key("text"), Key("line"), Key("column")));
}

TEST_F(TextTest, ADefinitionKeepsPrivateTensorsAndCallsEarlierDefinitions) {
  ASSERT_THAT(Eval("t['$w'] = [1, 2]"), Succeeds());
  const auto defined = Execute("", R"(
      define { name: "scale" definition { signature: "a" body { source: "a * t['$w']" } } }
      define { name: "total" definition { body { source: "_sum = sum(call('scale', 3)); _sum" } } }
      release: "$w")");
  EXPECT_EQ(defined->defined(1).results(0).name(), "sum");
  EXPECT_THAT(Eval("call('total')")->results(0).tensor().ints(),
              ElementsAre(9));
}

TEST_F(TextTest, TextDoesNotMixWithWhatItReplaces) {
  for (const char* program :
       {"source: '1' fetch: 'y'", "source: '1' steps { index {} }",
        "delete: 'x' scalars { key: 'k' value { int_value: 1 } }"}) {
    EXPECT_THAT(Execute(program).status.error_message(), HasSubstr("`source`"));
  }
  EXPECT_THAT(
      Call(&Stub::DefineProgram,
           "name: 'f' definition { signature: 'a' parameters { name: 'a' } }")
          .status.error_message(),
      HasSubstr("`signature`"));
}

TEST_F(TextTest, TheTextsOfARequestShareOneLimitOnWhatTheyMake) {
  std::string doubling = "_a = (1,) * 4000";
  for (int i = 0; i < 5; ++i) doubling += "; _a = _a + _a";
  const auto define = [&](std::string_view name) {
    return absl::StrCat("define { name: '", name,
                        "' definition { body { source: '", doubling, "' } } }");
  };
  EXPECT_THAT(Execute("", define("f")), Succeeds());
  EXPECT_THAT(Execute("", define("f") + define("g")),
              NamesLimit("max_source_expansion_bytes", 128 << 20));
}

TEST_F(TextTest, TextRunsUpToItsLimit) {
  const int64_t limit =
      Call(&Stub::GetServerInfo)->limits().at("max_source_bytes");
  std::string text =
      "n = 0;" +
      absl::StrJoin(std::vector<std::string>(limit / 5 - 2, "n+=1;"), "");
  ASSERT_THAT(Eval(text), Succeeds());
  EXPECT_THAT(Ints("n"), ElementsAre(limit / 5 - 2));
  text.resize(limit + 1, ' ');
  EXPECT_THAT(Eval(text), NamesLimit("max_source_bytes", limit));
  EXPECT_THAT(Eval(std::string(101, '(')),
              NamesLimit("max_source_nesting", 100));
  EXPECT_THAT(Eval(absl::StrJoin(std::vector(501, 1), "+")),
              NamesLimit("max_source_chain", 500));
  // This one is short, but soon finds itself too much for a thread of gRPC's.
  EXPECT_EQ(Eval("unstack(arange(2000))")->results_size(), 2000);
}

}  // namespace
}  // namespace tensord
