#include "planner/lower/generation.h"

#include <algorithm>
#include <map>
#include <memory>
#include <stdexcept>
#include <utility>

#include "planner/lower/block_table.h"
#include "planner/lower/insert_zero.h"
#include "planner/lower/lower.h"

namespace meshwright {
namespace {

/// A step reads what the one before it wrote, and with three a short window or chunk wraps round.
constexpr int64_t kDecodedSteps = 3;

/// The cache of a block for one micro-batch: `forward` makes it, and `retire` frees it.
Block cache_block_of(const Block& user) {
  Block block{.name = "the cache of " + user.name};
  Op release{OpKind::release};
  for (Value value : user.values) {
    if (value.use != Use::cache) continue;
    value.scope = Scope::micro_batch;
    release.inputs.push_back(block.add(std::move(value)));
    block.bodies[Entry::forward].push_back({OpKind::fill, {}, {release.inputs.back()}, Scalar{0}});
  }
  block.bodies[Entry::retire] = {std::move(release)};
  return block;
}

/// Its link to the cache follows those to its buckets.
Block with_linked_cache(Block block) {
  const auto index = static_cast<int32_t>(kStepLink + 1 + block.buckets.size());
  for (ValueId next = 0; Value& value : block.values) {
    if (value.use != Use::cache) continue;
    value.scope = Scope::linked;
    value.link = {index, next++};
  }
  return block;
}

/// The last stage tells the first which token follows. That is the test data's next one, whatever
/// the logits say, so that rounding cannot lead the ranks and the oracle apart.
Block token_sender(const Layout& layout, int64_t position) {
  Block block{.name = "the next token"};
  const ValueId ids = block.add({{1, layout.micro_batch_size}, DType::int64});
  const Transfer to_first{1 - layout.pp(), Channel::forward};
  block.bodies[Entry::forward] = {{OpKind::feed, {}, {ids}, Feeding{Feed::tokens, {{position, 1}}}},
                                  {OpKind::send, {ids}, {}, to_first, {}, Stream::pipeline}};
  return compile(std::move(block), /*trains=*/false);
}

Block with_received_tokens(Block embedding, const Layout& layout) {
  Body& body = embedding.bodies[Entry::forward];
  const auto feed = std::ranges::find_if(body, [](const Op& op) {
    return op.kind == OpKind::feed && op.get<Feeding>().feed == Feed::tokens;
  });
  if (feed == body.end()) throw std::logic_error("the embedding reads no tokens");
  const Transfer from_last{layout.pp() - 1, Channel::forward};
  *feed = {OpKind::receive, {}, feed->outputs, from_last, {}, Stream::pipeline};
  body.insert(feed + 1, wait_for(*feed));
  return embedding;
}

/// Joins the passes of each stage. They have the same units, in the same order.
class PassJoiner {
 public:
  PassJoiner(const Job& job, const std::vector<Program>& passes) : job_(job), passes_(passes) {}

  RoleCode join(int64_t stage) {
    code_ = {};
    shared_.clear();
    caches_.clear();
    const auto last = static_cast<int32_t>(passes_.size() - 1);
    for (int32_t pass = 0; pass <= last; ++pass) {
      add_pass(*passes_[pass].roles[stage].code, pass);
      if (job_.layout.pp() > 1) pass_token_round(stage, pass, last);
    }
    for (const auto& [user, cache] : caches_) {
      for (const Phase phase : {Phase::first_forward, Phase::forward}) {
        Routine& prefill = code_.chunks.front()[phase];
        prefill.insert(prefill.begin(), {cache, Entry::forward});
      }
      code_.chunks.back()[Phase::forward].push_back({cache, Entry::retire});
    }
    return std::move(code_);
  }

 private:
  using Made = std::map<const Block*, SharedBlock>;

  static SharedBlock once(Made& made, const Block& from, const auto& make) {
    SharedBlock& block = made[&from];
    if (!block) block = std::make_shared<const Block>(make(from));
    return block;
  }

  int32_t add(Unit unit) {
    code_.units.push_back(std::move(unit));
    return static_cast<int32_t>(code_.units.size() - 1);
  }

  /// The step and the buckets are those of the prefill.
  int32_t add_shared(const Unit& unit, int32_t index) {
    const auto [known, is_new] = shared_.try_emplace(index);
    if (is_new) known->second = add(unit);
    const auto& ours = unit.block->sharded_state;
    const auto& prefills = code_.units[known->second].block->sharded_state;
    if (ours && (!prefills || ours->bucket.parameters != prefills->bucket.parameters)) {
      throw std::logic_error(unit.block->name + " differs between the passes of a served model");
    }
    return known->second;
  }

  void link_cache(Unit& unit, int32_t index) {
    const auto [known, is_new] = caches_.try_emplace(index);
    if (is_new) {
      known->second =
          add({once(cache_blocks_, *unit.block, cache_block_of), unit.layer, {kStepUnit}});
    }
    unit.links.push_back(known->second);
    unit.block = once(linked_blocks_, *unit.block, with_linked_cache);
  }

