#include "sim/record/program/recorded_step.h"

#include <map>
#include <string>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "planner/base/integers.h"
#include "sim/record/program/stream_order.h"

namespace meshwright {
namespace {

template <class Enum>
Enum enumerator_of(const nlohmann::json& name) {
  for (const Enum each : every<Enum>()) {
    if (name_of(each) == name.get_ref<const std::string&>()) return each;
  }
  throw std::out_of_range(fmt::format("the recorder names {}", name.dump()));
}

/// A type that programs lack is one that they have, with its own size.
Value value_of(const std::vector<int64_t>& sizes, const nlohmann::json& type) {
  Value value{.shape = {sizes.begin(), sizes.end()}, .dtype = enumerator_of<DType>(type.at(0))};
  if (type.at(1) != bytes_of(value.dtype)) value.element_bytes = type.at(1);
  return value;
}

class StepBuilder {
 public:
  StepBuilder(const nlohmann::json& step, Rank rank, ScriptGroups& groups)
      : step_(step), rank_(rank), groups_(groups) {}

  RecordedStep build() {
    for (const nlohmann::json& buffer : step_.at("buffers")) {
      const int64_t bytes = buffer.at("bytes");
      const int64_t each = buffer.at("type").at(1);
      Value value = value_of({ceil_div(bytes, each)}, buffer.at("type"));
      value.use = enumerator_of<Use>(buffer.at("use"));
      block_.add(std::move(value));
    }
    for (const nlohmann::json& event : step_.at("events")) read(event);

    auto [body, index_of] = order_.take();
    block_.bodies[Entry::forward] = std::move(body);
    for (RecordedPass& pass : passes_) {
      pass.first_op = index_of[pass.first_op];
      pass.last_op = index_of[pass.last_op];
    }
    return {std::move(block_), std::move(passes_)};
  }

 private:
  void read(const nlohmann::json& event) {
    const auto& kind = event.at("is").get_ref<const std::string&>();
    if (kind == "allocate") return reserve(event);
    if (kind == "free")
      return order_.append({OpKind::release, {event.at("buffer").get<ValueId>()}});
    if (kind == "kernel") return run(opaque(event));
    if (kind == "gemm") return reserve(event), run(gemm(event));
    if (kind == "attention") return reserve(event), run(attention(event));
    if (kind == "pass") return begin_pass(enumerator_of<Phase>(event.at("phase")));
    if (kind == "synchronize") return order_.synchronize(event.at("all"));
    const StreamOrder::Id stream = event.at("stream");
    if (kind == "record_event") return order_.record_event(event.at("event"), stream);
    if (kind == "wait_event") return order_.wait_for_event(event.at("event"), stream);
    if (kind == "wait") return order_.wait_for_work(event.at("work"), stream);
    Op op = communication(event);
    op.stream = stream_for(group_of(op));
    op.variants[Variant::eager] = true;
    order_.start(std::move(op), event.at("work"), stream);
  }

  void reserve(const nlohmann::json& event) {
    for (const ValueId buffer : event.at("makes")) order_.append({OpKind::reserve, {}, {buffer}});
  }

  void begin_pass(Phase phase) { next_pass_ = phase; }

  void run(Op op) {
    op.variants[Variant::eager] = true;
    if (const auto phase = std::exchange(next_pass_, std::nullopt)) {
      passes_.push_back({{*phase, 0, counts_[*phase]++}, order_.appended()});
    }
    if (!passes_.empty()) passes_.back().last_op = order_.appended();
    order_.append(std::move(op));
  }

  /// A wait finds its start by a value, so each communication op has values of its own.
  ValueId new_view(const std::vector<int64_t>& sizes, const nlohmann::json& type) {
    Value value = value_of(sizes, type);
    value.is_view = true;
    return block_.add(std::move(value));
  }

  ValueId view(const std::vector<int64_t>& sizes, const nlohmann::json& type) {
    const auto [entry, is_new] = views_.try_emplace({sizes, type});
    if (is_new) entry->second = new_view(sizes, type);
    return entry->second;
  }

  Op opaque(const nlohmann::json& event) {
    const Opaque work{event.at("name"), event.value("flops", 0.0), event.at("bytes")};
    Op op{.kind = OpKind::opaque, .attributes = work};
    if (work.flops > 0) op.inputs = {view({}, event.at("type"))};
    for (const ValueId buffer : event.at("makes")) op.outputs.push_back(buffer);
    return op;
  }

