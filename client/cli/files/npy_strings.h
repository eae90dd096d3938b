// NumPy's dtype "U": each string is UTF-32, filled up with zeros to one width.

#ifndef TENSORD_CLIENT_CLI_FILES_NPY_STRINGS_H_
#define TENSORD_CLIENT_CLI_FILES_NPY_STRINGS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "client/cli/files/file.h"

namespace tensord::cli {

// A width is a number of characters. `strings` writes them as they go on the
// wire, in pieces that are cut anywhere.

// The least width that holds them. Fails for one that ends in NUL.
absl::StatusOr<int64_t> WidthOf(const Producer& strings);
absl::Status PadStrings(const Producer& strings, int64_t width, Sink sink);
// The inverse. `padded` writes whole elements, little-endian.
absl::Status UnpadStrings(const Producer& padded, int64_t width, Sink sink);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_NPY_STRINGS_H_
