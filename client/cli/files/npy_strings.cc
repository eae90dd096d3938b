#include "client/cli/files/npy_strings.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/terminal/text.h"
#include "tensord/client/tensor.h"
#include "unicode/unistr.h"
#include "unicode/utf.h"

namespace tensord::cli {
namespace {

absl::Status ForEachString(const Producer& strings, Sink visit) {
  std::string unread;
  return strings([&](std::string_view piece) -> absl::Status {
    std::string_view rest = unread += piece;
    while (const auto text = client::ConsumeString(rest))
      ABSL_RETURN_IF_ERROR(visit(*text));
    unread.erase(0, unread.size() - rest.size());
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<int64_t> WidthOf(const Producer& strings) {
  int64_t width = 1;
  ABSL_RETURN_IF_ERROR(ForEachString(strings, [&](std::string_view text) {
    width = std::max(width, CharacterCount(text));
    if (!text.ends_with('\0')) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("NumPy would drop the NUL at the end of ", Quote(text),
                     "; .json keeps it"));
  }));
  return width;
}

absl::Status PadStrings(const Producer& strings, int64_t width, Sink sink) {
  std::vector<UChar32> piece;
  ABSL_RETURN_IF_ERROR(
      ForEachString(strings, [&](std::string_view text) -> absl::Status {
        if (client::BytesOf(piece).size() >= kPieceBytes) {
          ABSL_RETURN_IF_ERROR(sink(client::BytesOf(piece)));
          piece.clear();
        }
        piece.resize(piece.size() + width);
        UErrorCode error = U_ZERO_ERROR;
        icu::UnicodeString::fromUTF8(text).toUTF32(&piece[piece.size() - width],
                                                   width, error);
        return U_SUCCESS(error) ? absl::OkStatus()
                                : absl::DataLossError("a string has changed");
      }));
  return sink(client::BytesOf(piece));
}

absl::Status UnpadStrings(const Producer& padded, int64_t width, Sink sink) {
  const size_t size = width * sizeof(UChar32);
  const auto is_valid = [](uint32_t c) {
    return c <= 0x10FFFF && !U_IS_SURROGATE(c);
  };
  std::vector<UChar32> characters;
  std::string text, strings;
  return padded([&](std::string_view piece) {
    strings.clear();
    for (; !piece.empty(); piece.remove_prefix(size)) {
      characters.resize(width);
      std::memcpy(characters.data(), piece.data(), size);
      while (!characters.empty() && characters.back() == 0)
        characters.pop_back();
      if (!std::ranges::all_of(characters, is_valid)) {
        return absl::InvalidArgumentError(
            "a string in it is not valid text: it has a lone surrogate, or a "
            "number that is no character");
      }
      text.clear();
      icu::UnicodeString::fromUTF32(characters.data(), characters.size())
          .toUTF8String(text);
      client::AppendString(text, strings);
    }
    return sink(strings);
  });
}

}  // namespace tensord::cli
