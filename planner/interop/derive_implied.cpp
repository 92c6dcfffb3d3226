// What a framework does without being told, by the model or by its other settings.
#include <string>

#include "planner/interop/codecs.h"
#include "planner/interop/facts.h"
#include "planner/interop/reading.h"

namespace meshwright::interop {

void derive_implied(const Dialect& dialect, Reading& reading) {
  Facts& facts = reading.facts;
  for (const Implied& implied : dialect.implied) {
    if (!facts_match(implied.where, facts)) continue;
    const auto imply = [&](const std::string& key, const Facts& value) {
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
