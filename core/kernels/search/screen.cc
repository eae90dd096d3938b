#include "core/kernels/search/screen.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "core/kernels/search/row_codes.h"
#include "core/kernels/search/shortlist.h"
#include "core/kernels/sort/sort.h"

namespace tensord::kernels {
namespace {

// So many queries repay encoding a block for one use.
constexpr int64_t kQueriesToEncode = 6;

// Rows that survive wait until they are this many, so that their reads overlap.
constexpr int64_t kReadTogether = kBoundedRows - kBlockRows;

constexpr int64_t kLongestStretch = 4;
constexpr int64_t kBurst = kLongestStretch * kBlockRows + 2 * kReadTogether;

// After a block in which the codes ruled out too little, so many do without.
constexpr int kPlainBlocks = 8;

// A thread's work on one search.
struct Track {
  Shortlist shortlist;
  int64_t* waiting = nullptr;  // Up to kBoundedRows rows to be read.
  int64_t waiting_count = 0;
  int plain_blocks = 0;
  bool crowded = false;
  std::optional<int64_t> original;  // A row whose later copies lose.
};

// Whether two rows agree in every bit that their scores are computed from. They
// then tie, which bounds cannot prove.
bool AreCopies(const FloatRows& rows, const Query& query, int64_t a,
               int64_t b) {
  const auto same = [=](const std::byte* data, int64_t stride, int64_t bytes) {
    return std::memcmp(data + a * stride, data + b * stride, bytes) == 0;
  };
  for (const Tensor& column : query.columns) {
    const int64_t size = SizeOf(column.dtype());
    if (!same(column.data(), column.strides()[0] * size, size)) return false;
  }
  const int64_t size = SizeOf(rows.dtype);
  return same(rows.data, rows.stride * size, rows.width * size);
}

}  // namespace

// What one thread does.
class Screen::Lane {
 public:
  explicit Lane(const Screen& screen) : screen_(screen) {}

  absl::Status Allocate() {
    const int64_t searches = std::ssize(screen_.searches_);
    const int64_t product_bytes = searches * kBlockRows * sizeof(int32_t);
    const bool encodes = screen_.has_codes() && searches >= kQueriesToEncode;
    const int64_t code_bytes = encodes ? BlockBytes(screen_.rows_.width) : 0;
    int64_t scratch_bytes = 0;
    int64_t track_bytes = 0;
    for (int i = 0; i < searches; ++i) {
      scratch_bytes =
          std::max(scratch_bytes, screen_.probes_[i].scratch_bytes());
      track_bytes += BytesFor(*screen_.searches_[i]);
    }
    ABSL_ASSIGN_OR_RETURN(
        memory_, screen_.context_.Allocate(product_bytes + code_bytes +
                                           scratch_bytes + track_bytes));
    std::byte* next = memory_->data();
    const auto take = [&next](int64_t bytes) {
      return std::exchange(next, next + bytes);
    };
    products_ = reinterpret_cast<int32_t*>(take(product_bytes));
    codes_ = take(code_bytes);
    scratch_ = take(scratch_bytes);
    std::memset(scratch_, 0, scratch_bytes);
    tracks_.reserve(searches);
    for (const RowSearch* search : screen_.searches_) {
      auto* waiting = reinterpret_cast<int64_t*>(take(BytesFor(*search)));
      auto* rest = reinterpret_cast<std::byte*>(waiting + kBoundedRows);
      tracks_.push_back({Shortlist(search->k, rest), waiting});
    }
    coded_.reserve(searches);
    queries_.reserve(searches);
    return absl::OkStatus();
  }

  // Returns false if a search is crowded afterwards.
  bool Scan(int64_t first_block, int64_t end_block) {
    for (int64_t block = first_block; block < end_block; ++block) {
      ScanBlock(block);
    }
    bool roomy = true;
    for (Track& track : tracks_) {
      track.crowded = !track.shortlist.MakeRoom();
      roomy &= !track.crowded;
    }
    return roomy;
  }

  // Offers the rows that are waiting to the shortlist.
  void Read(int search) {
    Track& track = tracks_[search];
    const Probe& probe = screen_.probes_[search];
    rows_read_ += track.waiting_count;
    int64_t* end = track.waiting + std::exchange(track.waiting_count, 0);
    if (track.original) {
      end = std::remove_if(track.waiting, end, [&](int64_t row) {
        return AreCopies(screen_.rows_, *probe.query, row, *track.original);
      });
    }
    if (end == track.waiting) return;
    std::array<BoundedRow, kBoundedRows> bounded;
    const int64_t count = probe.loops->bound(
        probe, screen_.rows_, absl::MakeSpan(track.waiting, end),
        track.shortlist.threshold(), scratch_, bounded.data());
    for (const auto& [row, low, high] : absl::MakeSpan(bounded.data(), count)) {
      track.shortlist.Offer(row, low, high);
    }
  }

