// What holds for the tables in an image that was read from a file.

#ifndef TENSORD_SERVER_PERSISTENCE_SAVED_TABLES_H_
#define TENSORD_SERVER_PERSISTENCE_SAVED_TABLES_H_

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "server/persistence/session_image.h"

namespace tensord::persistence {

// A tensor whose name or type does not fit its place in a table.
struct Misfit {
  size_t index = 0;  // Among the image's tensors.
  absl::Status why;
};

// It reads no elements, and compares no length with that of a lost tensor.
std::vector<Misfit> FindMisfits(const SessionImage& image);

// Fails with BREAKS_TABLE if there is a misfit, or a table has a key twice.
absl::Status CheckTables(Context context, const SessionImage& image);

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_SAVED_TABLES_H_
