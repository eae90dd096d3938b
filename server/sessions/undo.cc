#include "server/sessions/undo.h"

#include <algorithm>

#include "core/kernels/text/collection.h"

namespace tensord::sessions {

absl::StatusOr<Undo> Undo::Keep(const Context& context, const Tensor& prepared,
                                int64_t base_count,
                                persistence::ElementRuns runs) {
  const int64_t unit = SizeOf(prepared.dtype());
  Undo undo(context.Uncancellable(),
            prepared.View({{base_count}, {1}, prepared.layout().offset}),
            std::move(runs));
  undo.context_.set_overdraft(Overdraft::kAllowed);
  ABSL_ASSIGN_OR_RETURN(
      undo.elements_,
      undo.context_.Allocate(persistence::CountIn(undo.runs_) * unit));
  std::byte* kept = undo.elements_->data();
  for (const auto& [begin, count] : undo.runs_) {
    kept = std::copy_n(prepared.data() + begin * unit, count * unit, kept);
  }
  if (IsString(prepared.dtype())) {
    const StringBlocks& blocks = *prepared.buffer()->strings();
    undo.text_ = blocks.Share();
    undo.needed_text_bytes_ =
        std::max<int64_t>(blocks.bytes() - blocks.garbage(), 0);
  }
  return undo;
}

void Undo::Apply() && {
  const int64_t unit = SizeOf(base_.dtype());
  std::byte* const target = base_.mutable_data();
  const std::byte* kept = elements_->data();
  for (const auto& [begin, count] : runs_) {
    std::copy_n(kept, count * unit, target + begin * unit);
    kept += count * unit;
  }
  if (IsString(base_.dtype())) RestoreText();
}

// It collects here, because no write may come that would.
void Undo::RestoreText() {
  StringBlocks& blocks = *base_.buffer()->strings();
  blocks.Add(std::move(text_));
  blocks.set_garbage(std::max<int64_t>(blocks.bytes() - needed_text_bytes_, 0));
  if (kernels::IsCollectionDue(base_)) kernels::CollectText(context_, base_);
}

}  // namespace tensord::sessions
