#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace meshwright {

/// What the output of Megatron, torchtitan or transformers' Trainer says of its run.
struct TrainingLog {
  // One of the two is set: the median of its lines, without the first steps.
  std::optional<double> step_time;
  std::optional<double> tokens_per_gpu;  ///< A second.
  std::optional<double> memory;          ///< The most that any rank has allocated.
  /// The keys of a plan that it states, such as `layout.tp` and `workload.seq_len`, as YAML.
  std::map<std::string, std::string> keys;
};

/// Throws a `BadText` if it times no step, or holds runs of different jobs.
TrainingLog read_training_log(std::string_view text);

}  // namespace meshwright
