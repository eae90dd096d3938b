// What can be fuzzed.

#ifndef TENSORD_TESTS_FUZZ_TARGET_H_
#define TENSORD_TESTS_FUZZ_TARGET_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tensord::fuzz {

struct Target {
  // Valid inputs, from which the search starts.
  std::function<std::vector<std::string>()> seeds;
  // Ends the process if the input shows a fault.
  std::function<void(std::string_view input)> run;
  // Changes an input and keeps its structure. Without it, bytes are changed.
  std::function<std::string(std::string_view input, uint64_t seed)> mutate;
};

// Each fuzzer defines this. It makes only the target that it is asked for.
using Targets = std::map<std::string_view, Target (*)()>;
Targets AllTargets();

// libFuzzer's own mutation, which draws on the comparisons that it has seen.
std::string MutateBytes(std::string_view bytes);

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_TARGET_H_
