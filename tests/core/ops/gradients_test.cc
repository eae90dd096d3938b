// Checks the gradient rule of every row of the table of ops against finite
// differences, and likewise the gradient of that gradient.

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_replace.h"
#include "gtest/gtest.h"
#include "tests/core/ops/examples.h"
#include "tests/core/ops/runner.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

// With more elements, a step could carry two of them past each other.
constexpr int64_t kMostElements = 400;
constexpr Real kStep = 0x1p-24;

// The ops that have no rule, for some or all of their parameters.
bool MayLackARule(const std::string& op) {
  static const auto& ops = *new std::set<std::string>{
      "arange",          "linspace",        "matrix_norm",
      "linalg.cholesky", "linalg.eig",      "linalg.eigh",
      "linalg.eigvals",  "linalg.eigvalsh", "linalg.matrix_power",
      "linalg.pinv",     "linalg.qr",       "linalg.svd",
      "linalg.svdvals"};
  return ops.contains(op) || op.starts_with("fft.") ||
         op.starts_with("unique.");
}

// Backward kernels cannot be differentiated in turn.
bool MayLackASecondRule(const v1::Step& step) {
  const auto* op = v1::Step::descriptor()->FindFieldByNumber(step.op_case());
  return op->message_type()->file()->name() == "tensord/v1/nn.proto";
}

// Magnitudes to draw from. Each function's domain holds one of them.
struct Domain {
  Real low;
  Real high;
  bool signs;
};
constexpr Domain kDomains[] = {
    {0.2, 0.9, true}, {0.2, 0.9, false}, {1.1, 1.9, false}};

Array Drawn(Array array, const Domain& domain, Dice& dice) {
  array.dtype = Dtype::kF64;
  array.values.resize(Count(array.shape));
  for (Number& value : array.values) {
    const Real x = domain.low + (domain.high - domain.low) * 0x1p-64 *
                                    static_cast<Real>(dice.Bits());
    value = static_cast<double>(domain.signs && dice.OneIn(2) ? -x : x);
  }
  return array;
}

bool Varies(const Array& input) {
  return input.dtype == Dtype::kF64 && !input.weak;
}

bool HasElements(const Array& array) { return Count(array.shape) > 0; }

// A program of one op and what is added to it, with its inputs.
class Experiment {
 public:
  Experiment(const v1::Step& step, Arrays inputs, int results)
      : program_(OneStep(step, inputs, results)), inputs_(std::move(inputs)) {}

  absl::StatusOr<Arrays> Fetch(const std::vector<std::string>& names) {
    program_.mutable_fetch()->Assign(names.begin(), names.end());
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors,
                          runner_.Run(program_, runner_.Place(inputs_)));
    Arrays arrays;
    for (const Tensor& tensor : tensors) arrays.push_back(ToArray(tensor));
    return arrays;
  }

  // Adds a number that depends on each element of these values, in a way that
  // also a linear op gives a second derivative.
  std::string AddLoss(const std::vector<std::string>& names,
                      const Arrays& values) {
    std::string loss;
    for (size_t i = 0; i < names.size(); ++i) {
      const std::string weights = InputName(inputs_.size());
      inputs_.push_back(Drawn(values[i], kDomains[0], dice_));
      const std::string shifted =
          Add("add", {Add("real", {names[i]}), weights});
      const std::string sum =
          Add("reduce { function: FUNCTION_SUM }", {Add("square", {shifted})});
      loss = loss.empty() ? sum : Add("add", {loss, sum});
    }
    return loss;
  }

  std::string Add(std::string_view op, const std::vector<std::string>& inputs) {
    return AddStep(program_, op, inputs);
  }

  // Compares the slope of `loss` along a random direction in one input.
  void ExpectSlope(const std::string& loss, int input, const Array& gradient) {
    const Array start = inputs_[input];
    ASSERT_EQ(TypeText(gradient), TypeText(start));
    const Array direction = Drawn(start, kDomains[0], dice_);
    const auto loss_at = [&](Real distance) {
      for (size_t i = 0; i < start.values.size(); ++i) {
        inputs_[input].values[i] =
            start.values[i] + distance * direction.values[i];
      }
      return Fetch({loss}).value()[0].values[0].real();
    };
    const Real measured = (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep);
    Real slope = 0;
    Real tolerance = 1e-7 * (1 + std::abs(loss_at(0)));
    for (size_t i = 0; i < start.values.size(); ++i) {
      const Real term = (gradient.values[i] * direction.values[i]).real();
      slope += term;
      tolerance += 1e-6 * std::abs(term);
    }
    EXPECT_NEAR(slope, measured, tolerance) << "by input " << input;
  }

 private:
  Runner runner_;
  Dice dice_{1};
  v1::Program program_;
  Arrays inputs_;
};

