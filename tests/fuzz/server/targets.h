// The server's inputs. Each target's file begins with what it checks.

#ifndef TENSORD_TESTS_FUZZ_SERVER_TARGETS_H_
#define TENSORD_TESTS_FUZZ_SERVER_TARGETS_H_

#include "tests/fuzz/target.h"

namespace tensord::fuzz {

Target Programs();
Target Texts();
Target Calls();
Target DataDirectories();
Target Dumps();
Target Intakes();

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_SERVER_TARGETS_H_
