// Makes small files, and reads them as `put` does.

#ifndef TENSORD_TESTS_CLIENT_CLI_SAMPLE_FILES_H_
#define TENSORD_TESTS_CLIENT_CLI_SAMPLE_FILES_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/files/reader.h"

namespace tensord::cli {

absl::StatusOr<v1::Tensor> Load(std::string_view name,
                                std::string_view contents,
                                const ReadOptions& options);

// The dtype and the values, or the error.
std::string Read(std::string_view name, std::string_view contents,
                 const ReadOptions& options = {});

std::string Utf16(std::string_view ascii, bool big_endian);

std::string Npy(char version, std::string_view descr, bool fortran,
                std::string_view shape, std::string_view data);

}  // namespace tensord::cli

#endif  // TENSORD_TESTS_CLIENT_CLI_SAMPLE_FILES_H_
