#include "planner/formats/reading.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/formats/codecs.h"
#include "planner/formats/facts.h"
#include "planner/spec/spelling.h"

namespace meshwright::formats {
namespace {

/// `total` is the product of `factors`, so any one of them follows from the others.
struct Equation {
  std::string total;
  std::vector<std::string> factors;
};

/// These must hold before a default is taken, and those below only after.
std::vector<Equation> axis_totals() {
  return {{"layout.dp", {"layout.dp_replicate", "layout.dp_shard"}},
          {"layout.sp", {"layout.ring", "layout.ulysses"}}};
}

std::vector<Equation> job_sizes() {
  return {{"job.world_size", {"cluster.nodes", "cluster.gpus_per_node"}},
          {"job.world_size", {"layout.pp", "layout.dp", "layout.cfg", "layout.sp", "layout.tp"}},
          {"workload.global_batch",
           {"layout.dp", "layout.micro_batch_size", "layout.num_micro_batches"}}};
}

std::vector<std::string> stage_axes() {
  return {"layout.dp", "layout.cfg", "layout.sp", "layout.tp"};
}

bool solve_for_one(const Equation& equation, Facts& facts) {
  std::vector<std::string> known = equation.factors;
  std::erase_if(known, [&](const std::string& key) { return !facts.contains(key); });
  const auto product = product_of(facts, known);
  const auto total = count_of(facts, equation.total);
  const size_t unknowns = equation.factors.size() - known.size();
  if (product && unknowns == 0) return facts.emplace(equation.total, *product).second;
  if (!product || unknowns != 1 || total.value_or(0) == 0 || total.value() % *product != 0) {
    return false;
  }
  for (const std::string& key : equation.factors) facts.emplace(key, total.value() / *product);
  return true;
}

std::string_view last_part(std::string_view key) { return key.substr(key.rfind('.') + 1); }

/// How frameworks say "work it out".
bool is_left_open(const Facts& value) {
  return std::ranges::any_of(names("-1", "auto", "none", "gpu"),
                             [&](std::string_view word) { return same_word(word, value); });
}

/// Whether it can be told if a setting means what `entry` says.
bool is_decided(const Entry& entry, const Setting& setting) {
  if (setting.is_known) return !same_word(setting.value, "auto");
  // What is unknown about a flag that takes no value may be just the word after it.
  return same_word(entry.value, setting.value) != entry.value.is_null();
}

class Reader {
 public:
  Reader(const Dialect& dialect, const Source& source) : dialect_(dialect), source_(source) {
    for (const Setting& setting : source.settings) {
      const std::string name = plain_name(setting.name);
      (setting.kind == Setting::leaf ? leaves_ : settings_)[name] = &setting;
    }
  }

  Reading run(const Facts& given) && {
    for (const Entry& entry : dialect_.entries) read(entry);
    for (const NotModelled& part : dialect_.not_modelled) warn_of(part);
    give(given);
    solve();
    take(dialect_.defaults);
    if (facts().contains("cluster.gpus_per_node")) take({{"cluster.nodes", 1}});
    derive_model(reading_);
    derive_batch(reading_);
    std::ranges::copy(job_sizes(), std::back_inserter(equations_));
    solve();
    if (facts().contains("cluster.nodes"))
      take({{"cluster.gpus_per_node", Cluster{}.gpus_per_node}});
    // A guess at the number of micro-batches must not come back as the number of data ranks.
    if (!facts().contains("layout.dp")) reading_.open.insert("layout.num_micro_batches");
    take(dialect_.otherwise);
    reading_.open.erase("layout.num_micro_batches");
    derive_stages(dialect_.spare_layers, reading_);
    for (const Equation& equation : equations_) check(equation);
    list_unused();
    return std::move(reading_);
  }

 private:
  Facts& facts() { return reading_.facts; }

  [[nodiscard]] const Setting* find(std::span<const std::string> spellings) const {
    for (const std::string& spelling : spellings) {
      const std::string name = plain_name(spelling);
      if (const auto found = settings_.find(name); found != settings_.end()) return found->second;
      const auto leaf = leaves_.find(last_part(name));
      if (leaf != leaves_.end() && !spelling.starts_with('-')) return leaf->second;
    }
    return nullptr;
  }

  [[nodiscard]] bool is_on(const std::string& name) const {
    const Setting* setting = find({&name, 1});
    return setting != nullptr && setting->value != false && !is_left_open(setting->value);
  }

  void state(const std::string& key, const Facts& value, const Setting& setting) {
    facts()[key] = value;
    reading_.lines[key] = setting.line;
    used_.insert(plain_name(setting.name));
  }

