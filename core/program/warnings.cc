#include "core/program/warnings.h"

#include <string>
#include <string_view>
#include <utility>

#include "core/ops/registry.h"

namespace tensord::program {
namespace {

// The bound is for each reason, so that a flood of one hides no other.
constexpr int kMostPerReason = 100;

struct Meaning {
  Hazards hazard;
  Reason reason;
  std::string_view text;
};

// clang-format off
constexpr Meaning kMeanings[] = {
    {kInvalidCast,     Reason::kInvalidCast,     "NaN or a number out of range was cast to an integer dtype"},
    {kDivisionByZero,  Reason::kDivisionByZero,  "an integer was divided by 0"},
    {kIntegerOverflow, Reason::kIntegerOverflow, "the lowest integer of its dtype was divided by -1"},
    {kNegativePower,   Reason::kNegativePower,   "an integer was raised to a negative power"},
};
// clang-format on

bool HasRoomFor(const std::vector<Warning>& warnings, int step, Reason reason) {
  int count = 0;
  for (const Warning& warning : warnings) {
    if (warning.reason != reason) continue;
    if (warning.step == step || ++count == kMostPerReason) return false;
  }
  return true;
}

absl::Status Report(const Graph& graph, const Origin& origin,
                    const Meaning& meaning, std::vector<Warning>& warnings) {
  Origin outermost = origin;
  bool strict = origin.message->strict();
  while (outermost.call != Origin::kOutermost) {
    outermost = graph.calls[outermost.call].origin;
    strict |= outermost.message->strict();
  }
  if (strict) return graph.Blame(origin, Error(meaning.reason, meaning.text));
  if (!HasRoomFor(warnings, outermost.index, meaning.reason)) {
    return absl::OkStatus();
  }
  std::string message = ops::OpName(*origin.message);
  if (origin.call != Origin::kOutermost) {
    const v1::Step& call = *graph.calls[origin.call].origin.message;
    absl::StrAppend(&message, " in ", Quote(call.call().program()));
  }
  absl::StrAppend(&message, ": ", meaning.text);
  warnings.push_back({outermost.index, meaning.reason, std::move(message)});
  return absl::OkStatus();
}

}  // namespace

absl::Status CollectWarnings(const Graph& graph, int begin, int end,
                             std::vector<Warning>& warnings) {
  for (int i = begin; i < end; ++i) {
    const Step& step = graph.steps[i];
    if (step.hazards == 0) continue;
    for (const Meaning& meaning : kMeanings) {
      if ((step.hazards & meaning.hazard) == 0) continue;
      ABSL_RETURN_IF_ERROR(Report(graph, step.origin, meaning, warnings));
    }
  }
  return absl::OkStatus();
}

}  // namespace tensord::program
