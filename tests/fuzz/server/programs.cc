// Any program gives results of the types that its check promised, or an error
// with a reason. It gives its memory back, and fusion changes none of its bits.

#include <algorithm>

#include "absl/log/check.h"
#include "absl/time/clock.h"
#include "core/program/plan.h"
#include "core/tensor/strings.h"
#include "tests/core/ops/runner.h"
#include "tests/core/ops/tolerance.h"
#include "tests/fuzz/server/mutation.h"
#include "tests/fuzz/server/targets.h"

namespace tensord::fuzz {
namespace {

// The kernel of a product depends on what surrounds it, and its last bits too.
bool MayMultiplyMatrices(const v1::Step& step) {
  return step.has_matmul() || step.has_einsum() || step.has_tensordot() ||
         step.has_vecdot() || step.has_linear() || step.has_convolution() ||
         step.has_attention() || step.has_linalg();
}

// Empty if there is none.
std::string Difference(const Tensor& a, const Tensor& b) {
  if (!IsString(a.dtype())) {
    return ops::testing::Difference(ops::testing::ToArray(a),
                                    ops::testing::ToArray(b));
  }
  if (a.type() != b.type()) return "the types differ";
  for (int64_t i = 0; i < a.count(); ++i) {
    if (StringAt(a, i).view() != StringAt(b, i).view()) {
      return absl::StrCat("string ", i, " differs");
    }
  }
  return "";
}

void CheckFusion(const v1::Program& program, const std::vector<Tensor>& fused,
                 const Cancellation& deadline, ops::testing::Runner& runner) {
  if (program.steps_size() < 2 ||
      std::ranges::any_of(program.steps(), MayMultiplyMatrices))
    return;
  // A value that is fetched has to be stored, which ends its chain.
  v1::Program apart = program;
  for (const v1::Step& step : program.steps()) {
    for (const std::string& name : step.outputs()) {
      if (!name.empty()) apart.add_fetch(name);
    }
  }
  const auto unfused = runner.Run(apart, {}, &deadline);
  for (size_t i = 0; unfused.ok() && i < fused.size(); ++i) {
    if (fused[i].count() > 10'000) continue;
    CHECK_EQ(Difference(fused[i], (*unfused)[i]), "") << program;
  }
}

void Run(std::string_view input, ops::testing::Runner& runner) {
  v1::Program program;
  if (!program.ParseFromString(input)) return;
  // Tables need a session, as the targets `requests` and `text` have.
  if (std::ranges::any_of(program.steps(), &v1::Step::has_table)) return;
  {
    const Cancellation deadline(absl::Now() + absl::Milliseconds(100));
    const auto results = runner.Run(program, {}, &deadline);
    if (results.ok()) {
      CheckFusion(program, *results, deadline, runner);
    } else {
      const std::string reason = ReasonOf(results.status());
      CHECK(!reason.empty() && reason != "INTERNAL") << results.status() << "\n"
                                                     << program;
    }
  }
  CHECK_EQ(runner.bytes_in_use(), 0) << program;
}

}  // namespace

Target Programs() {
  const auto runner = std::make_shared<ops::testing::Runner>(
      /*threads=*/2, /*memory_limit=*/4 << 20);
  return {.seeds =
              [] {
                std::vector<std::string> seeds;
                for (const v1::Program& program : ExamplePrograms())
                  seeds.push_back(program.SerializeAsString());
                return seeds;
              },
          .run = [runner](std::string_view input) { Run(input, *runner); },
          .mutate =
              [](std::string_view input, uint64_t seed) {
                v1::Program program;
                if (!program.ParseFromString(input)) program.Clear();
                ops::testing::Dice dice(seed);
                Mutate(dice, program);
                return program.SerializeAsString();
              }};
}

}  // namespace tensord::fuzz
