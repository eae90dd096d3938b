// The transaction that gives a session the tensors and programs of an image,
// and deletes its others. The session keeps its own request ids, so that a
// retry from before is still recognised.

#ifndef TENSORD_SERVER_SESSIONS_REPLACEMENT_H_
#define TENSORD_SERVER_SESSIONS_REPLACEMENT_H_

#include "server/persistence/session_image.h"
#include "server/sessions/transaction.h"

namespace tensord::sessions {

// `image` must outlive the transaction.
Intent ReplacementBy(const persistence::SessionImage& image);

// `image` is charged to the session's memory. It keeps only its names.
absl::Status StageReplacement(persistence::SessionImage& image,
                              Transaction& transaction);

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_REPLACEMENT_H_
