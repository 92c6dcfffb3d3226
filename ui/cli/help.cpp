#include "ui/cli/help.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace meshwright::cli {
namespace {

constexpr auto kExamples =
    names("plan job.yaml --top 5 -o best.yaml", "ranks best.yaml", "explain best.yaml",
          "check best.yaml --strict", "check plan.yaml -- train.py --tp {tp}",
          "explain plan.yaml -- train.py", "hang dumps/ plan.yaml",
          "import launch.sh --set cluster.gpu=h100 -o job.yaml",
          "export best.yaml --into launch.sh --diff", "ui job.yaml", "rules data",
          "schema > plan.schema.json", "run best.yaml --twin --verify",
          "run job.yaml --top 3 -o run.json -- train.py --tp {tp}",
          "bench collectives best.yaml --max-bytes 1MiB", "bench ulysses best.yaml",
          "calibrate -o profile.json",
          "completion bash > ~/.local/share/bash-completion/completions/meshwright");

/// A command, by the words that lead to it. Those of the program itself are none.
struct Node {
  std::string path;
  CLI::App* app;
};

/// Parents come before their children.
std::vector<Node> commands_of(CLI::App& program) {
  std::vector<Node> nodes{{"", &program}};
  for (size_t next = 0; next < nodes.size(); ++next) {
    const Node parent = nodes[next];
    for (CLI::App* child : parent.app->get_subcommands(nullptr)) {
      nodes.push_back({parent.path + (next > 0 ? " " : "") + child->get_name(), child});
    }
  }
  return nodes;
}

/// CLI11 shows a choice as `TEXT:{a,b}`.
std::string choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t start = type.find('{');
  if (start == std::string::npos) return "";
  std::string words = type.substr(start + 1, type.find('}') - start - 1);
  std::ranges::replace(words, ',', ' ');
  return words;
}

std::string bash_cases(const Node& node) {
  std::string cases;
  std::vector<std::string> flags;
  std::vector<std::string> words;
  for (const CLI::App* child : node.app->get_subcommands(nullptr))
    words.push_back(child->get_name());
  for (const CLI::Option* option : node.app->get_options()) {
    const std::string choices = choices_of(*option);
    if (option->get_positional() && !choices.empty()) words.push_back(choices);
    for (const std::string& name : option->get_lnames()) {
      flags.push_back("--" + name);
      if (choices.empty()) continue;
      cases += fmt::format("    '{}:--{}:'*) words='{}' ;;\n", node.path, name, choices);
    }
  }
  cases += fmt::format("    '{}:'*:-*) words='{}' ;;\n", node.path, fmt::join(flags, " "));
  if (!words.empty()) {
    cases += fmt::format("    '{}:'*) words='{}' ;;\n", node.path, fmt::join(words, " "));
  }
  return cases;
}

std::string bash_script(const std::vector<Node>& nodes) {
  std::string paths;
  std::string cases;
  for (const Node& node : nodes) {
    if (!node.path.empty())
      paths.insert(0, fmt::format("    '{0} '*) command='{0}' ;;\n", node.path));
    cases += bash_cases(node);
  }
  return fmt::format(R"(_meshwright() {{
  local typed= command= words= current=${{COMP_WORDS[COMP_CWORD]}} i
  for ((i = 1; i < COMP_CWORD; i++)); do typed+="${{COMP_WORDS[i]}} "; done
  case $typed in
{}  esac
  case $command:${{COMP_WORDS[COMP_CWORD - 1]}}:$current in
{}  esac
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _meshwright meshwright
)",
                     paths, cases);
}

std::string fish_script(const std::vector<Node>& nodes) {
  const auto description = [](std::string text) {
    std::erase(text, '\'');
    return text;
  };
  std::string script;
  for (const auto& [path, app] : nodes) {
    const std::string start = fmt::format(
        "complete -c meshwright -n '{}",
        path.empty() ? "__fish_use_subcommand" : "__fish_seen_subcommand_from " + app->get_name());
    std::string children;
    for (const CLI::App* child : app->get_subcommands(nullptr)) children += " " + child->get_name();
    for (const CLI::App* child : app->get_subcommands(nullptr)) {
      script += fmt::format("{}; and not __fish_seen_subcommand_from{}' -f -a {} -d '{}'\n", start,
                            children, child->get_name(), description(child->get_description()));
    }
    for (const CLI::Option* option : app->get_options()) {
      const std::string choices = choices_of(*option);
      if (option->get_positional() && choices.empty()) continue;
      script += fmt::format("{}'{}{} -d '{}'\n", start,
                            option->get_positional() ? "" : " -l " + option->get_lnames().at(0),
                            choices.empty() ? "" : fmt::format(" -x -a '{}'", choices),
                            description(option->get_description()));
    }
  }
  return script;
}

}  // namespace

void add_examples(CLI::App& program) {
  for (const auto& [path, app] : commands_of(program)) {
    std::string footer;
    for (const std::string_view example : kExamples) {
      if (example.starts_with(path + " ")) footer += fmt::format("\n  meshwright {}", example);
    }
    app->footer(footer.empty() ? "Each command has a --help of its own, with an example."
                               : "Example:" + footer);
  }
}

std::string completion_script(CLI::App& program, Shell shell) {
  const std::vector<Node> nodes = commands_of(program);
  if (shell == Shell::fish) return fish_script(nodes);
  return (shell == Shell::zsh ? "autoload -U +X bashcompinit && bashcompinit\n" : "") +
         bash_script(nodes);
}

}  // namespace meshwright::cli
