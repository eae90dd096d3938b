#include "tests/core/ops/runner.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "core/program/plan.h"
#include "core/tensor/strings.h"
#include "google/protobuf/text_format.h"
#include "hwy/targets.h"
#include "tests/core/ops/words.h"

namespace tensord::ops::testing {
namespace {

// Calls visit(position in the buffer) for each element, in row-major order.
template <typename Visit>
void ForEachPosition(const Layout& layout, Visit visit) {
  const int rank = layout.rank();
  const int64_t* shape = layout.shape.data();
  const int64_t* strides = layout.strides.data();
  int64_t index[kMaxRank] = {};
  int64_t position = layout.offset;
  for (int64_t left = layout.count(); left > 0; --left) {
    visit(position);
    for (int axis = rank - 1; axis >= 0; --axis) {
      if (++index[axis] < shape[axis]) {
        position += strides[axis];
        break;
      }
      position -= (shape[axis] - 1) * strides[axis];
      index[axis] = 0;
    }
  }
}

bool RepeatsAlong(const Array& array, int axis) {
  const auto same = [](Real a, Real b) {
    return std::signbit(a) == std::signbit(b) &&
           (a == b || (std::isnan(a) && std::isnan(b)));
  };
  const int64_t inner =
      Count(Ints(array.shape.begin() + axis + 1, array.shape.end()));
  for (int64_t i = 0; i < std::ssize(array.values); ++i) {
    const Number a = array.values[i];
    const Number b = array.values[i - i / inner % array.shape[axis] * inner];
    if (!same(a.real(), b.real()) || !same(a.imag(), b.imag())) return false;
  }
  return true;
}

// The layout, and how many elements its buffer needs.
std::pair<Layout, int64_t> Arrange(const Array& array, Arrangement how) {
  const int rank = array.rank();
  Layout layout{Shape(array.shape.begin(), array.shape.end()), Shape(rank)};
  const bool gaps = how == Arrangement::kPadded || how == Arrangement::kStepped;
  int64_t stride = how == Arrangement::kStepped ? 2 : 1;
  for (int k = 0; k < rank; ++k) {
    const int axis = how == Arrangement::kTransposed ? k : rank - 1 - k;
    if (how == Arrangement::kBroadcast && RepeatsAlong(array, axis)) continue;
    const int64_t extent = std::max<int64_t>(array.shape[axis], 1);
    layout.strides[axis] = how == Arrangement::kFlipped ? -stride : stride;
    stride = stride * extent + (gaps ? 3 : 0);
  }
  if (how == Arrangement::kFlipped) layout.offset = stride - 1;
  if (gaps) layout.offset = 1;
  return {layout, stride + (gaps ? 1 : 0)};
}

bool StaysInItsBuffer(const Tensor& tensor) {
  if (tensor.count() == 0) return true;
  int64_t first = tensor.layout().offset;
  int64_t last = first;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t span = (tensor.shape()[axis] - 1) * tensor.strides()[axis];
    (span < 0 ? first : last) += span;
  }
  return first >= 0 &&
         (last + 1) * SizeOf(tensor.dtype()) <= tensor.buffer()->size();
}

bool HasType(const Tensor& tensor, const TensorType& type) {
  return tensor.dtype() == type.dtype &&
         std::ranges::equal(
             tensor.shape(), type.shape, [](int64_t actual, int64_t checked) {
               return actual == checked || checked == kUnknownExtent;
             });
}

void WriteScalar(const Array& weak, v1::Scalar& scalar) {
  const Number number = weak.values[0];
  switch (KindOf(weak.dtype)) {
    case Kind::kBool:
      return scalar.set_bool_value(number.real() != 0);
    case Kind::kUnsigned:
      return scalar.set_uint_value(static_cast<uint64_t>(number.real()));
    case Kind::kSigned:
      return scalar.set_int_value(static_cast<int64_t>(number.real()));
    case Kind::kFloat:
      return scalar.set_float_value(number.real());
    default:
      scalar.mutable_complex_value()->set_real(number.real());
      scalar.mutable_complex_value()->set_imag(number.imag());
  }
}

}  // namespace

v1::Step ParseStep(std::string_view text, Dtype tested) {
  std::string full = absl::StrReplaceAll(
      text, {{"$T", "DTYPE_" + absl::AsciiStrToUpper(NameOf(tested))}});
  if (!full.empty() && full.find('{') == std::string::npos) {
    full = absl::StrCat("elementwise { function: FUNCTION_",
                        absl::AsciiStrToUpper(full), " }");
  }
  for (size_t at = 0; (at = full.find('@')) != std::string::npos;) {
    full.insert(full.find_first_not_of("-0123456789", at + 1), "}");
    full.replace(at, 1, "{value: ");
  }
  v1::Step step;
  CHECK(google::protobuf::TextFormat::ParseFromString(full, &step)) << full;
  return step;
}

std::string AddStep(v1::Program& program, std::string_view op,
                    const std::vector<std::string>& inputs) {
  v1::Step& step = *program.add_steps() = ParseStep(op);
  for (const std::string& input : inputs) {
    v1::Operand& operand = *step.add_inputs();
    *(input[0] == 'x' ? operand.mutable_stored() : operand.mutable_local()) =
        input;
  }
  step.add_outputs(absl::StrCat("t", program.steps_size()));
  return step.outputs(0);
}

std::string InputName(int index) { return absl::StrCat("x", index); }

