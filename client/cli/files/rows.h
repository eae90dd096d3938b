// The rows of a table, into files and onto the screen.

#ifndef TENSORD_CLIENT_CLI_FILES_ROWS_H_
#define TENSORD_CLIENT_CLI_FILES_ROWS_H_

#include <string>
#include <vector>

#include "absl/types/span.h"
#include "client/cli/files/format.h"
#include "client/cli/terminal/text.h"
#include "tensord/v1/tensor.pb.h"

namespace tensord::cli {

struct RowColumn {
  std::string name;
  std::vector<v1::Tensor> cells;
};
// At least one column, and all of one length.
using RowColumns = absl::Span<const RowColumn>;

// The names, and then each row. `brief` is as in CellText.
TableRows RowsAsCells(RowColumns columns, bool brief);
// An object for each row.
std::vector<Json> RowsAsJson(RowColumns columns);

// Makes CSV or TSV with a header, or a JSON list of objects, page by page.
class RowEncoder {
 public:
  explicit RowEncoder(Format format) : format_(format) {}

  // The file is Encode of each page, of which there is at least one, then End.
  std::string Encode(RowColumns page);
  std::string End() const { return format_ == Format::kJson ? "]\n" : ""; }

 private:
  Format format_;
  bool begun_ = false;
};

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_ROWS_H_
