#include "planner/plan/resolve_pipeline.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "planner/base/integers.h"
#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/job/actions.h"
#include "planner/nn/media.h"
#include "planner/plan/encoder_stages.h"

namespace meshwright {
namespace {

void resolve_batch(const PartialLayout& written, const Workload& workload, Layout& layout,
                   Diagnostics& diagnostics) {
  const int64_t batch = workload.global_batch;
  const int64_t size = layout.micro_batch_size = written.micro_batch_size.value_or(1);
  const int64_t round = layout.dp() * size;
  const int64_t count = layout.num_micro_batches = written.num_micro_batches.value_or(
      batch > 0 ? std::max<int64_t>(1, batch / round) : listed_micro_batches(written.actions));
  const int64_t stages = layout.pp() * layout.virtual_stages;

  if (batch > 0 && batch % round != 0) {
    diagnostics.push_back(
        {"data.batch",
         written.micro_batch_size ? "layout.micro_batch_size" : "workload.global_batch",
         fmt::format("a global batch of {} does not split over dp {} × micro_batch_size {}", batch,
                     layout.dp(), size),
         fmt::format("use a `global_batch` that is a multiple of {}, such as {}; or change `dp` or "
                     "`micro_batch_size`",
                     round, round_up(batch, round))});
  } else if (batch > 0 && batch / round != count) {
    diagnostics.push_back(
        {"data.batch", "layout.num_micro_batches",
         fmt::format("dp {} × micro_batch_size {} × num_micro_batches {} is not the global batch "
                     "of {}",
                     layout.dp(), size, count, batch),
         fmt::format("only data axes add samples: use `num_micro_batches: {}`, or change "
                     "`micro_batch_size`",
                     batch / round)});
  } else if (count * stages > limits::kStageMicroBatches) {
    diagnostics.push_back(
        {"input.limit", "workload.global_batch",
         fmt::format("a step has {} micro-batches on each of {}", format_count(count),
                     format_count(stages, "stage")),
         fmt::format("keep their product at {} or less, with a larger `micro_batch_size`",
                     format_count(limits::kStageMicroBatches))});
  }
}

void check_virtual_stages(const Layout& layout, Diagnostics& diagnostics) {
  if (is_v_shaped(layout.schedule) && layout.virtual_stages != 2) {
    diagnostics.push_back({"schedule.virtual_stages", "layout.schedule",
                           fmt::format("`{}` runs two chunks on a rank, but `virtual_stages` is {}",
                                       name_of(layout.schedule), layout.virtual_stages),
                           "remove `virtual_stages`, or use `schedule: interleaved`"});
  }
  if (layout.virtual_stages == 1) return;
  if (layout.pp() == 1) {
    diagnostics.push_back(
        {"schedule.virtual_stages", "layout.virtual_stages",
         fmt::format("{} virtual stages need a pipeline, but `pp` is 1", layout.virtual_stages),
         "remove `virtual_stages`, or use `pp: 2` or more"});
  } else if (layout.schedule == Schedule::one_f_one_b || layout.schedule == Schedule::zero_bubble) {
    diagnostics.push_back({"schedule.virtual_stages", "layout.schedule",
                           fmt::format("`{}` runs one chunk on a rank, but `virtual_stages` is {}",
                                       name_of(layout.schedule), layout.virtual_stages),
                           "use `schedule: interleaved`, or remove `virtual_stages`"});
  }
}

void check_rounds(const Layout& layout, Diagnostics& diagnostics) {
  const int64_t count = layout.num_micro_batches;
  if (layout.schedule == Schedule::dualpipe_v && count < 2 * layout.pp()) {
    diagnostics.push_back(
        {"schedule.micro_batches", "layout.schedule",
         fmt::format(
             "`dualpipe_v` needs a micro-batch for each of its {} virtual stages, and has {}",
             2 * layout.pp(), count),
         "raise `global_batch`, lower `micro_batch_size`, or use `schedule: zero_bubble_v`"});
  }
  if (layout.schedule != Schedule::interleaved || fills_rounds(count, layout.pp())) return;
  diagnostics.push_back(
      {"schedule.micro_batches", "layout.schedule",
       fmt::format("`interleaved` runs {} micro-batches on {} stages in {} rounds, which cannot be "
                   "equal",
                   count, layout.pp(), count / layout.pp()),
       fmt::format("make the micro-batches a multiple of `pp`, such as {}; or use `schedule: 1f1b` "
                   "without virtual stages",
                   round_up(count, layout.pp()))});
}

void resolve_stages(const PartialLayout& written, const Model& model, Layout& layout,
                    Diagnostics& diagnostics) {
  const int64_t stages = layout.pp() * layout.virtual_stages;
  const bool is_virtual = layout.virtual_stages > 1;
  if (!written.stage_layers && stages <= model.backbone().layers) {
    layout.stage_layers = balanced_stages(model.backbone().layers, stages);
    return;
  }
  if (!written.stage_layers) {
    const bool pp_fits = layout.pp() <= model.backbone().layers;
    diagnostics.push_back(
        {"shape.stages", pp_fits ? "layout.virtual_stages" : "layout.pp",
         fmt::format("{} cannot fill {} {}stages", format_count(model.backbone().layers, "layer"),
                     stages, is_virtual ? "virtual " : ""),
         fmt::format("use `{}: {}` or less, or say in `stage_layers` which stages have none",
                     pp_fits ? "virtual_stages" : "pp",
                     pp_fits ? model.backbone().layers / layout.pp() : model.backbone().layers)});
    return;
  }
  const auto& counts = layout.stage_layers = *written.stage_layers;
  const int64_t covered = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  if (std::ssize(counts) != stages || covered != model.backbone().layers) {
    diagnostics.push_back(
        {"shape.stage_layers", "layout.stage_layers",
         fmt::format("`stage_layers` puts {} on {}, but the model has {} and {} is {}",
                     format_count(covered, "layer"), format_count(std::ssize(counts), "stage"),
                     model.backbone().layers, is_virtual ? "`pp` × `virtual_stages`" : "`pp`",
                     stages),
         fmt::format("give one count for each {}stage, adding up to {}; or remove it for an even "
                     "split",
                     is_virtual ? "virtual " : "", model.backbone().layers)});
  }
}

/// A framework that is not told `stage_layers` splits evenly, encoders or not.
void make_room_for_encoders(const PartialLayout& written, const Model& model,
                            const Workload& workload, Layout& layout, Diagnostics& diagnostics) {
  std::vector<int64_t>& counts = layout.stage_layers;
  if (counts.size() < 2) return;
  const int64_t deep = deep_layers_of(model, workload);
  if (!written.stage_layers && layout.framework == Framework::torch) {
    const double load = encoder_load({model, workload}, layout.sp(), layout.tp()).time;
    if (load == 0) return;
    counts =
        stages_after_encoders(model.backbone().layers, std::ssize(counts), load, 0, deep).value();
  }
  if (counts.front() >= deep) return;
  diagnostics.push_back(
      {"shape.stage_layers", "layout.stage_layers",
       fmt::format(
           "`vision` adds to the first {} of the language model, but the first stage has {}",
           format_count(deep, "layer"), counts.front()),
       fmt::format("its results are not sent on: start `stage_layers` with {} or more", deep)});
}

}  // namespace

std::vector<int64_t> balanced_stages(int64_t layers, int64_t stages) {
  std::vector<int64_t> counts(stages, layers / stages);
  for (int64_t spare = 0; spare < layers % stages; ++spare) ++counts[(spare + 1) % (stages - 1)];
  return counts;
}

void resolve_pipeline(const PartialLayout& written, const std::optional<Model>& model,
                      const Workload& workload, Layout& layout, Diagnostics& diagnostics) {
  const bool is_v = written.schedule && is_v_shaped(*written.schedule);
  layout.virtual_stages =
      written.virtual_stages.value_or(is_v ? 2 : listed_chunks(written.actions, layout.pp()));
  layout.schedule = written.schedule.value_or(layout.virtual_stages > 1 ? Schedule::interleaved
                                                                        : Schedule::one_f_one_b);
  const size_t before = diagnostics.size();
  resolve_batch(written, workload, layout, diagnostics);
  // The schedule is held against the number of micro-batches, so only if that is sound.
  if (diagnostics.size() == before) {
    check_rounds(layout, diagnostics);
    if (layout.schedule == Schedule::listed) {
      layout.actions = resolve_actions(written.actions, layout, workload.trains(), diagnostics);
    }
  }
  check_virtual_stages(layout, diagnostics);
  if (!model) return;
  resolve_stages(written, *model, layout, diagnostics);
  if (model->parts.size() > 1) {
    make_room_for_encoders(written, *model, workload, layout, diagnostics);
  }
}

}  // namespace meshwright
