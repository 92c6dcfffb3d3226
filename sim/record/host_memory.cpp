#include "sim/record/host_memory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace meshwright {
namespace {

/// In a file of lines that each start with a name and a number; 0 if it is not there.
int64_t counter_in(const std::filesystem::path& file, std::string_view wanted) {
  std::ifstream lines(file);
  std::string name;
  for (int64_t count = 0; lines >> name >> count; std::getline(lines, name)) {
    if (name == wanted) return count;
  }
  return 0;
}

}  // namespace

int64_t spare_host_bytes() {
  int64_t spare = counter_in("/proc/meminfo", "MemAvailable:") * 1024;
  std::string line;
  for (std::ifstream groups("/proc/self/cgroup"); std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    for (std::filesystem::path group = line.substr(3);; group = group.parent_path()) {
      const auto folder = "/sys/fs/cgroup" / group.relative_path();
      int64_t limit = 0;
      int64_t used = 0;
      if (std::ifstream(folder / "memory.max") >> limit &&
          std::ifstream(folder / "memory.current") >> used) {
        const auto statistics = folder / "memory.stat";
        const int64_t cached =
            counter_in(statistics, "inactive_file") + counter_in(statistics, "active_file");
        spare = std::min(spare, limit - used + cached);
      }
      if (!group.has_relative_path()) break;
    }
  }
  return spare;
}

}  // namespace meshwright
