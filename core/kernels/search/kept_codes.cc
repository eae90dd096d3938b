#include "core/kernels/search/kept_codes.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/kernels/search/row_codes.h"
#include "core/tensor/derived.h"

namespace tensord::kernels {
namespace {

// A smaller matrix stays in the CPU's caches.
constexpr int64_t kSmallestMatrixBytes = 2 << 20;

// Appended rows get codes once they are this part of all, so segments are few.
constexpr int64_t kGrowthParts = 64;

constexpr uint32_t kBusy = kAllPanels + 1;

int64_t BytesOf(int64_t blocks, int64_t width) {
  return blocks * (BlockBytes(width) + int64_t{sizeof(std::atomic<uint32_t>)});
}

// Whether the rows are adjacent, and codes for them pay and are small enough.
bool Suits(const Tensor& matrix) {
  const int64_t width = matrix.shape()[1];
  // The rest of the 30% is for the center, and for rounding up to pages.
  return matrix.contiguous() && matrix.bytes() >= kSmallestMatrixBytes &&
         1000 * BytesOf(1, width) <=
             297 * kBlockRows * width * SizeOf(matrix.dtype());
}

// With some to spare, so that the next request does not evict them.
bool HasRoom(const Context& context, int64_t bytes) {
  return context.budget().ShortOf(bytes + bytes / 4) == nullptr;
}

// Decides when a matrix has earned codes. Making them costs a few scans, so
// each time that they are lost it takes more searches to earn them again.
class Demand : public Derived {
 public:
  int64_t bytes() const override { return 0; }
  bool Repair(const Buffer&, ByteRange) override { return true; }

  // Counts a search that found no codes. True for one caller of those at once.
  bool Earns(bool has_room) {
    int searches = ++searches_;
    if (searches < (has_room ? needed_.load() : kToEvict) ||
        !searches_.compare_exchange_strong(searches, 0)) {
      return false;
    }
    needed_ = std::min(4 * needed_, kToEvict);
    return true;
  }

 private:
  // So many earn the room of other copies. Two matrices that take turns then
  // spend about 1% of their time on codes.
  static constexpr int kToEvict = 256;

  std::atomic<int> searches_ = 0;
  std::atomic<int> needed_ = 2;
};

}  // namespace

// Searches hold the codes and not their entry, so that evicting it makes room
// at once, even in the middle of a pass.
class KeptCodes::Entry : public Derived {
 public:
  explicit Entry(std::shared_ptr<KeptCodes> codes) : codes_(std::move(codes)) {}
  ~Entry() override { codes_->Release(); }

  static std::shared_ptr<KeptCodes> CodesOf(
      const std::shared_ptr<Entry>& entry) {
    return entry ? entry->codes_ : nullptr;
  }

  int64_t bytes() const override {
    return BytesOf(codes_->blocks_, codes_->width_);
  }
  bool Repair(const Buffer&, ByteRange changed) override {
    return codes_->MarkStale(changed);
  }

