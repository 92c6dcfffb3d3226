#include "planner/interop/shell_files.h"

#include <algorithm>
#include <vector>

#include "planner/base/files.h"

namespace meshwright::shell {

namespace fs = std::filesystem;

std::optional<fs::path> find_named(const std::string& shown, const fs::path& folder) {
  std::string path = shown;
  if (const size_t unknown = path.rfind('$'); unknown != path.npos) {
    path.erase(0, std::min(path.find('/', unknown), path.size() - 1) + 1);
  }
  if (path.empty()) return std::nullopt;
  std::error_code absent;
  std::vector<fs::path> starts{folder, {}};
  for (fs::path above = fs::absolute(folder / ".", absent).lexically_normal().parent_path();
       above.has_relative_path();) {
    starts.push_back(above = above.parent_path());
  }
  for (const fs::path& start : starts) {
    if (fs::exists(start / path, absent)) return start / path;
  }
  return std::nullopt;
}

std::optional<FileText> read_named(const std::string& shown, const Files& files) {
  if (const auto own = files.written.find(shown); own != files.written.end()) return own->second;
  const auto path = find_named(shown, files.folder);
  std::error_code absent;
  if (!path || !fs::is_regular_file(*path, absent)) return std::nullopt;
  return FileText{read_text(*path)};
}

}  // namespace meshwright::shell
