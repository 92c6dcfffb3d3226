// The changes start as all that could be needed: each layout setting of the file with its new
// value, and each that a full export would write. Those that make no difference are then dropped
// one by one. So a file keeps its own way of saying a thing, and gains only what it lacks.
#include "planner/interop/changes.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/interop/codecs.h"
#include "planner/interop/lookup.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

bool is_layout_key(const std::string& key) {
  constexpr auto kDerived =
      names("job.local_batch", "job.pipeline_batch_size", "job.layers_per_stage",
            "job.first_stage_less", "job.last_stage_less", "job.first_stage_layers",
            "job.last_stage_layers", "job.recomputed_layers", "job.experts_span_stage",
            "job.parallel_vae", "job.offloaded_layers", "job.fsdp", "job.hybrid_shard");
  return key.starts_with("layout.") || std::ranges::count(kDerived, key) > 0;
}

bool sets_any(const Entry& entry, bool (*is_wanted)(const std::string& key)) {
  for (const auto& each : entry.sets.items()) {
    if (is_wanted(each.key())) return true;
  }
  return std::ranges::any_of(entry.keys, is_wanted);
}

bool sets_layout(const Entry& entry) { return sets_any(entry, is_layout_key); }

/// Unless it is written, this may follow the layout: the batch does the number of data ranks, and
/// DeepSpeed's overlap the ZeRO stage.
bool holds_job(const Entry& entry) {
  return sets_any(entry, [](const std::string& key) {
    return key == "workload.global_batch" || key == "job.processes" || key.starts_with("runtime.");
  });
}

/// It gives no key, but goes with a layout: a variable that `tp` needs, say.
bool accompanies(const Entry& entry) {
  return entry.keys.empty() && entry.sets.empty() && entry.text.empty() && !entry.names.empty();
}

bool restates_size(const Entry& entry) {
  return !entry.is_read && entry.keys.size() == 1 && entry.keys[0] == "job.world_size";
}

const Written* written_for(const Setting& setting, std::span<const Written> settings) {
  const auto found = std::ranges::find_if(settings, [&](const Written& each) {
    return std::ranges::count(each.entry->names, plain_name(setting.name), plain_name) > 0;
  });
  return found == settings.end() ? nullptr : &*found;
}

bool is_among(const Written& one, std::span<const Written> settings) {
  return std::ranges::any_of(settings, [&](const Written& each) {
    return each.entry->names == one.entry->names && each.value == one.value;
  });
}

struct Proposal {
  Change change;
  bool is_optional;       ///< It is dropped if it makes no difference.
  bool is_alias = false;  ///< An export would say the same with another setting.
};

struct Inputs {
  const Match& match;
  const Lookup& lookup;
  const Facts& facts;
  std::span<const Written> before;
  std::span<const Written> after;
};

/// Nothing if the entry does not say what the setting should be.
std::optional<Proposal> propose_for(const Entry& entry, const Setting& setting, const Inputs& in) {
  // A config may hold keys that do not apply, but argparse's programs assert on such flags.
  const bool is_flag = setting.name.starts_with('-') || setting.name.find(':') != setting.name.npos;
  const auto set = [&](const Json& value, bool is_written) {
    return Proposal{{Change::set, setting.name, value, is_written},
                    setting.is_known && (is_left_open(setting.value) || !is_flag),
                    !is_written};
  };
  const Proposal removal{{Change::remove, setting.name}, !is_flag};
  // Of two vocabularies for one setting, such as those of FSDP 1 and 2, the file keeps its own.
  const Written* written = written_for(setting, in.after);
  if (written != nullptr &&
      (written->entry == &entry || entry.words.is_null() || written->entry->words.is_null())) {
    return set(written->value, true);
  }
  if (!entry.keys.empty()) {
    const Json value = value_for(entry, in.facts);
    return value.is_null() || (entry.is_list && is_flag) ? removal : set(value, false);
  }
  const bool is_chosen = entry.value.is_null()             ? setting.value != false
                         : entry.codec == Codec::each_word ? selects(entry, setting.value)
                                                           : same_value(entry.value, setting.value);
  if (!is_chosen || claims_hold(entry.sets, in.facts)) return std::nullopt;
  return setting.value == true ? set(false, false) : removal;
}

/// Whether the setting's value is in the entry's vocabulary, where the entry goes only one way.
bool speaks_for(const Entry& entry, const Setting& setting) {
  return (entry.is_written && entry.is_read) || entry.words.is_null() || setting.value.is_null() ||
         !decode(entry, setting.value, Facts::object()).is_null();
}

