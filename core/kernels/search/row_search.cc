#include "core/kernels/search/row_search.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "core/kernels/copy/arrange.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/search/kept_codes.h"
#include "core/kernels/search/screen.h"
#include "core/kernels/search/top_k.h"
#include "core/kernels/sort/sort.h"

namespace tensord::kernels {
namespace {

// The rows that are scored at once have at most this many elements.
constexpr int64_t kScoredElements = 1 << 19;

// The rows that are ranked at once, where no bounds narrow them down.
constexpr int64_t kRankedRows = 1 << 16;

// So many queries keep a pass busy, and their codes stay in the cache.
constexpr int64_t kMostInAPass = 64;

// Bounds do not pay for a search that keeps more than one row in this many.
constexpr int64_t kRowsPerKept = 64;

// Nor for one that has had to score more than one row in this many.
constexpr int64_t kRowsPerScored = 4;

Tensor Part(const Tensor& vector, int64_t begin, int64_t count) {
  return vector.View(vector.layout().Sliced(0, begin, count));
}

// Ranks some rows of a search by their exact scores.
class Ranking {
 public:
  Ranking(const Context& context, const Tensor& matrix, const RowSearch& search)
      : context_(context),
        search_(search),
        count_(matrix.shape()[0]),
        width_(matrix.shape()[1]) {}

  int64_t rows_scored() const { return rows_scored_; }

  // `rows` ascend, from after those that were added before.
  absl::Status Add(Tensor rows) {
    rows_scored_ += rows.count();
    if (rows_) {
      ABSL_ASSIGN_OR_RETURN(rows, AfterTheBest(rows));
    }
    ABSL_ASSIGN_OR_RETURN(const Tensor scores, Score(rows));
    const int64_t k = std::min(search_.k, rows.count());
    Direction direction = search_.query.direction;
    Tensor keys = scores;
    if (search_.nan_wins && direction == Direction::kAscending) {
      ABSL_ASSIGN_OR_RETURN(keys, Evaluate(context_, Call("negative", {keys})));
      direction = Direction::kDescending;
    }
    ABSL_ASSIGN_OR_RETURN(Tensors best, TopK(context_, keys, 0, k, direction));
    ABSL_ASSIGN_OR_RETURN(scores_, Take(context_, scores, best[1], 0));
    order_ = std::move(best[1]);
    rows_ = std::move(rows);
    return absl::OkStatus();
  }

  // Adds all selected rows from `first` on.
  absl::Status AddRest(int64_t first) {
    const bool* const selected = search_.query.selected;
    const int64_t most = std::max(kRankedRows, 8 * search_.k);
    for (; first < count_; first += most) {
      const int64_t end = std::min(first + most, count_);
      ABSL_ASSIGN_OR_RETURN(
          const Tensor rows,
          Tensor::Allocate(context_, Dtype::kI64, {end - first}));
      auto* const listed = rows.mutable_data<int64_t>();
      int64_t kept = 0;
      for (int64_t row = first; row < end; ++row) {
        listed[kept] = row;
        kept += selected == nullptr || selected[row];
      }
      ABSL_RETURN_IF_ERROR(Add(Part(rows, 0, kept)));
    }
    return absl::OkStatus();
  }

  // The k-th best merit, if there is one and it is not a NaN that loses.
  std::optional<double> Threshold() const {
    if (scores_.count() < search_.k) return std::nullopt;
    const auto score = scores_.At(search_.k - 1).As<double>();
    if (search_.query.direction == Direction::kDescending) return score;
    if (std::isnan(score) && !search_.nan_wins) return std::nullopt;
    return -score;
  }

  absl::StatusOr<Tensors> Finish() && {
    if (const bool* selected = search_.query.selected) {
      int64_t previous = 0;
      int64_t position = 0;
      for (int64_t& row :
           absl::MakeSpan(rows_->mutable_data<int64_t>(), rows_->count())) {
        position += CountSelected(selected + previous, row - previous);
        previous = std::exchange(row, position);
      }
    }
    ABSL_ASSIGN_OR_RETURN(Tensor positions, Take(context_, *rows_, order_, 0));
    return Tensors{std::move(scores_), std::move(positions)};
  }

 private:
  // The best rows so far and then `later`, all ascending.
  absl::StatusOr<Tensor> AfterTheBest(const Tensor& later) const {
    ABSL_ASSIGN_OR_RETURN(Tensor best, Take(context_, *rows_, order_, 0));
    ABSL_ASSIGN_OR_RETURN(best, Sort(context_, best, 0, Direction::kAscending));
    return Concat(context_, {best, later}, 0,
                  {Dtype::kI64, {best.count() + later.count()}});
  }

  absl::StatusOr<Tensor> Score(const Tensor& rows) const {
    const int64_t count = rows.count();
    const int64_t most = kScoredElements / width_;
    if (count <= most) return search_.score(context_, rows);
    Tensor scores;
    for (int64_t begin = 0; begin < count; begin += most) {
      const int64_t length = std::min(most, count - begin);
      ABSL_ASSIGN_OR_RETURN(const Tensor part,
                            search_.score(context_, Part(rows, begin, length)));
      if (begin == 0) {
        ABSL_ASSIGN_OR_RETURN(
            scores, Tensor::Allocate(context_, part.dtype(), {count}));
      }
      ABSL_RETURN_IF_ERROR(Copy(context_, part, Part(scores, begin, length)));
    }
    return scores;
  }

