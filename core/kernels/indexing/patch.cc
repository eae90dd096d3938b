#include "core/kernels/indexing/patch.h"

#include <algorithm>

#include "absl/log/check.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/fitting.h"
#include "core/kernels/text/codec.h"
#include "core/kernels/text/collection.h"
#include "core/runtime/derived_cache.h"
#include "core/tensor/strings.h"

namespace tensord::kernels {
namespace {

// Where `count` elements would end in the buffer if they began where `base`
// does.
int64_t EndOf(const Tensor& base, int64_t count) {
  return (base.layout().offset + count) * SizeOf(base.dtype());
}

// Whether the sole holder of `base` could extend it to `count` elements without
// a copy.
bool CanExtend(const Tensor& base, int64_t count) {
  const Buffer& buffer = *base.buffer();
  return base.contiguous() &&
         (buffer.growable() || EndOf(base, count) <= buffer.size());
}

// Moves the buffer's mark from the end of `base` to the end of `count`
// elements.
bool Claim(const Tensor& base, int64_t count) {
  return base.buffer()->Claim(EndOf(base, base.count()), EndOf(base, count));
}

// The text of the elements from `begin` up to `end`.
int64_t TextBetween(const Tensor& strings, int64_t begin, int64_t end) {
  int64_t bytes = 0;
  for (; begin < end; ++begin) {
    bytes = SaturatingAdd(bytes, StringAt(strings, begin).text_bytes());
  }
  return bytes;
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

absl::StatusOr<Tensor> ValuesToWrite(const Context& context, Tensor values,
                                     const TensorType& written) {
  ABSL_ASSIGN_OR_RETURN(values,
                        Fitted(context, std::move(values), written.dtype));
  if (!IsString(written.dtype)) return values;
  if (values.count() > 0) {
    ABSL_RETURN_IF_ERROR(context.budget().CheckCouldHold(SaturatingMultiply(
        EncodedBytes(values), written.count() / values.count())));
  }
  return Compact(context, std::move(values));
}

bool Patch::overwrites() const {
  return std::ranges::any_of(edits_, &Edit::overwrites);
}

int64_t Patch::peak_count() const {
  int64_t peak = 0;
  for (const Edit& edit : edits_) peak = std::max(peak, CountOf(edit.shape));
  return peak;
}

int64_t Patch::text_bytes() const {
  int64_t bytes = 0;
  for (const Edit& edit : edits_) bytes = SaturatingAdd(bytes, edit.text_bytes);
  return bytes;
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

bool Patch::ChangesNothing(const Tensor& base) const {
  return !overwrites() && shape() == base.shape();
}

bool Patch::PrefersCopy(const Tensor& base) const {
  const Buffer& buffer = *base.buffer();
  const int64_t size = SizeOf(base.dtype());
  const int64_t bytes = CountOf(shape()) * size;
  const bool frees = (overwrites() && IsSmallPartOf(buffer, bytes)) ||
                     (IsCollectionDue(base) && IsTextPinned(base));
  return frees && !buffer.budget().ShortOf(
                      std::max(base.count(), peak_count()) * size + 2 * bytes);
}

bool Patch::DisturbsOthers(const Tensor& base) const {
  // Text that is appended in place stays with the buffer's other holders.
  if (IsString(base.dtype()) &&
      SaturatingAdd(base.buffer()->strings()->appended(), text_bytes()) >
          base.bytes() / 4) {
    return true;
  }
  // Claiming nothing asks whether the room after `base` is still free.
  return overwrites() || EndOf(base, peak_count()) > base.buffer()->reach() ||
         !Claim(base, base.count()) || IsCollectionDue(base);
}

bool Patch::WantsSoleOwnership(const Tensor& base) const {
  return !ChangesNothing(base) && CanExtend(base, peak_count()) &&
         DisturbsOthers(base) && !PrefersCopy(base);
}

absl::StatusOr<Tensor> Patch::Prepare(const Context& context,
                                      const Tensor& base, bool sole) const {
  if (ChangesNothing(base)) return base;
  const bool strings = IsString(base.dtype());
  if (strings) ABSL_RETURN_IF_ERROR(MakeRoomForText(context, base, sole));
  const int64_t peak = peak_count();
  if (!CanExtend(base, peak) || (!sole && DisturbsOthers(base))) {
    return PrepareCopy(context, base);
  }
  Buffer& buffer = *base.buffer();
  if (EndOf(base, peak) > buffer.size()) {
    ABSL_RETURN_IF_ERROR(buffer.Grow(EndOf(base, peak)));
  }
  if (sole) {
    // The commit may still fail, and then `base` has all its rows.
    buffer.SetMark(EndOf(base, std::max(base.count(), CountOf(shape()))));
  } else if (!Claim(base, peak)) {
    return PrepareCopy(context, base);
  }
  if (strings) buffer.strings()->set_exclusive(sole);
  Layout layout = Layout::RowMajor(shape());
  layout.offset = base.layout().offset;
  return base.View(std::move(layout));
}

absl::StatusOr<Tensor> Patch::PrepareCopy(const Context& context,
                                          const Tensor& base) const {
  const int64_t size = SizeOf(base.dtype());
  const int64_t peak = peak_count();
  ABSL_ASSIGN_OR_RETURN(
      auto buffer, peak > base.count() ? AllocateWithRoom(context, peak * size)
                                       : context.Allocate(base.bytes()));
  buffer->SetMark(CountOf(shape()) * size);
  if (IsString(base.dtype())) {
    buffer->set_strings(std::make_shared<StringBlocks>());
    buffer->strings()->set_garbage(base.buffer()->strings()->garbage());
    buffer->strings()->set_exclusive(true);
  }
  Tensor copy(base.dtype(), Layout::RowMajor(shape()), std::move(buffer));
  ABSL_RETURN_IF_ERROR(
      Copy(context, base, copy.View(Layout::RowMajor(base.shape()))));
  return copy;
}

int64_t Patch::TextInFootprint(const Tensor& strings, int64_t count) const {
  int64_t bytes = 0;
  VisitFootprint([&](int64_t begin, int64_t length) {
    bytes = SaturatingAdd(
        bytes, TextBetween(strings, begin, std::min(begin + length, count)));
  });
  return bytes;
}

absl::Status Patch::MakeRoomForText(const Context& context, const Tensor& base,
                                    bool sole) const {
  StringBlocks& blocks = *base.buffer()->strings();
  if (const bool longest = Claim(base, base.count()); sole || !longest) {
    const int64_t appended = blocks.TakeAppended();
    if (!longest) AddGarbage(base, appended);
  }
  const int64_t brought = text_bytes();
  // The new text exists already, but perhaps on an overdraft. Allocating fails
  // if that still stands and the context allows none.
  const auto check_fits = [&] {
    return brought > 0 && context.budget().ShortOf(0)
               ? context.Allocate(0).status()
               : absl::OkStatus();
  };
  if (sole && base.contiguous() && blocks.garbage() > 0 &&
      !IsTextPinned(base) && (IsCollectionDue(base) || !check_fits().ok())) {
    CollectText(context, base);
    // No undo holds the old text yet, so trying again would free no more.
    blocks.set_garbage(0);
  }
  const absl::Status fits = check_fits();
  if (fits.ok() ||
      (base.contiguous() && brought <= TextInFootprint(base, base.count()))) {
    return absl::OkStatus();
  }
  return WithPrefix(fits, "cannot keep the new strings: ");
}

void Patch::Apply(const Context& context, const Tensor& prepared,
                  int64_t base_count) const {
  const int64_t count = prepared.count();
  if (!overwrites() && count == base_count) return;
  if (!IsString(prepared.dtype())) {
    return ApplyEdits(context, prepared, base_count);
  }
  const int64_t overwritten = TextInFootprint(prepared, base_count);
  const int64_t held = HeldTextBytes(prepared);
  ApplyEdits(context, prepared, base_count);
  const int64_t written =
      SaturatingAdd(TextInFootprint(prepared, std::min(count, base_count)),
                    TextBetween(prepared, base_count, count));
  const int64_t taken_on = HeldTextBytes(prepared) - held;
  AddGarbage(prepared, overwritten);
  AddGarbage(prepared, std::max(taken_on, written) - written);
  if (StringBlocks& blocks = *prepared.buffer()->strings();
      !blocks.exclusive()) {
    blocks.AddAppended(std::min(taken_on, written));
  } else if (IsCollectionDue(prepared)) {
    CollectText(context.Uncancellable(), prepared);
  }
}

absl::StatusOr<Tensor> Patch::Applied(const Context& context,
                                      const Tensor& base) const {
  ABSL_ASSIGN_OR_RETURN(Tensor result, Prepare(context, base));
  Apply(context, result, base.count());
  return Contiguous(context, std::move(result));
}

void Patch::ApplyEdits(const Context& context, const Tensor& prepared,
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
