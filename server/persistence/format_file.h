// The file that marks a data directory, gives its format, and is its lock.

#ifndef TENSORD_SERVER_PERSISTENCE_FORMAT_FILE_H_
#define TENSORD_SERVER_PERSISTENCE_FORMAT_FILE_H_

#include <memory>

#include "server/persistence/file_system.h"

namespace tensord::persistence {

// Keeps other servers out for as long as the result lives, and marks the
// directory if it is new. Fails with FORMAT_TOO_NEW before it changes anything.
absl::StatusOr<std::unique_ptr<File>> ClaimDirectory(FileSystem& files);

// Has that file give `format`, durably. After a crash in the middle, it gives
// this format or the one before.
absl::Status MarkFormat(File& file, int format);

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_FORMAT_FILE_H_
