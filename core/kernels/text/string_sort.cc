#include "core/kernels/text/string_sort.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "core/kernels/sort/item_rows.h"
#include "core/kernels/text/meter.h"
#include "core/tensor/strings.h"

namespace tensord::kernels {
namespace {

// From the top: eight bytes of text, padded with zeros; in four bits how many
// of them there are, or kGoesOn; and the string's index.
using Item = hwy::uint128_t;

constexpr int64_t kKeyBytes = 8;
constexpr uint64_t kGoesOn = kKeyBytes + 1;
constexpr int kIndexBits = 60;
constexpr uint64_t kIndexMask = (uint64_t{1} << kIndexBits) - 1;

// A larger group is sorted by several threads.
constexpr int64_t kLargeGroup = 1 << 15;
// A smaller one is not worth setting up vectors for.
constexpr int64_t kSmallGroup = 16;

// Items whose strings have the same first `depth` bytes.
struct Group {
  absl::Span<Item> items;
  int64_t depth = 0;
};

class Sorter {
 public:
  Sorter(const Context& context, const StringElement* strings,
         Direction direction)
      : context_(context),
        strings_(strings),
        flip_(direction == Direction::kDescending ? ~uint64_t{0} : 0) {}

  // On the calling thread.
  void Sort(Group group, TextMeter& meter) const {
    while (group.items.size() > 1 &&
           meter.Allows(std::ssize(group.items) * kBytesOfAnItem)) {
      SkipSharedBytes(group, meter);
      LoadKeys(group);
      if (std::ssize(group.items) < kSmallGroup) {
        std::ranges::sort(group.items, {}, [](const Item& item) {
          return std::pair(item.hi, item.lo);
        });
      } else {
        SortItems(group.items.data(), std::ssize(group.items));
      }
      // Only the smaller ties are a call deeper, which bounds the stack.
      Group largest;
      ForEachTie(group, [&](Group tie) {
        if (tie.items.size() > largest.items.size()) std::swap(tie, largest);
        Sort(tie, meter);
      });
      group = largest;
    }
  }

  absl::Status SortLarge(absl::Span<Item> items) const {
    for (std::vector<Group> large = {{items}}; !large.empty();) {
      Group group = large.back();
      large.pop_back();
      TextMeter meter(context_);
      SkipSharedBytes(group, meter);
      ABSL_RETURN_IF_ERROR(SortByKeys(group));
      ABSL_RETURN_IF_ERROR(SortSmallTies(group, large));
    }
    return absl::OkStatus();
  }

 private:
  // As much text takes about as long to read as an item to sort.
  static constexpr int64_t kBytesOfAnItem = 64;

  std::string_view TextOf(const Item& item, int64_t depth) const {
    return strings_[item.lo & kIndexMask].view().substr(depth);
  }

  // The windows double, so that it reads little beyond what it skips.
  void SkipSharedBytes(Group& group, TextMeter& meter) const {
    for (size_t window = 32;; window = std::min<size_t>(2 * window, 1 << 20)) {
      std::string_view shared =
          TextOf(group.items[0], group.depth).substr(0, window);
      for (const Item& item : group.items.subspan(1)) {
        if (shared.empty() || !meter.Allows(std::ssize(shared))) return;
        const std::string_view text = TextOf(item, group.depth);
        if (text.data() == shared.data()) continue;
        shared = absl::FindLongestCommonPrefix(shared, text);
      }
      group.depth += std::ssize(shared);
      if (shared.size() < window) return;
    }
  }

  void LoadKeys(Group group) const {
    for (Item& item : group.items) {
      const std::string_view text = TextOf(item, group.depth);
      uint64_t bytes = 0;
      if (text.size() >= kKeyBytes) {
        std::memcpy(&bytes, text.data(), kKeyBytes);
      } else {
        std::memcpy(&bytes, text.data(), text.size());
      }
      const uint64_t count = std::min<uint64_t>(text.size(), kGoesOn);
      item = {.lo = (count ^ flip_) << kIndexBits | (item.lo & kIndexMask),
              .hi = __builtin_bswap64(bytes) ^ flip_};
    }
  }

