// What it takes to put a tensor back as it was before a patch in place.

#ifndef TENSORD_SERVER_SESSIONS_UNDO_H_
#define TENSORD_SERVER_SESSIONS_UNDO_H_

#include <memory>

#include "core/runtime/string_blocks.h"
#include "core/tensor/tensor.h"
#include "server/persistence/difference.h"

namespace tensord::sessions {

class Undo {
 public:
  // Copies the elements that the patch is about to overwrite or drop.
  // `prepared` has the patch's final shape, so `runs` may reach past its end.
  static absl::StatusOr<Undo> Keep(Context context, const Tensor& prepared,
                                   persistence::ElementRuns runs);

  // The caller is still the only one to use that tensor's buffer.
  void ApplyTo(const Tensor& prepared) const;

 private:
  persistence::ElementRuns runs_;
  std::shared_ptr<Buffer> elements_;
  StringBlocks::Held text_;  // That they point to, which the patch may let go.
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_UNDO_H_