 private:
  const std::shared_ptr<KeptCodes> codes_;
};

std::shared_ptr<KeptCodes> KeptCodes::ForSearchOf(const Context& context,
                                                  const Tensor& matrix) {
  if (!Suits(matrix)) return nullptr;
  const int64_t width = matrix.shape()[1];
  const int64_t before = RowsBefore(matrix);
  Layout layout = Layout::RowMajor({before + matrix.shape()[0], width});
  layout.offset = matrix.layout().offset - before * width;
  const Tensor whole = matrix.View(std::move(layout));
  const int64_t blocks = whole.shape()[0] / kBlockRows;

  const auto slot = DerivedSlot<Entry>::OfRows(whole);
  std::shared_ptr<KeptCodes> codes = Entry::CodesOf(slot.Find());
  // It is found second, so that it is evicted second.
  const auto demand = DerivedSlot<Demand>::OfRows(whole).FindOrMake(
      [] { return std::make_shared<Demand>(); });
  if (codes) {
    codes->Extend(context, blocks, /*may_evict=*/false);
    return codes;
  }
  if (blocks == 0 ||
      !(*demand)->Earns(HasRoom(context, BytesOf(blocks, width)))) {
    return nullptr;
  }
  absl::StatusOr<Tensor> center = CenterOf(context, FloatRows(matrix));
  if (!center.ok()) return nullptr;
  // The entry comes before the memory, so that no other caller gets some too.
  codes = Entry::CodesOf(slot.Keep(std::make_shared<Entry>(
      std::make_shared<KeptCodes>(whole, *std::move(center)))));
  if (codes->Extend(context, blocks, /*may_evict=*/true)) return codes;
  slot.Drop();
  return nullptr;
}

int64_t KeptCodes::RowsBefore(const Tensor& matrix) {
  return matrix.layout().offset / matrix.shape()[1];
}

KeptCodes::KeptCodes(const Tensor& whole, Tensor center)
    : width_(whole.shape()[1]),
      start_(whole.layout().offset * SizeOf(whole.dtype())),
      row_bytes_(width_ * SizeOf(whole.dtype())),
      center_(std::move(center)) {}

bool KeptCodes::Use(int64_t block, const FloatRows& rows, int64_t first,
                    absl::FunctionRef<void(const std::byte*)> use) {
  const absl::ReaderMutexLock lock(mutex_);
  const auto [codes, state] = Find(block);
  if (codes == nullptr) return false;
  if (uint32_t stale = state->load(std::memory_order_acquire); stale != 0) {
    if (stale == kBusy || !state->compare_exchange_strong(stale, kBusy)) {
      return false;
    }
    EncodeBlock(rows, first, center_.data<float>(), stale, codes);
    state->store(0, std::memory_order_release);
  }
  use(codes);
  return true;
}

KeptCodes::Block KeptCodes::Find(int64_t block) const {
  if (block >= blocks_) return {};
  const Segment& segment =
      *(std::ranges::upper_bound(segments_, block, {}, &Segment::first) - 1);
  std::byte* const codes = segment.buffer->data();
  auto* const states = reinterpret_cast<std::atomic<uint32_t>*>(
      codes + segment.count * BlockBytes(width_));
  const int64_t index = block - segment.first;
  return {codes + index * BlockBytes(width_), states + index};
}

bool KeptCodes::Extend(const Context& context, int64_t blocks, bool may_evict) {
  if (extending_.exchange(true)) return true;
  const absl::Cleanup done = [this] { extending_ = false; };
  const int64_t first = blocks_;
  const int64_t count = blocks - first;
  if (count <= first / kGrowthParts) return true;
  const int64_t bytes = BytesOf(count, width_);
  if (!may_evict && !HasRoom(context, bytes)) return false;
  Context within_limits = context;
  within_limits.set_overdraft(Overdraft::kRefused);
  auto buffer = within_limits.Allocate(bytes);
  if (!buffer.ok()) return false;
  std::uninitialized_fill_n(reinterpret_cast<std::atomic<uint32_t>*>(
                                (*buffer)->data() + count * BlockBytes(width_)),
                            count, kAllPanels);
  const absl::MutexLock lock(mutex_);
  if (released_) return false;
  segments_.push_back({first, count, *std::move(buffer)});
  blocks_ = blocks;
  return true;
}

bool KeptCodes::MarkStale(ByteRange changed) {
  const absl::ReaderMutexLock lock(mutex_);
  const int64_t panel_bytes = kPanelRows * row_bytes_;
  const int64_t panels = blocks_ * kBlockPanels;
  const int64_t begin =
      std::max<int64_t>(changed.begin - start_, 0) / panel_bytes;
  const int64_t end = std::min(
      panels,
      CeilDivide(std::max<int64_t>(changed.end - start_, 0), panel_bytes));
  // A matrix that is rewritten between searches is better scanned as it is.
  if (2 * (end - begin) > panels) return false;
  for (int64_t panel = begin; panel < end; ++panel) {
    Find(panel / kBlockPanels).state->fetch_or(1 << (panel % kBlockPanels));
  }
  return true;
}

void KeptCodes::Release() {
  std::vector<Segment> freed;
  const absl::MutexLock lock(mutex_);
  freed.swap(segments_);
  blocks_ = 0;
  released_ = true;
}

}  // namespace tensord::kernels
