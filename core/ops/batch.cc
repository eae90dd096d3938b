#include "core/ops/batch.h"

#include <algorithm>

namespace tensord::ops {

bool Batch::All() const {
  return std::ranges::all_of(inputs_, &Input::batched);
}

bool Batch::Only(int index) const {
  return has(index) && std::ranges::count_if(inputs_, &Input::batched) == 1;
}

bool Batch::Spares(absl::Span<const int> axes) const {
  return Only(0) && std::ranges::none_of(axes, [this](int axis) {
           return IsFirstAxis(axis, input(0));
         });
}

bool Batch::SparesLast(int count) const {
  return Only(0) && input(0).rank() > count;
}

bool Batch::Broadcasts(int core) const {
  int rank = 0;
  for (const Input& x : inputs_) rank = std::max(rank, x.type.rank());
  return rank > core && std::ranges::all_of(inputs_, [rank](const Input& x) {
           if (x.type.rank() < rank) return !x.batched;
           return x.batched || x.type.shape[0] == 1;
         });
}

}  // namespace tensord::ops
