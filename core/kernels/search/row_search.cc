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

// The most bytes of rows that are scored at once.
constexpr int64_t kScoredBytes = 2 << 20;

// The same for the numbers of rows that no bounds have narrowed down.
constexpr int64_t kListedBytes = 512 << 10;

// So many queries keep a pass busy, and their codes stay in the cache.
constexpr int64_t kMostInAPass = 64;

// Bounds pay for a search that keeps at most one row in this many.
constexpr int64_t kRowsPerKept = 64;

// They also do if, for each row that it keeps, each thread meets this many rows
// and this many elements.
constexpr int64_t kRowsMetPerKept = 8;
constexpr int64_t kElementsMetPerKept = 1536;

// They do not for a search that has had to score more than one row in this
// many.
constexpr int64_t kRowsPerScored = 4;

Tensor Part(const Tensor& vector, int64_t begin, int64_t count) {
  return vector.View(vector.layout().Sliced(0, begin, count));
}

// `bytes` of scratch, or less if memory is short. The rest of the room is for
// what is computed from it.
int64_t Affordable(const Context& context, int64_t bytes) {
  constexpr int64_t kLeast = 16 << 10;
  while (bytes > kLeast && context.budget().ShortOf(4 * bytes)) bytes /= 2;
  return bytes;
}

// The best of some rows of a search, by their exact scores.
class Leaders {
 public:
  Leaders(const Context& context, const Tensor& matrix, const RowSearch& search)
      : context_(context),
        search_(search),
        count_(matrix.shape()[0]),
        row_bytes_(matrix.shape()[1] * SizeOf(search.query.formula->dtype)) {}

  int64_t rows_scored() const { return rows_scored_; }

  // `rows` ascend, from after those that were added before.
  absl::Status Add(Tensor rows) {
    rows_scored_ += rows.count();
    ABSL_ASSIGN_OR_RETURN(Tensor scores, Score(rows));
    if (rows_) {
      // Rows that tie stay in ascending order.
      ABSL_ASSIGN_OR_RETURN(scores, Joined(scores_, scores));
      ABSL_ASSIGN_OR_RETURN(rows, Joined(*rows_, rows));
    }
    const int64_t k = std::min(search_.k, rows.count());
    Direction direction = search_.query.direction;
    Tensor keys = scores;
    if (search_.query.nan_wins && direction == Direction::kAscending) {
      ABSL_ASSIGN_OR_RETURN(keys, Evaluate(context_, Call("negative", {keys})));
      direction = Direction::kDescending;
    }
    ABSL_ASSIGN_OR_RETURN(const Tensors best,
                          TopK(context_, keys, 0, k, direction));
    ABSL_ASSIGN_OR_RETURN(scores_, Take(context_, scores, best[1], 0));
    ABSL_ASSIGN_OR_RETURN(rows_, Take(context_, rows, best[1], 0));
    return absl::OkStatus();
  }

