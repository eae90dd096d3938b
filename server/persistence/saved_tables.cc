#include "server/persistence/saved_tables.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "core/kernels/table/key_index.h"
#include "core/tensor/names.h"

namespace tensord::persistence {
namespace {

bool CanBeKeys(const SessionImage::NamedTensor& named) {
  const std::string_view table = TableOfName(named.name);
  return !table.empty() && named.name == ColumnName(table, kKeyColumn) &&
         kernels::IsTypeOfKeys(named.tensor.type());
}

}  // namespace

std::vector<Misfit> FindMisfits(const SessionImage& image) {
  std::vector<Misfit> misfits;
  const auto add = [&](size_t index, const auto&... why) {
    const SessionImage::NamedTensor& named = image.tensors[index];
    misfits.push_back({index, Error(Reason::kBreaksTable, Quote(named.name),
                                    ", ", named.tensor.type(), ", ", why...)});
  };
  absl::flat_hash_map<std::string_view, int64_t> rows;
  for (size_t i = 0; i < image.tensors.size(); ++i) {
    const SessionImage::NamedTensor& named = image.tensors[i];
    if (!named.table_key) continue;
    if (!CanBeKeys(named)) {
      add(i, "cannot be the keys of a table");
    } else if (named.tensor.buffer() != nullptr) {
      rows[TableOfName(named.name)] = named.tensor.count();
    }
  }
  for (size_t i = 0; i < image.tensors.size(); ++i) {
    const Tensor& column = image.tensors[i].tensor;
    const auto table = rows.find(TableOfName(image.tensors[i].name));
    if (table == rows.end() || column.buffer() == nullptr) continue;
    if (column.rank() == 0 || column.shape()[0] != table->second) {
      add(i, "lacks the ", table->second, " rows of its table");
    }
  }
  return misfits;
}

absl::Status CheckTables(Context context, const SessionImage& image) {
  if (const std::vector<Misfit> found = FindMisfits(image); !found.empty()) {
    return found.front().why;
  }
  context.set_overdraft(Overdraft::kAllowed);
  for (const SessionImage::NamedTensor& named : image.tensors) {
    if (!named.table_key) continue;
    const absl::Status status =
        kernels::CheckDistinctKeys(context, named.tensor);
    if (!status.ok()) return WithPrefix(status, Quote(named.name) + ": ");
  }
  return absl::OkStatus();
}

}  // namespace tensord::persistence
