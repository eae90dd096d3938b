#include "server/grpc/chunker.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "server/grpc/limits.h"

namespace tensord::rpc {

absl::StatusOr<Chunker> Chunker::For(const sessions::Session& session,
                                     Tensor tensor) {
  const auto check = [&session, type = tensor.type()](int64_t bytes) {
    absl::Status fits = session.options().memory->CheckCouldHold(bytes);
    if (fits.ok()) return fits;
    return WithPrefix(fits, absl::StrCat("cannot send ", type, ": "));
  };
  Chunker chunker;
  chunker.bytes_ = tensor.bytes();
  ABSL_RETURN_IF_ERROR(check(chunker.bytes_));
  if (!IsString(tensor.dtype()) && tensor.contiguous() && tensor.unique()) {
    chunker.borrowed_ = std::move(tensor);
    return chunker;
  }
  chunker.read_ = std::make_unique<persistence::SlowRead>(std::move(tensor),
                                                          session.slow_reads());
  chunker.bytes_ = chunker.read_->bytes();
  ABSL_RETURN_IF_ERROR(check(chunker.bytes_));
  return chunker;
}

int64_t Chunker::copied_bytes() const {
  return read_ ? std::min(bytes_, kChunkBytes) : 0;
}

absl::StatusOr<absl::Cord> Chunker::Next() {
  const size_t bytes = std::min(bytes_ - sent_, kChunkBytes);
  absl::Cord chunk;
  if (bytes > 0 && read_) {
    auto copy = std::make_unique_for_overwrite<char[]>(bytes);
    ABSL_RETURN_IF_ERROR(read_->Next(bytes, copy.get()));
    const std::string_view view(copy.get(), bytes);
    chunk = absl::MakeCordFromExternal(view, [owned = std::move(copy)] {});
  } else if (bytes > 0) {
    chunk = absl::MakeCordFromExternal({borrowed_.data<char>() + sent_, bytes},
                                       [buffer = borrowed_.buffer()] {});
  }
  sent_ += bytes;
  if (done()) {
    borrowed_ = Tensor();
    read_.reset();
  }
  return chunk;
}

}  // namespace tensord::rpc
