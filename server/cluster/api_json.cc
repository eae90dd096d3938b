#include "server/cluster/api_json.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace tensord::cluster::api {

const Json& Member(const Json& object, std::string_view key) {
  static const auto* const null = new Json;
  const auto found = object.find(key);
  return found == object.end() ? *null : *found;
}

std::string Text(const Json& object, std::string_view key) {
  const Json& member = Member(object, key);
  return member.is_string() ? member.get<std::string>() : "";
}

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

absl::StatusOr<Json> Parse(const ApiReply& reply) {
  Json json = Json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  if (reply.code / 100 == 2 && json.is_object()) return json;
  const std::string message = Text(json, "message");
  return absl::UnavailableError(absl::StrCat(
      "HTTP ", reply.code, ": ",
      absl::CHexEscape(message.empty() ? reply.body.substr(0, 100) : message)));
}

bool IsAbsent(const ApiReply& reply) {
  constexpr int kNotFound = 404;
  return reply.code == kNotFound &&
         Text(Json::parse(reply.body, nullptr, /*allow_exceptions=*/false),
              "reason") == "NotFound";
}

}  // namespace tensord::cluster::api