void propose_for_present(const Inputs& in, std::vector<Proposal>& proposals) {
  std::set<std::string> seen;
  for (const Entry& entry : in.match.dialect->entries) {
    const Setting* setting = in.lookup.find(entry.names);
    if (setting == nullptr) continue;
    if (entry.names[0].ends_with(".*")) {
      if (sets_layout(entry) && !claims_hold(entry.sets, in.facts)) {
        proposals.push_back(
            {{.kind = Change::remove, .name = entry.names[0], .file = setting->file}, true});
      }
      continue;
    }
    if (seen.contains(setting->name) || !speaks_for(entry, *setting)) continue;
    std::optional<Proposal> proposal;
    const Written* now = written_for(*setting, in.after);
    const bool applies = in.lookup.has_company(entry.with, entry.without) ||
                         (now != nullptr && now->entry == &entry);
    if (sets_layout(entry) && applies && (entry.is_read || now != nullptr)) {
      proposal = propose_for(entry, *setting, in);
    } else if ((accompanies(entry) || restates_size(entry)) &&
               written_for(*setting, in.before) != nullptr) {
      if (now == nullptr) {
        proposal = {{Change::remove, setting->name}, !setting->name.starts_with('-')};
      } else if (!is_among(*now, in.before)) {
        proposal = {{Change::set, setting->name, now->value, true}, is_left_open(setting->value)};
      }
    }
    if (!proposal) continue;
    seen.insert(setting->name);
    proposal->change.file = setting->file;
    if (!is_applied(proposal->change, in.match.source)) proposals.push_back(*proposal);
  }
}

/// Empty if the entry has no spelling for this kind of file.
std::string spelling_for(const Entry& entry, Language language) {
  if (language == Language::shell) return entry.names[0];
  const auto key = std::ranges::find_if(entry.names, [](const std::string& name) {
    return !name.starts_with('-') && !names_variable(name) && name.find(':') == name.npos;
  });
  return key == entry.names.end() ? "" : *key;
}

/// Whether the setting is gone from the source only because the file that it names was read.
bool names_read_file(const Entry& entry, const Inputs& in) {
  const auto section = in.match.dialect->section_files.find(entry.names[0]);
  return section != in.match.dialect->section_files.end() &&
         in.lookup.is_on(section->second + ".*");
}

void propose_for_sections(const Inputs& in, std::vector<Proposal>& proposals) {
  for (const Entry& entry : in.match.dialect->entries) {
    if (!entry.joins_section || in.lookup.find(entry.names) != nullptr) continue;
    const std::string& name = entry.names[0];
    const Setting* beside = in.lookup.find(name.substr(0, name.find('.')) + ".*");
    const Json value = value_for(entry, in.facts);
    if (beside == nullptr || value.is_null() ||
        (in.match.language == Language::shell && beside->file.empty())) {
      continue;
    }
    proposals.push_back({{Change::add, name, value, false, beside->file}, true});
  }
}

void propose_for_absent(const Inputs& in, std::vector<Proposal>& proposals) {
  for (const Written& written : in.after) {
    const Entry& entry = *written.entry;
    if (entry.names.empty() || !entry.text.empty() || in.lookup.find(entry.names) != nullptr)
      continue;
    const std::string name = spelling_for(entry, in.match.language);
    const bool is_conditional = !entry.when.empty() || !entry.with.empty();
    if (name.empty() || names_read_file(entry, in)) continue;
    if (sets_layout(entry) || holds_job(entry)) {
      proposals.push_back({{Change::add, name, written.value}, true});
    } else if (accompanies(entry) && is_conditional &&
               !(entry.without.ends_with(".*") && in.lookup.is_on(entry.without))) {
      const auto is_added = [&](const Proposal& each) {
        return each.change.name == entry.with.substr(0, entry.with.find('='));
      };
      const bool has_reason = entry.with.empty() || in.lookup.is_on(entry.with) ||
                              std::ranges::any_of(proposals, is_added);
      if (has_reason)
        proposals.push_back({{Change::add, name, written.value}, is_among(written, in.before)});
    }
  }
}

std::vector<Change> changes_of(std::span<const Proposal> proposals) {
  std::vector<Change> changes;
  for (const Proposal& each : proposals) changes.push_back(each.change);
  return changes;
}

/// `0,1` for `0,1,2,3` and two GPUs. A list that is too short starts again from 0.
std::string device_list(const std::string& old, int64_t count) {
  size_t end = 0;
  for (int64_t i = 0; i < count && end != old.npos; ++i) end = old.find(',', end + 1);
  if (end != old.npos) return old.substr(0, end);
  std::vector<int64_t> devices(count);
  std::iota(devices.begin(), devices.end(), 0);
  return fmt::format("{}{}", old.substr(0, old.find(':') + 1), fmt::join(devices, ","));
}

}  // namespace

bool same_value(const Json& one, const Json& other) {
  const auto words = [](const Json& value) {
    const Json plain = value.is_null() ? Json(true) : value;
    return plain.is_array() ? plain : Json::array({plain});
  };
  return std::ranges::equal(words(one), words(other), same_word);
}

bool is_applied(const Change& change, const Source& source) {
  const Setting* setting = Lookup(source).find(change.name);
  if (change.kind == Change::remove) return setting == nullptr;
  return setting != nullptr && setting->is_known && same_value(setting->value, change.value);
}

Source with_changes(Source source, std::span<const Change> changes) {
  for (const Change& change : changes) {
    int line = source.line;
    std::erase_if(source.settings, [&](const Setting& each) {
      const bool is_same = fits_pattern(plain_name(change.name), plain_name(each.name));
      if (is_same) line = each.line;
      return is_same;
    });
    if (change.kind != Change::remove) source.settings.push_back({change.name, change.value, line});
  }
  return source;
}

