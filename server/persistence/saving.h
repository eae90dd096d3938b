// From tensors and programs to the updates of a data directory. Each function
// blocks until the pieces that it needs are on disk.

#ifndef TENSORD_SERVER_PERSISTENCE_SAVING_H_
#define TENSORD_SERVER_PERSISTENCE_SAVING_H_

#include <cstdint>

#include "core/runtime/context.h"
#include "server/persistence/data_directory.h"
#include "server/persistence/difference.h"
#include "server/persistence/session_image.h"

namespace tensord::persistence {

// About the memory that loading it takes; 0 if there is no program.
int64_t LoadedBytes(const SharedProgram& program);

// These leave the object's version to the caller. The context only cancels.
//
// `named.saved` comes with the new loaded_bytes and the old object_bytes, and
// gets the new ones.
absl::StatusOr<Update::Mutation> SaveTensor(DataDirectory& directory,
                                            const Context& context,
                                            SessionImage::NamedTensor& named,
                                            const Difference& difference);
absl::StatusOr<Update::Mutation> SaveProgram(DataDirectory& directory,
                                             const Context& context,
                                             const SharedProgram& program);

// Sets the version of the object that `mutation` writes, if it writes one.
void SetVersion(Update::Mutation& mutation, uint64_t version);

// The update that creates a session with all that `image` holds. It notes the
// tensors' sizes there.
absl::StatusOr<Update> SaveImage(DataDirectory& directory,
                                 const Context& context, SessionImage& image);

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_SAVING_H_
