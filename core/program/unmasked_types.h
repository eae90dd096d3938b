// The types that values would have if x[mask] kept every element. The steps
// after a mask cannot be checked until it has run, and by then a search would
// have read all rows.

#ifndef TENSORD_CORE_PROGRAM_UNMASKED_TYPES_H_
#define TENSORD_CORE_PROGRAM_UNMASKED_TYPES_H_

#include <memory>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "core/program/graph.h"

namespace tensord::program {

// The axis that a checked step selects along, if it is x[mask] or x[:, mask]
// with a vector of bools.
std::optional<int> MaskedAxis(const Graph& graph, const Step& step);

// Its work is bounded: it gives up on values that are far from a mask.
class UnmaskedTypes {
 public:
  explicit UnmaskedTypes(const Graph& graph) : graph_(graph) {}

  // Null unless the value is exact, or would be but for a mask.
  const TensorType* TypeOf(int value);

  // The op of the step that gives a value which has a TypeOf.
  const ops::CheckedOp& OpOf(int value) const;

 private:
  std::shared_ptr<const ops::CheckedOp> Check(const Step& step);

  const Graph& graph_;
  absl::flat_hash_map<int, std::shared_ptr<const ops::CheckedOp>> ops_;
};

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_UNMASKED_TYPES_H_