  void read(const Entry& entry) {
    const Setting* setting = find(entry.names);
    if (setting == nullptr || (!entry.with.empty() && !is_on(entry.with)) ||
        (!entry.without.empty() && is_on(entry.without))) {
      return;
    }
    if (!entry.is_read) {
      restated_.emplace_back(&entry, setting);
    } else if (!entry.keys.empty()) {
      read_value(entry, *setting);
    } else if (is_decided(entry, *setting)) {
      read_switch(entry, *setting);
    } else {
      for (const auto& fact : entry.sets.items()) reading_.open.insert(fact.key());
    }
  }

  void read_switch(const Entry& entry, const Setting& setting) {
    const bool is_flag = entry.value.is_null();
    const Facts value = setting.value.is_null() ? Facts(true) : setting.value;
    if (!is_flag &&
        !same_word(entry.value, value.is_array() && !value.empty() ? value[0] : value)) {
      return;
    }
    used_.insert(plain_name(setting.name));
    if (is_flag && value == false) return;
    for (const auto& fact : entry.sets.items()) state(fact.key(), fact.value(), setting);
  }

  void read_value(const Entry& entry, const Setting& setting) {
    Facts value = setting.value;
    if (value.is_null() && !entry.words.is_null()) value = true;
    const bool takes_list =
        entry.is_list || entry.codec != Codec::plain || entry.keys[0] == "layout.stage_layers";
    if (value.is_array() && !value.empty() && !takes_list) value = Facts(value[0]);
    if (!entry.is_written && !value.is_null() && value == entry.omit) return;
    const bool is_open = is_left_open(value) && entry.words.is_null();
    // A word may be the name of a class, which in Python is no literal.
    const bool is_legible =
        setting.is_known || (setting.kind == Setting::leaf && !entry.words.is_null());
    value = is_legible && !is_open ? decode(entry, value, facts()) : Facts();
    if (value.is_null() || (entry.is_list && value.size() != entry.keys.size())) {
      if (is_open) used_.insert(plain_name(setting.name));
      if (entry.keys.size() == 1) reading_.open.insert(entry.keys[0]);
    } else if (entry.is_list) {
      for (size_t i = 0; i < entry.keys.size(); ++i) state(entry.keys[i], value[i], setting);
    } else if (entry.keys.size() == 1) {
      state(entry.keys[0], value, setting);
    } else {
      equations_.push_back({"job." + entry.names[0], entry.keys});
      state(equations_.back().total, value, setting);
    }
  }

  void warn_of(const NotModelled& part) {
    const Setting* setting = find(part.names);
    if (setting == nullptr || !setting->is_known ||
        (!part.unless.is_null() && same_word(part.unless, setting->value))) {
      return;
    }
    reading_.warnings.push_back(import_warning(
        fmt::format("the plan does not follow {}: it {}", quote(setting->name), part.instead),
        "give what it changes with `--set`, if a plan has a key for that", setting->line));
  }

  void give(const Facts& given) {
    if (given.contains("model.from")) {
      for (const auto& [key, line] : reading_.lines) {
        if (key.starts_with("model.")) facts().erase(key);
      }
    }
    for (const auto& fact : given.items()) {
      facts()[fact.key()] = fact.value();
      reading_.lines[fact.key()] = 0;
    }
    if (given.contains("cluster.gpus")) facts()["job.world_size"] = given["cluster.gpus"];
  }

  void solve() {
    const auto advances = [&](const Equation& equation) {
      return solve_for_one(equation, facts());
    };
    while (std::ranges::any_of(equations_, advances)) {
    }
  }

  void take(const Facts& defaults) {
    for (const auto& fact : defaults.items()) {
      const bool is_replaced = fact.key().starts_with("model.") && facts().contains("model.from");
      if (is_replaced || reading_.open.contains(fact.key())) continue;
      facts().emplace(fact.key(), Facts(fact.value()));
      solve();
    }
  }

  void check(const Equation& equation) {
    std::vector<std::string> known;
    std::vector<std::string> phrases;
    for (const std::string& key : equation.factors) {
      if (!facts().contains(key)) continue;
      known.push_back(key);
      phrases.push_back(fmt::format("{} {}", last_part(key), text_of(facts()[key])));
    }
    const auto total = count_of(facts(), equation.total);
    const auto product = product_of(facts(), known);
    const bool is_closed = known.size() == equation.factors.size();
    if (!total || !product || (is_closed ? *total == *product : *total % *product == 0)) return;
    const auto line = reading_.lines.find(equation.total);
    reading_.warnings.push_back(import_warning(
        fmt::format("`{}` is {}, which {} {}", last_part(equation.total), *total,
                    is_closed ? "is not" : "is no multiple of", fmt::join(phrases, " × ")),
        "correct the file, or give the right value with `--set`",
        line == reading_.lines.end() ? source_.line : line->second));
  }

