// What must hold for any program, tried on seeded ones.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "tests/core/ops/examples.h"
#include "tests/core/ops/runner.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

std::string LocalName(int step) { return absl::StrCat("v", step); }

// Adds a step whose one result is named after its position.
v1::Step& AddStep(v1::Program& program, const std::string& op) {
  v1::Step& step = *program.add_steps() = ParseStep(op);
  step.add_outputs(LocalName(program.steps_size() - 1));
  return step;
}

std::string Integers(const Ints& numbers) {
  return numbers.empty() ? "[]" : "[@" + absl::StrJoin(numbers, ", @") + "]";
}

// Random views ----------------------------------------------------------------

// Each applies a random view to `x` by index arithmetic, and returns its op.

std::string Slice(Dice& dice, Array& x) {
  std::vector<std::string> subscripts;
  Ints starts, steps, shape;
  for (const int64_t extent : x.shape) {
    const int64_t step = dice.Pick(Ints{1, 1, 1, -1, -1, 2, -2, 3});
    const int64_t margin = dice.Between(0, extent / 3);
    const int64_t start = step > 0 ? margin : extent - 1 - margin;
    const int64_t room =
        (extent - margin + std::abs(step) - 1) / std::abs(step);
    const int64_t count = room - (room > 0 && dice.OneIn(8) ? 1 : 0);
    // Counted from the end, -extent - 1 is before the first position.
    const int64_t stop = start + count * step - (step < 0 ? extent : 0);
    subscripts.push_back(absl::StrFormat(
        "{slice {start: @%d stop: @%d step: @%d}}", start, stop, step));
    starts.push_back(start);
    steps.push_back(step);
    shape.push_back(count);
  }
  x = Gather(x, shape, [&](Ints i) {
    for (size_t k = 0; k < i.size(); ++k) i[k] = starts[k] + i[k] * steps[k];
    return i;
  });
  return "index { subscripts: [" + absl::StrJoin(subscripts, ",") + "] }";
}

std::string Permute(Dice& dice, Array& x) {
  Ints axes = Iota(x.rank());
  for (int i = 1; i < x.rank(); ++i)
    std::swap(axes[i], axes[dice.Between(0, i)]);
  x = Permuted(x, axes);
  return "permute { axes: [" + absl::StrJoin(axes, ",") + "] }";
}

std::string Reshape(Dice& dice, Array& x) {
  Ints shape(dice.Between(1, 4), 1);
  int64_t rest = Count(x.shape);
  if (rest == 0) shape[0] = 0;
  for (int64_t factor = 2; rest > 1; ++factor) {
    for (; rest % factor == 0; rest /= factor) {
      shape[dice.Between(0, std::ssize(shape) - 1)] *= factor;
    }
  }
  x.shape = shape;
  return "reshape { shape: " + Integers(shape) + " }";
}

std::string Broadcast(Dice& dice, Array& x) {
  Ints shape = x.shape;
  shape.insert(shape.begin(), 1);
  for (int64_t& extent : shape) {
    if (extent == 1) extent = dice.Between(1, 2);
  }
  x = BroadcastTo(x, shape);
  return "broadcast { shape: " + Integers(shape) + " }";
}

std::string Expand(Dice& dice, Array& x) {
  const int64_t axis = dice.Between(0, x.rank());
  x.shape.insert(x.shape.begin() + axis, 1);
  return absl::StrCat("expand { axis { values: [", axis, "] } }");
}

std::string Squeeze(Dice&, Array& x) {
  std::erase(x.shape, 1);
  return "squeeze {}";
}

std::string Flip(Dice&, Array& x) {
  std::ranges::reverse(x.values);
  return "flip {}";
}

std::string Diagonal(Dice& dice, Array& x) {
  if (x.rank() < 2) return Expand(dice, x);
  Ints shape(x.shape.begin(), x.shape.end() - 1);
  shape.back() = std::min(x.extent(-1), x.extent(-2));
  x = Gather(x, shape, [](Ints i) {
    i.push_back(i.back());
    return i;
  });
  return "diagonal {}";
}

