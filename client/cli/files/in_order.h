// Converts the blocks of a file on several threads.

#ifndef TENSORD_CLIENT_CLI_FILES_IN_ORDER_H_
#define TENSORD_CLIENT_CLI_FILES_IN_ORDER_H_

#include <algorithm>
#include <deque>
#include <future>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"

namespace tensord::cli {

// Calls `take(block, result)` for each block in turn, on this thread, while
// others compute `convert(block)` a few blocks ahead. Stops at a failure.
absl::Status ConvertInOrder(const auto& blocks, auto convert, auto take) {
  constexpr unsigned kMostAhead = 8;
  const size_t threads =
      std::min(std::thread::hardware_concurrency(), kMostAhead);
  std::deque<decltype(std::async(convert, blocks[0]))> ahead;
  for (size_t i = 0; i < blocks.size(); ++i) {
    while (ahead.size() <= threads && i + ahead.size() < blocks.size())
      ahead.push_back(std::async(convert, blocks[i + ahead.size()]));
    ABSL_ASSIGN_OR_RETURN(auto result, ahead.front().get());
    ahead.pop_front();
    ABSL_RETURN_IF_ERROR(take(blocks[i], std::move(result)));
  }
  return absl::OkStatus();
}

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_IN_ORDER_H_
