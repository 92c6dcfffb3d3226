#include <algorithm>
#include <cctype>
#include <iterator>
#include <map>
#include <span>
#include <sstream>
#include <utility>

#include <fmt/format.h>

#include "planner/base/enum_table.h"
#include "planner/base/spelling.h"
#include "planner/interop/settings.h"
#include "planner/interop/shell_script.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kDirective = "#SBATCH";
/// Each command gets a copy of the directives that describe the job's GPUs, of which there are few.
constexpr size_t kMostDirectives = 8;

bool is_flag(std::string_view word) {
  const size_t first = word.find_first_not_of('-');
  return (first == 1 || first == 2) && std::isalpha(static_cast<unsigned char>(word[first])) != 0;
}

/// `vllm serve MODEL` reads like a flag and its value, and so does tyro's
/// `activation-checkpoint:full`.
bool is_subcommand(std::string_view word) {
  return word == "serve" || word == "generate" ||
         (std::ranges::count(word, ':') == 1 &&
          word.find_first_not_of("abcdefghijklmnopqrstuvwxyz-_:") == word.npos);
}

/// What a launcher starts. The words from here to the next flag are no values.
bool is_program(std::string_view word) {
  const std::string_view name = word.substr(word.rfind('/') + 1);
  return name.ends_with(".py") || std::ranges::count(names("torchrun", "python", "python3", "vllm",
                                                           "vllm-omni", "xdit", "fastvideo"),
                                                     name) > 0;
}

/// Tools whose names are also values, as in `--model_author swift`, are known by their next word.
bool starts_tool(std::span<const std::string> words) {
  if (words.size() < 2) return false;
  const std::string_view name = std::string_view(words[0]).substr(words[0].rfind('/') + 1);
  constexpr auto kTools =
      names("accelerate", "axolotl", "llamafactory-cli", "lmf", "megatron", "swift", "trl");
  return std::ranges::count(kTools, name) > 0 &&
         std::ranges::count(names("launch", "train", "sft", "pt"), words[1]) > 0;
}

/// The number of words before the first program.
size_t words_before_program(std::span<const std::string> words) {
  size_t count = 0;
  while (count < words.size() && !is_program(words[count]) && !starts_tool(words.subspan(count))) {
    ++count;
  }
  return count;
}

void add_value(std::string_view word, Setting& setting) {
  setting.is_known = setting.is_known && shell::is_known(word);
  if (setting.value.is_null()) {
    setting.value = typed(shell::shown(word));
    return;
  }
  if (!setting.value.is_array()) setting.value = Json::array({setting.value});
  setting.value.push_back(typed(shell::shown(word)));
}

Source read_arguments(std::span<const std::string> words, int line) {
  Source source{.line = line};
  bool takes_values = false;
  bool has_program = false;
  const auto start_program = [&](std::string_view word) {
    if (has_program) return;
    has_program = word.ends_with(".py") || word.ends_with("vllm");
    for (Setting& setting : source.settings) setting.is_launchers = true;
  };
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (is_program(word) || word == "-m") start_program(word);
    if (starts_tool(words.subspan(i))) {
      start_program(word);
      has_program = words[i + 1] != "launch";
      takes_values = false;
    }
    if (word == "-m") {
      takes_values = false;  // The module that follows is the program.
    } else if (is_flag(word) || is_subcommand(word)) {
      const std::string name = word.substr(0, word.find('='));
      source.settings.push_back({shell::shown(name), nullptr, line, shell::is_known(name)});
      takes_values = name == word;
      if (!takes_values) add_value(word.substr(name.size() + 1), source.settings.back());
    } else if (!takes_values || is_program(word)) {
      takes_values = false;
      source.words.push_back(shell::shown(word));
    } else if (shell::is_known(word) || source.settings.back().value.is_null()) {
      add_value(word, source.settings.back());
    } else {
      // Such as `$EXTRA_ARGS`, which may stand for more flags or for nothing.
      source.settings.push_back({shell::shown(word), nullptr, line, false});
      takes_values = false;
    }
  }
  return source;
}

/// The script's lines, by where each word stands outside a comment.
using WordLines = std::map<std::string, std::vector<int>, std::less<>>;

void index_words(std::string line, int number, WordLines& lines) {
  for (const char sign : {'"', '\'', '=', '(', ')', '\\'}) std::ranges::replace(line, sign, ' ');
  std::istringstream words(line);
  for (std::string word; words >> word && !word.starts_with('#');) lines[word].push_back(number);
}

/// A flag often comes through a variable, so the line to blame is the last that spells it.
void find_line(Setting& setting, const WordLines& lines) {
  const auto found = lines.find(setting.name);
  if (found == lines.end()) return;
  const auto after = std::ranges::upper_bound(found->second, setting.line);
  setting.line = after == found->second.begin() ? *after : *std::prev(after);
}

void add_directive(const std::string& line, int number, std::vector<Setting>& options) {
  std::istringstream stream(line.substr(0, line.find('#', 1)).substr(kDirective.size()));
  const std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
  std::ranges::move(read_arguments(words, number).settings, std::back_inserter(options));
}

void set_slurms_variables(const std::vector<Setting>& sizes, shell::Variables& variables) {
  for (const Setting& size : sizes) {
    const auto set = [&](std::span<const std::string_view> all) {
      const std::string count = text_of(size.value);
      for (const std::string_view name : all) {
        variables.set(std::string(name), size.is_known ? count : count + shell::kUnknown);
      }
    };
    if (size.name == "--nodes") set(names("SLURM_NNODES", "SLURM_JOB_NUM_NODES"));
    if (size.name == "--gpus-per-node") set(names("SLURM_GPUS_PER_NODE", "SLURM_GPUS_ON_NODE"));
  }
}

