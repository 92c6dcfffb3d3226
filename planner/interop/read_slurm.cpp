// Slurm has many ways to ask for GPUs (https://slurm.schedmd.com/sbatch.html). Here they become the
// few that configs/dialects/launcher.yaml reads.
#include <algorithm>
#include <optional>
#include <sstream>

#include "planner/base/limits.h"
#include "planner/interop/settings.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

/// The request for GPUs in a list such as `gpu:h100:8,tmpfs:100`, as `h100:8`.
std::optional<std::string> gpus_among(const std::string& resources) {
  std::istringstream stream(resources);
  for (std::string each; std::getline(stream, each, ',');) {
    if (each == "gpu") return "1";
    if (each.starts_with("gpu:")) return each.substr(4);
  }
  return std::nullopt;
}

/// `request` is `[type:]count`. In a here-document for `sbatch`, the shell fills it in.
void add_count(const char* name, const std::string& request, int line,
               std::vector<Setting>& sizes) {
  const size_t colon = request.rfind(':');
  const std::string count = request.substr(colon + 1);
  sizes.push_back({name, typed(count), line, count.find('$') == count.npos});
  if (colon != request.npos) sizes.push_back({"--gres", request.substr(0, colon), line});
}

}  // namespace

std::vector<Setting> take_slurm_sizes(std::vector<Setting>& options) {
  std::vector<Setting> sizes;
  std::optional<Setting> tasks;
  std::optional<Setting> gpus_of_task;
  std::erase_if(options, [&](const Setting& option) {
    const std::string& name = option.name;
    const std::string text = text_of(option.value.is_array() ? option.value[0] : option.value);
    const auto gres = name == "--gres" ? gpus_among(text) : std::nullopt;
    if (name == "--nodes" || name.starts_with("-N")) {
      add_count("--nodes", option.value.is_null() ? name.substr(2) : text, option.line, sizes);
    } else if (name == "--gpus-per-node" || gres) {
      add_count("--gpus-per-node", gres.value_or(text), option.line, sizes);
    } else if (name == "--gpus" || name == "-G") {
      add_count("SLURM_GPUS", text, option.line, sizes);
    } else if (name == "--ntasks-per-node") {
      tasks = option;
    } else if (name == "--gpus-per-task") {
      gpus_of_task = {name, typed(text.substr(text.rfind(':') + 1)), option.line};
    } else {
      return false;
    }
    return true;
  });
  if (tasks && gpus_of_task) {
    const auto is_count = [](const Json& value) {
      return value.is_number_integer() && value > 0 && value <= limits::kRanks;
    };
    const bool is_known = is_count(tasks->value) && is_count(gpus_of_task->value);
    sizes.push_back({"--gpus-per-node",
                     is_known
                         ? Json(tasks->value.get<int64_t>() * gpus_of_task->value.get<int64_t>())
                         : gpus_of_task->value,
                     gpus_of_task->line, is_known});
  }
  return sizes;
}

}  // namespace meshwright::interop
