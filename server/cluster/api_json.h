// The JSON of the Kubernetes API. No reply makes any of these throw.

#ifndef TENSORD_SERVER_CLUSTER_API_JSON_H_
#define TENSORD_SERVER_CLUSTER_API_JSON_H_

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/cluster/api_server.h"

namespace tensord::cluster::api {

using Json = nlohmann::json;

// Null if there is no such member.
const Json& Member(const Json& object, std::string_view key);
// Empty unless the member is a string.
std::string Text(const Json& object, std::string_view key);

std::string Dump(const Json& json);

// The object in a successful reply, or UNAVAILABLE with the reply's message.
absl::StatusOr<Json> Parse(const ApiReply& reply);

// Whether the API server itself says that there is no such object. A 404 from
// anything else says nothing.
bool IsAbsent(const ApiReply& reply);

}  // namespace tensord::cluster::api

#endif  // TENSORD_SERVER_CLUSTER_API_JSON_H_