/// A command's options for Slurm are those before the program that it starts.
Source read_launch(std::span<const std::string> words, int line) {
  if (words.empty() || std::ranges::count(names("srun", "sbatch", "salloc"), words[0]) == 0) {
    return read_arguments(words, line);
  }
  const size_t own = words_before_program(words);
  Source source = read_arguments(words.first(own), line);
  std::vector<Setting> sizes = take_slurm_sizes(source.settings);
  std::ranges::move(sizes, std::back_inserter(source.settings));
  for (Setting& setting : source.settings) setting.is_launchers = true;
  Source rest = read_arguments(words.subspan(own), line);
  std::ranges::move(rest.words, std::back_inserter(source.words));
  std::ranges::move(rest.settings, std::back_inserter(source.settings));
  return source;
}

std::vector<Setting> settings_of(const shell::Environment& environment, const WordLines& lines) {
  std::vector<Setting> settings;
  for (const auto& [name, value] : environment) {
    const auto found = lines.find(name);
    settings.push_back({name, typed(shell::shown(value)),
                        found == lines.end() ? 0 : found->second.back(), shell::is_known(value),
                        Setting::variable});
  }
  return settings;
}

/// All that there is to read in a file that another script sources.
std::vector<std::string> flags_kept_in(const shell::Variables& variables) {
  std::vector<std::string> words;
  for (auto [name, value] : variables.values()) {
    std::ranges::replace(value, shell::kBreak, ' ');
    std::istringstream stream(value);
    if (value.find("--") == value.npos) continue;
    words.insert(words.end(), std::istream_iterator<std::string>(stream), {});
  }
  return words;
}

bool starts_program(const shell::Command& command) {
  return words_before_program(command.words) < command.words.size();
}

bool sources_a_file(const shell::Command& command) {
  return !command.words.empty() && (command.words[0] == "source" || command.words[0] == ".");
}

/// A variable that the script never sets is empty, unless a file that it sources sets it. Only one
/// that is named like a list of flags is taken to hide any.
std::vector<std::string> hidden_flags_among(std::span<const std::string> words) {
  std::vector<std::string> hidden;
  for (const std::string& word : words) {
    const std::string name = shell::shown(word);
    if (word.starts_with(shell::kUnsetStart) &&
        std::ranges::any_of(names("ARGS", "FLAGS", "OPTIONS", "OPTS"),
                            [&](std::string_view end) { return name.ends_with(end); })) {
      hidden.push_back(name);
    }
  }
  return hidden;
}

/// These name frameworks and their files without starting them.
bool starts_no_job(std::span<const std::string> words) {
  constexpr auto kTools =
      names("apt", "apt-get", "cat", "cd", "chmod", "cp", "curl", "git", "grep", "ln", "ls",
            "mkdir", "mv", "pgrep", "pkill", "rm", "sed", "wget", "which");
  return !words.empty() &&
         (std::ranges::count(kTools, words[0]) > 0 || std::ranges::count(words, "install") > 0);
}

}  // namespace

std::vector<Source> read_shell_script(const std::string& text,
                                      std::span<const std::string> environment,
                                      shell::Files& files) {
  const std::string script = shell::without_controls(text);
  std::vector<Setting> options;
  WordLines lines;
  std::istringstream stream(script);
  int number = 1;
  for (std::string line; std::getline(stream, line); ++number) {
    if (line.starts_with(kDirective)) add_directive(line, number, options);
    index_words(line, number, lines);
  }
  std::vector<Setting> sizes = take_slurm_sizes(options);
  sizes.resize(std::min(sizes.size(), kMostDirectives));
  shell::Variables variables;
  set_slurms_variables(sizes, variables);

  shell::Variables doubted = variables;
  std::vector<shell::Command> commands = shell::commands_of(script, environment, variables, files);
  // The only launch may be under a test that fails in an empty environment.
  if (std::ranges::none_of(commands, starts_program)) {
    auto all = shell::commands_of(script, environment, doubted, files, true);
    if (std::ranges::any_of(all, starts_program)) commands = std::move(all);
  }
  commands.push_back({flags_kept_in(variables), 0, variables.select(environment)});
  std::vector<Source> sources;
  const bool has_other_file = std::ranges::any_of(commands, sources_a_file);
  for (const auto& [words, line, own_environment] : commands) {
    if (line > 0 && starts_no_job(words)) continue;
    Source& source = sources.emplace_back(read_launch(words, line));
    for (const std::string& name : hidden_flags_among(words)) {
      if (has_other_file) {
        source.hidden_flags.push_back(name);
      } else {
        source.warnings.push_back(import_warning(
            fmt::format("the script does not set {}, so it is read as empty", quote(name)),
            "if the caller gives flags in it, give what they change with `--set`", line));
      }
    }
    for (Setting& setting : source.settings) find_line(setting, lines);
    for (const auto& part : {settings_of(own_environment, lines), sizes}) {
      source.settings.insert(source.settings.begin(), part.begin(), part.end());
    }
  }
  sources.back().warnings = {import_warning(
      "no launch command is found, so the flags that variables hold are read as if they were all",
      "if another script passes them on, give both: `cat this.sh launch.sh | meshwright import -`",
      0)};
  return sources;
}

}  // namespace meshwright::interop
