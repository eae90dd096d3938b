#include "core/program/plan.h"

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace tensord::program {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr int64_t kMiB = 1 << 20;

// Inputs in capitals are stored tensors, digits are scalars, and the rest are
// locals.
std::string Step(std::string_view output, std::string_view op,
                 const std::vector<std::string>& inputs) {
  std::string text = absl::StrCat("steps { outputs: '", output, "' ", op);
  for (const std::string& input : inputs) {
    absl::StrAppend(&text, " inputs { ",
                    absl::ascii_isdigit(input[0])
                        ? "scalar { int_value: " + input + " }"
                    : absl::ascii_isupper(input[0]) ? "stored: '" + input + "'"
                                                    : "local: '" + input + "'",
                    " }");
  }
  return text + " }";
}

constexpr std::string_view kAdd = "elementwise { function: FUNCTION_ADD }";
constexpr std::string_view kMultiply =
    "elementwise { function: FUNCTION_MULTIPLY }";
constexpr std::string_view kSum = "reduce { function: FUNCTION_SUM }";
constexpr std::string_view kRunningSum =
    "scan { function: FUNCTION_CUMULATIVE_SUM }";
constexpr std::string_view kSetFirst =
    "write { subscripts { at { value: 0 } } }";

class PlanTest : public testing::Test {
 protected:
  absl::StatusOr<Plan> Check(const std::string& text, bool check_only = false) {
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &program_));
    context_.ExplainInto(&kernels_);
    return Plan::Check(context_, program_, {{"X", x_}}, check_only);
  }

  absl::StatusOr<Outcome> Run(const std::string& text) {
    ABSL_ASSIGN_OR_RETURN(Plan plan, Check(text));
    return std::move(plan).Run(context_);
  }

  double FirstFetched(const std::string& text) {
    return Run(text).value().fetched.at(0).At(0).As<double>();
  }

  // Leaves room for `tensors` as large as X, and a little scratch.
  void LeaveRoomFor(int tensors) {
    ASSERT_TRUE(budget_
                    ->Charge(budget_->limit() - budget_->used() -
                             tensors * x_.bytes() - kMiB / 4)
                    .ok());
  }

  // What a commit does.
  void CommitPatch(const Outcome& outcome) {
    const auto& patch = std::get<kernels::Patch>(outcome.stored.at(0));
    const Tensor prepared = patch.Prepare(context_, x_).value();
    patch.Apply(context_, prepared, x_.count());
    x_ = prepared;
  }

  Allocator allocator_;
  ThreadPool pool_{2};
  const std::shared_ptr<Budget> budget_ =
      std::make_shared<Budget>("memory_limit", 64 * kMiB);
  Context context_{allocator_, budget_, pool_};
  Tensor x_ = kernels::Full(context_, Dtype::kF32, {kMiB}, Scalar(3)).value();
  v1::Program program_;
  std::vector<std::string> kernels_;
};

TEST_F(PlanTest, AFusedChainAllocatesOnlyItsOutput) {
  LeaveRoomFor(1);
  EXPECT_EQ(FirstFetched(Step("a", kAdd, {"X", "1"}) +
                         Step("b", kMultiply, {"a", "X"}) +
                         Step("c", kAdd, {"a", "b"}) + "fetch: 'c'"),
            16);
  EXPECT_THAT(kernels_, ElementsAre(HasSubstr("add, multiply, add")));
}

TEST_F(PlanTest, AReductionConsumesTilesWithoutStoringThem) {
  LeaveRoomFor(0);
  EXPECT_EQ(FirstFetched(Step("a", kAdd, {"X", "1"}) + Step("s", kSum, {"a"}) +
                         "fetch: 's'"),
            4 * kMiB);
}

TEST_F(PlanTest, AValueWithTwoConsumersIsComputedOnce) {
  EXPECT_EQ(FirstFetched(Step("a", kMultiply, {"X", "X"}) +
                         Step("b", kAdd, {"a", "1"}) +
                         Step("c", kAdd, {"a", "2"}) + "fetch: ['b', 'c']"),
            10);
  EXPECT_THAT(kernels_,
              ElementsAre(HasSubstr(" multiply ->"), HasSubstr(" add ->"),
                          HasSubstr("in place")));
}

TEST_F(PlanTest, AChainOfAnyLengthWorksInOneBuffer) {
  x_ = kernels::Full(context_, Dtype::kF32, {kMiB / 8}, Scalar(3)).value();
  LeaveRoomFor(1);
  std::string text = Step("v0", kAdd, {"X", "1"});
  for (int i = 1; i < 2000; ++i)
    text += Step(absl::StrCat("v", i), kAdd, {absl::StrCat("v", i - 1), "1"});
  EXPECT_EQ(FirstFetched(text + "fetch: 'v1999'"), 2003);
  EXPECT_EQ(x_.At(0).As<double>(), 3);
}

