// What a message would cost to parse. Two bytes on the wire can become an
// object of a hundred, so the wire's size says little about that.

#ifndef TENSORD_SERVER_PERSISTENCE_PARSED_SIZE_H_
#define TENSORD_SERVER_PERSISTENCE_PARSED_SIZE_H_

#include <cstdint>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/zero_copy_stream.h"

namespace tensord::persistence {

// The most that EstimateParsedBytes counts for one byte of input.
inline constexpr int64_t kMaxParsedBytesPerByte = 64;

// About how much memory `input` takes once it is parsed as `type`. It allocates
// nothing, and stops where the input is malformed, as the parser will.
int64_t EstimateParsedBytes(google::protobuf::io::ZeroCopyInputStream& input,
                            const google::protobuf::Descriptor& type);

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_PARSED_SIZE_H_