  void add_pass(const RoleCode& own, int32_t pass) {
    std::vector<int32_t> places;
    places.reserve(own.units.size());
    for (Unit unit : own.units) {
      const auto index = static_cast<int32_t>(places.size());
      for (int32_t& link : unit.links) link = places.at(link);
      if (index == kStepUnit || unit.block->sharded_state) {
        places.push_back(add_shared(unit, index));
        continue;
      }
      unit.chunk = pass;
      if (std::ranges::count(unit.block->values, Use::cache, &Value::use) > 0) {
        link_cache(unit, index);
      }
      places.push_back(add(std::move(unit)));
    }
    Chunk& chunk = code_.chunks.emplace_back(own.chunks.front());
    if (pass > 0) chunk[Phase::begin] = chunk[Phase::first_forward] = chunk[Phase::finish] = {};
    for (Routine& routine : chunk.values) {
      for (Invocation& invocation : routine) invocation.unit = places[invocation.unit];
    }
  }

  void pass_token_round(int64_t stage, int32_t pass, int32_t last) {
    const Layout& layout = job_.layout;
    Chunk& chunk = code_.chunks.back();
    if (stage == 0 && pass > 0) {
      SharedBlock& embedding = code_.units[chunk[Phase::forward].front().unit].block;
      embedding = std::make_shared<const Block>(with_received_tokens(*embedding, layout));
    }
    if (stage < layout.pp() - 1 || pass == last) return;
    const int32_t sender =
        add({std::make_shared<const Block>(token_sender(layout, job_.workload.seq_len + pass)),
             0,
             {kStepUnit},
             pass});
    if (pass == 0) chunk[Phase::first_forward].push_back({sender, Entry::forward});
    chunk[Phase::forward].push_back({sender, Entry::forward});
    chunk[Phase::retire].push_back({sender, Entry::retire});
  }

  const Job& job_;
  const std::vector<Program>& passes_;
  Made cache_blocks_, linked_blocks_;
  RoleCode code_;
  std::map<int32_t, int32_t> shared_, caches_;  ///< By a unit's index in its own pass.
};

/// What a micro-batch sent in one pass has arrived by the time that it comes round again.
std::vector<Call> schedule_of_passes(int32_t passes, int64_t micro_batches) {
  std::vector<Call> calls{{Phase::begin}};
  for (int32_t pass = 0; pass <= passes; ++pass) {
    for (int32_t batch = 0; batch < micro_batches; ++batch) {
      const Phase phase = calls.size() == 1 ? Phase::first_forward : Phase::forward;
      if (pass < passes) calls.push_back({phase, pass, batch});
      if (pass > 0) calls.push_back({Phase::retire, pass - 1, batch});
    }
  }
  calls.push_back({Phase::finish});
  return calls;
}

}  // namespace

Program lower_pass(const Job& job, const ServedPass& pass) {
  Job own = job;
  Workload& workload = own.workload;
  workload.capacity = std::max(workload.seq_len + workload.output_len, pass.cached + pass.tokens);
  workload.seq_len = pass.tokens;
  workload.cached = pass.cached;
  workload.global_batch = pass.requests * job.layout.dp();
  own.layout.micro_batch_size = pass.requests;
  own.layout.num_micro_batches = 1;
  Program program = lower(own);

  std::map<const Block*, SharedBlock> blocks;
  for (const Block* block : blocks_of(program)) {
    Block marked = *block;
    choose_serving_kernels(marked, job.runtime);
    blocks[block] = std::make_shared<const Block>(std::move(marked));
  }
  std::map<std::shared_ptr<const RoleCode>, std::shared_ptr<const RoleCode>> codes;
  for (Role& role : program.roles) {
    auto& shared = codes[role.code];
    if (!shared) {
      RoleCode code = *role.code;
      for (Unit& unit : code.units) unit.block = blocks.at(unit.block.get());
      shared = std::make_shared<const RoleCode>(std::move(code));
    }
    role.code = shared;
  }
  return program;
}

int64_t decoded_steps(const Workload& workload) {
  return std::clamp<int64_t>(workload.output_len - 1, 1, kDecodedSteps);
}

Program lower_generation(const Job& job) {
  const int64_t requests = job.layout.micro_batch_size;
  const int64_t prompt = job.workload.seq_len;
  std::vector<Program> passes{lower_pass(job, {requests, prompt})};
  for (int64_t step = 0; step < decoded_steps(job.workload); ++step) {
    passes.push_back(lower_pass(job, {requests, 1, prompt + step}));
  }

  Program program = passes.front();
  program.mesh = mesh_of(job.model, job.layout);
  const auto count = static_cast<int32_t>(passes.size());
  PassJoiner joiner(job, passes);
  std::map<const RoleCode*, std::shared_ptr<const RoleCode>> codes;
  for (int64_t stage = 0; Role& role : program.roles) {
    auto& code = codes[role.code.get()];
    if (!code) code = std::make_shared<const RoleCode>(joiner.join(stage));
    role.code = code;
    role.first_layers.resize(count, role.first_layers.front());
    role.schedule = schedule_of_passes(count, job.layout.num_micro_batches);
    ++stage;
  }
  return program;
}

Job as_whole_pass(Job job) {
  Workload& workload = job.workload;
  if (!workload.generates()) return job;
  const int64_t steps = decoded_steps(workload);
  workload.seq_len += steps;
  workload.output_len = steps + 1;
  // Micro-batches are equal, so the last may have been filled up.
  workload.global_batch =
      job.layout.dp() * job.layout.micro_batch_size * job.layout.num_micro_batches;
  return job;
}

}  // namespace meshwright
