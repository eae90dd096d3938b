#include "server/persistence/string_log.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "core/tensor/strings.h"

namespace tensord::persistence {
namespace {

// An entry's header is the struct's own bytes.
static_assert(sizeof(ElementRun) == kRunHeaderBytes);

// No tensor has so many elements, and two of them can be added.
constexpr int64_t kMaxPosition = int64_t{1} << 61;

absl::Status Damaged(std::string_view how) {
  return Error(Reason::kDataLoss, "its strings ", how);
}

// Some bytes of a string in a log. An empty string has one such part.
struct Part {
  int64_t position = 0;  // In the tensor.
  int64_t offset = 0;    // Of the string's text in the log, so never 0.
  int64_t size = 0;      // Of the whole string.
  int64_t before = 0;    // The bytes in earlier parts.
  std::string_view text;

  bool last() const { return before + std::ssize(text) == size; }
};

using VisitPart = absl::FunctionRef<absl::Status(const Part&)>;

// Finds the strings in a log's bytes, which may be cut anywhere.
class LogParser {
 public:
  // It passes over the positions from `count` on, which have been dropped.
  // The bytes may begin within an entry, of which `rest` is still to come.
  LogParser(int64_t count, VisitPart visit, ElementRun rest = {})
      : count_(count), visit_(visit), rest_(rest) {}

  static absl::Status Parse(ReadLog read, int64_t count, VisitPart visit) {
    LogParser parser(count, visit);
    ABSL_RETURN_IF_ERROR(read([&](int64_t offset, std::string_view bytes) {
      return parser.Feed(offset, bytes);
    }));
    return parser.Finish();
  }

  int64_t offset() const { return offset_; }

  absl::Status Finish() const {
    if (rest_.count == 0 && field_.empty()) return absl::OkStatus();
    return Damaged("are cut short");
  }

  absl::Status Feed(int64_t offset, std::string_view bytes) {
    if (offset > offset_) return Damaged("have a gap");
    bytes.remove_prefix(std::min(offset_ - offset, std::ssize(bytes)));
    while (!bytes.empty()) {
      ABSL_RETURN_IF_ERROR(rest_.count == 0 ? TakeHeader(bytes)
                           : part_          ? TakeText(bytes)
                                            : TakeLength(bytes));
    }
    return absl::OkStatus();
  }

 private:
  std::string_view Take(std::string_view& bytes, int64_t most) {
    const std::string_view taken = bytes.substr(0, most);
    bytes.remove_prefix(taken.size());
    offset_ += std::ssize(taken);
    return taken;
  }

  // Returns whether all of `value` has arrived.
  template <typename Value>
  bool TakeField(std::string_view& bytes, Value& value) {
    field_ += Take(bytes, sizeof(value) - field_.size());
    if (field_.size() < sizeof(value)) return false;
    std::memcpy(&value, field_.data(), sizeof(value));
    field_.clear();
    return true;
  }

  absl::Status TakeHeader(std::string_view& bytes) {
    if (!TakeField(bytes, rest_)) return absl::OkStatus();
    const auto [least, most] = std::minmax(rest_.begin, rest_.count);
    if (least >= 0 && most <= kMaxPosition) return absl::OkStatus();
    return Damaged("have an entry that is out of range");
  }

  absl::Status TakeLength(std::string_view& bytes) {
    uint32_t size = 0;
    if (!TakeField(bytes, size)) return absl::OkStatus();
    part_ = {.position = rest_.begin, .offset = offset_, .size = size};
    return size == 0 ? TakeText(bytes) : absl::OkStatus();
  }

  absl::Status TakeText(std::string_view& bytes) {
    Part& part = *part_;
    part.before = offset_ - part.offset;
    part.text = Take(bytes, part.size - part.before);
    if (part.position < count_) ABSL_RETURN_IF_ERROR(visit_(part));
    if (part.last()) {
      part_.reset();
      rest_ = {rest_.begin + 1, rest_.count - 1};
    }
    return absl::OkStatus();
  }

  const int64_t count_;
  const VisitPart visit_;
  int64_t offset_ = 0;
  std::string field_;  // The start of a header or a length.
  ElementRun rest_;    // Of the entry.
  std::optional<Part> part_;
};

// Between the two readings, an element holds the offset of its string.
void Note(StringElement& element, int64_t offset) {
  element = std::bit_cast<StringElement>(std::array<int64_t, 2>{offset});
}

int64_t Noted(const StringElement& element) {
  return std::bit_cast<std::array<int64_t, 2>>(element)[0];
}

// Puts strings into a tensor. A StringPacker would leave room at the ends of
// its blocks, so a full session might not fit again. These blocks have none.
class TightPacker {
 public:
  TightPacker(const Context& context, const Tensor& strings)
      : context_(context), blocks_(*strings.buffer()->strings()) {}

