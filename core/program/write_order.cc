#include "core/program/write_order.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/tensor/names.h"

namespace tensord::program {
namespace {

// A stored program, or null for the request.
using Party = const StoredProgram*;

struct Write {
  std::string_view name;
  bool deletes = false;
  int steps_before = 0;
};

// A program's own writes, in the order in which they take place.
std::vector<Write> WritesOf(const v1::Program& body) {
  if (body.store().empty() && body.delete_().empty()) return {};
  absl::flat_hash_map<std::string_view, int> made;
  absl::flat_hash_map<std::string_view, int> last_read;
  for (const v1::Store& store : body.store()) made[store.local()] = 0;
  for (const std::string& name : body.delete_()) last_read[name] = 0;
  for (int i = 0; i < body.steps_size(); ++i) {
    const auto note = [i](auto& steps, std::string_view name) {
      if (const auto found = steps.find(name); found != steps.end()) {
        found->second = i + 1;
      }
    };
    for (const std::string& name : body.steps(i).outputs()) note(made, name);
    for (const v1::Operand& operand : body.steps(i).inputs()) {
      if (operand.has_stored()) note(last_read, operand.stored());
    }
  }

  std::vector<Write> writes;
  for (const v1::Store& store : body.store()) {
    writes.push_back({store.name(), false, made[store.local()]});
  }
  for (const std::string& name : body.delete_()) {
    writes.push_back({name, true, last_read[name]});
  }
  std::ranges::sort(writes, {}, &Write::steps_before);
  return writes;
}

std::string NameOf(Party party) {
  return party == nullptr ? "the request" : Quote(party->name());
}

// `by_callee` says whether the writer calls the reader.
absl::Status Unseen(Party reader, Party writer, const Write& write,
                    bool by_callee) {
  std::string text = absl::StrCat(NameOf(reader), " reads ", Quote(write.name));
  if (!by_callee) {
    absl::StrAppend(&text, " after ", NameOf(writer), " has ",
                    write.deletes ? "deleted" : "stored",
                    " it, and would not see that in the same request: read it "
                    "before that call, or pass the value on as a result");
  } else if (write.deletes) {
    absl::StrAppend(&text, ", which ", NameOf(writer),
                    " deletes, and would not see that in the same request: if "
                    "the call is to come first, name the tensor in a step that "
                    "follows it");
  } else {
    absl::StrAppend(&text, ", which ", NameOf(writer),
                    " stores from a value that exists before the call, and "
                    "would not see that in the same request: pass the value as "
                    "an argument, or if the call is to come first, store the "
                    "result of a step that follows it");
  }
  absl::Status status = WithDetail(Error(Reason::kUnseenWrite, text), "name",
                                   write.name.substr(0, 256));
  if (reader != nullptr) status = WithDetail(status, "reader", reader->name());
  if (writer != nullptr) status = WithDetail(status, "writer", writer->name());
  return status;
}

// Walks backwards, so that at each write it knows the reads that follow. It
// thus meets a program's last call first, and the earlier ones add nothing:
// their reads are known, and a program that writes is called only once.
class Walk {
 public:
  explicit Walk(const Linkage& linkage) : linkage_(linkage) {}

  absl::Status Check(Party party, const v1::Program& body) {
    // A name that is written twice is refused as that, by whoever commits.
    const bool unique =
        AddWriter(party, body) &&
        std::ranges::all_of(linkage_.programs, [&](auto& entry) {
          const StoredProgram& callee = *entry.second;
          return &callee == party ||
                 AddWriter(&callee, callee.definition().body());
        });
    return unique && !written_.empty() ? Visit(party, body) : absl::OkStatus();
  }

 private:
  struct Written {
    Party writer = nullptr;
    // Another program that has been found to read it, and when.
    std::optional<Party> reader;
    int64_t found_at = 0;
  };

  bool AddWriter(Party party, const v1::Program& body) {
    // A stored program's "$" names are constants of its own.
    const auto add = [&](std::string_view name) {
      return IsPrivate(name) || written_.emplace(name, Written{party}).second;
    };
    return std::ranges::all_of(body.store(), add, &v1::Store::name) &&
           std::ranges::all_of(body.delete_(), add);
  }

  void NoteRead(Party party, std::string_view name) {
    const auto found = written_.find(name);
    if (found == written_.end() || found->second.writer == party) return;
    found->second.reader = party;
    found->second.found_at = std::ssize(visited_);
  }

  absl::Status Visit(Party party, const v1::Program& body) {
    if (!visited_.insert(party).second) return absl::OkStatus();
    const int64_t entered_at = std::ssize(visited_);
    std::vector<Write> writes = WritesOf(body);
    for (int left = body.steps_size();; --left) {
      for (; !writes.empty() && writes.back().steps_before == left;
           writes.pop_back()) {
        const auto found = written_.find(writes.back().name);
        if (found == written_.end() || !found->second.reader) continue;
        return Unseen(*found->second.reader, party, writes.back(),
                      /*by_callee=*/found->second.found_at > entered_at);
      }
      if (left == 0) return absl::OkStatus();
      const v1::Step& step = body.steps(left - 1);
      if (step.has_call()) {
        const StoredProgram& callee =
            *linkage_.programs.at(step.call().program());
        ABSL_RETURN_IF_ERROR(Visit(&callee, callee.definition().body()));
      }
      for (const v1::Operand& operand : step.inputs()) {
        if (operand.has_stored()) NoteRead(party, operand.stored());
      }
    }
  }

  const Linkage& linkage_;
  absl::flat_hash_map<std::string_view, Written> written_;
  absl::flat_hash_set<Party> visited_;  // Its size is the walk's clock.
};

absl::Status Check(Party party, const v1::Program& body,
                   const Linkage& linkage) {
  const bool writes = !linkage.stores.empty() || !linkage.deletes.empty();
  if (linkage.programs.empty() || !writes) return absl::OkStatus();
  // As most calls are: one step, whose program calls no other.
  if (party == nullptr && body.steps_size() == 1 &&
      linkage.programs.size() == 1 && body.store().empty() &&
      body.delete_().empty()) {
    return absl::OkStatus();
  }
  return Walk(linkage).Check(party, body);
}

}  // namespace

absl::Status CheckWriteOrder(const v1::Program& request,
                             const Linkage& linkage) {
  return Check(nullptr, request, linkage);
}

absl::Status CheckWriteOrder(const StoredProgram& program,
                             const Linkage& linkage) {
  return Check(&program, program.definition().body(), linkage);
}

}  // namespace tensord::program
