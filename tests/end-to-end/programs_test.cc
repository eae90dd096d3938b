// Stored programs, as a service that never sees a graph uses them.

#include <atomic>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/end-to-end/service_fixture.h"

namespace tensord {
namespace {

using ::grpc::StatusCode;
using ::testing::ElementsAre;

constexpr std::string_view kScale = R"pb(
  parameters { name: "x" dtype: DTYPE_I32 }
  results { name: "scaled" }
  body {
    steps {
      inputs { local: "x" }
      inputs { stored: "w" }
      outputs: "y"
      elementwise { function: FUNCTION_MULTIPLY }
    }
    fetch: "y"
  })pb";

constexpr std::string_view kOneTwo = R"pb(arguments {
                                            key: "x"
                                            value {
                                              literal {
                                                shape: 2
                                                ints: [ 1, 2 ]
                                              }
                                            }
                                          })pb";

class ProgramsTest : public ServiceFixture {
 protected:
  auto Define(std::string_view name, std::string_view definition) {
    return Call(
        &Stub::DefineProgram,
        absl::StrCat("name: '", name, "' definition {", definition, "}"));
  }

  auto CallNamed(std::string_view name, std::string_view rest = kOneTwo) {
    return Call(
        &Stub::CallProgram,
        absl::StrCat("name: '", name, "' encoding: ENCODING_NUMBERS ", rest));
  }

  void Put(std::string_view name, int value) {
    ASSERT_THAT(
        Execute(absl::StrCat(
            "inputs { key: 'v' value { dtype: DTYPE_I32 shape: 1 ints: ", value,
            " } } store { name: '", name, "' local: 'v' }")),
        Succeeds());
  }

  static std::string Calling(std::string_view callee) {
    return absl::StrCat("body { steps { call { program: '", callee, "' } } }");
  }
};

TEST_F(ProgramsTest, AStreamTakesACallButNotBesideARequest) {
  ASSERT_THAT(Define("scale", kScale), Succeeds());
  Put("w", 3);
  v1::ExecuteStreamRequest request;
  *request.mutable_call() = WithHandle<v1::CallProgramRequest>(
      absl::StrCat("name: 'scale' encoding: ENCODING_NUMBERS ", kOneTwo));
  grpc::ClientContext context;
  const auto stream = stub_->ExecuteStream(&context);
  v1::ExecuteStreamResponse reply;
  ASSERT_TRUE(stream->Write(request) && stream->Read(&reply));
  ASSERT_EQ(reply.response().results_size(), 1);
  EXPECT_EQ(reply.response().results(0).name(), "scaled");
  EXPECT_THAT(reply.response().results(0).tensor().ints(), ElementsAre(3, 6));

  request.mutable_request();
  ASSERT_TRUE(stream->Write(request) && stream->Read(&reply));
  EXPECT_EQ(reply.error().reason(), "INVALID_ARGUMENT");
}

TEST_F(ProgramsTest, ACallReadsTheTensorsOfItsOwnTime) {
  ASSERT_THAT(Define("scale", kScale), Succeeds());
  EXPECT_THAT(CallNamed("scale"),
              FailsWith(StatusCode::NOT_FOUND, "TENSOR_NOT_FOUND"));
  for (const int weight : {3, 5}) {
    Put("w", weight);
    const v1::Result result = CallNamed("scale")->response().results().at(0);
    EXPECT_EQ(result.name(), "scaled");
    EXPECT_EQ(result.tensor().dtype(), v1::DTYPE_I32);
    EXPECT_THAT(result.tensor().ints(), ElementsAre(weight, 2 * weight));
  }
}

TEST_F(ProgramsTest, AResultCanStayOnTheServer) {
  Put("w", 3);
  ASSERT_THAT(Define("scale", kScale), Succeeds());
  const auto reply = CallNamed(
      "scale",
      absl::StrCat(kOneTwo, " store { name: 'kept' local: 'scaled' }"));
  EXPECT_EQ(reply->response().results_size(), 0);
  EXPECT_THAT(Ints("kept"), ElementsAre(3, 6));
}

TEST_F(ProgramsTest, AProgramStoresAndKeepsTheTemporariesThatItReads) {
  Put("total", 1);
  Put("$step", 10);
  ASSERT_THAT(Define("count", R"pb(
                body {
                  steps {
                    inputs { stored: "total" }
                    inputs { stored: "$step" }
                    outputs: "sum"
                    elementwise { function: FUNCTION_ADD }
                  }
                  store { name: "total" local: "sum" }
                })pb"),
              Succeeds());
  EXPECT_EQ(CallNamed("count", "release: '$step' request_id: 'a'")
                ->response()
                .stored()
                .at(0)
                .name(),
            "total");
  EXPECT_TRUE(
      CallNamed("count", "request_id: 'a'")->response().already_applied());
  ASSERT_THAT(Define("outer", Calling("count")), Succeeds());
  ASSERT_THAT(CallNamed("outer", ""), Succeeds());
  EXPECT_THAT(Ints("total"), ElementsAre(21));

  const auto info = Call(&Stub::GetProgramInfo, "name: 'outer'");
  EXPECT_THAT(info->reads(), ElementsAre("total"));
  EXPECT_THAT(info->stores(), ElementsAre("total"));
  EXPECT_THAT(info->calls(), ElementsAre("count"));
}

TEST_F(ProgramsTest, ACycleIsRefusedAndTheOldDefinitionStays) {
  ASSERT_THAT(Define("a", ""), Succeeds());
  ASSERT_THAT(Define("b", Calling("a")), Succeeds());
  EXPECT_THAT(Define("a", Calling("b")),
              FailsWith(StatusCode::INVALID_ARGUMENT, "RECURSIVE_CALL"));
  EXPECT_THAT(CallNamed("b", ""), Succeeds());
}

