#include <string>
#include <vector>

#include "absl/log/initialize.h"
#include "client/cli/tensorctl.h"

int main(int argc, char** argv) {
  absl::InitializeLog();
  return tensord::cli::Tensorctl(
      std::vector<std::string>(argv + 1, argv + argc));
}
