// What one thread has found for one query, in rows that it meets in order.

#ifndef TENSORD_CORE_KERNELS_SEARCH_SHORTLIST_H_
#define TENSORD_CORE_KERNELS_SEARCH_SHORTLIST_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>

#include "absl/types/span.h"

namespace tensord::kernels {

// The rows that may be among the best k, by bounds on their merits. NaN stands
// for no bound. It is a view of its memory.
class Shortlist {
 public:
  struct Candidate {
    int64_t row;
    double high;
  };

  // It takes `burst` rows between two calls of MakeRoom.
  static int64_t Bytes(int64_t k, int64_t burst) {
    return k * int64_t{sizeof(double)} +
           (Allowance(k) + burst) * int64_t{sizeof(Candidate)};
  }
  Shortlist(int64_t k, std::byte* memory)
      : k_(k),
        lows_(reinterpret_cast<double*>(memory)),
        candidates_(reinterpret_cast<Candidate*>(lows_ + k)) {}

  // At least k rows have this merit or more. A later row has to exceed it,
  // since a tie goes to the earlier one.
  double threshold() const { return threshold_; }
  void Raise(double threshold) {
    threshold_ = std::fmax(threshold_, threshold);
  }

  void Offer(int64_t row, double low, double high) {
    if (high <= threshold_) return;
    candidates_[count_++] = {row, high};
    if (std::isnan(low) || low <= threshold_) return;
    if (low_count_ == k_) {
      ReplaceLeast(low);
    } else {
      lows_[low_count_++] = low;
      if (low_count_ < k_) return;
      std::make_heap(lows_, lows_ + k_, std::greater());
    }
    Raise(lows_[0]);
  }

  // False if the bounds cannot tell enough candidates apart. Their exact scores
  // then have to, before it is cleared.
  bool MakeRoom() {
    if (count_ <= Allowance(k_)) return true;
    Prune(threshold_);
    return count_ <= Allowance(k_) * 3 / 4;
  }

  // Drops the candidates that are below `merit`.
  void Prune(double merit) {
    count_ =
        std::remove_if(candidates_, candidates_ + count_,
                       [=](const Candidate& c) { return c.high < merit; }) -
        candidates_;
  }
  void Clear() { count_ = 0; }

  absl::Span<const Candidate> candidates() const {
    return absl::MakeSpan(candidates_, count_);
  }
  // The highest lower bounds, at most k, each of another row.
  absl::Span<const double> lows() const {
    return absl::MakeSpan(lows_, low_count_);
  }

 private:
  static int64_t Allowance(int64_t k) { return 2 * k + 512; }

  // It picks a child without a branch, which would be mispredicted half the
  // time.
  void ReplaceLeast(double low) {
    int64_t at = 0;
    for (int64_t child = 1; child < k_; child = 2 * at + 1) {
      child += lows_[std::min(child + 1, k_ - 1)] < lows_[child];
      if (lows_[child] >= low) break;
      lows_[at] = lows_[child];
      at = child;
    }
    lows_[at] = low;
  }

  int64_t k_;
  double* lows_;  // Once there are k, a heap with the least in front.
  Candidate* candidates_;
  int64_t low_count_ = 0;
  int64_t count_ = 0;
  double threshold_ = std::numeric_limits<double>::quiet_NaN();
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SEARCH_SHORTLIST_H_
