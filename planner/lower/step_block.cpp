#include "planner/lower/step_block.h"

#include "planner/lower/sharding.h"
#include "planner/nn/parallel_config.h"

namespace meshwright {
namespace {

void sum_over(Body& body, ValueId total, const Mesh& mesh, Group group) {
  const Collective over{group, mesh[group].size()};
  if (over.members == 1) return;
  const Op sum{OpKind::all_reduce, {}, {}, over, {total}, Stream::replica};
  body.insert(body.end(), {sum, wait_for(sum)});
}

void write_loss(const Job& job, const Mesh& mesh, Block& block) {
  using buffer::kLabelCount;
  using buffer::kLoss;
  Body& begin = block.bodies[Entry::begin];
  begin.push_back({OpKind::fill, {}, {kLoss}, Scalar{0}});
  if (job.workload.masked_labels && job.wiring.loss == LossMode::global_mean) {
    const Counting own{own_tokens(job, parallel_config_of(job.layout)), /*whole_step=*/true};
    begin.push_back({OpKind::count_targets, {}, {kLabelCount}, own});
    sum_over(begin, kLabelCount, mesh, Group::dp_sp);
  } else {
    const double targets = targets_per_sample(job) * static_cast<double>(job.workload.global_batch);
    begin.push_back({OpKind::fill, {}, {kLabelCount}, Scalar{targets}});
  }

  Body& settle = block.bodies[Entry::settle];
  sum_over(settle, kLoss, mesh, Group::dp_sp);
  if (const auto key = divisor_of(job.wiring, Owners::dense)) {
    divide(block, Entry::settle, kLoss, *key);
  }
  settle.push_back({OpKind::probe, {kLoss}, {}, Probe{Subject::loss}});
  settle.push_back({OpKind::release, {kLoss, kLabelCount}});
}

void write_norm(const Job& job, const Mesh& mesh, Block& block) {
  using buffer::kSquaredNorm;
  Body& settle = block.bodies[Entry::settle];
  const Owners routed = owners_of_experts(job.model.backbone(), parallel_config_of(job.layout));
  for (const Owners owners : every<Owners>()) {
    if (owners != Owners::dense && owners != routed) continue;
    const ValueId total = buffer::squared_norm_of(owners);
    block.bodies[Entry::begin].push_back({OpKind::fill, {}, {total}, Scalar{0}});
    for (const Group named : job.wiring.norm_sum) {
      const auto group = norm_group(named, job, mesh, owners);
      if (group && group != Group::pp) sum_over(settle, total, mesh, *group);
    }
    if (total == kSquaredNorm) continue;
    settle.push_back({OpKind::accumulate, {total}, {}, {}, {kSquaredNorm}});
    settle.push_back({OpKind::release, {total}});
  }
  for (const Group named : job.wiring.norm_sum) {
    if (named == Group::pp) sum_over(settle, kSquaredNorm, mesh, named);
  }
  settle.push_back({OpKind::probe, {kSquaredNorm}, {}, Probe{Subject::squared_norm}});
  block.bodies[Entry::update].push_back({OpKind::release, {kSquaredNorm}});
}

}  // namespace

std::optional<Group> norm_group(Group named, const Job& job, const Mesh& mesh, Owners owners) {
  if (named == Group::fsdp) {
    if (zero_shards(job, mesh, owners) == 1) return std::nullopt;
    return groups_of(owners).shards;
  }
  if (named == Group::ep) {
    if (owners == Owners::dense) return std::nullopt;
    return owners == Owners::experts ? Group::ep : Group::ulysses;
  }
  return named == Group::tp && owners == Owners::experts ? Group::etp : named;
}

Block step_block(const Job& job, const Mesh& mesh, bool computes_loss) {
  Block block{.name = "the step"};
  if (!job.workload.trains()) return block;
  block.values.assign(buffer::kSquaredNorm + kCount<Owners>, {.scope = Scope::unit});
  if (computes_loss) write_loss(job, mesh, block);
  if (job.workload.clip_norm) write_norm(job, mesh, block);
  return block;
}

void divide(Block& block, Entry entry, ValueId value, Wired key) {
  const ValueId divisor = block.add({.scope = Scope::unit});
  Body& body = block.bodies[entry];
  body.push_back({OpKind::wired, {}, {divisor}, key});
  body.push_back({OpKind::divide, {divisor}, {}, {}, {value}});
  body.push_back({OpKind::release, {divisor}});
}

}  // namespace meshwright
