#include "server/grpc/assembler.h"

#include <cstring>
#include <utility>

#include "core/kernels/copy/move.h"
#include "core/ops/wire.h"

namespace tensord::rpc {

absl::StatusOr<Assembler> Assembler::For(const Context& context,
                                         const TensorType& type) {
  Assembler assembler;
  if (IsString(type.dtype)) {
    ABSL_ASSIGN_OR_RETURN(assembler.strings_,
                          kernels::StringDecoder::ForNew(context, type.shape));
  } else {
    ABSL_ASSIGN_OR_RETURN(assembler.numbers_,
                          Tensor::Allocate(context, type.dtype, type.shape));
  }
  return assembler;
}

absl::Status Assembler::Add(const Context& context, const absl::Cord& chunk) {
  if (strings_) {
    for (const std::string_view piece : chunk.Chunks()) {
      ABSL_RETURN_IF_ERROR(strings_->Feed(context, piece));
    }
    return absl::OkStatus();
  }
  const int64_t sent = placed_ + static_cast<int64_t>(chunk.size());
  if (sent > numbers_.bytes()) {
    return WrongSize(absl::StrCat("at least ", sent));
  }
  for (const std::string_view piece : chunk.Chunks()) Place(piece);
  kernels::FinishStreaming();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Assembler::Finish() && {
  if (strings_) {
    ABSL_RETURN_IF_ERROR(strings_->Finish());
    return std::exchange(strings_, std::nullopt)->tensor();
  }
  if (placed_ < numbers_.bytes()) return WrongSize(absl::StrCat(placed_));
  return std::move(numbers_);
}

void Assembler::Place(std::string_view piece) {
  const auto* const from = reinterpret_cast<const std::byte*>(piece.data());
  std::byte* const to = numbers_.mutable_data() + placed_;
  if (numbers_.dtype() == Dtype::kBool) {
    std::memcpy(to, from, piece.size());
    ops::NormalizeBools({to, piece.size()});
  } else if (numbers_.bytes() >= kernels::kStreamingBytes) {
    kernels::StreamBytes(from, to, std::ssize(piece));
  } else {
    std::memcpy(to, from, piece.size());
  }
  placed_ += std::ssize(piece);
}

absl::Status Assembler::WrongSize(std::string_view sent) const {
  return Error(Reason::kSizeMismatch, numbers_.type(), " takes ",
               numbers_.bytes(), " bytes, but ", sent, " were sent");
}

}  // namespace tensord::rpc
