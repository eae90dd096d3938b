// Damage to a message that leaves it well-formed.

#ifndef TENSORD_TESTS_CORE_OPS_SCRAMBLE_H_
#define TENSORD_TESTS_CORE_OPS_SCRAMBLE_H_

#include "google/protobuf/message.h"
#include "tests/core/ops/examples.h"

namespace tensord::ops::testing {

// Sets, clears, lengthens or shortens one field, at any depth. Numbers are
// small or near the bounds of their type.
void Scramble(Dice& dice, google::protobuf::Message& message);

}  // namespace tensord::ops::testing

#endif  // TENSORD_TESTS_CORE_OPS_SCRAMBLE_H_
