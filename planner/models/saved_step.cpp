#include "planner/models/saved_step.h"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include "planner/base/diagnostic.h"

namespace meshwright {

SavedTensor saved_feed(const TestBatch& batch, Feed feed, int64_t tokens, int64_t features) {
  Floats values(batch.workload.global_batch * tokens * features);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = batch.real(feed, i / features / tokens, i / features % tokens, i % features);
  }
  return {{batch.workload.global_batch, tokens, features}, values};
}

void rename_tensors(SavedTensors& tensors, std::span<const Renaming> renamings) {
  for (auto& [name, tensor] : std::exchange(tensors, {})) {
    std::string changed = name;
    for (const auto& [from, to] : renamings) boost::replace_first(changed, from, to);
    tensors[changed] = std::move(tensor);
  }
}

void refuse_to_save(const std::string& why, std::string help) {
  throw Failure(Diagnostic{.rule = "input.nothing_to_save",
                           .message = fmt::format("the step cannot be saved: {}", why),
                           .help = std::move(help)});
}

}  // namespace meshwright
