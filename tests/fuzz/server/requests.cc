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
  Series() {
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
    auto call =
        DirectCall::Start(LocalService(), method, std::move(messages),
                          method == "OpenSession" ? kPatience : kTimeout);
    if (method == "GetTensorInfo") return waits_.push_back(std::move(call));
    const auto replies = call->Finish();
    CheckExplained(replies.status());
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
      CheckExplained(client::internal::ToStatus(answer.error()));
    }
  }

  std::vector<std::string> handles_;
  std::vector<std::unique_ptr<DirectCall>> waits_;
  DirectCall::Messages dump_;  // As a restore takes it.
};

void Run(std::string_view input) {
  const Requests requests = Decode(input);
  Series series;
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

Request Example(const char* method, const char* text) {
  Request request(Service().FindMethodByName(method));
  CHECK(google::protobuf::TextFormat::ParseFromString(text,
                                                      request.message.get()));
  return request;
}

const Requests& Examples() {
  static const auto& examples = *new auto([] {
    Requests requests;
    for (const auto& [method, text] : kExamples) {
      requests.push_back(Example(method, text));
    }
    return requests;
  }());
  return examples;
}

std::vector<std::string> Seeds() {
  const Requests& examples = Examples();
  const std::string preparations =
      Encode({examples.begin(), examples.begin() + kPreparations});
  const std::string durable = Encode({examples.back()});
  const std::string dump = Encode({Example("DumpSession", "name: 'x'")});
  std::vector<std::string> seeds;
  for (const Request& example : examples) {
    const bool restores = example.method->name() == "RestoreSession";
    const std::string last = (restores ? dump : "") + Encode({example});
    seeds.push_back(preparations + last);
    seeds.push_back(absl::StrCat(restores ? preparations : "", durable,
                                 preparations, last));
  }
  for (int i = 0; i < Service().method_count(); ++i)
    seeds.push_back(preparations + Encode({Request(Service().method(i))}));
  return seeds;
}

std::string Changed(std::string_view input, uint64_t seed) {
  ops::testing::Dice dice(seed);
  Requests requests = Decode(input);
  const auto anywhere = [&] {
    return requests.begin() + dice.Between(0, requests.size());
  };
  if (requests.empty() || dice.OneIn(8)) {
    requests.insert(anywhere(), dice.Pick(Examples()));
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

Target Calls() { return {.seeds = Seeds, .run = Run, .mutate = Changed}; }

}  // namespace tensord::fuzz
