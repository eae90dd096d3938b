// Any series of calls is answered, or refused with a reason, and leaves no
// memory charged once its sessions are gone.
//
// An input is a message whose field N + 1 is a request of the service's method
// N. Neighbours of a method that takes a stream make one call. Each gets the
// handle that was opened last, at first one on the session "x". A restore is
// also sent the last dump, and a wait stays open beside the calls after it.

#include <memory>
#include <utility>

#include "absl/log/check.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/unknown_field_set.h"
#include "tensord/client/internal/connection.h"
#include "tests/bare_client/set_handle.h"
#include "tests/fuzz/server/local_server.h"
#include "tests/fuzz/server/mutation.h"
#include "tests/fuzz/server/targets.h"

namespace tensord::fuzz {
namespace {

using google::protobuf::Message;
using google::protobuf::MethodDescriptor;

const google::protobuf::ServiceDescriptor& Service() {
  return *v1::ExecuteRequest::descriptor()->file()->service(0);
}

struct Request {
  explicit Request(const MethodDescriptor* method)
      : method(method),
        message(google::protobuf::MessageFactory::generated_factory()
                    ->GetPrototype(method->input_type())
                    ->New()) {}

  const MethodDescriptor* method;
  std::shared_ptr<Message> message;
};
using Requests = std::vector<Request>;

Requests Decode(std::string_view input) {
  google::protobuf::UnknownFieldSet fields;
  Requests requests;
  if (!fields.ParseFromString(input)) return requests;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.type() != google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED ||
        field.number() > Service().method_count()) {
      continue;
    }
    const Request request(Service().method(field.number() - 1));
    if (request.message->ParseFromString(field.length_delimited()))
      requests.push_back(request);
  }
  return requests;
}

std::string Encode(const Requests& requests) {
  google::protobuf::UnknownFieldSet fields;
  for (const auto& [method, message] : requests)
    fields.AddLengthDelimited(method->index() + 1,
                              std::string_view(message->SerializeAsString()));
  std::string input;
  CHECK(fields.SerializeToString(&input));
  return input;
}

class Series {
 public:
  // In a `strict` series every call must succeed, however long it takes.
  explicit Series(bool strict) : strict_(strict) {
    v1::OpenSessionRequest open;
    open.set_name("x");
    open.set_in_memory(true);
    handles_.push_back(
        Ask<v1::OpenSessionResponse>("OpenSession", open).value().handle());
  }

  ~Series() {
    for (const auto& wait : waits_) {
      wait->Cancel();
      CheckExplained(wait->Finish().status());
    }
    for (const std::string& handle : handles_) {
      v1::CloseSessionRequest close;
      close.set_handle(handle);
      CheckExplained(
          Ask<v1::CloseSessionResponse>("CloseSession", close).status());
    }
    EmptyLocalServer();
  }

  void Call(absl::Span<const Request> requests) {
    const std::string_view method = requests[0].method->name();
    DirectCall::Messages messages;
    for (const Request& request : requests) {
      SetHandle(handles_.back(), *request.message);
      messages.push_back(request.message->SerializeAsString());
    }
    if (method == "RestoreSession") {
      messages.insert(messages.end(), dump_.begin(), dump_.end());
    }
    // A handle whose reply was lost could not be closed.
    auto call = DirectCall::Start(
        LocalService(), method, std::move(messages),
        strict_ || method == "OpenSession" ? kPatience : kTimeout);
    if (method == "GetTensorInfo") return waits_.push_back(std::move(call));
    const auto replies = call->Finish();
    CheckExplained(replies.status());
    CHECK(replies.ok() || !strict_) << replies.status() << *requests[0].message;
    if (!replies.ok()) return;
    if (method == "DumpSession") dump_.clear();
    for (const std::string& reply : *replies) Note(method, reply);
  }

 private:
  static constexpr absl::Duration kTimeout = absl::Milliseconds(50);

  template <typename Response>
  static Response Parsed(const std::string& reply) {
    Response response;
    CHECK(response.ParseFromString(reply));
    return response;
  }

