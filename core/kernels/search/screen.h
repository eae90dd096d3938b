// One pass over a matrix, which narrows each query's rows down to a few.

#ifndef TENSORD_CORE_KERNELS_SEARCH_SCREEN_H_
#define TENSORD_CORE_KERNELS_SEARCH_SCREEN_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "core/kernels/search/kept_codes.h"
#include "core/kernels/search/row_search.h"
#include "core/kernels/search/score_bounds.h"

namespace tensord::kernels {

class Screen {
 public:
  // About the memory that a search takes in a pass, for each thread.
  static int64_t BytesFor(const RowSearch& search);

  // `kept` may be null. The arguments must outlive it.
  static absl::StatusOr<std::unique_ptr<Screen>> Of(
      const Context& context, const Tensor& matrix, KeptCodes* kept,
      absl::Span<const RowSearch* const> searches);
  ~Screen();

  // Goes on through the rows, until their end or until a search is crowded.
  absl::Status Advance();
  int64_t rows_passed() const;
  // The searches that go on.
  const std::vector<int>& open() const { return open_; }
  // Whether the search's candidates have to be taken before the next Advance.
  bool crowded(int search) const;

  // The rows so far that may be among the search's best, ascending, without
  // those that have been taken before.
  absl::StatusOr<Tensor> TakeCandidates(int search);
  // Tells it that k of the rows so far have this merit or more.
  void Raise(int search, double merit);
  // Tells it that k of the rows so far rank with `row` or before it.
  void RuleOutCopiesOf(int search, int64_t row);
  // Leaves out the search from now on.
  void Close(int search);

  // Whether the pass has codes, kept or not.
  bool has_codes() const { return center_.buffer() != nullptr; }
  // How many times it has read a row in full for a query.
  int64_t rows_read() const;

 private:
  class Lane;

  Screen(const Context& context, const Tensor& matrix, KeptCodes* kept,
         absl::Span<const RowSearch* const> searches);

  Work Stretches() const;

  const Context& context_;
  const FloatRows rows_;
  KeptCodes* const kept_;
  const absl::Span<const RowSearch* const> searches_;
  const int64_t rows_before_;  // Between the start of block 0 and row 0.
  const int64_t end_block_;
  std::atomic<int64_t> next_block_;
  int64_t stretch_ = 1;  // The blocks that a thread takes at a time.
  Tensor center_;
  std::vector<Probe> probes_;
  std::vector<int> open_;
  std::vector<std::unique_ptr<Lane>> lanes_;  // One for each thread.
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SEARCH_SCREEN_H_
