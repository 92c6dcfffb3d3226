#include "planner/ir/op_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <exception>

#include <boost/mp11/algorithm.hpp>
#include <fmt/format.h>

namespace meshwright {
namespace {
namespace op_table {

const Shape& input(const Op& op, const Block& block, size_t index) {
  return block.values[op.inputs.at(index)].shape;
}

std::optional<Shape> with_last(Shape shape, const Size& size) {
  shape.at(shape.size() - 1) = size;
  return shape;
}

std::optional<Shape> declared(const Op&, const Block&) { return std::nullopt; }

std::optional<Shape> scalar(const Op&, const Block&) { return Shape{}; }

template <size_t kIndex>
std::optional<Shape> like(const Op& op, const Block& block) {
  return input(op, block, kIndex);
}

std::optional<Shape> embedded(const Op& op, const Block& block) {
  Shape shape = input(op, block, 0);
  shape.push_back(input(op, block, 1).at(1));
  return shape;
}

std::optional<Shape> projected(const Op& op, const Block& block) {
  const Shape& weight = input(op, block, 1);
  return with_last(input(op, block, 0), weight.at(weight.size() - 2));
}

std::optional<Shape> unprojected(const Op& op, const Block& block) {
  const Shape& weight = input(op, block, projections_of(op));
  return with_last(input(op, block, 0), weight.at(weight.size() - 1));
}

std::optional<Shape> attended(const Op& op, const Block& block) {
  const auto features = [&](size_t index) { return input(op, block, index).at(kFeatureDim); };
  const int64_t keys = std::max<int64_t>(1, features(1).bound().largest());
  return with_last(input(op, block, 0), features(0).scaled(features(2).bound().largest(), keys));
}

std::optional<Shape> restacked(const Op& op, const Block& block) {
  const int64_t parts = std::max<int64_t>(1, op.get<Count>().value);
  const bool stacks = op.kind == OpKind::stack_heads;
  Shape shape = input(op, block, 0);
  Size& longer = shape.at(stacks ? kTokenDim : kFeatureDim);
  Size& shorter = shape.at(stacks ? kFeatureDim : kTokenDim);
  longer = longer.scaled(parts);
  shorter = shorter.scaled(1, parts);
  return shape;
}

std::optional<Shape> selected(const Op& op, const Block& block) {
  const auto& [dim, runs, heads] = op.get<Selection>();
  Shape shape = input(op, block, 0);
  shape.at(dim) = length_of(runs) * heads;
  return shape;
}

std::optional<Shape> collected(const Op& op, const Block& block) {
  const ValueId source = op.updates.empty() ? op.inputs.at(0) : op.updates[0];
  return result_shape(op.kind, op.get<Collective>(), block.values[source].shape);
}

template <class T>
constexpr size_t kWith = boost::mp11::mp_find<Attributes, T>::value;

using Timed = CollectiveKind;
constexpr OpTraits collective(Timed timed_as) { return {.timed_as = timed_as}; }

constexpr OpTraits kEager;
constexpr OpTraits kPure{.is_replayable = true};
constexpr OpTraits kBookkeeping{.is_bookkeeping = true};
constexpr OpTraits kTransfer{.is_boundary = true, .is_transfer = true, .timed_as = Timed::send};

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"
constexpr OpDefinition entry(OpKind kind) {
  using enum OpKind;
  namespace g = gradient_rule;
  namespace w = work_rule;
  // clang-format off
  switch (kind) {
    case take: return {"take -> values...", 0, kBookkeeping.boundary(), declared, g::take, w::none};
    case give: return {"give values... ->", 0, kBookkeeping.boundary(), declared, g::give, w::none};
    case release: return {"release values... ->", 0, kBookkeeping, declared, nullptr, w::none};
    case wait: return {"wait operands... ->", 0, kBookkeeping, declared, nullptr, w::none};
    case probe: return {"probe values... ->",
        kWith<Probe>, kBookkeeping, declared, nullptr, w::none};
    case vary: return {"vary x -> x", kWith<Collective>, kBookkeeping, like<0>, g::vary, w::none};
    case reserve: return {"reserve -> x", 0, kEager, declared, nullptr, w::none};
    case opaque: return {"opaque inputs?... [updates?...] -> outputs?...",
        kWith<Opaque>, kEager, declared, nullptr, w::opaque};
    case feed: return {"feed -> x", kWith<Feeding>, kEager, declared, nullptr, w::streaming};
    case count_targets: return {"count_targets -> n",
        kWith<Counting>, kEager, declared, nullptr, w::streaming};
    case wired: return {"wired -> n", kWith<Wired>, kEager, declared, nullptr, w::streaming};
    case lengths: return {"lengths -> lengths",
        kWith<Runs>, kEager, declared, nullptr, w::streaming};
    case to_host: return {"to_host counts -> counts", 0, kEager, like<0>, nullptr, w::streaming};
    case same_lengths: return {"same_lengths lengths ->",
        0, kEager, declared, nullptr, w::streaming};
    case minimize: return {"minimize loss [total] ->",
        0, kEager.boundary(), declared, g::minimize, w::streaming};
    case sort_routes: return {"sort_routes choices -> routes counts",
        kWith<Destinations>, kEager, declared, nullptr, w::streaming};
    case regroup: return {"regroup counts -> rows counts",
        kWith<Count>, kEager, declared, nullptr, w::streaming};
    case pick_rows: return {"pick_rows x index -> y",
        kWith<Count>, kEager, declared, g::by<add_rows, 1>, w::streaming};
    case add_rows: return {"add_rows y index -> x",
        kWith<Count>, kEager, declared, g::by<pick_rows, 1>, w::streaming};
    case grouped_linear: return {"grouped_linear x w... bias?... counts -> y...",
        0, kEager.gemm(), projected, g::linear, w::gemm};
    case grouped_linear_grad: return {"grouped_linear_grad dy... w... counts -> dx",
        0, kEager.gemm(), unprojected, nullptr, w::gemm};
    case embed: return {"embed ids w -> x", kWith<Window>, kPure, embedded, g::embed, w::embed};
    case vector: return {"vector w -> x", 0, kPure, declared, g::vector, w::none};
    case norm: return {"norm x w? bias? -> y rstd", kWith<Norm>, kPure, like<0>, g::norm, w::norm};
    case linear: return {"linear x w... bias?... -> y...",
        0, kPure.gemm(), projected, g::linear, w::gemm};
    case norm_and_gate: return {"norm_and_gate x gate w -> y",
        kWith<Norm>, kPure, like<0>, g::by_all<norm_and_gate_grad>, w::streaming};
    case gate_and_norm: return {"gate_and_norm x gate w -> y",
        kWith<Norm>, kPure, like<0>, g::by_all<gate_and_norm_grad>, w::streaming};
    case rotate: return {"rotate x -> y", kWith<Rotary>, kPure, like<0>, g::rotate, w::rotate};
    case attention: return {"attention q k v sink? -> o lse",
        kWith<Attention>, kPure, attended, g::attention, w::attention};
    case merge: return {"merge o lse o lse -> o lse", 0, kPure, like<0>, nullptr, w::streaming};
    case repeat_heads: return {"repeat_heads x -> y",
        kWith<Heads>, kPure, declared, g::by<sum_heads>, w::streaming};
    case sum_heads: return {"sum_heads y -> x",
        kWith<Heads>, kPure, declared, g::by<repeat_heads>, w::streaming};
    case stack_heads: return {"stack_heads x -> y",
        kWith<Count>, kPure, restacked, g::by<unstack_heads>, w::streaming};
    case unstack_heads: return {"unstack_heads y -> x",
        kWith<Count>, kPure, restacked, g::by<stack_heads>, w::streaming};
    case reshape: return {"reshape x -> y", 0, kPure, declared, g::by<reshape>, w::streaming};
    case select: return {"select x -> y",
        kWith<Selection>, kPure, selected, g::by<place>, w::streaming};
    case place: return {"place y -> x",
        kWith<Selection>, kPure, declared, g::by<select>, w::streaming};
    case own_part: return {"own_part x -> y",
        kWith<Collective>, kPure, collected, g::own_part, w::streaming};
    case swiglu: return {"swiglu gate up -> y",
        kWith<Gating>, kPure, like<0>, g::swiglu, w::swiglu};
    case activate: return {"activate x -> y",
        kWith<Function>, kPure, like<0>, g::by<activate_grad, 0>, w::streaming};
    case add: return {"add a b -> y", 0, kPure, declared, g::add, w::streaming};
    case multiply: return {"multiply a b -> y", 0, kPure, declared, g::multiply, w::streaming};
    case scale: return {"scale x -> y", kWith<Affine>, kPure, declared, g::scale, w::streaming};
    case mix: return {"mix a b -> y", kWith<Mix>, kPure, declared, g::mix, w::streaming};
    case sinkhorn: return {"sinkhorn logits -> y",
        kWith<Count>, kPure, like<0>, g::by<sinkhorn_grad, 0>, w::streaming};
    case choose: return {"choose logits bias? -> choices",
        kWith<Experts>, kPure, declared, nullptr, w::streaming};
    case route: return {"route logits choices -> weights",
        kWith<Experts>, kPure, like<1>, g::by<route_grad, 0, 1>, w::streaming};
    case logit_stats: return {"logit_stats logits labels -> stats",
        kWith<Window>, kPure, declared, g::logit_stats, w::logit_stats};
    case cross_entropy: return {"cross_entropy stats labels n -> loss",
        0, kPure, scalar, g::by<cross_entropy_grad, 0, 1, 2>, w::streaming};
    case squared_error: return {"squared_error y target n -> loss",
        0, kPure, scalar, g::by<squared_error_grad, 0, 1, 2>, w::streaming};
    case store: return {"store x [cache] ->", kWith<Count>, kEager, declared, nullptr, w::store};
    case head_linear: return {"head_linear x w -> y",
        kWith<Selection>, kPure, declared, nullptr, w::streaming};
    case own_routes: return {"own_routes choices -> routes counts",
        kWith<Window>, kEager, declared, nullptr, w::streaming};
    case convolve: return {"convolve x w bias? past? -> y past?",
        kWith<Function>, kPure, like<0>, g::by_all<convolve_grad>, w::streaming};
    case delta_rule: return {"delta_rule q k v dt dt_bias a_log beta state? -> o state?",
        kWith<Recurrence>, kPure, like<2>, g::by_all<delta_rule_grad>, w::delta_rule};
    case selective_scan: return {"selective_scan c b x dt dt_bias a_log d state? -> y state?",
        kWith<Recurrence>, kPure, like<2>, g::by_all<selective_scan_grad>, w::selective_scan};
    case norm_grad: return {"norm_grad dy x rstd w? -> dx",
        kWith<Norm>, kPure, like<1>, nullptr, w::norm_grad};
    case linear_grad: return {"linear_grad dy... w... -> dx",
        0, kPure.gemm(), unprojected, nullptr, w::gemm};
    case norm_and_gate_grad: return {"norm_and_gate_grad dy x gate w -> dx dgate dw",
        kWith<Norm>, kPure, like<1>, nullptr, w::streaming};
    case gate_and_norm_grad: return {"gate_and_norm_grad dy x gate w -> dx dgate dw",
        kWith<Norm>, kPure, like<1>, nullptr, w::streaming};
    case attention_grad: return {"attention_grad do q k v o lse -> dq dk dv",
        kWith<Attention>, kPure, like<1>, nullptr, w::attention_grad};
    case sink_grad: return {"sink_grad do o lse sink -> dsink",
        0, kPure, like<3>, nullptr, w::streaming};
    case swiglu_grad: return {"swiglu_grad dy gate up -> dgate dup",
        kWith<Gating>, kPure, like<1>, nullptr, w::swiglu_grad};
    case activate_grad: return {"activate_grad dy x -> dx",
        kWith<Function>, kPure, like<1>, nullptr, w::streaming};
    case sinkhorn_grad: return {"sinkhorn_grad dy logits -> dlogits",
        kWith<Count>, kPure, like<1>, nullptr, w::streaming};
    case route_grad: return {"route_grad dweights logits choices -> dlogits",
        kWith<Experts>, kPure, like<1>, nullptr, w::streaming};
    case logit_stats_grad: return {"logit_stats_grad dstats logits labels stats -> dlogits",
        kWith<Window>, kPure, like<1>, nullptr, w::logit_stats_grad};
    case cross_entropy_grad: return {"cross_entropy_grad dloss stats labels n -> dstats",
        0, kPure, like<1>, nullptr, w::streaming};
    case squared_error_grad: return {"squared_error_grad dloss y target n -> dy",
        0, kPure, like<1>, nullptr, w::streaming};
    case convolve_grad: return {"convolve_grad dy x w bias? -> dx dw dbias?",
        kWith<Function>, kPure, like<1>, nullptr, w::streaming};
    case delta_rule_grad: return {
        "delta_rule_grad do q k v dt dt_bias a_log beta -> dq dk dv ddt ddt_bias da_log dbeta",
        kWith<Recurrence>, kPure, like<1>, nullptr, w::delta_rule_grad};
    case selective_scan_grad: return {
        "selective_scan_grad dy c b x dt dt_bias a_log d -> dc db dx ddt ddt_bias da_log dd",
        kWith<Recurrence>, kPure, like<1>, nullptr, w::selective_scan_grad};
    case embed_weight_grad: return {"embed_weight_grad dy ids [dw] ->",
        kWith<Window>, kPure, declared, nullptr, w::embed_grad};
    case vector_weight_grad: return {"vector_weight_grad dy counts? [dw] ->",
        0, kPure, declared, nullptr, w::streaming};
    case norm_weight_grad: return {"norm_weight_grad dy x rstd [dw] ->",
        kWith<Norm>, kPure, declared, nullptr, w::streaming};
    case linear_weight_grad: return {"linear_weight_grad dy... x [dw...] ->",
        0, kPure.gemm(), declared, nullptr, w::gemm};
    case grouped_weight_grad: return {"grouped_weight_grad dy... x counts [dw...] ->",
        0, kPure.gemm(), declared, nullptr, w::gemm};
    case fill: return {"fill -> x", kWith<Scalar>, kEager, declared, nullptr, w::streaming};
    case cast: return {"cast x -> y", 0, kEager, like<0>, nullptr, w::streaming};
    case accumulate: return {"accumulate x [total] ->", 0, kEager, declared, nullptr, w::streaming};
    case divide: return {"divide n [x] ->", 0, kEager, declared, nullptr, w::streaming};
    case sum_squares: return {"sum_squares g [total] ->",
        kWith<Scalar>, kEager, declared, nullptr, w::streaming};
    case clip: return {"clip squared_norm [g] ->", 0, kEager, declared, nullptr, w::streaming};
    case adamw: return {"adamw g [w m v] ->", 0, kEager, declared, nullptr, w::streaming};
    case all_reduce: return {"all_reduce x? [x?] -> y?",
        kWith<Collective>, collective(Timed::all_reduce), collected, g::all_reduce, w::none};
    case all_gather: return {"all_gather x -> y",
        kWith<Collective>, collective(Timed::all_gather), collected, g::all_gather, w::none};
    case reduce_scatter: return {"reduce_scatter x -> y",
        kWith<Collective>, collective(Timed::reduce_scatter), collected, g::reduce_scatter, w::none};
    case all_to_all: return {"all_to_all x -> y",
        kWith<Collective>, collective(Timed::all_to_all), collected, g::all_to_all, w::none};
    case exchange_rows: return {"exchange_rows x sent received -> y",
        kWith<Collective>, collective(Timed::all_to_all), declared, g::exchange_rows, w::none};
    case shift: return {"shift x -> y",
        kWith<Collective>, collective(Timed::send), like<0>, nullptr, w::none};
    case copy: return {"copy x -> y", 0, collective(Timed::send), like<0>, nullptr, w::none};
    case send: return {"send x ->", kWith<Transfer>, kTransfer, declared, g::send, w::none};
    case receive: return {"receive -> x",
        kWith<Transfer>, kTransfer, declared, g::receive, w::none};
  }
  // clang-format on
  return {};
}
#pragma GCC diagnostic pop
static_assert(entry(static_cast<OpKind>(kOpKinds)).signature.empty(), "`kOpKinds` is too low");

template <class Project>
constexpr auto column(Project project) {
  std::array<decltype(project(OpDefinition{})), kOpKinds> all{};
  for (size_t i = 0; i < kOpKinds; ++i) all[i] = project(entry(static_cast<OpKind>(i)));
  return all;
}

constexpr auto kEntries = column([](const OpDefinition& each) { return each; });

/// Whether a list of a signature, such as `x w? bias?`, can stand for `count` operands.
bool allows(std::string_view list, size_t count) {
  size_t names = 0;
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i] != ' ' && (i == 0 || list[i - 1] == ' ')) ++names;
  }
  const auto optional = static_cast<size_t>(std::ranges::count(list, '?'));
  return count + optional >= names && (count <= names || list.find("...") != list.npos);
}

