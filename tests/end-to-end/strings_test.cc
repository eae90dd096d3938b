// Strings on their way in and out. tests/core has the ops on them.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "tests/end-to-end/operated_fixture.h"

namespace tensord {
namespace {

using grpc::INVALID_ARGUMENT;
using grpc::RESOURCE_EXHAUSTED;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;
using Texts = std::vector<std::string>;

std::string Length(uint32_t length) {
  return {reinterpret_cast<const char*>(&length), sizeof(length)};
}

std::string Wire(const Texts& texts) {
  std::string bytes;
  for (const std::string& text : texts) bytes += Length(text.size()) + text;
  return bytes;
}

// Either side of the length up to which an element holds its own text.
Texts Samples() {
  return {"",
          {"a\0b", 3},
          "twelve bytes",
          "thirteen byte",
          "café 東京 🙂",
          std::string(300, 'z')};
}

// At least `bytes` of text that does not repeat, in characters of every width.
std::string LongText(size_t bytes) {
  std::string text;
  while (text.size() < bytes) absl::StrAppend(&text, text.size(), "é東🙂");
  return text;
}

uint32_t Checksum(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
}

class StringsTest : public OperatedFixture {
 protected:
  void SetUp() override {
    OperatedFixture::SetUp();
    Operate({});
  }

  auto Put(std::string_view name, const Texts& texts,
           std::string_view options = "", size_t chunk = 1 << 20) {
    return Upload(absl::StrCat("name: '", name, "' dtype: DTYPE_STRING shape: ",
                               texts.size(), " ", options),
                  Wire(texts), chunk);
  }

  auto EvalAsBytes(std::string_view source, std::string_view options = "") {
    return Call(&Stub::Execute,
                absl::StrCat("program { source: \"", source, "\" } ", options));
  }

  // The one answer of an ExecuteStream, and the chunks that follow it.
  std::pair<v1::ExecuteStreamResponse, Texts> Stream(std::string_view source) {
    const auto call = Converse();
    v1::ExecuteStreamRequest request;
    request.mutable_request()->set_handle(handle_);
    request.mutable_request()->mutable_program()->set_source(source);
    call->stream->WriteLast(request, {});
    v1::ExecuteStreamResponse answer;
    EXPECT_TRUE(call->stream->Read(&answer));
    Texts chunks;
    for (v1::ExecuteStreamResponse next; call->stream->Read(&next);) {
      chunks.emplace_back(next.data());
    }
    EXPECT_THAT(call->Finish(), Succeeds());
    return {answer, chunks};
  }

