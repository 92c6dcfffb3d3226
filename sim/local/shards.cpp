#include "sim/local/shards.h"

#include <algorithm>

#include "planner/ir/program.h"
#include "sim/local/test_data.h"

namespace meshwright {
namespace {

void append(std::vector<Run>& runs, const Run& run) {
  Run* last = runs.empty() ? nullptr : &runs.back();
  if (last != nullptr && last->parameter == run.parameter &&
      last->in_shard + last->length == run.in_shard &&
      last->in_parameter + last->length == run.in_parameter) {
    last->length += run.length;
  } else {
    runs.push_back(run);
  }
}

}  // namespace

std::vector<Run> runs_held(const ShardedState& sharded_state, const Mesh& mesh, Rank rank) {
  const auto on = [&](const LocalInt& value) { return value.on(mesh, rank); };
  const int64_t shard_length =
      ceil_div(on(sharded_state.bucket.length), sharded_state.shards.members);
  const int64_t begin = sharded_state.shards.members > 1
                            ? mesh[sharded_state.shards.group].index_of(rank) * shard_length
                            : 0;

  std::vector<Run> runs;
  for (size_t i = 0; i < sharded_state.bucket.parameters.size(); ++i) {
    const Parameter& parameter = sharded_state.bucket.parameters[i];
    const int64_t rows = on(parameter.own_rows.length);
    const int64_t columns = on(parameter.own_columns.length);
    const int64_t first_matrix = on(parameter.own_count.offset);
    const int64_t first_row = on(parameter.own_rows.offset);
    const int64_t first_column = on(parameter.own_columns.offset);

    const int64_t offset = on(parameter.offset) - begin;
    const int64_t end =
        std::min(on(parameter.own_count.length) * rows * columns, shard_length - offset);
    for (int64_t at = std::max<int64_t>(0, -offset); at < end; at += columns - at % columns) {
      const int64_t matrix = first_matrix + at / columns / rows;
      const int64_t row = first_row + at / columns % rows;
      const int64_t column = first_column + at % columns;
      const int64_t length =
          std::min({columns - at % columns, end - at, parameter.columns - column});
      if (matrix >= parameter.count || row >= parameter.rows || length <= 0) continue;
      append(runs, {i, offset + at, (matrix * parameter.rows + row) * parameter.columns + column,
                    length});
    }
  }
  return runs;
}

void fill_shard(const ShardedState& sharded_state, int64_t layer, const Mesh& mesh, Rank rank,
                std::span<float> shard) {
  std::vector<std::string> names;
  names.reserve(sharded_state.bucket.parameters.size());
  for (const Parameter& parameter : sharded_state.bucket.parameters) {
    names.push_back(parameter_name(parameter, layer));
  }
  for (const Run& run : runs_held(sharded_state, mesh, rank)) {
    initial_weights(sharded_state.bucket.parameters[run.parameter], names[run.parameter],
                    run.in_parameter, shard.subspan(run.in_shard, run.length));
  }
}

}  // namespace meshwright