bool matches(std::string_view signature, const Op& op) {
  const auto between = [&](size_t first, size_t end) {
    return signature.substr(first, end - first);
  };
  const size_t arrow = signature.find("->");
  const size_t bracket = std::min(signature.find('['), arrow);
  return allows(between(signature.find(' '), bracket), op.inputs.size()) &&
         allows(between(bracket, arrow), op.updates.size()) &&
         allows(signature.substr(arrow + 2), op.outputs.size());
}

}  // namespace op_table
}  // namespace

// NOLINTBEGIN(bugprone-throwing-static-initialization): the compiler computes both.
constinit const std::array<std::string_view, kOpKinds> kOpNames = op_table::column(
    [](const OpDefinition& each) { return each.signature.substr(0, each.signature.find(' ')); });

constinit const std::array<OpTraits, kOpKinds> kOpTraits =
    op_table::column([](const OpDefinition& each) { return each.traits; });
// NOLINTEND(bugprone-throwing-static-initialization)

const OpDefinition& definition_of(OpKind kind) {
  return op_table::kEntries[static_cast<size_t>(kind)];
}

std::string defect_of(const Op& op, const Block& block) {
  const OpDefinition& definition = definition_of(op.kind);
  if (!op_table::matches(definition.signature, op)) {
    return fmt::format("its operands are not those of `{}`", definition.signature);
  }
  if (definition.attributes != 0 && op.attributes.index() != definition.attributes) {
    return fmt::format("its attributes are not those of `{}`", name_of(op.kind));
  }
  try {
    const OpWork work = definition.work(op, block);
    if (!std::isfinite(work.flops + work.bytes)) return "one of its sizes is 0";
    const std::optional<Shape> shape = definition.shape(op, block);
    if (!shape || std::ranges::equal(*shape, block.values[handle_of(op)].shape, {}, &Size::expected,
                                     &Size::expected)) {
      return {};
    }
    return "the shape of its result does not follow from its operands";
  } catch (const std::exception&) {
    return fmt::format("its operands do not have the dimensions that `{}` needs", name_of(op.kind));
  }
}

}  // namespace meshwright
