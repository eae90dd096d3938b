#include "core/kernels/table/key_order.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/sort/sort.h"
#include "core/kernels/table/keys.h"
#include "core/runtime/rounding.h"
#include "core/tensor/derived.h"

namespace tensord::kernels {
namespace {

using RowSet = absl::flat_hash_set<int64_t>;

// Each page looks at every row that has changed since the sort. Beyond so many,
// the keys are sorted again.
constexpr int64_t kMostChanges = 4096;

// The rows of a contiguous vector as they were once sorted, and those of them
// whose keys have changed since.
class KeyOrder final : public Derived {
 public:
  KeyOrder(Tensor sorted, const Tensor& keys)
      : sorted_(std::move(sorted)),
        offset_(keys.layout().offset),
        key_bytes_(SizeOf(keys.dtype())) {}

  static absl::StatusOr<std::shared_ptr<KeyOrder>> Of(const Context& context,
                                                      const Tensor& keys) {
    const auto slot = DerivedSlot<KeyOrder>::OfRows(keys);
    std::shared_ptr<KeyOrder> order = slot.Find();
    if (order != nullptr &&
        std::abs(order->sorted_.count() - keys.count()) <= kMostChanges) {
      return order;
    }
    slot.Drop();
    ABSL_ASSIGN_OR_RETURN(Tensor sorted,
                          ArgSort(context, keys, 0, Direction::kAscending));
    order = std::make_shared<KeyOrder>(std::move(sorted), keys);
    slot.Keep(order);
    return order;
  }

  absl::Span<const int64_t> sorted() const {
    return {sorted_.data<int64_t>(), static_cast<size_t>(sorted_.count())};
  }

  // The rows, of as many as there are now, that are not where `sorted` says.
  RowSet Unsorted(int64_t rows) const {
    const absl::MutexLock lock(mutex_);
    RowSet unsorted = changed_;
    const auto [low, high] = std::minmax({rows, sorted_.count()});
    for (int64_t row = low; row < high; ++row) unsorted.insert(row);
    return unsorted;
  }

  int64_t bytes() const override { return sorted_.bytes(); }

  bool Repair(const Buffer& /*source*/, ByteRange changed) override {
    const int64_t begin =
        std::max<int64_t>(changed.begin / key_bytes_ - offset_, 0);
    const int64_t end = std::min(sorted_.count(),
                                 CeilDivide(changed.end, key_bytes_) - offset_);
    const absl::MutexLock lock(mutex_);
    if (std::ssize(changed_) + end - begin > kMostChanges) return false;
    for (int64_t row = begin; row < end; ++row) changed_.insert(row);
    return true;
  }

 private:
  const Tensor sorted_;
  const int64_t offset_;
  const int64_t key_bytes_;
  mutable absl::Mutex mutex_;
  RowSet changed_ ABSL_GUARDED_BY(mutex_);
};

// Merges the rows that are still in order with the few that are not.
template <typename Key>
class Pager {
 public:
  Pager(const Tensor& keys, const KeyOrder& order, const KeyPage& page)
      : keys_(keys),
        rows_(keys.count()),
        page_(page),
        sorted_(order.sorted()),
        unsorted_(order.Unsorted(rows_)) {}

  // Writes at most `limit` rows, and returns their number.
  absl::StatusOr<int64_t> Fill(const Context& context, int64_t limit,
                               int64_t* out) const {
    constexpr size_t kRowsBetweenChecks = 1 << 14;
    const std::vector<int64_t> others = WantedUnsorted();
    auto other = others.begin();
    int64_t count = 0;
    for (size_t i = Start(); i < sorted_.size() && count < limit; ++i) {
      if (i % kRowsBetweenChecks == 0) {
        ABSL_RETURN_IF_ERROR(context.CheckCancelled());
      }
      const int64_t row = sorted_[i];
      if (unsorted_.contains(row) || !Passes(row)) continue;
      while (count < limit && other != others.end() && At(*other) < At(row)) {
        out[count++] = *other++;
      }
      if (count < limit) out[count++] = row;
    }
    while (count < limit && other != others.end()) out[count++] = *other++;
    return count;
  }

 private:
  auto At(int64_t row) const { return ValueOfKey(keys_[row]); }

  bool Passes(int64_t row) const {
    return !page_.mask || KeyReader<bool>(*page_.mask)[row];
  }
  bool IsPast(int64_t row) const {
    return !page_.after || ValueOfKey(*page_.after->data<Key>()) < At(row);
  }

  std::vector<int64_t> WantedUnsorted() const {
    std::vector<int64_t> rows;
    for (const int64_t row : unsorted_) {
      if (row < rows_ && Passes(row) && IsPast(row)) rows.push_back(row);
    }
    std::ranges::sort(rows, {}, [this](int64_t row) { return At(row); });
    return rows;
  }

  // A binary search that steps over the unsorted rows.
  size_t Start() const {
    size_t low = 0;
    for (size_t high = sorted_.size(); low < high;) {
      const size_t middle = low + (high - low) / 2;
      size_t probe = middle;
      while (probe < high && unsorted_.contains(sorted_[probe])) ++probe;
      if (probe == high || IsPast(sorted_[probe])) {
        high = middle;
      } else {
        low = probe + 1;
      }
    }
    return low;
  }

  const KeyReader<Key> keys_;
  const int64_t rows_;
  const KeyPage& page_;
  const absl::Span<const int64_t> sorted_;
  const RowSet unsorted_;
};

}  // namespace

absl::StatusOr<Tensor> RowsOfPage(const Context& context, const Tensor& keys,
                                  const KeyPage& page) {
  const int64_t limit = std::min(page.limit, keys.count());
  ABSL_ASSIGN_OR_RETURN(const Tensor rows,
                        Tensor::Allocate(context, Dtype::kI64, {limit}));
  if (limit == 0) return rows;
  ABSL_ASSIGN_OR_RETURN(const Tensor adjacent, Contiguous(context, keys));
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<KeyOrder> order,
                        KeyOrder::Of(context, adjacent));
  ABSL_ASSIGN_OR_RETURN(
      const int64_t count, VisitKeyType(keys.dtype(), [&]<typename Key>() {
        return Pager<Key>(adjacent, *order, page)
            .Fill(context, limit, rows.mutable_data<int64_t>());
      }));
  return rows.View(rows.layout().Sliced(0, 0, count));
}

}  // namespace tensord::kernels
