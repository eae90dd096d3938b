#include "core/kernels/sort/narrow_arg_sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "core/kernels/reduce/folds.h"
#include "core/kernels/sort/item_rows.h"

namespace tensord::kernels {
namespace {

// A thread breaks the ties among about so many items at a time.
constexpr int64_t kPieceLength = 1 << 15;
// A longer tie is sorted by all threads, and can be cancelled.
constexpr int64_t kLongTie = 1 << 20;

// Keeps the sorted items in the result until it has broken their ties.
class Sorter {
 public:
  Sorter(const KeyLoops<int64_t>& loops, const Tensor& in, Direction direction,
         const Tensor& out)
      : loops_(loops),
        direction_(direction),
        elements_(in.data<uint64_t>()),
        items_(out.mutable_data<int64_t>()),
        count_(in.count()),
        length_(in.shape().back()),
        index_bits_(std::bit_width<uint64_t>(length_ - 1)),
        index_mask_((int64_t{1} << index_bits_) - 1) {}

  absl::Status Run(const Context& context) {
    ABSL_RETURN_IF_ERROR(MeasureKeys(context));
    ABSL_RETURN_IF_ERROR(SortRows<int64_t>(
        context,
        {count_ / length_, length_, /*indexed=*/true,
         [&](int64_t row, int64_t begin, int64_t count, int64_t* items) {
           LoadLeading(row, begin, count, items);
         },
         [&](int64_t row, int64_t begin, int64_t count, const int64_t* items) {
           Store(items, count, dropped_bits_ > 0 ? -1 : index_mask_,
                 row * length_ + begin);
         }}));
    return dropped_bits_ > 0 ? BreakTies(context) : absl::OkStatus();
  }

 private:
  // Positions in the whole tensor.
  struct Range {
    int64_t begin;
    int64_t end;
  };

  absl::Status MeasureKeys(const Context& context) {
    const Work work = {count_, 2};
    using Limits = std::numeric_limits<int64_t>;
    std::vector<int64_t> leasts(context.Workers(work), Limits::max());
    std::vector<int64_t> mosts(leasts.size(), Limits::min());
    ABSL_RETURN_IF_ERROR(
        context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
          const FoldLoops min = FoldLoopsFor(Fold::kMin, Dtype::kI64);
          const FoldLoops max = FoldLoopsFor(Fold::kMax, Dtype::kI64);
          std::array<int64_t, kItemsInL1> keys;
          for (; begin < end; begin += kItemsInL1) {
            const int64_t count = std::min(kItemsInL1, end - begin);
            loops_.encode(elements_ + begin, count, direction_, keys.data());
            int64_t least;
            int64_t most;
            min.rows({keys.data()}, 1, count, &least);
            max.rows({keys.data()}, 1, count, &most);
            leasts[worker] = std::min(leasts[worker], least);
            mosts[worker] = std::max(mosts[worker], most);
          }
        }));
    least_ = std::ranges::min(leasts);
    const int key_bits = std::bit_width(std::ranges::max(mosts) - least_);
    dropped_bits_ = std::max(0, key_bits + index_bits_ - Limits::digits);
    return absl::OkStatus();
  }

  void LoadLeading(int64_t row, int64_t begin, int64_t count,
                   int64_t* HWY_RESTRICT items) const {
    loops_.encode(elements_ + row * length_ + begin, count, direction_, items);
    for (int64_t i = 0; i < count; ++i) {
      items[i] =
          (items[i] - least_) >> dropped_bits_ << index_bits_ | (begin + i);
    }
  }