std::vector<Change> size_changes(const Match& match, const Nodes& nodes) {
  const Facts sizes{{"cluster.nodes", nodes.count},
                    {"cluster.gpus_per_node", nodes.gpus_each},
                    {"job.processes", nodes.gpus_each},
                    {"job.world_size", nodes.count * nodes.gpus_each}};
  const Lookup lookup(match.source);
  std::vector<Change> changes;
  bool is_stated = false;
  for (const Entry& entry : match.dialect->entries) {
    const Setting* setting = lookup.find(entry.names);
    if (setting == nullptr || !entry.is_read || entry.keys.size() != 1 ||
        !sizes.contains(entry.keys[0]) || !lookup.has_company(entry.with, entry.without) ||
        !setting->is_known || is_left_open(setting->value)) {
      continue;
    }
    const Facts& size = sizes[entry.keys[0]];
    const Facts stated = setting->value.is_array() ? setting->value[0] : setting->value;
    if (stated != size) changes.push_back({Change::set, setting->name, size, false, setting->file});
    is_stated = is_stated || entry.keys[0] != "cluster.nodes";
  }
  const bool may_have_spare = is_stated && changes.empty();
  for (const Entry& entry : match.dialect->entries) {
    const Setting* setting = entry.codec == Codec::devices ? lookup.find(entry.names) : nullptr;
    if (setting == nullptr || !setting->is_known || setting->value == entry.omit) continue;
    const Facts count = decode(entry, setting->value, sizes);
    if (count == nodes.gpus_each || (may_have_spare && count > nodes.gpus_each)) continue;
    const std::string devices = device_list(text_of(setting->value), nodes.gpus_each);
    changes.push_back({Change::set, setting->name, typed(devices), false, setting->file});
  }
  return changes;
}

std::vector<Change> choose_changes(const Match& match, const Dialect& writer,
                                   const Retargeted& exported, std::span<const Written> before,
                                   const Judge& judge) {
  const auto faults_of = [&](std::span<const Proposal> proposals) {
    std::set<std::string> faults;
    for (const Diagnostic& each : judge(with_changes(match.source, changes_of(proposals)))) {
      faults.insert(each.message);
    }
    return faults;
  };
  const auto is_fault = [](const Diagnostic& each) {
    return each.severity == Severity::error || each.rule == "mesh.export_differs";
  };
  if (std::ranges::none_of(judge(match.source), is_fault)) return {};

  const Lookup lookup(match.source);
  const std::vector<Written> after = write_settings(writer, exported.plan, exported.layout);
  const Facts facts = facts_for(writer, exported.plan, exported.layout);
  const Inputs inputs{match, lookup, facts, before, after};
  std::vector<Proposal> proposals;
  propose_for_present(inputs, proposals);
  propose_for_sections(inputs, proposals);
  propose_for_absent(inputs, proposals);

  auto least = faults_of(proposals);
  const auto keep_if_no_worse = [&](std::vector<Proposal> other) {
    auto faults = faults_of(other);
    if (!std::ranges::includes(least, faults)) return;
    least = std::move(faults);
    proposals = std::move(other);
  };
  const auto drop_idle = [&](Change::Kind kind) {
    for (size_t i = proposals.size(); i-- > 0;) {
      if (proposals[i].change.kind != kind || !proposals[i].is_optional) continue;
      std::vector<Proposal> fewer = proposals;
      fewer.erase(fewer.begin() + static_cast<int64_t>(i));
      keep_if_no_worse(std::move(fewer));
    }
  };
  drop_idle(Change::add);
  // A framework may refuse two settings that say one thing, so the file's own gives way.
  for (size_t i = 0; i < proposals.size(); ++i) {
    if (!proposals[i].is_alias) continue;
    std::vector<Proposal> other = proposals;
    const Change& change = proposals[i].change;
    other[i] = {{.kind = Change::remove, .name = change.name, .file = change.file}, false};
    if (faults_of(other).size() < least.size()) keep_if_no_worse(std::move(other));
  }
  drop_idle(Change::add);
  drop_idle(Change::set);
  drop_idle(Change::remove);

  // What went with a setting that is not added after all.
  const Source result = with_changes(match.source, changes_of(proposals));
  std::erase_if(proposals, [&, names = Lookup(result)](const Proposal& each) {
    const Written* written = written_for({each.change.name}, after);
    return each.change.kind == Change::add && written != nullptr && accompanies(*written->entry) &&
           !names.has_company(written->entry->with, "");
  });
  std::vector<Change> changes = changes_of(proposals);
  // Each new flag goes right after the same one, so the last is added first.
  if (match.language == Language::shell) {
    const auto added = std::ranges::stable_partition(
        changes, [](const Change& each) { return each.kind != Change::add; });
    std::ranges::reverse(added);
  }
  std::ranges::stable_sort(changes, {}, &Change::kind);
  return changes;
}

}  // namespace meshwright::interop