  void Note(std::string_view method, const std::string& reply) {
    if (method == "OpenSession") {
      handles_.push_back(Parsed<v1::OpenSessionResponse>(reply).handle());
    } else if (method == "DumpSession") {
      v1::RestoreSessionRequest part;
      part.set_data(Parsed<v1::DumpSessionResponse>(reply).data());
      dump_.push_back(part.SerializeAsString());
    } else if (method == "ExecuteStream") {
      const auto answer = Parsed<v1::ExecuteStreamResponse>(reply);
      if (!answer.has_error()) return;
      CHECK(!strict_) << answer;
      CheckExplained(client::internal::ToStatus(answer.error()));
    }
  }

  const bool strict_;
  std::vector<std::string> handles_;
  std::vector<std::unique_ptr<DirectCall>> waits_;
  DirectCall::Messages dump_;  // As a restore takes it.
};

void Run(std::string_view input, bool strict) {
  const Requests requests = Decode(input);
  Series series(strict);
  for (absl::Span<const Request> rest = requests; !rest.empty();) {
    const MethodDescriptor* const method = rest[0].method;
    size_t count = 1;
    while (method->client_streaming() && count < rest.size() &&
           rest[count].method == method) {
      ++count;
    }
    series.Call(rest.first(count));
    rest.remove_prefix(count);
  }
}

// One or more of every call, after those that give them something to work on.
constexpr int kPreparations = 3;
constexpr std::pair<const char*, const char*> kExamples[] = {
    {"Upload",
     "header { name: 'x' dtype: DTYPE_I16 shape: [3, 2] request_id: 'x' } "
     "data: 'abcd'"},
    {"Upload", "data: 'efghijkl'"},
    {"DefineProgram", R"(name: 'f' definition {
       parameters { name: 'y' shape { values { symbol: 'n' } } } results { name: 'y0' }
       body { steps { inputs { stored: 'x' } inputs { local: 'y' } matmul {} outputs: 'y0' }
              fetch: 'y0' store { name: 'y' local: 'y0' } } })"},
    {"CallProgram",
     R"(name: 'f' arguments { key: 'y' value { literal { floats: [1, 2] shape: 2 } } }
       store { name: '$t' local: 'y0' } explain: true)"},
    {"Execute", R"(encoding: ENCODING_NUMBERS program {
       steps { inputs { literal { ints: [1, 2] shape: 2 } } call { program: 'f' } outputs: 'y' }
       fetch: 'y' delete: 'x' } release: '$t')"},
    {"Execute",
     R"(preconditions { name: 'x' version: 1 } request_id: 'y' program {
       steps { inputs { stored: 'x' } inputs { scalar { int_value: 7 } } outputs: 'y'
               write { subscripts { slice { step { value: 2 } } } } }
       store { name: 'x' local: 'y' } })"},
    {"ExecuteStream", R"(request { program {
       steps { inputs { stored: 'x' } inputs { stored: 'x' } append {} outputs: 'y' }
       steps { inputs { stored: 'x' } outputs: 'y0'
               broadcast { shape { value: 100000 } shape { value: 3 } shape { value: 2 } } }
       store { name: 'x' local: 'y' } fetch: 'y0' } })"},
    {"Execute", R"(program {
       steps { inputs { stored: 'x' } inputs { literal { ints: [0, 0] shape: 2 } }
               inputs { scalar { int_value: 1 } } scatter_add {} outputs: 'y' }
       store { name: 'x' local: 'y' } })"},
    {"Execute", R"(request_id: 'f' program {
       inputs { key: 'y' value { ints: 3 } } store { name: 'y' local: 'y' } }
       define { name: 'y' definition { body {
         steps { inputs { stored: 'x' } inputs { literal { ints: [1, 2] shape: 2 } } matmul {} }
         steps { inputs { literal { ints: [1, 2] shape: 2 } } call { program: 'f' } }
         delete: 'x' } } })"},
    {"Execute", R"(delete_programs: 'f' program { delete: 'x' }
       define { name: 'y' definition { body { steps { inputs { stored: 'x' } copy {} } } } })"},
    {"Download", "name: 'x' checksum: true subscripts { at { value: -1 } }"},
    {"GetTensorInfo", "name: 'x' wait: true"},
    {"GetTensorInfo", "name: 'y' wait: true"},
    {"ListTensors", "page_size: 1"},
    {"GetProgramInfo", "name: 'f'"},
    {"DeleteProgram", "name: 'f'"},
    {"DumpSession", "name: 'x'"},
    {"RestoreSession", "header { name: 'x' replace: true }"},
    {"RestoreSession", "header { name: 'y' replace: true }"},
    {"RestoreSession", "header { name: 'f' durable: false }"},
    {"DeleteSession", "name: 'x'"},
    {"OpenSession", "name: 'f' in_memory: true"},
    {"OpenSession", "name: 'x' read_only: true handle_ttl { seconds: 9 }"},
    {"OpenSession", "name: 'y' durable: true session_ttl { seconds: 9 }"}};

