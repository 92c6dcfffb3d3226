#include "planner/interop/checkpoint_name.h"

#include <algorithm>
#include <sstream>
#include <string>

#include "planner/base/presets.h"
#include "planner/base/spelling.h"
#include "planner/interop/facts.h"
#include "planner/interop/settings.h"

namespace meshwright::interop {
namespace {

const Facts& naming_table() {
  static const Facts table = [] {
    const auto files = dialect_presets();
    const Preset& file = *std::ranges::find(files, "checkpoints", &Preset::name);
    return value_of(YAML::Load(std::string(file.text)));
  }();
  return table;
}

struct CheckpointName {
  std::string whole;    ///< In lower case, with `-` between its words.
  std::string essence;  ///< The words that tell one model from another.
  Facts format;
};

CheckpointName read_checkpoint_name(std::string_view text) {
  const Facts& table = naming_table();
  CheckpointName name{.whole = lower_case(text)};
  std::ranges::replace(name.whole, '_', '-');
  std::istringstream words(name.whole);
  for (std::string word; std::getline(words, word, '-');) {
    const auto is_word = [&](const Facts& each) { return each == word || each == typed(word); };
    if (table["formats"].contains(word)) {
      name.format = table["formats"][word];
    } else if (std::ranges::none_of(table["idle"], is_word)) {
      name.essence += word;
      name.essence = table["same_as"].value(name.essence, name.essence);
    }
  }
  return name;
}

}  // namespace

Facts preset_named(std::string_view checkpoint) {
  const std::string_view path = checkpoint.substr(0, checkpoint.find_last_not_of('/') + 1);
  const CheckpointName name = read_checkpoint_name(path.substr(path.rfind('/') + 1));
  if (const Facts& variants = naming_table()["variants"]; variants.contains(name.whole)) {
    return flattened({{"model", variants[name.whole]}});
  }
  for (const Preset& preset : model_presets()) {
    if (read_checkpoint_name(preset.name).essence != name.essence) continue;
    Facts keys{{"model.from", preset.name}};
    if (!name.format.is_null()) keys["model.quantization"] = name.format;
    return keys;
  }
  return Facts::object();
}

}  // namespace meshwright::interop
