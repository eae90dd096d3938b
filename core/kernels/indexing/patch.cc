#include "core/kernels/indexing/patch.h"

#include <algorithm>

#include "absl/log/check.h"
#include "core/kernels/copy/copy.h"
#include "core/runtime/derived_cache.h"

namespace tensord::kernels {
namespace {

// Where a tensor of `shape` would end in the buffer if it began where `base`
// does.
int64_t EndOf(const Tensor& base, ShapeView shape) {
  return (base.layout().offset + CountOf(shape)) * SizeOf(base.dtype());
}

// Whether the sole holder of `base` could extend it to `shape` without a copy.
bool CanExtend(const Tensor& base, ShapeView shape) {
  const Buffer& buffer = *base.buffer();
  return base.contiguous() &&
         (buffer.growable() || EndOf(base, shape) <= buffer.size());
}

// Moves the buffer's mark from the end of `base` to the end of `shape`.
bool Claim(const Tensor& base, ShapeView shape) {
  return base.buffer()->Claim(EndOf(base, base.shape()), EndOf(base, shape));
}

// A small buffer grows by being copied, so room for half as much again makes
// appending O(1) a row, amortised.
absl::StatusOr<std::shared_ptr<Buffer>> AllocateWithRoom(const Context& context,
                                                         int64_t bytes) {
  constexpr int64_t kMostRoom = 1 << 20;
  auto buffer = context.Allocate(bytes + std::min(bytes / 2, kMostRoom));
  return buffer.ok() ? buffer : context.Allocate(bytes);
}

}  // namespace

bool Patch::overwrites() const {
  return std::ranges::any_of(edits_, &Edit::overwrites);
}

int64_t Patch::peak_count() const {
  int64_t peak = 0;
  for (const Edit& edit : edits_) peak = std::max(peak, CountOf(edit.shape));
  return peak;
}

void Patch::VisitFootprint(VisitRun visit) const {
  for (const Edit& edit : edits_) {
    if (!edit.overwrites) continue;
    if (edit.footprint) {
      edit.footprint(visit);
    } else {
      visit(0, CountOf(edit.shape));
    }
  }
}

bool Patch::WantsSoleOwnership(const Tensor& base) const {
  if (!CanExtend(base, shape())) return false;
  // Claiming nothing asks whether the room after `base` is still free.
  return overwrites() || EndOf(base, shape()) > base.buffer()->reach() ||
         !Claim(base, base.shape());
}

absl::StatusOr<Tensor> Patch::Prepare(const Context& context,
                                      const Tensor& base, bool sole) const {
  const Shape& shape = this->shape();
  Layout layout = Layout::RowMajor(shape);
  if (CanExtend(base, shape) && (sole || !WantsSoleOwnership(base))) {
    Buffer& buffer = *base.buffer();
    const int64_t end = EndOf(base, shape);
    if (end > buffer.size()) ABSL_RETURN_IF_ERROR(buffer.Grow(end));
    if (sole) buffer.SetMark(end);
    if (sole || Claim(base, shape)) {
      layout.offset = base.layout().offset;
      return base.View(std::move(layout));
    }
  }
  const int64_t bytes = CountOf(shape) * SizeOf(base.dtype());
  ABSL_ASSIGN_OR_RETURN(auto buffer, shape == base.shape()
                                         ? context.Allocate(bytes)
                                         : AllocateWithRoom(context, bytes));
  buffer->SetMark(bytes);
  Tensor copy(base.dtype(), std::move(layout), std::move(buffer));
  ABSL_RETURN_IF_ERROR(
      Copy(context, base, copy.View(Layout::RowMajor(base.shape()))));
  return copy;
}

void Patch::Apply(const Context& context, const Tensor& prepared,
                  int64_t base_count) const {
  const Context uncancellable = context.Uncancellable();
  DerivedCache::Repairs repairs(*prepared.buffer());
  for (const Edit& edit : edits_) {
    Layout layout = prepared.layout();
    layout.shape = edit.shape;
    CHECK_OK(edit.apply(uncancellable, prepared.View(std::move(layout))));
  }
  if (!repairs.wanted()) return;
  const int64_t size = SizeOf(prepared.dtype());
  const auto report = [&](int64_t begin, int64_t count) {
    const int64_t first = (prepared.layout().offset + begin) * size;
    if (count > 0) repairs.Report({first, first + count * size});
  };
  VisitFootprint(report);
  // A copy may know the appended bytes from a longer tensor that was here.
  report(base_count, prepared.count() - base_count);
}

}  // namespace tensord::kernels
