// A stored program's parameters as text: `q: f32[n, 384], k`, with or without
// parentheses around them. An extent is a number, a name that stands for one,
// or `_` for any.

#ifndef TENSORD_CORE_LANGUAGE_SIGNATURE_H_
#define TENSORD_CORE_LANGUAGE_SIGNATURE_H_

#include "absl/status/status.h"
#include "tensord/v1/program.pb.h"

namespace tensord::language {

// Replaces the definition's signature by parameters. Errors have their line and
// column.
absl::Status LowerSignature(v1::Definition& definition);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_SIGNATURE_H_
