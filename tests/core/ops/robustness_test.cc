// Steps that no client should send. Each must end in a result of the type that
// was checked or in an error with a reason, and give its memory back.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "core/ops/registry.h"
#include "google/protobuf/descriptor.h"
#include "gtest/gtest.h"
#include "tests/core/ops/examples.h"
#include "tests/core/ops/runner.h"
#include "tests/core/ops/scramble.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

using google::protobuf::Message;

// Gives every axis that has one extent another, so that the inputs still fit
// each other. Such axes become broadcast, which makes a huge one free.
void Stretch(Dice& dice, std::vector<Tensor>& inputs) {
  const Shape model = dice.Pick(inputs).shape();
  if (model.empty()) return;
  const int64_t from = dice.Pick(model);
  const int64_t to = dice.Pick(Ints{0, 0, 1, 300, 70'001, int64_t{1} << 20,
                                    (int64_t{1} << 31) + 1, int64_t{1} << 40});
  for (Tensor& input : inputs) {
    Layout layout = input.layout();
    for (int axis = 0; axis < layout.rank(); ++axis) {
      if (layout.shape[axis] != from) continue;
      layout.shape[axis] = to;
      layout.strides[axis] = 0;
    }
    if (Validate(layout.shape).ok()) input = input.View(layout);
  }
}

// An input of any type, in the place of one that made sense.
Array Stranger(Dice& dice) {
  return MakeArrays(
      dice.Pick(std::array{
          "T[]", "T[0]", "T[3]", "T[3,3]", "T[2,0,3]", "T[3,5]:small",
          "T[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,2,2]",
          "true", "0", "-1", "9223372036854775807", "-9223372036854775808",
          "18446744073709551615", "1e300", "nan", "1j"}),
      dice.Pick(kDtypes).dtype)[0];
}

// An example from the table of ops, with a few things changed.
struct Mutant {
  Mutant(Dice& dice, const Row& row, Runner& runner) {
    const Dtype dtype = dice.Pick(kDtypes).dtype;
    v1::Step step = ParseStep(row.step, dtype);
    Message& op = *v1::Step::GetReflection()->MutableMessage(
        &step, v1::Step::descriptor()->FindFieldByNumber(step.op_case()));
    while (dice.OneIn(2)) Scramble(dice, op);

    Arrays arrays = MakeArrays(dice.Pick(row.examples), dtype);
    if (dice.OneIn(16)) arrays.push_back(Stranger(dice));
    for (Array& array : arrays) {
      if (dice.OneIn(6)) array = Stranger(dice);
    }
    program = OneStep(step, arrays, 1);
    inputs = runner.Place(arrays, static_cast<Arrangement>(dice.Between(0, 4)));
    while (!inputs.empty() && dice.OneIn(2)) Stretch(dice, inputs);
  }

  // Fetches instead the gradient of the last result's sum by one of the inputs.
  void Differentiate(Dice& dice) {
    const v1::Step first = program.steps(0);
    if (first.inputs().empty()) return;
    for (const char* op :
         {"reduce { function: FUNCTION_SUM }", "gradient {}"}) {
      v1::Step& step = *program.add_steps() = ParseStep(op);
      step.add_inputs()->set_local(program.fetch(0));
      if (step.has_gradient()) *step.add_inputs() = dice.Pick(first.inputs());
      step.add_outputs(absl::StrCat("t", program.steps_size()));
      program.set_fetch(0, step.outputs(0));
    }
  }

  std::string Text() const {
    std::string text = program.ShortDebugString();
    for (const Tensor& input : inputs)
      absl::StrAppend(&text, " ", input.type());
    return text;
  }

  v1::Program program;
  std::vector<Tensor> inputs;
};

// TENSORD_TEST_SEEDS=N tries more seeds, and prints each step before it runs.
void TryMutants(int derivatives) {
  const char* const asked = std::getenv("TENSORD_TEST_SEEDS");
  const int seeds = asked == nullptr ? 30'000 : std::stoi(asked);
  // Each op has the same chance, however many rows it has.
  std::map<std::string, Rows> by_op;
  for (const Row& row : AllRows())
    by_op[OpName(ParseStep(row.step))].push_back(row);

  Runner runner(/*threads=*/2, /*memory_limit=*/8 << 20);
  int results = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    Dice dice(seed);
    const Rows& rows = std::next(by_op.begin(), seed % by_op.size())->second;
    std::string text;
    {
      Mutant mutant(dice, dice.Pick(rows), runner);
      for (int i = 0; i < derivatives; ++i) mutant.Differentiate(dice);
      text = absl::StrCat("seed ", seed, ": ", mutant.Text());
      if (asked != nullptr) std::cerr << text << '\n';
      const Cancellation deadline(absl::Now() + absl::Milliseconds(3));
      const absl::Status status =
          runner.Run(mutant.program, mutant.inputs, &deadline).status();
      results += status.ok() ? 1 : 0;
      const std::string reason = ReasonOf(status);
      EXPECT_TRUE(status.ok() || (!reason.empty() && reason != "INTERNAL"))
          << text << ": " << status;
    }
    ASSERT_EQ(runner.bytes_in_use(), 0) << text;
  }
  // Else the steps are so broken that they never reach a kernel.
  EXPECT_GT(results, seeds / (derivatives == 0 ? 20 : 100));
}

TEST(RobustnessTest, AnyStepGivesAResultOrAnErrorWithAReason) { TryMutants(0); }

TEST(RobustnessTest, SoDoesItsGradient) { TryMutants(1); }

TEST(RobustnessTest, SoDoesItsSecondDerivative) { TryMutants(2); }

}  // namespace
}  // namespace tensord::ops::testing
