// Reads nested JSON lists in two passes: one for the shape and the dtype, and
// one that streams the elements. A document tree would take many times the
// file's size.

#include "nlohmann/json.hpp"

#include <algorithm>
#include <istream>
#include <streambuf>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/files/reader.h"
#include "client/cli/terminal/text.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

constexpr int kMaxRank = 32;

enum class Items { kNumbers, kStrings };

// The file. Among numbers, it has quotes round the words that Python writes
// although JSON has none such.
class Text : public std::streambuf {
 public:
  Text(InputFile& file, Items items)
      : file_(file), items_(items), rest_(file.contents()) {}

  // Of the last token. The parser may have read one character more.
  int64_t line() const {
    return line_ + std::count(eback(), gptr() - (gptr() > eback()), '\n');
  }

 private:
  int_type underflow() override {
    if (rest_.empty()) return traits_type::eof();
    file_.DoneBefore(rest_);
    line_ += std::ranges::count(piece_, '\n');
    const std::string_view next = rest_.substr(0, rest_.find(',', kPieceBytes));
    rest_.remove_prefix(next.size());
    piece_ = items_ == Items::kStrings
                 ? std::string(next)
                 : absl::StrReplaceAll(next, {{"NaN", R"("nan")"},
                                              {R"("NaN")", R"("nan")"},
                                              {"Infinity", R"("inf")"},
                                              {R"("Infinity")", R"("inf")"},
                                              {"-Infinity", R"("-inf")"},
                                              {R"("-Infinity")", R"("-inf")"}});
    setg(piece_.data(), piece_.data(), piece_.data() + piece_.size());
    return traits_type::to_int_type(piece_[0]);
  }

  InputFile& file_;
  Items items_;
  std::string_view rest_;
  std::string piece_;
  int64_t line_ = 1;
};

// One pass, which checks that the lists are regular, and hands on each string,
// or each number in plain spelling. The methods in lower case are the parser's
// events.
class Pass {
 public:
  Pass(InputFile& file, Items items, Sink on_item)
      : text_(file, items), items_(items), on_item_(on_item) {}

  absl::Status Run() {
    std::istream stream(&text_);
    nlohmann::json::sax_parse(stream, this);
    return status_;
  }

  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t nulls() const { return nulls_; }

  bool null() { return ++nulls_, Number("nan"); }
  bool boolean(bool value) { return Number(value ? "true" : "false"); }
  bool number_integer(int64_t n) { return Number(absl::AlphaNum(n).Piece()); }
  bool number_unsigned(uint64_t n) { return Number(absl::AlphaNum(n).Piece()); }
  bool number_float(double, std::string_view text) { return Number(text); }
  // Writers put in strings what JSON has no number for, and large integers.
  bool string(std::string_view text) {
    if (counts_.size() < shape_.size())
      return Fail("expected a list, as before");
    rank_known_ = true;
    const absl::Status status = on_item_(text);
    return status.ok() ? EndItem() : Fail(status.message());
  }

  bool start_array(size_t) {
    if (counts_.size() == shape_.size()) {
      if (rank_known_)
        return Fail(items_ == Items::kStrings ? "expected a string, as before"
                                              : "expected a number, as before");
      if (shape_.size() == kMaxRank)
        return Fail(absl::StrCat("a tensor has at most ", kMaxRank, " axes"));
      shape_.push_back(-1);
    }
    counts_.push_back(0);
    return true;
  }

  bool end_array() {
    const int64_t count = counts_.back();
    counts_.pop_back();
    rank_known_ = true;
    const int64_t before = std::exchange(shape_[counts_.size()], count);
    if (before < 0 || before == count) return EndItem();
    return Fail(absl::StrCat("this list has ", Count(count, "item"),
                             ", but those before it have ", before));
  }

  bool start_object(size_t) {
    return Fail(
        "this is an object, and a tensor is nested lists of numbers or of "
        "strings");
  }
  bool key(std::string_view) { return false; }
  bool end_object() { return false; }
  bool binary(nlohmann::json::binary_t&) { return false; }

