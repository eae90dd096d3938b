// Which elements make a step warn, and which step is named.

#include <cmath>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/ops/examples.h"
#include "tests/core/ops/outcomes.h"
#include "tests/core/ops/runner.h"

namespace tensord::ops::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;
using Lines = std::vector<std::string>;

constexpr std::string_view kToI32 = "cast { dtype: DTYPE_I32 }";
constexpr std::string_view kSum = "reduce { function: FUNCTION_SUM }";

class WarningsTest : public ::testing::Test {
 protected:
  Lines Run(const v1::Program& program, const Arrays& inputs) {
    EXPECT_EQ(runner_.Run(program, runner_.Place(inputs)).status(),
              absl::OkStatus());
    return runner_.warnings();
  }

  // Runs the steps that have been added, and fetches the last one's result.
  Lines Run(const Arrays& inputs) {
    v1::Program program = program_;
    program.add_fetch(program.steps().rbegin()->outputs(0));
    return Run(program, inputs);
  }

  std::string Add(std::string_view op, const std::vector<std::string>& inputs) {
    return AddStep(program_, op, inputs);
  }

  // Each outcome is the reason to warn, or empty.
  void ExpectWarnings(std::initializer_list<Case> cases) {
    for (const Case& c : cases) {
      const Arrays inputs = MakeArrays(c.inputs);
      EXPECT_EQ(Run(OneStep(ParseStep(c.step), inputs, 1), inputs),
                c.outcome.empty() ? Lines() : Lines{"0 " + c.outcome})
          << c.step << " on " << c.inputs;
    }
  }

  Runner runner_{/*threads=*/3};
  v1::Program program_;
  const std::string x0_ = InputName(0);
  const std::string x1_ = InputName(1);
};

// The numbers of a float dtype around the ends of an integer one.
template <typename Float>
std::vector<Real> Borderline(Dtype integer) {
  constexpr Float kInfinity = std::numeric_limits<Float>::infinity();
  const auto [lowest, highest] = IntegerLimitsOf(integer);
  std::vector<Real> numbers = {NAN, kInfinity, -kInfinity};
  for (const Float end :
       {static_cast<Float>(lowest) - 1, static_cast<Float>(highest) + 1}) {
    numbers.insert(numbers.end(), {std::nextafter(end, -kInfinity), end,
                                   std::nextafter(end, kInfinity)});
  }
  return numbers;
}

TEST_F(WarningsTest, ACastWarnsOfJustTheFloatsThatDoNotTruncateIntoRange) {
  const auto check = [&](Dtype from, Dtype to, Real number) {
    const auto [lowest, highest] = IntegerLimitsOf(to);
    const bool fits = std::trunc(number) >= static_cast<Real>(lowest) &&
                      std::trunc(number) <= static_cast<Real>(highest);
    // In a whole vector, and after the last.
    for (const int position : {5, 66}) {
      Arrays inputs = {{from, {67}, std::vector<Number>(67, 1)}};
      inputs[0].values[position] = number;
      EXPECT_EQ(
          Run(OneStep(ParseStep("cast { dtype: $T }", to), inputs, 1), inputs)
              .empty(),
          fits)
          << NameOf(from) << " " << number << " to " << NameOf(to);
    }
  };
  ForEachSimdTarget([&](std::string_view target) {
    SCOPED_TRACE(target);
    for (const auto& facts : kNumberDtypes) {
      const Dtype to = facts.dtype;
      if (!IsInteger(to)) continue;
      for (const Real x : Borderline<float>(to)) check(Dtype::kF32, to, x);
      for (const Real x : Borderline<double>(to)) check(Dtype::kF64, to, x);
    }
  });
}

// clang-format off
TEST_F(WarningsTest, EveryOpThatTakesADtypeWarnsOfItsCast) {
  const std::string invalid = "INVALID_CAST";
  ExpectWarnings({
    {"cast { dtype: DTYPE_I8 }", "f16[2]=1,128", invalid},
    {"cast { dtype: DTYPE_I8 }", "bf16[1]=nan", invalid},
    {"cast { dtype: DTYPE_I8 }", "c64[1]=300+1j", invalid},
    {"cast { dtype: DTYPE_I8 }", "c64[1]=1+300j", ""},
    {"cast { dtype: DTYPE_I8 }", "nan", invalid},
    {"cast { dtype: DTYPE_I8 }", "2.5", ""},
    {"cast { dtype: DTYPE_I8 }", "i64[1]=300", ""},
    {"cast { dtype: DTYPE_BOOL }", "f32[1]=nan", ""},
    {"reduce { function: FUNCTION_SUM dtype: DTYPE_I64 }", "f64[2]=1,nan", invalid},
    {"reduce { function: FUNCTION_PROD dtype: DTYPE_U8 }", "f64[2]=1,-1", invalid},
    {"reduce { function: FUNCTION_MEAN dtype: DTYPE_I64 }", "f64[2]=1,inf", invalid},
    {"scan { function: FUNCTION_CUMULATIVE_SUM dtype: DTYPE_I16 }", "f32[2]=1,nan", invalid},
    {"trace { dtype: DTYPE_I32 }", "f32[2,2]=nan,0,0,1", invalid},
    {"trace { dtype: DTYPE_I32 }", "f32[2,2]=1,nan,0,1", ""},
    {"matmul { dtype: DTYPE_I32 }", "f32[2]=1,2 f32[2]=1,nan", invalid},
    {"linspace { num: @3 dtype: DTYPE_I32 }", "0 nan", invalid},
    {"linspace { num: @3 dtype: DTYPE_U8 }", "0 256", invalid},
    {"linspace { num: @3 dtype: DTYPE_U8 endpoint: false }", "0 256.0", ""},
    {"arange { dtype: DTYPE_I8 }", "0.5 200", invalid},
  });
}