  // The items of the dropped bits for some stored ones of one row, which they
  // may replace.
  void LoadDropped(Range range, int64_t* items) const {
    const uint64_t* const row = elements_ + range.begin / length_ * length_;
    const uint64_t dropped_mask = (uint64_t{1} << dropped_bits_) - 1;
    std::array<uint64_t, kItemsInL1> elements;
    std::array<int64_t, kItemsInL1> keys;
    for (int64_t at = range.begin; at < range.end; at += kItemsInL1) {
      const int64_t count = std::min(kItemsInL1, range.end - at);
      for (int64_t i = 0; i < count; ++i)
        elements[i] = row[items_[at + i] & index_mask_];
      loops_.encode(elements.data(), count, direction_, keys.data());
      for (int64_t i = 0; i < count; ++i) {
        *items++ = ((keys[i] - least_) & dropped_mask) << index_bits_ |
                   (items_[at + i] & index_mask_);
      }
    }
  }

  void Store(const int64_t* items, int64_t count, int64_t mask,
             int64_t position) const {
    std::transform(items, items + count, items_ + position,
                   [mask](int64_t item) { return item & mask; });
  }

  // The stored items that tie with the one at `position`.
  Range TieAt(int64_t position) const {
    const std::span<const int64_t> row(items_ + position / length_ * length_,
                                       length_);
    const auto tie = std::ranges::equal_range(
        row, items_[position] >> index_bits_, {},
        [this](int64_t item) { return item >> index_bits_; });
    return {tie.data() - items_, tie.data() + tie.size() - items_};
  }

  // Turns the stored items into indices.
  absl::Status BreakTies(const Context& context) const {
    std::vector<Range> pieces;  // No tie is in two of them.
    std::vector<Range> long_ties;
    for (int64_t begin = 0; begin < count_;) {
      const Range tie = TieAt(std::min(begin + kPieceLength, count_) - 1);
      const bool is_long = tie.end - tie.begin > kLongTie;
      if (is_long) long_ties.push_back(tie);
      pieces.push_back({begin, is_long ? tie.begin : tie.end});
      begin = tie.end;
    }
    for (const Range& tie : long_ties) {
      ABSL_RETURN_IF_ERROR(SortRows<int64_t>(
          context,
          {1, tie.end - tie.begin, /*indexed=*/true,
           [&](int64_t, int64_t begin, int64_t count, int64_t* items) {
             LoadDropped({tie.begin + begin, tie.begin + begin + count}, items);
           },
           [&](int64_t, int64_t begin, int64_t count, const int64_t* items) {
             Store(items, count, index_mask_, tie.begin + begin);
           }}));
    }
    return context.ParallelFor(
        {std::ssize(pieces), kJumpCost * count_ / std::ssize(pieces)},
        [&](int, int64_t first, int64_t last) {
          for (; first < last; ++first) BreakTiesIn(pieces[first]);
        });
  }

  void BreakTiesIn(Range piece) const {
    int64_t row_end = piece.begin / length_ * length_;
    for (int64_t begin = piece.begin, end; begin < piece.end; begin = end) {
      if (begin >= row_end) row_end += length_;
      const int64_t limit = std::min(row_end, piece.end);
      end = begin + 1;
      while (end < limit && (items_[end] ^ items_[begin]) <= index_mask_) ++end;
      int64_t* const tie = items_ + begin;
      if (end - begin == 1) {
        *tie &= index_mask_;
        continue;
      }
      LoadDropped({begin, end}, tie);
      if (!std::is_sorted(tie, items_ + end)) SortItems(tie, end - begin);
      Store(tie, end - begin, index_mask_, begin);
    }
  }

  const KeyLoops<int64_t> loops_;
  const Direction direction_;
  const uint64_t* const elements_;
  int64_t* const items_;
  const int64_t count_;
  const int64_t length_;
  const int index_bits_;
  const int64_t index_mask_;
  uint64_t least_ = 0;  // Unsigned, so that differences wrap.
  int dropped_bits_ = 0;
};

}  // namespace

absl::Status NarrowArgSort(const Context& context,
                           const KeyLoops<int64_t>& loops, const Tensor& in,
                           Direction direction, const Tensor& out) {
  return Sorter(loops, in, direction, out).Run(context);
}

}  // namespace tensord::kernels
