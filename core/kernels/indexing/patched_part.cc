#include "core/kernels/indexing/patched_part.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "core/kernels/copy/copy.h"
#include "core/tensor/strings.h"

namespace tensord::kernels {
namespace {

int64_t PageBytes() {
  static const int64_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

}  // namespace

PatchedPart::PatchedPart(const Tensor& base, const Patch& patch)
    : base_(base),
      patch_(patch),
      bytes_(std::max(base.count(), patch.peak_count()) * SizeOf(base.dtype())),
      worthwhile_(base.contiguous() && bytes_ > kLeastBytes) {
  if (!worthwhile_) return;
  Include(base.count(), patch.peak_count() - base.count());
  patch.VisitFootprint(
      [&](int64_t begin, int64_t count) { Include(begin, count); });
}

void PatchedPart::Include(int64_t begin, int64_t count) {
  if (count <= 0) return;
  ++runs_;
  const int64_t unit = SizeOf(base_.dtype());
  const int64_t last = ((begin + count) * unit - 1) / PageBytes();
  for (int64_t page = begin * unit / PageBytes(); worthwhile_ && page <= last;
       ++page) {
    pages_.insert(page);
    worthwhile_ = std::ssize(pages_) * PageBytes() <= bytes_ / 4;
  }
}

int64_t PatchedPart::cost() const {
  // A fresh page takes several times as long as copying it.
  return kLeastBytes / 4 + 4 * std::ssize(pages_) * PageBytes() + 1024 * runs_;
}

absl::StatusOr<Tensor> PatchedPart::Read(
    const Context& context,
    absl::FunctionRef<absl::StatusOr<Tensor>(Tensor)> read) const {
  const int64_t touched = std::ssize(pages_) * PageBytes();
  ABSL_RETURN_IF_ERROR(context.Charge(touched, Overdraft::kAllowed));
  const absl::Cleanup refund = [&] { context.budget().Refund(touched); };

  // An allocator of its own keeps no used pages to hand out, and unmaps these.
  Allocator allocator;
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<Buffer> buffer,
      allocator.Allocate(
          std::make_shared<Budget>("", std::numeric_limits<int64_t>::max()),
          bytes_));
  madvise(buffer->data(), bytes_, MADV_NOHUGEPAGE);
  for (const int64_t page : pages_) {
    const int64_t offset = page * PageBytes();
    const int64_t length = std::min(PageBytes(), base_.bytes() - offset);
    if (length <= 0) continue;
    std::memcpy(buffer->data() + offset, base_.data() + offset, length);
  }
  const Tensor patched(base_.dtype(), Layout::RowMajor(patch_.shape()), buffer);
  if (IsString(base_.dtype())) {
    buffer->set_strings(std::make_shared<StringBlocks>());
    ShareStrings(base_, patched);
  }
  patch_.Apply(context, patched, base_.count());

  ABSL_ASSIGN_OR_RETURN(Tensor result, read(patched));
  if (result.buffer() != buffer) return result;
  return Clone(context, result);
}

}  // namespace tensord::kernels
