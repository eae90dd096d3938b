// An amount of memory as a flag gives it.

#ifndef TENSORD_SERVER_HOST_BYTE_SIZE_H_
#define TENSORD_SERVER_HOST_BYTE_SIZE_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace tensord::host {

struct ByteSize {
  int64_t bytes = 0;
};

// Reads a number with an optional unit: "1048576", "1.5GiB", "500MB", or "4Gi"
// and "4G" as Kubernetes writes them.
bool AbslParseFlag(std::string_view text, ByteSize* size, std::string* error);

// In the largest binary unit that leaves a whole number.
std::string AbslUnparseFlag(ByteSize size);

}  // namespace tensord::host

#endif  // TENSORD_SERVER_HOST_BYTE_SIZE_H_
