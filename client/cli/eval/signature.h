// A stored program's name and parameters as text: `search(q: f32[n, 384], k)`.
// An extent is a number, a name that stands for one, or `_` for any.

#ifndef TENSORD_CLIENT_CLI_EVAL_SIGNATURE_H_
#define TENSORD_CLIENT_CLI_EVAL_SIGNATURE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/terminal/text.h"
#include "tensord/v1/service.pb.h"

namespace tensord::cli {

// Sets the name and the parameters. Errors carry a position in `text`.
absl::StatusOr<v1::ProgramInfo> ParseSignature(std::string_view text);

// The inverse, followed by `-> a, b` if there are results.
std::string Signature(const v1::ProgramInfo& program);

JsonObject ToJson(const v1::ProgramInfo& program);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_EVAL_SIGNATURE_H_
