// Every op's examples, with strings in the place of numbers.

#include "core/tensor/strings.h"

#include <set>
#include <string>
#include <vector>

#include "core/ops/registry.h"
#include "core/ops/wire.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "tests/core/ops/examples.h"
#include "tests/core/ops/runner.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

bool HasStrings(const Arrays& arrays) {
  return std::ranges::any_of(arrays, IsString, &Array::dtype);
}

// Whether the op takes the example in strings. Then it must do to them what its
// reference does to their numbers.
bool RunsLikeItsReference(const Row& row, const std::string& example,
                          Arrangement arrangement) {
  SCOPED_TRACE(absl::StrCat(row.step, " of ", example));
  const Elements elements = arrangement == Arrangement::kBroadcast
                                ? Elements::kRepeated
                                : Elements::kDrawn;
  Given numbers = {Dtype::kU8, MakeArrays(example, Dtype::kU8, elements)};
  Arrays strings = MakeArrays(example, Dtype::kString, elements);
  if (!HasStrings(strings)) return false;
  if (row.prepare) row.prepare(numbers.inputs);
  for (size_t i = 0; i < numbers.inputs.size(); ++i) {
    if (i == strings.size()) strings.push_back(numbers.inputs[i]);
    strings[i].values = numbers.inputs[i].values;
  }
  Runner runner;
  const auto run = [&](int results) {
    return runner.Run(
        OneStep(ParseStep(row.step, Dtype::kString), strings, results),
        runner.Place(strings, arrangement));
  };
  if (ReasonOf(run(0).status()) == "DTYPE_UNSUPPORTED") return false;
  const Arrays expected = row.reference(numbers);
  const auto results = run(std::ssize(expected));
  EXPECT_EQ(results.status(), absl::OkStatus());
  for (size_t i = 0; results.ok() && i < expected.size(); ++i) {
    Array result = ToArray((*results)[i]);
    if (IsString(result.dtype)) result.dtype = Dtype::kU8;
    EXPECT_EQ(Difference(result, expected[i], row.tolerance), "");
  }
  return true;
}

TEST(StringsTest, OpsThatMoveOrCompareTakeThemInEveryLayout) {
  std::set<std::string> ops;
  for (const Row& row : AllRows()) {
    if (!row.Takes(Dtype::kU8)) continue;
    for (const std::string& example : row.examples) {
      for (const Arrangement arrangement :
           {Arrangement::kContiguous, Arrangement::kTransposed,
            Arrangement::kStepped, Arrangement::kFlipped,
            Arrangement::kBroadcast}) {
        if (!RunsLikeItsReference(row, example, arrangement)) break;
        ops.insert(OpName(ParseStep(row.step)));
      }
    }
  }
  EXPECT_THAT(
      ops, UnorderedElementsAre(
               "append", "argsort", "broadcast", "concat", "copy", "diagonal",
               "equal", "expand", "flip", "greater", "greater_equal", "index",
               "isin", "less", "less_equal", "matrix_transpose", "meshgrid",
               "move_axis", "not_equal", "permute", "repeat", "reshape", "roll",
               "search_sorted", "size", "sort", "squeeze", "stack",
               "stop_gradient", "take", "take_along_axis", "tile", "top_k",
               "unique_all", "unique_counts", "unique_inverse", "unique_values",
               "unstack", "where", "write", "zeros"));
}

TEST(StringsTest, AnyOneInputOfAnyOpMayBeStrings) {
  Runner runner;
  for (const Row& row : AllRows()) {
    const Dtype dtype = std::ranges::find_if(kDtypes, [&](const auto& facts) {
                          return row.Takes(facts.dtype);
                        })->dtype;
    for (const std::string& example : row.examples) {
      const Arrays arrays = MakeArrays(example, dtype);
      for (size_t i = 0; i < arrays.size(); ++i) {
        Arrays inputs = arrays;
        inputs[i] = {Dtype::kString, arrays[i].shape,
                     Numbers(Count(arrays[i].shape), 200)};
        const absl::Status status =
            runner
                .Run(OneStep(ParseStep(row.step, dtype), inputs, 0),
                     runner.Place(inputs))
                .status();
        EXPECT_TRUE(status.ok() || ReasonOf(status) == "DTYPE_UNSUPPORTED")
            << row.step << " of " << example << ", input " << i << ": "
            << status;
      }
    }
  }
}

class StringWireTest : public ::testing::Test {
 protected:
  absl::StatusOr<Tensor> Parse(const std::string& text) {
    v1::Tensor message;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
    return FromProto(context_, message);
  }
  std::string Refusal(const std::string& text) {
    return ReasonOf(Parse(text).status());
  }

  Allocator allocator_;
  ThreadPool pool_{1};
  const Context context_{
      allocator_, std::make_shared<Budget>("memory_limit", 1 << 20), pool_};
};

TEST_F(StringWireTest, AListAndBytesAreTheSameStrings) {
  const Tensor listed =
      Parse(R"(shape: [3] strings: ["", "a\0", "longer than twelve"])").value();
  v1::Tensor bytes;
  WriteType(listed.type(), bytes);
  WriteBytes(listed, bytes);
  EXPECT_EQ(bytes.data(),
            std::string("\0\0\0\0\2\0\0\0a\0\22\0\0\0longer than twelve", 32));

  v1::Tensor list;
  WriteNumbers(FromProto(context_, bytes).value(), list);
  EXPECT_THAT(list.strings(),
              ElementsAre("", std::string("a\0", 2), "longer than twelve"));
  EXPECT_GE(NumbersWireSize(listed), list.ByteSizeLong());
}

TEST_F(StringWireTest, ElementsMustSuitTheType) {
  EXPECT_THAT(Refusal("dtype: DTYPE_STRING shape: [0]"), IsEmpty());
  EXPECT_EQ(Refusal("dtype: DTYPE_STRING"), "SIZE_MISMATCH");
  EXPECT_EQ(Refusal(R"(shape: [2] strings: "a")"), "SIZE_MISMATCH");
  EXPECT_EQ(Refusal(R"(dtype: DTYPE_STRING shape: [999999999] data: "abcd")"),
            "SIZE_MISMATCH");
  EXPECT_EQ(Refusal(R"(dtype: DTYPE_STRING data: "\377\377\377\377a")"),
            "SIZE_MISMATCH");
  EXPECT_EQ(Refusal(R"(dtype: DTYPE_STRING data: "\1\0\0\0\377")"),
            "INVALID_UTF8");
  EXPECT_EQ(Refusal("dtype: DTYPE_STRING ints: 1"), "DTYPE_UNSUPPORTED");
  EXPECT_EQ(Refusal(R"(dtype: DTYPE_I64 strings: "1")"), "DTYPE_UNSUPPORTED");
  EXPECT_EQ(Refusal(R"(strings: "a" data: "a")"), "INVALID_ARGUMENT");
}

}  // namespace
}  // namespace tensord::ops::testing
