#include "core/language/signature.h"

#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "core/language/tokens.h"
#include "core/language/value.h"
#include "core/ops/wire.h"

namespace tensord::language {
namespace {

using Declarations = google::protobuf::RepeatedPtrField<v1::Declaration>;

class SignatureParser {
 public:
  explicit SignatureParser(std::vector<Token> tokens)
      : tokens_(std::move(tokens)) {
    std::erase_if(tokens_, [](const Token& token) {
      return token.kind == Token::kEndOfStatement;
    });
  }

  absl::Status Parameters(Declarations& parameters) {
    const bool enclosed = Accept("(");
    while (enclosed ? !Accept(")") : Peek().kind != Token::kEnd) {
      if (!parameters.empty() && !Accept(",")) {
        return Expected(enclosed ? "',' or ')'" : "','");
      }
      ABSL_RETURN_IF_ERROR(Parameter(*parameters.Add()));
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
    return ErrorAt(Peek().extent.begin, "expected ", what);
  }

  absl::Status Parameter(v1::Declaration& parameter) {
    if (Peek().kind != Token::kName) return Expected("a parameter's name");
    parameter.set_name(tokens_[next_++].text);
    if (!Accept(":")) return absl::OkStatus();
    if (const auto dtype = DtypeNamed(Peek().text)) {
      parameter.set_dtype(ops::ToProto(*dtype));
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

  std::vector<Token> tokens_;
  size_t next_ = 0;
};

}  // namespace

absl::Status LowerSignature(v1::Definition& definition) {
  absl::StatusOr<std::vector<Token>> tokens = Tokenize(definition.signature());
  const absl::Status status =
      tokens.ok() ? SignatureParser(*std::move(tokens))
                        .Parameters(*definition.mutable_parameters())
                  : tokens.status();
  if (!status.ok()) return WithPosition(status, definition.signature());
  definition.clear_signature();
  return absl::OkStatus();
}

}  // namespace tensord::language
