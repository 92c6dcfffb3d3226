#include "planner/ir/text_blocks.h"

#include <charconv>
#include <ranges>
#include <utility>
#include <variant>

#include <boost/mp11/algorithm.hpp>
#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/base/spelling.h"
#include "planner/ir/op_table.h"

namespace meshwright::text_form {
namespace {

/// What the op table takes for granted of lowered ops.
std::string defect_of_attributes(const Op& op, const Block& block) {
  if (const auto* opaque = std::get_if<Opaque>(&op.attributes)) {
    return opaque->flops < 0 || opaque->bytes < 0 ? "its FLOPs or bytes are negative" : "";
  }
  const auto* collective = std::get_if<Collective>(&op.attributes);
  if (collective == nullptr) return "";
  if (collective->members < 1 || collective->members > limits::kRanks) {
    return "no group has that many members";
  }
  if (op.inputs.empty() == op.updates.empty() || op.outputs.empty() != op.inputs.empty()) {
    return "it needs either an input and a result, or a buffer to change in place";
  }
  const auto dims = std::ssize(block.values[source_of(op)].shape);
  const auto is_there = [&](int dim) { return dim >= 0 && dim < dims; };
  const bool keeps_shape = op.kind == OpKind::all_reduce || op.kind == OpKind::shift ||
                           op.kind == OpKind::exchange_rows || op.kind == OpKind::vary;
  return keeps_shape || (is_there(collective->split_dim) && is_there(collective->join_dim))
             ? ""
             : "its operand lacks the dimension that it splits or joins";
}

}  // namespace

Group BlockReader::group() {
  const std::string_view name = tokens_.word();
  const auto found = groups_.find(name);
  if (found == groups_.end()) {
    tokens_.fail("input.value", fmt::format("there is no group {}", quote(name)),
                 "declare it first, as in `group dp = 2:1`");
  }
  return found->second;
}

LocalInt BlockReader::local_int(int64_t least) {
  if (!groups_.contains(tokens_.peek())) return tokens_.integer(least, limits::kProgramInteger);
  const Group over = group();
  std::vector<int64_t> values;
  tokens_.list("(", ")",
               [&] { values.push_back(tokens_.integer(least, limits::kProgramInteger)); });
  if (std::ssize(values) != mesh_[over].size() || !mesh_[over].has_every_rank()) {
    tokens_.fail("input.value", "these numbers do not give each rank one",
                 "name a group that has every rank, and give a number for each of its members");
  }
  return {over, std::ssize(values), [&](int64_t member) { return values[member]; }};
}

Size BlockReader::size() {
  Tokens ahead = tokens_;
  ahead.take();
  if (ahead.peek() != "of") return local_int(0);
  const double fill = tokens_.number();
  if (fill < 0) tokens_.fail("input.value", "a size is negative", "write a share such as 0.25");
  tokens_.expect("of");
  return {local_int(0), fill};
}

// Other blocks know a buffer by its id, so `%7` has id 7. Any other name takes the next id.
ValueId BlockReader::value(bool may_declare) {
  if (!tokens_.peek().starts_with('%')) tokens_.fail_to_find("a value such as `%x`");
  const std::string_view name = tokens_.take();
  if (!may_declare || !tokens_.accept(":")) {
    if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
    tokens_.fail("input.value", fmt::format("{} is not declared", quote(name)),
                 "give its type where it is first named, as in `%x: bf16[8, 16]`");
  }
  size_t id = block_.values.size();
  std::from_chars(name.data() + 1, name.data() + name.size(), id);
  if (std::cmp_greater_equal(id, limits::kProgramValues - values_)) {
    tokens_.fail(
        "input.limit",
        fmt::format("a program has at most {} values", format_count(limits::kProgramValues)),
        "put what repeats in a block, and number its values from 0");
  }
  block_.values.resize(std::max(block_.values.size(), id + 1));
  is_declared_.resize(block_.values.size());
  if (is_declared_[id] || !ids_.emplace(name, id).second) {
    tokens_.fail("input.value", fmt::format("{} is taken", quote(name)),
                 "give a value's type once, and use either names or numbers in one block");
  }
  is_declared_[id] = true;
  Value& declared = block_.values[id];
  declared.dtype = choice<DType>("a type");
  tokens_.list("[", "]", [&] { declared.shape.push_back(size()); });
  if (expected_elements(declared.shape) > limits::kQuantity) {
    tokens_.fail("input.limit", "a value has at most 1e24 elements", "check its sizes");
  }
  if (tokens_.peek() == "{") fields(declared);
  return static_cast<ValueId>(id);
}

void BlockReader::attributes(Op& op) {
  const size_t kind = definition_of(op.kind).attributes;
  boost::mp11::mp_with_index<std::variant_size_v<Attributes>>(kind, [&](auto index) {
    auto& own = op.attributes.emplace<decltype(index)::value>();
    using Own = std::remove_reference_t<decltype(own)>;
    if constexpr (HasFields<Own>) {
      if (tokens_.peek() == "{") this->fields(own);
    } else if constexpr (!std::is_same_v<Own, std::monostate>) {
      tokens_.expect("{");
      this->read(own);
      tokens_.expect("}");
    }
  });
  if (auto* over = std::get_if<Collective>(&op.attributes); over != nullptr && over->members == 1) {
    over->members = mesh_[over->group].size();
  }
}

/// Only in a flat body is an op's place in the step known. A block's bodies meet in any order.
std::string BlockReader::defect_in_order(const Op& op) {
  if (op.kind == OpKind::wait) {
    const auto start = started_.find(handle_of(op));
    const auto is_its = [&](ValueId id) { return std::ranges::count(start->second, id) > 0; };
    if (start == started_.end())
      return "no op before it is to make, change or send its first operand";
    return std::ranges::all_of(op.inputs, is_its) ? "" : "each op needs a `wait` of its own";
  }
  if (op.kind == OpKind::release) {
    const auto is_freed = [&](ValueId id) { return allocated_.erase(id) > 0; };
    return std::ranges::all_of(op.inputs, is_freed) ? "" : "its operand is not allocated there";
  }
  allocated_.insert(op.outputs.begin(), op.outputs.end());
  if (is_communication(op.kind)) started_[handle_of(op)] = operands(op);
  return "";
}

/// An op or, if no `=` follows the values, their declaration. Outside a body it can only be that.
void BlockReader::statement(Body* body) {
  Op op{};
  if (tokens_.peek().starts_with('%')) {
    op.outputs.push_back(value(true));
    while (tokens_.accept(",")) op.outputs.push_back(value(true));
    if (body == nullptr || !tokens_.accept("=")) return;
  }
  op.kind = choice<OpKind>("an op");
  const int line = tokens_.line();
  if (tokens_.peek() == "(") tokens_.list("(", ")", [&] { op.inputs.push_back(value(false)); });
  if (tokens_.peek() == "[") tokens_.list("[", "]", [&] { op.updates.push_back(value(false)); });
  attributes(op);
  if (tokens_.accept("on")) op.stream = choice<Stream>("a stream");
  if (tokens_.accept("with")) fields(op);

  std::string defect = defect_of_attributes(op, block_);
  if (defect.empty()) defect = defect_of(op, block_);
  if (defect.empty() && block_.name.empty()) defect = defect_in_order(op);
  if (!defect.empty()) {
    throw Failure(
        Diagnostic{.rule = "input.value",
                   .message = fmt::format("this `{}` is malformed: {}", name_of(op.kind), defect),
                   .help = fmt::format("its form is `{}`", definition_of(op.kind).signature),
                   .line = line});
  }
  body->push_back(std::move(op));
}

Block BlockReader::named_block() {
  block_.name = tokens_.quoted();
  if (block_.name.empty()) tokens_.fail("input.value", "a block's name is empty", "give it one");
  if (tokens_.accept("with")) fields(block_);
  tokens_.expect("{");
  while (!tokens_.accept("}")) {
    if (tokens_.peek().starts_with('%')) {
      statement(nullptr);
      continue;
    }
    Body& body = block_.bodies[choice<Entry>("the name of a body")];
    tokens_.expect("{");
    while (!tokens_.accept("}")) statement(&body);
  }
  return finish();
}

Block BlockReader::flat_block() {
  tokens_.expect("{");
  while (!tokens_.accept("}")) statement(&block_.bodies[Entry::forward]);
  if (std::ranges::count(block_.values, Scope::linked, &Value::scope) > 0) {
    tokens_.fail("input.value", "a role's own body has no links to other units",
                 "put a `linked` value in a block");
  }
  return finish();
}

Block BlockReader::finish() {
  const auto is_value = [&](ValueId id) { return id >= 0 && id < std::ssize(block_.values); };
  if (const auto& state = block_.sharded_state;
      state && !(is_value(state->master) && is_value(state->ddp_bucket.value_or(0)) &&
                 std::ranges::all_of(state->moments, is_value))) {
    tokens_.fail("input.value", "this block's `sharded_state` names a value that it does not have",
                 "give the numbers of its values");
  }
  for (const Value& each : block_.values) {
    if (each.link.offset &&
        (each.link.index <= kStepLink || each.link.index > std::ssize(block_.buckets))) {
      tokens_.fail("input.value", "a parameter of this block lies in none of its `buckets`",
                   "count a link's `index` from 1 for the first bucket");
    }
  }
  values_ += std::ssize(block_.values);
  ids_.clear();
  started_.clear();
  allocated_.clear();
  is_declared_.clear();
  return std::exchange(block_, {});
}

}  // namespace meshwright::text_form