TEST_F(PlanTest, ASumOfManyTemporariesFreesEachAtItsLastUse) {
  LeaveRoomFor(2);
  std::string text = Step("s0", kRunningSum, {"X"});
  for (int i = 1; i < 10; ++i) {
    text += Step(absl::StrCat("t", i), kRunningSum, {"X"}) +
            Step(absl::StrCat("s", i), kAdd,
                 {absl::StrCat("s", i - 1), absl::StrCat("t", i)});
  }
  EXPECT_EQ(FirstFetched(text + "fetch: 's9'"), 30);
}

TEST_F(PlanTest, DeadStepsAreCheckedButNotRun) {
  LeaveRoomFor(0);
  EXPECT_TRUE(Run(Step("a", kAdd, {"X", "1"})).ok());
  EXPECT_EQ(ReasonOf(Run(Step("a", kAdd, {"X", "nothing"})).status()),
            "UNDEFINED_NAME");
}

TEST_F(PlanTest, AnErrorNamesItsStepAndInputsBeforeAnyWork) {
  const absl::Status status =
      Check("inputs { key: 'q' value { shape: 2 floats: [1, 2] } }" +
            Step("a", kAdd, {"X", "1"}) + Step("b", kMultiply, {"a", "q"}))
          .status();
  EXPECT_EQ(status.message(),
            "step 1 (multiply): the shapes do not broadcast: 'a' is "
            "f32[1048576], 'q' is f64[2]");
  EXPECT_THAT(DetailsOf(status), Contains(Pair("step", "1")));
}

TEST_F(PlanTest, AResultThatCouldNeverFitIsRefusedBeforeAnyWork) {
  const auto plan = Check(
      Step("a", "fill { how: HOW_ONES shape { value: 1000000000 } }", {}) +
      "fetch: 'a'");
  EXPECT_EQ(ReasonOf(plan.status()), "MEMORY_LIMIT");
}

TEST_F(PlanTest, StepsThatDependOnDataAreCheckedWhenItExists) {
  const std::string text = Step("i", "nonzero {}", {"X"}) +
                           Step("j", kAdd, {"i", "1"}) +
                           Step("k", kSum, {"j"}) + "fetch: ['k', 'i']";
  const Plan plan = Check(text, /*check_only=*/true).value();
  EXPECT_EQ(plan.FetchedType(0), std::nullopt);
  EXPECT_EQ(plan.FetchedType(1), (TensorType{Dtype::kI64, {kUnknownExtent}}));
  EXPECT_EQ(FirstFetched(text), kMiB * (kMiB + 1) / 2);
}

TEST_F(PlanTest, AnExtentCanBeComputed) {
  EXPECT_EQ(FirstFetched(
                Step("n", "size {}", {"X"}) + Step("m", kAdd, {"n", "5"}) +
                Step("a", "fill { how: HOW_ONES shape { local: 'm' } }", {}) +
                Step("s", kSum, {"a"}) + "fetch: 's'"),
            kMiB + 5);
}

TEST_F(PlanTest, AWriteStoredBackIsStagedAndMadeInPlace) {
  LeaveRoomFor(0);
  const Outcome outcome =
      Run(Step("last", "index { subscripts { at { value: -1 } } }", {"X"}) +
          Step("twice", kAdd, {"last", "last"}) +
          Step("a", kSetFirst, {"X", "last"}) +
          Step("b", kSetFirst, {"a", "twice"}) +
          "store { name: 'X' local: 'b' } fetch: 'last'")
          .value();
  EXPECT_EQ(x_.At(0).As<double>(), 3);
  CommitPatch(outcome);
  EXPECT_EQ(x_.At(0).As<double>(), 6);
}

