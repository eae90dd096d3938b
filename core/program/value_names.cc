#include "core/program/value_names.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "core/ops/registry.h"

namespace tensord::program {
namespace {

// A number after " #" only keeps names apart.
std::string_view Telling(std::string_view name) {
  return name.starts_with('%') ? "" : name.substr(0, name.rfind(" #"));
}

// The name that the step's author gave the input, if it tells anything.
std::string_view GivenName(const Graph& graph, const Step& step, int index) {
  const Value& value = graph.values[step.inputs[index]];
  if (value.stored && step.message != step.origin.message) return value.name;
  if (step.message != step.origin.message || step.declared != nullptr ||
      step.rule != nullptr) {
    return Telling(value.name);
  }
  const v1::Operand& operand = step.message->inputs(index);
  if (!operand.has_stored()) return Telling(operand.local());
  // A "$" name that was saved with a stored program has long gone.
  return value.stored ? value.name : "";
}

std::string Provenance(const Graph& graph, int value) {
  constexpr size_t kMostNames = 3;
  const int producer = graph.values[value].producer;
  if (producer == Value::kGiven) return "";
  // Parameters come before stored tensors, since the caller chose them.
  std::vector<std::string_view> names, stored;
  absl::flat_hash_set<int> seen;
  std::vector<int> steps = {producer};
  for (size_t next = 0; next < steps.size() && names.size() < kMostNames;
       ++next) {
    const Step& step = graph.steps[steps[next]];
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      if (!seen.insert(step.inputs[i]).second) continue;
      const Value& input = graph.values[step.inputs[i]];
      const std::string_view name = GivenName(graph, step, i);
      if (!name.empty()) {
        (input.stored && name == input.name ? stored : names).push_back(name);
      } else if (input.producer != Value::kGiven) {
        steps.push_back(input.producer);
      }
    }
  }
  names.insert(names.end(), stored.begin(), stored.end());
  names.resize(std::min(names.size(), kMostNames));
  return absl::StrCat(ops::OpName(*graph.steps[producer].message),
                      names.empty() ? "" : " of ", absl::StrJoin(names, ", "));
}

}  // namespace

std::string NameOfInput(const Graph& graph, const Step& step, int index) {
  const std::string_view name = GivenName(graph, step, index);
  return name.empty() ? Provenance(graph, step.inputs[index])
                      : std::string(name);
}

std::string NameOfBinding(const Graph& graph, const Binding& binding) {
  std::string name(Telling(binding.name));
  if (name.empty()) name = Provenance(graph, binding.value);
  return name.empty() ? "a constant" : name;
}

}  // namespace tensord::program