  /// A setting that only `export` writes is of use if it repeats what the others say.
  void list_unused() {
    for (const auto& [entry, setting] : restated_) {
      const auto product = entry->keys.empty() ? std::nullopt : product_of(facts(), entry->keys);
      if (same_word(product ? Facts(*product) : entry->value, setting->value)) {
        used_.insert(plain_name(setting->name));
      }
    }
    used_.insert({"$@", "serve"});
    for (const Setting& setting : source_.settings) {
      if (used_.insert(plain_name(setting.name)).second) reading_.unused.push_back(setting);
    }
  }

  const Dialect& dialect_;
  const Source& source_;
  std::map<std::string, const Setting*, std::less<>> settings_;  ///< The last of each name.
  std::map<std::string, const Setting*, std::less<>> leaves_;
  std::set<std::string> used_;
  std::vector<std::pair<const Entry*, const Setting*>> restated_;
  std::vector<Equation> equations_ = axis_totals();
  Reading reading_;
};

/// Sharding by the frameworks' defaults, and none where there is nothing to shard over.
void settle_sharding(Facts& facts) {
  // FSDP2 keeps the weights that it has gathered when it runs under a pipeline.
  if (facts.contains("job.fsdp2")) {
    facts.emplace("layout.zero", count_of(facts, "layout.pp") > 1 ? 2 : 3);
  }
  if (count_of(facts, "layout.hsdp.shard") == 1) {
    facts.erase("layout.hsdp.shard");
    facts.erase("layout.hsdp.replicate");
  }
  const std::vector<std::string> sharers{"layout.dp_shard", "layout.sp", "layout.ep"};
  if (product_of(facts, sharers) == 1) facts["layout.zero"] = 0;
}

void settle_cluster(Facts& facts) {
  const auto grid = product_of(facts, std::vector<std::string>{"layout.hsdp.shard"});
  auto world = count_of(facts, "job.world_size");
  if (grid && world == 1) world = *grid * count_of(facts, "layout.hsdp.replicate").value_or(1);
  if (world && product_of(facts, job_sizes()[0].factors) != world) {
    facts.erase("cluster.nodes");
    facts["cluster.gpus"] = *world;
  }
}

/// Leaves what a person would write.
void drop_redundant(Reading& reading) {
  Facts& facts = reading.facts;
  if (product_of(facts, job_sizes()[2].factors) ==
      count_of(facts, "workload.global_batch").value_or(0)) {
    facts.erase("layout.num_micro_batches");
  }
  for (const auto& [total, factors] : axis_totals()) {
    if (product_of(facts, factors) && product_of(facts, factors) == count_of(facts, total)) {
      facts.erase(total);
    }
  }
  if (count_of(facts, "layout.tp") == 1) facts.erase("layout.tp_sequence_parallel");
  const Facts all = facts;
  for (const auto& fact : all.items()) {
    const std::string& key = fact.key();
    const bool is_idle = key.starts_with("layout.") && key != "layout.zero" && fact.value() == 1 &&
                         !key.starts_with("layout.hsdp") && !reading.lines.contains(key);
    if (is_idle || key.starts_with("job.")) facts.erase(key);
  }
}

}  // namespace

Reading read_settings(const Dialect& dialect, const Source& source, const Facts& given) {
  Reading reading = Reader(dialect, source).run(given);
  Facts& facts = reading.facts;
  if (!facts.contains("layout.dp") && !reading.open.contains("layout.dp_shard")) {
    reading.open.insert("layout.dp");
  }
  if (count_of(facts, "layout.cfg") > 1) facts["workload.guidance"] = true;
  if (const auto ep = product_of(facts, stage_axes());
      ep && facts.contains("job.experts_span_stage")) {
    facts["layout.ep"] = *ep;
  }
  if (count_of(facts, "workload.clip_norm") == 0) facts.erase("workload.clip_norm");
  settle_sharding(facts);
  settle_cluster(facts);
  std::erase_if(reading.open, [&](const std::string& key) {
    return facts.contains(key) || key.starts_with("job.") || key.starts_with("layout.hsdp");
  });
  drop_redundant(reading);
  return reading;
}

}  // namespace meshwright::formats