  // With its last part, or at the next Flush, `element` gets the string.
  absl::Status Add(const Part& part, StringElement& element) {
    const bool alone = part.size > StringPacker::kBlockBytes;
    if (alone && part.before == 0) {
      ABSL_ASSIGN_OR_RETURN(own_block_, blocks_.Allocate(context_, part.size));
    }
    if (alone) {
      std::ranges::copy(part.text, own_block_ + part.before);
    } else {
      waiting_text_ += part.text;
    }
    if (!part.last()) return absl::OkStatus();

    const size_t start = waiting_text_.size() - (alone ? 0 : part.size);
    const std::string_view text(
        alone ? own_block_ : waiting_text_.data() + start, part.size);
    if (!kernels::CheckUtf8(text, part.position).ok()) {
      return Damaged("are not all UTF-8");
    }
    if (alone || text.size() <= StringElement::kInlineBytes) {
      element = StringElement(text);
      waiting_text_.resize(start);
      return absl::OkStatus();
    }
    waiting_.emplace_back(&element, text.size());
    return waiting_text_.size() < StringPacker::kBlockBytes ? absl::OkStatus()
                                                            : Flush();
  }

  absl::Status Flush() {
    if (waiting_.empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(char* next,
                          blocks_.Allocate(context_, waiting_text_.size()));
    std::ranges::copy(waiting_text_, next);
    for (const auto& [element, size] : waiting_) {
      *element = StringElement({std::exchange(next, next + size), size});
    }
    waiting_.clear();
    waiting_text_.clear();
    return absl::OkStatus();
  }

 private:
  const Context& context_;
  StringBlocks& blocks_;
  char* own_block_ = nullptr;
  std::string waiting_text_;
  std::vector<std::pair<StringElement*, size_t>> waiting_;
};

}  // namespace

StringLogWriter::StringLogWriter(Tensor strings, ElementRuns runs)
    : strings_(std::move(strings)), runs_(std::move(runs)) {
  for (const ElementRun& run : runs_) {
    size_ += kRunHeaderBytes + kernels::EncodedBytes(ViewOf(run));
  }
}

Tensor StringLogWriter::ViewOf(ElementRun run) const {
  if (run.count == strings_.count()) return strings_;
  return strings_.View(
      {{run.count}, {1}, strings_.layout().offset + run.begin});
}

void StringLogWriter::Next(absl::Span<char> into) {
  while (!into.empty()) {
    if (header_.empty() && (!encoder_ || encoder_->done())) {
      const ElementRun& run = runs_[next_run_++];
      header_ = {reinterpret_cast<const char*>(&run), sizeof(run)};
      encoder_.emplace(ViewOf(run));
    }
    const size_t copied = header_.copy(into.data(), into.size());
    header_.remove_prefix(copied);
    into.remove_prefix(copied);
    into.remove_prefix(encoder_->Next(into));
  }
}

absl::StatusOr<Tensor> ReadStringLog(const Context& context, ShapeView shape,
                                     ReadLog read) {
  ABSL_ASSIGN_OR_RETURN(Tensor strings, EmptyStrings(context, shape));
  const absl::Span<StringElement> elements(
      strings.mutable_data<StringElement>(), strings.count());
  ABSL_RETURN_IF_ERROR(
      LogParser::Parse(read, strings.count(), [&](const Part& part) {
        Note(elements[part.position], part.offset);
        return absl::OkStatus();
      }));
  if (!std::ranges::all_of(elements, Noted))
    return Damaged("are not all there");

  TightPacker packer(context, strings);
  ABSL_RETURN_IF_ERROR(
      LogParser::Parse(read, strings.count(), [&](const Part& part) {
        StringElement& element = elements[part.position];
        return Noted(element) == part.offset ? packer.Add(part, element)
                                             : absl::OkStatus();
      }));
  ABSL_RETURN_IF_ERROR(packer.Flush());
  return strings;
}

struct StringPayloadReader::State {
  absl::Status operator()(const Part& part) const {
    const int64_t end = part.offset + part.size;
    if (end > bytes || (part.position + 1 == strings.count() && end < bytes)) {
      return Damaged("do not add up to their size");
    }
    return packer.Add(part,
                      strings.mutable_data<StringElement>()[part.position]);
  }

  const Context context;
  const Tensor strings;
  const int64_t bytes;
  mutable TightPacker packer{context, strings};
  LogParser parser{strings.count(), *this, {0, strings.count()}};
};

StringPayloadReader::StringPayloadReader(const Context& context, Tensor strings,
                                         int64_t bytes)
    : state_(new State{context, std::move(strings), bytes}) {}

StringPayloadReader::~StringPayloadReader() = default;

absl::Status StringPayloadReader::Feed(std::string_view bytes) {
  if (state_->strings.count() == 0) return Damaged("are too many");
  return state_->parser.Feed(state_->parser.offset(), bytes);
}

absl::StatusOr<Tensor> StringPayloadReader::Finish() {
  ABSL_RETURN_IF_ERROR(state_->parser.Finish());
  ABSL_RETURN_IF_ERROR(state_->packer.Flush());
  return state_->strings;
}

}  // namespace tensord::persistence
