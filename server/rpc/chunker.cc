#include "server/rpc/chunker.h"

#include <algorithm>
#include <memory>
#include <string_view>

#include "core/kernels/copy.h"
#include "server/rpc/limits.h"

namespace tensord {

absl::StatusOr<Chunker> Chunker::For(const Context& context, Tensor tensor) {
  if (const absl::Status fits = context.budget().CheckCouldHold(tensor.bytes());
      !fits.ok()) {
    return WithPrefix(fits, absl::StrCat("cannot send ", tensor.type(), ": "));
  }
  if (tensor.bytes() <= kMaxDetachedBytes) {
    // A session that is full can still be read.
    absl::StatusOr<Tensor> compact = Compact(context, tensor);
    if (compact.ok()) tensor = *std::move(compact);
  }
  return Chunker(std::move(tensor));
}

int64_t Chunker::copied_bytes() const {
  return tensor_.contiguous() ? 0 : std::min(tensor_.bytes(), kChunkBytes);
}

absl::Cord Chunker::Next() {
  const int64_t size = SizeOf(tensor_.dtype());
  const int64_t count = std::min(count_ - sent_, kChunkBytes / size);
  const size_t bytes = count * size;
  absl::Cord chunk;
  if (count > 0 && tensor_.contiguous()) {
    chunk =
        absl::MakeCordFromExternal({tensor_.data<char>() + sent_ * size, bytes},
                                   [buffer = tensor_.buffer()] {});
  } else if (count > 0) {
    auto gathered = std::make_unique_for_overwrite<char[]>(bytes);
    CopyRange(tensor_, sent_, count, gathered.get());
    const std::string_view view(gathered.get(), bytes);
    chunk = absl::MakeCordFromExternal(view, [owned = std::move(gathered)] {});
  }
  sent_ += count;
  if (done()) tensor_ = Tensor();
  return chunk;
}

}  // namespace tensord