TEST_F(PlanTest, AWriteThroughViewsIsAPatchOfWholeRows) {
  x_ = x_.View(Layout::RowMajor({1024, 1024}));
  LeaveRoomFor(0);
  const std::string through =
      "write { through { flip {} } through { permute {} } "
      "subscripts { slice {} } ";
  const Outcome outcome =
      Run("inputs { key: 'at' value { shape: 2 ints: [1023, 1020] } }" +
          Step("a", through + "subscripts { at { value: 1018 } } }",
               {"X", "7"}) +
          Step("b", through + "subscripts { tensor {} } }", {"a", "9", "at"}) +
          Step("row", "index { subscripts { at { value: 5 } } }", {"b"}) +
          "store { name: 'X' local: 'b' } fetch: 'row'")
          .value();
  EXPECT_EQ(outcome.fetched[0].At(1023).As<double>(), 7);
  std::vector<std::pair<int64_t, int64_t>> runs;
  std::get<kernels::Patch>(outcome.stored.at(0))
      .VisitFootprint([&](int64_t begin, int64_t count) {
        runs.emplace_back(begin, count);
      });
  EXPECT_THAT(runs, ElementsAre(Pair(5 * 1024, 1024), Pair(0, 1024),
                                Pair(3 * 1024, 1024)));
  CommitPatch(outcome);
  EXPECT_EQ(x_.At(3 * 1024).As<double>(), 9);
  EXPECT_EQ(x_.At(4 * 1024).As<double>(), 3);
}

TEST_F(PlanTest, AWriteThroughAViewReadsItsOwnTensorAsItWas) {
  const Outcome outcome =
      Run("inputs { key: 'm' value { shape: [2, 2] floats: [1, 2, 3, 4] } }" +
          Step("a", "write { through { permute {} } }", {"m", "m"}) +
          "fetch: 'a'")
          .value();
  EXPECT_THAT(absl::MakeConstSpan(outcome.fetched[0].data<double>(), 4),
              ElementsAre(1, 3, 2, 4));
}

TEST_F(PlanTest, AViewToWriteThroughCanWaitForItsParameters) {
  EXPECT_EQ(
      FirstFetched(
          Step("n", "reduce { function: FUNCTION_COUNT_NONZERO }", {"X"}) +
          Step("a",
               "write { through { reshape { shape { local: 'n' } } } "
               "subscripts { at {} } }",
               {"X", "7"}) +
          "fetch: 'a'"),
      7);
}

TEST_F(PlanTest, AWriteGoesThroughABoundedNumberOfViews) {
  std::string views;
  for (int i = 0; i < 1024; ++i) views += "through { flip {} } ";
  const auto write = [&] {
    return Check(Step("a", "write { " + views + "}", {"X", "7"})).status();
  };
  EXPECT_TRUE(write().ok());
  views += "through { flip {} } ";
  EXPECT_EQ(ReasonOf(write()), "LIMIT_EXCEEDED");
}

TEST_F(PlanTest, AFewElementsAreReadBackFromAPatchWithoutACopy) {
  LeaveRoomFor(0);
  const std::string_view last = "index { subscripts { at { value: -1 } } }";
  const Outcome outcome =
      Run("inputs { key: 'at' value { shape: 4 ints: [0, -1, 500000, 0] } }" +
          Step("a", kSetFirst, {"X", "7"}) +
          Step("first", "index { subscripts { at {} } }", {"a"}) +
          Step("twice", kAdd, {"first", "first"}) +
          Step("b", "append {}", {"a", "twice"}) + Step("end", last, {"b"}) +
          Step("c", "scatter_add {}", {"b", "at", "end"}) +
          Step("taken", "take {}", {"c", "at"}) +
          Step("listed", "index { subscripts { tensor {} } }", {"c", "at"}) +
          Step("untouched", "index { subscripts { at { value: 9000 } } }",
               {"c"}) +
          "store { name: 'X' local: 'c' } store { name: '$too' local: 'c' } "
          "fetch: ['taken', 'listed', 'untouched']")
          .value();
  for (const int i : {0, 1}) {
    EXPECT_THAT(absl::MakeConstSpan(outcome.fetched[i].data<float>(), 4),
                testing::ElementsAre(35, 28, 17, 35));
  }
  EXPECT_EQ(outcome.fetched[2].At(0).As<double>(), 3);
  EXPECT_TRUE(std::holds_alternative<kernels::Patch>(outcome.stored.at(0)));
  EXPECT_EQ(std::get<kernels::ResultOfPatch>(outcome.stored.at(1)).index, 0);
  EXPECT_EQ(x_.At(0).As<double>(), 3);
}

