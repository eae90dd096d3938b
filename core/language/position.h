// Errors that point into a text.

#ifndef TENSORD_CORE_LANGUAGE_POSITION_H_
#define TENSORD_CORE_LANGUAGE_POSITION_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "core/runtime/error.h"  // IWYU pragma: export

namespace tensord::language {

// Bytes of the text.
struct Extent {
  int begin = 0;
  int end = 0;
};

// Both count from 1, and the column counts characters.
struct Position {
  int line;
  int column;
};
Position PositionAt(std::string_view text, int offset);

// Inside this library an error carries an offset in the text.
absl::Status WithOffset(absl::Status status, int offset);

template <typename... Parts>
absl::Status ErrorAt(int offset, const Parts&... parts) {
  return WithOffset(Error(Reason::kInvalidArgument, parts...), offset);
}

// Turns an error's offset, if it has one, into "line 2, column 5: " in front of
// the message, and the details "line" and "column".
absl::Status WithPosition(absl::Status status, std::string_view text);

// "1 item", "2 items".
std::string Counted(int64_t count, std::string_view noun);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_POSITION_H_