  // Eight at a time, in bytes that cannot overflow.
  static int64_t CountSelected(const bool* selected, int64_t length) {
    int64_t count = 0;
    int64_t at = 0;
    for (uint64_t word = 0; at + 8 <= length; at += 8) {
      std::memcpy(&word, selected + at, sizeof(word));
      count += static_cast<int64_t>(word * 0x0101010101010101 >> 56);
    }
    return count + std::count(selected + at, selected + length, true);
  }

  const Context& context_;
  const RowSearch& search_;
  int64_t count_;
  int64_t width_;
  int64_t rows_scored_ = 0;
  std::optional<Tensor> rows_;  // Those that were scored last.
  Tensor order_;                // Where the best are among them, best first.
  Tensor scores_;               // Theirs.
};

// Scores a search's candidates so far, and decides how it goes on.
absl::Status Settle(Screen& screen, int search, Ranking& ranking) {
  ABSL_ASSIGN_OR_RETURN(Tensor rows, screen.TakeCandidates(search));
  ABSL_RETURN_IF_ERROR(ranking.Add(std::move(rows)));
  const std::optional<double> merit = ranking.Threshold();
  if (merit && std::isnan(*merit)) {
    screen.Close(search);  // Nothing beats the NaNs that it has.
  } else if (ranking.rows_scored() > screen.rows_passed() / kRowsPerScored) {
    screen.Close(search);
    return ranking.AddRest(screen.rows_passed());
  } else if (merit) {
    screen.Raise(search, *merit);
  }
  return absl::OkStatus();
}

absl::Status RunPass(Screen& screen, int64_t rows,
                     absl::Span<Ranking* const> rankings) {
  while (screen.rows_passed() < rows && !screen.open().empty()) {
    ABSL_RETURN_IF_ERROR(screen.Advance());
    for (const int search : std::vector(screen.open())) {
      if (screen.rows_passed() < rows && !screen.crowded(search)) continue;
      ABSL_RETURN_IF_ERROR(Settle(screen, search, *rankings[search]));
    }
  }
  return absl::OkStatus();
}

// How many of `searches` the next pass takes, so that the passes are even and
// their memory is small beside the matrix.
size_t PassLength(const Context& context, const Tensor& matrix,
                  absl::Span<const RowSearch* const> searches) {
  const int64_t count = std::ssize(searches);
  const int64_t even = CeilDivide(count, CeilDivide(count, kMostInAPass));
  int64_t room = std::max<int64_t>(matrix.bytes() / 16, 4 << 20);
  int64_t length = 0;
  for (; length < even && room > 0; ++length) {
    room -= Screen::BytesFor(*searches[length]) * context.pool().threads();
  }
  return length;
}

}  // namespace

absl::StatusOr<std::vector<Tensors>> SearchRows(
    const Context& context, const Tensor& matrix,
    absl::Span<const RowSearch> searches) {
  const int64_t count = matrix.shape()[0];
  // Scoring runs kernels, which are no news.
  Context quiet = context;
  quiet.ExplainInto(nullptr);
  std::vector<Ranking> rankings;
  rankings.reserve(searches.size());
  std::vector<const RowSearch*> screened;
  std::vector<Ranking*> of_screened;
  for (const RowSearch& search : searches) {
    Ranking& ranking = rankings.emplace_back(quiet, matrix, search);
    if (count >= 2 * kBlockRows && search.k <= count / kRowsPerKept) {
      screened.push_back(&search);
      of_screened.push_back(&ranking);
    } else {
      ABSL_RETURN_IF_ERROR(ranking.AddRest(0));
    }
  }

  const std::shared_ptr<KeptCodes> kept =
      screened.empty() ? nullptr : KeptCodes::ForSearchOf(quiet, matrix);
  bool coded = false;
  int64_t rows_read = 0;
  for (size_t begin = 0, length = 0; begin < screened.size(); begin += length) {
    const auto rest = absl::MakeConstSpan(screened).subspan(begin);
    length = PassLength(quiet, matrix, rest);
    ABSL_ASSIGN_OR_RETURN(
        const auto screen,
        Screen::Of(quiet, matrix, kept.get(), rest.first(length)));
    ABSL_RETURN_IF_ERROR(RunPass(
        *screen, count, absl::MakeSpan(of_screened).subspan(begin, length)));
    rows_read += screen->rows_read();
    coded |= screen->has_codes();
  }

  std::vector<Tensors> results;
  int64_t rows_scored = 0;
  for (Ranking& ranking : rankings) {
    rows_scored += ranking.rows_scored();
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(), std::move(ranking).Finish());
  }
  context.Explain("search: ",
                  kept    ? "kept 8-bit codes"
                  : coded ? "8-bit codes made on the way"
                          : "plain scan",
                  ", ", searches.size(),
                  searches.size() == 1 ? " query, " : " queries, ", rows_read,
                  " rows read, ", rows_scored, " scored");
  return results;
}

}  // namespace tensord::kernels