  double HandOvers() const {
    return Metric("tensord_queue_wait_seconds_count");
  }
};

TEST_F(StringsTest, TheServerListsTheDtypeAndItsLimit) {
  const auto info = Call(&Stub::GetServerInfo);
  const auto dtype =
      std::ranges::find(info->dtypes(), "string", &v1::DtypeInfo::name);
  ASSERT_NE(dtype, info->dtypes().end());
  EXPECT_EQ(dtype->dtype(), v1::DTYPE_STRING);
  EXPECT_EQ(dtype->byte_size(), 0);
  EXPECT_EQ(info->limits().at("max_string_bytes"), 4'294'967'295);
}

TEST_F(StringsTest, AnUploadCanBeCutAnywhere) {
  const std::string bytes = Wire(Samples());
  for (const size_t chunk : {1, 2, 3, 5, 17, 1000}) {
    ASSERT_THAT(
        Put("x", Samples(), absl::StrCat("crc32c: ", Checksum(bytes)), chunk),
        Succeeds());
    EXPECT_THAT(Eval("x")->results(0).tensor().strings(),
                ElementsAreArray(Samples()));
  }
  const auto fetched = Download("name: 'x' checksum: true");
  EXPECT_EQ(fetched->header.dtype(), v1::DTYPE_STRING);
  EXPECT_EQ(fetched->bytes, bytes);
  EXPECT_EQ(fetched->total_bytes, bytes.size());
  EXPECT_EQ(fetched->crc32c, Checksum(bytes));
}

TEST_F(StringsTest, StringsLongerThanAMessageAndManyShortOnesMakeTheRoundTrip) {
  Texts texts = {LongText(5 << 20), ""};
  for (int i = 0; i < 200'000; ++i) texts.push_back(absl::StrCat(i));
  ASSERT_THAT(Put("x", texts, "", /*chunk=*/999'983), Succeeds());
  const auto fetched = Download("name: 'x' checksum: true");
  EXPECT_TRUE(fetched->bytes == Wire(texts));
  EXPECT_EQ(fetched->total_bytes, fetched->bytes.size());
  EXPECT_EQ(fetched->crc32c, Checksum(fetched->bytes));
}

TEST_F(StringsTest, ATensorMayHaveNoElementsOrNoAxes) {
  ASSERT_THAT(Upload("name: 'none' dtype: DTYPE_STRING shape: [0, 3]", ""),
              Succeeds());
  EXPECT_EQ(Download("name: 'none'")->bytes, "");
  EXPECT_THAT(EvalAsBytes("none")->results(0).tensor().shape(),
              ElementsAre(0, 3));
  ASSERT_THAT(Upload("name: 'one' dtype: DTYPE_STRING", Length(0)), Succeeds());
  EXPECT_EQ(Download("name: 'one'")->bytes, Length(0));
}

TEST_F(StringsTest, DownloadsAStridedSliceInRowMajorOrder) {
  const Texts texts = Samples();
  ASSERT_THAT(
      Upload("name: 'x' dtype: DTYPE_STRING shape: [3, 2]", Wire(texts)),
      Succeeds());
  const auto part = Download(R"(name: 'x'
      subscripts { slice { step { value: -2 } } } subscripts { at { value: 1 } })");
  EXPECT_EQ(part->bytes, Wire({texts[5], texts[1]}));
  EXPECT_EQ(part->total_bytes, 4 + 300 + 4 + 3);
}

TEST_F(StringsTest, ABadUploadSaysWhyAndChangesNothing) {
  ASSERT_THAT(Put("x", Samples()), Succeeds());
  const int64_t used = Session().used_bytes();
  const std::string good = Wire({"the first of two"});
  const struct {
    std::string bytes;
    const char* reason;
    const char* cause;
  } uploads[] = {
      {good + Wire({"\xff"}), "INVALID_UTF8", "string 1"},
      {good + Wire({"a surrogate: \xed\xa0\x80"}), "INVALID_UTF8", "byte 13"},
      {good + Wire({"too long a form: \xc0\x80"}), "INVALID_UTF8", "byte 17"},
      {Wire({"half a character \xc3", "\xa9"}), "INVALID_UTF8", "string 0"},
      {"", "SIZE_MISMATCH", "before string 0"},
      {good, "SIZE_MISMATCH", "before string 1"},
      {good + Length(0).substr(2), "SIZE_MISMATCH", "within string 1"},
      {good + Length(100) + "not so long", "SIZE_MISMATCH", "within string 1"},
      {good + Length(2) + "longer", "SIZE_MISMATCH", "after the last"},
      {good + good + Length(0), "SIZE_MISMATCH", "after the last"}};
  for (const auto& [bytes, reason, cause] : uploads) {
    for (const size_t chunk : {1, 1000}) {
      const auto reply =
          Upload("name: 'x' dtype: DTYPE_STRING shape: 2", bytes, chunk);
      EXPECT_THAT(reply, FailsWith(INVALID_ARGUMENT, reason)) << bytes;
      EXPECT_THAT(reply.status.error_message(), HasSubstr("'x'"));
      EXPECT_THAT(reply.status.error_message(), HasSubstr(cause));
    }
  }
  EXPECT_THAT(Put("x", {"a"}, "crc32c: 1"),
              FailsWith(grpc::DATA_LOSS, "CHECKSUM_MISMATCH"));
  AwaitUsedBytes(used);
  EXPECT_EQ(Download("name: 'x'")->bytes, Wire(Samples()));
}

TEST_F(StringsTest, AnUploadsTextCountsAgainstTheBudget) {
  Operate({"--session_memory_limit=4MiB"});
  const auto too_large = NamesLimit("session_memory_limit", 4 << 20);
  EXPECT_THAT(Put("x", Texts(5000, LongText(1000))), too_large);
  EXPECT_THAT(Upload("name: 'x' dtype: DTYPE_STRING", Length(0xFFFF'FFFF)),
              too_large);
  EXPECT_THAT(Upload("name: 'x' dtype: DTYPE_STRING shape: 1000000", ""),
              too_large);
  AwaitUsedBytes(0);
  ASSERT_THAT(Put("x", Texts(3000, LongText(1000))), Succeeds());
  EXPECT_GT(Session().used_bytes(), 3'000'000);
  ASSERT_THAT(Eval("del x"), Succeeds());
  AwaitUsedBytes(0);
}

TEST_F(StringsTest, ARetriedUploadStoresNothing) {
  EXPECT_FALSE(Put("x", Samples(), "request_id: 'once'")->already_applied());
  ASSERT_THAT(Put("x", {"later"}), Succeeds());
  const auto retry = Put("x", Samples(), "request_id: 'once'");
  EXPECT_TRUE(retry->already_applied());
  EXPECT_EQ(retry->tensor().version(), 1);
  EXPECT_EQ(Download("name: 'x'")->bytes, Wire({"later"}));
}

TEST_F(StringsTest, AListThatIsNotUtf8IsRefusedByItsPlace) {
  auto request = WithHandle<v1::ExecuteRequest>(R"(program {
      steps { inputs { literal { ints: 1 } } index {} }
      steps { inputs { literal { shape: 3 strings: ["a", "b"] } } index {} } })");
  // The characters before the fault lie across every power of two.
  request.mutable_program()
      ->mutable_steps(1)
      ->mutable_inputs(0)
      ->mutable_literal()
      ->add_strings(LongText(100'000) + "!");
  std::string bytes = request.SerializeAsString();
  EXPECT_THAT(CallRaw("Execute", bytes + "\7"),
              FailsWith(INVALID_ARGUMENT, "INVALID_ARGUMENT"));
  bytes[bytes.rfind('!')] = '\xc3';
  const auto reply = CallRaw("Execute", bytes);
  EXPECT_THAT(reply, FailsWith(INVALID_ARGUMENT, "INVALID_UTF8"));
  EXPECT_EQ(reply.status.error_message(),
            "ExecuteRequest.program.steps[1].inputs[0].literal.strings[2] is "
            "not UTF-8");
}

TEST_F(StringsTest, ARetryGetsItsResultsInEitherEncoding) {
  ASSERT_THAT(Put("x", Samples()), Succeeds());
  EXPECT_EQ(
      EvalAsBytes("y = x; x", "request_id: 'a'")->results(0).tensor().data(),
      Wire(Samples()));
  ASSERT_THAT(Eval("del y; x", "request_id: 'b'"), Succeeds());
  EXPECT_THAT(Execute("", "request_id: 'a'")->results(0).tensor().strings(),
              ElementsAreArray(Samples()));
  EXPECT_EQ(Call(&Stub::Execute, "request_id: 'b'")->results(0).tensor().data(),
            Wire(Samples()));

  ASSERT_THAT(Put("x", {LongText(20'000)}), Succeeds());
  ASSERT_THAT(Eval("y = x; x", "request_id: 'c'"), Succeeds());
  EXPECT_TRUE(Execute("", "request_id: 'c'")->results_lost());
}

TEST_F(StringsTest, AReplyIsLimitedByItsRealBytesBeforeTheCommit) {
  const std::string text = LongText(3 << 20);
  ASSERT_THAT(Put("x", {text}), Succeeds());
  EXPECT_TRUE(Eval("x")->results(0).tensor().strings(0) == text);
  EXPECT_TRUE(EvalAsBytes("x")->results(0).tensor().data() == Wire({text}));
  for (const char* source : {"y = 1; x, x", "y = 1; broadcast_to(x, (10000,))",
                             "y = 1; broadcast_to(x, (10**12,))"}) {
    EXPECT_THAT(Eval(source), NamesLimit("max_reply_bytes", 4 << 20));
    EXPECT_THAT(EvalAsBytes(source), NamesLimit("max_reply_bytes", 4 << 20));
  }
  EXPECT_EQ(Session().version(), 1);

  // In memory these would take twice the limit.
  ASSERT_THAT(Put("x", {"a"}), Succeeds());
  EXPECT_EQ(EvalAsBytes("broadcast_to(x, (500000,))")
                ->results(0)
                .tensor()
                .data()
                .size(),
            2'500'000);
}

TEST_F(StringsTest, AListsMemoryCountsAgainstTheLimitOnReplies) {
  Operate({"--message_memory_limit=32MiB"});
  ASSERT_THAT(Put("x", {""}), Succeeds());
  EXPECT_THAT(EvalAsBytes("broadcast_to(x, (600000,))"), Succeeds());
  EXPECT_THAT(Eval("broadcast_to(x, (600000,))").status.error_message(),
              HasSubstr("reply_memory_limit"));
}

TEST_F(StringsTest, AStreamSendsLargeResultsInChunks) {
  const Texts texts = {LongText(2 << 20), "short"};
  ASSERT_THAT(Put("x", texts), Succeeds());
  const auto [answer, chunks] = Stream("x[::-1], x[1], x[[0]]");
  const auto& results = answer.response().results();
  ASSERT_EQ(results.size(), 3) << answer.error().message();
  const std::string first = Wire({texts[1], texts[0]});
  const std::string last = Wire({texts[0]});
  EXPECT_EQ(results[0].streamed_bytes(), first.size());
  EXPECT_EQ(results[1].tensor().data(), Wire({"short"}));
  EXPECT_EQ(results[2].streamed_bytes(), last.size());
  ASSERT_EQ(chunks.size(), 6);
  EXPECT_TRUE(chunks[0] + chunks[1] + chunks[2] == first);
  EXPECT_TRUE(chunks[3] + chunks[4] + chunks[5] == last);
}

TEST_F(StringsTest, RepeatsOfALongStringStartNoStreamWithoutEnd) {
  ASSERT_THAT(Put("x", {LongText(1 << 20)}), Succeeds());
  for (const std::string repeats :
       {"broadcast_to(x, (1000,))", "broadcast_to(x, (10**15,))",
        "x[zeros(1000, i64)]"}) {
    EXPECT_EQ(Stream(repeats).first.error().reason(), "MEMORY_LIMIT");
    // A dump would have to send it.
    EXPECT_THAT(Eval("y = " + repeats),
                FailsWith(RESOURCE_EXHAUSTED, "MEMORY_LIMIT"))
        << repeats;
  }
  ASSERT_THAT(Eval("t['$y'] = broadcast_to(x, (1000,))"), Succeeds());
  EXPECT_THAT(Download("name: '$y'"),
              FailsWith(RESOURCE_EXHAUSTED, "MEMORY_LIMIT"));
}

TEST_F(StringsTest, RepeatsThatAreWrittenInPlaceStartNoDumpWithoutEnd) {
  ASSERT_THAT(Put("long", {LongText(1 << 20)}), Succeeds());
  ASSERT_THAT(Put("x", Texts(1000)), Succeeds());
  const auto dump = [&] {
    grpc::ClientContext context;
    const auto reader = stub_->DumpSession(
        &context, Proto<v1::DumpSessionRequest>("name: 'shop'"));
    Reply<v1::DumpSessionResponse> reply;
    while (reader->Read(&reply.response)) continue;
    reply.status = reader->Finish();
    return reply;
  };
  EXPECT_THAT(Eval("x[:] = long"),
              NamesLimit("session_memory_limit", 256 << 20));
  ASSERT_THAT(Eval("x[:200] = long; x[200:400] = long"), Succeeds());
  const auto refused = dump();
  EXPECT_THAT(refused, NamesLimit("session_memory_limit", 256 << 20));
  EXPECT_THAT(refused.status.error_message(), HasSubstr("'x'"));
  ASSERT_THAT(Eval("x[2:] = ''"), Succeeds());
  EXPECT_THAT(dump(), Succeeds());
}

TEST_F(StringsTest, OnlyAFewShortStringsAreSentWithoutAWorker) {
  ASSERT_THAT(Put("few", Samples()), Succeeds());
  ASSERT_THAT(Put("long", {LongText(2 << 20)}), Succeeds());
  ASSERT_THAT(Put("many", Texts(100'000)), Succeeds());
  const double before = HandOvers();
  EXPECT_THAT(Eval("few[::-1], few[0]"), Succeeds());
  EXPECT_THAT(Download("name: 'few'"), Succeeds());
  EXPECT_EQ(HandOvers(), before);
  EXPECT_THAT(Eval("contains(long, 'z')"), Succeeds());
  EXPECT_EQ(HandOvers(), before + 1);
  EXPECT_THAT(Eval("long[0]"), Succeeds());
  EXPECT_EQ(HandOvers(), before + 2);
  EXPECT_THAT(Download("name: 'many'"), Succeeds());
  EXPECT_EQ(HandOvers(), before + 3);
}

TEST_F(StringsTest, AStoredProgramTakesAListWithoutADtype) {
  ASSERT_THAT(Call(&Stub::DefineProgram, R"(name: 'pick' definition {
      signature: 'words: string[n], start'
      body { source: 'words[startswith(words, start)]' } })"),
              Succeeds());
  const auto pick = [&](std::string_view words) {
    return Call(&Stub::CallProgram, absl::StrCat(R"(
        name: 'pick' encoding: ENCODING_NUMBERS
        arguments { key: 'start' value { literal { strings: 'te' } } }
        arguments { key: 'words' value { literal {)",
                                                 words, "} } }"));
  };
  EXPECT_THAT(pick("shape: 3 strings: ['tea', 'milk', 'ten']")
                  ->response()
                  .results(0)
                  .tensor()
                  .strings(),
              ElementsAre("tea", "ten"));
  EXPECT_THAT(pick("shape: 0")->response().results(0).tensor().shape(),
              ElementsAre(0));
  EXPECT_EQ(pick("shape: 1 ints: 7").status.error_code(), INVALID_ARGUMENT);
}

TEST_F(StringsTest, ASlowDownloadSendsTheVersionThatItBeganWith) {
  Texts texts;
  for (int i = 0; i < 20'000; ++i) {
    texts.push_back(absl::StrCat(i, std::string(i % 3 * 1500, '.')));
  }
  ASSERT_THAT(Put("x", texts), Succeeds());
  grpc::ClientContext context;
  const auto reader =
      stub_->Download(&context, WithHandle<v1::DownloadRequest>("name: 'x'"));
  std::string received;
  v1::DownloadResponse message;
  for (const char* change :
       {"x[-1] = 'longer than an element'", "x = append(x, x[:100])",
        "x = x[:19000]", "x = append(x, x[:2000])", "x[::2] = ''",
        "x[:] = 'the same for all of them'", "del x"}) {
    ASSERT_TRUE(reader->Read(&message));
    absl::AppendCordToString(message.data(), &received);
    ASSERT_THAT(Eval(change), Succeeds());
  }
  while (reader->Read(&message)) {
    absl::AppendCordToString(message.data(), &received);
  }
  EXPECT_TRUE(reader->Finish().ok());
  EXPECT_TRUE(received == Wire(texts));
  AwaitUsedBytes(0);
}

}  // namespace
}  // namespace tensord
