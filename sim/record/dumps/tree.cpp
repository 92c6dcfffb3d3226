#include "sim/record/dumps/tree.h"

#include <charconv>

#include "sim/record/dumps/limits.h"

namespace meshwright::dumps {

Node Tree::add_text(std::string_view text) {
  const Node node{Node::Kind::text, static_cast<uint32_t>(text.size()), std::ssize(texts)};
  texts += text;
  return node;
}

Node Tree::add_container(Node::Kind kind) {
  containers.emplace_back();
  return {.kind = kind, .value = std::ssize(containers) - 1};
}

void refuse_dump(std::string cause) {
  throw Failure(Diagnostic{
      .rule = "input.dumps",
      .message = std::move(cause),
      .help = "give the files as PyTorch's flight recorder wrote them, or move this one away"});
}

void TreeReader::count(size_t reads) {
  reads_ += static_cast<int64_t>(reads);
  require_within(reads_, most_reads_, "values once the shared ones are written out");
}

int64_t TreeReader::integer(Node node, std::string_view what) {
  if (node.kind == Node::Kind::integer) return node.value;
  // The JSON form has the numbers of `pg_status` as strings.
  if (node.kind == Node::Kind::text) {
    const std::string_view digits = text(node, what);
    int64_t number = 0;
    const auto [end, fault] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (fault == std::errc() && end == digits.data() + digits.size()) return number;
  }
  refuse_dump(fmt::format("`{}` is missing or is no integer", what));
}

std::string_view TreeReader::text(Node node, std::string_view what) {
  if (node.kind != Node::Kind::text) {
    refuse_dump(fmt::format("`{}` is missing or is no string", what));
  }
  count(node.size / 4);
  return std::string_view(tree_.texts).substr(node.value, node.size);
}

std::span<const Node> TreeReader::items(Node node, Node::Kind kind, std::string_view what) {
  if (node.kind == Node::Kind::none) return {};
  if (node.kind != kind) {
    refuse_dump(fmt::format("`{}` is no {}", what, kind == Node::Kind::list ? "list" : "mapping"));
  }
  count(tree_.containers[node.value].size());
  return tree_.containers[node.value];
}

std::span<const Node> TreeReader::list(Node node, std::string_view what) {
  return items(node, Node::Kind::list, what);
}

std::span<const Node> TreeReader::keys_and_values(Node node, std::string_view what) {
  return items(node, Node::Kind::dict, what);
}

Node TreeReader::find(std::span<const Node> dict, std::string_view key) {
  // The last of equal keys holds, as in Python.
  for (size_t end = dict.size(); end >= 2; end -= 2) {
    const Node& name = dict[end - 2];
    if (name.size == key.size() && name.kind == Node::Kind::text &&
        tree_.texts.compare(name.value, name.size, key) == 0) {
      return dict[end - 1];
    }
  }
  return {};
}

}  // namespace meshwright::dumps
