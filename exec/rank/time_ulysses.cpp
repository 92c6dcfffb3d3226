#include <array>
#include <numeric>
#include <tuple>

#include "exec/rank/worker.h"
#include "planner/lower/lower.h"
#include "planner/nn/attention.h"
#include "planner/plan/plan.h"

namespace meshwright {
namespace {

/// A step that makes Q, K and V once, and then `calls` times exchanges them as attention does.
Program exchanges(const Job& job, const UlyssesShape& shape, int64_t calls) {
  const ParallelConfig parallel = parallel_config_of(job.layout);
  Builder builder(job.model.backbone(), job, parallel, "an attention call");
  const Node x =
      builder.emit(OpKind::fill, {},
                   builder.activation(shape.local_tokens, shape.heads * shape.head_dim), Scalar{1});
  const Ulysses ulysses(builder);
  const std::array qkv{ulysses.to_heads(x), ulysses.to_heads(x), ulysses.to_heads(x)};
  std::ignore = ulysses.to_tokens(qkv[0]);

  Block block = builder.finish();
  block.values[x.id].scope = Scope::unit;
  Body& forward = block.bodies[Entry::forward];
  block.bodies[Entry::begin] = {forward.front()};
  block.bodies[Entry::update] = {{OpKind::release, {x.id}}};
  forward.erase(forward.begin());

  RoleCode code{{{std::make_shared<const Block>(compile(std::move(block), /*trains=*/false))}}};
  code.chunks.resize(1);  // GCC 12.2 crashes on `{{}}`.
  code.chunks[0][Phase::begin] = {{0, Entry::begin}};
  code.chunks[0][Phase::forward] = Routine(calls, {0, Entry::forward});
  code.chunks[0][Phase::finish] = {{0, Entry::update}};
  Role role{std::vector<int64_t>(job.layout.world_size()),
            std::make_shared<const RoleCode>(std::move(code)),
            {0},
            {{Phase::begin}, {Phase::forward}, {Phase::finish}}};
  std::iota(role.members.begin(), role.members.end(), 0);
  return {Mesh(job.layout), Group::world, {std::move(role)}};
}

}  // namespace

std::vector<double> time_ulysses(Worker& worker, const Layout& layout, const UlyssesShape& shape) {
  // The exchanges read only how a model splits its tokens, which is the same in all decoders.
  const Model model = parse_plan("model: llama3-8b").model.value();
  const auto seconds_for = [&](SpMode mode, int64_t calls) {
    Job job{{model, {.seq_len = shape.local_tokens * layout.sp(), .dtype = shape.dtype}}, layout};
    job.layout.sp_mode = mode;
    job.layout.micro_batch_size = shape.batch;
    const Program program = exchanges(job, shape, calls);
    warm_up(worker, program);
    Interpreter interpreter(program, job, {worker.rank}, worker.communicator,
                            options_for(worker, 0));
    barrier(worker);
    return worker.stopwatch.time([&] { interpreter.advance(); }).total;
  };
  std::vector<double> seconds;
  for (const SpMode mode : {SpMode::strict, SpMode::uaa}) {
    seconds_for(mode, shape.warm_up);
    seconds.push_back(seconds_for(mode, shape.iterations) / static_cast<double>(shape.iterations));
  }
  return seconds;
}

}  // namespace meshwright
