// From tensors and programs to the updates of a data directory. Each function
// blocks until the pieces that it needs are on disk.

#ifndef TENSORD_SERVER_PERSISTENCE_SAVING_H_
#define TENSORD_SERVER_PERSISTENCE_SAVING_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/kernels/indexing/patch.h"
#include "core/runtime/context.h"
#include "server/persistence/data_directory.h"
#include "server/persistence/session_image.h"

namespace tensord::persistence {

// The bytes in which a tensor differs from the one that it replaces, in order.
// Nothing if it is better saved whole.
using Difference = std::optional<std::vector<ByteRun>>;

// It takes time in proportion to what the patch changes.
Difference DifferenceOf(const kernels::Patch& patch, const Tensor& base);
// It is known only where `tensor` is the beginning of `base`.
Difference DifferenceOf(const Tensor& tensor, const Tensor& base);

// About what SaveProgram writes; 0 if there is no program.
int64_t SavedBytes(const SharedProgram& program);

// These leave the object's version to the caller. The context only cancels.
absl::StatusOr<Update::Mutation> SaveTensor(DataDirectory& directory,
                                            const Context& context,
                                            std::string_view name,
                                            const Tensor& tensor,
                                            const Difference& difference);
absl::StatusOr<Update::Mutation> SaveProgram(DataDirectory& directory,
                                             const Context& context,
                                             const SharedProgram& program);

// Sets the version of the object that `mutation` writes, if it writes one.
void SetVersion(Update::Mutation& mutation, uint64_t version);

// The update that creates a session with all that `image` holds.
absl::StatusOr<Update> SaveImage(DataDirectory& directory,
                                 const Context& context,
                                 const SessionImage& image);

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_SAVING_H_
