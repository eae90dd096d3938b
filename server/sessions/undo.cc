#include "server/sessions/undo.h"

#include <algorithm>
#include <utility>

namespace tensord::sessions {

absl::StatusOr<Undo> Undo::Keep(Context context, const Tensor& prepared,
                                persistence::ElementRuns runs) {
  const int64_t unit = SizeOf(prepared.dtype());
  Undo undo;
  context.set_overdraft(Overdraft::kAllowed);
  ABSL_ASSIGN_OR_RETURN(undo.elements_,
                        context.Allocate(persistence::CountIn(runs) * unit));
  std::byte* kept = undo.elements_->data();
  for (const auto& [begin, count] : runs) {
    kept = std::copy_n(prepared.data() + begin * unit, count * unit, kept);
  }
  undo.runs_ = std::move(runs);
  if (IsString(prepared.dtype())) {
    undo.text_ = prepared.buffer()->strings()->Share();
  }
  return undo;
}

void Undo::ApplyTo(const Tensor& prepared) const {
  const int64_t unit = SizeOf(prepared.dtype());
  std::byte* const target = prepared.mutable_data();
  const std::byte* kept = elements_->data();
  for (const auto& [begin, count] : runs_) {
    std::copy_n(kept, count * unit, target + begin * unit);
    kept += count * unit;
  }
  if (IsString(prepared.dtype())) prepared.buffer()->strings()->Add(text_);
}

}  // namespace tensord::sessions
