#include "planner/lower/differentiate.h"

#include <algorithm>
#include <deque>
#include <set>
#include <stdexcept>
#include <tuple>

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "planner/ir/op_table.h"
#include "sim/local/kernels/kernel.h"
#include "sim/local/runtime/local_world.h"
#include "tests/planner/fixtures.h"
#include "tests/tensor_checks.h"

namespace meshwright {
namespace {

constexpr int64_t kMembers = 2;
constexpr int64_t kVocab = 10;

/// Which side of an op is one value, of which every member holds a copy.
enum class Copied : uint8_t { neither, input, output };

struct Case {
  OpKind kind;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  Attributes attributes;
  Copied copied = Copied::neither;
  /// The integer inputs in order, member after member. Those left out are random token ids.
  std::vector<std::vector<int64_t>> integers;
};

std::vector<Case> cases() {
  using enum OpKind;
  const auto x = [](int64_t features) { return Value{{4, 3, features}}; };
  const auto weight = [](Shape shape) {
    return Value{std::move(shape), DType::fp32, Use::weights, Scope::linked, {kStepLink + 1, 0, 0}};
  };
  const auto ints = [](Shape shape) { return Value{std::move(shape), DType::int64}; };
  const Value ids{{4, 3}, DType::int64};
  const Value stats{{kMembers, 2, 4, 3}};
  const Value label_count = step_buffer(buffer::kLabelCount);
  const Value longer{{4 * kMembers, 3, 6}};
  const Window rows{split_evenly(kVocab, Group::tp, kMembers)};
  const Collective tp{Group::tp, kMembers};
  const Collective alike{.group = Group::tp, .members = kMembers, .used_alike = true};
  const Runs tokens{split_evenly(8, Group::tp, kMembers)};
  const Value lse{{3, 4, 4}};
  const Value one_token{{1, 1, 6}};
  const Value one_sample{{4, 1, 6}};
  const Value routes{{5, 1, 6}};
  const std::vector<int64_t> index{7, 0, 1, 4, 3, 2, 2, 6, 5, 0};
  const std::vector<int64_t> choices{0, 1, 3, 2, 1, 3, 2, 0};
  const Selection overhanging{kTokenDim, {{tokens[0].offset - 1, 3}, {3, 1}}};
  const auto route_by = [&](Scoring scoring, bool normalize) {
    const Experts experts{.scoring = scoring, .normalize = normalize, .scale = 2.5};
    return Case{route, {{{2, 1, 4}}, ints({2, 1, 2})}, {{{2, 1, 2}}}, experts, {}, {choices}};
  };
  const auto vector_of = [](int64_t features) { return Value{{1, 1, features}}; };
  // Two heads of keys, and four of values.
  const auto scan_by = [&](OpKind kind, const Value& last, Recurrence recurrence) {
    return Case{
        kind, {x(6), x(6), x(20), x(4), vector_of(4), vector_of(4), last}, {x(20)}, recurrence};
  };
  return {
      {embed, {ids, weight({kVocab / kMembers, 6})}, {x(6)}, rows},
      {vector, {weight({1, 6})}, {one_token}},
      {norm, {x(6), weight({1, 6})}, {x(6), x(1)}, Norm{0.1, 6}},
      {norm, {x(6), weight({1, 3}), weight({1, 3})}, {x(6), x(2)}, Norm{0.1, 3, true}},
      {norm, {x(6)}, {x(6), x(1)}, Norm{0.1, 6, true}},
      {linear, {x(6), weight({5, 6}), weight({1, 5})}, {x(5)}},
      {grouped_linear, {x(6), weight({3, 5, 6}), ints({3})}, {x(5)}, {}, {}, {{1, 0, 3, 2, 1, 0}}},
      {rotate, {x(8)}, {x(8)}, Rotary{{}, 4, tokens}},
      {rotate, {x(8)}, {x(8)}, Rotary{{}, 8, tokens, 2, true, {{.grid = Extent{2, 2, 2}}}}},
      {rotate,
       {x(8)},
       {x(8)},
       Rotary{.rope = {.fraction = 0.5},
              .head_dim = 4,
              .tokens = tokens,
              .temperature = Temperature{2}}},
      {repeat_heads, {x(4)}, {x(12)}, Heads{2}},
      {sum_heads, {x(12)}, {x(4)}, Heads{2}},
      {stack_heads, {x(12)}, {longer}, Count{2}},
      {unstack_heads, {longer}, {x(12)}, Count{2}},
      {reshape, {x(12)}, {longer}},
      {select, {x(6)}, {x(6)}, overhanging},
      {place, {x(4)}, {x(6)}, Selection{kFeatureDim, {{1, 2}}, 2}},
      {attention, {x(8), x(4), x(4)}, {x(8), lse}, Attention{2, 4, true}},
      {attention, {x(8), x(4), x(6), {{1, 1, 4}}}, {x(12), lse}, Attention{2, 3}},
      {attention,
       {x(8), x(4), x(4)},
       {x(8), lse},
       Attention{
           .head_dim = 2, .keys = 4, .causal = true, .window = 2, .scale = 0.9, .soft_cap = 0.7}},
      {swiglu, {x(6), x(6)}, {x(6)}, Gating{}},
      {swiglu, {x(6), x(6)}, {x(6)}, Gating{Function::quick_gelu, 0.5, 1}},
      {activate, {x(6)}, {x(6)}, Function::exact_gelu},
      {activate, {x(6)}, {x(6)}, Function::tanh},
      {activate, {x(6)}, {x(6)}, Function::squared_relu},
      {activate, {x(6)}, {x(6)}, Function::softplus},
      {activate, {x(6)}, {x(6)}, Function::exp},
      {norm_and_gate, {x(6), x(6), vector_of(3)}, {x(6)}, Norm{0.1, 3}},
      {gate_and_norm, {x(6), x(6), vector_of(6)}, {x(6)}, Norm{0.1, 3}},
      {convolve, {x(6), vector_of(18)}, {x(6)}, Function::silu},
      {convolve, {x(2), vector_of(12), vector_of(2)}, {x(2)}, Function::identity},
      scan_by(delta_rule, x(4), {3, 64}),
      scan_by(delta_rule, x(4), {3, 3}),
      scan_by(selective_scan, vector_of(4), {3, 64}),
      scan_by(selective_scan, vector_of(4), {3, 3, 0.5}),
      {activate, {x(6)}, {x(6)}, Function::silu},
      {activate, {x(6)}, {x(6)}, Function::gelu},
      {activate, {x(6)}, {x(6)}, Function::sigmoid},
      {activate, {x(6)}, {x(6)}, Function::rsqrt},
      {add, {x(6), x(6)}, {x(6)}},
      {add, {x(6), one_token}, {x(6)}},
      {multiply, {x(6), one_token}, {x(6)}},
      {multiply, {x(6), x(6)}, {x(1)}},
      {scale, {x(6)}, {x(6)}, Affine{3, 1}},
      {mix, {x(6), x(12)}, {x(8)}, Mix{2, 3}},
      {sinkhorn, {x(9)}, {x(9)}, Count{3}},
      route_by(Scoring::softmax, true),
      route_by(Scoring::softmax, false),
      route_by(Scoring::sigmoid, true),
      {pick_rows, {one_sample, ints({5})}, {routes}, Count{2}, {}, {index}},
      {add_rows, {routes, ints({5})}, {one_sample}, Count{2}, {}, {index}},
      {exchange_rows, {x(6), ints({2}), ints({2})}, {x(6)}, tp, {}, {{1, 3, 3, 1}, {1, 3, 3, 1}}},
      {squared_error,
       {x(6), {x(6).shape, DType::fp32, Use::activations, Scope::unit}, label_count},
       {Value{}}},
      {logit_stats, {x(kVocab / kMembers), ids}, {{{1, 2, 4, 3}}}, rows},
      {cross_entropy, {stats, ids, label_count}, {Value{}}},
      {vary, {x(6)}, {x(6)}, tp, Copied::input},
      {own_part, {longer}, {x(6)}, tp, Copied::input},
      {all_reduce, {x(6)}, {x(6)}, tp, Copied::output},
      {all_gather, {x(6)}, {longer}, tp},
      {all_gather, {x(6)}, {longer}, alike, Copied::output},
      {reduce_scatter, {longer}, {x(6)}, tp},
      {all_to_all, {x(12)}, {longer}, Collective{Group::tp, kMembers, 2, 0}},
  };
}

bool is_activation(const Value& value) {
  return value.dtype != DType::int64 && value.scope == Scope::micro_batch;
}

/// A differentiated block that takes the op's activations, applies it, and gives its result.
Block block_of(const Case& rule) {
  Block block{.buckets = {{}}};
  Body& body = block.bodies[Entry::forward];
  Op op{.kind = rule.kind, .attributes = rule.attributes};
  for (const Value& input : rule.inputs) {
    op.inputs.push_back(block.add(input));
    if (is_activation(input)) body.push_back({OpKind::take, {}, {op.inputs.back()}});
  }
  for (const Value& output : rule.outputs) op.outputs.push_back(block.add(output));
  body.insert(body.end(), {op, {OpKind::give, {op.outputs[0]}}});
  differentiate(block);
  return block;
}

/// Runs a block's bodies on one `tp` group. Unlike the interpreter, it lets autograd watch.
class Bench {
 public:
  explicit Bench(Block block) : block_(std::move(block)) { at::manual_seed(0); }

