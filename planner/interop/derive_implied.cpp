// What a framework does without being told, by the model or by its other settings.
#include <algorithm>
#include <string>

#include "planner/interop/codecs.h"
#include "planner/interop/facts.h"
#include "planner/interop/reading.h"
#include "planner/interop/writers.h"
#include "planner/plan/write_plan.h"

namespace meshwright::interop {

void derive_implied(const Dialect& dialect, Reading& reading) {
  Facts& facts = reading.facts;
  for (const Implied& implied : dialect.implied) {
    if (!facts_match(implied.where, facts)) continue;
    const auto imply = [&](const std::string& key, const Facts& value) {
      if (!facts.contains(key) && reading.open.contains(key)) return;
      // Line 0 is that of `--set`.
      const auto line = reading.lines.find(key);
      const bool is_given = line != reading.lines.end() && line->second == 0;
      if (!facts.contains(key) || (implied.overrides && !is_given)) facts[key] = value;
    };
    for (const auto& each : implied.sets.items()) imply(each.key(), each.value());
    for (const auto& [key, factors] : implied.products) {
      if (const auto product = product_of(facts, factors)) imply(key, *product);
    }
  }
}

void derive_trainer_runtime(Facts& facts) {
  constexpr auto kOfTheEngine =
      names("grad_dtype", "lazy_gradients", "ddp_buckets", "reduce_in_place", "overlap_dp",
            "scatter_pp", "master_weights", "optimizer_dtype", "cp_exchange", "autocast",
            "fsdp_root", "sync_each_batch");
  static const Facts trainer =
      runtime_keys(runtime_under(Framework::transformers, Facts::object()));
  static const Facts engine = runtime_keys(runtime_under(Framework::deepspeed, Facts::object()));
  const bool fuses_loss = facts.value("runtime.compile", Facts()) == true;
  for (const auto& each : trainer.items()) {
    const std::string& key = each.key();
    if (each.value() == engine[key] || each.value().is_null() ||
        std::ranges::count(kOfTheEngine, key) > 0 || (fuses_loss && key == "fp32_logit_copies")) {
      continue;
    }
    facts.emplace("runtime." + key, Facts(each.value()));
  }
}

void derive_image(Reading& reading) {
  Facts& facts = reading.facts;
  if (facts.value("job.makes", Facts()) != "image") return;
  for (const std::string side : {"height", "width"}) {
    const std::string key = "workload.video." + side;
    if (facts.contains(key)) facts.emplace("workload.image." + side, Facts(facts[key]));
  }
  erase_below("workload.video", facts);
}

}  // namespace meshwright::interop
