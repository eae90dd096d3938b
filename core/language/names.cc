#include "core/language/names.h"

#include <cmath>
#include <numbers>

#include "core/language/functions.h"

namespace tensord::language {

std::optional<Value> Constant(std::string_view name, int focus) {
  if (name == "None" || name == "newaxis") return Value{Value::kNone, focus};
  if (name == "...") return Value{Value::kEllipsis, focus};
  if (name == "True") return NumberValue(Scalar(true), focus);
  if (name == "False") return NumberValue(Scalar(false), focus);
  if (name == "inf") return NumberValue(Scalar(double{INFINITY}), focus);
  if (name == "nan") return NumberValue(Scalar(double{NAN}), focus);
  if (name == "pi") return NumberValue(Scalar(std::numbers::pi), focus);
  return std::nullopt;
}

std::optional<std::string_view> StoredName(const Node& node) {
  if (node.kind == Node::kName && !node.text.starts_with('_') &&
      !Constant(node.text, node.focus)) {
    return node.text;
  }
  if (node.kind == Node::kSubscript && node.children[0].kind == Node::kName &&
      node.children[0].text == "t" && node.children[1].kind == Node::kString) {
    return node.children[1].text;
  }
  return std::nullopt;
}

std::optional<std::string> DottedName(const Node& node) {
  if (node.kind == Node::kName) return node.text;
  if (node.kind != Node::kAttribute) return std::nullopt;
  std::optional<std::string> name = DottedName(node.children[0]);
  if (name == "td" || name == "np") return node.text;
  if (name) absl::StrAppend(&*name, ".", node.text);
  return name;
}

std::optional<std::string> FunctionName(const Node& call) {
  std::optional<std::string> name = DottedName(call.children[0]);
  const size_t dot = name ? name->rfind('.') : std::string::npos;
  if (dot == std::string::npos || IsNamespace(name->substr(0, dot)))
    return name;
  return std::nullopt;
}

const Node* CalledProgram(const Node& call) {
  return call.children.size() > 1 && call.children[1].kind == Node::kString &&
                 FunctionName(call) == "call"
             ? &call.children[1]
             : nullptr;
}

}  // namespace tensord::language
