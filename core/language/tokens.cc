#include "core/language/tokens.h"

#include <charconv>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "utf8_validity.h"

namespace tensord::language {
namespace {

// Longest first.
constexpr std::string_view kSymbols[] = {
    "**=", "//=", "<<=", ">>=", "...", "**", "//", "<<", ">>", "<=", ">=",
    "==",  "!=",  "+=",  "-=",  "*=",  "/=", "%=", "@=", "&=", "|=", "^=",
    "+",   "-",   "*",   "/",   "%",   "@",  "&",  "|",  "^",  "~",  "<",
    ">",   "=",   "(",   ")",   "[",   "]",  ",",  ":",  "."};

// Text that is pasted brings these, and a name would take them in unseen: the
// no-break space, typographic spaces, quotes and dashes, the ideographic space
// and the byte-order mark. Each is the beginning of their UTF-8.
constexpr std::string_view kStrays[] = {"\xC2\xA0", "\xE2\x80", "\xE3\x80\x80",
                                        "\xEF\xBB\xBF"};

bool IsNameCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || !absl::ascii_isascii(c);
}

// Python's escapes as C's. There "\xe9" and "\351" are bytes, not code points,
// and the first takes any number of digits.
std::string WithCEscapes(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    size_t taken = text[0] == '\\' ? 2 : 1;
    const std::string_view octal = text.substr(1, 3);
    uint32_t code = 0;
    const char* const end =
        std::from_chars(octal.begin(), octal.end(), code, 8).ptr;
    if (text.starts_with("\\x")) {
      result += "\\u00";
    } else if (taken == 2 && end != octal.begin()) {
      absl::StrAppendFormat(&result, "\\u%04x", code);
      taken = end - text.begin();
    } else if (!text.starts_with("\\\n")) {
      result += text.substr(0, taken);
    }
    text.remove_prefix(taken);
  }
  return result;
}

class Tokenizer {
 public:
  explicit Tokenizer(std::string_view source) : source_(source) {}

  absl::StatusOr<std::vector<Token>> Run() {
    std::vector<Token> tokens;
    while (at_ < source_.size()) {
      const char c = Peek();
      if (c == '#') {
        at_ = std::min(source_.find('\n', at_), source_.size());
      } else if (c == '\\' && Peek(1) == '\n') {
        at_ += 2;
      } else if (absl::ascii_isspace(c) && (c != '\n' || brackets_ > 0)) {
        ++at_;
      } else {
        const int begin = at_;
        ABSL_ASSIGN_OR_RETURN(Token token, Next());
        token.extent = {begin, at_};
        tokens.push_back(std::move(token));
      }
    }
    tokens.push_back({Token::kEnd, "", {at_, at_}});
    return tokens;
  }

 private:
  char Peek(int ahead = 0) const {
    return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0';
  }

  absl::StatusOr<Token> Next() {
    const char c = Peek();
    if (c == '\n' || c == ';')
      return Token{Token::kEndOfStatement, {source_[at_++]}};
    if (absl::ascii_isdigit(c) || (c == '.' && absl::ascii_isdigit(Peek(1))))
      return Number();
    if (c == '"' || c == '\'') return String();
    if (IsNameCharacter(c)) return Name();
    for (const std::string_view symbol : kSymbols) {
      if (!source_.substr(at_).starts_with(symbol)) continue;
      at_ += symbol.size();
      if (c == '(' || c == '[') ++brackets_;
      if (c == ')' || c == ']') --brackets_;
      return Token{Token::kSymbol, std::string(symbol)};
    }
    return ErrorAt(at_, "unexpected ", Quote({&c, 1}));
  }

  absl::StatusOr<Token> Name() {
    Token name = {Token::kName};
    while (IsNameCharacter(Peek())) {
      for (const std::string_view stray : kStrays) {
        if (!source_.substr(at_).starts_with(stray)) continue;
        return ErrorAt(at_,
                       "unexpected space or punctuation that is not ASCII");
      }
      name.text += source_[at_++];
    }
    return name;
  }

  // Whether the text is a number is for its reader to say.
  absl::StatusOr<Token> Number() {
    const int begin = at_;
    const char letter = Peek() == '0' ? absl::ascii_tolower(Peek(1)) : '\0';
    const int base = letter == 'x'   ? 16
                     : letter == 'o' ? 8
                     : letter == 'b' ? 2
                                     : 10;
    std::string text;
    for (; IsNameCharacter(Peek()) || Peek() == '.' ||
           (base == 10 && text.ends_with('e') &&
            (Peek() == '+' || Peek() == '-'));
         ++at_) {
      if (Peek() != '_') text += absl::ascii_tolower(Peek());
    }
    if (base == 10) return Token{Token::kNumber, text};
    uint64_t value = 0;
    const char* const end = text.data() + text.size();
    const auto result = std::from_chars(text.data() + 2, end, value, base);
    if (result.ec != std::errc() || result.ptr != end) {
      return ErrorAt(begin, Quote(text), " is not a 64-bit integer");
    }
    return Token{Token::kNumber, absl::StrCat(value)};
  }

  absl::StatusOr<Token> String() {
    const int begin = at_;
    for (++at_; Peek() != source_[begin]; at_ += Peek() == '\\' ? 2 : 1) {
      if (at_ >= source_.size() || Peek() == '\n')
        return ErrorAt(begin, "this string has no end");
    }
    Token string = {Token::kString};
    if (!absl::CUnescape(
            WithCEscapes(source_.substr(begin + 1, at_ - begin - 1)),
            &string.text) ||
        !utf8_range::IsStructurallyValid(string.text)) {
      return ErrorAt(begin,
                     "this string has an unknown escape, or is not UTF-8");
    }
    ++at_;
    return string;
  }

  const std::string_view source_;
  int at_ = 0;
  int brackets_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Token>> Tokenize(std::string_view text) {
  return Tokenizer(text).Run();
}

}  // namespace tensord::language
