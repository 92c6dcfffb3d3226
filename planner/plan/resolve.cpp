#include "planner/plan/resolve.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/field.h"
#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/job/framework.h"
#include "planner/job/layout_table.h"
#include "planner/mesh/device_order.h"
#include "planner/mesh/wiring_values.h"
#include "planner/plan/compatibility.h"
#include "planner/plan/divisibility.h"
#include "planner/plan/resolve_pipeline.h"
#include "planner/plan/serving.h"

namespace meshwright {
namespace {

/// `pp 4 × tp 8`.
std::string product_of(const Layout& layout) {
  std::vector<std::string> factors;
  const auto add = [&](std::string_view name, int64_t degree) {
    if (degree > 1) factors.push_back(fmt::format("{} {}", name, degree));
  };
  add("pp", layout.pp());
  add("dp", layout.dp());
  add("cfg", layout.cfg());
  add("sp", layout.sp());
  add("tp", layout.tp());
  return factors.empty() ? "every degree 1" : fmt::to_string(fmt::join(factors, " × "));
}

/// What a total leaves over goes to `inner`, or to `outer` when only `inner` is written.
bool split_total(std::string_view key, std::optional<int64_t> total, Axis outer, Axis inner,
                 const PartialLayout& written, Layout& layout, Diagnostics& diagnostics) {
  if (!total) return true;
  const int64_t given = layout.degrees[outer] * layout.degrees[inner];
  const bool closed = written.degrees[inner] && written.degrees[outer];
  if (closed ? given != *total : *total % given != 0) {
    std::vector<std::string> factors;
    for (const Axis axis : {outer, inner}) {
      if (written.degrees[axis]) {
        factors.push_back(fmt::format("{} {}", name_of(axis), layout.degrees[axis]));
      }
    }
    diagnostics.push_back(
        {"mesh.total", fmt::format("layout.{}", key),
         fmt::format("`{}` is {}, which {} {}", key, *total,
                     closed ? "is not" : "is no multiple of", fmt::join(factors, " × ")),
         fmt::format("`{}` is always {} × {}; remove it, or make them agree", key, name_of(outer),
                     name_of(inner))});
    return false;
  }
  layout.degrees[written.degrees[inner] ? outer : inner] *= *total / given;
  return true;
}

/// With every axis at 1, the grid sets the world size. A side that is left out takes the rest.
bool resolve_hsdp(Hsdp grid, Layout& layout, Diagnostics& diagnostics) {
  const int64_t given = std::max<int64_t>(1, grid.replicate) * std::max<int64_t>(1, grid.shard);
  if (layout.world_size() == 1 && given <= limits::kRanks) layout.degrees[Axis::dp_shard] = given;
  const int64_t world = layout.world_size();
  const int64_t rest = std::max<int64_t>(1, world / given);
  if (grid.shard == 0) {
    grid = {std::max<int64_t>(1, grid.replicate), rest};
  } else if (grid.replicate == 0) {
    grid.replicate = rest;
  }
  layout.hsdp = grid;
  if (grid.replicate * grid.shard == world) return true;
  const int64_t shard = std::gcd(grid.shard, world);
  diagnostics.push_back(
      {"mesh.hsdp", "layout.hsdp",
       fmt::format("an HSDP grid of {} × {} does not cover {} ({})", grid.replicate, grid.shard,
                   format_count(world, "rank"), product_of(layout)),
       fmt::format("the grid lies over the whole world and adds no ranks: use `hsdp: {{replicate: "
                   "{}, shard: {}}}`",
                   world / shard, shard)});
  return false;
}

bool resolve_degrees(const PartialLayout& written, Layout& layout, Diagnostics& diagnostics) {
  for (const Axis axis : every<Axis>()) layout.degrees[axis] = written.degrees[axis].value_or(1);
  const bool dp = split_total("dp", written.dp, Axis::dp_replicate, Axis::dp_shard, written, layout,
                              diagnostics);
  const bool sp =
      split_total("sp", written.sp, Axis::ring, Axis::ulysses, written, layout, diagnostics);
  if (!dp || !sp) return false;

  const auto& degrees = layout.degrees.values;
  if (std::accumulate(degrees.begin(), degrees.end(), 1.0, std::multiplies<double>{}) >
      limits::kRanks) {
    diagnostics.push_back(
        {"input.limit", "layout",
         fmt::format("{} is more ranks than Meshwright handles", product_of(layout)),
         fmt::format("use at most {} ranks", format_count(limits::kRanks))});
    return false;
  }
  return !written.hsdp || resolve_hsdp(*written.hsdp, layout, diagnostics);
}

bool resolve_order(const std::vector<Axis>& written, Layout& layout, Diagnostics& diagnostics) {
  const size_t before = diagnostics.size();
  for (const Axis axis : every<Axis>()) {
    if (layout.degrees[axis] == 1 || std::ranges::count(written, axis) > 0) continue;
    diagnostics.push_back({"mesh.order", "layout.order",
                           fmt::format("`order` leaves out `{}`, whose degree is {}", name_of(axis),
                                       layout.degrees[axis]),
                           "name every axis of degree 2 or more, outermost first"});
  }
  if (diagnostics.size() > before) return false;
  set_order(layout, written);
  return true;
}

/// Takes the keys that are written. Some of the others default to what the framework or the model
/// has.
void fill_defaults(const PartialLayout& written, const std::optional<Model>& model,
                   const Workload& workload, Layout& layout) {
  const Conventions& conventions = conventions_of(layout.framework);
  const bool by_head = model && model->backbone().experts_by_head;
  for_each_layout_key([&](const auto& key) { assign(layout.*key.value, written.*key.written); });
  layout.etp = written.etp.value_or(conventions.etp_is_tp && !by_head ? layout.tp() : 1);
  // Writing `dp_shard` or `hsdp` asks for FSDP.
  const int64_t fsdp = layout.pp() > 1 ? conventions.zero_in_pipeline : 3;
  layout.zero = written.zero.value_or(written.degrees[Axis::dp_shard] || written.hsdp ? fsdp : 0);
  // Experts by head already differ from rank to rank, and gathering would mix them.
  if (by_head) layout.hsdp_ignore = {"experts"};
  if (written.hsdp_ignore) layout.hsdp_ignore = *written.hsdp_ignore;
  if (layout.recompute != Recompute::none && layout.recompute_layers.numerator > 0) {
    layout.recompute_modules = written.recompute_modules;
  } else {
    layout.recompute = Recompute::none;
    layout.recompute_layers = {};
  }
  layout.reshard = written.reshard.value_or(layout.zero < 3 || fsdp == 3);
  const bool always_tiles =
      model && model->has_costed_parts() &&
      std::ranges::count(conventions.tiles_vae_of, model->backbone().family) > 0;
  layout.vae_tiling = written.vae_tiling.value_or(always_tiles || layout.vae_parallel > 1);
  layout.sp_mode = written.sp_mode.value_or(conventions.sp_mode);
  const bool shards_allow =
      workload.seq_len % layout.sp() == 0 || tp_divides_shards(model, workload, layout);
  layout.tp_sequence_parallel =
      written.tp_sequence_parallel.value_or(shards_allow && !(model && model->is_diffusion()));
}

}  // namespace

std::optional<Layout> resolve_layout(const PartialLayout& written,
                                     const std::optional<Model>& model, const Workload& given,
                                     Diagnostics& diagnostics) {
  // A server takes any number of prompts, of any length.
  static const Workload anything;
  static const Workload any_requests{StepKind::generate};
  const Workload& workload = given.generates()                      ? any_requests
                             : written.framework == Framework::vllm ? anything
                                                                    : given;
  const size_t before = diagnostics.size();
  Layout layout{.framework = written.framework,
                .order = conventions_of(written.framework).orders.front()};
  if (!resolve_degrees(written, layout, diagnostics)) return std::nullopt;
  const bool is_ordered = !written.order || resolve_order(*written.order, layout, diagnostics);
  if (is_ordered && !written.groups.empty()) {
    layout.device_order = order_devices(written.groups, layout, diagnostics);
  }
  const auto fill_in = [&](const PartialLayout& keys) {
    fill_defaults(keys, model, workload, layout);
    resolve_pipeline(keys, model, workload, layout, diagnostics);
  };
  if (given.generates()) {
    fill_in(with_serving_defaults(written, model, given, layout));
    check_served_layout(model, given, layout, diagnostics);
  } else {
    fill_in(written);
  }
  if (model) check_model_divides(*model, layout, diagnostics);
  check_tokens_divide(model, workload, layout, diagnostics);
  check_compatibility(model, workload, layout, diagnostics);
  if (diagnostics.size() > before) return std::nullopt;
  return layout;
}

void check_world_size(const Plan& plan, Diagnostics& diagnostics) {
  Layout layout;
  Diagnostics reported_elsewhere;
  if (plan.sizes.size() > 1) {
    const char* key = plan.lines.contains("cluster.gpus") ? "cluster.gpus" : "cluster.nodes";
    return diagnostics.push_back(
        {"mesh.world_size", key,
         fmt::format("the cluster has {} sizes, which only `plan` compares", plan.sizes.size()),
         fmt::format("choose one, as with `--set {}=N`", key)});
  }
  if (!plan.cluster || !resolve_degrees(plan.layout, layout, reported_elsewhere)) return;
  const int64_t gpus = plan.cluster->gpus;
  if (layout.world_size() == gpus) return;

  const int64_t replica = layout.world_size() / layout.dp();
  diagnostics.push_back(
      {"mesh.world_size", plan.lines.contains("layout") ? "layout" : "cluster",
       fmt::format("the layout has {} ({}), but the cluster has {}",
                   format_count(layout.world_size(), "rank"), product_of(layout),
                   format_count(gpus, "GPU")),
       fmt::format("{}, or let `meshwright plan` fill in the degrees that you leave out",
                   gpus % replica == 0 ? fmt::format("use `dp: {}`", gpus / replica)
                                       : fmt::format("make the degrees multiply to {}", gpus))});
}

std::vector<std::string_view> keys_missing_for_job(const Plan& plan) {
  std::vector<std::string_view> keys;
  if (!plan.model) keys.emplace_back("model");
  if (plan.workload.seq_len == 0) keys.emplace_back("workload.seq_len");
  if (plan.workload.global_batch == 0) keys.emplace_back("workload.global_batch");
  if (plan.workload.generates() && plan.workload.output_len == 0) {
    keys.emplace_back("workload.output_len");
  }
  return keys;
}

void require_keys(const Plan& plan, Needs needs) {
  if (const auto why = why_not_served(plan)) throw Failure(*why);
  auto keys = keys_missing_for_job(plan);
  if (needs == Needs::job_and_cluster && !plan.cluster) keys.emplace_back("cluster");
  Diagnostics diagnostics;
  for (const std::string_view key : keys) {
    const std::string_view example =
        key == "model"     ? "model: llama3-8b"
        : key == "cluster" ? "cluster: {gpu: h100, nodes: 2}"
        : plan.workload.generates()
            ? "workload: {kind: generate, seq_len: 1024, output_len: 256, global_batch: 32}"
            : "workload: {seq_len: 8192, global_batch: 64}";
    diagnostics.push_back(
        {"input.missing_key", std::string(key), fmt::format("this command needs `{}`", key),
         fmt::format("add it, as in `{}`{}", example,
                     key == "cluster" ? ", or give `--set cluster.gpu=h100`" : "")});
  }
  throw_if_errors(diagnostics);
}

Job resolve_job(const Plan& plan, Needs needs) {
  require_keys(plan, needs);
  Diagnostics diagnostics;
  check_world_size(plan, diagnostics);
  const auto layout = resolve_layout(plan.layout, plan.model, plan.workload, diagnostics);
  if (layout) check_evaluable(plan.wiring, *layout, diagnostics);
  if (!plan.model || !layout || has_errors(diagnostics)) throw Failure(diagnostics);
  return {recipe_of(plan), *layout};
}

}  // namespace meshwright