TEST_F(ProgramsTest, AProgramStaysWhileAnotherCallsIt) {
  ASSERT_THAT(Define("a", ""), Succeeds());
  ASSERT_THAT(Define("b", Calling("a")), Succeeds());
  EXPECT_THAT(Call(&Stub::DeleteProgram, "name: 'a'"),
              FailsWith(StatusCode::FAILED_PRECONDITION, "PROGRAM_IN_USE"));
  EXPECT_THAT(CallNamed("b", ""), Succeeds());
  ASSERT_THAT(Execute("", "delete_programs: ['a', 'b']"), Succeeds());
  EXPECT_THAT(Call(&Stub::DeleteProgram, "name: 'a'"),
              FailsWith(StatusCode::NOT_FOUND, "PROGRAM_NOT_FOUND"));
}

TEST_F(ProgramsTest, AProgramAndItsWeightsChangeTogetherUnderCalls) {
  // Version k reads the weight "w<k>", which is k, and names its result after
  // k.
  const auto deploy = [&](int k) {
    const std::string weight = absl::StrCat("w", k);
    return Execute(
        absl::StrCat(
            "inputs { key: 'v' value { dtype: DTYPE_I32 shape: 1 ints: ", k,
            " } } store { name: '", weight, "' local: 'v' }",
            k > 1 ? absl::StrCat("delete: 'w", k - 1, "'") : ""),
        absl::StrCat(
            "define { name: 'scale' definition {",
            absl::StrReplaceAll(kScale, {{"\"w\"", "'" + weight + "'"},
                                         {"scaled", absl::StrCat("by", k)}}),
            "} }"));
  };
  ASSERT_EQ(deploy(1)->defined(0).version(), 1);
  std::atomic<bool> deploying = true;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      do {
        const v1::ExecuteResponse reply = CallNamed("scale")->response();
        ASSERT_EQ(reply.called_size(), 1);
        const int k = static_cast<int>(reply.called(0).version());
        ASSERT_EQ(reply.results(0).name(), absl::StrCat("by", k));
        ASSERT_THAT(reply.results(0).tensor().ints(), ElementsAre(k, 2 * k));
      } while (deploying);
    });
  }
  for (int k = 2; k <= 300; ++k) EXPECT_THAT(deploy(k), Succeeds());
  deploying = false;
}

TEST_F(ProgramsTest, ARefusedDefinitionStoresNothing) {
  EXPECT_THAT(Execute("inputs { key: 'v' value { ints: 1 } } store { name: 'w' "
                      "local: 'v' }",
                      absl::StrCat("define { name: 'f' definition {",
                                   Calling("absent"), "} }")),
              FailsWith(StatusCode::NOT_FOUND, "PROGRAM_NOT_FOUND"));
  EXPECT_EQ(Session().tensor_count(), 0);
}

TEST_F(ProgramsTest, BadRequestsAreRefused) {
  Put("w", 3);
  ASSERT_THAT(Define("scale", kScale), Succeeds());
  EXPECT_THAT(Define("$mine", ""),
              FailsWith(StatusCode::INVALID_ARGUMENT, "INVALID_ARGUMENT"));
  EXPECT_THAT(Define("long", absl::StrCat("description: '",
                                          std::string(300'000, 'x'), "'")),
              FailsWith(StatusCode::RESOURCE_EXHAUSTED, "LIMIT_EXCEEDED"));
  EXPECT_THAT(CallNamed("scale", ""),
              FailsWith(StatusCode::INVALID_ARGUMENT, "INVALID_ARGUMENT"));
  EXPECT_THAT(CallNamed("scale",
                        "arguments { key: 'x' value { literal { dtype: "
                        "DTYPE_F32 floats: 1 } } }"),
              FailsWith(StatusCode::INVALID_ARGUMENT, "DTYPE_UNSUPPORTED"));

  handle_ = Call(&Stub::OpenSession, "name: 'shop' read_only: true")->handle();
  EXPECT_THAT(CallNamed("scale"), Succeeds());
  EXPECT_THAT(Define("scale", ""),
              FailsWith(StatusCode::PERMISSION_DENIED, "READ_ONLY"));
  EXPECT_THAT(Call(&Stub::DeleteProgram, "name: 'scale'"),
              FailsWith(StatusCode::PERMISSION_DENIED, "READ_ONLY"));
  EXPECT_EQ(Session().program_count(), 1);
}

TEST_F(ProgramsTest, PagesOfLongDescriptionsFitAReply) {
  const std::string definition =
      absl::StrCat("description: '", std::string(200'000, 'x'), "'");
  for (int i = 10; i < 40; ++i)
    ASSERT_THAT(Define(absl::StrCat(i), definition), Succeeds());
  int next = 10;
  std::string token;
  do {
    const auto page =
        Call(&Stub::ListPrograms, absl::StrCat("page_token: '", token, "'"));
    for (const v1::ProgramInfo& info : page->programs())
      EXPECT_EQ(info.name(), absl::StrCat(next++));
    token = page->next_page_token();
  } while (!token.empty());
  EXPECT_EQ(next, 40);
}

TEST_F(ProgramsTest, DeletingAProgramRefundsItsMemory) {
  Put("w", 3);
  const int64_t before = Session().used_bytes();
  ASSERT_THAT(Define("scale", kScale), Succeeds());
  ASSERT_THAT(CallNamed("scale"), Succeeds());
  EXPECT_GT(Session().used_bytes(), before);
  ASSERT_THAT(Call(&Stub::DeleteProgram, "name: 'scale'"), Succeeds());
  AwaitUsedBytes(before);
}

}  // namespace
}  // namespace tensord
