#include "core/kernels/table/key_order.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <memory>
#include <span>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/sort/sort.h"
#include "core/kernels/table/keys.h"
#include "core/tensor/derived.h"

namespace tensord::kernels {
namespace {

// Each page sorts the rows that have changed. Beyond so many, they are merged
// into the order.
constexpr int64_t kMostUnsorted = 4096;
constexpr int64_t kRowsBetweenChecks = 1 << 14;

// The rows of a vector as they were once sorted, and which of their keys have
// changed since.
class KeyOrder final : public Derived {
 public:
  KeyOrder(Tensor sorted, Tensor changed, const Tensor& keys)
      : sorted_(std::move(sorted)),
        changed_(std::move(changed)),
        words_(changed_.mutable_data<uint64_t>()),
        count_(sorted_.count()),
        place_(keys) {}

  static absl::StatusOr<std::shared_ptr<KeyOrder>> Of(const Context& context,
                                                      Tensor sorted,
                                                      const Tensor& keys) {
    ABSL_ASSIGN_OR_RETURN(Tensor changed,
                          Full(context, Dtype::kU64,
                               {CeilDivide(sorted.count(), 64)}, Scalar(0)));
    return std::make_shared<KeyOrder>(std::move(sorted), std::move(changed),
                                      keys);
  }

  RowNumbers sorted() const { return RowNumbersOf(sorted_); }

  // Whether one of those is still in its place, among `rows` rows.
  bool Holds(int64_t row, int64_t rows) const {
    return row < rows && (Word(row / 64) >> row % 64 & 1) == 0;
  }

  // At least the rows that it lacks, and those that it has in vain.
  int64_t Disorder(int64_t rows) const {
    return changes_ + std::abs(rows - count_);
  }

  // The rows that it lacks, in the order of their keys.
  absl::StatusOr<Tensor> Others(const Context& context,
                                const Tensor& keys) const {
    const int64_t rows = keys.count();
    ABSL_ASSIGN_OR_RETURN(Tensor others, Tensor::Allocate(context, Dtype::kI64,
                                                          {Disorder(rows)}));
    auto* const listed = others.mutable_data<int64_t>();
    int64_t count = 0;
    const int64_t known = changes_ == 0 ? 0 : std::min(rows, count_);
    for (int64_t first = 0; first < known; first += 64) {
      for (uint64_t bits = Word(first / 64); bits != 0; bits &= bits - 1) {
        const int64_t row = first + std::countr_zero(bits);
        if (row < known) listed[count++] = row;
      }
    }
    for (int64_t row = count_; row < rows; ++row) listed[count++] = row;
    others = others.View(others.layout().Sliced(0, 0, count));
    if (count <= 1) return others;
    ABSL_ASSIGN_OR_RETURN(const Tensor theirs, Take(context, keys, others, 0));
    ABSL_ASSIGN_OR_RETURN(const Tensor order,
                          ArgSort(context, theirs, 0, Direction::kAscending));
    return Take(context, others, order, 0);
  }

  int64_t bytes() const override { return sorted_.bytes() + changed_.bytes(); }

  bool Repair(const Buffer& /*source*/, ByteRange changed) override {
    const std::optional<RowRange> rows = place_.RowsIn(changed, count_);
    if (!rows) return false;
    for (int64_t row = rows->begin; row < rows->end; ++row) {
      const uint64_t bit = uint64_t{1} << row % 64;
      if ((std::atomic_ref(words_[row / 64]).fetch_or(bit) & bit) == 0) {
        ++changes_;
      }
    }
    return true;
  }

 private:
  // An append may reuse a dropped row while a page is being read.
  uint64_t Word(int64_t index) const {
    return std::atomic_ref(words_[index]).load(std::memory_order_relaxed);
  }

  const Tensor sorted_;
  const Tensor changed_;  // A bit for each row.
  uint64_t* const words_;
  const int64_t count_;
  const KeyPlace place_;
  std::atomic<int64_t> changes_ = 0;
};

// Writes the rows of one page.
template <typename Key>
class Pager {
 public:
  Pager(const Context& context, const Tensor& keys, const KeyPage& page,
        std::span<int64_t> out)
      : context_(context),
        keys_(keys),
        rows_(keys.count()),
        page_(page),
        out_(out) {}

  // Merges the rows that are still in order with the others. Each of those is
  // placed by a binary search, so that most keys are never read.
  absl::StatusOr<int64_t> Merge(const KeyOrder& order, RowNumbers others) {
    RowNumbers sorted = order.sorted();
    const auto is_past = [this](int64_t row) { return IsPast(row); };
    sorted = sorted.subspan(CountBefore(order, sorted, is_past));
    others = {std::ranges::partition_point(others, std::not_fn(is_past)),
              others.end()};
    for (const int64_t other : others) {
      if (full()) break;
      if (!Passes(other)) continue;
      const size_t before = CountBefore(
          order, sorted, [&](int64_t row) { return At(other) < At(row); });
      ABSL_RETURN_IF_ERROR(Add(order, sorted.first(before)));
      sorted = sorted.subspan(before);
      if (!full()) out_[count_++] = other;
    }
    ABSL_RETURN_IF_ERROR(Add(order, sorted));
    return count_;
  }

