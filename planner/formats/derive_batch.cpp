#include <string>
#include <vector>

#include "planner/formats/facts.h"
#include "planner/formats/reading.h"

namespace meshwright::formats {

void derive_batch(Reading& reading) {
  Facts& facts = reading.facts;
  const auto local = count_of(facts, "job.local_batch");
  if (!local) return;
  const int64_t size = count_of(facts, "layout.pp") > 1
                           ? count_of(facts, "job.pipeline_batch_size").value_or(1)
                           : *local;
  facts.emplace("layout.micro_batch_size", size);
  if (!facts.contains("workload.global_batch") && size > 0) {
    facts.emplace("layout.num_micro_batches", *local / size);
  }
}

void derive_sharding(Facts& facts) {
  // FSDP2 keeps the weights that it has gathered when it runs under a pipeline.
  if (facts.contains("job.fsdp2")) {
    facts.emplace("layout.zero", count_of(facts, "layout.pp") > 1 ? 2 : 3);
  }
  if (count_of(facts, "layout.hsdp.shard") == 1) {
    facts.erase("layout.hsdp.shard");
    facts.erase("layout.hsdp.replicate");
  }
  const std::vector<std::string> sharers{"layout.dp_shard", "layout.sp", "layout.ep"};
  if (product_of(facts, sharers) == 1) facts["layout.zero"] = 0;
}

}  // namespace meshwright::formats
