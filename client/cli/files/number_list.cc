#include "client/cli/files/number_list.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/charset.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

constexpr size_t kMostAxes = 31;  // The rows take one.
constexpr absl::CharSet kOpening("[{"), kClosing("]}");
constexpr absl::CharSet kBeforeItem =
    kOpening | absl::CharSet::AsciiWhitespace();
constexpr absl::CharSet kAfterItem =
    kBeforeItem | kClosing | absl::CharSet(",");

std::string_view TakeItem(std::string_view& text) {
  size_t size = 0;
  while (size < text.size() && !kAfterItem.contains(text[size])) ++size;
  return std::exchange(text, text.substr(size)).substr(0, size);
}

class ListParser {
 public:
  ListParser(std::string_view text,
             absl::FunctionRef<absl::Status(std::string_view)> on_item)
      : text_(text), rest_(text), on_item_(on_item) {}

  absl::StatusOr<std::vector<int64_t>> Run() {
    if (!FirstItem(text_)) return Malformed();
    ABSL_RETURN_IF_ERROR(List(0));
    if (!rest_.empty()) return Malformed();
    return shape_;
  }

 private:
  bool SkipSpaces() {
    const size_t before = rest_.size();
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return rest_.size() < before;
  }

  bool Consume(const absl::CharSet& set) {
    if (rest_.empty() || !set.contains(rest_[0])) return false;
    rest_.remove_prefix(1);
    return true;
  }

  absl::Status List(size_t axis) {
    if (axis == kMostAxes || !Consume(kOpening)) return Malformed();
    if (axis == shape_.size()) shape_.push_back(-1);
    int64_t count = 0;
    for (SkipSpaces(); !Consume(kClosing); ++count) {
      if (count > 0) ABSL_RETURN_IF_ERROR(Separator());
      ABSL_RETURN_IF_ERROR(Item(axis));
      spaced_ = SkipSpaces();
    }
    if (count == 0) rank_known_ = true;
    const int64_t before = std::exchange(shape_[axis], count);
    return before < 0 || before == count ? absl::OkStatus() : Malformed();
  }

  // One list has either commas or spaces, since "[0,5 1,5]" is not four items.
  absl::Status Separator() {
    const bool comma = absl::ConsumePrefix(&rest_, ",");
    SkipSpaces();
    if (!commas_) commas_ = comma;
    return comma == commas_ && (comma || spaced_) ? absl::OkStatus()
                                                  : Malformed();
  }

  absl::Status Item(size_t axis) {
    if (axis + 1 < shape_.size() ||
        (!rank_known_ && !rest_.empty() && kOpening.contains(rest_[0]))) {
      return List(axis + 1);
    }
    rank_known_ = true;
    const std::string_view item = TakeItem(rest_);
    return item.empty() ? Malformed() : on_item_(item);
  }

  absl::Status Malformed() const {
    return absl::InvalidArgumentError(
        absl::StrCat(Quote(text_), " is not a regular list of numbers"));
  }

  const std::string_view text_;
  std::string_view rest_;
  const absl::FunctionRef<absl::Status(std::string_view)> on_item_;
  std::vector<int64_t> shape_;  // -1 until a list has ended on that axis.
  bool rank_known_ = false;
  std::optional<bool> commas_;
  bool spaced_ = false;  // Whether spaces followed the last item.
};

}  // namespace

std::optional<std::string_view> FirstItem(std::string_view text) {
  if (text.empty() || !kOpening.contains(text.front()) ||
      !kClosing.contains(text.back())) {
    return std::nullopt;
  }
  while (kBeforeItem.contains(text[0])) text.remove_prefix(1);
  return TakeItem(text);
}

absl::StatusOr<std::vector<int64_t>> ParseList(
    std::string_view text,
    absl::FunctionRef<absl::Status(std::string_view)> on_item) {
  return ListParser(text, on_item).Run();
}

}  // namespace tensord::cli
