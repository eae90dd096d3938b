// Numbers on which the plain way to compute an op goes wrong, by kind of fault.

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "tests/core/ops/examples.h"
#include "tests/core/ops/outcomes.h"
#include "tests/core/ops/runner.h"

namespace tensord::ops::testing {
namespace {

constexpr Tolerance kNear = {4, Tolerance::kElementOrAnyZero};
constexpr Tolerance kNearOne = {16, Tolerance::kAtLeastOne};

// A program of steps on the inputs x0, x1, ..., which fetches its last result.
class Steps {
 public:
  // Returns the result's name.
  std::string Add(const std::string& op,
                  const std::vector<std::string>& inputs) {
    program_.clear_fetch();
    program_.add_fetch(AddStep(program_, op, inputs));
    return program_.fetch(0);
  }

  // The gradient of the sum of `y`.
  void AddGradient(const std::string& y, const std::string& x) {
    Add("gradient {}", {Add("reduce { function: FUNCTION_SUM }", {y}), x});
  }

  Array Run(const Arrays& inputs, int threads = 1) const {
    Runner runner(threads);
    return ToArray(runner.Run(program_, runner.Place(inputs)).value()[0]);
  }

 private:
  v1::Program program_;
};

std::vector<std::string> NamesOf(const Arrays& inputs) {
  std::vector<std::string> names;
  for (const int64_t i : Iota(std::ssize(inputs))) {
    names.push_back(InputName(i));
  }
  return names;
}

Array ResultOf(const std::string& op, const Arrays& inputs, int threads = 1) {
  Steps steps;
  steps.Add(op, NamesOf(inputs));
  return steps.Run(inputs, threads);
}

Array GradientOf(const std::string& op, const Arrays& inputs, int input) {
  Steps steps;
  steps.AddGradient(steps.Add(op, NamesOf(inputs)), InputName(input));
  return steps.Run(inputs);
}

// Each outcome is the gradient of the sum of the step's result by one input.
void ExpectGradients(int input, std::initializer_list<Case> cases,
                     Tolerance tolerance = kNear) {
  for (const Case& c : cases) {
    EXPECT_EQ(Difference(GradientOf(c.step, MakeArrays(c.inputs), input),
                         MakeArrays(c.outcome)[0], tolerance),
              "")
        << c.step << " on " << c.inputs;
  }
}

Array Copies(Dtype dtype, const Ints& shape, Real number) {
  return {dtype, shape, Numbers(Count(shape), Round(dtype, number))};
}

// Accumulation ----------------------------------------------------------------

TEST(AccumulationTest, ScatterAddRoundsEachElementOnce) {
  for (const Dtype dtype :
       {Dtype::kF16, Dtype::kBf16, Dtype::kF32, Dtype::kC64}) {
    // A target that is small beside the list, and one that is large.
    for (const int64_t rows : {3, 5000}) {
      SCOPED_TRACE(absl::StrCat(dtype, " with ", rows, " rows"));
      // Adding a quarter to this number changes nothing.
      const Real large = 1 / Ulp(dtype, 1);
      const Arrays inputs = {Copies(dtype, {2, rows, 3}, large),
                             MakeArrays("i64[600]:0..2")[0],
                             MakeArrays("T[2,600,3]:small", dtype)[0]};
      Array expected = inputs[0];
      ForEachIndex(inputs[2].shape, [&](const Ints& i) {
        const Ints at = {i[0], inputs[1].IntegerAt({i[1]}), i[2]};
        expected.values[expected.PositionOf(at)] += inputs[2].at(i);
      });
      EXPECT_EQ(
          Difference(ResultOf("scatter_add { axis: 1 }", inputs), expected),
          "");
    }
  }
}

TEST(AccumulationTest, ScatterAddOfLongRowsIsSharedAmongThreads) {
  const Arrays inputs =
      MakeArrays("f32[150,1031]:small i64[140]:0..99 f32[140,1031]:small");
  Array expected = inputs[0];
  ForEachIndex(inputs[2].shape, [&](const Ints& i) {
    expected.values[inputs[1].IntegerAt({i[0]}) * 1031 + i[1]] +=
        inputs[2].at(i);
  });
  EXPECT_EQ(
      Difference(ResultOf("scatter_add {}", inputs, 3), expected, kAnyZero),
      "");
}

// clang-format off
TEST(AccumulationTest, HalvesCountPastTheirPrecision) {
  const std::string sums = "scan { function: FUNCTION_CUMULATIVE_SUM axis: 0 }";
  ExpectOutcomes({
    {"scatter_add {}", "f16[1]=0 i64[5000]:0..0 1", "f16[1]=5000"},
    {"scatter_add {}", "bf16[1]=0 i64[5000]:0..0 bf16[5000]:1..1", "bf16[1]=4992"},
    {"scatter_add {}", "f32[3]=0x1p24,-0,-0 i64[3]=0,0,2 f32[3]=1,1,0", "f32[3]=16777218,-0,0"},
    {sums, "f32[3]=0x1p24,1,1", "f32[3]=0x1p24,0x1p24,16777218"},
    {sums, "c64[3,2]=0x1p24,0x1p24j,1,1j,1,1j", "c64[3,2]=0x1p24,0x1p24j,0x1p24,0x1p24j,16777218,16777218j"},
    {"einsum { subscripts: 'i,i,i->' }", "f16[5000]:1..1 f16[5000]:1..1 f16[5000]:1..1", "f16[]=5000"},
    {"loss { function: FUNCTION_MSE_LOSS reduction: REDUCTION_SUM }", "f16[5000]:1..1 f16[5000]:0..0", "f16[]=5000"},
  });
  ExpectGradients(0, {
    {"take {}", "f16[1]=1 i64[5000]:0..0", "f16[1]=5000"},
    {"take_along_axis {}", "bf16[1,1]=1 i64[1,5000]:0..0", "bf16[1,1]=4992"},
    {"index { subscripts: [{tensor {}}] }", "f16[1]=1 i64[5000]:0..0", "f16[1]=5000"},
    {"tile { repetitions: [@5000] }", "f16[1]=1", "f16[1]=5000"},
    {"pad { pad_width: [@0, @4999] mode: MODE_EDGE }", "f16[1]=1", "f16[1]=5000"},
    {"interpolate { size: @5000 }", "f16[1,1,1]=1", "f16[1,1,1]=5000"},
    {"add", "f16[1]=1 f16[5000]:0..0", "f16[1]=5000"},
  }, {});
  ExpectGradients(1, {{"embedding {}", "i64[5000]:0..0 f16[1,2]=1,1", "f16[1,2]=5000,5000"}}, {});
}
// clang-format on

TEST(AccumulationTest, ARunningSumOfOnesPassesTwoToThe24) {
  constexpr int64_t kCount = (1 << 24) + 1000;
  Runner runner;
  const Tensor one = runner.Place(MakeArrays("f32[]=1")[0]);
  const auto sums = runner.Run(
      OneStep(ParseStep("scan { function: FUNCTION_CUMULATIVE_SUM }"),
              Arrays(1), 1),
      {one.View({{kCount}, {0}})});
  ASSERT_TRUE(sums.ok()) << sums.status();
  EXPECT_EQ(sums->front().At(kCount - 1).As<int64_t>(), kCount);
}

TEST(AccumulationTest, TheGradientOfALargeEnlargementKeepsItsSmallTerms) {
  Arrays inputs = {Copies(Dtype::kF32, {1, 1, 1}, 1),
                   Copies(Dtype::kF32, {1, 1, 5001}, 1)};
  inputs[1].values[0] = 0x1p24;
  Steps steps;
  const std::string large = steps.Add("interpolate { size: @5001 }", {"x0"});
  steps.AddGradient(steps.Add("multiply", {large, "x1"}), "x0");
  EXPECT_EQ(steps.Run(inputs).values[0].real(), 0x1p24 + 5000);
}

TEST(AccumulationTest, TheGradientOfAHalfWithManyUsesCountsThemAll) {
  Steps steps;
  steps.AddGradient(steps.Add("stack {}", std::vector<std::string>(320, "x0")),
                    "x0");
  EXPECT_EQ(Difference(steps.Run(MakeArrays("bf16[1]=1")),
                       MakeArrays("bf16[1]=320")[0]),
            "");
}

// Means and squares -----------------------------------------------------------

// An op that standardises each row of [1, 3, length], in some way of its own.
struct Standardizer {
  std::string op;
  int64_t length;
};

std::vector<Standardizer> Standardizers(const std::string& eps) {
  const auto op = [&](const std::string& fields) {
    return absl::StrCat("normalization { eps: ", eps, " function: FUNCTION_",
                        fields, " }");
  };
  return {{op("LAYER_NORM normalized_shape: @768"), 768},
          {op("LAYER_NORM normalized_shape: @8200"), 8200},
          {op("GROUP_NORM num_groups: 3"), 768},
          {op("BATCH_NORM training: true"), 768}};
}

// Ordinary numbers, but in the second row times `size`, plus `offset`.
Array Rows(Dtype dtype, int64_t length, Real size, Real offset) {
  Dice dice(1);
  return Tabulate(dtype, {1, 3, length}, [&](const Ints& i) {
    const Real x = dice.Between(-999, 999) / Real{1001};
    return Round(dtype, i[1] == 1 ? x * size + offset : x);
  });
}

// The rows less their means, and those rows' variances.
std::pair<Array, Array> Deviations(const Array& x) {
  const auto mean = [](const Numbers& row) {
    Number sum = 0;
    for (const Number& value : row) sum += value - row[0];
    return sum / static_cast<Real>(row.size());
  };
  const Array deviations =
      MapLanes(x.dtype, x, 2, x.shape[2], [&](Numbers row) {
        const Number first = row[0];
        const Number rest = mean(row);
        for (Number& value : row) value = value - first - rest;
        return row;
      });
  return {deviations,
          Summarize(x.dtype, deviations, {2}, true, [](const Numbers& row) {
            Number sum = 0;
            for (const Number& value : row) sum += value * value;
            return sum / static_cast<Real>(row.size());
          })};
}

// Rows with a large mean, with squares that overflow, with squares that vanish,
// and with a sum that overflows.
std::vector<Array> HardRows(int64_t length) {
  std::vector<Array> arrays;
  for (const Dtype dtype : {Dtype::kF32, Dtype::kF64}) {
    const Real highest = Highest(dtype);
    arrays.push_back(Rows(dtype, length, 4000 * Ulp(dtype, 1), 100.1));
    arrays.push_back(Rows(dtype, length, highest / 1e4, 0));
    arrays.push_back(Rows(dtype, length, 1e8 / highest, 0));
    arrays.push_back(Rows(dtype, length, highest / 1e4, highest / 2));
  }
  return arrays;
}

TEST(SpreadTest, EqualElementsAreStandardisedToZeros) {
  for (const auto& [op, length] : Standardizers("1e-12")) {
    for (const Real number : {100.1, -3.3e-7, 1.7e38}) {
      const Array x = Copies(Dtype::kF32, {1, 3, length}, number);
      EXPECT_EQ(
          Difference(ResultOf(op, x), Copies(x.dtype, x.shape, 0), kAnyZero),
          "")
          << op << " of " << Text(number);
      EXPECT_EQ(ResultOf("reduce { function: FUNCTION_VAR }", x).values,
                Numbers{0});
    }
  }
}

TEST(SpreadTest, NormsOfHardRowsAreRightAndLeaveTheOtherRowsAlone) {
  for (const auto& [op, length] : Standardizers("0")) {
    for (const Array& x : HardRows(length)) {
      SCOPED_TRACE(absl::StrCat(op, " near ", Text(x.at({0, 1, 0}))));
      const auto [deviations, variances] = Deviations(x);
      const Array expected =
          Map(x.dtype, {deviations, variances},
              [](const Number* v) { return v[0] / std::sqrt(v[1].real()); });
      const Array result = ResultOf(op, x);
      EXPECT_EQ(Difference(result, expected, kNearOne), "");
      const Array easy = ResultOf(op, Rows(x.dtype, length, 1, 0));
      EXPECT_TRUE(std::equal(easy.values.begin(), easy.values.begin() + length,
                             result.values.begin()));
    }
  }
}

TEST(SpreadTest, TheStandardDeviationOfHardRowsAndItsGradientAreRight) {
  const std::string op =
      "reduce { function: FUNCTION_STD axis { values: [2] } keepdims: true }";
  for (const Array& x : HardRows(64)) {
    SCOPED_TRACE(Text(x.at({0, 1, 0})));
    const auto [deviations, variances] = Deviations(x);
    const Array expected = Map(x.dtype, variances, [](const Number* v) {
      return std::sqrt(v->real());
    });
    EXPECT_EQ(Difference(ResultOf(op, x), expected, kNear), "");
    Array slopes = GradientOf(op, x, 0);
    for (Number& slope : slopes.values) slope *= 64;
    EXPECT_EQ(
        Difference(slopes,
                   Map(x.dtype, {deviations, expected},
                       [](const Number* v) { return v[0] / v[1].real(); }),
                   kNearOne),
        "");
  }
}

TEST(SpreadTest, TheGradientOfLayerNormOfHardRowsIsRight) {
  constexpr int64_t kLength = 64;
  const Array weights = MakeArrays("f64[64]:small")[0];
  for (const Array& x : HardRows(kLength)) {
    SCOPED_TRACE(Text(x.at({0, 1, 0})));
    const auto [deviations, variances] = Deviations(x);
    const Array slopes = GradientOf(
        "normalization { function: FUNCTION_LAYER_NORM normalized_shape: @64 "
        "eps: 0 }",
        {x, CastArray(weights, x.dtype)}, 0);
    const Real variance = variances.values[1].real();
    Real mean = 0;
    Real along = 0;
    for (const int64_t j : Iota(kLength)) {
      mean += weights.values[j].real() / kLength;
      along += (weights.values[j] * deviations.at({0, 1, j})).real() / kLength;
    }
    for (const int64_t j : Iota(kLength)) {
      const Number expected = weights.values[j] - mean -
                              deviations.at({0, 1, j}) * along / variance;
      ASSERT_NEAR(slopes.at({0, 1, j}).real() * std::sqrt(variance),
                  expected.real(), 64 * Ulp(x.dtype, 1));
    }
  }
}

// clang-format off
TEST(SpreadTest, OtherMeansDoNotCancel) {
  ExpectOutcomes({
    {"normalization { function: FUNCTION_BATCH_NORM eps: 1e-12 }", "f32[1,1]=100.1 f32[1]=100.1 f32[1]=0 1 0.5", "f32[1,1]=0.5"},
    {"reduce { function: FUNCTION_VAR }", "f32[2]=0x1p24,16777218", "f32[]=1"},
    {"reduce { function: FUNCTION_VAR }", "f32[2]=16777215,16777214", "f32[]=0.25"},
    {"reduce { function: FUNCTION_VAR }", "c64[2]=16777215j,16777214j", "f32[]=0.25"},
  });
  ExpectGradients(0, {
    {"reduce { function: FUNCTION_VAR }", "f32[2]=16777215,16777214", "f32[2]=0.5,-0.5"},
    {"reduce { function: FUNCTION_LOGSUMEXP }", "f32[2]=1e8,1e8", "f32[2]=0.5,0.5"},
    {"reduce { function: FUNCTION_LOGSUMEXP }", "f16[2]=1000,1000", "f16[2]=0.5,0.5"},
  });
}

TEST(SquaresTest, NeitherOverflowNorVanish) {
  const std::string rows = "vector_norm { axis { values: [1] } }";
  const std::string rms = "normalization { function: FUNCTION_RMS_NORM normalized_shape: @2 eps: 0 }";
  ExpectOutcomes({
    {"vector_norm {}", "f32[2]=3e20,4e20", "f32[]=5e20"},
    {"vector_norm {}", "bf16[2]=0x3p80,0x4p80", "bf16[]=0x5p80"},
    {"vector_norm {}", "f64[2]=3e-200,-4e-200", "f64[]=5e-200"},
    {"vector_norm {}", "f32[2]=0x3p-149,0x4p-149", "f32[]=0x5p-149"},
    {"vector_norm {}", "c64[2]=3e20j,4e20", "f32[]=5e20"},
    {rows, "f32[6,2]=3,4,0,0,3e-30,4e-30,3e30,4e30,inf,1e30,nan,1e30", "f32[6]=5,0,5e-30,5e30,inf,nan"},
    {"vector_norm { axis { values: [0] } }", "f32[2,3]=3,0,3e30,4,0,4e30", "f32[3]=5,0,5e30"},
    {"vector_norm { ord: 3 }", "f32[3]=3e20,4e20,5e20", "f32[]=6e20"},
    {"vector_norm { ord: 1000 }", "f32[2]=3,1", "f32[]=3"},
    {"vector_norm { ord: 1000 }", "f64[2]=0.25,0.125", "f64[]=0.25"},
    {"vector_norm { ord: -2 }", "f32[2]=15e-30,20e-30", "f32[]=12e-30"},
    {"vector_norm { ord: -2 }", "f32[2]=15e30,20e30", "f32[]=12e30"},
    {"matrix_norm {}", "f64[2,1]=3e200,4e200", "f64[]=5e200"},
    {"matrix_norm { ord: ORDER_2 }", "f32[2,1]=3e20,4e20", "f32[]=5e20"},
    {"normalize {}", "f32[4,2]=3,4,0,0,3e20,4e20,2.4e38,3.2e38", "f32[4,2]=0.6,0.8,0,0,0.6,0.8,0.6,0.8"},
    {"normalize {}", "f32[1,2]=3e-30,4e-30", "f32[1,2]=3e-18,4e-18"},
    {"normalize { eps: 0 }", "f32[1,2]=0x3p-149,0x4p-149", "f32[1,2]=0.6,0.8"},
    {"normalize { p: 1 }", "f32[1,2]=3e38,3e38", "f32[1,2]=0.5,0.5"},
    {rms, "f32[2,2]=1e30,-7e30,1e-30,7e-30", "f32[2,2]=0.2,-1.4,0.2,1.4"},
    {"reduce { function: FUNCTION_STD }", "c64[2]=3e30+4e30j,-3e30-4e30j", "f32[]=5e30"},
    {"reduce { function: FUNCTION_VAR }", "f32[4]=0x1p64,-0x1p64,0,0", "f32[]=0x1p127"},
    {"loss { function: FUNCTION_MSE_LOSS }", "f32[4]=0x1p64,0,0,0 f32[4]=0,0,0,0", "f32[]=0x1p126"},
    {"hypot", "f32[2]=3e30,3e-30 f32[2]=4e30,4e-30", "f32[2]=5e30,5e-30"},
    {"abs", "c128[2]=3e200+4e200j,3e-200+4e-200j", "f64[2]=5e200,5e-200"},
    {"divide", "c64[2]=2e30,2e-30 c64[2]=1e30+1e30j,1e-30+1e-30j", "c64[2]=1-1j,1-1j"},
    {"reciprocal", "c128[2]=1e200+1e200j,1e-200+1e-200j", "c128[2]=5e-201-5e-201j,5e199-5e199j"},
  }, kNear);
  ExpectGradients(0, {
    {rows, "f32[4,2]=3e20,4e20,3e-30,4e-30,0x3p-149,0x4p-149,0,0", "f32[4,2]=0.6,0.8,0.6,0.8,0.6,0.8,0,0"},
    {"vector_norm {}", "f16[2]=48000,64000", "f16[2]=0.6,0.8"},
    {"vector_norm { ord: 3 }", "f32[3]=0x3p70,0x4p70,0x5p70", "f32[3]=0.25,0.44444444,0.69444444"},
    {"matrix_norm {}", "f64[2,1]=3e200,4e200", "f64[2,1]=0.6,0.8"},
    {"normalize {}", "f32[1,2]=0,4e20", "f32[1,2]=2.5e-21,0"},
    {rms, "f32[2]=1e30,-1e30", "f32[2]=1e-30,1e-30"},
    {"hypot", "f32[1]=3e30 f32[1]=4e30", "f32[1]=0.6"},
    {"atan", "f16[1]=512", "f16[1]=0x1p-18"},
    {"activation { function: FUNCTION_GELU approximate: APPROXIMATION_TANH }", "f32[2]=1e30,-1e30", "f32[2]=1,0"},
  });
}

// Integers --------------------------------------------------------------------

TEST(IntegersTest, DoNotPassThroughF64) {
  const std::string low = "4611686018427387904";  // 2^62
  const std::string high = "4611686018427387905";
  const std::string top = "18446744073709551615";
  const std::string both = absl::StrCat("[2]=", low, ",", high);
  const std::string right = "search_sorted { side: SIDE_RIGHT }";
  ExpectOutcomes({
    {"isin {}", "u64" + both + " i64[1]=" + high, "bool[2]=0,1"},
    {"isin { invert: true }", "i64" + both + " u64[1]=" + high, "bool[2]=1,0"},
    {"isin {}", "u64[2]=1," + top + " i8[2]=-1,1", "bool[2]=1,0"},
    {"isin {}", "i8[2]=-1,1 u64[2]=1," + top, "bool[2]=0,1"},
    {"search_sorted {}", "u64" + both + " i64[2]=-1," + high, "i64[2]=0,1"},
    {right, "i64" + both + " u64[2]=" + low + "," + top, "i64[2]=1,2"},
    {right, "i8[2]=-1,5 u64[3]=0,256," + top, "i64[3]=1,2,2"},
    {"linspace { num: @3 dtype: DTYPE_I64 }", high + " 4611686018427387910", "i64[3]=" + high + ",4611686018427387907,4611686018427387910"},
    {"linspace { num: @3 dtype: DTYPE_I64 }", "9223372036854775807 -9223372036854775808", "i64[3]=9223372036854775807,-1,-9223372036854775808"},
    {"linspace { num: @2 dtype: DTYPE_U64 endpoint: false }", top + " 0", "u64[2]=" + top + ",9223372036854775807"},
    {"linspace { num: @3 dtype: DTYPE_U8 }", "-100 300", "u8[3]=0,100,255"},
    {"arange { dtype: DTYPE_F64 }", "9223372036854775808 9223372036854778808 1000", "f64[3]=0x1p63,0x1p63,9223372036854777856"},
    {"clip", "u64" + both + " i64[]=-1 i64[]=4611686018427387906", "u64" + both},
    {"clip", "i64" + both + " u64[]=" + high + " u64[]=" + top, "i64[2]=" + high + "," + high},
    {"clip", "i64" + both + " 0.5 inf", "i64" + both},
    {"clip", "u8[2]=1,200 i32[2]=-1,300 1000", "u8[2]=1,255"},
    {"isclose { rtol: 0 }", "i64" + both + " u64[]=" + high, "bool[2]=0,1"},
    {"isclose { rtol: 0 atol: 1 }", "i64[3]=-1,65535,-0x1p63 i64[3]=0,65536,9223372036854775807", "bool[3]=1,1,0"},
    {"allclose { rtol: 0 }", "i64" + both + " " + high, "bool[]=0"},
    {"reduce { function: FUNCTION_VAR }", "i64" + both, "f64[]=0.25"},
    {"reduce { function: FUNCTION_STD }", "i64[2]=-0x1p63,9223372036854775807", "f64[]=0x1p63"},
    {"reduce { function: FUNCTION_MEAN dtype: DTYPE_I64 }", "i64[2]=-" + high + ",-2", "i64[]=-2305843009213693953"},
  });
}

// Masks -----------------------------------------------------------------------

TEST(MaskTest, WhatIsLeftOutDoesNotLeakIn) {
  const std::string entropy = "loss { function: FUNCTION_CROSS_ENTROPY }";
  ExpectOutcomes({
    {"dropout { p: 1 }", "f32[2]=nan,inf", "f32[2]=0,0"},
    {entropy, "f32[2,1]=nan,3 i64[2]=-100,0", "f32[]=0"},
    {entropy, "f32[1,2]=-inf,3 f32[1,2]=0,1", "f32[]=0"},
    {"loss { function: FUNCTION_CROSS_ENTROPY label_smoothing: 0.5 }", "f32[1,2]=-inf,3 i64[1]=1 f32[2]=0,1", "f32[]=0"},
    {"interpolate { size: @3 mode: MODE_LINEAR align_corners: true }", "f32[1,1,2]=1,nan", "f32[1,1,3]=1,nan,nan"},
    {"tril {}", "f32[2,2]=1,nan,2,3", "f32[2,2]=1,0,2,3"},
    // What a query does see still counts.
    {"attention { is_causal: true }", "f32[2,1]=0,0 f32[2,1]=0,0 f32[2,3]=1,1,1,nan,inf,3", "f32[2,3]=1,1,1,nan,inf,2"},
    {"attention {}", "f32[2,1]=1,1 f32[2,1]=0,nan f32[2,1]=1,2 bool[2,2]=1,0,1,1", "f32[2,1]=1,nan"},
  }, kAnyZero);
  ExpectGradients(0, {
    {entropy, "f32[2,2]=nan,inf,0,0 i64[2]=-100,0", "f32[2,2]=0,0,-0.5,0.5"},
    {"attention { is_causal: true }", "f32[2,1]=0,0 f32[2,1]=1,2 f32[2,1]=1,nan", "f32[2,1]=0,nan"},
  });
}
// clang-format on

TEST(MaskTest, AttentionAndItsGradientsIgnoreExcludedKeysAndValues) {
  constexpr int64_t kQueries = 30;
  constexpr int64_t kKeys = 140;
  const Arrays clean =
      MakeArrays("f32[2,30,3]:small f32[2,140,3]:small f32[2,140,19]:small");
  // The last query sees no key, and no query sees these.
  const auto hidden = [](int64_t key) { return key % 7 == 3; };
  const auto mask = [&](Dtype dtype, Real seen, Real unseen) {
    return Tabulate(dtype, {kQueries, kKeys}, [&](const Ints& i) {
      return hidden(i[1]) || i[0] == kQueries - 1 ? unseen : seen;
    });
  };
  for (const Real garbage : {kNan, kInfinity, Highest(Dtype::kF32)}) {
    for (const Arrays& masks : {Arrays{mask(Dtype::kBool, 1, 0)},
                                Arrays{mask(Dtype::kF32, 0.5, -kInfinity)}}) {
      Arrays expected = clean;
      expected.push_back(masks[0]);
      Arrays dirty = expected;
      for (const int input : {0, 1, 2}) {
        ForEachIndex(dirty[input].shape, [&](const Ints& i) {
          if (input == 0 ? i[1] == kQueries - 1 : hidden(i[1])) {
            dirty[input].values[dirty[input].PositionOf(i)] = garbage;
          }
        });
      }
      for (const char* op : {"attention {}", "attention { is_causal: true }"}) {
        SCOPED_TRACE(absl::StrCat(op, " with ", Text(garbage)));
        EXPECT_EQ(
            Difference(ResultOf(op, dirty), ResultOf(op, expected), kAnyZero),
            "");
        for (int i = 0; i < (IsFloat(masks[0].dtype) ? 4 : 3); ++i) {
          EXPECT_EQ(Difference(GradientOf(op, dirty, i),
                               GradientOf(op, expected, i), kAnyZero),
                    "")
              << "by input " << i;
        }
      }
    }
  }
}

TEST(MaskTest, TheBranchThatWhereDoesNotTakeAddsNothingToAGradient) {
  // where(x > 0, x * log(sqrt(x)), where(x < 0, sqrt(-x), 0))
  Steps steps;
  const std::string positive = steps.Add(
      "multiply", {"x0", steps.Add("log", {steps.Add("sqrt", {"x0"})})});
  const std::string negative =
      steps.Add("sqrt", {steps.Add("negative", {"x0"})});
  const std::string rest =
      steps.Add("where", {steps.Add("less", {"x0", "x1"}), negative, "x1"});
  steps.AddGradient(
      steps.Add("where", {steps.Add("greater", {"x0", "x1"}), positive, rest}),
      "x0");
  EXPECT_EQ(Difference(steps.Run(MakeArrays("f32[4]=1,0,-4,nan f32[]=0")),
                       MakeArrays("f32[4]=0.5,0,-0.25,0")[0], kAnyZero),
            "");
}

TEST(MaskTest, AValueThatIsAlsoUsedOutsideAWhereKeepsItsWholeGradient) {
  Steps steps;
  const std::string root = steps.Add("sqrt", {"x0"});
  steps.AddGradient(
      steps.Add("add", {root, steps.Add("where", {"x1", root, "x2"})}), "x0");
  EXPECT_EQ(
      Difference(steps.Run(MakeArrays("f32[3]=4,4,0 bool[3]=1,0,0 f32[]=0")),
                 MakeArrays("f32[3]=0.5,0.25,inf")[0]),
      "");
}

}  // namespace
}  // namespace tensord::ops::testing