class GradientTest : public ::testing::TestWithParam<std::string> {
 protected:
  // `results` gives only their types.
  void Check(const v1::Step& step, const Arrays& inputs,
             const Arrays& results) {
    Experiment experiment(step, inputs, results.size());
    std::vector<std::string> names;
    Arrays values;
    bool may_refuse = MayLackARule(GetParam());
    for (size_t i = 0; i < results.size(); ++i) {
      if (!IsInexact(results[i].dtype)) continue;
      // Narrower results are too coarse for a difference.
      if (RealDtype(results[i].dtype) != Dtype::kF64) return;
      may_refuse |= IsComplex(results[i].dtype);
      names.push_back(absl::StrCat("y", i));
      values.push_back(results[i]);
    }
    for (int order = 1; order <= 2 && !names.empty(); ++order) {
      SCOPED_TRACE(absl::StrCat("derivative ", order));
      const std::string loss = experiment.AddLoss(names, values);
      ++candidates_;
      const absl::StatusOr<Arrays> at = experiment.Fetch({loss});
      if (!at.ok() || !std::isfinite((*at)[0].values[0].real())) return;
      names.clear();
      values.clear();
      checked_ += std::ranges::any_of(results, HasElements);
      for (int i = 0; i < std::ssize(inputs); ++i) {
        if (!Varies(inputs[i])) continue;
        names.push_back(experiment.Add("gradient {}", {loss, InputName(i)}));
        const absl::StatusOr<Arrays> gradient =
            experiment.Fetch({names.back()});
        if (ReasonOf(gradient.status()) == "NOT_DIFFERENTIABLE" &&
            (order == 1 ? may_refuse : MayLackASecondRule(step))) {
          return;
        }
        ASSERT_TRUE(gradient.ok()) << gradient.status();
        values.push_back((*gradient)[0]);
        experiment.ExpectSlope(loss, i, values.back());
      }
    }
  }

  int candidates_ = 0;
  int checked_ = 0;
};

TEST_P(GradientTest, MatchesFiniteDifferences) {
  Dice dice(2);
  for (const Row& row : RowsOf(GetParam())) {
    if (!row.Takes(Dtype::kF64)) continue;
    for (const std::string& example : row.examples) {
      const Given given{Dtype::kF64, MakeArrays(example, Dtype::kF64)};
      if (std::ranges::none_of(given.inputs, Varies) ||
          std::ranges::any_of(given.inputs, [](const Array& input) {
            return Count(input.shape) > kMostElements;
          })) {
        continue;
      }
      for (const Domain& domain : kDomains) {
        SCOPED_TRACE(absl::StrCat(row.step, " on ", example, " from ",
                                  Text(domain.low)));
        Given drawn = given;
        for (Array& input : drawn.inputs) {
          if (Varies(input)) input = Drawn(input, domain, dice);
        }
        if (row.prepare) row.prepare(drawn.inputs);
        Check(ParseStep(row.step, Dtype::kF64), drawn.inputs,
              row.reference(drawn));
        if (HasFailure()) return;
      }
    }
  }
  EXPECT_TRUE(checked_ > 0 || candidates_ == 0)
      << "no example gave a finite result";
}

std::vector<std::string> OpsThatPassGradientsOn() {
  std::vector<std::string> ops = OpsInTable();
  std::erase(ops, "stop_gradient");
  // Constants so large that any sum of them overflows.
  std::erase(ops, "fill.lowest");
  std::erase(ops, "fill.highest");
  return ops;
}

INSTANTIATE_TEST_SUITE_P(, GradientTest,
                         ::testing::ValuesIn(OpsThatPassGradientsOn()),
                         [](const auto& info) {
                           return absl::StrReplaceAll(info.param, {{".", "_"}});
                         });

}  // namespace
}  // namespace tensord::ops::testing
