// Pickle is a stack machine; Python's `pickletools` describes its opcodes. PyTorch writes protocol
// 2, and a dump that Python has saved again is in 4 or 5.

#include <array>
#include <utility>

#include "sim/record/dumps/limits.h"
#include "sim/record/dumps/tree.h"

namespace meshwright::dumps {
namespace {

enum class Opcode : uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  memoize = 0x94,
  frame = 0x95,
};

/// The name of an opcode that imports or calls something, else nothing.
std::string_view calling_opcode(uint8_t code) {
  constexpr auto kCalling = std::to_array<std::pair<uint8_t, std::string_view>>({
      {'c', "GLOBAL"},
      {0x93, "STACK_GLOBAL"},
      {'R', "REDUCE"},
      {'b', "BUILD"},
      {'i', "INST"},
      {'o', "OBJ"},
      {0x81, "NEWOBJ"},
      {0x92, "NEWOBJ_EX"},
      {0x82, "EXT1"},
      {0x83, "EXT2"},
      {0x84, "EXT4"},
      {'P', "PERSID"},
      {'Q', "BINPERSID"},
  });
  for (const auto& [known, name] : kCalling) {
    if (known == code) return name;
  }
  return {};
}

struct EndOfPickle : std::exception {};

class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes) : bytes_(bytes) {}

  Tree run() && {
    while (step(static_cast<Opcode>(take(1)[0]))) {
    }
    if (stack_.size() != 1 || !marks_.empty()) malformed("it does not end with one value");
    if (at_ < bytes_.size()) malformed("more follows its end");
    tree_.root = stack_.back();
    return std::move(tree_);
  }

 private:
  using Kind = Node::Kind;

  [[noreturn]] void malformed(std::string_view cause) const {
    refuse_dump(fmt::format("the pickle is damaged at byte {}: {}", at_, cause));
  }

  std::string_view take(uint64_t count) {
    if (count > bytes_.size() - at_) throw EndOfPickle();
    return bytes_.substr(std::exchange(at_, at_ + count), count);
  }

  uint64_t take_unsigned(size_t width) {
    const std::string_view bytes = take(width);
    uint64_t number = 0;
    while (width > 0) number = number << 8 | static_cast<uint8_t>(bytes[--width]);
    return number;
  }

  void push(Node node) {
    require_within(++values_, kDumpValues, "values");
    stack_.push_back(node);
  }

  void push_integer(uint64_t bits) {
    push({.kind = Kind::integer, .value = static_cast<int64_t>(bits)});
  }

  void push_signed(size_t width) {
    if (width > sizeof(int64_t)) {
      take(width);
      return push({.kind = Kind::real});
    }
    const uint64_t sign = width == 0 ? 0 : uint64_t{1} << (8 * width - 1);
    push_integer((take_unsigned(width) ^ sign) - sign);
  }

  /// Where the top `count` values start. They may not reach below the last mark.
  [[nodiscard]] size_t top(size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count) {
      malformed("an opcode lacks its operands");
    }
    return stack_.size() - count;
  }

  size_t pop_mark() {
    if (marks_.empty()) malformed("an opcode lacks its mark");
    const size_t mark = marks_.back();
    marks_.pop_back();
    return mark;
  }

  void move_into(Node container, size_t first) {
    auto& items = tree_.containers[container.value];
    items.insert(items.end(), stack_.begin() + static_cast<ptrdiff_t>(first), stack_.end());
    stack_.resize(first);
  }

  void make_tuple(size_t first) {
    const Node tuple = tree_.add_container(Kind::list);
    move_into(tuple, first);
    push(tuple);
  }

  void extend(Kind kind, size_t first) {
    const size_t count = stack_.size() - first;
    const Node container = stack_[top(count + 1)];
    if (container.kind != kind || (kind == Kind::dict && count % 2 != 0)) {
      malformed("items do not fit their container");
    }
    move_into(container, first);
  }

  void put(uint64_t index) {
    // Writers number the memo from 0 or 1, so it cannot outgrow the values.
    if (std::cmp_greater(index, values_)) malformed("a memo index is out of range");
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = stack_[top(1)];
  }

  void get(uint64_t index) {
    const std::optional<Node> node = index < memo_.size() ? memo_[index] : std::nullopt;
    if (!node) malformed("a memo index is not set");
    push(*node);
  }

  [[noreturn]] void refuse(uint8_t code) const {
    const std::string_view name = calling_opcode(code);
    if (name.empty()) malformed(fmt::format("{:#04x} is no opcode that a dump has", code));
    refuse_dump(fmt::format(
        "the pickle has a {} opcode at byte {}, which would run code; a dump is plain data", name,
        at_ - 1));
  }

  bool step(Opcode code) {
    using enum Opcode;
    // clang-format off
    switch (code) {
      case stop: return false;
      case proto: take(1); break;
      case frame: take(8); break;
      case mark:
        marks_.push_back(stack_.size());
        require_within(std::ssize(marks_), kDumpDepth, "levels of nesting");
        break;
      case none: push({}); break;
      case newtrue: push_integer(1); break;
      case newfalse: push_integer(0); break;
      case binint1: push_integer(take_unsigned(1)); break;
      case binint2: push_integer(take_unsigned(2)); break;
      case binint: push_signed(4); break;
      case long1: push_signed(take_unsigned(1)); break;
      case binfloat: take(8); push({.kind = Kind::real}); break;
      case short_binunicode: push(tree_.add_text(take(take_unsigned(1)))); break;
      case binunicode: push(tree_.add_text(take(take_unsigned(4)))); break;
      case empty_dict: push(tree_.add_container(Kind::dict)); break;
      case empty_list:
      case empty_tuple: push(tree_.add_container(Kind::list)); break;
      case tuple: make_tuple(pop_mark()); break;
      case tuple1: make_tuple(top(1)); break;
      case tuple2: make_tuple(top(2)); break;
      case tuple3: make_tuple(top(3)); break;
      case append: extend(Kind::list, top(1)); break;
      case appends: extend(Kind::list, pop_mark()); break;
      case setitem: extend(Kind::dict, top(2)); break;
      case setitems: extend(Kind::dict, pop_mark()); break;
      case binput: put(take_unsigned(1)); break;
      case long_binput: put(take_unsigned(4)); break;
      case memoize: put(memo_.size()); break;
      case binget: get(take_unsigned(1)); break;
      case long_binget: get(take_unsigned(4)); break;
      default: refuse(static_cast<uint8_t>(code));
    }
    // clang-format on
    return true;
  }

  std::string_view bytes_;
  size_t at_ = 0;
  int64_t values_ = 0;
  Tree tree_;
  std::vector<Node> stack_;
  std::vector<size_t> marks_;
  std::vector<std::optional<Node>> memo_;
};

}  // namespace

std::optional<Tree> parse_pickle(std::string_view bytes) {
  try {
    return Unpickler(bytes).run();
  } catch (const EndOfPickle&) {
    return std::nullopt;
  }
}

}  // namespace meshwright::dumps
