// Bad input gets a status that names the cause, and changes nothing.

#include "absl/strings/str_cat.h"
#include "tests/end-to-end/service_fixture.h"

namespace tensord {
namespace {

using grpc::INVALID_ARGUMENT;
using grpc::NOT_FOUND;
using grpc::OUT_OF_RANGE;
using grpc::RESOURCE_EXHAUSTED;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Every bad request tries to replace "x".
class BadInputTest : public ServiceFixture {
 protected:
  void SetUp() override {
    ServiceFixture::SetUp();
    ASSERT_THAT(Upload("name: 'x' dtype: DTYPE_I32 shape: [2, 3]", Iota(6)),
                Succeeds());
    before_ = Session();
  }

  void ExpectNothingChanged() {
    AwaitUsedBytes(before_.used_bytes());
    EXPECT_EQ(Session().SerializeAsString(), before_.SerializeAsString());
    EXPECT_THAT(Ints("x"), ElementsAre(0, 1, 2, 3, 4, 5));
  }

  template <typename Response>
  void ExpectRefused(const Reply<Response>& reply, grpc::StatusCode code,
                     std::string_view reason, std::string_view cause) {
    EXPECT_THAT(reply, FailsWith(code, reason));
    EXPECT_THAT(reply.status.error_message(), HasSubstr(cause));
    ExpectNothingChanged();
  }

