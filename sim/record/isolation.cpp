#include "sim/record/isolation.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "planner/base/diagnostic.h"
#include "planner/base/files.h"
#include "sim/record/preload/variables.h"

namespace meshwright {
namespace {

// A Unix socket's path has 107 characters, and PyTorch and multiprocessing add up to 35 to TMPDIR.
constexpr size_t kLongestTemporaryFolder = 70;

/// The loader splits LD_PRELOAD at these, or expands them, and has no way to quote.
bool can_be_preloaded(const std::filesystem::path& library) {
  return library.native().find_first_of(" :$") == std::string::npos;
}

/// The loader only warns of a library that it cannot load, and the script would run unprotected.
std::filesystem::path preload_library(const std::filesystem::path& scratch) {
  std::filesystem::path library = library_folder() / "libmeshwright_preload.so";
  std::error_code error;
  if (!std::filesystem::is_regular_file(library, error)) {
    throw Failure(Diagnostic{
        .rule = "input.isolation",
        .message =
            fmt::format("`{}` is missing, so the script could overwrite files", library.string()),
        .help = "install Meshwright again"});
  }
  if (can_be_preloaded(library)) return library;
  std::filesystem::path link = scratch / library.filename();
  std::filesystem::create_symlink(library, link, error);
  if (!error && can_be_preloaded(link)) return link;
  throw Failure(
      Diagnostic{.rule = "input.isolation",
                 .message = fmt::format("neither `{}` nor `{}` can be named in LD_PRELOAD",
                                        library.string(), link.string()),
                 .help = "set TMPDIR to a folder whose path has no space, colon or dollar sign"});
}

std::map<std::string, std::string> trackers_off() {
  return {{"WANDB_MODE", "disabled"},  {"COMET_MODE", "offline"},    {"COMET_START_ONLINE", "0"},
          {"NEPTUNE_MODE", "offline"}, {"SWANLAB_MODE", "disabled"}, {"CLEARML_OFFLINE_MODE", "1"}};
}

/// With these, libraries do without the network, where they would otherwise fail or wait for it.
std::map<std::string, std::string> offline_variables() {
  std::map<std::string, std::string> variables{
      {"HF_HUB_OFFLINE", "1"},
      {"HF_DATASETS_OFFLINE", "1"},
      {"TRANSFORMERS_OFFLINE", "1"},
      {"HF_HUB_DISABLE_TELEMETRY", "1"},
      // A proxy on the loopback address would carry requests to other hosts.
      {"no_proxy", "*"},
      {"NO_PROXY", "*"},
  };
  variables.merge(trackers_off());
  return variables;
}

}  // namespace

std::map<std::string, std::string> isolated_environment(const std::filesystem::path& scratch,
                                                        bool uses_network) {
  const std::filesystem::path folder = std::filesystem::canonical(scratch);
  std::map<std::string, std::string> variables;
  if (!uses_network) variables = offline_variables();
  variables[preload::kScratchVariable] = folder;
  variables[preload::kNetworkVariable] = uses_network ? "1" : "0";

  // Ours comes last, as it calls the kernel and would leave out a library after it.
  const char* theirs = std::getenv("LD_PRELOAD");
  const std::string ours = preload_library(folder);
  variables["LD_PRELOAD"] = theirs != nullptr ? fmt::format("{} {}", theirs, ours) : ours;

  // What is written to /tmp lands in scratch too, though a static program cannot write there.
  const std::string temporary = folder / preload::kTemporaryFolder;
  variables["TMPDIR"] = temporary.size() <= kLongestTemporaryFolder ? temporary : "/tmp";
  return variables;
}

std::map<std::string, std::string> trial_environment(const std::filesystem::path& scratch,
                                                     const std::filesystem::path& hook) {
  auto variables = isolated_environment(scratch, /*uses_network=*/true);
  variables.merge(trackers_off());
  variables[preload::kTrialVariable] = hook;
  const char* theirs = std::getenv("PYTHONPATH");
  const bool has_path = theirs != nullptr && *theirs != '\0';
  variables["PYTHONPATH"] = has_path ? fmt::format("{}:{}", hook.string(), theirs) : hook.string();
  return variables;
}

void replace_file(const std::filesystem::path& scratch, const std::filesystem::path& file,
                  const std::string& contents) {
  const std::filesystem::path real = std::filesystem::canonical(file);
  std::filesystem::path folder = "/";
  for (const std::filesystem::path& name : real.parent_path().relative_path()) {
    folder /= name;
    const std::filesystem::path upper = scratch / "upper" / folder.relative_path();
    std::filesystem::create_directories(upper);
    std::error_code made_by_a_peer;
    std::filesystem::create_symlink(folder, upper / preload::kLowerLink, made_by_a_peer);
  }
  const OutputFile copy{scratch / "upper" / real.relative_path(), contents, real};
  write_files({&copy, 1});
}

std::vector<std::string> changed_files(const std::filesystem::path& scratch) {
  const std::filesystem::path upper = scratch / "upper";
  std::vector<std::string> files;
  std::error_code is_gone;
  for (std::filesystem::recursive_directory_iterator entry(upper, is_gone), end; entry != end;
       entry.increment(is_gone)) {
    const std::filesystem::path& path = entry->path();
    if (path.filename() == "__pycache__") entry.disable_recursion_pending();
    const bool is_file = entry->is_symlink(is_gone) ? path.filename() != preload::kLowerLink
                                                    : entry->is_regular_file(is_gone);
    const std::filesystem::path real = "/" / path.lexically_relative(upper);
    // A file that was made and removed again, as `tempfile` does to try a folder, changes nothing.
    const bool came_and_went =
        std::filesystem::read_symlink(path, is_gone) == preload::kMarker &&
        !std::filesystem::exists(std::filesystem::symlink_status(real, is_gone));
    if (is_file && !came_and_went) files.push_back(real);
  }
  std::ranges::sort(files);
  return files;
}

void discard_changes(const std::filesystem::path& scratch) {
  std::error_code is_gone;
  // Each is a link to shared memory, which a killed worker may have left.
  for (const auto& entry : std::filesystem::directory_iterator(scratch / "shared", is_gone)) {
    std::filesystem::remove(std::filesystem::read_symlink(entry, is_gone), is_gone);
  }
  // preload/settings.cpp makes these, but only as a process starts.
  for (const char* folder :
       {"upper", "upper/dev", "shared", "sockets", preload::kTemporaryFolder}) {
    std::filesystem::remove_all(scratch / folder, is_gone);
    std::filesystem::create_directory(scratch / folder, is_gone);
  }
}

}  // namespace meshwright