v1::Program OneStep(v1::Step step, const Arrays& inputs, int results) {
  v1::Program program;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    v1::Operand& operand = *step.add_inputs();
    if (inputs[i].weak) {
      WriteScalar(inputs[i], *operand.mutable_scalar());
    } else {
      operand.set_stored(InputName(i));
    }
  }
  for (int i = 0; i < results; ++i) {
    step.add_outputs(absl::StrCat("y", i));
    program.add_fetch(step.outputs(i));
  }
  *program.add_steps() = std::move(step);
  return program;
}

std::string BytesOf(const Tensor& tensor) {
  const int64_t size = SizeOf(tensor.dtype());
  const std::byte* from = tensor.buffer()->data();
  std::string bytes(tensor.bytes(), '\0');
  char* to = bytes.data();
  ForEachPosition(tensor.layout(), [&](int64_t position) {
    std::memcpy(to, from + position * size, size);
    to += size;
  });
  return bytes;
}

Array ToArray(const Tensor& tensor) {
  Array array{tensor.dtype(),
              Ints(tensor.shape().begin(), tensor.shape().end()),
              Numbers(tensor.count())};
  Number* to = array.values.data();
  if (IsString(array.dtype)) {
    ForEachPosition(tensor.layout(), [&](int64_t position) {
      *to++ =
          NumberOfWord(tensor.buffer()->as<StringElement>()[position].view());
    });
    return array;
  }
  // Read as a byte, a bool that is neither 0 nor 1 shows.
  const Dtype dtype = array.dtype == Dtype::kBool ? Dtype::kU8 : array.dtype;
  VisitDtype(dtype, [&]<typename T>() {
    const T* from = tensor.buffer()->as<T>();
    ForEachPosition(tensor.layout(), [&](int64_t position) {
      if constexpr (kIsHalf<T>) {
        *to++ = static_cast<float>(from[position]);
      } else {
        *to++ = Number(from[position]);
      }
    });
  });
  return array;
}

Runner::Runner(int threads, int64_t memory_limit)
    : budget_(std::make_shared<Budget>("memory_limit", memory_limit)),
      pool_(threads) {}

Tensor Runner::Place(const Array& array, Arrangement arrangement) {
  const auto [layout, count] = Arrange(array, arrangement);
  if (IsString(array.dtype)) {
    std::vector<std::string_view> texts(count, "between the elements");
    const Number* from = array.values.data();
    ForEachPosition(
        layout, [&](int64_t position) { texts[position] = WordOf(*from++); });
    return StringVector({allocator_, budget_, pool_}, texts)
        .value()
        .View(layout);
  }
  auto buffer = allocator_.Allocate(budget_, count * SizeOf(array.dtype));
  CHECK_OK(buffer);
  // What lies between the elements would spoil a result that read it.
  std::memset((*buffer)->data(), array.dtype == Dtype::kBool ? 1 : 0x7b,
              (*buffer)->size());
  const Number* from = array.values.data();
  VisitDtype(array.dtype, [&]<typename T>() {
    T* to = (*buffer)->as<T>();
    ForEachPosition(layout, [&](int64_t position) {
      if constexpr (kIsComplex<T>) {
        to[position] = T(*from++);
      } else if constexpr (kIsHalf<T>) {
        to[position] = T(static_cast<float>(from++->real()));
      } else {
        to[position] = static_cast<T>(from++->real());
      }
    });
  });
  return {array.dtype, layout, *std::move(buffer)};
}

std::vector<Tensor> Runner::Place(const Arrays& arrays,
                                  Arrangement arrangement) {
  std::vector<Tensor> tensors;
  for (const Array& array : arrays) {
    tensors.push_back(Place(array, arrangement));
  }
  return tensors;
}

absl::StatusOr<std::vector<Tensor>> Runner::Run(
    const v1::Program& program, std::vector<Tensor> inputs,
    const Cancellation* cancellation) {
  program::Snapshot snapshot;
  for (const std::string_view name : program::StoredInputs(program)) {
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (name == InputName(i)) snapshot[name] = std::move(inputs[i]);
    }
  }
  const Context context(allocator_, budget_, pool_, cancellation);
  ABSL_ASSIGN_OR_RETURN(
      program::Plan plan,
      program::Plan::Check(context, program, std::move(snapshot)));
  std::vector<std::optional<TensorType>> types(program.fetch_size());
  for (int i = 0; i < program.fetch_size(); ++i) types[i] = plan.FetchedType(i);

  ABSL_ASSIGN_OR_RETURN(program::Outcome outcome, std::move(plan).Run(context));
  for (int i = 0; i < program.fetch_size(); ++i) {
    const Tensor& result = outcome.fetched.at(i);
    if (types[i].has_value() && !HasType(result, *types[i])) {
      return absl::InternalError(absl::StrCat("checked as ", *types[i],
                                              ", computed as ", result.type()));
    }
    if (!StaysInItsBuffer(result)) {
      return absl::InternalError("a result reaches outside its buffer");
    }
  }
  warnings_.clear();
  for (const program::Warning& warning : outcome.warnings) {
    warnings_.push_back(
        absl::StrCat(warning.step, " ", ReasonName(warning.reason)));
  }
  return std::move(outcome.fetched);
}

void ForEachSimdTarget(absl::FunctionRef<void(std::string_view)> body) {
  static const std::vector<int64_t>& targets =
      *new std::vector<int64_t>(hwy::SupportedAndGeneratedTargets());
  for (const int64_t target : targets) {
    hwy::SetSupportedTargetsForTest(target);
    body(hwy::TargetName(target));
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace tensord::ops::testing
