// Makes small Parquet files.

#ifndef TENSORD_TESTS_CLIENT_CLI_PARQUET_FILE_H_
#define TENSORD_TESTS_CLIENT_CLI_PARQUET_FILE_H_

#include <string>
#include <vector>

namespace tensord::cli {

struct ParquetColumn {
  std::string name;
  // Arrow's name for a primitive type, or one of those in parquet_file.cc.
  std::string type;
  std::vector<std::string> values;  // In JSON.
};

// Its row groups have two rows. `pandas` is the metadata under that key.
std::string ParquetFile(const std::vector<ParquetColumn>& columns,
                        const std::string& pandas = "");

}  // namespace tensord::cli

#endif  // TENSORD_TESTS_CLIENT_CLI_PARQUET_FILE_H_