TEST_F(WarningsTest, IntegerArithmeticWarnsWhereItHasNoAnswer) {
  ForEachSimdTarget([&](std::string_view) {
    ExpectWarnings({
      {"floor_divide", "i64[3]=1,2,3 i64[3]=1,0,-1", "DIVISION_BY_ZERO"},
      {"floor_divide", "u8[67] 0", "DIVISION_BY_ZERO"},
      {"floor_divide", "7 0", "DIVISION_BY_ZERO"},
      {"floor_divide", "i8[2]=-128,1 -1", "INTEGER_OVERFLOW"},
      {"floor_divide", "i8[2]=-128,1 i8[2]=1,-1", ""},
      {"floor_divide", "i8[1]=-128 i16[1]=-1", ""},
      {"floor_divide", "u8[1]=0 255", ""},
      {"floor_divide", "i32[67] i32[67]:1..9", ""},
      {"floor_divide", "i32[0] 0", ""},
      {"floor_divide", "f32[1]=1 0", ""},
      {"remainder", "u64[2]=1,2 bool[2]=1,0", "DIVISION_BY_ZERO"},
      {"remainder", "i8[1]=-128 -1", ""},
      {"pow", "i32[2]=1,2 i32[2]=-1,2", "NEGATIVE_POWER"},
      {"pow", "u8[1]=2 255", ""},
      {"pow", "f32[1]=2 -1", ""},
    });
  });
}

TEST_F(WarningsTest, WhatAnOpDoesForItsOwnEndsNeverWarns) {
  ExpectWarnings({
    {"reduce { function: FUNCTION_MEAN dtype: DTYPE_I32 }", "i32[0]", ""},
    {"reduce { function: FUNCTION_COUNT_NONZERO }", "f32[2]=nan,inf", ""},
    {"clip", "i32[2]=1,2 f32[1]=nan f32[1]=inf", ""},
  });
}
// clang-format on

TEST_F(WarningsTest, EachStepOfAFusedChainAnswersForItself) {
  const std::string whole = Add(kToI32, {x0_});
  const std::string same = Add(kToI32, {whole});
  Add(kSum, {Add("remainder", {Add("floor_divide", {same, x1_}), same})});
  Arrays inputs = MakeArrays("f32[300000]:1..9 i32[300000]:1..9");
  EXPECT_THAT(Run(inputs), IsEmpty());
  inputs[1].values.back() = 0;
  EXPECT_THAT(Run(inputs), ElementsAre("2 DIVISION_BY_ZERO"));
  inputs[0].values[1000] = NAN;
  EXPECT_THAT(Run(inputs), ElementsAre("0 INVALID_CAST", "2 DIVISION_BY_ZERO",
                                       "3 DIVISION_BY_ZERO"));
}

TEST_F(WarningsTest, APartThatIsComputedAheadOfItsChainWarns) {
  Add("add", {Add(kToI32, {x0_}), x1_});
  EXPECT_THAT(Run(MakeArrays("f32[2]=1,nan i32[9,2]")),
              ElementsAre("0 INVALID_CAST"));
}

TEST_F(WarningsTest, AProductsEpilogueWarns) {
  Add(kToI32, {Add("linear {}", {x0_, x1_})});
  Arrays inputs = MakeArrays("f32[67,33]:small f32[35,33]:small");
  EXPECT_THAT(Run(inputs), IsEmpty());
  inputs[0].values.back() = NAN;
  EXPECT_THAT(Run(inputs), ElementsAre("1 INVALID_CAST"));
}

TEST_F(WarningsTest, AStepThatNothingNeedsDoesNotWarn) {
  Add("strict: true elementwise { function: FUNCTION_REMAINDER }", {x0_, x0_});
  Add("negative", {x0_});
  EXPECT_THAT(Run(MakeArrays("i32[2]=0,1")), IsEmpty());
  // This one could be computed during the check.
  EXPECT_THAT(Run(MakeArrays("i32[]=0")), IsEmpty());
}

TEST_F(WarningsTest, AnExtentThatIsAStandInWarns) {
  Add(absl::StrCat("fill { how: HOW_ONES shape { local: '",
                   Add("floor_divide", {x0_, x1_}), "' } }"),
      {});
  EXPECT_THAT(Run(MakeArrays("i64[]=6 i64[]=0")),
              ElementsAre("0 DIVISION_BY_ZERO"));
}

TEST_F(WarningsTest, AFloodOfOneReasonIsCutShortAndHidesNoOther) {
  std::string x = x0_;
  for (int i = 0; i < 500; ++i) x = Add("remainder", {x, x});
  Add("pow", {x, x1_});
  const Lines warnings = Run(MakeArrays("i32[1]=0 i32[1]=-1"));
  ASSERT_EQ(warnings.size(), 101);
  EXPECT_EQ(warnings.back(), "500 NEGATIVE_POWER");
}

TEST_F(WarningsTest, AStrictStepFailsAheadOfWhatItsStandInCauses) {
  const std::string indices =
      Add(absl::StrCat("strict: true ", kToI32), {Add("abs", {x0_})});
  program_.add_fetch(Add("take {}", {x0_, indices}));
  EXPECT_THAT(Run(MakeArrays("f32[2]=0,-1")), IsEmpty());
  const absl::Status status =
      runner_.Run(program_, runner_.Place(MakeArrays("f32[2]=0,inf"))).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(ReasonOf(status), "INVALID_CAST");
  EXPECT_THAT(DetailsOf(status), Contains(Pair("step", "1")));
}

}  // namespace
}  // namespace tensord::ops::testing
