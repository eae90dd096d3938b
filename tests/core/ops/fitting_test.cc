// Implicit casts, which may round a number to a float and do nothing else.

#include <cmath>
#include <string>

#include "gtest/gtest.h"
#include "tests/core/ops/examples.h"
#include "tests/core/ops/outcomes.h"
#include "tests/core/ops/runner.h"

namespace tensord::ops::testing {
namespace {

bool Fits(Number number, Dtype dtype) {
  if (!IsComplex(dtype) && number.imag() != 0) return false;
  const Real real = number.real();
  if (!IsInexact(dtype)) {
    return real == std::trunc(real) && real >= Lowest(dtype) &&
           real <= Highest(dtype);
  }
  const Number rounded = Round(dtype, number);
  return std::isinf(rounded.real()) == std::isinf(real) &&
         std::isinf(rounded.imag()) == std::isinf(number.imag());
}

absl::Status Append(Runner& runner, Dtype dtype, const Array& rows) {
  const Arrays inputs = {Array{dtype, {0}}, rows};
  return runner
      .Run(OneStep(ParseStep("append {}"), inputs, 1), runner.Place(inputs))
      .status();
}

TEST(FittingTest, RefusesJustWhatWouldChangeBetweenAnyTwoDtypes) {
  Runner runner;
  for (const DtypeFacts& from : kNumberDtypes) {
    const Numbers numbers =
        MakeArrays("T[48]:special", from.dtype).front().values;
    for (const DtypeFacts& to : kNumberDtypes) {
      for (const Number number : numbers) {
        const Array rows = {from.dtype, {2}, {0, number}};
        ASSERT_EQ(ReasonOf(Append(runner, to.dtype, rows)),
                  Fits(number, to.dtype) ? "" : "VALUE_OUT_OF_RANGE")
            << from.name << " " << Text(number) << " into " << to.name;
      }
    }
  }
}

TEST(FittingTest, NamesTheFirstValueThatDoesNotFitAndTheDtype) {
  Runner runner(/*threads=*/3);
  const auto expect = [&](Dtype dtype, const Array& rows, const char* text) {
    const std::string message(Append(runner, dtype, rows).message());
    EXPECT_NE(message.find(text), std::string::npos) << message;
  };
  Array many = {Dtype::kI64, {100'000}, Numbers(100'000, 7)};
  many.values[60'000] = 70'000;
  many.values[99'999] = 80'000;
  expect(Dtype::kI16, many,
         "70000 does not fit i16, which holds -32768 to 32767");
  expect(Dtype::kF16, many,
         "70000 does not fit f16, which holds magnitudes up to 65504");
  expect(Dtype::kI32, MakeArrays("f64[1]=3.0000000000000004")[0],
         "3.0000000000000004 does not fit i32, which holds only whole numbers");
}

// clang-format off
TEST(FittingTest, EveryOpThatCastsImplicitlyFollowsTheRule) {
  const std::string refused = "VALUE_OUT_OF_RANGE";
  const std::string first = "write { subscripts: [{at: @0}] }";
  const std::string listed = "write { subscripts: [{tensor {}}] }";
  ExpectOutcomes({
    {"write {}", "i16[2] i64[2]=1,70000", refused},
    {"write {}", "i16[2] i64[2]=-32768,32767", "i16[2]=-32768,32767"},
    {"write {}", "i64[2] f64[2]=0,0x1p63", refused},
    {"write {}", "u64[2] f32[2]=0,0x1p64", refused},
    {"write {}", "i64[2] f64[2]=-0,-0x1p63", "i64[2]=0,-0x1p63"},
    {"write {}", "f16[4] f64[4]=65519,1e-30,-inf,nan", "f16[4]=65504,0,-inf,nan"},
    {"write {}", "f16[2] f64[2]=0,65520", refused},
    {"write {}", "f32[1] i64[1]=16777217", "f32[1]=16777216"},
    {"write {}", "f32[2] c128[2]=1,2", "f32[2]=1,2"},
    {"write {}", "f32[2] c128[2]=1,2+1e-300j", refused},
    {"write {}", "c64[2] c128[2]=1,inf+1e300j", refused},
    {first, "i32[1] 2.0", "i32[1]=2"},
    {first, "i32[1] 2.5", refused},
    {first, "i32[1] nan", refused},
    {first, "bool[1] 1", "bool[1]=1"},
    {first, "bool[1] 2", refused},
    {first, "f32[1] 1e300", refused},
    {first, "f32[1] 1j", refused},
    {listed, "u8[3] i8[2]=1,-1 i64[2]=0,1", refused},
    {"append {}", "i16[1] i64[1]=70000", refused},
    {"append {}", "i16[1] 0.5", refused},
    {"scatter_add {}", "i16[1] i64[2]=0,0 i64[2]=1,70000", refused},
    {"scatter_add {}", "i16[1] i64[2]=0,0 0.5", refused},
    {"scatter_add {}", "i16[1]=1 i64[2]=0,0 f64[2]=2,3", "i16[1]=6"},
    {"pad { pad_width: [@1] constant_values { float_value: 0.5 } }", "i32[1]", refused},
    {"pad { pad_width: [@1] constant_values { float_value: 1e9 } }", "f16[1]", refused},
    {"fill { how: HOW_FULL fill_value { float_value: 2.5 } }", "i32[1]", refused},
    {"fill { how: HOW_FULL fill_value { float_value: 2.5 } dtype: DTYPE_I32 }", "", "i32[]=2"},
    {"nan_to_num { posinf: 1e9 }", "f16[1]", refused},
    {"copy {} inputs { literal { dtype: DTYPE_F32 floats: 1e300 } }", "", refused},
  });
}
// clang-format on

}  // namespace
}  // namespace tensord::ops::testing