// Likewise for strings and the table "y". Each of these must succeed.
constexpr int kTablePreparations = 4;
constexpr std::pair<const char*, const char*> kTableExamples[] = {
    {"Upload", R"(header { name: 'x' dtype: DTYPE_STRING shape: 3 }
       data: '\1\0\0\0a\0\0\0\0\16\0\0\0cut in an \303')"},
    {"Upload", R"(data: '\251s.')"},
    {"Execute", R"(request_id: 'y' program { steps {
       table { function: FUNCTION_UPSERT name: 'y' columns: ['x', 'f'] fetch: true }
       inputs { stored: 'x' } inputs { stored: 'x' }
       inputs { literal { dtype: DTYPE_F32 shape: [3, 1] data: '0123456789ab' } } } })"},
    {"DefineProgram",
     R"(name: 'f' definition { parameters { name: 'x' } results { name: 'y0' }
       body { steps { table { function: FUNCTION_DELETE_ROWS name: 'y'
                              where: 'startswith(key, y0) and not x == "b"' parameters: 'y0' }
                      inputs { local: 'x' } outputs: 'y0' }
              fetch: 'y0' } })"},
    {"CallProgram",
     "name: 'f' arguments { key: 'x' value { literal { strings: 'a' } } }"},
    {"Execute", R"(program { steps {
       table { function: FUNCTION_UPSERT name: 'y' columns: ['x', 'f'] }
       inputs { literal { dtype: DTYPE_STRING shape: 3 strings: ['a', 'b', 'b'] } }
       inputs { literal { dtype: DTYPE_STRING data: '\15\0\0\0the same text' } }
       inputs { scalar { int_value: 1 } } }
       steps { table { function: FUNCTION_DELETE_ROWS name: 'y' fetch: true }
               inputs { literal { dtype: DTYPE_STRING shape: 2 strings: ['', 'b'] } } } })"},
    {"Execute", R"(encoding: ENCODING_NUMBERS program {
       steps { table { function: FUNCTION_GET_ROWS name: 'y' fetch: true all_columns: true }
               inputs { stored: 'x' } }
       steps { table { function: FUNCTION_COUNT_ROWS name: 'y' where: 'isin(x, y0)'
                       parameters: 'y0' fetch: true } inputs { stored: 'x' } } })"},
    {"ExecuteStream", R"(request { program {
       steps { table { function: FUNCTION_SCAN_ROWS name: 'y' limit { value: 1 } columns: 'x'
                       fetch: true } inputs { literal { strings: '' } } }
       steps { inputs { stored: 'x' } outputs: 'y0'
               broadcast { shape { value: 40000 } shape { value: 3 } } } fetch: 'y0' } })"},
    {"Execute", R"(program { steps {
       table { function: FUNCTION_SEARCH name: 'y' column: 'f' metric: METRIC_COSINE k { value: 2 }
               where: 'f[:, 0] > y0 or contains(x, "cut")' parameters: 'y0' columns: 'x' fetch: true }
       inputs { literal { dtype: DTYPE_F32 shape: [2, 1] data: '01234567' } }
       inputs { scalar { float_value: 0.5 } } } })"},
    {"Execute", R"(program {
       steps { table { function: FUNCTION_SET_COLUMN name: 'y' column: 'y0' fill: true }
               inputs { stored: 'x' } }
       steps { table { function: FUNCTION_DROP_COLUMN name: 'y' column: 'f' } } })"},
    {"Execute", R"(program {
       steps { table { function: FUNCTION_DROP_TABLE name: 'y' } }
       steps { table { function: FUNCTION_UPSERT name: 'y' }
               inputs { literal { dtype: DTYPE_U8 shape: 3 data: 'aba' } } } })"},
    {"Execute", R"(program { source:
       't["y/x"][1:] = x[2]; x = append(x, sort(x)); del t["y/f"]; x[x < "b"]' })"},
    {"Execute", "request_id: 'y'"},
    {"Upload", "header { name: 'y/y0' dtype: DTYPE_U8 shape: 3 } data: 'abc'"},
    {"Download", "name: 'y/x' subscripts { slice { step { value: -1 } } }"},
    {"RestoreSession", "header { name: 'x' replace: true }"}};

