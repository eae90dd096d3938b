// Descriptions of the ops, made from the protocol's comments.

#ifndef TENSORD_CLIENT_CLI_EVAL_REFERENCE_H_
#define TENSORD_CLIENT_CLI_EVAL_REFERENCE_H_

#include <string>

#include "client/cli/eval/functions.h"

namespace tensord::cli {

// The whole of docs/ops.md.
std::string MarkdownReference();

// One function and its keywords, for the terminal.
std::string DescribeFunction(const Function& function);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_EVAL_REFERENCE_H_
