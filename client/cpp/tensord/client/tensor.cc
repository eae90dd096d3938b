#include "tensord/client/tensor.h"

#include <algorithm>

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
    {v1::DTYPE_STRING, "string", "str", 0},
};

const DtypeFacts* Find(v1::Dtype dtype) {
  for (const DtypeFacts& facts : kDtypes) {
    if (facts.dtype == dtype) return &facts;
  }
  return nullptr;
}

absl::Status CheckDtype(const v1::Tensor& tensor, v1::Dtype dtype) {
  if (tensor.dtype() == dtype) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the tensor is ", TypeName(tensor.dtype(), tensor.shape()),
                   ", not of ", DtypeName(dtype)));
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
  if (dtype == v1::DTYPE_STRING) return invalid("has no fixed size");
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

void AppendString(std::string_view text, std::string& bytes) {
  // A length that wrapped round would make the rest read as other elements.
  const uint32_t length = std::min<size_t>(text.size(), UINT32_MAX);
  bytes.append(reinterpret_cast<const char*>(&length), sizeof(length));
  bytes.append(text);
}

std::optional<std::string_view> ConsumeString(std::string_view& bytes) {
  uint32_t length = 0;
  bytes.copy(reinterpret_cast<char*>(&length), sizeof(length));
  if (bytes.size() < sizeof(length) + length) return std::nullopt;
  const std::string_view text = bytes.substr(sizeof(length), length);
  bytes.remove_prefix(sizeof(length) + length);
  return text;
}

v1::Tensor MakeString(std::string_view text) {
  return MakeTensor(absl::MakeSpan(&text, 1), {});
}

absl::StatusOr<std::vector<std::string_view>> StringViews(
    const v1::Tensor& tensor) {
  ABSL_RETURN_IF_ERROR(CheckDtype(tensor, v1::DTYPE_STRING));
  std::vector<std::string_view> views(tensor.strings().begin(),
                                      tensor.strings().end());
  std::string_view bytes = tensor.data();
  while (const auto text = ConsumeString(bytes)) views.push_back(*text);
  if (bytes.empty() &&
      ByteCount(v1::DTYPE_U8, tensor.shape()).value_or(-1) == views.size()) {
    return views;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("the message does not hold the elements of ",
                   TypeName(tensor.dtype(), tensor.shape())));
}

absl::Status internal::CheckHoldsBytes(const v1::Tensor& tensor,
                                       v1::Dtype dtype) {
  ABSL_RETURN_IF_ERROR(CheckDtype(tensor, dtype));
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes, ByteCount(dtype, tensor.shape()));
  if (tensor.data().size() != bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(TypeName(dtype, tensor.shape()), " takes ", bytes,
                     " bytes, but the message holds ", tensor.data().size()));
  }
  return absl::OkStatus();
}

}  // namespace tensord::client
