// Promotion, shape rules, errors and corner cases, from tables of literals.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "tests/core/ops/examples.h"
#include "tests/core/ops/outcomes.h"
#include "tests/core/ops/tolerance.h"

namespace tensord::ops::testing {
namespace {

std::vector<std::string> Words(const char* line) {
  return absl::StrSplit(line, ' ', absl::SkipEmpty());
}

// clang-format off

TEST(ToleranceTest, LetsThroughOnlyWhatItSays) {
  const auto close = [](const char* pair, Tolerance tolerance) {
    const Arrays arrays = MakeArrays(pair);
    return Difference(arrays[0], arrays[1], tolerance).empty();
  };
  EXPECT_TRUE(close("f32[]=0x1.000008p0 f32[]=1", {4}));
  EXPECT_FALSE(close("f32[]=0x1.00000ap0 f32[]=1", {4}));
  EXPECT_FALSE(close("f16[]=1026 f16[]=1024", {4}));
  EXPECT_FALSE(close("c64[]=1+1e-5j c64[]=1", {4}));
  EXPECT_FALSE(close("u64[]=18446744073709551615 u64[]=18446744073709551614", {4}));
  EXPECT_FALSE(close("f32[]=nan f32[]=1", {4}));
  EXPECT_FALSE(close("f32[]=3e38 f32[]=inf", {4}));
  EXPECT_FALSE(close("f32[]=-0 f32[]=0", {4}));
  EXPECT_TRUE(close("f32[]=-0 f32[]=0", kAnyZero));
  EXPECT_FALSE(close("f32[1]=1 f32[]=1", {}));
  EXPECT_FALSE(close("f64[]=1 f32[]=1", {}));
}

TEST(PromotionTest, FollowsNumPy2WithBf16LikeF16) {
  const char* const table[] = {
    "bool u8   u16  u32  u64  i8   i16  i32  i64  f16  bf16 f32  f64  c64  c128",
    "u8   u8   u16  u32  u64  i16  i16  i32  i64  f16  bf16 f32  f64  c64  c128",
    "u16  u16  u16  u32  u64  i32  i32  i32  i64  f32  f32  f32  f64  c64  c128",
    "u32  u32  u32  u32  u64  i64  i64  i64  i64  f64  f64  f64  f64  c128 c128",
    "u64  u64  u64  u64  u64  f64  f64  f64  f64  f64  f64  f64  f64  c128 c128",
    "i8   i16  i32  i64  f64  i8   i16  i32  i64  f16  bf16 f32  f64  c64  c128",
    "i16  i16  i32  i64  f64  i16  i16  i32  i64  f32  f32  f32  f64  c64  c128",
    "i32  i32  i32  i64  f64  i32  i32  i32  i64  f64  f64  f64  f64  c128 c128",
    "i64  i64  i64  i64  f64  i64  i64  i64  i64  f64  f64  f64  f64  c128 c128",
    "f16  f16  f32  f64  f64  f16  f32  f64  f64  f16  f32  f32  f64  c64  c128",
    "bf16 bf16 f32  f64  f64  bf16 f32  f64  f64  f32  bf16 f32  f64  c64  c128",
    "f32  f32  f32  f64  f64  f32  f32  f64  f64  f32  f32  f32  f64  c64  c128",
    "f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  c128 c128",
    "c64  c64  c64  c128 c128 c64  c64  c128 c128 c64  c64  c64  c128 c64  c128",
    "c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128",
  };
  for (const DtypeFacts& a : kNumberDtypes) {
    for (const DtypeFacts& b : kNumberDtypes) {
      const std::string result = Words(table[IndexOf(a.dtype)])[IndexOf(b.dtype)];
      const std::string inputs = absl::StrCat(a.name, "[2]=1,0 ", b.name, "[2]=1,1");
      ExpectOutcomes({
        {"add", inputs, result == "bool" ? "DTYPE_UNSUPPORTED" : result + "[2]=2,1"},
        {"matmul {}", inputs, result == "bool" ? "DTYPE_UNSUPPORTED" : result + "[]=1"},
        {"equal", inputs, "bool[2]=1,0"},
        {"where", "bool[2]=0,1 " + inputs, result + "[2]=1,0"},
        {"concat {}", inputs, result + "[4]=1,0,1,1"},
      });
    }
  }
}

TEST(PromotionTest, AScalarIsWeakOnEitherSide) {
  const std::pair<const char*, const char*> table[] = {
    {"true", "bool u8   u16  u32  u64  i8   i16  i32  i64  f16  bf16 f32  f64  c64  c128"},
    {"1",    "i64  u8   u16  u32  u64  i8   i16  i32  i64  f16  bf16 f32  f64  c64  c128"},
    {"1.0",  "f64  f64  f64  f64  f64  f64  f64  f64  f64  f16  bf16 f32  f64  c64  c128"},
    {"1+0j", "c128 c128 c128 c128 c128 c128 c128 c128 c128 c64  c64  c64  c128 c64  c128"},
  };
  for (const auto& [one, results] : table) {
    for (const DtypeFacts& facts : kNumberDtypes) {
      const std::string result = Words(results)[IndexOf(facts.dtype)];
      const std::string tensor = absl::StrCat(facts.name, "[2]=0,1");
      const std::string sum = result == "bool" ? "DTYPE_UNSUPPORTED" : result + "[2]=1,2";
      ExpectOutcomes({
        {"add", absl::StrCat(tensor, " ", one), sum},
        {"add", absl::StrCat(one, " ", tensor), sum},
        {"where", absl::StrCat("bool[2]=1,0 ", tensor, " ", one), result + "[2]=0,1"},
        {"where", absl::StrCat("bool[2]=1,0 ", one, " ", tensor), result + "[2]=1,1"},
      });
    }
  }
}

TEST(PromotionTest, AScalarTakesTheTensorsPrecisionAndMustFitIt) {
  ExpectOutcomes({
    {"add", "2 3", "i64[]=5"},
    {"add", "2 0.5", "f64[]=2.5"},
    {"where", "bool[2]=1,0 1 2.5", "f64[2]=1,2.5"},
    {"add", "f32[1]=1 f64[]=2", "f64[1]=3"},
    {"equal", "f32[1]=0.1 0.1", "bool[1]=1"},
    {"equal", "f16[1]=0.1 0.1", "bool[1]=1"},
    {"add", "f16[1]=1 1e10", "f16[1]=inf"},
    {"subtract", "u64[1]=18446744073709551615 18446744073709551614", "u64[1]=1"},
    {"add", "i64[1]=1 9007199254740993", "i64[1]=9007199254740994"},
    {"add", "u8[1]=200 100", "u8[1]=44"},
    {"divide", "u8[1]=150 300", "f64[1]=0.5"},
    {"add", "u8[1]=1 256", "VALUE_OUT_OF_RANGE"},
    {"add", "u8[1]=1 -1", "VALUE_OUT_OF_RANGE"},
    {"add", "i64[1]=1 9223372036854775808", "VALUE_OUT_OF_RANGE"},
    {"where", "bool[1]=1 i8[1]=1 128", "VALUE_OUT_OF_RANGE"},
    {"clip", "i8[3]=-5,0,5 -1 2", "i8[3]=-1,0,2"},
    {"clip", "f32[2]=-5,5 f64[]=-1 f64[]=2", "f32[2]=-1,2"},
    {"pow", "f32[3]=-0,-inf,4 0.5", "f32[3]=0,inf,2"},
    {"pow", "f64[3]=-0,nan,-3 2", "f64[3]=0,nan,9"},
  });
}

TEST(PromotionTest, IntegersCompareExactly) {
  const std::string wide = "i64[3]=-1,9223372036854775807,9007199254740993 "
                           "u64[3]=18446744073709551615,9223372036854775807,9007199254740992";
  ExpectOutcomes({
    {"equal", wide, "bool[3]=0,1,0"},
    {"not_equal", wide, "bool[3]=1,0,1"},
    {"less", wide, "bool[3]=1,0,0"},
    {"less_equal", wide, "bool[3]=1,1,0"},
    {"greater", wide, "bool[3]=0,0,1"},
    {"greater_equal", wide, "bool[3]=0,1,1"},
    {"greater", "u64[2]=9223372036854775808,0 i64[2]=9223372036854775807,-1", "bool[2]=1,1"},
    {"less", "i8[2]=-1,1 u64[2]=0,0", "bool[2]=1,0"},
    {"less", "u8[2]=0,255 256", "bool[2]=1,1"},
    {"equal", "u8[2]=0,255 -1", "bool[2]=0,0"},
    {"greater", "u64[2]=0,18446744073709551615 -1", "bool[2]=1,1"},
    {"greater_equal", "-129 i8[2]=-128,127", "bool[2]=0,0"},
    {"not_equal", "i64[2]=-1,9223372036854775807 18446744073709551615", "bool[2]=1,1"},
    {"less", "i64[1]=9223372036854775807 9223372036854775808", "bool[1]=1"},
  });
}

TEST(CastTest, RoundsOnceToEvenAndSaturates) {
  ExpectOutcomes({
    {"cast { dtype: DTYPE_F16 }", "f32[4]=2049,2051,65519,65520", "f16[4]=2048,2052,65504,inf"},
    {"cast { dtype: DTYPE_F16 }", "f32[3]=0x1p-25,0x1.8p-24,-0x1.02p-25", "f16[3]=0,0x1p-23,-0x1p-24"},
    {"cast { dtype: DTYPE_F16 }", "f64[2]=2049.0000001,2050.9999999", "f16[2]=2050,2050"},
    {"cast { dtype: DTYPE_BF16 }", "f64[3]=257,259,257.00000001", "bf16[3]=256,260,258"},
    {"cast { dtype: DTYPE_BF16 }", "i32[1]=0x40400001", "bf16[1]=0x40800000"},
    {"cast { dtype: DTYPE_F32 }", "u64[1]=0x8000008000000001", "f32[1]=0x8000010000000000"},
    {"cast { dtype: DTYPE_I8 }", "f32[6]=-1.9,1.9,200,-inf,inf,nan", "i8[6]=-1,1,127,-128,127,0"},
    {"cast { dtype: DTYPE_U64 }", "f64[3]=-1,0x1p63,0x1p64", "u64[3]=0,0x1p63,18446744073709551615"},
    {"cast { dtype: DTYPE_U8 }", "i32[2]=-1,257", "u8[2]=255,1"},
    {"cast { dtype: DTYPE_BOOL }", "c64[4]=-0,1j,nan,0.1", "bool[4]=0,1,1,1"},
    {"cast { dtype: DTYPE_F32 }", "c128[1]=2+3j", "f32[1]=2"},
  });
}

TEST(ValuesTest, LongSumsDoNotDriftAndLargeNumbersDoNotOverflow) {
  ExpectOutcomes({
    {"reduce { function: FUNCTION_SUM }", "bf16[4096]:1..1", "bf16[]=4096"},
    {"reduce { function: FUNCTION_SUM axis { values: [0] } }", "f16[4096,2]:1..1", "f16[2]=4096,4096"},
    {"reduce { function: FUNCTION_MEAN }", "f16[4096]:1000..1000", "f16[]=1000"},
    {"reduce { function: FUNCTION_MEAN }", "i64[2]=0x1p62,0x1p62", "f64[]=0x1p62"},
    {"reduce { function: FUNCTION_VAR }", "f32[2]=1000001,1000003", "f32[]=1"},
    {"reduce { function: FUNCTION_STD }", "f16[2]=-1000,1000", "f16[]=1000"},
    {"reduce { function: FUNCTION_LOGSUMEXP }", "f32[2]=-inf,-inf", "f32[]=-inf"},
    {"reduce { function: FUNCTION_LOGSUMEXP }", "f32[2]=1e30,0", "f32[]=1e30"},
    {"reduce { function: FUNCTION_ALL }", "f32[1031]:1..9", "bool[]=1"},
    {"reduce { function: FUNCTION_ANY }", "f32[1031]:0..0", "bool[]=0"},
    {"vector_norm {}", "f16[2]=3000,4000", "f16[]=5000"},
    {"matmul {}", "bf16[4096]:1..1 bf16[4096]:1..1", "bf16[]=4096"},
    {"divide", "c64[1]=0x1p100+0x1p100j c64[1]=0x1p100+0x1p100j", "c64[1]=1"},
    {"multiply", "c64[1]=1+2j c64[1]=3-1j", "c64[1]=5+5j"},
    {"sign", "c64[2]=0,2j", "c64[2]=0,1j"},
    {"pow", "c64[2]=0,0 c64[2]=0,2", "c64[2]=1,0"},
    {"expm1", "c128[1]=1e-30+1e-30j", "c128[1]=1e-30+1e-30j"},
    {"log1p", "c128[1]=1e-30+1e-30j", "c128[1]=1e-30+1e-30j"},
    {"floor_divide", "f64[1]=1 f64[1]=0.1", "f64[1]=9"},
  });
}

TEST(ShapeRulesTest, ElementwiseOpsAndReductions) {
  ExpectOutcomes({
    {"add", "f32[2,1,3] f32[4,1]", "f32[2,4,3]"},
    {"add", "f32[0,1] f32[1,5]", "f32[0,5]"},
    {"add", "f32[2,3] f32[2]", "SHAPE_MISMATCH"},
    {"add", "f32[0] f32[2]", "SHAPE_MISMATCH"},
    {"where", "bool[2] f32[3] f32[3]", "SHAPE_MISMATCH"},
    {"allclose {}", "f32[2] f32[3]", "SHAPE_MISMATCH"},
    {"bitwise_and", "i64[2] u64[2]", "DTYPE_UNSUPPORTED"},
    {"", "f32[2]", "INVALID_ARGUMENT"},
    {"elementwise {}", "f32[2]", "INVALID_ARGUMENT"},
    {"elementwise { function: 999 }", "f32[2]", "INVALID_ARGUMENT"},
    {"cast {}", "f32[2]", "INVALID_ARGUMENT"},
    {"cast { dtype: 99 }", "f32[2]", "INVALID_ARGUMENT"},
    {"reduce { function: -1 }", "f32[2]", "INVALID_ARGUMENT"},
    {"reduce { function: FUNCTION_SUM axis { values: [2] } }", "f32[2,3]", "AXIS_OUT_OF_RANGE"},
    {"reduce { function: FUNCTION_SUM axis { values: [-3] } }", "f32[2,3]", "AXIS_OUT_OF_RANGE"},
    {"reduce { function: FUNCTION_SUM axis { values: [1, -1] } }", "f32[2,3]", "INVALID_ARGUMENT"},
    {"reduce { function: FUNCTION_MIN }", "f32[0]", "INVALID_ARGUMENT"},
    {"reduce { function: FUNCTION_MAX axis { values: [0] } }", "f32[0,3]", "INVALID_ARGUMENT"},
    {"reduce { function: FUNCTION_ARGMIN }", "f32[2,0]", "INVALID_ARGUMENT"},
    {"reduce { function: FUNCTION_ARGMAX }", "i8[0]", "INVALID_ARGUMENT"},
    {"scan { function: FUNCTION_CUMULATIVE_SUM }", "f32[2,3]", "INVALID_ARGUMENT"},
    {"scan { function: FUNCTION_CUMULATIVE_SUM axis: 1 }", "f32[2]", "AXIS_OUT_OF_RANGE"},
    {"diff { n: @-1 }", "f32[2]", "INVALID_ARGUMENT"},
    {"diff {}", "f32[]", "AXIS_OUT_OF_RANGE"},
  });
}

TEST(ShapeRulesTest, Creation) {
  ExpectOutcomes({
    {"fill { how: HOW_ZEROS shape: [@2] }", "", "f64[2]=0,0"},
    {"fill { how: HOW_FULL fill_value { int_value: 3 } }", "", "i64[]=3"},
    {"fill { how: HOW_FULL fill_value { int_value: 300 } dtype: DTYPE_U8 }", "", "VALUE_OUT_OF_RANGE"},
    {"fill { how: HOW_FULL fill_value { complex_value { imag: -inf } } }", "", "c128[]=-infj"},
    {"fill { how: HOW_FULL fill_value { complex_value {} } }", "f32[2]", "f32[2]=0,0"},
    {"fill { how: HOW_FULL fill_value { complex_value {} } dtype: DTYPE_F32 }", "", "DTYPE_UNSUPPORTED"},
    {"fill { how: HOW_FULL }", "", "INVALID_ARGUMENT"},
    {"fill {}", "", "INVALID_ARGUMENT"},
    {"fill { how: HOW_ONES shape: [@2] }", "f32[2]", "INVALID_ARGUMENT"},
    {"fill { how: HOW_ONES shape: [@-1] }", "", "INVALID_ARGUMENT"},
    {"fill { how: HOW_ONES shape: [@4294967296, @4294967296] }", "", "INVALID_ARGUMENT"},
    {"fill { how: HOW_IOTA shape: [@1099511627776] }", "", "MEMORY_LIMIT"},
    {"fill { how: HOW_ONES shape: [{local: 'n'}] }", "", "UNDEFINED_NAME"},
    {"arange {}", "3", "i64[3]=0,1,2"},
    {"arange {}", "1 2 0.5", "f64[2]=1,1.5"},
    {"arange {}", "9223372036854775805 9223372036854775807", "i64[2]=9223372036854775805,9223372036854775806"},
    {"arange {}", "0 5 0", "INVALID_ARGUMENT"},
    {"arange {}", "0 nan", "INVALID_ARGUMENT"},
    {"arange {}", "1j", "DTYPE_UNSUPPORTED"},
    {"linspace { num: @3 }", "0 1", "f64[3]=0,0.5,1"},
    {"linspace { num: @2 }", "0 1j", "c128[2]=0,1j"},
    {"linspace { num: @-1 }", "0 1", "INVALID_ARGUMENT"},
    {"eye { n_rows: @2 }", "", "f64[2,2]=1,0,0,1"},
    {"eye { n_rows: @-2 }", "", "INVALID_ARGUMENT"},
    {"random { distribution: DISTRIBUTION_NORMAL shape: [@2, @0] }", "", "f64[2,0]"},
    {"random { distribution: DISTRIBUTION_UNIFORM }", "", "f64[]"},
    {"random { distribution: DISTRIBUTION_UNIFORM high: @2 }", "", "INVALID_ARGUMENT"},
    {"random { distribution: DISTRIBUTION_INTEGERS low: @-5 high: @-4 shape: @2 }", "", "i64[2]=-5,-5"},
    {"random { distribution: DISTRIBUTION_INTEGERS low: @255 high: @256 dtype: DTYPE_U8 }", "", "u8[]=255"},
    {"random { distribution: DISTRIBUTION_INTEGERS high: @257 dtype: DTYPE_U8 }", "", "VALUE_OUT_OF_RANGE"},
    {"random { distribution: DISTRIBUTION_INTEGERS low: @-1 high: @1 dtype: DTYPE_U64 }", "", "VALUE_OUT_OF_RANGE"},
    {"random { distribution: DISTRIBUTION_INTEGERS low: @3 high: @3 }", "", "INVALID_ARGUMENT"},
    {"random { distribution: DISTRIBUTION_INTEGERS low: @3 high: @3 shape: @0 }", "", "i64[0]"},
    {"random {}", "", "INVALID_ARGUMENT"},
    {"meshgrid {}", "f32[2,3] f32[2]", "SHAPE_MISMATCH"},
  });
}

TEST(ShapeRulesTest, ViewsAndJoins) {
  ExpectOutcomes({
    {"reshape { shape: [@4] }", "f32[2,3]", "SHAPE_MISMATCH"},
    {"reshape { shape: [@4, @-1] }", "f32[2,3]", "SHAPE_MISMATCH"},
    {"reshape { shape: [@0, @-1] }", "f32[0,3]", "SHAPE_MISMATCH"},
    {"reshape { shape: [@-1, @-1] }", "f32[2,3]", "INVALID_ARGUMENT"},
    {"reshape { shape: [@-2, @-3] }", "f32[2,3]", "INVALID_ARGUMENT"},
    {"permute { axes: [0] }", "f32[2,3]", "INVALID_ARGUMENT"},
    {"permute { axes: [0, 0] }", "f32[2,3]", "INVALID_ARGUMENT"},
    {"permute { axes: [0, 2] }", "f32[2,3]", "AXIS_OUT_OF_RANGE"},
    {"move_axis { source: [0] }", "f32[2,3]", "INVALID_ARGUMENT"},
    {"matrix_transpose {}", "f32[3]", "SHAPE_MISMATCH"},
    {"broadcast { shape: [@3] }", "f32[2]", "SHAPE_MISMATCH"},
    {"broadcast { shape: [@3] }", "f32[1,3]", "SHAPE_MISMATCH"},
    {"flip { axis { values: [1] } }", "f32[3]", "AXIS_OUT_OF_RANGE"},
    {"squeeze { axis { values: [0] } }", "f32[2,1]", "SHAPE_MISMATCH"},
    {"expand { axis { values: [2] } }", "f32[3]", "AXIS_OUT_OF_RANGE"},
    {"diagonal {}", "f32[3]", "SHAPE_MISMATCH"},
    {"unstack {}", "f32[]", "AXIS_OUT_OF_RANGE"},
    {"concat {}", "", "INVALID_ARGUMENT"},
    {"concat {}", "f32[2,3] f32[2,4]", "SHAPE_MISMATCH"},
    {"concat {}", "f32[2,3] f32[3]", "SHAPE_MISMATCH"},
    {"concat {}", "f32[] f32[]", "AXIS_OUT_OF_RANGE"},
    {"stack {}", "f32[2] f32[3]", "SHAPE_MISMATCH"},
    {"stack { axis: 2 }", "f32[2] f32[2]", "AXIS_OUT_OF_RANGE"},
    {"append {}", "f32[2,3] f32[2,4]", "SHAPE_MISMATCH"},
    {"roll { shift: [@1, @2, @3] axis: [0, 1] }", "f32[2,3]", "INVALID_ARGUMENT"},
    {"repeat {}", "f32[3] -1", "INVALID_ARGUMENT"},
    {"repeat {}", "f32[3] i64[2]=1,1", "SHAPE_MISMATCH"},
    {"repeat {}", "f32[3] 1.5", "DTYPE_UNSUPPORTED"},
    {"tile { repetitions: [@-1] }", "f32[3]", "INVALID_ARGUMENT"},
    {"pad { pad_width: [@-1] }", "f32[3]", "INVALID_ARGUMENT"},
    {"pad { pad_width: [@1, @1, @1] }", "f32[3]", "INVALID_ARGUMENT"},
    {"pad { pad_width: [@1] mode: MODE_EDGE }", "f32[0]", "SHAPE_MISMATCH"},
    {"tril {}", "f32[3]", "SHAPE_MISMATCH"},
  });
}

TEST(ShapeRulesTest, IndexingAndOrder) {
  ExpectOutcomes({
    {"index { subscripts: [{at: @3}] }", "f32[3]", "INDEX_OUT_OF_RANGE"},
    {"index { subscripts: [{at: @-4}] }", "f32[3]", "INDEX_OUT_OF_RANGE"},
    {"index { subscripts: [{at: @0}, {at: @0}] }", "f32[3]", "INDEX_OUT_OF_RANGE"},
    {"index { subscripts: [{slice { step: @0 }}] }", "f32[3]", "INVALID_ARGUMENT"},
    {"index { subscripts: [{ellipsis {}}, {ellipsis {}}] }", "f32[3]", "INDEX_OUT_OF_RANGE"},
    {"index { subscripts: [{}] }", "f32[3]", "INVALID_ARGUMENT"},
    {"index { subscripts: [{tensor {}}] }", "f32[3] i64[2]=0,3", "INDEX_OUT_OF_RANGE"},
    {"index { subscripts: [{tensor {}}] }", "f32[3] u64[1]=18446744073709551615", "INDEX_OUT_OF_RANGE"},
    {"index { subscripts: [{tensor {}}] }", "f32[3] f32[1]=0", "DTYPE_UNSUPPORTED"},
    {"index { subscripts: [{tensor {}}] }", "f32[3] bool[2]", "INDEX_OUT_OF_RANGE"},
    {"index { subscripts: [{tensor {}}, {tensor {}}] }", "f32[3,3] u8[2]:0..2 u8[3]:0..2", "SHAPE_MISMATCH"},
    {"write {}", "f32[2,3] f32[2]", "SHAPE_MISMATCH"},
    {"write { subscripts: [{at: @1}] }", "u8[2]=1,2 7", "u8[2]=1,7"},
    {"write { subscripts: [{at: @1}] }", "u8[2]=1,2 300", "VALUE_OUT_OF_RANGE"},
    {"write { subscripts: [{tensor {}}] }", "f32[3] 1 i8[1]=-4", "INDEX_OUT_OF_RANGE"},
    {"write { through {} }", "f32[3] 1", "INVALID_ARGUMENT"},
    {"write { through { index { subscripts { tensor {} } } } }", "f32[3] 1 i8[1]=0", "INVALID_ARGUMENT"},
    {"write { through { permute {} } }", "f32[2,3] f32[2,3]", "SHAPE_MISMATCH"},
    {"write { through { permute {} } subscripts: [{at: @0}, {at: @2}] }", "f32[2,3] 1", "INDEX_OUT_OF_RANGE"},
    {"write { through: [{permute {}}, {reshape {shape: [@6]}}] }", "f32[2,3] 1", "SHAPE_MISMATCH"},
    {"write { through: [{permute {}}, {reshape {shape: [@6]}}] }", "f32[1,6] 1", "f32[1,6]=1,1,1,1,1,1"},
    {"write { through: [{flip {}}, {reshape {shape: [@4]}}] }", "u8[2,2] u8[4]=1,2,3,4", "u8[2,2]=4,3,2,1"},
    {"write { through: [{flip {axis {values: 0}}}, {reshape {shape: [@4]}}] }", "u8[2,2] 1", "SHAPE_MISMATCH"},
    {"take {}", "f32[3] i64[1]=3", "INDEX_OUT_OF_RANGE"},
    {"take {}", "f32[0] i64[1]=0", "INDEX_OUT_OF_RANGE"},
    {"take {}", "f32[3] f32[1]=0", "DTYPE_UNSUPPORTED"},
    {"take_along_axis {}", "f32[2,3] i64[2]=0,0", "SHAPE_MISMATCH"},
    {"take_along_axis {}", "f32[2,3] i64[2,1]=0,3", "INDEX_OUT_OF_RANGE"},
    {"scatter_add {}", "f32[3] i64[1]=3 f32[1]", "INDEX_OUT_OF_RANGE"},
    {"scatter_add {}", "f32[3] i64[2]=0,1 f32[3]", "SHAPE_MISMATCH"},
    {"sort {}", "f32[]", "AXIS_OUT_OF_RANGE"},
    {"partition { kth: @0 }", "f32[]", "AXIS_OUT_OF_RANGE"},
    {"partition { kth: [@2, @-3, @0, @2] }", "f32[3]=nan,3,1", "f32[3]=1,3,nan"},
    {"partition {}", "f32[3]=2,3,1", "f32[3]=2,3,1"},
    {"partition { kth: @3 }", "f32[3]", "INVALID_ARGUMENT"},
    {"argpartition { kth: @-4 }", "f32[3]", "INVALID_ARGUMENT"},
    {"argpartition { kth: @5 }", "f32[0,3]", "i64[0,3]"},
    {"top_k { k: @2 }", "f32[4]=1,3,nan,3", "f32[2]=nan,3 i64[2]=2,1"},
    {"top_k { k: @-1 }", "f32[3]", "INVALID_ARGUMENT"},
    {"top_k { k: @1 mode: 9 }", "f32[3]", "INVALID_ARGUMENT"},
    {"search_sorted {}", "f32[2,3] f32[2]", "SHAPE_MISMATCH"},
    {"search_sorted {}", "i8[2]=1,2 f32[1]=1.5", "i64[1]=1"},
    {"search_sorted {}", "f32[2]=1,2 f32[1]=1 i64[2]=0,2", "INDEX_OUT_OF_RANGE"},
    {"nonzero {}", "f32[]", "SHAPE_MISMATCH"},
    {"bincount {}", "i8[3]=3,0,3", "i64[4]=1,0,0,2"},
    {"bincount {}", "u8[2]=1,1 f32[2]=16777216,1", "f64[2]=0,16777217"},
    {"bincount {}", "i8[2]=1,-1", "INVALID_ARGUMENT"},
    {"bincount {}", "i64[1]=1000000000000000", "MEMORY_LIMIT"},
    {"bincount {}", "u64[1]=18446744073709551615", "INVALID_ARGUMENT"},
    {"bincount {}", "i8[1,1]=1", "SHAPE_MISMATCH"},
    {"bincount {}", "i8[2]=0,1 f32[1]", "SHAPE_MISMATCH"},
    {"bincount { minlength: @-1 }", "i8[1]=1", "INVALID_ARGUMENT"},
    {"isin {}", "u8[2]=1,255 i8[2]=-1,1", "bool[2]=1,0"},
  });
}

TEST(ShapeRulesTest, ProductsLinearAlgebraAndTransforms) {
  ExpectOutcomes({
    {"matmul {}", "f32[5,1,2,3] f32[4,3,6]", "f32[5,4,2,6]"},
    {"matmul {}", "f32[2,3] f32[2,3]", "SHAPE_MISMATCH"},
    {"matmul {}", "f32[2,1] f32[3,2]", "SHAPE_MISMATCH"},
    {"matmul {}", "f32[2,2,3] f32[3,3,2]", "SHAPE_MISMATCH"},
    {"matmul {}", "f32[] f32[3]", "SHAPE_MISMATCH"},
    {"einsum { subscripts: 'ij,jk' }", "f32[2,3] f32[4,5]", "SHAPE_MISMATCH"},
    {"einsum { subscripts: 'ijk' }", "f32[2,3]", "SHAPE_MISMATCH"},
    {"einsum { subscripts: 'ii' }", "f32[2,2]=1,2,3,4", "f32[]=5"},
    {"einsum { subscripts: 'ij->k' }", "f32[2,3]", "INVALID_ARGUMENT"},
    {"einsum { subscripts: 'ij->ii' }", "f32[2,3]", "INVALID_ARGUMENT"},
    {"einsum { subscripts: 'i?' }", "f32[2,3]", "INVALID_ARGUMENT"},
    {"tensordot { axes: 1 }", "f32[2,3] f32[2,3]", "SHAPE_MISMATCH"},
    {"tensordot { x1_axes: [0] }", "f32[2,3] f32[2,3]", "INVALID_ARGUMENT"},
    {"vecdot {}", "f32[3] f32[1]", "SHAPE_MISMATCH"},
    {"outer {}", "f32[2,3] f32[3]", "SHAPE_MISMATCH"},
    {"cross {}", "f32[2] f32[2]", "SHAPE_MISMATCH"},
    {"trace {}", "f32[3]", "SHAPE_MISMATCH"},
    {"matrix_norm {}", "f32[3]", "SHAPE_MISMATCH"},
    {"matrix_norm { ord: 99 }", "f32[3,3]", "INVALID_ARGUMENT"},
    {"linalg {}", "f32[2,2]", "INVALID_ARGUMENT"},
    {"linalg { function: FUNCTION_DET }", "f32[2,3]", "SHAPE_MISMATCH"},
    {"linalg { function: FUNCTION_SVD }", "f32[3]", "SHAPE_MISMATCH"},
    {"linalg { function: FUNCTION_INV }", "f32[2,2]=1,2,2,4", "SINGULAR_MATRIX"},
    {"linalg { function: FUNCTION_SOLVE }", "f32[2,2]=1,2,2,4 f32[2]=1,1", "SINGULAR_MATRIX"},
    {"linalg { function: FUNCTION_SOLVE }", "f32[2,2] f32[3]", "SHAPE_MISMATCH"},
    {"linalg { function: FUNCTION_CHOLESKY }", "f64[2,2]=1,2,2,1", "NOT_POSITIVE_DEFINITE"},
    {"fft { function: FUNCTION_FFT }", "f32[]", "AXIS_OUT_OF_RANGE"},
    {"fft { function: FUNCTION_FFT }", "f32[0]", "INVALID_ARGUMENT"},
    {"fft { function: FUNCTION_FFT n: @-2 }", "f32[4]", "INVALID_ARGUMENT"},
    {"fft { function: FUNCTION_IRFFT }", "c64[1]", "INVALID_ARGUMENT"},
    {"fft { function: FUNCTION_FFTN s: [@2] axes { values: [0, 1] } }", "f32[4,4]", "INVALID_ARGUMENT"},
    {"fft_frequencies { n: @2 }", "", "f64[2]=0,-0.5"},
    {"fft_frequencies { n: @-1 }", "", "INVALID_ARGUMENT"},
  });
}

TEST(NeuralNetworkRulesTest, PromoteAndRefuse) {
  const auto conv = [](const char* fields) { return absl::StrCat("convolution { function: FUNCTION_CONV1D ", fields, " }"); };
  const auto back = [](const char* fields) { return absl::StrCat("convolution { function: FUNCTION_CONV_TRANSPOSE1D ", fields, " }"); };
  const auto step = [](const char* family, const char* rest) { return absl::StrCat(family, " { function: FUNCTION_", rest, " }"); };
  ExpectOutcomes({
    {"linear {}", "f16[2]=1,2 f32[1,2]=3,4 0.5", "f32[1]=11.5"},
    {"linear {}", "u8[1,2]=1,2 bf16[1,2]=3,4", "bf16[1,1]=11"},
    {"linear {}", "f32[2,3] f32[3,2]", "SHAPE_MISMATCH"},
    {"linear {}", "f32[] f32[1,1]", "SHAPE_MISMATCH"},
    {"linear {}", "f32[2,3] f32[4,3] f32[3]", "SHAPE_MISMATCH"},
    {"linear {}", "f32[2,3] f32[4,3] 1j", "DTYPE_UNSUPPORTED"},
    {conv("stride: 2 padding: 1"), "f32[1,4]=1,2,3,4 f32[1,1,2]=10,1", "f32[1,3]=1,23,40"},
    {conv("same_padding: true"), "f32[1,3]=1,2,3 f32[1,1,2]=10,1", "f32[1,3]=12,23,30"},
    {conv(""), "f32[2,4] f32[1,3,2]", "SHAPE_MISMATCH"},
    {conv(""), "f32[1,1,1,4] f32[1,1,2]", "SHAPE_MISMATCH"},
    {conv(""), "f32[1,4] f32[1,1,0]", "SHAPE_MISMATCH"},
    {conv(""), "f32[1,4] f32[2,1,2] f32[1]", "SHAPE_MISMATCH"},
    {conv("dilation: 4"), "f32[1,4] f32[1,1,2]", "SHAPE_MISMATCH"},
    {conv("groups: 2"), "f32[2,4] f32[3,1,2]", "SHAPE_MISMATCH"},
    {conv("groups: 0"), "f32[1,4] f32[1,1,2]", "INVALID_ARGUMENT"},
    {conv("stride: 0"), "f32[1,4] f32[1,1,2]", "INVALID_ARGUMENT"},
    {conv("stride: [1, 1]"), "f32[1,4] f32[1,1,2]", "INVALID_ARGUMENT"},
    {conv("padding: -1"), "f32[1,4] f32[1,1,2]", "INVALID_ARGUMENT"},
    {conv("output_padding: 1"), "f32[1,4] f32[1,1,2]", "INVALID_ARGUMENT"},
    {conv("same_padding: true stride: 2"), "f32[1,4] f32[1,1,2]", "INVALID_ARGUMENT"},
    {conv("padding: 2000000000"), "f32[1,4] f32[1,1,2]", "MEMORY_LIMIT"},
    {back("stride: 2"), "f32[1,2]=1,2 f32[1,1,3]=1,10,100", "f32[1,5]=1,10,102,20,200"},
    {back("stride: 2 output_padding: 2"), "f32[1,4] f32[1,1,2]", "INVALID_ARGUMENT"},
    {back("padding: 3"), "f32[1,4] f32[1,1,2]", "SHAPE_MISMATCH"},
    {step("pool", "MAX_POOL1D kernel_size: 2"), "f32[1,5]=1,nan,3,2,9", "f32[1,2]=nan,3"},
    {step("pool", "MAX_POOL1D"), "f32[1,4]", "INVALID_ARGUMENT"},
    {step("pool", "MAX_POOL1D kernel_size: 5"), "f32[1,4]", "SHAPE_MISMATCH"},
    {step("pool", "MAX_POOL1D kernel_size: 3 padding: 2"), "f32[1,4]", "INVALID_ARGUMENT"},
    {step("pool", "MAX_POOL2D kernel_size: 1"), "f32[1,4]", "SHAPE_MISMATCH"},
    {step("pool", "AVG_POOL1D kernel_size: 2 dilation: 2"), "f32[1,4]", "INVALID_ARGUMENT"},
    {step("pool", "AVG_POOL1D kernel_size: 2 divisor_override: 0"), "f32[1,4]", "INVALID_ARGUMENT"},
    {step("pool", "ADAPTIVE_AVG_POOL1D"), "f32[1,4]", "INVALID_ARGUMENT"},
    {step("pool", "ADAPTIVE_AVG_POOL1D output_size: @1"), "f32[1,0]", "SHAPE_MISMATCH"},
    {"interpolate { size: @4 mode: MODE_LINEAR }", "f32[1,1,2]=0,4", "f32[1,1,4]=0,1,3,4"},
    {"interpolate {}", "f32[1,1,2]", "INVALID_ARGUMENT"},
    {"interpolate { size: @4 scale_factor: 2 }", "f32[1,1,2]", "INVALID_ARGUMENT"},
    {"interpolate { scale_factor: nan }", "f32[1,1,2]", "INVALID_ARGUMENT"},
    {"interpolate { size: @0 }", "f32[1,1,2]", "INVALID_ARGUMENT"},
    {"interpolate { size: @4 align_corners: true }", "f32[1,1,2]", "INVALID_ARGUMENT"},
    {"interpolate { size: @4 mode: MODE_BILINEAR }", "f32[1,1,2]", "SHAPE_MISMATCH"},
    {step("normalization", "BATCH_NORM eps: 0"), "f16[1,2]=3,5 f32[2]=1,1 f32[2]=4,16", "f16[1,2]=1,1"},
    {step("normalization", "BATCH_NORM"), "f32[2,3] f32[2] f32[3]", "SHAPE_MISMATCH"},
    {step("normalization", "BATCH_NORM training: true"), "f32[1,3]", "SHAPE_MISMATCH"},
    {step("normalization", "LAYER_NORM normalized_shape: @2 eps: 0"), "f32[2]=1000000,1000002", "f32[2]=-1,1"},
    {step("normalization", "LAYER_NORM"), "f32[2,3]", "INVALID_ARGUMENT"},
    {step("normalization", "LAYER_NORM normalized_shape: @2"), "f32[2,3]", "SHAPE_MISMATCH"},
    {step("normalization", "GROUP_NORM"), "f32[2,3]", "INVALID_ARGUMENT"},
    {step("normalization", "GROUP_NORM num_groups: 2"), "f32[2,3]", "SHAPE_MISMATCH"},
    {"normalize {}", "f32[3]", "AXIS_OUT_OF_RANGE"},
    {step("softmax", "SOFTMAX dim: 1"), "f32[3]", "AXIS_OUT_OF_RANGE"},
    {step("activation", "RELU"), "f32[4]=nan,-inf,-0,inf", "f32[4]=nan,0,-0,inf"},
    {step("activation", "PRELU"), "f32[2,3] f32[2]", "SHAPE_MISMATCH"},
    {step("activation", "GELU approximate: 9"), "f32[2]", "INVALID_ARGUMENT"},
    {"embedding {}", "i64[1]=-1 f32[3,2]", "INDEX_OUT_OF_RANGE"},
    {"embedding {}", "i64[1]=3 f32[3,2]", "INDEX_OUT_OF_RANGE"},
    {"embedding {}", "f32[1]=0 f32[3,2]", "DTYPE_UNSUPPORTED"},
    {"embedding { padding_idx: 3 }", "i64[1]=0 f32[3,2]", "INDEX_OUT_OF_RANGE"},
    {"dropout { p: 1 }", "f32[2]=1,2", "f32[2]=0,0"},
    {"dropout { p: 1.5 }", "f32[2]", "INVALID_ARGUMENT"},
    {"attention {}", "f32[2,3] f32[4,2] f32[4,3]", "SHAPE_MISMATCH"},
    {"attention {}", "f32[2,3] f32[4,3] f32[5,3]", "SHAPE_MISMATCH"},
    {"attention {}", "f32[4,2,3] f32[2,4,3] f32[2,4,3]", "SHAPE_MISMATCH"},
    {"attention {}", "f32[2,3] f32[4,3] f32[4,3] bool[4,2]", "SHAPE_MISMATCH"},
    {"attention {}", "f32[2,3] f32[4,3] f32[4,3] i64[2,4]", "DTYPE_UNSUPPORTED"},
    {"attention { enable_gqa: true }", "f32[3,2,3] f32[2,4,3] f32[2,4,3]", "SHAPE_MISMATCH"},
    {step("loss", "CROSS_ENTROPY"), "f32[1,3]:small i64[1]=-100", "f32[]=nan"},
    {step("loss", "CROSS_ENTROPY"), "f32[1,3] i64[1]=3", "INDEX_OUT_OF_RANGE"},
    {step("loss", "CROSS_ENTROPY"), "f32[1,3] i64[1]=-1", "INDEX_OUT_OF_RANGE"},
    {step("loss", "CROSS_ENTROPY"), "f32[2,3] i64[3]=0,0,0", "SHAPE_MISMATCH"},
    {step("loss", "CROSS_ENTROPY label_smoothing: 2"), "f32[1,3] i64[1]=0", "INVALID_ARGUMENT"},
    {step("loss", "BINARY_CROSS_ENTROPY_WITH_LOGITS"), "f32[2,1] f32[2]", "SHAPE_MISMATCH"},
    {step("loss", "MSE_LOSS"), "f32[2] f32[3]", "SHAPE_MISMATCH"},
    {step("loss", "HUBER_LOSS delta: 0"), "f32[2] f32[2]", "INVALID_ARGUMENT"},
  });
}

// clang-format on

}  // namespace
}  // namespace tensord::ops::testing
