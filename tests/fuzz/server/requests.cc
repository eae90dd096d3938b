// Any series of calls is answered, or refused with a reason, and leaves no
// memory charged once its sessions are gone.
//
// An input is a message whose field N + 1 is a request of the service's method
// N. Neighbours of a method that takes a stream make one call. Each gets the
// handle that was opened last, at first one on the session "x".

#include <memory>
#include <utility>

#include "absl/log/check.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/unknown_field_set.h"
#include "tensord/client/internal/connection.h"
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

void Run(std::string_view input) {
  BareClient& client = LocalClient();
  CHECK_OK(client.Open("name: 'x'"));
  std::vector<std::string> handles = {client.handle()};

  const Requests requests = Decode(input);
  for (auto next = requests.begin(); next != requests.end();) {
    const MethodDescriptor* const method = next->method;
    // A handle whose reply was lost could not be closed.
    const bool opens = method->name() == "OpenSession";
    const auto call = client.Start(method->name(),
                                   opens ? kPatience : absl::Milliseconds(250));
    do {
      SetHandle(handles.back(), *next->message);
      call->Send(*next++->message);
    } while (method->client_streaming() && next != requests.end() &&
             next->method == method);
    const auto replies = call->Finish();
    CheckExplained(replies.status());
    if (!replies.ok()) continue;
    for (const std::string& reply : *replies) {
      if (v1::OpenSessionResponse opened;
          opens && opened.ParseFromString(reply))
        handles.push_back(opened.handle());
      if (v1::ExecuteStreamResponse answer; method->name() == "ExecuteStream" &&
                                            answer.ParseFromString(reply) &&
                                            answer.has_error()) {
        CheckExplained(client::internal::ToStatus(answer.error()));
      }
    }
  }

  for (const std::string& handle : handles) {
    v1::CloseSessionRequest close;
    close.set_handle(handle);
    CheckExplained(client.Call("CloseSession", close).status());
  }
  EmptyLocalServer();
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
    {"Download", "name: 'x' checksum: true subscripts { at { value: -1 } }"},
    {"GetTensorInfo", "name: 'x' wait: true"},
    {"ListTensors", "page_size: 1"},
    {"GetProgramInfo", "name: 'f'"},
    {"DeleteProgram", "name: 'f'"},
    {"DumpSession", "name: 'x'"},
    {"DeleteSession", "name: 'x'"},
    {"OpenSession", "name: 'x' read_only: true handle_ttl { seconds: 9 }"},
    {"OpenSession", "name: 'y' durable: true session_ttl { seconds: 9 }"}};

Requests Examples() {
  Requests requests;
  for (const auto& [method, text] : kExamples) {
    const Request& request =
        requests.emplace_back(Service().FindMethodByName(method));
    CHECK(google::protobuf::TextFormat::ParseFromString(text,
                                                        request.message.get()));
  }
  return requests;
}

std::vector<std::string> Seeds() {
  const Requests examples = Examples();
  const std::string preparations =
      Encode({examples.begin(), examples.begin() + kPreparations});
  const std::string durable = Encode({examples.back()});
  std::vector<std::string> seeds;
  for (const Request& example : examples) {
    seeds.push_back(preparations + Encode({example}));
    seeds.push_back(durable + seeds.back());
  }
  for (int i = 0; i < Service().method_count(); ++i)
    seeds.push_back(preparations + Encode({Request(Service().method(i))}));
  return seeds;
}

std::string Changed(std::string_view input, uint64_t seed) {
  testing::Dice dice(seed);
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