  Op gemm(const nlohmann::json& event) {
    const auto [count, m, n, k] = event.at("sizes").get<std::array<int64_t, 4>>();
    const nlohmann::json& type = event.at("type");
    const std::string precision = event.at("precision");
    // Tensor cores multiply TF32 at half their rate for 16 bits, which is that of twice the depth.
    const int64_t depth = precision == "tf32" ? 2 * k : k;
    const nlohmann::json stored = precision.empty() ? type : nlohmann::json::array({"bf16", 2});
    Op op{OpKind::linear,
          {view({count * m, depth}, stored), view({count, n, depth}, stored)},
          {view({count * m, n}, stored)}};
    op.variants[Variant::in_fp8] = precision == "fp8";
    return op;
  }

  Op attention(const nlohmann::json& event) {
    const auto [batch, heads, kv_heads, queries, keys, head_dim, value_dim] =
        event.at("sizes").get<std::array<int64_t, 7>>();
    const nlohmann::json& type = event.at("type");
    const ValueId q = view({queries, batch, heads * head_dim}, type);
    const ValueId k = view({keys, batch, kv_heads * head_dim}, type);
    const ValueId v = view({keys, batch, kv_heads * value_dim}, type);
    const ValueId o = view({queries, batch, heads * value_dim}, type);
    const ValueId lse = view({queries, batch, heads}, nlohmann::json::array({"fp32", 4}));
    Op op = event.at("backward") ? Op{OpKind::attention_grad, {o, q, k, v, o, lse}, {q, k, v}}
                                 : Op{OpKind::attention, {q, k, v}, {o, lse}};
    const double share = event.at("share");
    op.attributes =
        Attention{.head_dim = head_dim, .keys = keys, .causal = share < 1, .share = share};
    op.variants[Variant::flash2] = !event.at("is_flash");
    return op;
  }

  Op communication(const nlohmann::json& event) {
    const auto kind = enumerator_of<OpKind>(event.at("is"));
    const int64_t elements = event.at("elements");
    const auto buffer = [&](int64_t size) { return new_view({size}, event.at("type")); };
    if (kind == OpKind::copy) return {kind, {buffer(elements)}, {buffer(elements)}};
    if (kind == OpKind::send) return {kind, {buffer(elements)}, {}, transfer(event)};
    if (kind == OpKind::receive) return {kind, {}, {buffer(elements)}, transfer(event)};

    const Group group = group_for(event.at("group"), kind);
    const Collective over{group, groups_.mesh()[group].size()};
    const int64_t part = ceil_div(elements, over.members);
    const bool is_cut = kind != OpKind::all_reduce && kind != OpKind::shift;
    const int64_t whole = is_cut ? part * over.members : elements;
    return {kind,
            {buffer(kind == OpKind::all_gather ? part : whole)},
            {buffer(kind == OpKind::reduce_scatter ? part : whole)},
            over};
  }

  Group group_for(size_t number, OpKind kind) {
    const auto [entry, is_new] = found_.try_emplace({number, kind});
    if (is_new) entry->second = groups_.find(rank_, step_.at("groups").at(number), kind);
    return entry->second;
  }

  /// The recorder tells only those between the ranks that ran, which are one pipeline.
  [[nodiscard]] Transfer transfer(const nlohmann::json& event) const {
    const Grouping& pipeline = groups_.mesh()[Group::pp];
    return {pipeline.index_of(event.at("peer")) - pipeline.index_of(rank_), Channel::forward};
  }

  const nlohmann::json& step_;
  Rank rank_;
  ScriptGroups& groups_;
  Block block_;
  StreamOrder order_;
  std::map<std::pair<std::vector<int64_t>, nlohmann::json>, ValueId> views_;
  std::map<std::pair<size_t, OpKind>, Group> found_;
  std::optional<Phase> next_pass_;
  EnumTable<Phase, int32_t> counts_;
  std::vector<RecordedPass> passes_;
};

}  // namespace

RecordedStep recorded_step(const nlohmann::json& step, Rank rank, ScriptGroups& groups) {
  return StepBuilder(step, rank, groups).build();
}

}  // namespace meshwright
