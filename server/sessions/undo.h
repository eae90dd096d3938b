// What it takes to put a tensor back as it was before a patch in place.

#ifndef TENSORD_SERVER_SESSIONS_UNDO_H_
#define TENSORD_SERVER_SESSIONS_UNDO_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "core/runtime/string_blocks.h"
#include "core/tensor/tensor.h"
#include "server/persistence/difference.h"

namespace tensord::sessions {

class Undo {
 public:
  // Copies the elements that the patch is about to overwrite or drop.
  // `prepared` has the patch's final shape, so `runs` may reach past its end.
  static absl::StatusOr<Undo> Keep(const Context& context,
                                   const Tensor& prepared, int64_t base_count,
                                   persistence::ElementRuns runs);

  // The caller is still the only one to use that tensor's buffer.
  void Apply() &&;

 private:
  Undo(Context context, Tensor base, persistence::ElementRuns runs)
      : context_(std::move(context)),
        base_(std::move(base)),
        runs_(std::move(runs)) {}

  void RestoreText();

  Context context_;
  Tensor base_;  // As a vector.
  persistence::ElementRuns runs_;
  std::shared_ptr<Buffer> elements_;
  // The text that they point to, which the patch may let go, and how much of
  // it was needed.
  StringBlocks::Held text_;
  int64_t needed_text_bytes_ = 0;
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_UNDO_H_
