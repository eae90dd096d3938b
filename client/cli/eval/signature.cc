#include "client/cli/eval/signature.h"

#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/eval/tokens.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

using Declarations = google::protobuf::RepeatedPtrField<v1::Declaration>;

class SignatureParser {
 public:
  explicit SignatureParser(std::vector<Token> tokens)
      : tokens_(std::move(tokens)) {}

  absl::Status Parameters(Declarations& parameters) {
    if (Accept("(")) {
      while (!Accept(")")) {
        if (!parameters.empty() && !Accept(",")) return Expected("',' or ')'");
        ABSL_RETURN_IF_ERROR(Parameter(*parameters.Add()));
      }
    }
    return Peek().kind == Token::kEnd ? absl::OkStatus() : Expected("the end");
  }

 private:
  const Token& Peek() const { return tokens_[next_]; }
  bool Accept(std::string_view symbol) {
    if (Peek().kind != Token::kSymbol || Peek().text != symbol) return false;
    ++next_;
    return true;
  }
  absl::Status Expected(std::string_view what) const {
    return ErrorAt(Peek().extent.begin, absl::StrCat("expected ", what));
  }

  absl::Status Parameter(v1::Declaration& parameter) {
    if (Peek().kind != Token::kName) return Expected("a parameter's name");
    parameter.set_name(tokens_[next_++].text);
    if (!Accept(":")) return absl::OkStatus();
    if (const auto dtype = client::DtypeFromName(Peek().text)) {
      parameter.set_dtype(*dtype);
      ++next_;
    } else if (Peek().text != "[") {
      return Expected("a dtype such as f32, or a shape");
    }
    if (!Accept("[")) return absl::OkStatus();
    for (v1::Extents& shape = *parameter.mutable_shape(); !Accept("]");
         ++next_) {
      if (!shape.values().empty() && !Accept(","))
        return Expected("',' or ']'");
      v1::Extent& extent = *shape.add_values();
      if (int64_t fixed = 0; Peek().kind == Token::kNumber &&
                             absl::SimpleAtoi(Peek().text, &fixed)) {
        extent.set_fixed(fixed);
      } else if (Peek().kind != Token::kName) {
        return Expected("an extent");
      } else if (Peek().text != "_") {
        extent.set_symbol(Peek().text);
      }
    }
    return absl::OkStatus();
  }

  const std::vector<Token> tokens_;
  size_t next_ = 0;
};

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

absl::StatusOr<v1::ProgramInfo> ParseSignature(std::string_view text) {
  const std::string_view name = text.substr(0, text.find('('));
  v1::ProgramInfo program;
  program.set_name(absl::StripAsciiWhitespace(name));
  // The name can be any text. Spaces in its place keep the positions right.
  ABSL_ASSIGN_OR_RETURN(
      std::vector<Token> tokens,
      Tokenize(std::string(name.size(), ' ').append(text.substr(name.size()))));
  ABSL_RETURN_IF_ERROR(SignatureParser(std::move(tokens))
                           .Parameters(*program.mutable_parameters()));
  return program;
}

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
