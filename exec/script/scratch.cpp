#include "exec/script/scratch.h"

#include <cerrno>
#include <cstring>
#include <random>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <sys/stat.h>

#include "planner/base/files.h"
#include "planner/base/spelling.h"
#include "sim/record/isolation.h"

namespace meshwright {

std::string random_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

Scratch::Scratch(const Trial& trial, const TrialOptions& options, bool is_shared,
                 const std::string& token)
    : replaced_(trial.replaced) {
  const std::filesystem::path parent = !options.scratch.empty()
                                           ? std::filesystem::path(options.scratch)
                                       : is_shared ? std::filesystem::current_path()
                                                   : std::filesystem::temp_directory_path();
  folder_ = std::filesystem::weakly_canonical(std::filesystem::absolute(parent)) /
            (".meshwright-" + token.substr(0, 12));
  if (mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    throw Failure(Diagnostic{
        .rule = "input.file",
        .message = fmt::format("cannot make {}: {}", quote(folder_.string()), std::strerror(errno)),
        .help = "give `--scratch` a folder that every rank can write to"});
  }
  if (!replaced_.empty()) replace_file(folder_, replaced_, trial.replacement);
}

Scratch::~Scratch() {
  std::error_code removed_by_a_peer;
  std::filesystem::remove_all(folder_, removed_by_a_peer);
}

ProcessCommand Scratch::command(std::vector<std::string> words,
                                const nlohmann::json& settings) const {
  auto variables = trial_environment(folder_, library_folder() / "meshwright-trial");
  variables["MESHWRIGHT_TRIAL"] = settings.dump();
  // The ranks are killed, and would take the end of their output with them.
  variables["PYTHONUNBUFFERED"] = "1";
  return {std::move(words), std::move(variables), /*has_own_group=*/true};
}

std::vector<std::string> Scratch::written() const {
  std::vector<std::string> files = changed_files(folder_);
  std::erase(files, replaced_.string());
  return files;
}

}  // namespace meshwright
