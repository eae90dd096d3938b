// What tensorctl asks of Apache Arrow. Loading Arrow and the fifty libraries
// that it needs would triple the time that every command takes to start, so
// this folder is a module of its own, which is loaded at its first use. It
// calls back into tensorctl for all else.

#ifndef TENSORD_CLIENT_CLI_ARROW_MODULE_H_
#define TENSORD_CLIENT_CLI_ARROW_MODULE_H_

#include <dlfcn.h>

#include <string_view>
#include <vector>

#include "absl/log/absl_check.h"
#include "client/cli/files/table_reader.h"

namespace tensord::cli {

struct ArrowModule {
  // Splits one row of CSV into parts of `text`, with their quotes. Returns
  // false, and leaves `cells` alone, if a quote is not closed at the end of its
  // cell.
  bool (*split_row)(std::string_view text, char delimiter,
                    std::vector<std::string_view>& cells);
  Reader* read_parquet;
  TableReader* read_parquet_table;
};

// Ends the process if the module is not installed, as any missing library does.
inline const ArrowModule& Arrow() {
  static const auto* const loaded = [] {
    void* const library = dlopen("libtensorctl_arrow.so", RTLD_LAZY);
    ABSL_QCHECK(library != nullptr) << dlerror();
    return static_cast<const ArrowModule*>(dlsym(library, "kArrowModule"));
  }();
  return *loaded;
}

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_ARROW_MODULE_H_