TEST_F(PlanTest, AFewElementsAreReadBackThroughViewsWithoutACopy) {
  LeaveRoomFor(0);
  const Outcome outcome =
      Run("inputs { key: 'at' value { shape: 2 ints: [-1, 5] } }" +
          Step("a", kSetFirst, {"X", "7"}) +
          Step("square",
               "reshape { shape { value: 1024 } shape { value: -1 } }", {"a"}) +
          Step("turned", "permute {}", {"square"}) +
          Step("back", "flip {}", {"a"}) +
          Step("taken", "take {}", {"back", "at"}) +
          Step("column", "index { subscripts { at {} } }", {"turned"}) +
          Step("zero", "reduce { function: FUNCTION_ARGMIN }", {"at"}) +
          Step("corner", "index { subscripts { at { local: 'zero' } } }",
               {"column"}) +
          Step("end", "index { subscripts { at { value: -1 } } }", {"back"}) +
          Step("twice", kAdd, {"corner", "corner"}) +
          Step("b", kSetFirst, {"a", "twice"}) +
          "store { name: 'X' local: 'b' } fetch: ['taken', 'end']")
          .value();
  EXPECT_THAT(absl::MakeConstSpan(outcome.fetched[0].data<float>(), 2),
              ElementsAre(7, 3));
  EXPECT_EQ(outcome.fetched[1].At(0).As<double>(), 7);
  CommitPatch(outcome);
  EXPECT_EQ(x_.At(0).As<double>(), 14);
}

TEST_F(PlanTest, AViewOfAPatchedTensorDoesNotSeeLaterEdits) {
  const Outcome outcome =
      Run(Step("a", kSetFirst, {"X", "7"}) + Step("back", "flip {}", {"a"}) +
          Step("b", kSetFirst, {"a", "9"}) +
          "store { name: 'X' local: 'b' } fetch: 'back'")
          .value();
  EXPECT_EQ(outcome.fetched[0].At(kMiB - 1).As<double>(), 7);
  EXPECT_EQ(std::get<Tensor>(outcome.stored.at(0)).At(0).As<double>(), 9);
}

TEST_F(PlanTest, APatchStaysOneUnderOtherLocalNames) {
  LeaveRoomFor(0);
  const Outcome outcome =
      Run(Step("a", kSetFirst, {"X", "7"}) + Step("b", "index {}", {"a"}) +
          Step("c", "append {}", {"b", "9"}) + Step("d", "index {}", {"c"}) +
          "store { name: '$too' local: 'c' } store { name: 'X' local: 'd' }")
          .value();
  EXPECT_EQ(std::get<kernels::ResultOfPatch>(outcome.stored.at(0)).index, 1);
  EXPECT_EQ(std::get<kernels::Patch>(outcome.stored.at(1)).shape(),
            Shape{kMiB + 1});
}

TEST_F(PlanTest, EachUseOfAPatchedTensorSeesTheEditsBeforeIt) {
  const Outcome outcome =
      Run(Step("a", kSetFirst, {"X", "7"}) + Step("b", kSetFirst, {"a", "9"}) +
          Step("first", "index { subscripts { at {} } }", {"a"}) +
          Step("total", kSum, {"b"}) +
          "store { name: 'X' local: 'b' } fetch: ['first', 'total']")
          .value();
  EXPECT_EQ(outcome.fetched[0].At(0).As<double>(), 7);
  EXPECT_EQ(outcome.fetched[1].At(0).As<double>(), 3 * kMiB + 6);
  EXPECT_EQ(std::get<Tensor>(outcome.stored.at(0)).At(0).As<double>(), 9);
  EXPECT_EQ(x_.At(0).As<double>(), 3);
}

TEST_F(PlanTest, APatchLeavesOtherHoldersAlone) {
  const Tensor snapshot = x_;
  CommitPatch(
      Run(Step("a", kSetFirst, {"X", "7"}) + "store { name: 'X' local: 'a' }")
          .value());
  EXPECT_EQ(x_.At(0).As<double>(), 7);
  EXPECT_EQ(snapshot.At(0).As<double>(), 3);
}

TEST_F(PlanTest, AppendsShareSpareRoomWithReadersButNotWithEachOther) {
  const auto append = [&](const std::string& value) {
    CommitPatch(Run(Step("a", "append {}", {"X", value}) +
                    "store { name: 'X' local: 'a' }")
                    .value());
  };
  append("1");
  const Tensor reader = x_;
  append("2");
  EXPECT_EQ(x_.buffer(), reader.buffer());
  const Tensor first_branch = std::exchange(x_, reader);
  append("5");
  EXPECT_EQ(first_branch.At(kMiB + 1).As<double>(), 2);
  EXPECT_EQ(x_.At(kMiB + 1).As<double>(), 5);
}

TEST_F(PlanTest, ASmallSliceIsStoredWithoutItsLargeBuffer) {
  const Outcome outcome =
      Run(Step("a", "index { subscripts { slice { stop { value: 10 } } } }",
               {"X"}) +
          "store { name: 'Y' local: 'a' }")
          .value();
  EXPECT_EQ(std::get<Tensor>(outcome.stored.at(0)).buffer()->size(), 40);
}

}  // namespace
}  // namespace tensord::program
