// Stores a matrix, searches it, updates a row, and searches again with a stored
// program. Then it keeps a small catalogue in a table.
//
//   search [ADDRESS]

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "tensord/client/client.h"

namespace td = tensord::client;

namespace {

absl::Status PrintRows(const tensord::v1::Result& result) {
  ABSL_ASSIGN_OR_RETURN(const auto rows,
                        td::Elements<int64_t>(result.tensor()));
  std::cout << "best rows: " << absl::StrJoin(rows, ", ") << "\n";
  return absl::OkStatus();
}

absl::Status KeepCatalogue(const td::Session& session) {
  const td::Table products(session, "products");
  const std::vector<float> vectors = {1, 0, 0, 1, 0.6, 0.8};
  const auto added = products.Upsert({"a-1", "b-2", "c-3"},
                                     {{"title", {"Mug", "Lamp", "Bowl"}},
                                      {"price", {9.5, 45.0, 12.0}},
                                      {"vec", {vectors, {3, 2}}}});
  ABSL_RETURN_IF_ERROR(added.status());
  ABSL_ASSIGN_OR_RETURN(
      const td::Rows hits,
      products.Search("vec", {0.0F, 1.0F},
                      {.k = 2,
                       .filter = {"price < most", {{"most", 30}}},
                       .columns = {"title"}}));
  ABSL_ASSIGN_OR_RETURN(const auto titles, hits.Get<std::string>("title"));
  std::cout << "best titles: " << absl::StrJoin(titles, ", ") << "\n";
  return absl::OkStatus();
}

absl::Status Run(const char* address) {
  const td::Client client(address);
  ABSL_ASSIGN_OR_RETURN(const td::Session session, client.OpenSession());
  const std::vector<float> docs = {1, 0, 0, 1, 0.6, 0.8};
  ABSL_RETURN_IF_ERROR(session.Upload("docs", docs, {3, 2}).status());

  const std::vector<float> query = {0, 1};
  ABSL_ASSIGN_OR_RETURN(const auto found,
                        session.Eval("top_k(docs @ q, 2)", {{"q", query}}));
  ABSL_RETURN_IF_ERROR(PrintRows(found.results(1)));

  td::Program update;
  update.Store("docs", Write(update.Stored("docs"), {td::At(0)},
                             update.Input(std::vector<float>{0, 2})));
  ABSL_RETURN_IF_ERROR(session.Execute(update).status());

  const auto defined =
      session.DefineProgram("search", "q: f32[2], k", "top_k(docs @ q, k)");
  ABSL_RETURN_IF_ERROR(defined.status());
  ABSL_ASSIGN_OR_RETURN(
      const auto called,
      session.CallProgram("search", {{"q", query}, {"k", 2}}));
  ABSL_RETURN_IF_ERROR(PrintRows(called.results(1)));
  return KeepCatalogue(session);
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? argv[1] : "");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
