#include "exec/script/trials.h"

#include <algorithm>
#include <set>
#include <sstream>

#include <boost/tokenizer.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/files.h"
#include "planner/base/quantity.h"
#include "planner/base/spelling.h"
#include "planner/interop/export_into.h"
#include "planner/plan/resolve.h"
#include "planner/plan/write_plan.h"
#include "sim/check.h"

namespace meshwright {
namespace {

/// Layouts may differ in keys that the script is not told, so the search lists more than will run.
constexpr int64_t kListedForEach = 20;

bool is_shell_script(const std::filesystem::path& file) {
  const std::string head = head_of_file(file, 256);
  const std::string first_line = head.substr(0, head.find('\n'));
  return std::ranges::count(names(".sh", ".bash", ".slurm", ".sbatch"), file.extension().string()) >
             0 ||
         (first_line.starts_with("#!") && (first_line.find("bash") != std::string::npos ||
                                           first_line.find("/sh") != std::string::npos));
}

/// What these start does not inherit the variables that guard files and stop the ranks.
constexpr auto kStartsElsewhere =
    names("sbatch", "ssh", "pdsh", "mpirun", "mpiexec", "docker", "podman", "apptainer",
          "singularity", "enroot", "kubectl", "--container-image", "--hostfile");

void require_guardable(const std::string& file) {
  std::istringstream lines(read_text(file));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const bool drops_variables = line.find("--export=NONE") != std::string::npos;
    const boost::char_separator<char> separator(" \t\r;|&()=\"'");
    for (const std::string& word : boost::tokenizer(line, separator)) {
      if (word.starts_with('#') || word == "echo") break;
      const std::string name = std::filesystem::path(word).filename();
      if (!drops_variables && std::ranges::count(kStartsElsewhere, name) == 0) continue;
      throw Failure(Diagnostic{
          .rule = "input.script",
          .message = fmt::format("a job that starts through `{}` could be neither stopped nor kept "
                                 "from overwriting files",
                                 drops_variables ? "--export=NONE" : name),
          .help = "start `meshwright run PLAN -- train.py` that way, once for each rank",
          .sites = {{file, number}}});
    }
  }
}

bool names_key(const Script& script, std::string_view key) {
  return std::ranges::any_of(script.words, [&](const std::string& word) {
    return word.find(fmt::format("{{{}}}", key)) != std::string::npos;
  });
}

/// A measurement would be put down to a choice that the script never heard of.
void warn_of_untold_keys(const std::vector<Trial>& trials, const Script& script,
                         Diagnostics& warnings) {
  const auto is_told = [&](std::initializer_list<std::string_view> keys) {
    return std::ranges::any_of(keys, [&](std::string_view key) { return names_key(script, key); });
  };
  std::vector<std::string_view> untold;
  const auto note_if_varied = [&](std::initializer_list<std::string_view> keys, auto value_of) {
    const auto differs = [&](const Trial& each) {
      return std::invoke(value_of, each.layout) != std::invoke(value_of, trials.front().layout);
    };
    if (!is_told(keys) && std::ranges::any_of(trials, differs)) untold.push_back(*keys.begin());
  };
  note_if_varied({"pp"}, &Layout::pp);
  note_if_varied({"tp"}, &Layout::tp);
  note_if_varied({"ring", "cp", "sp"}, &Layout::ring);
  note_if_varied({"ulysses", "sp"}, &Layout::ulysses);
  // One degree follows from the others.
  if (untold.size() == 1 && is_told({"dp", "dp_shard", "dp_replicate"})) untold.clear();
  note_if_varied({"ep"}, &Layout::ep);
  note_if_varied({"zero"}, &Layout::zero);
  note_if_varied({"micro_batch_size", "num_micro_batches"}, &Layout::micro_batch_size);
  note_if_varied({"recompute"}, &Layout::recompute);
  note_if_varied({"virtual_stages"}, &Layout::virtual_stages);
  if (untold.empty()) return;
  warnings.push_back(
      {.rule = "mesh.untold_key",
       .key = "layout",
       .message = fmt::format("the layouts differ in `{}`, which the script is not told",
                              fmt::join(untold, "`, `")),
       .help = fmt::format("pass `{{{}}}` in its arguments, or write its own value under `layout`",
                           untold.front()),
       .severity = Severity::warning});
}

std::vector<Layout> layouts_to_try(const Plan& plan, const TrialOptions& options) {
  if (!options.top) {
    return {keys_missing_for_job(plan).empty() ? resolve_job(plan).layout
                                               : layout_for_script(plan)};
  }
  std::vector<Layout> layouts;
  for (const RankedLayout& ranked :
       search_as_wired(plan, {.top = *options.top * kListedForEach}).layouts) {
    layouts.push_back(ranked.layout);
  }
  return layouts;
}

void write_layout(const Plan& plan, const std::string& file, const TrialOptions& options,
                  Trial& trial) {
  const Plan complete = parse_plan(complete_plan_text(plan, trial.layout));
  try {
    const Rewrite rewrite = export_into(complete, read_file(file), file, options.reading);
    if (rewrite.diff.empty()) return;
    trial.replaced = std::filesystem::canonical(file);
    trial.replacement = rewrite.text;
  } catch (const Failure& failure) {
    Diagnostics faults = failure.diagnostics();
    // A launch script of no known framework can still be timed as it is.
    if (!options.top && options.into.empty() && faults.front().rule == "input.unrecognized") return;
    for (Diagnostic& each : faults) {
      if (each.line > 0) each.sites = {{file, std::exchange(each.line, 0)}};
    }
    throw Failure(std::move(faults));
  }
}

}  // namespace

std::vector<Trial> trials_of(const Plan& plan, const Script& script, const TrialOptions& options,
                             Diagnostics& warnings) {
  Script own = script;
  if (own.words.size() > 1 && (own.words.front() == "bash" || own.words.front() == "sh")) {
    own.words.erase(own.words.begin());
  }
  const bool is_launcher = own.words.size() < script.words.size() || is_shell_script(own.words[0]);
  if (is_launcher) require_guardable(own.words.front());
  const bool has_braces = with_values(own, {}).words != own.words;
  const std::string into =
      options.into.empty() && is_launcher && !has_braces ? own.words.front() : options.into;
  if (options.top && into.empty() && !has_braces) {
    throw Failure(Diagnostic{
        .rule = "input.script",
        .message = "`--top` has no way to tell the script a layout",
        .help = "write keys in braces, as in `--tp {tp}`, or name its config with `--into`"});
  }

  std::vector<Trial> trials;
  std::set<std::pair<std::vector<std::string>, std::string>> commands;
  Diagnostics refusal;
  for (const Layout& layout : layouts_to_try(plan, options)) {
    if (std::ssize(trials) == options.top.value_or(1)) break;
    Trial trial{layout, is_launcher ? with_values(own, layout) : with_layout(own, layout),
                is_launcher};
    try {
      if (!into.empty()) write_layout(plan, into, options, trial);
    } catch (const Failure& failure) {
      if (refusal.empty()) refusal = failure.diagnostics();
      continue;
    }
    if (commands.emplace(trial.script.words, trial.replacement).second) trials.push_back(trial);
  }
  if (trials.empty()) throw Failure(std::move(refusal));
  for (Diagnostic& each : refusal) {
    each.severity = Severity::warning;
    each.message.insert(0, "a layout is passed over: ");
    warnings.push_back(std::move(each));
  }
  if (into.empty()) warn_of_untold_keys(trials, own, warnings);
  return trials;
}

}  // namespace meshwright
