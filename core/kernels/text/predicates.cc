#include "core/kernels/text/predicates.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "core/kernels/text/meter.h"
#include "core/kernels/text/tiles.h"

namespace tensord::kernels {
namespace {

// An element is as long as four floats.
constexpr int64_t kCostOfAString = 4;

// Each loop tests pairs of a tile, unless the meter stops it.
using Loop = void (*)(StringTile a, StringTile b, absl::Span<bool> out,
                      TextMeter& meter);

template <bool kEqual>
void EqualLoop(StringTile a, StringTile b, absl::Span<bool> out,
               TextMeter& meter) {
  if (a.uniform()) std::swap(a, b);
  if (!a.uniform() && b.uniform() && b[0].is_inline()) {
    const uint64_t head = b[0].head();
    const uint64_t tail = b[0].tail();
    for (size_t i = 0; i < out.size(); ++i) {
      const StringElement& x = a.first[i];
      out[i] = (((x.head() ^ head) | (x.tail() ^ tail)) == 0) == kEqual;
    }
    return;
  }
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const bool alike = a[i].head() == b[i].head();
    if (alike && !meter.Allows(a[i].size())) return;
    out[i] = (alike && a[i] == b[i]) == kEqual;
  }
}

template <bool kSwapped, bool kLess>
void LessLoop(StringTile a, StringTile b, absl::Span<bool> out,
              TextMeter& meter) {
  if (kSwapped) std::swap(a, b);
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    if (!meter.Allows(std::min(a[i].size(), b[i].size()))) return;
    out[i] = (a[i] < b[i]) == kLess;
  }
}

// Ones in the first `count` of eight bytes.
uint64_t FirstBytes(int64_t count) {
  return count >= 8 ? ~uint64_t{0} : (uint64_t{1} << 8 * count) - 1;
}

// For a part that is inline: two masked comparisons for each string.
void StartsWithShort(StringTile a, const StringElement part,
                     absl::Span<bool> out) {
  constexpr int64_t kPrefix = StringElement::kPrefixBytes;
  const int64_t size = part.size();
  const auto prefix_mask = static_cast<uint32_t>(FirstBytes(size));
  const uint64_t tail_mask = FirstBytes(std::max<int64_t>(size - kPrefix, 0));
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const StringElement& x = a[i];
    const uint64_t differs = ((x.prefix() ^ part.prefix()) & prefix_mask) |
                             uint64_t{x.size() < size};
    uint64_t next = x.tail();
    if (tail_mask != 0 && !x.is_inline() && differs == 0) {
      std::memcpy(&next, x.view().data() + kPrefix, sizeof(next));
    }
    out[i] = (differs | ((next ^ part.tail()) & tail_mask)) == 0;
  }
}

void StartsWithLoop(StringTile a, StringTile b, absl::Span<bool> out,
                    TextMeter& meter) {
  if (b.uniform() && b[0].is_inline()) return StartsWithShort(a, b[0], out);
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    if (!meter.Allows(b[i].size())) return;
    out[i] = (b[i].is_inline() || a[i].prefix() == b[i].prefix()) &&
             a[i].view().starts_with(b[i].view());
  }
}

void EndsWithLoop(StringTile a, StringTile b, absl::Span<bool> out,
                  TextMeter& meter) {
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    if (!meter.Allows(b[i].size())) return;
    out[i] = a[i].view().ends_with(b[i].view());
  }
}

// memmem takes linear time, where string_view::find can take quadratic. The
// windows overlap by at most half.
bool Contains(std::string_view text, std::string_view part, TextMeter& meter) {
  // Such a text is searched before memmem has made its table.
  constexpr size_t kShortText = 64;
  if (text.size() <= kShortText) return absl::StrContains(text, part);
  const size_t step =
      std::max<size_t>(TextMeter::kBytesBetweenChecks, part.size());
  for (size_t at = 0; at + part.size() <= text.size(); at += step) {
    const std::string_view window = text.substr(at, step + part.size());
    if (!meter.Allows(std::ssize(window))) break;
    if (memmem(window.data(), window.size(), part.data(), part.size())) {
      return true;
    }
  }
  return false;
}

void ContainsLoop(StringTile a, StringTile b, absl::Span<bool> out,
                  TextMeter& meter) {
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    out[i] = Contains(a[i].view(), b[i].view(), meter);
  }
}

Loop LoopOf(Predicate predicate) {
  // clang-format off
  switch (predicate) {
    case Predicate::kEqual:        return EqualLoop<true>;
    case Predicate::kNotEqual:     return EqualLoop<false>;
    case Predicate::kLess:         return LessLoop<false, true>;
    case Predicate::kLessEqual:    return LessLoop<true, false>;
    case Predicate::kGreater:      return LessLoop<true, true>;
    case Predicate::kGreaterEqual: return LessLoop<false, false>;
    case Predicate::kStartsWith:   return StartsWithLoop;
    case Predicate::kEndsWith:     return EndsWithLoop;
    case Predicate::kContains:     break;
  }
  // clang-format on
  return ContainsLoop;
}

}  // namespace

absl::StatusOr<Tensor> TestStrings(const Context& context, Predicate predicate,
                                   const Tensor& a, const Tensor& b) {
  ABSL_ASSIGN_OR_RETURN(const Shape shape,
                        BroadcastShapes(a.shape(), b.shape()));
  ABSL_ASSIGN_OR_RETURN(Tensor answers,
                        Tensor::Allocate(context, Dtype::kBool, shape));
  bool* const out = answers.mutable_data<bool>();
  const Loop loop = LoopOf(predicate);
  const int64_t cost =
      predicate == Predicate::kContains ? 8 * kCostOfAString : kCostOfAString;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {answers.count(), cost}, [&](int, int64_t begin, int64_t end) {
        StringReader left(a, shape);
        StringReader right(b, shape);
        TextMeter meter(context);
        ForEachTile(begin, end, [&](int64_t at, int64_t count) {
          loop(left.Read(at, count), right.Read(at, count),
               absl::MakeSpan(out + at, count), meter);
        });
      }));
  return answers;
}

absl::StatusOr<Tensor> ChooseStrings(const Context& context,
                                     const Tensor& condition, const Tensor& a,
                                     const Tensor& b) {
  ABSL_ASSIGN_OR_RETURN(Shape shape, BroadcastShapes(a.shape(), b.shape()));
  ABSL_ASSIGN_OR_RETURN(shape, BroadcastShapes(shape, condition.shape()));
  ABSL_ASSIGN_OR_RETURN(Tensor chosen,
                        Tensor::Allocate(context, Dtype::kString, shape));
  ShareStrings(a, chosen);
  ShareStrings(b, chosen);
  auto* const out = chosen.mutable_data<StringElement>();
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {chosen.count(), 2 * kCostOfAString},
      [&](int, int64_t begin, int64_t end) {
        TileReader<bool> conditions(condition, shape);
        StringReader firsts(a, shape);
        StringReader seconds(b, shape);
        ForEachTile(begin, end, [&](int64_t at, int64_t count) {
          const ElementTile<bool> holds = conditions.Read(at, count);
          const StringTile first = firsts.Read(at, count);
          const StringTile second = seconds.Read(at, count);
          for (int64_t i = 0; i < count; ++i) {
            out[at + i] = holds[i] ? first[i] : second[i];
          }
        });
      }));
  return chosen;
}

}  // namespace tensord::kernels
