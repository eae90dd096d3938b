#include "core/program/declarations.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "core/kernels/elementwise/fitting.h"
#include "core/ops/guard.h"

namespace tensord::program {
namespace {

using Declarations = google::protobuf::RepeatedPtrField<v1::Declaration>;

// These keep a program's description within one reply.
constexpr int kMaxDeclarations = 1024;
constexpr int kMaxNameBytes = 256;
constexpr int kMaxSymbolBytes = 32;

absl::Status ValidateLength(std::string_view what, std::string_view name,
                            int longest) {
  if (!name.empty() && name.size() <= longest) return absl::OkStatus();
  return Error(Reason::kInvalidArgument, what, " must have 1 to ", longest,
               " bytes");
}

absl::Status Validate(const v1::Declaration& declaration) {
  ABSL_RETURN_IF_ERROR(
      ValidateLength("its name", declaration.name(), kMaxNameBytes));
  ABSL_RETURN_IF_ERROR(
      ops::AnyDtypeFromProto(declaration.dtype(), Dtype::kBool).status());
  const auto& extents = declaration.shape().values();
  if (extents.size() > kMaxRank) {
    return LimitExceeded("max_rank", kMaxRank, extents.size());
  }
  for (const v1::Extent& extent : extents) {
    if (extent.fixed() < 0) {
      return Error(Reason::kInvalidArgument, "the extent ", extent.fixed(),
                   " is negative; leave it unset to allow any");
    }
    if (!extent.has_symbol()) continue;
    ABSL_RETURN_IF_ERROR(
        ValidateLength("a symbol", extent.symbol(), kMaxSymbolBytes));
  }
  return absl::OkStatus();
}

absl::Status Validate(std::string_view kind, const Declarations& declarations) {
  if (declarations.size() > kMaxDeclarations) {
    return LimitExceeded(absl::StrCat(kind, "s of a program"), kMaxDeclarations,
                         declarations.size());
  }
  absl::flat_hash_set<std::string_view> names;
  for (const v1::Declaration& declaration : declarations) {
    absl::Status status = Validate(declaration);
    if (status.ok() && !names.insert(declaration.name()).second) {
      status = Error(Reason::kDuplicateName, "it is declared twice");
    }
    if (status.ok()) continue;
    return WithPrefix(status,
                      absl::StrCat(kind, " ", Quote(declaration.name()), ": "));
  }
  return absl::OkStatus();
}

// Such as "f32[batch,?,384]".
std::string TypeText(const v1::Declaration& declaration) {
  const absl::StatusOr<Dtype> dtype =
      ops::AnyDtypeFromProto(declaration.dtype());
  std::string text(dtype.ok() ? NameOf(*dtype) : "");
  if (!declaration.has_shape()) return text;
  const auto format = [](std::string* out, const v1::Extent& extent) {
    *out += extent.has_fixed()    ? absl::StrCat(extent.fixed())
            : extent.has_symbol() ? absl::Utf8SafeCHexEscape(extent.symbol())
                                  : "?";
  };
  return absl::StrCat(
      text, "[", absl::StrJoin(declaration.shape().values(), ",", format), "]");
}

// The first few names, for a message.
std::string NamesOf(const Declarations& declarations) {
  constexpr int kMost = 8;
  std::string text = declarations.empty() ? "none" : "";
  for (int i = 0; i < std::min(declarations.size(), kMost); ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : "", Quote(declarations[i].name()));
  }
  return declarations.size() > kMost ? absl::StrCat(text, ", ...") : text;
}

using Symbols = absl::flat_hash_map<std::string_view, int64_t>;

absl::Status Match(std::string_view kind, const v1::Declaration& declaration,
                   const TensorType& type, Symbols& symbols) {
  const auto mismatch = [&](Reason reason, const auto&... more) {
    return Error(reason, "the ", kind, " ", Quote(declaration.name()),
                 " must be ", TypeText(declaration), more..., ", but is ",
                 type);
  };
  if (declaration.dtype() != v1::DTYPE_UNSPECIFIED &&
      declaration.dtype() != ops::ToProto(type.dtype)) {
    return mismatch(Reason::kDtypeUnsupported);
  }
  if (!declaration.has_shape()) return absl::OkStatus();
  const auto& extents = declaration.shape().values();
  if (extents.size() != type.rank()) return mismatch(Reason::kShapeMismatch);
  for (int axis = 0; axis < type.rank(); ++axis) {
    const v1::Extent& extent = extents[axis];
    if (extent.has_fixed() && extent.fixed() != type.shape[axis]) {
      return mismatch(Reason::kShapeMismatch);
    }
    if (!extent.has_symbol()) continue;
    const int64_t bound =
        symbols.try_emplace(extent.symbol(), type.shape[axis]).first->second;
    if (bound == type.shape[axis]) continue;
    return mismatch(Reason::kShapeMismatch, " where ", Quote(extent.symbol()),
                    " is ", bound);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateDeclarations(const v1::Definition& definition) {
  ABSL_RETURN_IF_ERROR(Validate("parameter", definition.parameters()));
  ABSL_RETURN_IF_ERROR(Validate("result", definition.results()));
  if (definition.results_size() != definition.body().fetch_size()) {
    return Error(Reason::kInvalidArgument, "the body fetches ",
                 definition.body().fetch_size(), ", but the results are ",
                 NamesOf(definition.results()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int>> OrderArguments(
    const v1::Definition& definition, const v1::Call& call,
    absl::Span<const int> inputs) {
  const Declarations& parameters = definition.parameters();
  const auto refuse = [&](const auto&... cause) {
    return Error(Reason::kInvalidArgument, cause..., "; the parameters of ",
                 Quote(call.program()), " are ", NamesOf(parameters));
  };
  if (call.parameters().empty() && !inputs.empty()) {
    if (inputs.size() != parameters.size()) {
      return refuse(inputs.size(), inputs.size() == 1 ? " argument is given"
                                                      : " arguments are given");
    }
    return std::vector<int>(inputs.begin(), inputs.end());
  }
  if (call.parameters_size() != inputs.size()) {
    return refuse("the step has ", inputs.size(), " inputs but names ",
                  call.parameters_size());
  }
  absl::flat_hash_map<std::string_view, int> positions;
  for (int i = 0; i < parameters.size(); ++i) {
    positions[parameters[i].name()] = i;
  }
  constexpr int kMissing = -1;
  std::vector<int> arguments(parameters.size(), kMissing);
  for (int i = 0; i < call.parameters_size(); ++i) {
    const std::string& name = call.parameters(i);
    const auto position = positions.find(name);
    if (position == positions.end()) {
      return refuse("there is no parameter ", Quote(name));
    }
    if (std::exchange(arguments[position->second], inputs[i]) != kMissing) {
      return refuse(Quote(name), " is given twice");
    }
  }
  for (int i = 0; i < parameters.size(); ++i) {
    if (arguments[i] == kMissing) {
      return refuse(Quote(parameters[i].name()), " is not given");
    }
  }
  return arguments;
}

absl::StatusOr<Tensor> ArgumentOf(const Context& context,
                                  const v1::Declaration& parameter,
                                  const Scalar& scalar) {
  ABSL_ASSIGN_OR_RETURN(
      const Dtype dtype,
      ops::AnyDtypeFromProto(parameter.dtype(), scalar.dtype()));
  const absl::Status fits =
      !IsString(dtype) && scalar.PromoteWith(dtype) == dtype
          ? kernels::CheckUnchanged(scalar, dtype)
          : Error(Reason::kDtypeUnsupported, "it must be ", dtype, ", but is ",
                  scalar.Text());
  if (fits.ok()) return Tensor::Of(context, dtype, scalar);
  return WithPrefix(
      fits, absl::StrCat("the parameter ", Quote(parameter.name()), ": "));
}

absl::StatusOr<ops::CheckedOp> CheckDeclared(const v1::Definition& definition,
                                             const ops::Inputs& inputs) {
  Symbols symbols;
  const int count = definition.parameters_size();
  for (int i = 0; i < inputs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(
        i < count
            ? Match("parameter", definition.parameters(i), inputs[i], symbols)
            : Match("result", definition.results(i - count), inputs[i],
                    symbols));
  }
  return ops::ConditionMet();
}

}  // namespace tensord::program
