#include "server/sessions/replacement.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace tensord::sessions {

Intent ReplacementBy(const persistence::SessionImage& image) {
  Intent intent{.replaces_all = true};
  for (const auto& named : image.tensors) {
    intent.stores.emplace_back(named.name);
    if (named.table_key) intent.table_keys.emplace_back(named.name);
  }
  std::ranges::sort(intent.table_keys);
  for (const auto& entry : image.programs)
    intent.defines.emplace_back(entry.name);
  return intent;
}

// The transaction reads nothing, so it never has to be staged again.
absl::Status StageReplacement(persistence::SessionImage& image,
                              Transaction& transaction) {
  std::vector<kernels::Change> changes;
  changes.reserve(image.tensors.size());
  for (auto& named : image.tensors)
    changes.emplace_back(std::move(named.tensor));
  std::vector<ProgramTable::Program> programs;
  programs.reserve(image.programs.size());
  for (auto& entry : image.programs)
    programs.push_back(std::move(entry.program));
  return transaction.Stage(*image.budgets.memory, std::move(changes),
                           std::move(programs));
}

}  // namespace tensord::sessions
