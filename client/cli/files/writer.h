// Tensors into files and onto the screen.

#ifndef TENSORD_CLIENT_CLI_FILES_WRITER_H_
#define TENSORD_CLIENT_CLI_FILES_WRITER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/files/format.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {

// Turns a tensor's bytes into a file's, piece by piece. CSV and TSV have a line
// for each element of a vector, and else for each run along the last axis. In
// .npy, bf16 is widened to f32. Strings can be written only as CSV, TSV or
// JSON.
class TensorEncoder {
 public:
  TensorEncoder(Format format, v1::Dtype dtype, client::Shape shape);

  // The file's bytes are Begin, then Encode of each piece, then End. A piece
  // may be cut anywhere. The result of Encode lasts until the next call.
  std::string Begin() const;
  std::string_view Encode(std::string_view piece);
  std::string End() const { return format_ == Format::kJson ? "\n" : ""; }

 private:
  void AppendNext(std::string_view element);

  Format format_;
  v1::Dtype dtype_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> index_;  // Of the next element.
  std::string unread_;          // Less than an element, between calls.
  std::string encoded_;
};

// The elements as nested JSON lists on one line.
std::string JsonValues(const v1::Tensor& tensor);

// The elements as nested lists with a line for each row. If `summarise`, a
// large tensor shows only the ends of each axis.
std::string DisplayValues(const v1::Tensor& tensor, bool summarise);

// The value of a table's cell on one line. A string is as it is, and not yet
// escaped. If `brief`, text and lists are cut short.
std::string CellText(const v1::Tensor& cell, bool brief);
// A brief cell shows this many positions of each axis.
inline constexpr int64_t kBriefExtent = 3;

// Adds a cell of CSV or TSV, in quotes if it could be misread without.
void AppendCsvCell(std::string_view text, std::string& line);

// A tensor for each position along the first `axes` axes.
std::vector<v1::Tensor> SplitRows(const v1::Tensor& tensor, int axes = 1);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_WRITER_H_
