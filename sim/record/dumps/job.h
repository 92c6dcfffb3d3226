#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "planner/mesh/mesh.h"
#include "sim/record/dumps/dump.h"

namespace meshwright::dumps {

/// A job as its dumps show it.
struct DumpedJob {
  Catalog catalog;
  int64_t world_size = 0;
  std::map<Rank, Dump> dumps;
  std::vector<Rank> cut_short;  ///< Their files are there, but not their dumps.

  [[nodiscard]] const ProcessGroup& group(size_t index) const { return catalog.groups[index]; }
  /// Null if the rank has no dump, or no such op.
  [[nodiscard]] const Queue* queue(Rank rank, const Channel& channel) const;
};

struct DumpFile {
  std::string name;
  std::string digits;  ///< Of the name. They end with the rank, and may begin with the prefix.
  std::optional<Dump> dump;
};

/// Gives each file its rank, and each group its members. `mesh` names the axes, and may be null.
DumpedJob assemble_job(Catalog catalog, std::vector<DumpFile> files, const Mesh* mesh);

/// Reads the dumps in a folder, one at a time; or, given one dump, those that are named like it.
DumpedJob read_job(const std::filesystem::path& path, const Mesh* mesh);

}  // namespace meshwright::dumps
