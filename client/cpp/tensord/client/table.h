// A table: rows that are found by a key, with columns of any dtype and shape.
//
//   const Table products(session, "products");
//   products.Upsert({"a-1", "b-2"},
//                   {{"price", prices}, {"vec", {vectors, {2, 384}}}});
//   products.Search("vec", query, {.k = 5,
//                                  .filter = {"price < most", {{"most", 30}}},
//                                  .columns = {"price"}});

#ifndef TENSORD_CLIENT_TABLE_H_
#define TENSORD_CLIENT_TABLE_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tensord/client/session.h"
#include "tensord/client/table_steps.h"
#include "tensord/client/tensor.h"

namespace tensord::client {

// Keys, a column or a query, of any size. A named array of numbers is not
// copied, and so must outlive this object.
class Values {
 public:
  // NOLINTBEGIN(google-explicit-constructor): as in `{{"price", prices}}`
  // One number or string, for every row.
  Values(Number auto number) : number_(number) {}
  Values(const Text auto& text) : Values(MakeString(text)) {}
  Values(v1::Tensor tensor)
      : owned_(std::make_shared<const v1::Tensor>(std::move(tensor))),
        dtype_(owned_->dtype()),
        shape_(owned_->shape().begin(), owned_->shape().end()),
        bytes_(owned_->data()) {}

  // A vector.
  Values(std::initializer_list<std::string_view> strings)
      : Values(MakeTensor(strings)) {}
  template <Element T>
  Values(std::initializer_list<T> elements) : Values(MakeTensor(elements)) {}
  template <Vector R>
  Values(R&& elements)
      : Values(std::forward<R>(elements), {std::ranges::ssize(elements)}) {}
  // NOLINTEND(google-explicit-constructor)

  // Elements in row-major order.
  template <Vector R>
  Values(R&& elements, Shape shape) : shape_(shape.begin(), shape.end()) {
    if constexpr (ElementArray<R> && std::ranges::borrowed_range<R>) {
      dtype_ = kDtypeOfArray<R>;
      bytes_ = BytesOf(elements);
    } else {
      *this = MakeTensor(elements, shape);
    }
  }

 private:
  friend class Table;

  std::optional<Value> number_;
  std::shared_ptr<const v1::Tensor> owned_;
  v1::Dtype dtype_ = v1::DTYPE_UNSPECIFIED;
  std::vector<int64_t> shape_;
  std::string_view bytes_;
};

// Rows of a table, from one snapshot. After a search with a matrix of queries,
// each tensor has a first axis for them.
struct Rows {
  // The elements of a column, or of "key". As in Elements, T must be its dtype.
  template <typename T>
  absl::StatusOr<std::vector<T>> Get(std::string_view column) const {
    ABSL_ASSIGN_OR_RETURN(const v1::Tensor* tensor, Find(column));
    return Elements<T>(*tensor);
  }
  absl::StatusOr<const v1::Tensor*> Find(std::string_view column) const;

  // The number of rows; after a search, for each query.
  int64_t size() const { return *keys.shape().rbegin(); }

  v1::Tensor keys;  // Strings or i64.
  std::map<std::string, v1::Tensor, std::less<>> columns;
  std::vector<bool> found;  // After Get: for each key that was asked for.
  v1::Tensor scores;        // After Search.
};

// Each call is one request, which is atomic over all columns, and is retried as
// Session::Execute is. Threads may share the object. A table that does not
// exist has no rows.
class Table {
 public:
  // The session must outlive this object. `timeout` bounds each request.
  Table(const Session& session ABSL_ATTRIBUTE_LIFETIME_BOUND,
        std::string_view name,
        absl::Duration timeout = absl::InfiniteDuration())
      : session_(&session), name_(name), timeout_(timeout) {}

  const std::string& name() const { return name_; }

  // Writes a row for each key, and returns how many are new. The last of a
  // repeated key wins. Columns can be left out only if no key is new. The first
  // upsert creates the table, with the dtypes and shapes of its values.
  absl::StatusOr<int64_t> Upsert(
      const Values& keys, const std::map<std::string, Values>& columns) const;

  // These return the number of rows that they removed. An empty filter is an
  // error.
  absl::StatusOr<int64_t> Delete(const Values& keys) const;
  absl::StatusOr<int64_t> DeleteWhere(const Filter& filter) const;

  absl::StatusOr<int64_t> Count(const Filter& filter = {}) const;

  // The rows of those keys that the table has, in the order asked.
  absl::StatusOr<Rows> Get(const Values& keys,
                           const Columns& columns = Columns::All()) const;

  // One page of rows, in ascending order of their keys.
  absl::StatusOr<Rows> Scan(const ScanOptions& options = {}) const;
  // Gives `visit` each page that has rows, and stops if it fails. A row that is
  // in the table throughout comes once.
  absl::Status ForEachPage(absl::FunctionRef<absl::Status(Rows page)> visit,
                           ScanOptions options = {}) const;

  // The `k` rows that pass the filter and whose vectors in `column` are nearest
  // to the query, best first. `query` is a vector, or a matrix of them.
  absl::StatusOr<Rows> Search(std::string_view column, const Values& query,
                              const SearchOptions& options = {}) const;

  // Adds or replaces a column. `values` has a row for each of the table's, in
  // the order of the tensor "TABLE/key", or is one number or string.
  absl::Status SetColumn(std::string_view column, const Values& values) const;
  // The same, with one row that every key gets.
  absl::Status FillColumn(std::string_view column, const Values& row) const;
  absl::Status DropColumn(std::string_view column) const;
  // Removes the table, if it exists.
  absl::Status Drop() const;

 private:
  class Call;

  const Session* session_;
  std::string name_;
  absl::Duration timeout_;
};

}  // namespace tensord::client

#endif  // TENSORD_CLIENT_TABLE_H_
