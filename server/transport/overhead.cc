#include "server/transport/overhead.h"

#include <algorithm>

#include "core/runtime/heap.h"
#include "core/runtime/rounding.h"

namespace tensord::transport {
namespace {

// The budget is charged in steps, so most changes touch only one counter.
constexpr int64_t kStepBytes = 1 << 20;
// Left in the budget for the names and request ids that any write needs.
constexpr int64_t kSparedBytes = 4 << 20;

constexpr int64_t MarginOf(Overhead::Use use) {
  return static_cast<int64_t>(use) * (1 << 20);
}
static_assert(MarginOf(Overhead::Use::kReading) == Overhead::kReserveBytes);

}  // namespace

void Overhead::Hold::Set(int64_t bytes) {
  const int64_t more = bytes - std::exchange(bytes_, bytes);
  if (more == 0) return;
  const int64_t used = overhead_->used_ += more;
  if (more < 0) return;
  overhead_->Cover(used);
  ExpectResident(more, overhead_->process());
}

std::optional<Overhead::Hold> Overhead::Take(int64_t bytes, Use use) {
  const int64_t margin = MarginOf(use);
  int64_t before = used_;
  do {
    const int64_t lacking = before + bytes - margin - charged_;
    if (lacking > 0 && lacking > Room()) {
      NoteShortage();
      return std::nullopt;
    }
  } while (bytes > 0 && !used_.compare_exchange_weak(before, before + bytes));
  Hold hold(this);
  hold.bytes_ = bytes;
  Cover(before + bytes + std::max<int64_t>(-margin, 0));
  // A tensor may have taken the room meanwhile.
  if (before + bytes - margin > charged_) return std::nullopt;
  if (bytes > 0) ExpectResident(bytes, process());
  return hold;
}

Overhead::Hold Overhead::Force(int64_t bytes) {
  Hold hold(this);
  hold.Set(bytes);
  return hold;
}

bool Overhead::WouldCrowdTensors(int64_t bytes) const {
  return refundable() + Room() - bytes + MarginOf(Use::kLargeMessage) <
         options_.owed_to_tensors();
}

bool Overhead::IsTight() const {
  return refundable() + Room() < -MarginOf(Use::kLargeMessage);
}

bool Overhead::IsShort() const {
  return Instant::clock::now() < short_until_.load();
}

void Overhead::NoteShortage() {
  short_until_ = Instant::clock::now() + std::chrono::seconds(3);
}

void Overhead::Refund(absl::FunctionRef<void()> trim) {
  const int64_t before = used_;
  trim();
  const absl::MutexLock lock(mutex_);
  const int64_t spare =
      charged_ - RoundUp(std::max(before, used()), kStepBytes);
  if (spare <= 0) return;
  charged_ -= spare;
  options_.process->Refund(spare);
}

int64_t Overhead::Room() const {
  return std::max<int64_t>(
      options_.process->limit() - options_.process->used() - kSparedBytes, 0);
}

void Overhead::Cover(int64_t bytes) {
  if (bytes <= charged_) return;
  const absl::MutexLock lock(mutex_);
  const int64_t more = std::min(RoundUp(bytes, kStepBytes) - charged_, Room());
  if (more <= 0 || !options_.process->Charge(more).ok()) return;
  charged_ += more;
  options_.on_growth();
}

}  // namespace tensord::transport
