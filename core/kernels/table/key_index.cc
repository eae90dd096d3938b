#include "core/kernels/table/key_index.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/table/key_chains.h"
#include "core/tensor/derived.h"

namespace tensord::kernels {
namespace {

// The cost of hashing a key and looking for it.
constexpr int64_t kProbeCost = 32;
// So few keys are as quickly read as indexed.
constexpr int64_t kLeastIndexed = 16;

// Calls body(begin, end) for the keys from `begin` on, in order, in stretches
// of about a millisecond between checks for cancellation.
template <typename Key, typename Body>
absl::Status InStretches(const Context& context, KeyReader<Key> keys,
                         int64_t begin, int64_t end, Body body) {
  constexpr int64_t kStretchCost = 1 << 20;
  while (begin < end) {
    ABSL_RETURN_IF_ERROR(context.CheckCancelled());
    int64_t stop = begin;
    for (int64_t cost = 0; stop < end && cost < kStretchCost; ++stop) {
      cost += kProbeCost;
      if constexpr (std::same_as<Key, StringElement>) cost += keys[stop].size();
    }
    body(std::exchange(begin, stop), stop);
  }
  return absl::OkStatus();
}

// The chains of a vector's first rows. After rows are dropped it
// knows more than the tensor has, and after an append fewer.
template <typename Key>
class KeyIndex final : public Derived {
 public:
  KeyIndex(KeyChains chains, const Tensor& keys)
      : chains_(std::move(chains)), place_(keys) {}

  // With an entry for each of `keys`, and room to grow.
  static absl::StatusOr<std::shared_ptr<KeyIndex>> Of(const Context& context,
                                                      const Tensor& keys) {
    const auto slot = DerivedSlot<KeyIndex>::OfRows(keys);
    const int64_t rows = keys.count();
    std::shared_ptr<KeyIndex> index = slot.Find();
    if (index != nullptr && index->chains_.capacity() >= rows) {
      ABSL_RETURN_IF_ERROR(index->CatchUp(context, keys));
      return index;
    }
    index = nullptr;
    slot.Drop();
    const int64_t capacity =
        std::max(rows, std::min(rows + rows / 2, KeyChains::kMostRows));
    ABSL_ASSIGN_OR_RETURN(KeyChains chains,
                          KeyChains::Allocate(context, capacity));
    index = std::make_shared<KeyIndex>(std::move(chains), keys);
    ABSL_RETURN_IF_ERROR(index->CatchUp(context, keys));
    slot.Keep(index);
    return index;
  }

  absl::Status Find(const Context& context, const Tensor& keys,
                    const Tensor& asked, int64_t* rows) const {
    const KeyReader<Key> all(keys);
    const KeyReader<Key> wanted(asked);
    const int64_t count = keys.count();
    return InStretches(
        context, wanted, 0, asked.count(), [&](int64_t begin, int64_t end) {
          const absl::ReaderMutexLock lock(mutex_);
          chains_.ForEachHash(wanted, begin, end, [&](int64_t i, auto hash) {
            rows[i] = chains_.Find(all, count, wanted[i], hash);
          });
        });
  }

  int64_t bytes() const override { return chains_.bytes(); }

  bool Repair(const Buffer& source, ByteRange changed) override {
    const Key* const keys = source.as<const Key>() + place_.offset();
    const absl::MutexLock lock(mutex_);
    const std::optional<RowRange> rows = place_.RowsIn(changed, rows_);
    if (!rows) return false;
    for (int64_t row = rows->begin; row < rows->end; ++row) {
      chains_.Remove(row);
      chains_.Insert(row, KeyChains::Hash(keys[row]));
    }
    return true;
  }

 private:
  int64_t rows() const {
    const absl::ReaderMutexLock lock(mutex_);
    return rows_;
  }

  // A check for cancellation may pause the program, so it holds no lock then.
  absl::Status CatchUp(const Context& context, const Tensor& keys) {
    const KeyReader<Key> all(keys);
    return InStretches(
        context, all, rows(), keys.count(), [&](int64_t, int64_t end) {
          const absl::MutexLock lock(mutex_);
          chains_.ForEachHash(all, rows_, end, [&](int64_t row, uint32_t hash) {
            chains_.Insert(row, hash);
          });
          rows_ = std::max(rows_, end);
        });
  }