  // The same from all the keys, with no memory but the page's own.
  absl::StatusOr<int64_t> Select() {
    const auto key_of = [this](int64_t row) { return At(row); };
    for (int64_t row = 0; row < rows_; ++row) {
      ABSL_RETURN_IF_ERROR(Tick());
      if (!Passes(row) || !IsPast(row)) continue;
      if (full()) {
        if (At(out_[0]) < At(row)) continue;
        std::ranges::pop_heap(out_.first(count_--), {}, key_of);
      }
      out_[count_++] = row;
      std::ranges::push_heap(out_.first(count_), {}, key_of);
    }
    std::ranges::sort_heap(out_.first(count_), {}, key_of);
    return count_;
  }

 private:
  bool full() const { return count_ == std::ssize(out_); }
  auto At(int64_t row) const { return ValueOfKey(keys_[row]); }

  bool Passes(int64_t row) const {
    return !page_.mask || KeyReader<bool>(*page_.mask)[row];
  }
  bool IsPast(int64_t row) const {
    return !page_.after || ValueOfKey(*page_.after->data<Key>()) < At(row);
  }

  absl::Status Tick() {
    return ++ticks_ % kRowsBetweenChecks == 0 ? context_.CheckCancelled()
                                              : absl::OkStatus();
  }

  absl::Status Add(const KeyOrder& order, RowNumbers sorted) {
    for (size_t i = 0; i < sorted.size() && !full(); ++i) {
      ABSL_RETURN_IF_ERROR(Tick());
      const int64_t row = sorted[i];
      if (order.Holds(row, rows_) && Passes(row)) out_[count_++] = row;
    }
    return absl::OkStatus();
  }

  // A binary search for the first row that `is_late`, which steps over the rows
  // that have changed.
  template <typename IsLate>
  size_t CountBefore(const KeyOrder& order, RowNumbers sorted,
                     IsLate is_late) const {
    size_t low = 0;
    for (size_t high = sorted.size(); low < high;) {
      const size_t middle = low + (high - low) / 2;
      size_t probe = middle;
      while (probe < high && !order.Holds(sorted[probe], rows_)) ++probe;
      if (probe == high || is_late(sorted[probe])) {
        high = middle;
      } else {
        low = probe + 1;
      }
    }
    return low;
  }

  const Context& context_;
  const KeyReader<Key> keys_;
  const int64_t rows_;
  const KeyPage& page_;
  const std::span<int64_t> out_;
  int64_t count_ = 0;
  int64_t ticks_ = 0;
};

// Without an order, it selects from all the keys.
absl::StatusOr<Tensor> PageOf(const Context& context, const Tensor& keys,
                              const KeyOrder* order, const KeyPage& page) {
  const int64_t limit = std::min(page.limit, keys.count());
  ABSL_ASSIGN_OR_RETURN(Tensor rows,
                        Tensor::Allocate(context, Dtype::kI64, {limit}));
  if (limit == 0) return rows;
  Tensor others;
  if (order != nullptr) {
    ABSL_ASSIGN_OR_RETURN(others, order->Others(context, keys));
  }
  const auto fill = [&]<typename Key>() {
    Pager<Key> pager(
        context, keys, page,
        {rows.mutable_data<int64_t>(), static_cast<size_t>(limit)});
    return order ? pager.Merge(*order, RowNumbersOf(others)) : pager.Select();
  };
  ABSL_ASSIGN_OR_RETURN(const int64_t count, VisitKeyType(keys.dtype(), fill));
  return rows.View(rows.layout().Sliced(0, 0, count));
}

absl::StatusOr<std::shared_ptr<KeyOrder>> OrderOf(const Context& context,
                                                  const Tensor& keys) {
  // Beyond this, stepping over changed rows can take longer than a sort.
  constexpr int64_t kMostMerged = 4 * kMostUnsorted;
  const auto slot = DerivedSlot<KeyOrder>::OfRows(keys);
  const int64_t rows = keys.count();
  std::shared_ptr<KeyOrder> order = slot.Find();
  if (order && order->Disorder(rows) <= kMostUnsorted) return order;
  if (order && order->Disorder(rows) > kMostMerged) order = nullptr;
  slot.Drop();
  ABSL_ASSIGN_OR_RETURN(
      Tensor sorted, order ? PageOf(context, keys, order.get(), {rows})
                           : ArgSort(context, keys, 0, Direction::kAscending));
  ABSL_ASSIGN_OR_RETURN(order, KeyOrder::Of(context, std::move(sorted), keys));
  slot.Keep(order);
  return order;
}

}  // namespace

absl::StatusOr<Tensor> RowsOfPage(const Context& context, const Tensor& keys,
                                  const KeyPage& page) {
  if (page.limit > 0 && keys.count() > 0) {
    const auto order = OrderOf(context, keys);
    if (order.ok()) return PageOf(context, keys, order->get(), page);
    if (!HasReason(order.status(), Reason::kMemoryLimit)) return order.status();
  }
  return PageOf(context, keys, nullptr, page);
}

}  // namespace tensord::kernels
