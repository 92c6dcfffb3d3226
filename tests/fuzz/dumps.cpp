// A job's dumps are refused with a reason, or have an error exactly if an op is pending.

#include <algorithm>

#include "sim/record/dumps/diagnose.h"
#include "tests/fuzz/fuzz.h"

namespace meshwright {

void fuzz(std::string_view text) {
  constexpr std::string_view kBetweenRanks = "@@";
  try {
    dumps::Catalog catalog;
    std::vector<dumps::DumpFile> files;
    do {
      const std::string_view bytes = text.substr(0, text.find(kBetweenRanks));
      text.remove_prefix(std::min(text.size(), bytes.size() + kBetweenRanks.size()));
      const std::string rank = std::to_string(files.size());
      files.push_back({rank, rank, dumps::read_dump(bytes, catalog)});
    } while (!text.empty());
    const auto job = dumps::assemble_job(std::move(catalog), std::move(files), nullptr);
    const auto waits = dumps::find_waits(job);
    const Diagnostics found = dumps::diagnose(job, waits);
    require_explained(found);
    require(has_errors(found) == !waits.empty(), "every wait has a root");
    for (const Diagnostic& each : found) {
      require(std::ranges::all_of(each.ranks, [&](Rank rank) { return rank < job.world_size; }),
              "only the job's ranks are blamed");
    }
  } catch (const Failure& failure) {
    require_explained(failure.diagnostics());
  }
}

}  // namespace meshwright
