// Programs that reach every op, and changes that mostly keep a message valid
// enough to reach one too.

#ifndef TENSORD_TESTS_FUZZ_SERVER_MUTATION_H_
#define TENSORD_TESTS_FUZZ_SERVER_MUTATION_H_

#include <vector>

#include "google/protobuf/message.h"
#include "tensord/v1/program.pb.h"
#include "tests/core/ops/examples.h"

namespace tensord::fuzz {

// One step on literals for each row of the table of ops, in two dtypes, and
// on strings if it takes them.
const std::vector<v1::Program>& ExamplePrograms();

// Changes one field at any depth, or the structure of a program inside.
void Mutate(ops::testing::Dice& dice, google::protobuf::Message& message);

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_SERVER_MUTATION_H_