TEST(LayoutPropertyTest, AnyChainOfViewsAgreesWithIndexArithmetic) {
  Runner runner;
  for (int seed = 0; seed < 600; ++seed) {
    Dice dice(seed);
    const Array input =
        MakeArrays(absl::StrFormat("T[%d,%d,%d]", dice.Between(1, 6),
                                   dice.Between(1, 8), dice.Between(1, 24)),
                   dice.Pick(kNumberDtypes).dtype)[0];
    Array x = input;
    v1::Program program;
    AddStep(program, "index {}").add_inputs()->set_stored(InputName(0));
    for (int64_t left = dice.Between(1, 7); left > 0; --left) {
      const auto view =
          dice.Pick(std::array{Slice, Slice, Permute, Permute, Reshape, Reshape,
                               Broadcast, Expand, Squeeze, Flip, Diagonal});
      const std::string last = LocalName(program.steps_size() - 1);
      AddStep(program, view(dice, x)).add_inputs()->set_local(last);
    }

    // The view itself, and what each kind of kernel makes of it.
    const std::string view = LocalName(program.steps_size() - 1);
    const Ints axes =
        x.rank() > 0 ? Ints{dice.Between(0, x.rank() - 1)} : Ints{};
    const std::pair<std::string, Array> uses[] = {
        {"index {}", x},
        {"copy {}", x},
        {"cast { dtype: DTYPE_C128 }", CastArray(x, Dtype::kC128)},
        {absl::StrCat(
             "reduce { function: FUNCTION_COUNT_NONZERO axis { values: [",
             absl::StrJoin(axes, ""), "] } }"),
         Summarize(Dtype::kI64, x, axes, false,
                   [](const Numbers& e) -> Real {
                     return std::ssize(e) - std::ranges::count(e, Number());
                   })},
    };
    for (const auto& [op, expected] : uses) {
      AddStep(program, op).add_inputs()->set_local(view);
      program.add_fetch(LocalName(program.steps_size() - 1));
    }
    const auto results = runner.Run(program, {runner.Place(input)});
    ASSERT_TRUE(results.ok()) << results.status() << program.DebugString();
    for (size_t i = 0; i < std::size(uses); ++i) {
      ASSERT_EQ(Difference(ToArray((*results)[i]), uses[i].second), "")
          << uses[i].first << " of " << TypeText(input)
          << program.DebugString();
    }
  }
}

// Same bits -------------------------------------------------------------------

// The bytes of the first fetched value.
std::string FirstResult(Runner& runner, const v1::Program& program,
                        const std::vector<Tensor>& inputs) {
  const auto results = runner.Run(program, inputs);
  EXPECT_TRUE(results.ok()) << results.status() << program.DebugString();
  return results.ok() ? BytesOf(results->front()) : "";
}

// Inputs for one program, large enough to be shared among threads.
struct Inputs {
  static constexpr char kTiny[] =
      "f32[2,3] f32[3] f64[2,1] f16[2,3] bf16[3] i32[2,3] u8[3] c64[2,1]";
  static constexpr char kLarge[] =
      "f32[259,1031]:small f32[1031] f64[259,1]:small f16[259,1031]:small "
      "bf16[1031]:small i32[259,1031] u8[1031] c64[259,1]:moderate";
  static constexpr int kCount = 8;
};

// Elementwise steps, each on the one before and on anything earlier.
v1::Program RandomChain(Dice& dice, Runner& runner, const Rows& rows) {
  const std::vector<Tensor> tiny = runner.Place(MakeArrays(Inputs::kTiny));
  v1::Program program;
  AddStep(program, "multiply").add_inputs()->set_stored(InputName(0));
  program.mutable_steps(0)->add_inputs()->set_stored(
      InputName(dice.Between(0, 1)));
  program.add_fetch(LocalName(0));
  for (const int64_t length = dice.Between(3, 12);
       program.steps_size() < length;) {
    const Row row = dice.Pick(rows);
    const int last = program.steps_size() - 1;
    v1::Program longer = program;
    v1::Step& step = AddStep(longer, row.step);
    step.add_inputs()->set_local(LocalName(last));
    for (size_t i = 1;
         i < MakeArrays(row.examples[0], {}, Elements::kListed).size(); ++i) {
      v1::Operand& operand = *step.add_inputs();
      if (dice.OneIn(4)) {
        operand.mutable_scalar()->set_float_value(dice.Between(1, 30) / 7.0);
      } else if (dice.OneIn(2)) {
        operand.set_local(LocalName(dice.Between(0, last)));
      } else {
        operand.set_stored(InputName(dice.Between(0, Inputs::kCount - 1)));
      }
    }
    longer.set_fetch(0, LocalName(last + 1));
    // A step that gives bools would hide most differences before it.
    const auto results = runner.Run(longer, tiny);
    if (results.ok() && results->front().rank() == 2 &&
        (IsFloat(results->front().dtype()) || dice.OneIn(8))) {
      program = longer;
    }
  }
  return program;
}

