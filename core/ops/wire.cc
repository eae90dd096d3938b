#include "core/ops/wire.h"

#include <bit>
#include <cstring>
#include <string>

#include "absl/strings/resize_and_overwrite.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/fitting.h"
#include "core/kernels/text/codec.h"
#include "core/tensor/strings.h"

namespace tensord::ops {
namespace {

static_assert(std::endian::native == std::endian::little,
              "elements are copied to and from the wire as they are");
static_assert(v1::DTYPE_STRING == IndexOf(Dtype::kString) + 1);

template <typename Number>
absl::Status ReadNumbers(const google::protobuf::RepeatedField<Number>& numbers,
                         Dtype dtype, std::byte* to) {
  for (const Number number : numbers) {
    const Scalar scalar(number);
    ABSL_RETURN_IF_ERROR(kernels::CheckUnchanged(scalar, dtype));
    scalar.Write(dtype, to);
    to += SizeOf(dtype);
  }
  return absl::OkStatus();
}

int CountSources(const v1::Tensor& message) {
  return !message.data().empty() + !message.floats().empty() +
         !message.ints().empty() + !message.uints().empty() +
         !message.bools().empty() + !message.strings().empty();
}

int64_t CountNumbers(const v1::Tensor& message) {
  return message.floats_size() + message.ints_size() + message.uints_size() +
         message.bools_size();
}

absl::Status CheckSource(const v1::Tensor& message, const TensorType& type) {
  if (CountSources(message) > 1) {
    return Error(Reason::kInvalidArgument,
                 "only one of data, floats, ints, uints, bools and strings may "
                 "be given");
  }
  const bool strings = IsString(type.dtype);
  if (strings ? CountNumbers(message) > 0 : !message.strings().empty()) {
    return Error(Reason::kDtypeUnsupported, type, " cannot be filled with ",
                 strings ? "numbers" : "strings");
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ReadStrings(const Context& context,
                                   const v1::Tensor& message,
                                   const TensorType& type) {
  if (const std::string_view data = message.data(); !data.empty()) {
    ABSL_ASSIGN_OR_RETURN(
        kernels::StringDecoder decoder,
        kernels::StringDecoder::ForNew(context, type.shape, std::ssize(data)));
    ABSL_RETURN_IF_ERROR(decoder.Feed(context, data));
    ABSL_RETURN_IF_ERROR(decoder.Finish());
    return decoder.tensor();
  }
  if (message.strings_size() != type.count()) {
    return Error(Reason::kSizeMismatch, type, " takes ", type.count(),
                 " strings, but ", message.strings_size(), " were given");
  }
  for (int i = 0; i < message.strings_size(); ++i) {
    ABSL_RETURN_IF_ERROR(kernels::CheckUtf8(message.strings(i), i));
  }
  return StringsOf(context, type.shape, [&](int64_t i) -> std::string_view {
    return message.strings(static_cast<int>(i));
  });
}

absl::Status CheckElementCount(const v1::Tensor& message,
                               const TensorType& type) {
  const int64_t numbers = CountNumbers(message);
  const int parts = IsComplex(type.dtype) && !message.floats().empty() ? 2 : 1;
  const int64_t needed = numbers > 0 ? type.count() * parts : type.bytes();
  const int64_t given = numbers > 0 ? numbers : std::ssize(message.data());
  if (given == needed) return absl::OkStatus();
  return Error(Reason::kSizeMismatch, type, " takes ", needed,
               numbers > 0 ? " numbers" : " bytes", ", but ", given,
               " were given");
}

}  // namespace

absl::StatusOr<Dtype> AnyDtypeFromProto(v1::Dtype dtype) {
  if (dtype == v1::DTYPE_UNSPECIFIED) {
    return Error(Reason::kInvalidArgument, "a dtype must be given");
  }
  if (!v1::Dtype_IsValid(dtype)) {
    return Error(Reason::kInvalidArgument, "unknown dtype ",
                 static_cast<int>(dtype));
  }
  return kDtypes[dtype - 1].dtype;
}

absl::StatusOr<Dtype> AnyDtypeFromProto(v1::Dtype dtype, Dtype fallback) {
  if (dtype == v1::DTYPE_UNSPECIFIED) return fallback;
  return AnyDtypeFromProto(dtype);
}

absl::StatusOr<Dtype> FromProto(v1::Dtype dtype) {
  if (dtype != v1::DTYPE_STRING) return AnyDtypeFromProto(dtype);
  return Error(Reason::kDtypeUnsupported,
               "the dtype must be one of numbers, not string");
}

absl::StatusOr<Dtype> FromProto(v1::Dtype dtype, Dtype fallback) {
  if (dtype == v1::DTYPE_UNSPECIFIED) return fallback;
  return FromProto(dtype);
}

v1::Dtype ToProto(Dtype dtype) {
  return static_cast<v1::Dtype>(IndexOf(dtype) + 1);
}

absl::StatusOr<Scalar> FromProto(const v1::Scalar& scalar) {
  switch (scalar.kind_case()) {
    case v1::Scalar::kBoolValue:
      return Scalar(scalar.bool_value());
    case v1::Scalar::kIntValue:
      return Scalar(scalar.int_value());
    case v1::Scalar::kUintValue:
      return Scalar(scalar.uint_value());
    case v1::Scalar::kFloatValue:
      return Scalar(scalar.float_value());
    case v1::Scalar::kComplexValue:
      return Scalar(Complex128(scalar.complex_value().real(),
                               scalar.complex_value().imag()));
    case v1::Scalar::KIND_NOT_SET:
      break;
  }
  return Error(Reason::kInvalidArgument, "a scalar has no value");
}

absl::StatusOr<TensorType> TypeFromProto(v1::Dtype dtype, ShapeView shape) {
  ABSL_ASSIGN_OR_RETURN(const Dtype checked, AnyDtypeFromProto(dtype));
  ABSL_RETURN_IF_ERROR(Validate(shape));
  return TensorType{checked, Shape(shape.begin(), shape.end())};
}

absl::StatusOr<TensorType> TypeFromProto(const v1::Tensor& tensor) {
  v1::Dtype dtype = tensor.dtype();
  if (dtype == v1::DTYPE_UNSPECIFIED) {
    if (!tensor.floats().empty()) dtype = v1::DTYPE_F64;
    if (!tensor.ints().empty()) dtype = v1::DTYPE_I64;
    if (!tensor.uints().empty()) dtype = v1::DTYPE_U64;
    if (!tensor.bools().empty()) dtype = v1::DTYPE_BOOL;
    if (!tensor.strings().empty()) dtype = v1::DTYPE_STRING;
  }
  return TypeFromProto(dtype, tensor.shape());
}

bool HasElements(const v1::Tensor& tensor) { return CountSources(tensor) > 0; }

absl::StatusOr<Tensor> FromProto(const Context& context,
                                 const v1::Tensor& message) {
  ABSL_ASSIGN_OR_RETURN(const TensorType type, TypeFromProto(message));
  ABSL_RETURN_IF_ERROR(CheckSource(message, type));
  if (IsString(type.dtype)) return ReadStrings(context, message, type);
  ABSL_RETURN_IF_ERROR(CheckElementCount(message, type));
  ABSL_ASSIGN_OR_RETURN(Tensor tensor,
                        Tensor::Allocate(context, type.dtype, type.shape));
  std::byte* data = tensor.mutable_data();
  if (!message.data().empty()) {
    std::memcpy(data, message.data().data(), message.data().size());
    if (type.dtype == Dtype::kBool)
      NormalizeBools({data, message.data().size()});
    return tensor;
  }
  ABSL_RETURN_IF_ERROR(
      ReadNumbers(message.floats(), RealDtype(type.dtype), data));
  ABSL_RETURN_IF_ERROR(ReadNumbers(message.ints(), type.dtype, data));
  ABSL_RETURN_IF_ERROR(ReadNumbers(message.uints(), type.dtype, data));
  ABSL_RETURN_IF_ERROR(ReadNumbers(message.bools(), type.dtype, data));
  return tensor;
}

void WriteType(const TensorType& type, v1::Tensor& message) {
  message.set_dtype(ToProto(type.dtype));
  message.mutable_shape()->Assign(type.shape.begin(), type.shape.end());
}

void WriteBytes(const Tensor& tensor, v1::Tensor& message) {
  absl::StringResizeAndOverwrite(
      *message.mutable_data(), kernels::EncodedBytes(tensor),
      [&](char* data, size_t size) {
        if (IsString(tensor.dtype())) {
          kernels::StringEncoder(tensor).Next({data, size});
        } else {
          kernels::CopyRange(tensor, 0, tensor.count(), data);
        }
        return size;
      });
}

void WriteNumbers(const Tensor& tensor, v1::Tensor& message) {
  const int64_t count = tensor.count();
  // On an arena, a list would keep each size that it has grown through.
  const auto fill = [&]<typename T>(google::protobuf::RepeatedField<T>& list) {
    list.Reserve(static_cast<int>(count));
    for (int64_t i = 0; i < count; ++i) list.Add(tensor.At(i).As<T>());
  };
  switch (KindOf(tensor.dtype())) {
    case Kind::kBool:
      return fill(*message.mutable_bools());
    case Kind::kUnsigned:
      return fill(*message.mutable_uints());
    case Kind::kSigned:
      return fill(*message.mutable_ints());
    case Kind::kFloat:
      return fill(*message.mutable_floats());
    case Kind::kString:
      message.mutable_strings()->Reserve(static_cast<int>(count));
      return VisitStrings(tensor, [&](const StringElement& element) {
        message.add_strings(element.view());
      });
    case Kind::kComplex:
      message.mutable_floats()->Reserve(static_cast<int>(2 * count));
      for (int64_t i = 0; i < count; ++i) {
        const auto element = tensor.At(i).As<Complex128>();
        message.add_floats(element.real());
        message.add_floats(element.imag());
      }
  }
}

int64_t NumbersWireSize(const TensorType& type) {
  constexpr int64_t kTagAndLength = 11;
  constexpr int64_t kLongestVarint = 10;
  // A tag, and a length of up to five bytes.
  if (IsString(type.dtype)) return type.count() * 6;
  const int64_t each = type.dtype == Dtype::kBool ? 1
                       : IsInteger(type.dtype)    ? kLongestVarint
                       : IsFloat(type.dtype)      ? 8
                                                  : 16;
  return kTagAndLength + type.count() * each;
}

int64_t NumbersWireSize(const Tensor& tensor) {
  const int64_t bytes = NumbersWireSize(tensor.type());
  if (!IsString(tensor.dtype())) return bytes;
  return SaturatingAdd(bytes, kernels::EncodedBytes(tensor) -
                                  tensor.count() * kernels::kLengthBytes);
}

void NormalizeBools(absl::Span<std::byte> bytes) {
  for (std::byte& byte : bytes)
    byte = static_cast<std::byte>(byte != std::byte{0});
}

}  // namespace tensord::ops
