#include "server/persistence/slow_read.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/kernels/copy/copy.h"
#include "core/kernels/text/codec.h"
#include "core/runtime/overdraft.h"
#include "core/runtime/rounding.h"

namespace tensord::persistence {
namespace {

// A session that is full even without its derived copies can still be written
// while it is dumped, on half of the overdraft. The other half stays with
// running programs.
bool ChargeForBlock(const Context& context, int64_t bytes) {
  if (context.Charge(bytes).ok()) return true;
  Budget& budget = context.budget();
  const Budget* full = budget.ShortOf(bytes);
  const int64_t spared = full ? OverdraftOn(full->limit()) / 2 : 0;
  if (!budget.Charge(bytes + spared, Overdraft::kAllowed).ok()) return false;
  budget.Refund(spared);
  return true;
}

}  // namespace

bool SlowReads::IsSoleOwner(const Tensor& owner) const {
  if (owner.unique()) return true;
  const absl::MutexLock lock(mutex_);
  const auto found = by_buffer_.find(owner.buffer().get());
  const int64_t reads = found == by_buffer_.end() ? 0 : found->second.size();
  return owner.buffer().use_count() == 1 + reads;
}

absl::StatusOr<Tensor> SlowReads::PrepareInPlace(const Context& context,
                                                 const kernels::Patch& patch,
                                                 const Tensor& base) {
  const absl::MutexLock lock(mutex_);
  const auto found = by_buffer_.find(base.buffer().get());
  if (found == by_buffer_.end()) {
    return patch.Prepare(context, base, /*sole=*/true);
  }
  // Rows that the patch drops stay claimed, since its commit may still fail.
  int64_t mark =
      (base.layout().offset + std::max(base.count(), CountOf(patch.shape()))) *
      SizeOf(base.dtype());
  // A copy, since ending a read takes it off the list.
  const auto reads = found->second;
  for (SlowRead* read : reads) {
    mark = std::max(mark, read->Needed().second);
    if (!read->Preserve(context, patch, base)) read->End();
  }
  absl::StatusOr<Tensor> prepared = patch.Prepare(context, base, /*sole=*/true);
  if (IsString(base.dtype()) && absl::IsResourceExhausted(prepared.status())) {
    // What fills the session may be the overwritten text that they keep.
    for (SlowRead* read : reads) read->End();
    return patch.Prepare(context, base, /*sole=*/true);
  }
  // An append before the end of a longer version has to come through here too.
  if (prepared.ok()) base.buffer()->SetMark(mark);
  return prepared;
}

SlowRead::SlowRead(Tensor tensor, std::shared_ptr<SlowReads> reads)
    : reads_(reads ? std::move(reads) : std::make_shared<SlowReads>(nullptr)),
      bytes_(kernels::EncodedBytes(tensor)),
      element_bytes_(IsString(tensor.dtype()) ? 1 : SizeOf(tensor.dtype())),
      tensor_(std::move(tensor)),
      text_(tensor_.buffer()->strings()) {
  const absl::MutexLock lock(reads_->mutex_);
  reads_->by_buffer_[tensor_.buffer().get()].push_back(this);
}

SlowRead::~SlowRead() {
  const absl::MutexLock lock(reads_->mutex_);
  End();
}

// The buffer goes under the mutex, so that IsSoleOwner never finds a holder
// that is no longer listed.
void SlowRead::End() {
  reads_->mutex_.AssertHeld();
  if (tensor_.buffer() == nullptr) return;
  const auto listed = reads_->by_buffer_.find(tensor_.buffer().get());
  listed->second.erase(std::ranges::find(listed->second, this));
  if (listed->second.empty()) reads_->by_buffer_.erase(listed);
  DropBlocksBefore(std::numeric_limits<int64_t>::max());
  text_.reset();
  tensor_ = Tensor();
}

absl::Status SlowRead::Next(int64_t bytes, void* to) {
  const absl::ReaderMutexLock lock(reads_->mutex_);
  if (tensor_.buffer() == nullptr) {
    return Error(Reason::kSnapshotTooOld,
                 "the session has no room to keep all that was overwritten "
                 "while this was being read: read it again");
  }
  if (IsString(tensor_.dtype())) {
    Encode(absl::MakeSpan(static_cast<char*>(to), bytes));
  } else {
    Peek(bytes / element_bytes_, to);
    read_ += bytes / element_bytes_;
  }
  if (!blocks_.empty()) DropBlocksBefore(Needed().first / kBlockBytes);
  return absl::OkStatus();
}

// A string that is partly read still counts as unread, so it is preserved.
void SlowRead::Encode(absl::Span<char> to) {
  std::array<StringElement, 256> batch;
  while (!to.empty() && read_ < tensor_.count()) {
    const int64_t count = std::min(std::ssize(batch), tensor_.count() - read_);
    Peek(count, batch.data());
    absl::Span<const StringElement> rest = absl::MakeSpan(batch).first(count);
    to.remove_prefix(kernels::EncodeStrings(rest, read_of_next_, to));
    read_ += count - std::ssize(rest);
  }
}

void SlowRead::Peek(int64_t count, void* to) const {
  if (blocks_.empty()) return kernels::CopyRange(tensor_, read_, count, to);
  Gather(count, static_cast<std::byte*>(to));
}

std::pair<int64_t, int64_t> SlowRead::Needed() const {
  if (read_ == tensor_.count()) return {0, 0};
  auto [begin, end] = tensor_.layout().Span();
  if (tensor_.contiguous()) begin += read_;
  const int64_t unit = SizeOf(tensor_.dtype());
  return {begin * unit, end * unit};
}

bool SlowRead::Preserve(const Context& context, const kernels::Patch& patch,
                        const Tensor& base) {
  const auto [needed_begin, needed_end] = Needed();
  const int64_t unit = SizeOf(base.dtype());
  bool fits = true;
  const auto preserve = [&](int64_t element, int64_t count) {
    const int64_t begin = (base.layout().offset + element) * unit;
    const int64_t end = std::min(begin + count * unit, needed_end);
    for (int64_t block = std::max(begin, needed_begin) / kBlockBytes;
         fits && block < CeilDivide(end, kBlockBytes); ++block) {
      const auto next = blocks_.lower_bound(block);
      if (next != blocks_.end() && next->first == block) continue;
      fits = ChargeForBlock(context, kBlockCost);
      if (!fits) break;
      const int64_t offset = block * kBlockBytes;
      std::memcpy(blocks_.try_emplace(next, block)->second.data(),
                  base.buffer()->data() + offset,
                  std::min(kBlockBytes, needed_end - offset));
    }
  };
  patch.VisitFootprint(preserve);
  // The room that it grows into may hold rows of an earlier, longer version.
  const int64_t added = patch.peak_count() - base.count();
  if (added > 0) preserve(base.count(), added);
  return fits;
}

void SlowRead::Gather(int64_t count, std::byte* to) const {
  const Layout layout = tensor_.layout().Coalesced();
  const int64_t unit = SizeOf(tensor_.dtype());
  const int64_t extent = layout.shape.back();
  const int64_t stride = layout.strides.back();
  for (int64_t next = read_; next < read_ + count;) {
    const int64_t length =
        std::min(extent - next % extent, read_ + count - next);
    const int64_t adjacent = stride == 1 ? length : 1;
    const int64_t first = layout.PositionOf(next);
    for (int64_t i = 0; i < length; i += adjacent) {
      const int64_t begin = (first + i * stride) * unit;
      CopyBytes(begin, begin + adjacent * unit, to);
      to += adjacent * unit;
    }
    next += length;
  }
}

// It does not touch the buffer where a block is kept, since a patch may be
// writing there.
void SlowRead::CopyBytes(int64_t begin, int64_t end, std::byte* to) const {
  for (auto kept = blocks_.lower_bound(begin / kBlockBytes); begin < end;) {
    const int64_t start =
        kept == blocks_.end() ? end : kept->first * kBlockBytes;
    const bool intact = begin < start;
    const int64_t stop = std::min(end, intact ? start : start + kBlockBytes);
    const std::byte* from = intact ? tensor_.buffer()->data() + begin
                                   : (kept++)->second.data() + (begin - start);
    to = std::copy_n(from, stop - begin, to);
    begin = stop;
  }
}

void SlowRead::DropBlocksBefore(int64_t block) {
  const int64_t before = std::ssize(blocks_);
  blocks_.erase(blocks_.begin(), blocks_.lower_bound(block));
  const int64_t dropped = before - std::ssize(blocks_);
  if (dropped > 0) reads_->budget_->Refund(dropped * kBlockCost);
}

}  // namespace tensord::persistence