  Track& track(int search) { return tracks_[search]; }
  int64_t rows_read() const { return rows_read_; }

 private:
  void ScanBlock(int64_t block) {
    const int64_t start = block * kBlockRows - screen_.rows_before_;
    first_ = std::max<int64_t>(start, 0);
    count_ = std::min(start + kBlockRows, screen_.rows_.count) - first_;
    // Reading fewer rows than this costs less than a query's share of the
    // codes.
    const int64_t few = std::max<int64_t>(4, 32 / std::ssize(screen_.open_));
    coded_.clear();
    for (const int search : screen_.open_) {
      if (!WantsCodes(search)) {
        AddUnread(search, count_);
      } else if (!screen_.probes_[search].has_mask || !AddUnread(search, few)) {
        coded_.push_back(search);
      }
    }
    if (coded_.empty()) return;
    const auto use = [this](const std::byte* codes) { AddByCodes(codes); };
    if (screen_.kept_ &&
        screen_.kept_->Use(block, screen_.rows_, first_, use)) {
      return;
    }
    if (std::ssize(coded_) >= kQueriesToEncode) {
      EncodeBlock(screen_.rows_, first_, screen_.center_.data<float>(),
                  kAllPanels, codes_);
      return AddByCodes(codes_);
    }
    for (const int search : coded_) AddUnread(search, count_);
  }

  bool WantsCodes(int search) {
    Track& track = tracks_[search];
    if (track.plain_blocks > 0) {
      --track.plain_blocks;
      return false;
    }
    return screen_.probes_[search].has_codes() && count_ == kBlockRows &&
           !std::isnan(track.shortlist.threshold());
  }

  Contest ContestOf(const Track& track) const {
    return {first_, count_, track.shortlist.threshold()};
  }

  // Adds the block's rows that no mask rules out, unless there are too many.
  bool AddUnread(int search, int64_t most) {
    const Probe& probe = screen_.probes_[search];
    Track& track = tracks_[search];
    const int64_t count =
        probe.loops->list_unread(probe, ContestOf(track), most, scratch_,
                                 track.waiting + track.waiting_count);
    if (count <= most) Add(search, count);
    return count <= most;
  }

  void AddByCodes(const std::byte* codes) {
    queries_.clear();
    for (const int search : coded_) {
      queries_.push_back(screen_.probes_[search].coded);
    }
    MultiplyCodes(codes, screen_.rows_.width, queries_, products_);
    CodedBlock block = {codes, products_, std::ssize(coded_) * kPanelRows};
    for (const int search : coded_) {
      const Probe& probe = screen_.probes_[search];
      Track& track = tracks_[search];
      const int64_t count = probe.loops->list_by_codes(
          probe, screen_.rows_, ContestOf(track), block, scratch_,
          track.waiting + track.waiting_count);
      if (count > kBlockRows * 3 / 4) track.plain_blocks = kPlainBlocks;
      Add(search, count);
      block.products += kPanelRows;
    }
  }

  // Takes in the `count` rows that have been listed after the waiting ones.
  void Add(int search, int64_t count) {
    Track& track = tracks_[search];
    track.waiting_count += count;
    if (track.waiting_count >= kReadTogether) Read(search);
  }

  const Screen& screen_;
  std::shared_ptr<Buffer> memory_;
  int32_t* products_ = nullptr;
  std::byte* codes_ = nullptr;  // For a block that has none kept.
  std::byte* scratch_ = nullptr;
  std::vector<Track> tracks_;
  int64_t rows_read_ = 0;