TEST(SameBitsTest, FusedOrNotAndOnOneThreadOrThree) {
  Runner one(1);
  Runner three(3);
  const std::vector<Tensor> inputs = one.Place(MakeArrays(Inputs::kLarge));
  const Rows rows = ElementwiseRows();
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    v1::Program fused = RandomChain(dice, one, rows);
    if (dice.OneIn(2)) {
      AddStep(fused,
              absl::StrCat("reduce { function: FUNCTION_",
                           dice.Pick(std::array{"SUM", "MEAN", "VAR"}),
                           dice.Pick(std::array{" }", " axis { values: [0] } }",
                                                " axis { values: [1] } }"})))
          .add_inputs()
          ->set_local(fused.fetch(0));
      fused.set_fetch(0, LocalName(fused.steps_size() - 1));
    }
    // A value that is fetched has to be stored, which ends its chain.
    v1::Program unfused = fused;
    for (int i = 0; i + 1 < fused.steps_size(); ++i)
      unfused.add_fetch(LocalName(i));

    const std::string expected = FirstResult(one, unfused, inputs);
    EXPECT_TRUE(FirstResult(one, fused, inputs) == expected)
        << "fusion changes " << fused.ShortDebugString();
    EXPECT_TRUE(FirstResult(three, fused, inputs) == expected)
        << "threads change " << fused.ShortDebugString();
  }
}

TEST(SameBitsTest, ReductionsScansAndSortsOnOneThreadOrThreeInAnyLayout) {
  std::vector<std::string> ops = {
      "sort {}",
      "argsort { axis: 0 }",
      "top_k { k: @9 }",
      "partition { kth: @1 }",
      "argpartition { kth: @1 axis: 0 }",
      "scan { function: FUNCTION_CUMULATIVE_SUM axis: 0 }",
      "scan { function: FUNCTION_CUMULATIVE_SUM axis: 1 }"};
  for (const char* function : {"SUM", "VAR", "MAX", "ARGMIN", "LOGSUMEXP"}) {
    for (const char* axes : {"0", "1", "0, 1"}) {
      ops.push_back(absl::StrFormat(
          "reduce { function: FUNCTION_%s axis { values: [%s] } }", function,
          axes));
    }
  }
  Runner one(1);
  Runner three(3);
  for (const char* type : {"f32[259,1031]", "f32[3,70001]", "f64[70001,3]"}) {
    // Sums of these round, so their order shows.
    Array x = MakeArrays(absl::StrCat(type, ":-99999..99999"))[0];
    for (Number& value : x.values) value /= 7001;
    const Tensor contiguous = one.Place(x);
    const Tensor transposed = one.Place(x, Arrangement::kTransposed);
    for (const std::string& op : ops) {
      const v1::Program program = OneStep(ParseStep(op), Arrays(1), 1);
      const std::string expected = FirstResult(one, program, {contiguous});
      EXPECT_TRUE(FirstResult(three, program, {contiguous}) == expected)
          << "threads change " << op << " on " << type;
      EXPECT_TRUE(FirstResult(three, program, {transposed}) == expected)
          << "the layout changes " << op << " on " << type;
    }
  }
}

TEST(SameBitsTest, RandomNumbersDependOnlyOnTheSeedAndThePosition) {
  Runner one(1);
  Runner three(3);
  for (const char* distribution : {"UNIFORM", "NORMAL"}) {
    for (const Dtype dtype : {Dtype::kF16, Dtype::kF32, Dtype::kF64}) {
      const auto draw = [&](Runner& runner, const Ints& shape, int64_t seed) {
        const std::string op = absl::StrFormat(
            "random { distribution: DISTRIBUTION_%s dtype: $T shape: %s seed: "
            "@%d }",
            distribution, Integers(shape), seed);
        return FirstResult(runner, OneStep(ParseStep(op, dtype), {}, 1), {});
      };
      SCOPED_TRACE(absl::StrCat(distribution, " ", dtype));
      const std::string expected = draw(one, {259 * 1031}, 5);
      EXPECT_TRUE(draw(three, {259, 1031}, 5) == expected);
      EXPECT_TRUE(expected.starts_with(draw(one, {37}, 5)));
      EXPECT_FALSE(
          expected.starts_with(draw(one, {37}, 5 + (int64_t{1} << 62))));
    }
  }
}

TEST(SumTest, ErrorGrowsSlowlyAlongEitherAxis) {
  Runner runner;
  // One by one, a million of these are off by 1%.
  const Tensor tenth = runner.Place(MakeArrays("f32[]=0.1")[0]);
  for (const int axis : {0, 1}) {
    Shape shape = {2, 2};
    shape[axis] = 1 << 20;
    const auto results = runner.Run(
        OneStep(ParseStep(absl::StrFormat(
                    "reduce { function: FUNCTION_SUM axis { values: [%d] } }",
                    axis)),
                Arrays(1), 1),
        {tenth.View({shape, {0, 0}})});
    ASSERT_TRUE(results.ok()) << results.status();
    EXPECT_EQ(Difference(ToArray(results->front()),
                         MakeArrays("f32[2]=104857.6,104857.6")[0], {256}),
              "");
  }
}

}  // namespace
}  // namespace tensord::ops::testing
