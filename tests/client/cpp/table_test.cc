// What is particular to C++ in strings and tables. tests/languages has the
// rest.

#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tensord/client/client.h"
#include "tests/server_process/server_process.h"

namespace tensord::client {
namespace {

using std::string_literals::operator""s;
using ::absl_testing::IsOkAndHolds;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Code = absl::StatusCode;

// More than one message holds.
std::vector<std::string> ManyStrings() {
  std::vector<std::string> strings(5000);
  for (size_t i = 0; i < strings.size(); ++i)
    strings[i] = absl::StrCat(i, std::string(999, 'x'), "é");
  return strings;
}

class TableTest : public testing::Test {
 protected:
  std::unique_ptr<ServerProcess> server_ = ServerProcess::Start().value();
  Session session_ = Client(server_->address()).OpenSession("test").value();
  Table table_{session_, "t"};
};
using StringsTest = TableTest;

TEST(StringTensorTest, EachIsItsLengthAndItsText) {
  v1::Tensor tensor = MakeTensor(std::vector{""s, "a\0"s});
  EXPECT_EQ(tensor.data(), "\0\0\0\0\2\0\0\0a\0"s);
  EXPECT_THAT(Elements<std::string>(tensor),
              IsOkAndHolds(ElementsAre("", "a\0"s)));
  while (!tensor.data().empty()) {
    tensor.mutable_data()->pop_back();
    EXPECT_EQ(StringViews(tensor).status().code(), Code::kInvalidArgument);
  }
}

TEST_F(StringsTest, LargeTensorTakesEveryWayThereAndBack) {
  const std::vector<std::string> strings = ManyStrings();
  const std::string bytes = MakeTensor(strings).data();
  std::string_view unsent = bytes;
  const auto source = [&](absl::Span<char> chunk) {
    unsent.remove_prefix(unsent.copy(chunk.data(), chunk.size()));
    return absl::OkStatus();
  };
  ABSL_ASSERT_OK(session_.UploadFrom("a", v1::DTYPE_STRING, {5000}, source,
                                     {.string_bytes = std::ssize(bytes)}));
  EXPECT_TRUE(*Elements<std::string>(
                  *session_.Download("a", {.checksum = true})) == strings);

  ABSL_ASSERT_OK(
      session_.Upload("b", std::vector{"first"}, {1}, {.checksum = true}));
  ABSL_ASSERT_OK(session_.Append("b", strings, {5000}));
  Program program;
  program.Fetch(Index(program.Stored("b"), {Slice(1, {})}));
  program.Fetch(StartsWith(Index(program.Stored("b"), {Slice(0, 2)}), "fir"));
  Pipeline pipeline = session_.OpenPipeline().value();
  pipeline.Send(program);
  const v1::ExecuteResponse response = pipeline.Receive().value();
  EXPECT_TRUE(response.results(0).tensor().data() == bytes);
  EXPECT_THAT(Elements<bool>(response.results(1).tensor()),
              IsOkAndHolds(ElementsAre(true, false)));
}

TEST_F(TableTest, ValuesAreListsArraysOrOneForAll) {
  const std::vector<float> vectors = {1, 0, 0, 1};
  // These outlive the temporaries that they are made from.
  const std::map<std::string, Values> columns = {
      {"vec", {vectors, {2, 2}}},
      {"n", std::vector<int16_t>{5, 6}},
      {"tag", "new"s},
      {"title", {"Mug", "Lamp"}}};
  EXPECT_THAT(table_.Upsert({7, 8}, columns), IsOkAndHolds(2));
  const Rows rows = table_.Get({8, 9}).value();
  EXPECT_THAT(rows.found, ElementsAre(true, false));
  EXPECT_THAT(rows.Get<int64_t>("key"), IsOkAndHolds(ElementsAre(8)));
  EXPECT_THAT(rows.Get<float>("vec"), IsOkAndHolds(ElementsAre(0, 1)));
  EXPECT_THAT(rows.Get<int16_t>("n"), IsOkAndHolds(ElementsAre(6)));
  EXPECT_THAT(rows.Get<std::string>("tag"), IsOkAndHolds(ElementsAre("new")));
  EXPECT_EQ(rows.Get<float>("absent").status().code(), Code::kNotFound);
  EXPECT_THAT(table_.Get({8}, {})->columns, IsEmpty());
}

TEST_F(TableTest, LargeValuesLeaveNoTemporaryBehind) {
  const std::vector<std::string> keys = ManyStrings();
  EXPECT_THAT(table_.Upsert(keys, {{"copy", keys}}), IsOkAndHolds(5000));
  EXPECT_THAT(table_.Count({"isin(copy, some)", {{"some", keys}}}),
              IsOkAndHolds(5000));
  // The first is uploaded, and the second is not of its shape.
  EXPECT_FALSE(table_.Upsert({keys, {7}}, {{"copy", keys}}).ok());
  EXPECT_THAT(session_.ListTensors("$"), IsOkAndHolds(IsEmpty()));
}

TEST_F(TableTest, AFailingVisitorEndsThePages) {
  ABSL_ASSERT_OK(table_.Upsert({"c", "a", "b"}, {}));
  int pages = 0;
  const auto visit = [&](const Rows&) {
    return ++pages < 2 ? absl::OkStatus() : absl::AbortedError("enough");
  };
  EXPECT_EQ(table_.ForEachPage(visit, {.limit = 1}).code(), Code::kAborted);
  EXPECT_EQ(pages, 2);
}

TEST_F(TableTest, StepsWorkInAStoredProgram) {
  ABSL_ASSERT_OK(table_.Upsert({"a", "b"}, {{"price", {5, 50}}}));
  Program program;
  const auto rows =
      TableSteps(program, "t")
          .Scan({.filter = {"price > least",
                            {{"least", program.Parameter("least")}}},
                 .columns = {"price"}});
  program.Result("prices", rows[1]);
  ABSL_ASSERT_OK(session_.DefineProgram("dear", program.ToDefinition()));
  EXPECT_THAT(
      Elements<int32_t>(
          session_.CallProgram("dear", {{"least", 10}})->results(0).tensor()),
      IsOkAndHolds(ElementsAre(50)));
}

TEST_F(TableTest, AClosedSessionFailsEveryCall) {
  ABSL_ASSERT_OK(session_.Close());
  EXPECT_EQ(table_.Delete(ManyStrings()).status().code(),
            Code::kFailedPrecondition);
}

}  // namespace
}  // namespace tensord::client
