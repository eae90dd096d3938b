#include "client/cli/commands/signature.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

using Declarations = google::protobuf::RepeatedPtrField<v1::Declaration>;

std::string Spell(const Declarations& declarations) {
  return absl::StrJoin(
      declarations, ", ",
      [](std::string* text, const v1::Declaration& declaration) {
        const bool has_dtype = declaration.dtype() != v1::DTYPE_UNSPECIFIED;
        absl::StrAppend(
            text, declaration.name(),
            has_dtype || declaration.has_shape() ? ": " : "",
            has_dtype ? client::DtypeName(declaration.dtype()) : "");
        if (!declaration.has_shape()) return;
        const auto spell = [](std::string* out, const v1::Extent& extent) {
          *out += extent.has_fixed()    ? absl::StrCat(extent.fixed())
                  : extent.has_symbol() ? extent.symbol()
                                        : "_";
        };
        absl::StrAppend(
            text, "[", absl::StrJoin(declaration.shape().values(), ", ", spell),
            "]");
      });
}

}  // namespace

std::string Signature(const v1::ProgramInfo& program) {
  return absl::StrCat(program.name(), "(", Spell(program.parameters()), ")",
                      program.results().empty() ? "" : " -> ",
                      Spell(program.results()));
}

JsonObject ToJson(const v1::ProgramInfo& program) {
  return JsonObject()
      .String("name", program.name())
      .String("signature", Signature(program))
      .String("description", program.description())
      .Integer("version", program.version())
      .Integer("step_count", program.step_count())
      .Integer("constant_bytes", program.constant_bytes());
}

}  // namespace tensord::cli