Request Example(const char* method, const char* text) {
  Request request(Service().FindMethodByName(method));
  CHECK(google::protobuf::TextFormat::ParseFromString(text,
                                                      request.message.get()));
  return request;
}

Requests Examples(absl::Span<const std::pair<const char*, const char*>> texts) {
  Requests requests;
  for (const auto& [method, text] : texts) {
    requests.push_back(Example(method, text));
  }
  return requests;
}

// Each example after the `preparations`, in memory and in a durable session.
std::vector<std::string> SeedsOf(const std::string& preparations,
                                 const Requests& examples) {
  const std::string durable = Encode({Example(
      "OpenSession", "name: 'y' durable: true session_ttl { seconds: 9 }")});
  const std::string dump = Encode({Example("DumpSession", "name: 'x'")});
  std::vector<std::string> seeds;
  for (const Request& example : examples) {
    const bool restores = example.method->name() == "RestoreSession";
    const std::string last = (restores ? dump : "") + Encode({example});
    seeds.push_back(preparations + last);
    seeds.push_back(absl::StrCat(restores ? preparations : "", durable,
                                 preparations, last));
  }
  return seeds;
}

std::vector<std::string> Seeds() {
  const std::string preparations =
      Encode(Examples(absl::MakeSpan(kExamples).first(kPreparations)));
  std::vector<std::string> seeds = SeedsOf(preparations, Examples(kExamples));
  for (int i = 0; i < Service().method_count(); ++i)
    seeds.push_back(preparations + Encode({Request(Service().method(i))}));

  const auto on_tables = absl::MakeSpan(kTableExamples);
  for (std::string& seed :
       SeedsOf(Encode(Examples(on_tables.first(kTablePreparations))),
               Examples(on_tables.subspan(kTablePreparations)))) {
    Run(seed, /*strict=*/true);
    seeds.push_back(std::move(seed));
  }
  return seeds;
}

Request AnyExample(ops::testing::Dice& dice) {
  const auto& [method, text] = dice.OneIn(2)
                                   ? dice.Pick(absl::MakeSpan(kExamples))
                                   : dice.Pick(absl::MakeSpan(kTableExamples));
  return Example(method, text);
}

std::string Changed(std::string_view input, uint64_t seed) {
  ops::testing::Dice dice(seed);
  Requests requests = Decode(input);
  const auto anywhere = [&] {
    return requests.begin() + dice.Between(0, requests.size());
  };
  if (requests.empty() || dice.OneIn(8)) {
    requests.insert(anywhere(), AnyExample(dice));
  } else if (dice.OneIn(12)) {
    requests.insert(anywhere(), dice.Pick(requests));
  } else if (dice.OneIn(8)) {
    requests.erase(requests.begin() + dice.Between(0, requests.size() - 1));
  } else {
    // The later calls are those that do something new.
    Mutate(dice,
           *(dice.OneIn(2) ? requests.back() : dice.Pick(requests)).message);
  }
  return Encode(requests);
}

}  // namespace

Target Calls() {
  return {.seeds = Seeds,
          .run = [](std::string_view input) { Run(input, /*strict=*/false); },
          .mutate = Changed};
}

}  // namespace tensord::fuzz
