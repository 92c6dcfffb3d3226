#include "planner/cluster/device_name.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <set>
#include <string>

#include "planner/base/presets.h"

namespace meshwright {
namespace {

using NameWords = std::set<std::string, std::less<>>;

/// In lower case, and each also joined to the one or two before: "RTX 4090" has `rtx4090`.
NameWords words_of_name(std::string_view name) {
  NameWords words;
  std::string before;
  std::string two_before;
  std::string word;
  for (const unsigned char c : std::string(name) + ' ') {
    if (std::isalnum(c) != 0) {
      word += static_cast<char>(std::tolower(c));
    } else if (!word.empty()) {
      words.insert({word, before + word, two_before + word});
      two_before = before + word;
      before = word;
      word.clear();
    }
  }
  return words;
}

bool has_any_word(const NameWords& words, std::initializer_list<std::string_view> wanted) {
  return std::ranges::any_of(wanted, [&](std::string_view word) { return words.contains(word); });
}

/// A preset's name up to its variant, which follows the number: `a100`, or `rtx-pro-6000`. Empty if
/// the words hold none.
std::string_view gpu_model_in(const NameWords& words) {
  for (const Preset& preset : gpu_presets()) {
    const std::string_view name = preset.name;
    const std::string_view model = name.substr(0, name.find('-', name.find_first_of("0123456789")));
    std::string joined(model);
    std::erase(joined, '-');
    if (words.contains(joined)) return model;
  }
  return {};
}

}  // namespace

bool is_another_device(std::string_view device, std::string_view gpu) {
  const NameWords theirs = words_of_name(device);
  const NameWords ours = words_of_name(gpu);
  const std::string_view model = gpu_model_in(ours);
  const std::string_view their_model = gpu_model_in(theirs);
  if (model.empty()) return false;
  if (!their_model.empty() && their_model != model) return true;
  if (std::ranges::count(gpu_presets(), gpu, &Preset::name) == 0) return false;
  if (model == "cpu") return has_any_word(theirs, {"nvidia", "tesla", "instinct", "radeon"});
  if (their_model.empty()) return true;

  const bool other_board = ours.contains("pcie") ? has_any_word(theirs, {"sxm4", "sxm5", "hbm3"})
                                                 : theirs.contains("pcie");
  return other_board || (ours.contains("40gb") && theirs.contains("80gb")) ||
         (ours.contains("80gb") && theirs.contains("40gb"));
}

}  // namespace meshwright