  /// Ids fall in both members' windows, and one is masked.
  [[nodiscard]] Tensor random(const Value& value) const {
    const std::vector<int64_t> sizes = cohort_.sizes(value);
    if (value.dtype != DType::int64) return at::randn(sizes);
    const Tensor ids = at::randint(kVocab, sizes, at::kLong);
    ids.view(-1)[0] = kMaskedLabel;
    return ids;
  }

  void set(ValueId id, const Tensor& tensor) { values_[id] = tensor; }

  /// Each `take` gets `taken` unless its value is set. Returns the gradients or results: what was
  /// given, in order, then each accumulator.
  Tensors run(Entry entry, const Tensor& taken = {}) {
    Tensors given;
    Tensors accumulators;
    for (const Op& op : block_.bodies[entry]) {
      if (op.kind == OpKind::take) {
        values_.try_emplace(op.outputs[0], taken);
      } else if (op.kind == OpKind::give) {
        given.push_back(values_.at(op.inputs[0]));
      } else {
        apply(op, accumulators);
      }
    }
    given.insert(given.end(), accumulators.begin(), accumulators.end());
    return given;
  }

 private:
  void apply(const Op& op, Tensors& accumulators) {
    KernelCall call{op, block_, cohort_};
    for (const ValueId id : op.inputs) call.in.push_back(values_.at(id));
    for (const ValueId id : op.updates) {
      call.updates.push_back(at::ones(cohort_.sizes(block_.values[id])));
    }
    const Tensors results =
        is_communication(op.kind) ? Tensors{communicate(call)} : reference_kernels()[op.kind](call);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      REQUIRE(results.at(i).sizes().vec() == cohort_.sizes(block_.values[op.outputs[i]]));
      values_[op.outputs[i]] = results[i];
    }
    // They start at one, so that a kernel that overwrites them is caught.
    for (const Tensor& updated : call.updates) accumulators.push_back(updated - 1);
  }

