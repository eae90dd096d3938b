// Reads nested JSON lists in two passes: one for the shape and the dtype, and
// one that streams the elements. A document tree would take many times the
// file's size, and would round integers.

#include <algorithm>
#include <array>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files/reader.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

constexpr int kMaxRank = 32;

class Scanner {
 public:
  explicit Scanner(InputFile& file) : file_(&file), rest_(file.contents()) {}

  // The next bracket, comma or word; empty at the end.
  std::string_view Next() {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    file_->DoneBefore(rest_);
    size_t size = 0;
    while (size < rest_.size() && !IsPunctuation(rest_[size]) &&
           !absl::ascii_isspace(rest_[size])) {
      ++size;
    }
    token_ = rest_.substr(0, std::max<size_t>(size, 1));
    rest_.remove_prefix(token_.size());
    return token_;
  }

  static bool IsPunctuation(char c) { return c == '[' || c == ']' || c == ','; }

  // An error at the token that Next gave last.
  absl::Status Error(std::string_view message) const {
    const std::string_view all = file_->contents();
    const std::string_view before = all.substr(0, token_.data() - all.data());
    return absl::InvalidArgumentError(
        absl::StrCat("line ", 1 + std::ranges::count(before, '\n'), ", column ",
                     1 + CharacterCount(before.substr(before.rfind('\n') + 1)),
                     ": ", message));
  }

  absl::Status Expected(std::string_view what) const {
    return Error(absl::StrCat("expected ", what, ", found ",
                              token_.empty() ? "the end" : Quote(token_)));
  }

 private:
  InputFile* file_;
  std::string_view rest_;
  std::string_view token_;
};

// Writers put in strings what JSON has no number for, and large integers.
std::string_view PlainSpelling(std::string_view word) {
  if (word == "null") return "nan";
  if (word.size() > 2 && word.front() == '"' && word.back() == '"') {
    return word.substr(1, word.size() - 2);
  }
  return word;
}

// The first pass.
class Survey {
 public:
  explicit Survey(InputFile& file) : scanner_(file) { extents_.fill(-1); }

  absl::Status Run() {
    ABSL_RETURN_IF_ERROR(Value(scanner_.Next(), 0));
    return scanner_.Next().empty() ? absl::OkStatus()
                                   : scanner_.Expected("the end");
  }

  std::vector<int64_t> shape() const {
    return {extents_.begin(), extents_.begin() + *rank_};
  }
  v1::Dtype dtype() const { return guess_.dtype(); }
  int64_t nulls() const { return nulls_; }

 private:
  absl::Status Value(std::string_view token, int depth) {
    if (token == "[") return List(depth);
    if (token.starts_with('{')) {
      return scanner_.Error(
          "this is an object, and a tensor is nested lists of numbers");
    }
    const std::string_view text = PlainSpelling(token);
    const std::optional<NumberKind> kind = KindOf(text);
    if (!kind) return scanner_.Expected("a number or a list");
    if (rank_.value_or(depth) != depth)
      return scanner_.Expected("a list, as before");
    rank_ = depth;
    guess_.Add(*kind, text);
    if (token == "null") ++nulls_;
    return absl::OkStatus();
  }

  absl::Status List(int depth) {
    if (rank_ == depth) return scanner_.Expected("a number, as before");
    if (depth == kMaxRank) {
      return scanner_.Error(
          absl::StrCat("a tensor has at most ", kMaxRank, " axes"));
    }
    int64_t count = 0;
    for (std::string_view token = scanner_.Next(); token != "]"; ++count) {
      if (count > 0) {
        if (token != ",") return scanner_.Expected("',' or ']'");
        token = scanner_.Next();
      }
      ABSL_RETURN_IF_ERROR(Value(token, depth + 1));
      token = scanner_.Next();
    }
    if (!rank_) rank_ = depth + 1;
    if (extents_[depth] >= 0 && extents_[depth] != count) {
      return scanner_.Error(absl::StrCat("this list has ", Count(count, "item"),
                                         ", but those before it have ",
                                         extents_[depth]));
    }
    extents_[depth] = count;
    return absl::OkStatus();
  }

  Scanner scanner_;
  std::optional<int> rank_;
  std::array<int64_t, kMaxRank> extents_;  // -1 until a list has ended there.
  DtypeGuess guess_;
  int64_t nulls_ = 0;
};

}  // namespace

absl::StatusOr<TensorSource> ReadJson(InputFile& file,
                                      const ReadOptions& options) {
  Survey survey(file);
  ABSL_RETURN_IF_ERROR(survey.Run());
  if (survey.nulls() > 0) {
    options.note(
        absl::StrCat("read ", Count(survey.nulls(), "null"), " as NaN"));
  }
  return ElementByElement(
      survey.dtype(), survey.shape(), options,
      [scanner = Scanner(file)](ElementWriter& writer, char* element) mutable {
        std::string_view token = scanner.Next();
        while (!token.empty() && Scanner::IsPunctuation(token[0]))
          token = scanner.Next();
        if (token.empty())
          return scanner.Error("the file changed while it was read");
        const absl::Status status = writer.Parse(PlainSpelling(token), element);
        return status.ok() ? status : scanner.Error(status.message());
      });
}

}  // namespace tensord::cli
