#include "tests/fuzz/server/targets.h"

namespace tensord::fuzz {

Targets AllTargets() {
  return {{"programs", Programs}, {"text", Texts},
          {"requests", Calls},    {"data_directory", DataDirectories},
          {"dump", Dumps},        {"intake", Intakes}};
}

}  // namespace tensord::fuzz
