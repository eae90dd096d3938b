#include "tests/core/ops/outcomes.h"

#include <string>

#include "gtest/gtest.h"
#include "tests/core/ops/examples.h"
#include "tests/core/ops/runner.h"

namespace tensord::ops::testing {
namespace {

void ExpectOutcome(const Case& c, Tolerance tolerance) {
  SCOPED_TRACE(absl::StrCat(c.step, " on ", c.inputs));
  const bool refused = c.outcome.find('[') == std::string::npos;
  const Arrays inputs = MakeArrays(c.inputs);
  const Arrays expected =
      refused ? Arrays(1) : MakeArrays(c.outcome, {}, Elements::kListed);
  static Runner& runner = *new Runner();
  const auto results =
      runner.Run(OneStep(ParseStep(c.step), inputs, expected.size()),
                 runner.Place(inputs));
  ASSERT_EQ(ReasonOf(results.status()), refused ? c.outcome : "")
      << results.status();
  if (refused) return;
  ASSERT_TRUE(results.ok()) << results.status();
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(Difference(ToArray((*results)[i]), expected[i], tolerance), "");
  }
}

}  // namespace

void ExpectOutcomes(std::initializer_list<Case> cases, Tolerance tolerance) {
  for (const Case& c : cases) ExpectOutcome(c, tolerance);
}

}  // namespace tensord::ops::testing