  // It guards `rows_` and the chains' contents.
  mutable absl::Mutex mutex_;
  KeyChains chains_;
  const KeyPlace place_;
  int64_t rows_ = 0;
};

// The distinct keys of a vector, each at its first position.
struct Distinct {
  KeyChains chains;
  Tensor firsts;  // As FirstOccurrences.
};

template <typename Key>
absl::StatusOr<Distinct> DistinctOf(const Context& context,
                                    const Tensor& keys) {
  const int64_t count = keys.count();
  ABSL_ASSIGN_OR_RETURN(KeyChains chains, KeyChains::Allocate(context, count));
  ABSL_ASSIGN_OR_RETURN(Tensor firsts,
                        Tensor::Allocate(context, Dtype::kI64, {count}));
  auto* const first = firsts.mutable_data<int64_t>();
  const KeyReader<Key> all(keys);
  ABSL_RETURN_IF_ERROR(
      InStretches(context, all, 0, count, [&](int64_t begin, int64_t end) {
        chains.ForEachHash(all, begin, end, [&](int64_t i, uint32_t hash) {
          first[i] = chains.Find(all, count, all[i], hash);
          if (first[i] == kNoRow) chains.Insert(first[i] = i, hash);
        });
      }));
  return Distinct{std::move(chains), std::move(firsts)};
}

// Sets rows[i] to row_of(j), for the last j at which `keys` has asked[i].
template <typename Key, typename RowOf>
absl::Status Sweep(const Context& context, const Tensor& keys, RowOf row_of,
                   const Tensor& asked, int64_t* rows) {
  ABSL_ASSIGN_OR_RETURN(const Distinct distinct,
                        DistinctOf<Key>(context, asked));
  const KeyChains& chains = distinct.chains;
  const KeyReader<Key> all(keys);
  const KeyReader<Key> wanted(asked);
  const int64_t count = asked.count();
  ABSL_RETURN_IF_ERROR(InStretches(
      context, all, 0, keys.count(), [&](int64_t begin, int64_t end) {
        chains.ForEachHash(all, begin, end, [&](int64_t j, uint32_t hash) {
          const int64_t i = chains.Find(wanted, count, all[j], hash);
          if (i != kNoRow) rows[i] = row_of(j);
        });
      }));
  const auto* const first = distinct.firsts.data<int64_t>();
  for (int64_t i = 0; i < count; ++i) rows[i] = rows[first[i]];
  return absl::OkStatus();
}

template <typename Key>
absl::Status Find(const Context& context, const Tensor& keys,
                  const Tensor& asked, int64_t* rows) {
  if (keys.count() >= kLeastIndexed) {
    const auto index = KeyIndex<Key>::Of(context, keys);
    if (index.ok()) return (*index)->Find(context, keys, asked, rows);
    if (!HasReason(index.status(), Reason::kMemoryLimit)) return index.status();
  }
  return Sweep<Key>(context, keys, std::identity(), asked, rows);
}

// Refuses a key that is among `count` rows from `begin` on, and comes again.
template <typename Key>
absl::Status CheckPart(const Context& context, const Tensor& keys,
                       int64_t begin, int64_t count) {
  const Tensor part = keys.View(keys.layout().Sliced(0, begin, count));
  ABSL_ASSIGN_OR_RETURN(const Tensor lasts,
                        Tensor::Allocate(context, Dtype::kI64, {count}));
  auto* const last = lasts.mutable_data<int64_t>();
  ABSL_RETURN_IF_ERROR(Sweep<Key>(context, keys, std::identity(), part, last));
  for (int64_t i = 0; i < count; ++i) {
    if (last[i] == begin + i) continue;
    return Error(Reason::kBreaksTable, "rows ", begin + i, " and ", last[i],
                 " both have the key ", KeyText(keys, last[i]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> FindRows(const Context& context, const Tensor& keys,
                                const Tensor& asked) {
  ABSL_ASSIGN_OR_RETURN(
      Tensor rows, Full(context, Dtype::kI64, asked.shape(), Scalar(kNoRow)));
  if (asked.count() == 0 || keys.count() == 0) return rows;
  ABSL_RETURN_IF_ERROR(VisitKeyType(keys.dtype(), [&]<typename Key>() {
    return Find<Key>(context, keys, asked, rows.mutable_data<int64_t>());
  }));
  return rows;
}

absl::Status FollowMoves(const Context& context, const Tensor& moved,
                         const Tensor& places, const Tensor& asked,
                         const Tensor& rows) {
  const auto place_of = [all = KeyReader<int64_t>(places)](int64_t j) {
    return all[j];
  };
  return VisitKeyType(moved.dtype(), [&]<typename Key>() {
    return Sweep<Key>(context, moved, place_of, asked,
                      rows.mutable_data<int64_t>());
  });
}

absl::StatusOr<Tensor> FirstOccurrences(const Context& context,
                                        const Tensor& keys) {
  ABSL_ASSIGN_OR_RETURN(Distinct distinct,
                        VisitKeyType(keys.dtype(), [&]<typename Key>() {
                          return DistinctOf<Key>(context, keys);
                        }));
  return std::move(distinct.firsts);
}

absl::Status CheckDistinctKeys(const Context& context, const Tensor& keys) {
  // A session that is nearly full is checked a part at a time.
  constexpr int64_t kLeastPart = 4096;
  const int64_t rows = keys.count();
  int64_t size = rows;
  for (int64_t begin = 0; begin < rows;) {
    const int64_t count = std::min(size, rows - begin);
    const absl::Status status = VisitKeyType(keys.dtype(), [&]<typename Key>() {
      return CheckPart<Key>(context, keys, begin, count);
    });
    if (HasReason(status, Reason::kMemoryLimit) && size > kLeastPart) {
      size /= 2;
      continue;
    }
    ABSL_RETURN_IF_ERROR(status);
    begin += count;
  }
  return absl::OkStatus();
}

}  // namespace tensord::kernels
