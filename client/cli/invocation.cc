#include "client/cli/invocation.h"

#include <cstdlib>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace tensord::cli {
namespace {

constexpr std::string_view kUsageUrl = "tensorctl/usage";
constexpr std::string_view kHintUrl = "tensorctl/hint";

}  // namespace

std::optional<std::string> Invocation::Flag(std::string_view name) const {
  const auto found = flags.find(name);
  if (found == flags.end()) return std::nullopt;
  return found->second.back();
}

std::vector<std::string> Invocation::Flags(std::string_view name) const {
  const auto found = flags.find(name);
  return found == flags.end() ? std::vector<std::string>() : found->second;
}

absl::StatusOr<std::string> Invocation::SessionName(
    std::string_view otherwise) const {
  const char* const inherited = std::getenv("TENSORD_SESSION");
  if (inherited != nullptr && *inherited != '\0') otherwise = inherited;
  std::string name = Flag("session").value_or(std::string(otherwise));
  if (!IsUtf8(name)) return UsageError("the session's name is not UTF-8");
  return name;
}

const client::Client& Invocation::Connect() const {
  if (client_) return *client_;
  client::ClientOptions options = {.token = Flag("token"),
                                   .tls_ca = Flag("tls_ca"),
                                   .tls_cert = Flag("tls_cert"),
                                   .tls_key = Flag("tls_key"),
                                   .timeout = timeout};
  if (Has("tls")) options.tls = true;
  if (Has("allow_plaintext_tokens")) options.allow_plaintext_tokens = true;
  if (const auto peers = Flag("peers")) {
    options.peers = std::vector<std::string>(
        absl::StrSplit(*peers, ',', absl::SkipWhitespace()));
  }
  if (double seconds = 0;
      absl::SimpleAtod(Flag("retry_seconds").value_or(""), &seconds))
    options.retry_window = absl::Seconds(seconds);
  options.on_retry = [told = std::make_shared<bool>(false)](
                         const absl::Status& failure, absl::Duration waited) {
    if (waited < absl::Seconds(1) || std::exchange(*told, true)) return;
    Note(absl::StrCat("waiting for the server: ", failure.message()));
  };
  return client_.emplace(Flag("address").value_or(""), options);
}

absl::StatusOr<client::Session> Invocation::OpenSession(Access access) const {
  ABSL_ASSIGN_OR_RETURN(const std::string name, SessionName());
  return Connect().OpenSession(
      name,
      {.mode = access == Access::kStore ? v1::OpenSessionRequest::MODE_EITHER
                                        : v1::OpenSessionRequest::MODE_EXISTING,
       .read_only = access == Access::kRead,
       .durable = Has("durable"),
       .in_memory = Has("no_durable")});
}

void Invocation::Print(const Json& json, std::string_view text) const {
  if (Has("json")) {
    std::cout << json.text << "\n";
  } else {
    std::cout << text;
  }
}

absl::Status UsageError(std::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kUsageUrl, {});
  return status;
}

absl::Status BadFlag(std::string_view flag, std::string_view value,
                     std::string_view expected) {
  return UsageError(
      absl::StrCat("--", flag, " takes ", expected, ", not ", Quote(value)));
}

bool IsUsageError(const absl::Status& status) {
  return status.GetPayload(kUsageUrl).has_value();
}

absl::Status WithHint(absl::Status status, std::string_view hint) {
  status.SetPayload(kHintUrl, absl::Cord(hint));
  return status;
}

std::string HintOf(const absl::Status& status) {
  return std::string(status.GetPayload(kHintUrl).value_or(absl::Cord()));
}

absl::Status WithMessage(const absl::Status& status, std::string_view message) {
  absl::Status reworded(status.code(), message);
  status.ForEachPayload([&](std::string_view url, const absl::Cord& payload) {
    reworded.SetPayload(url, payload);
  });
  return reworded;
}

absl::Status SuggestTensor(const absl::Status& status,
                           const client::Session& session) {
  if (client::ErrorReason(status) != "TENSOR_NOT_FOUND") return status;
  const std::optional<std::string> name = client::ErrorDetail(status, "name");
  const auto tensors = session.ListTensors();
  if (!name || !tensors.ok()) return status;
  std::vector<std::string> names;
  for (const v1::TensorInfo& tensor : *tensors) {
    names.push_back(tensor.name());
    if (tensor.table_key())
      names.emplace_back(absl::StripSuffix(tensor.name(), "/key"));
  }
  return WithMessage(status,
                     absl::StrCat(status.message(), DidYouMean(*name, names)));
}

void Note(std::string_view message) {
  std::cerr << absl::StrCat("tensorctl: ", Escape(message), "\n");
}

Json ToJson(const v1::TensorInfo& tensor) {
  return {{"name", tensor.name()},
          {"dtype", client::DtypeName(tensor.dtype())},
          {"shape", tensor.shape()},
          {"version", tensor.version()}};
}

}  // namespace tensord::cli
