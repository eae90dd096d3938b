// A note, outside the catalogue, of how many commits the catalogue has had.
//
// SQLite takes a damaged or missing log for one that a crash cut short, and
// quietly goes back in time. The note tells the two apart. It is written after
// each commit's sync and is never synced itself, so it can lag but never lead.

#ifndef TENSORD_SERVER_PERSISTENCE_COMMIT_COUNT_H_
#define TENSORD_SERVER_PERSISTENCE_COMMIT_COUNT_H_

#include <cstdint>

#include "server/persistence/file_system.h"

namespace tensord::persistence {

inline constexpr const char* kCommitCountPath = "COMMITS";

// 0 if the file is empty or torn.
absl::StatusOr<int64_t> ReadCommitCount(File& file);

absl::Status WriteCommitCount(File& file, int64_t count);

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_COMMIT_COUNT_H_
