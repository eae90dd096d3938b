#include "tensord/client/tensor.h"

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tensord::client {
namespace {

struct DtypeFacts {
  v1::Dtype dtype;
  std::string_view name;
  std::string_view numpy_name;
  int size;
};

constexpr DtypeFacts kDtypes[] = {
    {v1::DTYPE_BOOL, "bool", "bool", 1},
    {v1::DTYPE_U8, "u8", "uint8", 1},
    {v1::DTYPE_U16, "u16", "uint16", 2},
    {v1::DTYPE_U32, "u32", "uint32", 4},
    {v1::DTYPE_U64, "u64", "uint64", 8},
    {v1::DTYPE_I8, "i8", "int8", 1},
    {v1::DTYPE_I16, "i16", "int16", 2},
    {v1::DTYPE_I32, "i32", "int32", 4},
    {v1::DTYPE_I64, "i64", "int64", 8},
    {v1::DTYPE_F16, "f16", "float16", 2},
    {v1::DTYPE_BF16, "bf16", "bfloat16", 2},
    {v1::DTYPE_F32, "f32", "float32", 4},
    {v1::DTYPE_F64, "f64", "float64", 8},
    {v1::DTYPE_C64, "c64", "complex64", 8},
    {v1::DTYPE_C128, "c128", "complex128", 16},
};

const DtypeFacts* Find(v1::Dtype dtype) {
  for (const DtypeFacts& facts : kDtypes) {
    if (facts.dtype == dtype) return &facts;
  }
  return nullptr;
}

}  // namespace

std::string DtypeName(v1::Dtype dtype) {
  const DtypeFacts* facts = Find(dtype);
  return facts ? std::string(facts->name) : absl::StrCat("dtype ", dtype);
}

std::optional<v1::Dtype> DtypeFromName(std::string_view name) {
  for (const DtypeFacts& facts : kDtypes) {
    if (name == facts.name || name == facts.numpy_name) return facts.dtype;
  }
  return std::nullopt;
}

int ElementSize(v1::Dtype dtype) {
  const DtypeFacts* facts = Find(dtype);
  return facts ? facts->size : 0;
}

absl::StatusOr<int64_t> ByteCount(v1::Dtype dtype, Shape shape) {
  const auto invalid = [&](std::string_view why) {
    return absl::InvalidArgumentError(
        absl::StrCat(TypeName(dtype, shape), " ", why));
  };
  int64_t bytes = ElementSize(dtype);
  if (bytes == 0) return invalid("has no known dtype");
  if (absl::c_any_of(shape, [](int64_t extent) { return extent < 0; })) {
    return invalid("has a negative extent");
  }
  if (absl::c_contains(shape, 0)) return 0;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      return invalid("has more bytes than 64 bits can count");
    }
  }
  return bytes;
}

std::string TypeName(v1::Dtype dtype, Shape shape) {
  return absl::StrCat(DtypeName(dtype), "[", absl::StrJoin(shape, ","), "]");
}

absl::Status internal::CheckHoldsBytes(const v1::Tensor& tensor,
                                       v1::Dtype dtype) {
  if (tensor.dtype() != dtype) {
    return absl::InvalidArgumentError(
        absl::StrCat("the tensor is ", TypeName(tensor.dtype(), tensor.shape()),
                     ", not of ", DtypeName(dtype)));
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes, ByteCount(dtype, tensor.shape()));
  if (tensor.data().size() != bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(TypeName(dtype, tensor.shape()), " takes ", bytes,
                     " bytes, but the message holds ", tensor.data().size()));
  }
  return absl::OkStatus();
}

}  // namespace tensord::client
