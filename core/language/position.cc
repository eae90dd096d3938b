#include "core/language/position.h"

#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"

namespace tensord::language {
namespace {

constexpr std::string_view kOffsetKey = "tensord/offset";

}  // namespace

Position PositionAt(std::string_view text, int offset) {
  Position position = {1, 1};
  for (const char byte : text.substr(0, offset)) {
    if (byte == '\n') {
      position = {position.line + 1, 1};
    } else if ((byte & 0xC0) != 0x80) {  // It begins a character.
      ++position.column;
    }
  }
  return position;
}

absl::Status WithOffset(absl::Status status, int offset) {
  status.SetPayload(kOffsetKey, absl::Cord(absl::AlphaNum(offset).Piece()));
  return status;
}

absl::Status WithPosition(absl::Status status, std::string_view text) {
  const auto payload = status.GetPayload(kOffsetKey);
  int offset = 0;
  if (!payload || !absl::SimpleAtoi(std::string(*payload), &offset)) {
    return status;
  }
  status.ErasePayload(kOffsetKey);
  const auto [line, column] = PositionAt(text, offset);
  status = WithDetail(std::move(status), "line", absl::StrCat(line));
  return WithPrefix(WithDetail(status, "column", absl::StrCat(column)),
                    absl::StrCat("line ", line, ", column ", column, ": "));
}

std::string Counted(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace tensord::language
