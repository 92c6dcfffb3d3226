// Finds the dumps among a folder's files. PyTorch names each a prefix and the rank.

#include <algorithm>
#include <set>

#include "planner/base/files.h"
#include "planner/base/spelling.h"
#include "sim/record/dumps/job.h"
#include "sim/record/dumps/limits.h"

namespace meshwright::dumps {
namespace {

namespace fs = std::filesystem;

struct NumberedFile {
  fs::path path;
  std::string prefix;
  std::string digits;
  std::string suffix;
  bool is_pickle = false;
  bool is_dump = false;  ///< By its first bytes. One that is cut short may not show it.

  [[nodiscard]] std::pair<std::string, std::string> pattern() const { return {prefix, suffix}; }
};

/// The number is the one after `rank`, or else the last.
std::optional<NumberedFile> numbered(const fs::path& path) {
  constexpr std::string_view kDigits = "0123456789";
  const std::string name = path.filename().string();
  size_t last = name.find_last_of(kDigits);
  if (last == name.npos) return std::nullopt;
  if (const size_t word = name.rfind("rank"); word != name.npos && name.size() != last + 1) {
    const size_t next = name.find_first_not_of("_-=", word + 4);
    if (next != name.npos && kDigits.find(name[next]) != kDigits.npos) last = next;
  }
  const size_t first = name.find_last_not_of(kDigits, last) + 1;
  const size_t end = std::min(name.find_first_not_of(kDigits, last), name.size());
  NumberedFile file{path, name.substr(0, first), name.substr(first, end - first), name.substr(end)};

  const std::string head = head_of_file(path);
  const auto has = [&](std::string_view key) { return head.find(key) != head.npos; };
  const size_t start = head.find_first_not_of(" \t\r\n");
  file.is_pickle = head.starts_with('\x80');
  file.is_dump = file.is_pickle ? has("pg_config") || has("collective_seq_id")
                                : start != head.npos && head[start] == '{' &&
                                      (has("\"pg_config\"") || has("\"collective_seq_id\""));
  return file;
}

[[noreturn]] void refuse_path(const fs::path& path, std::string_view rule, std::string_view cause) {
  throw Failure(Diagnostic{
      .rule = std::string(rule),
      .message = fmt::format("`{}` {}", path.string(), cause),
      .help = "give the folder of TORCH_FR_DUMP_TEMP_FILE, with a file for each rank, whose name "
              "ends in the rank"});
}

std::vector<NumberedFile> find_dumps(const fs::path& path) {
  std::error_code fault;
  const bool is_folder = fs::is_directory(path, fault);
  const fs::path folder = is_folder ? path : path.has_parent_path() ? path.parent_path() : ".";
  std::vector<NumberedFile> files;
  if (!fault) {
    for (fs::directory_iterator at(folder, fault), end; !fault && at != end; at.increment(fault)) {
      if (std::error_code gone; !at->is_regular_file(gone)) continue;
      if (auto file = numbered(at->path())) files.push_back(std::move(*file));
    }
  }
  if (fault) refuse_path(path, "input.file", "cannot be read: " + fault.message());

  std::set<std::pair<std::string, std::string>> patterns;
  std::set<std::pair<std::string, std::string>> pickled;
  for (const NumberedFile& file : files) {
    if (file.is_dump) patterns.insert(file.pattern());
  }
  if (!is_folder) {
    const auto given = numbered(path);
    std::erase_if(patterns, [&](const auto& each) { return !given || each != given->pattern(); });
  }
  std::erase_if(files, [&](const auto& file) { return !patterns.contains(file.pattern()); });
  // Of a rank's dump in both forms, the pickle has the frames.
  for (const NumberedFile& file : files) {
    if (file.is_pickle) pickled.emplace(file.prefix, file.digits);
  }
  std::erase_if(files, [&](const NumberedFile& file) {
    return !file.is_pickle && pickled.contains({file.prefix, file.digits});
  });
  if (files.empty()) {
    refuse_path(path, "input.dumps",
                is_folder ? "holds no flight-recorder dump that is named for its rank"
                          : "is no flight-recorder dump that is named for its rank");
  }
  std::ranges::sort(files, {}, &NumberedFile::path);
  return files;
}

}  // namespace

DumpedJob read_job(const fs::path& path, const Mesh* mesh) {
  Catalog catalog;
  std::vector<DumpFile> files;
  for (const NumberedFile& file : find_dumps(path)) {
    const std::string name = file.path.filename().string();
    try {
      std::error_code unknown;
      if (const uintmax_t size = fs::file_size(file.path, unknown); !unknown) {
        require_within(static_cast<int64_t>(size), kDumpBytes, "bytes");
      }
      files.push_back({name, file.digits, read_dump(read_file(file.path, kDumpBytes), catalog)});
    } catch (const Failure& failure) {
      Diagnostic fault = failure.diagnostics()[0];
      fault.message = fmt::format("{}: {}", quote(name), fault.message);
      throw Failure(std::move(fault));
    }
  }
  return assemble_job(std::move(catalog), std::move(files), mesh);
}

}  // namespace meshwright::dumps
