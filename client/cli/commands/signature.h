// A stored program, described for a person or a script.

#ifndef TENSORD_CLIENT_CLI_COMMANDS_SIGNATURE_H_
#define TENSORD_CLIENT_CLI_COMMANDS_SIGNATURE_H_

#include <string>

#include "client/cli/terminal/text.h"
#include "tensord/v1/service.pb.h"

namespace tensord::cli {

// Such as `search(q: f32[n, 384], k) -> best, ids`.
std::string Signature(const v1::ProgramInfo& program);

JsonObject ToJson(const v1::ProgramInfo& program);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_COMMANDS_SIGNATURE_H_
