#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "planner/nn/parallel_config.h"

namespace meshwright {

/// How a value lies over the `tp` group. It decides which collective a layer needs, and whether a
/// weight that meets the value gets all of its gradient or a part.
enum class Placement : uint8_t {
  alike,     ///< The same on every member, and so is its gradient.
  varying,   ///< Split by feature, a partial sum, or a copy that members use differently.
  by_token,  ///< Under sequence parallelism.
};

class Builder;

/// A value of the block under construction.
struct Node {
  Builder* builder;
  ValueId id;
  Placement placement = Placement::alike;

  [[nodiscard]] Value value() const;
  [[nodiscard]] Shape shape() const { return value().shape; }
  [[nodiscard]] int64_t features() const { return shape().back().bound().largest(); }
  /// An activation of the same type and shape, but for the size of `dim`.
  [[nodiscard]] Value with(int dim, Size size) const;
};

/// Writes the forward body of one block. The layers of layers.h are written in its terms.
class Builder {
 public:
  /// `prefix` goes before the name of each parameter. Only a layer's has a `{}` in it.
  Builder(const Part& part, const Recipe& recipe, const ParallelConfig& parallel, std::string name,
          std::string prefix = "");

  [[nodiscard]] const Part& part() const { return part_; }
  [[nodiscard]] const Recipe& recipe() const { return recipe_; }
  [[nodiscard]] const ParallelConfig& parallel() const { return parallel_; }
  [[nodiscard]] const Value& value(ValueId id) const { return block_.values[id]; }

  /// In the workload's type. Under guidance without `cfg`, the batch has both branches.
  [[nodiscard]] Value activation(Size tokens, int64_t features) const;

  /// The next of the values that the block before gave. All are taken before any is used.
  Node take(Value value, Placement placement = Placement::alike);
  Block give(const std::vector<Node>& nodes);
  /// For a block that gives nothing on.
  Block finish() { return std::move(block_); }

  /// Appends an op. Its result is as spread as its most spread input.
  Node emit(OpKind kind, std::vector<Node> inputs, Value result, Attributes attributes = {});
  /// Another result of the op that was just emitted.
  Node also(Node first, Value result);
  /// Appends an op that has no result.
  void effect(OpKind kind, const std::vector<Node>& inputs, Attributes attributes = {},
              const std::vector<Node>& updates = {});
  /// Nothing, in a group of one.
  Node collective(OpKind kind, Node x, Collective over);

  Node parameter(Parameter parameter, Replication replication, Placement placement);
  /// A value that no op of the block makes.
  Node declare(Value value, Placement placement) {
    return {this, block_.add(std::move(value)), placement};
  }
  Node step_value(ValueId buffer) { return {this, block_.add(step_buffer(buffer))}; }

  /// The result of `write`, whose ops are then part of that module for `recompute`.
  template <class Write>
  Node in_module(RecomputeModule module, Write write) {
    const bool was_in = std::exchange(modules_[module], true);
    const Node result = write();
    modules_[module] = was_in;
    return result;
  }

  /// The result of `write`, whose parameters' names then start with `prefix` too.
  template <class Write>
  Node under_name(const std::string& prefix, Write write) {
    std::string outer = std::exchange(prefix_, prefix_ + prefix);
    const Node result = write();
    prefix_ = std::move(outer);
    return result;
  }

  /// Whether LoRA adds to that linear layer.
  [[nodiscard]] bool adapts(std::string_view module) const;

  /// All of this rank's sequence shard, for members to use differently. It is made once, so Q, K
  /// and V share a gather.
  Node enter_tp(Node x);
  /// Sums the members' parts into the residual stream.
  Node leave_tp(Node partial);

 private:
  const Part& part_;
  const Recipe& recipe_;
  const ParallelConfig& parallel_;
  std::string prefix_;
  Block block_;
  RecomputeModules modules_;
  std::map<ValueId, ValueId> entered_;
};

/// Whether `name` has `module` among its dotted parts, or with `at_end`, as the last of them.
bool names_module(std::string_view name, std::string_view module, bool at_end = false);

}  // namespace meshwright