  Tensor communicate(const KernelCall& call) {
    Message message{call.op, communicator_of(call.op, cohort_.mesh, 0), call.in[0],
                    cohort_.sizes(call.output()), call.in[0].options()};
    if (call.in.size() > 1)
      std::tie(message.rows_sent, message.rows_received) = std::pair(call.in[1], call.in[2]);
    return world_.communicator(0).start(message)->wait();
  }

  Block block_;
  Job job_ = tiny_job("tp: 2");
  Mesh mesh_{job_.layout};
  std::vector<std::vector<Rank>> cohorts_ = mesh_.groups(Group::tp);
  Cohort cohort_{job_, mesh_, cohorts_[0], Dataset(job_)};
  LocalWorld world_{mesh_, cohorts_};
  std::map<ValueId, Tensor> values_;
};

Tensor copies_of_first(const Tensor& tensor) { return tensor[0].expand_as(tensor); }

void check_against_autograd(const Case& rule) {
  Bench bench(block_of(rule));
  // In the order of `Bench::run`: the backward pass gives the last activation's gradient first.
  std::deque<Tensor> leaves;
  auto integers = rule.integers.begin();
  for (ValueId id = 0; const Value& input : rule.inputs) {
    Tensor tensor = bench.random(input);
    if (input.dtype == DType::int64 && integers != rule.integers.end()) {
      tensor = at::tensor(*integers++, at::kLong).view_as(tensor);
    }
    if (const auto* function = std::get_if<Function>(&rule.attributes);
        function != nullptr && *function == Function::rsqrt) {
      tensor = tensor.abs() + 1;
    }
    if (is_activation(input)) leaves.push_front(tensor.requires_grad_());
    if (input.use == Use::weights) leaves.push_back(tensor.requires_grad_());
    bench.set(id++, rule.copied == Copied::input ? copies_of_first(tensor) : tensor);
  }
  const Tensor y = bench.run(Entry::forward).at(0);
  Tensor dy = bench.random(rule.outputs[0]);
  if (rule.copied == Copied::output) dy = copies_of_first(dy);
  // A copied value counts once in the objective, and every copy gets its whole gradient.
  (rule.copied == Copied::output ? y[0] * dy[0] : y * dy).sum().backward();

  const c10::NoGradGuard by_the_rules_alone;
  const Tensors gradients = bench.run(Entry::backward, dy);
  REQUIRE(gradients.size() == leaves.size());
  for (size_t i = 0; i < leaves.size(); ++i) {
    CAPTURE(i);
    const Tensor& own = leaves[i].grad();
    const Tensor wanted = rule.copied == Copied::input ? copies_of_first(own) : own;
    CHECK((gradients[i] - wanted).abs().max().item<float>() <
          1e-5F * wanted.abs().max().item<float>());
  }
}

TEST_CASE("each gradient rule agrees with autograd") {
  for (const Case& rule : cases()) {
    CAPTURE(name_of(rule.kind), rule.copied);
    check_against_autograd(rule);
  }
}

TEST_CASE("each gradient rule has a case") {
  // Every case has a `take` and a `give`, transfers have a test of their own, and every simulation
  // ends in `minimize`.
  std::set<OpKind> tested{OpKind::take, OpKind::give, OpKind::send, OpKind::receive,
                          OpKind::minimize};
  for (const Case& rule : cases()) tested.insert(rule.kind);
  for (const OpKind kind : every<OpKind>()) {
    CAPTURE(name_of(kind));
    CHECK((definition_of(kind).gradient != nullptr) == tested.contains(kind));
  }
}

TEST_CASE("an opaque op is neither differentiated nor run") {
  Block block{.values = {Value{}, Value{}}};
  const Op scan{OpKind::opaque, {0}, {1}, Opaque{"scan"}};
  block.bodies[Entry::forward] = {{OpKind::take, {}, {0}}, scan, {OpKind::give, {1}}};
  Bench bench(block);
  CHECK_THROWS_AS(bench.run(Entry::forward, bench.random(Value{})), std::invalid_argument);
  CHECK_THROWS_AS(differentiate(block), std::logic_error);
}

TEST_CASE("a value that is used twice gets the sum of both gradients") {
  const Value x{{4, 3, 6}};
  Block block{.values = {x, x}};
  block.bodies[Entry::forward] = {
      {OpKind::take, {}, {0}}, {OpKind::swiglu, {0, 0}, {1}, Gating{}}, {OpKind::give, {1}}};
  differentiate(block);
  Bench bench(block);
  const Tensor input = bench.random(x).requires_grad_();
  const Tensor dy = bench.random(x);
  bench.run(Entry::forward, input).at(0).backward(dy);
  CHECK(at::allclose(bench.run(Entry::backward, dy).at(0), input.grad(), 1e-5, 1e-6));
}

TEST_CASE("a gradient returns the way that its value came, on the other channel") {
  Block block{.values = {Value{}}};
  block.bodies[Entry::forward] = {{OpKind::receive, {}, {0}, Transfer{-1, Channel::forward}},
                                  {OpKind::send, {0}, {}, Transfer{1, Channel::forward}}};
  differentiate(block);
  const Body& backward = block.bodies[Entry::backward];
  REQUIRE(backward.size() == 2);
  CHECK(backward[0].kind == OpKind::receive);
  CHECK(backward[0].get<Transfer>().hop == 1);
  CHECK(backward[1].kind == OpKind::send);
  CHECK(backward[1].get<Transfer>().hop == -1);
  CHECK(backward[1].inputs == backward[0].outputs);
  for (const Op& op : backward) CHECK(op.get<Transfer>().channel == Channel::backward);
}

}  // namespace
}  // namespace meshwright
