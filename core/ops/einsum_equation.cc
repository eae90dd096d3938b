#include "core/ops/einsum_equation.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace tensord::ops {
namespace {

// A letter's label is its position here. An ellipsis takes the last labels.
constexpr std::string_view kLetters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr int kMaxLength = 4096;

struct Subscripts {
  // The labels, with the ellipsis standing for that many axes.
  kernels::Labels Expanded(int axes) const {
    kernels::Labels labels = letters;
    for (int i = 1; i <= axes; ++i) {
      labels.insert(labels.begin() + *ellipsis, kernels::kMaxLabels - i);
    }
    return labels;
  }

  kernels::Labels letters;
  std::optional<int> ellipsis;  // How many letters come before it.
};

absl::StatusOr<Subscripts> ParseSubscripts(std::string_view text) {
  Subscripts subscripts;
  while (!text.empty()) {
    if (absl::ConsumePrefix(&text, " ")) continue;
    if (absl::ConsumePrefix(&text, "...")) {
      if (subscripts.ellipsis) {
        return Error(Reason::kInvalidArgument, "a term has '...' twice");
      }
      subscripts.ellipsis = std::ssize(subscripts.letters);
      continue;
    }
    const size_t label = kLetters.find(text.front());
    if (label == std::string_view::npos) {
      return Error(Reason::kInvalidArgument, Quote(text.substr(0, 1)),
                   " is not a letter or part of '...'");
    }
    subscripts.letters.push_back(label);
    text.remove_prefix(1);
  }
  return subscripts;
}

using LetterCounts = std::array<int, kLetters.size()>;

// The ellipsis, then the letters that occur once, in alphabetical order.
Subscripts ImplicitResult(const LetterCounts& counts) {
  Subscripts result{.ellipsis = 0};
  for (int label = 0; label < std::ssize(counts); ++label) {
    if (counts[label] == 1) result.letters.push_back(label);
  }
  return result;
}

absl::StatusOr<Subscripts> ExplicitResult(std::string_view text,
                                          const LetterCounts& counts) {
  ABSL_ASSIGN_OR_RETURN(Subscripts result, ParseSubscripts(text));
  for (const int label : result.letters) {
    const bool repeated = absl::c_count(result.letters, label) > 1;
    if (repeated || counts[label] == 0) {
      return Error(Reason::kInvalidArgument, "the result has ",
                   Quote(kLetters.substr(label, 1)),
                   repeated ? " twice" : ", which no operand has");
    }
  }
  return result;
}

}  // namespace

absl::StatusOr<EinsumEquation> EinsumEquation::Parse(
    std::string_view text, absl::Span<const int> ranks) {
  if (text.size() > kMaxLength) {
    return LimitExceeded("einsum equation length", kMaxLength, text.size());
  }
  const size_t arrow = text.find("->");
  const std::vector<std::string_view> terms =
      absl::StrSplit(text.substr(0, arrow), ',');
  if (terms.size() != ranks.size()) {
    return Error(Reason::kInvalidArgument, "there are subscripts for ",
                 terms.size(), " operands, not for ", ranks.size());
  }

  EinsumEquation equation;
  LetterCounts counts{};
  int ellipsis_axes = 0;
  for (int i = 0; i < std::ssize(terms); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Subscripts term, ParseSubscripts(terms[i]));
    const int unnamed = ranks[i] - std::ssize(term.letters);
    if (unnamed < 0 || (unnamed > 0 && !term.ellipsis)) {
      return Error(Reason::kShapeMismatch, "operand ", i, " has ", ranks[i],
                   " axes but ", term.letters.size(), " subscripts");
    }
    for (const int label : term.letters) ++counts[label];
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    equation.operands.push_back(term.Expanded(unnamed));
  }

  ABSL_ASSIGN_OR_RETURN(const Subscripts result,
                        arrow == std::string_view::npos
                            ? ImplicitResult(counts)
                            : ExplicitResult(text.substr(arrow + 2), counts));
  if (ellipsis_axes > 0 && !result.ellipsis) {
    return Error(Reason::kInvalidArgument,
                 "the result needs a '...' for the operands' unnamed axes");
  }
  equation.result = result.Expanded(ellipsis_axes);
  return equation;
}

EinsumEquation EinsumEquation::Pairing(int left_rank, const Axes& left_summed,
                                       int right_rank,
                                       const Axes& right_summed) {
  const kernels::Labels left = AllAxes(left_rank);
  kernels::Labels right(right_rank);
  absl::c_iota(right, kMaxRank);
  for (int i = 0; i < std::ssize(left_summed); ++i) {
    right[right_summed[i]] = left_summed[i];
  }
  kernels::Labels result;
  for (const kernels::Labels& labels : {left, right}) {
    for (const int label : labels) {
      if (!absl::c_linear_search(left_summed, label)) result.push_back(label);
    }
  }
  return {{left, right}, result};
}

}  // namespace tensord::ops
