#include "ui/cli/plan_files.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <optional>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <sys/stat.h>

#include "planner/base/document.h"
#include "planner/base/enum_table.h"
#include "planner/base/files.h"
#include "planner/base/quantity.h"
#include "planner/base/spelling.h"
#include "planner/interop/open_plan.h"
#include "ui/commands/progress.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

namespace fs = std::filesystem;

constexpr auto kDocumentEndings = names(".yaml", ".yml", ".json");
constexpr auto kJobEndings =
    names(".toml", ".py", ".sh", ".bash", ".slurm", ".sbatch", ".sub", ".job", ".pbs");

/// No framework's config comes near this. A tokenizer's vocabulary is past it, and slow to parse.
constexpr uintmax_t kLargestConfig = 1 << 17;

bool has_ending(const fs::path& path, std::span<const std::string_view> endings) {
  return std::ranges::count(endings, lower_case(path.extension().string())) > 0;
}

/// Whether a section that only plans have stands as a key: at the start of a line, or in JSON's
/// outermost object. The text need not parse, nor be whole.
bool has_plan_section(std::string_view text) {
  const auto is_section = [&](size_t at) {
    const size_t begin = text.find_first_not_of('"', at);
    const size_t end = text.find_first_of("\": \n", begin);
    return end != text.npos && std::ranges::count(names("layout", "workload", "wiring"),
                                                  text.substr(begin, end - begin)) > 0;
  };
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '{' || text[at] == '[') ++depth;
    if (text[at] == '}' || text[at] == ']') --depth;
    const bool begins_line = at == 0 || text[at - 1] == '\n';
    if ((begins_line || (depth == 1 && text[at] == '"')) && is_section(at)) return true;
  }
  return false;
}

/// A report, a list or a stream of records. What does not parse may be a plan with a fault.
bool is_data(const std::string& text) try {
  const std::vector<YAML::Node> documents = parse_documents(text);
  if (documents.empty()) return false;
  const YAML::Node& first = documents.front();
  if (first.IsMap() && first["diagnostics"]) return true;
  return (documents.size() > 1 || first.IsSequence()) && !has_plan_section(text);
} catch (const Failure&) {
  return false;
}

/// Nothing for a file to check, which one that cannot be read is: it must fail.
std::optional<std::string> why_skipped(const fs::path& path) {
  const bool is_document = has_ending(path, kDocumentEndings);
  std::error_code absent;
  const uintmax_t size = fs::file_size(path, absent);
  if (!absent && size > (is_document ? kLargestConfig : limits::kFileBytes)) {
    const std::string head = head_of_file(path);
    const bool is_report = head.find(R"("ok":)") != head.npos;
    if (is_document && has_plan_section(head) && !is_report) return std::nullopt;
    return fmt::format("it is {} of data", bytes(static_cast<double>(size)));
  }
  try {
    const std::string text = read_text(path);
    if ((is_document && is_data(text)) || kind_of_input(text, path) == FileKind::other) {
      return "it is no plan, launch script or config";
    }
  } catch (const Failure&) {
    return std::nullopt;
  }
  return std::nullopt;
}

/// Links are followed last, so a file that has a name of its own in the folder goes by that.
class FolderWalk {
 public:
  /// Returns false if there is nothing to check below `folder`, nor was by another path.
  bool add(const fs::path& folder, PlanFiles& result) {
    found_.clear();
    others_ = 0;
    met_again_ = false;
    visit(folder);
    for (; !links_.empty(); links_.pop_front()) visit(links_.front());

    std::ranges::sort(found_);
    const size_t before = result.files.size();
    for (const std::string& file : found_) {
      if (const auto why = why_skipped(file)) {
        result.skipped += fmt::format("skipped {}: {}\n", printable(file), *why);
      } else {
        result.files.push_back(file);
      }
    }
    if (others_ > 0) {
      result.skipped += fmt::format("skipped {} of other types in {}\n",
                                    format_count(others_, "file"), printable(folder.string()));
    }
    return result.files.size() > before || (met_again_ && before > 0);
  }

 private:
  void visit(const fs::path& path) {
    struct stat status{};
    const bool exists = stat(path.c_str(), &status) == 0;
    const bool is_folder = exists && S_ISDIR(status.st_mode);
    const bool is_wanted = is_folder || has_ending(path, kDocumentEndings) ||
                           has_ending(path, kJobEndings) ||
                           (!path.has_extension() && head_of_file(path, 2) == "#!");
    if (!is_wanted || (exists && !is_folder && !S_ISREG(status.st_mode))) {
      ++others_;
    } else if (exists && !seen_.emplace(status.st_dev, status.st_ino).second) {
      met_again_ = true;
    } else if (!is_folder || !enter(path)) {
      // Not `lexically_normal`, which takes `link/..` for the link's own folder.
      const std::string name = path.string();
      found_.push_back(name.starts_with("./") && name.size() > 2 && name[2] != '/' ? name.substr(2)
                                                                                   : name);
    }
  }

  /// Returns whether the folder can be read.
  bool enter(const fs::path& folder) {
    std::error_code error;
    std::vector<fs::directory_entry> entries;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      if (!entry->path().filename().string().starts_with('.')) entries.push_back(*entry);
    }
    std::ranges::sort(entries);
    std::error_code absent;
    for (const fs::directory_entry& entry : entries) {
      entry.is_symlink(absent) ? links_.push_back(entry.path()) : visit(entry.path());
    }
    return !error;
  }

  std::set<std::pair<dev_t, ino_t>> seen_;
  std::deque<fs::path> links_;
  std::vector<std::string> found_;
  int64_t others_ = 0;
  bool met_again_ = false;
};

}  // namespace

PlanFiles plan_files(const std::vector<std::string>& paths) {
  const Progress progress("looking for files to check");
  PlanFiles result;
  FolderWalk walk;
  for (const std::string& path : paths) {
    std::error_code absent;
    if (!fs::is_directory(path, absent) || !walk.add(path, result)) result.files.push_back(path);
  }
  return result;
}

}  // namespace meshwright::cli