  v1::SessionInfo before_;
};

struct BadProgram {
  const char* what;
  const char* program;  // It should define "y".
  grpc::StatusCode code;
  const char* reason;
  const char* cause;
};

constexpr BadProgram kBadPrograms[] = {
    {"an unknown function",
     "steps { inputs { stored: 'x' } elementwise { function: 999 } outputs: "
     "'y' }",
     INVALID_ARGUMENT, "INVALID_ARGUMENT", "999"},
    {"an unknown dtype", "inputs { key: 'y' value { dtype: 99 ints: 1 } }",
     INVALID_ARGUMENT, "INVALID_ARGUMENT", "99"},
    {"a missing op", "steps { inputs { stored: 'x' } outputs: 'y' }",
     INVALID_ARGUMENT, "INVALID_ARGUMENT", "op"},
    {"a negative extent",
     "steps { fill { how: HOW_ZEROS shape { value: -4 } } outputs: 'y' }",
     INVALID_ARGUMENT, "INVALID_ARGUMENT", "-4"},
    {"a shape whose product overflows",
     "steps { fill { how: HOW_ZEROS shape { value: 4294967296 } "
     "shape { value: 4294967296 } } outputs: 'y' }",
     INVALID_ARGUMENT, "INVALID_ARGUMENT", "4294967296"},
    {"too few bytes",
     "inputs { key: 'y' value { dtype: DTYPE_I32 shape: 2 data: '1234567' } }",
     INVALID_ARGUMENT, "SIZE_MISMATCH", "7"},
    {"too many numbers",
     "inputs { key: 'y' value { shape: 2 ints: [1, 2, 3] } }", INVALID_ARGUMENT,
     "SIZE_MISMATCH", "3"},
    {"an undefined name",
     "steps { inputs { local: 'ghost' } index {} outputs: 'y' }",
     INVALID_ARGUMENT, "UNDEFINED_NAME", "'ghost'"},
    {"a name defined twice",
     "inputs { key: 'y' value { ints: 1 } } steps { inputs { stored: 'x' } "
     "index {} outputs: 'y' }",
     INVALID_ARGUMENT, "DUPLICATE_NAME", "'y'"},
    {"a missing tensor",
     "steps { inputs { stored: 'ghost' } index {} outputs: 'y' }", NOT_FOUND,
     "TENSOR_NOT_FOUND", "'ghost'"},
    {"deleting a missing tensor",
     "inputs { key: 'y' value { ints: 1 } } delete: 'ghost'", NOT_FOUND,
     "TENSOR_NOT_FOUND", "'ghost'"},
    {"storing and deleting one name",
     "inputs { key: 'y' value { ints: 1 } } delete: 'x'", INVALID_ARGUMENT,
     "DUPLICATE_NAME", "'x'"},
    {"an axis out of range",
     "steps { inputs { stored: 'x' } reduce { function: FUNCTION_SUM axis { "
     "values: 7 } } outputs: 'y' }",
     OUT_OF_RANGE, "AXIS_OUT_OF_RANGE", "7"},
    {"an index out of range",
     "steps { inputs { stored: 'x' } index { subscripts { at { value: 7 } } } "
     "outputs: 'y' }",
     OUT_OF_RANGE, "INDEX_OUT_OF_RANGE", "7"},
    {"a write whose last row is out of range",
     "steps { inputs { stored: 'x' } inputs { scalar { int_value: 9 } } "
     "inputs { literal { shape: 2 ints: [0, 7] } } write { subscripts { tensor "
     "{} } } outputs: 'y' }",
     OUT_OF_RANGE, "INDEX_OUT_OF_RANGE", "7"},
    {"shapes that do not broadcast",
     "steps { inputs { stored: 'x' } inputs { literal { shape: 2 ints: [1, 2] "
     "} } "
     "elementwise { function: FUNCTION_ADD } outputs: 'y' }",
     INVALID_ARGUMENT, "SHAPE_MISMATCH", "[2,3]"},
    {"arithmetic on bools",
     "inputs { key: 'b' value { bools: true } } steps { inputs { local: 'b' } "
     "inputs { local: 'b' } "
     "elementwise { function: FUNCTION_ADD } outputs: 'y' }",
     INVALID_ARGUMENT, "DTYPE_UNSUPPORTED", "bool"},
    {"a tensor over the budget",
     "steps { fill { how: HOW_IOTA shape { value: 1000000000 } } outputs: 'y' "
     "}",
     RESOURCE_EXHAUSTED, "MEMORY_LIMIT", "memory_limit"},
    {"a view over the budget",
     "steps { inputs { literal { ints: 1 } } broadcast { shape { value: "
     "1000000000000 } } outputs: 'y' }",
     RESOURCE_EXHAUSTED, "MEMORY_LIMIT", "memory_limit"},
    {"a result too large for a reply",
     "steps { fill { how: HOW_IOTA shape { value: 1000000 } } outputs: 'y' } "
     "fetch: 'y'",
     RESOURCE_EXHAUSTED, "LIMIT_EXCEEDED", "ExecuteStream"},
    {"a result that proves too large for a reply",
     "steps { fill { how: HOW_IOTA dtype: DTYPE_I32 shape { value: 1000000 } } "
     "outputs: 'y' } "
     "steps { inputs { local: 'y' } nonzero {} outputs: 'at' } fetch: 'at'",
     RESOURCE_EXHAUSTED, "LIMIT_EXCEEDED", "ExecuteStream"},
};

TEST_F(BadInputTest, Programs) {
  for (const BadProgram& bad : kBadPrograms) {
    SCOPED_TRACE(bad.what);
    ExpectRefused(
        Execute(absl::StrCat(bad.program, " store { name: 'x' local: 'y' }")),
        bad.code, bad.reason, bad.cause);
  }
}

TEST_F(BadInputTest, AnErrorGivesItsDomainAndStep) {
  const auto reply =
      Execute(R"(steps { inputs { stored: 'x' } index {} outputs: 'a' }
                            steps { inputs { local: 'a' } inputs { local: 'a' } matmul {} })");
  ExpectRefused(reply, INVALID_ARGUMENT, "SHAPE_MISMATCH", "step 1 (matmul)");
  EXPECT_EQ(ErrorInfoOf(reply.status).domain(), "tensord");
  EXPECT_EQ(ErrorInfoOf(reply.status).metadata().at("step"), "1");
}

TEST_F(BadInputTest, Uploads) {
  const auto upload = [&](std::string_view header, size_t bytes) {
    return Upload(absl::StrCat("name: 'x' ", header), std::string(bytes, '1'));
  };
  ExpectRefused(upload("dtype: DTYPE_I32 shape: 3", 11), INVALID_ARGUMENT,
                "SIZE_MISMATCH", "12 bytes, but 11");
  ExpectRefused(upload("dtype: DTYPE_I32 shape: 3", 13), INVALID_ARGUMENT,
                "SIZE_MISMATCH", "at least 13");
  ExpectRefused(upload("dtype: 99", 1), INVALID_ARGUMENT, "INVALID_ARGUMENT",
                "99");
  ExpectRefused(upload("shape: 1", 1), INVALID_ARGUMENT, "INVALID_ARGUMENT",
                "dtype");
  ExpectRefused(upload("dtype: DTYPE_U8 shape: -4", 0), INVALID_ARGUMENT,
                "INVALID_ARGUMENT", "-4");
  ExpectRefused(upload("dtype: DTYPE_U8 shape: [4294967296, 4294967296]", 0),
                INVALID_ARGUMENT, "INVALID_ARGUMENT", "4294967296");
  ExpectRefused(upload("dtype: DTYPE_U8 shape: 1000000000", 8),
                RESOURCE_EXHAUSTED, "MEMORY_LIMIT", "memory_limit");
  ExpectRefused(upload("dtype: DTYPE_U8 shape: 4 crc32c: 0", 4),
                grpc::DATA_LOSS, "CHECKSUM_MISMATCH", "CRC-32C");
  ExpectRefused(upload("dtype: DTYPE_U8 preconditions { name: 'x' }", 1),
                grpc::ABORTED, "VERSION_CONFLICT", "must be absent");
  ExpectRefused(Upload("dtype: DTYPE_U8", "1"), INVALID_ARGUMENT,
                "INVALID_ARGUMENT", "name is empty");
}

TEST_F(BadInputTest, UploadsWithoutExactlyOneHeader) {
  const v1::UploadRequest header = Header("name: 'x' dtype: DTYPE_U8 shape: 0");
  const std::vector<std::vector<v1::UploadRequest>> uploads = {
      {}, {Proto<v1::UploadRequest>("data: '1'")}, {header, header}};
  for (const auto& messages : uploads) {
    grpc::ClientContext context;
    Reply<v1::UploadResponse> reply;
    const auto writer = stub_->Upload(&context, &reply.response);
    for (const auto& message : messages) writer->Write(message);
    writer->WritesDone();
    reply.status = writer->Finish();
    ExpectRefused(reply, INVALID_ARGUMENT, "INVALID_ARGUMENT", "header");
  }
}

TEST_F(BadInputTest, AnUploadCutOffMidwayOrAfterItsLastByte) {
  for (const size_t sent : {500, 1000}) {
    grpc::ClientContext context;
    v1::UploadResponse response;
    const auto writer = stub_->Upload(&context, &response);
    v1::UploadRequest request = Header("name: 'x' dtype: DTYPE_U8 shape: 1000");
    request.set_data(std::string(sent, '1'));
    ASSERT_TRUE(writer->Write(request));
    AwaitUsedBytesOtherThan(before_.used_bytes());
    context.TryCancel();
    EXPECT_EQ(writer->Finish().error_code(), grpc::CANCELLED);
    ExpectNothingChanged();
  }
}

TEST_F(BadInputTest, Downloads) {
  ExpectRefused(Download("name: 'ghost'"), NOT_FOUND, "TENSOR_NOT_FOUND",
                "'ghost'");
  ExpectRefused(Download("name: 'x' subscripts { at { value: 7 } }"),
                OUT_OF_RANGE, "INDEX_OUT_OF_RANGE", "7");
  ExpectRefused(Download("name: 'x' subscripts { tensor {} }"),
                INVALID_ARGUMENT, "INVALID_ARGUMENT", "constant");
  ExpectRefused(Download("name: 'x' subscripts { at { local: 'i' } }"),
                INVALID_ARGUMENT, "UNDEFINED_NAME", "'i'");

  ASSERT_THAT(Execute(R"(steps { inputs { literal { ints: 1 } } outputs: 'y'
                             broadcast { shape { value: 1000000000000 } } }
                     store { name: '$huge' local: 'y' })"),
              Succeeds());
  EXPECT_THAT(Download("name: '$huge'"),
              FailsWith(RESOURCE_EXHAUSTED, "MEMORY_LIMIT"));
  EXPECT_EQ(
      Download("name: '$huge' subscripts { at { value: -1 } }")->bytes.size(),
      8);
}

TEST_F(BadInputTest, Options) {
  const auto invalid = [&](const auto& reply, std::string_view cause) {
    ExpectRefused(reply, INVALID_ARGUMENT, "INVALID_ARGUMENT", cause);
  };
  invalid(Call(&Stub::Execute, "encoding: 9 program { delete: 'x' }"),
          "encoding 9");
  invalid(Call(&Stub::Execute, "release: 'x'"), "'x'");
  invalid(Call(&Stub::OpenSession, "name: 'shop' mode: 9"), "mode 9");
  invalid(Call(&Stub::OpenSession, "name: 'shop' handle_ttl { seconds: -1 }"),
          "handle_ttl");
  invalid(Call(&Stub::ListTensors, "page_size: -1"), "page_size");
  invalid(Call(&Stub::ListTensors, "page_token: '?'"), "page token");
  invalid(Call(&Stub::GetTensorInfo, "wait: true"), "name is empty");
  ExpectRefused(Call(&Stub::OpenSession, "name: 'shop' durable: true"),
                grpc::FAILED_PRECONDITION, "NOT_DURABLE", "--data_dir");
  ExpectRefused(Call(&Stub::Execute,
                     Proto<v1::ExecuteRequest>("program { delete: 'x' }")),
                INVALID_ARGUMENT, "INVALID_HANDLE", "no handle");
}

TEST_F(BadInputTest, LongAndUnprintableNamesLeaveAShortPrintableError) {
  auto request = WithHandle<v1::ExecuteRequest>("");
  std::string& name = *request.mutable_program()->add_delete_();
  for (int i = 0; i < 100'000; ++i) name += "\x1b\xe2\x82\xac";
  const auto too_long = Call(&Stub::Execute, request);
  ExpectRefused(too_long, RESOURCE_EXHAUSTED, "LIMIT_EXCEEDED",
                "max_name_bytes");
  EXPECT_LT(too_long.status.error_message().size(), 1100);
  EXPECT_THAT(too_long.status.error_message(), testing::Not(HasSubstr("\x1b")));
  name.resize(512);
  ExpectRefused(Call(&Stub::Execute, request), NOT_FOUND, "TENSOR_NOT_FOUND",
                "no tensor");
}

TEST_F(BadInputTest, AMalformedMessageFailsItsRequestAndNotItsStream) {
  v1::ExecuteStreamRequest truncated;
  // Field 1, the request, then holds the start of a field and no more.
  truncated.GetReflection()
      ->MutableUnknownFields(&truncated)
      ->AddLengthDelimited(1, "\x12\x7f");
  grpc::ClientContext context;
  const auto stream = stub_->ExecuteStream(&context);
  v1::ExecuteStreamResponse reply;
  for (int i = 0; i < 2; ++i) {
    ASSERT_TRUE(stream->Write(truncated) && stream->Read(&reply));
    EXPECT_EQ(reply.error().reason(), "INVALID_ARGUMENT");
  }
  stream->WritesDone();
  EXPECT_TRUE(stream->Finish().ok());
  ExpectNothingChanged();
}

}  // namespace
}  // namespace tensord
