#include <utility>

#include <nlohmann/json.hpp>

#include "sim/record/dumps/limits.h"
#include "sim/record/dumps/tree.h"

namespace meshwright::dumps {
namespace {

/// Events in place of nlohmann's own values, so that the limits hold while it parses.
class TreeBuilder final : public nlohmann::json::json_sax_t {
 public:
  explicit TreeBuilder(size_t text_size) : text_size_(text_size) {}

  Tree tree;

  bool null() override { return add({}); }
  bool boolean(bool value) override { return number_integer(value ? 1 : 0); }
  bool number_integer(number_integer_t value) override {
    return add({.kind = Node::Kind::integer, .value = value});
  }
  bool number_unsigned(number_unsigned_t value) override {
    return std::in_range<int64_t>(value) ? number_integer(static_cast<int64_t>(value))
                                         : add({.kind = Node::Kind::real});
  }
  bool number_float(number_float_t, const string_t&) override {
    return add({.kind = Node::Kind::real});
  }
  bool string(string_t& text) override { return add(tree.add_text(text)); }
  bool key(string_t& text) override { return string(text); }
  bool binary(binary_t&) override { return add({}); }
  bool start_object(size_t) override { return open(Node::Kind::dict); }
  bool start_array(size_t) override { return open(Node::Kind::list); }
  bool end_array() override { return end_object(); }
  bool end_object() override {
    open_.pop_back();
    return true;
  }
  bool parse_error(size_t position, const std::string&, const nlohmann::json::exception&) override {
    if (position > text_size_) return false;
    refuse_dump(fmt::format("the JSON is damaged at byte {}", position));
  }

 private:
  bool add(Node node) {
    require_within(++values_, kDumpValues, "values");
    if (open_.empty()) {
      tree.root = node;
    } else {
      tree.containers[open_.back()].push_back(node);
    }
    return true;
  }

  bool open(Node::Kind kind) {
    const Node container = tree.add_container(kind);
    add(container);
    open_.push_back(container.value);
    require_within(std::ssize(open_), kDumpDepth, "levels of nesting");
    return true;
  }

  size_t text_size_;
  int64_t values_ = 0;
  std::vector<int64_t> open_;
};

}  // namespace

std::optional<Tree> parse_json(std::string_view text) {
  TreeBuilder builder(text.size());
  if (!nlohmann::json::sax_parse(text, &builder)) return std::nullopt;
  return std::move(builder.tree);
}

}  // namespace meshwright::dumps
