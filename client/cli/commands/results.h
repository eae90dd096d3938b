// The results of statements, for a person to read.

#ifndef TENSORD_CLIENT_CLI_COMMANDS_RESULTS_H_
#define TENSORD_CLIENT_CLI_COMMANDS_RESULTS_H_

#include <ostream>

#include "tensord/v1/service.pb.h"

namespace tensord::cli {

// Prints each on its own, except that neighbours named "X.key", "X.score" and
// so on are the columns of one table. If `brief`, what is large is cut short.
void PrintResults(const v1::ExecuteResponse& response, bool brief,
                  std::ostream& out);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_COMMANDS_RESULTS_H_