  bool parse_error(size_t, std::string_view, const std::exception& error) {
    // What comes before the first ": " or "] " says only where it was thrown.
    const std::string_view what = error.what();
    const size_t cause = std::min(what.find(": "), what.find("] number"));
    return Fail(Prefix(what.substr(std::min(cause, what.size() - 2) + 2), 200));
  }

 private:
  bool Number(std::string_view text) {
    return items_ == Items::kNumbers ? string(text) : Fail("expected a string");
  }

  bool EndItem() {
    if (!counts_.empty()) ++counts_.back();
    return true;
  }

  bool Fail(std::string_view message) {
    std::string place = absl::StrCat("line ", text_.line());
    if (!counts_.empty()) place += ", item ";
    for (const int64_t index : counts_)
      absl::StrAppend(&place, "[", index, "]");
    status_ = absl::InvalidArgumentError(absl::StrCat(place, ": ", message));
    return false;
  }

  Text text_;
  Items items_;
  Sink on_item_;
  std::vector<int64_t> shape_;   // -1 until a list has ended on that axis.
  std::vector<int64_t> counts_;  // The items so far in each open list.
  bool rank_known_ = false;
  int64_t nulls_ = 0;
  absl::Status status_;
};

absl::Status WriteElements(InputFile& file, const ReadOptions& options,
                           v1::Dtype dtype, Sink sink) {
  ElementWriter writer(dtype, options.dtype.has_value());
  const int size = client::ElementSize(dtype);
  std::string piece(kPieceBytes, '\0');
  size_t used = 0;
  const auto convert = [&](std::string_view text) -> absl::Status {
    if (used == piece.size()) {
      ABSL_RETURN_IF_ERROR(sink(piece));
      used = 0;
    }
    return writer.Parse(text, &piece[std::exchange(used, used + size)]);
  };
  ABSL_RETURN_IF_ERROR(Pass(file, Items::kNumbers, convert).Run());
  NoteRoundedIntegers(options, writer.rounded_integers(), dtype);
  return sink(std::string_view(piece).substr(0, used));
}

absl::Status WriteStrings(InputFile& file, Sink sink) {
  std::string piece;
  const auto add = [&](std::string_view text) {
    client::AppendString(text, piece);
    return piece.size() < kPieceBytes ? absl::OkStatus()
                                      : sink(std::exchange(piece, {}));
  };
  ABSL_RETURN_IF_ERROR(Pass(file, Items::kStrings, add).Run());
  return sink(piece);
}

// Whether the first item is a string that is no number.
bool BeginsWithText(InputFile& file) {
  bool is_text = false;
  const auto look = [&](std::string_view text) {
    is_text = !KindOf(text);
    return absl::CancelledError();
  };
  Pass(file, Items::kStrings, look).Run().IgnoreError();
  return is_text;
}

absl::StatusOr<TensorSource> ReadJsonStrings(InputFile& file) {
  const auto accept = [](std::string_view) { return absl::OkStatus(); };
  Pass survey(file, Items::kStrings, accept);
  ABSL_RETURN_IF_ERROR(survey.Run());
  return TensorSource{v1::DTYPE_STRING, survey.shape(),
                      std::bind_front(WriteStrings, std::ref(file))};
}

}  // namespace

absl::StatusOr<TensorSource> ReadJson(InputFile& file,
                                      const ReadOptions& options) {
  if (options.dtype ? options.dtype == v1::DTYPE_STRING : BeginsWithText(file))
    return ReadJsonStrings(file);
  DtypeGuess guess;
  const auto add = [&](std::string_view text) {
    const std::optional<NumberKind> kind = KindOf(text);
    if (!kind)
      return absl::InvalidArgumentError(
          Quote(text) + " is not a number; --dtype=string reads text");
    guess.Add(*kind, text);
    return absl::OkStatus();
  };
  Pass survey(file, Items::kNumbers, add);
  ABSL_RETURN_IF_ERROR(survey.Run());
  if (survey.nulls() > 0)
    options.note(
        absl::StrCat("read ", Count(survey.nulls(), "null"), " as NaN"));
  const v1::Dtype dtype = options.dtype.value_or(guess.dtype());
  return TensorSource{dtype, survey.shape(),
                      std::bind_front(WriteElements, std::ref(file),
                                      std::cref(options), dtype)};
}

}  // namespace tensord::cli
