// From a data directory back to a session's tensors and programs.

#ifndef TENSORD_SERVER_PERSISTENCE_LOADING_H_
#define TENSORD_SERVER_PERSISTENCE_LOADING_H_

#include "core/runtime/context.h"
#include "server/persistence/data_directory.h"
#include "server/persistence/session_image.h"

namespace tensord::persistence {

// Adds the tensors, programs and request ids of `session` to
// `image`, whose memory is the context's budget. What cannot be read is logged
// and added as lost. Fails with MEMORY_LIMIT if they do not fit.
absl::Status LoadContents(DataDirectory& directory, const Context& context,
                          const SavedSession& session, SessionImage& image);

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_LOADING_H_