  // The rows of the block at hand, and the searches that use its codes.
  int64_t first_ = 0;
  int64_t count_ = 0;
  std::vector<int> coded_;
  std::vector<QueryCodes> queries_;
};

int64_t Screen::BytesFor(const RowSearch& search) {
  return kBoundedRows * int64_t{sizeof(int64_t)} +
         Shortlist::Bytes(search.k, kBurst);
}

Screen::Screen(const Context& context, const Tensor& matrix, KeptCodes* kept,
               absl::Span<const RowSearch* const> searches)
    : context_(context),
      rows_(matrix),
      kept_(kept),
      searches_(searches),
      rows_before_(kept ? KeptCodes::RowsBefore(matrix) : 0),
      end_block_(CeilDivide(rows_before_ + rows_.count, kBlockRows)),
      next_block_(rows_before_ / kBlockRows),
      open_(searches.size()) {
  std::iota(open_.begin(), open_.end(), 0);
  constexpr int64_t kStretchesPerThread = 16;
  stretch_ = std::clamp<int64_t>(
      rows_.count / kBlockRows / kStretchesPerThread / context.pool().threads(),
      1, kLongestStretch);
}

Screen::~Screen() = default;

absl::StatusOr<std::unique_ptr<Screen>> Screen::Of(
    const Context& context, const Tensor& matrix, KeptCodes* kept,
    absl::Span<const RowSearch* const> searches) {
  std::unique_ptr<Screen> screen(new Screen(context, matrix, kept, searches));
  if (kept != nullptr) {
    screen->center_ = kept->center();
  } else if (std::ssize(searches) >= kQueriesToEncode) {
    ABSL_ASSIGN_OR_RETURN(screen->center_, CenterOf(context, screen->rows_));
  }
  for (const RowSearch* search : searches) {
    ABSL_ASSIGN_OR_RETURN(
        screen->probes_.emplace_back(),
        Probe::Of(context, search->query,
                  screen->has_codes() ? &screen->center_ : nullptr));
  }
  for (int i = context.Workers(screen->Stretches()); i > 0; --i) {
    screen->lanes_.push_back(std::make_unique<Lane>(*screen));
    ABSL_RETURN_IF_ERROR(screen->lanes_.back()->Allocate());
  }
  return screen;
}

Work Screen::Stretches() const {
  // A query's share of a row's codes costs about a tenth of reading the row.
  return {
      CeilDivide(end_block_ - next_block_, stretch_),
      stretch_ * kBlockRows * rows_.width * (std::ssize(searches_) + 4) / 10};
}

absl::Status Screen::Advance() {
  std::atomic<bool> crowded = false;
  // Blocks are taken in order, whichever range a thread has been given, so that
  // each thread meets rows in order and none is left behind when they stop.
  return context_.ParallelFor(
      Stretches(), [&](int worker, int64_t begin, int64_t end) {
        for (; begin < end && !crowded; ++begin) {
          const int64_t first = next_block_.fetch_add(stretch_);
          const int64_t last = std::min(first + stretch_, end_block_);
          if (!lanes_[worker]->Scan(first, last)) crowded = true;
        }
      });
}

bool Screen::crowded(int search) const {
  return std::ranges::any_of(
      lanes_, [=](const auto& lane) { return lane->track(search).crowded; });
}

absl::StatusOr<Tensor> Screen::TakeCandidates(int search) {
  const int64_t k = searches_[search]->k;
  ABSL_ASSIGN_OR_RETURN(
      const auto scratch,
      context_.Allocate(k * std::ssize(lanes_) * int64_t{sizeof(double)}));
  auto* const lows = scratch->as<double>();
  double* end = lows;
  for (const auto& lane : lanes_) {
    lane->Read(search);
    end = std::ranges::copy(lane->track(search).shortlist.lows(), end).out;
  }
  double reached = std::numeric_limits<double>::quiet_NaN();
  if (end - lows >= k) {
    std::nth_element(lows, lows + k - 1, end, std::greater());
    reached = lows[k - 1];
  }
  int64_t count = 0;
  for (const auto& lane : lanes_) {
    lane->track(search).shortlist.Prune(reached);
    count += std::ssize(lane->track(search).shortlist.candidates());
  }
  ABSL_ASSIGN_OR_RETURN(Tensor rows,
                        Tensor::Allocate(context_, Dtype::kI64, {count}));
  auto* next = rows.mutable_data<int64_t>();
  for (const auto& lane : lanes_) {
    Track& track = lane->track(search);
    for (const auto& candidate : track.shortlist.candidates()) {
      *next++ = candidate.row;
    }
    track.shortlist.Clear();
    track.crowded = false;
  }
  return Sort(context_, rows, 0, Direction::kAscending);
}

void Screen::Raise(int search, double merit) {
  for (const auto& lane : lanes_) lane->track(search).shortlist.Raise(merit);
}

void Screen::RuleOutCopiesOf(int search, int64_t row) {
  for (const auto& lane : lanes_) lane->track(search).original = row;
}

void Screen::Close(int search) { std::erase(open_, search); }

int64_t Screen::rows_passed() const {
  return std::min(next_block_ * kBlockRows - rows_before_, rows_.count);
}

int64_t Screen::rows_read() const {
  int64_t count = 0;
  for (const auto& lane : lanes_) count += lane->rows_read();
  return count;
}

}  // namespace tensord::kernels
