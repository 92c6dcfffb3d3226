#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright::dumps {

/// A scalar, or a reference into a `Tree`. A copy shares what it refers to, as in Python.
struct Node {
  enum class Kind : uint8_t { none, integer, real, text, list, dict };
  Kind kind = Kind::none;
  uint32_t size = 0;  ///< Of a text.
  int64_t value = 0;  ///< The integer, the text's offset, or the container's index.
};

/// The plain data of one file. It is flat, so that neither depth nor a cycle costs anything.
struct Tree {
  std::string texts;
  std::vector<std::vector<Node>> containers;  ///< A dict's keys and values alternate.
  Node root;

  Node add_text(std::string_view text);
  Node add_container(Node::Kind kind);
};

/// These give nothing if the bytes end early, and throw a `Failure` for any other fault.
/// `parse_pickle` knows only the opcodes of plain data: it imports and calls nothing.
std::optional<Tree> parse_pickle(std::string_view bytes);
std::optional<Tree> parse_json(std::string_view text);

[[noreturn]] void refuse_dump(std::string cause);

/// Typed access to a tree. It counts what is read, as a few bytes can share a large value widely.
/// `what` names the node in the `Failure` for a wrong type.
class TreeReader {
 public:
  TreeReader(const Tree& tree, int64_t most_reads) : tree_(tree), most_reads_(most_reads) {}

  int64_t integer(Node node, std::string_view what);
  std::string_view text(Node node, std::string_view what);
  /// `none` is taken as empty by these two.
  std::span<const Node> list(Node node, std::string_view what);
  std::span<const Node> keys_and_values(Node node, std::string_view what);
  /// `none` if the key is not there.
  Node find(std::span<const Node> dict, std::string_view key);

 private:
  void count(size_t reads);
  std::span<const Node> items(Node node, Node::Kind kind, std::string_view what);

  const Tree& tree_;
  int64_t most_reads_;
  int64_t reads_ = 0;
};

}  // namespace meshwright::dumps
