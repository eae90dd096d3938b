#include "server/grpc/request_text.h"

#include <utility>

#include "core/language/compiler.h"
#include "core/language/signature.h"
#include "core/tensor/names.h"

namespace tensord::rpc {
namespace {

// About as long to parse as the largest request that stays on a thread of
// gRPC's.
constexpr int64_t kMaxInlineSourceBytes = 2 << 10;

absl::Status ValidateForm(const v1::Program& program) {
  const bool has_steps = !program.steps().empty() || !program.fetch().empty() ||
                         !program.store().empty() || !program.delete_().empty();
  if (!has_steps) return absl::OkStatus();
  if (!program.source().empty()) {
    return Error(Reason::kInvalidArgument,
                 "a program with `source` cannot also have `steps`, `fetch`, "
                 "`store` or `delete`");
  }
  if (program.scalars().empty() && program.aliases().empty())
    return absl::OkStatus();
  return Error(
      Reason::kInvalidArgument,
      "`scalars` and `aliases` are for `source`; a step has its own operands");
}

absl::Status InText(std::string_view text, absl::Status status) {
  if (!DetailOf(status, "line") || DetailOf(status, "text")) return status;
  return WithDetail(std::move(status), "text", text);
}

}  // namespace

absl::Status RequestText::Validate() {
  ABSL_RETURN_IF_ERROR(ValidateForm(request_.program()));
  bytes_ = std::ssize(request_.program().source());
  for (int i = 0; i < request_.define_size(); ++i) {
    const v1::Definition& definition = request_.define(i).definition();
    ABSL_RETURN_IF_ERROR(InDefinition(i, ValidateForm(definition.body())));
    if (!definition.signature().empty() && !definition.parameters().empty()) {
      return InDefinition(
          i,
          Error(
              Reason::kInvalidArgument,
              "a definition with a `signature` cannot also have `parameters`"));
    }
    bytes_ += std::ssize(definition.signature()) +
              std::ssize(definition.body().source());
  }
  if (bytes_ <= language::kMaxSourceBytes) return absl::OkStatus();
  return WithPrefix(
      LimitExceeded("max_source_bytes", language::kMaxSourceBytes, bytes_),
      "the text is too long, so pass large tensors as inputs or upload them: ");
}

bool RequestText::IsLong() const { return bytes_ > kMaxInlineSourceBytes; }

absl::Status RequestText::Parse() {
  if (std::exchange(parsed_, true)) return absl::OkStatus();
  if (bytes_ > 0) {
    ABSL_ASSIGN_OR_RETURN(
        memory_, job_.HoldText(bytes_ * language::kMemoryPerSourceByte));
  }
  if (const std::string& text = request_.program().source(); !text.empty()) {
    ABSL_ASSIGN_OR_RETURN(source_, job_.Parse(text));
  }
  bodies_.resize(request_.define_size());
  for (int i = 0; i < request_.define_size(); ++i) {
    const std::string& text = request_.define(i).definition().body().source();
    if (text.empty()) continue;
    // It is lowered only once, so it would waste the cache's room.
    auto body = language::Source::Parse(text);
    if (!body.ok()) return InDefinition(i, InText("body", body.status()));
    bodies_[i] = *std::move(body);
  }
  return absl::OkStatus();
}

std::vector<std::string_view> RequestText::CapturesOf(int index) const {
  const v1::Program& body = request_.define(index).definition().body();
  std::vector<std::string_view> names =
      bodies_[index] ? language::StoredInputs(*bodies_[index], body)
                     : program::StoredInputs(body);
  std::erase_if(names, [](std::string_view name) { return !IsPrivate(name); });
  return names;
}

absl::StatusOr<v1::Definition> RequestText::Lower(
    int index, program::FindProgram find, language::Reserve reserve) const {
  v1::Definition definition = request_.define(index).definition();
  ABSL_RETURN_IF_ERROR(
      InText("signature", language::LowerSignature(definition)));
  if (bodies_[index] != nullptr) {
    ABSL_RETURN_IF_ERROR(InText(
        "body", language::Lower(*bodies_[index], find, reserve, definition)));
  }
  return definition;
}

absl::Status RequestText::Locate(absl::Status status) const {
  if (source_ != nullptr) status = source_->Locate(std::move(status));
  return InText("source", std::move(status));
}

absl::Status RequestText::InDefinition(int index, absl::Status status) const {
  if (status.ok() ||
      (request_.define_size() == 1 && request_.program().source().empty())) {
    return status;
  }
  return WithPrefix(
      status,
      absl::StrCat("defining ", Quote(request_.define(index).name()), ": "));
}

}  // namespace tensord::rpc
