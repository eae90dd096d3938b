// A folder for a test's files.

#ifndef TENSORD_TESTS_CLIENT_CLI_SCRATCH_FOLDER_H_
#define TENSORD_TESTS_CLIENT_CLI_SCRATCH_FOLDER_H_

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

#include "absl/log/absl_check.h"

namespace tensord::cli {

inline std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

// It is removed with the object.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern =
        std::filesystem::temp_directory_path() / "tensorctl-test-XXXXXX";
    ABSL_CHECK(mkdtemp(pattern.data()) != nullptr);
    path_ = pattern;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

  // Returns the file's path.
  std::string Write(std::string_view name, std::string_view contents) const {
    std::ofstream(path_ / name, std::ios::binary) << contents;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace tensord::cli

#endif  // TENSORD_TESTS_CLIENT_CLI_SCRATCH_FOLDER_H_
