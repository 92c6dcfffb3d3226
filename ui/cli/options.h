#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "ui/cli/arguments.h"

// What the commands' flags have in common.
namespace meshwright::cli {

using Outputs = std::vector<OutputPath>;

/// The formats after these are for CI, and only `check` has them.
inline constexpr size_t kCommonFormats = 2;

/// An option whose value is one of the first `count` of an enum's names.
template <class Enum>
void add_choice(CLI::App& app, const std::string& flag, Enum& target, const std::string& help,
                size_t count = kCount<Enum>) {
  const std::vector<std::string> known(kNames<Enum>.begin(), kNames<Enum>.begin() + count);
  const auto store = [&target, known](const std::string& word) {
    target = static_cast<Enum>(std::ranges::find(known, word) - known.begin());
  };
  app.add_option_function<std::string>(flag, store, help)
      ->transform(CLI::IsMember(known, CLI::ignore_case));
}

/// `IsMember` for names that are listed only once they are needed. To list the frameworks is to
/// read all their tables, which takes longer than most commands do.
struct OneOf : CLI::Validator {
  explicit OneOf(std::vector<std::string> (*list)()) {
    const auto member = [list] { return CLI::IsMember(list(), CLI::ignore_case); };
    desc_function_ = [member] { return member().get_description(); };
    func_ = [member](std::string& word) { return member()(word); };
  }
};

/// `--set`, and the flags that say how a launch script is read.
void add_reading_options(CLI::App& app, Arguments& arguments);

enum class FileIs : uint8_t { required, optional };

/// A command that reads plans. Once it is parsed, `arguments` has it.
CLI::App& add_command(CLI::App& parent, Arguments& arguments, const std::string& name,
                      const std::string& summary, const Command& command,
                      FileIs file = FileIs::required);

/// An option that means nothing without a script.
void needs_script(CLI::Option* option, const Script& script);
void excludes_script(CLI::Option* option, const Script& script);

void add_interpreter(CLI::App& app, Script& script);
/// The interpreter, and what a script on stand-ins for GPUs may do.
void add_script_options(CLI::App& app, Script& script);

}  // namespace meshwright::cli