  // Adds all selected rows from `first` on.
  absl::Status AddRest(int64_t first) {
    const bool* const selected = search_.query.selected;
    const int64_t most =
        std::max(Affordable(context_, kListedBytes) / SizeOf(Dtype::kI64),
                 2 * search_.k);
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

  // The k-th best row, if there is one.
  std::optional<int64_t> Last() const {
    if (scores_.count() < search_.k) return std::nullopt;
    return rows_->At(search_.k - 1).As<int64_t>();
  }

  // The k-th best merit, if there is one and it is not a NaN that loses.
  std::optional<double> Threshold() const {
    if (scores_.count() < search_.k) return std::nullopt;
    const auto score = scores_.At(search_.k - 1).As<double>();
    if (search_.query.direction == Direction::kDescending) return score;
    if (std::isnan(score) && !search_.query.nan_wins) return std::nullopt;
    return -score;
  }

  absl::StatusOr<Tensors> Finish() && {
    const bool* const selected = search_.query.selected;
    if (selected != nullptr) {
      ABSL_ASSIGN_OR_RETURN(const Tensor order, ArgSort(context_, *rows_, 0,
                                                        Direction::kAscending));
      auto* const rows = rows_->mutable_data<int64_t>();
      int64_t previous = 0;
      int64_t position = 0;
      for (const int64_t i :
           absl::MakeSpan(order.data<int64_t>(), order.count())) {
        position += CountSelected(selected + previous, rows[i] - previous);
        previous = std::exchange(rows[i], position);
      }
    }
    return Tensors{std::move(scores_), *std::move(rows_)};
  }

 private:
  absl::StatusOr<Tensor> Joined(const Tensor& a, const Tensor& b) const {
    return Concat(context_, {a, b}, 0, {a.dtype(), {a.count() + b.count()}});
  }

  absl::StatusOr<Tensor> Score(const Tensor& rows) const {
    const int64_t count = rows.count();
    const int64_t most =
        CeilDivide(Affordable(context_, kScoredBytes), row_bytes_);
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
  int64_t row_bytes_;
  int64_t rows_scored_ = 0;
  std::optional<Tensor> rows_;  // Best first.
  Tensor scores_;
};

// Scores a search's candidates so far, and decides how it goes on.
absl::Status Settle(Screen& screen, int search, Leaders& leaders) {
  // Exact scores get one chance to end the ties that have crowded it.
  const bool first = leaders.rows_scored() == 0;
  ABSL_ASSIGN_OR_RETURN(Tensor rows, screen.TakeCandidates(search));
  ABSL_RETURN_IF_ERROR(leaders.Add(std::move(rows)));
  const std::optional<double> merit = leaders.Threshold();
  if (merit && std::isnan(*merit)) {
    screen.Close(search);  // Nothing beats the NaNs that it has.
  } else if (!first &&
             leaders.rows_scored() > screen.rows_passed() / kRowsPerScored) {
    screen.Close(search);
    return leaders.AddRest(screen.rows_passed());
  } else if (const std::optional<int64_t> last = leaders.Last()) {
    screen.RuleOutCopiesOf(search, *last);
    if (merit) screen.Raise(search, *merit);
  }
  return absl::OkStatus();
}

absl::Status RunPass(Screen& screen, int64_t rows,
                     absl::Span<Leaders* const> all_leaders) {
  while (screen.rows_passed() < rows && !screen.open().empty()) {
    ABSL_RETURN_IF_ERROR(screen.Advance());
    for (const int search : std::vector(screen.open())) {
      if (screen.rows_passed() < rows && !screen.crowded(search)) continue;
      ABSL_RETURN_IF_ERROR(Settle(screen, search, *all_leaders[search]));
    }
  }
  return absl::OkStatus();
}

int64_t BytesInAPass(const Context& context, const RowSearch& search) {
  return Screen::BytesFor(search) * context.pool().threads();
}

// Whether a pass would save the search work, and has room for it.
bool GainsFromBounds(const Context& context, const Tensor& matrix,
                     const RowSearch& search) {
  const int64_t rows = matrix.shape()[0];
  const int64_t rows_met =
      std::max(kRowsMetPerKept, kElementsMetPerKept / matrix.shape()[1]);
  const int64_t rows_per_kept =
      std::min(kRowsPerKept, rows_met * context.pool().threads());
  return rows >= 2 * kBlockRows && search.k <= rows / rows_per_kept &&
         context.budget().ShortOf(3 * BytesInAPass(context, search)) == nullptr;
}

// How many of `searches` the next pass takes, so that the passes are even and
// their memory is small beside the matrix.
size_t PassLength(const Context& context, const Tensor& matrix,
                  absl::Span<const RowSearch* const> searches) {
  const int64_t count = std::ssize(searches);
  const int64_t even = CeilDivide(count, CeilDivide(count, kMostInAPass));
  int64_t room =
      Affordable(context, std::max<int64_t>(matrix.bytes() / 16, 4 << 20));
  int64_t length = 0;
  for (; length < even && room > 0; ++length) {
    room -= BytesInAPass(context, *searches[length]);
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
  std::vector<Leaders> all_leaders;
  all_leaders.reserve(searches.size());
  std::vector<const RowSearch*> screened;
  std::vector<Leaders*> of_screened;
  for (const RowSearch& search : searches) {
    Leaders& leaders = all_leaders.emplace_back(quiet, matrix, search);
    if (GainsFromBounds(context, matrix, search)) {
      screened.push_back(&search);
      of_screened.push_back(&leaders);
    } else {
      ABSL_RETURN_IF_ERROR(leaders.AddRest(0));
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
  for (Leaders& leaders : all_leaders) {
    rows_scored += leaders.rows_scored();
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(), std::move(leaders).Finish());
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
