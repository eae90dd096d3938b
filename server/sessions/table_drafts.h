// The rule that every commit keeps: a table has a vector of distinct keys,
// which are strings or i64, and each of its columns has a row for each.

#ifndef TENSORD_SERVER_SESSIONS_TABLE_DRAFTS_H_
#define TENSORD_SERVER_SESSIONS_TABLE_DRAFTS_H_

#include <map>
#include <string>
#include <string_view>

#include "core/kernels/indexing/patch.h"
#include "server/sessions/name_table.h"

namespace tensord::sessions {

// The tables that a commit writes to, as it would leave them.
class TableDrafts {
 public:
  // Starts from what `names` has, under the session's mutex. With
  // `trusts_keys`, the commit's keys come from steps on the table, which may
  // be creating it.
  void Add(const NameTable& names, std::string_view table, bool trusts_keys);

  // These ignore names of no such table. A patch must outlive the drafts.
  void Store(const std::string& name, const Tensor& tensor);
  void Patch(const std::string& name, const kernels::Patch& patch);
  void Delete(const std::string& name);

  // BREAKS_TABLE unless each is whole, or gone.
  absl::Status Check(const Context& context) const;

 private:
  struct Draft {
    // By full name, without those whose elements were lost on disk.
    std::map<std::string, TensorType> columns;
    bool trusts_keys = false;
    bool drops_keys = false;
    // A tensor that was there before the table.
    std::string squatter;
    // For keys that are not trusted: what they are, or what is patched.
    Tensor keys;
    const kernels::Patch* patch_of_keys = nullptr;
    bool writes_keys = false;
  };

  Draft* DraftOf(std::string_view name);
  static absl::Status CheckShapes(std::string_view table, const Draft& draft);
  static absl::Status CheckKeys(const Context& context, const Draft& draft);

  std::map<std::string_view, Draft> drafts_;
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_TABLE_DRAFTS_H_