  // Visits the runs of sorted items that their keys leave undecided.
  template <typename Visit>
  void ForEachTie(Group group, Visit visit) const {
    const absl::Span<Item> items = group.items;
    const auto goes_on = [this](const Item& item) {
      return (item.lo ^ flip_) >> kIndexBits == kGoesOn;
    };
    for (size_t begin = 0, end = 1; begin < items.size(); begin = end++) {
      if (!goes_on(items[begin])) continue;
      while (end < items.size() && items[end].hi == items[begin].hi &&
             goes_on(items[end])) {
        ++end;
      }
      if (end - begin == 1) continue;
      visit(Group{items.subspan(begin, end - begin), group.depth + kKeyBytes});
    }
  }

  absl::Status SortByKeys(Group group) const {
    const int64_t length = std::ssize(group.items);
    Item* const items = group.items.data();
    ABSL_RETURN_IF_ERROR(context_.ParallelFor(
        {length, 2 * kJumpCost}, [&](int, int64_t begin, int64_t end) {
          LoadKeys({group.items.subspan(begin, end - begin), group.depth});
        }));
    const auto load = [items](int64_t, int64_t begin, int64_t count, Item* to) {
      std::copy_n(items + begin, count, to);
    };
    const auto store = [items](int64_t, int64_t begin, int64_t count,
                               const Item* from) {
      std::copy_n(from, count, items + begin);
    };
    return SortRows(context_, ItemRows<Item>{1, length, true, load, store});
  }

  // Adds the other ties to `large`.
  absl::Status SortSmallTies(Group group, std::vector<Group>& large) const {
    // Each is some whole ties, and the decided items between them.
    constexpr int64_t kPartLength = 2048;
    std::vector<absl::Span<Item>> parts;
    bool open = false;
    ForEachTie(group, [&](Group tie) {
      if (std::ssize(tie.items) > kLargeGroup) {
        large.push_back(tie);
        open = false;
        return;
      }
      if (!open) parts.push_back(tie.items);
      parts.back() = absl::MakeSpan(parts.back().begin(), tie.items.end());
      open = std::ssize(parts.back()) < kPartLength;
    });
    return context_.ParallelFor(
        {std::ssize(parts), kPartLength * OrderingCost(kPartLength)},
        [&](int, int64_t begin, int64_t end) {
          TextMeter meter(context_);
          for (int64_t i = begin; i < end; ++i) {
            ForEachTie({parts[i], group.depth},
                       [&](Group tie) { Sort(tie, meter); });
          }
        });
  }

  const Context& context_;
  const StringElement* const strings_;
  const uint64_t flip_;
};

// Both are row-major, and have elements.
absl::Status ArgSortRows(const Context& context, const Tensor& strings,
                         Direction direction, const Tensor& indices) {
  const int64_t count = strings.count();
  const int64_t length = strings.shape().back();
  ABSL_ASSIGN_OR_RETURN(const auto scratch,
                        context.Allocate(count * sizeof(Item)));
  Item* const items = scratch->as<Item>();
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor({count, 2}, [=](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          items[i] = {.lo = static_cast<uint64_t>(i)};
        }
      }));
  const Sorter sorter(context, strings.data<StringElement>(), direction);
  const auto row = [=](int64_t number) {
    return absl::MakeSpan(items + number * length, length);
  };
  if (length > kLargeGroup) {
    for (int64_t i = 0; i < count / length; ++i) {
      ABSL_RETURN_IF_ERROR(sorter.SortLarge(row(i)));
    }
  } else {
    ABSL_RETURN_IF_ERROR(
        context.ParallelFor({count / length, 2 * length * OrderingCost(length)},
                            [&](int, int64_t begin, int64_t end) {
                              TextMeter meter(context);
                              for (int64_t i = begin; i < end; ++i) {
                                sorter.Sort({row(i)}, meter);
                              }
                            }));
  }
  auto* const out = indices.mutable_data<int64_t>();
  return context.ParallelFor({count, 4}, [=](int, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      out[i] = static_cast<int64_t>(items[i].lo & kIndexMask) % length;
    }
  });
}

}  // namespace

absl::StatusOr<Tensor> ArgSortStrings(const Context& context,
                                      const Tensor& strings, int axis,
                                      Direction direction) {
  return AlongLastAxis(context, strings, axis, Dtype::kI64,
                       [&](const Tensor& in, const Tensor& out) {
                         return ArgSortRows(context, in, direction, out);
                       });
}

}  // namespace tensord::kernels
