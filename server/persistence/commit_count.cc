#include "server/persistence/commit_count.h"

#include <string>

#include "absl/crc/crc32c.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace tensord::persistence {
namespace {

constexpr int kDigits = 20;

// Every line has the same length, so each covers the one before.
std::string LineOf(int64_t count) {
  const std::string digits = absl::StrFormat("%0*d", kDigits, count);
  return absl::StrFormat("%s %08x\n", digits,
                         static_cast<uint32_t>(absl::ComputeCrc32c(digits)));
}

}  // namespace

absl::StatusOr<int64_t> ReadCommitCount(File& file) {
  std::string line(LineOf(0).size(), '\0');
  ABSL_RETURN_IF_ERROR(file.Read(0, absl::MakeSpan(line)).status());
  int64_t count = 0;
  const bool whole = absl::SimpleAtoi(line.substr(0, kDigits), &count) &&
                     line == LineOf(count);
  return whole ? count : 0;
}

absl::Status WriteCommitCount(File& file, int64_t count) {
  return file.Write(0, LineOf(count));
}

}  // namespace tensord::persistence
