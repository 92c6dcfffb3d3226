#include "planner/interop/reading.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "planner/base/spelling.h"
#include "planner/interop/codecs.h"
#include "planner/interop/equations.h"
#include "planner/interop/facts.h"
#include "planner/interop/lookup.h"
#include "planner/interop/recognize.h"
#include "planner/interop/requests.h"

namespace meshwright::interop {
namespace {

std::vector<std::string> stage_axes() {
  return {"layout.dp", "layout.cfg", "layout.sp", "layout.tp"};
}

/// Whether it can be told if a setting means what `entry` says.
bool is_decided(const Entry& entry, const Setting& setting) {
  // In DeepSpeed's JSON, `auto` leaves a value to the Trainer.
  if (setting.is_known) return setting.name.starts_with("--") || !same_word(setting.value, "auto");
  // What is unknown about a flag that takes no value may be just the word after it.
  return same_word(entry.value, setting.value) != entry.value.is_null();
}

class Reader {
 public:
  Reader(const Dialect& dialect, const Source& source)
      : dialect_(dialect), source_(source), lookup_(source) {}

  Reading run(const Facts& given) && {
    facts() = dialect_.presumed;
    facts()["job.framework"] = name_of(dialect_.framework);
    for (const auto& [program, sets] : dialect_.by_program) {
      if (starts(source_, program)) facts().update(sets);
    }
    for (const Entry& entry : dialect_.entries) read(entry);
    give(given);
    derive_ranks(facts());
    solve();
    take(dialect_.defaults);
    const Facts stated = facts();
    if (facts().contains("cluster.gpus_per_node")) take({{"cluster.nodes", 1}});
    derive_model(reading_);
    derive_batch(reading_);
    derive_requests(reading_);
    // A server's requests need not fill its replicas equally.
    const bool serves = facts().value("workload.kind", Facts()) == "generate";
    std::ranges::copy_if(job_sizes(), std::back_inserter(equations_), [&](const Equation& each) {
      return !serves || each.total != "workload.global_batch";
    });
    solve();
    assume_full_nodes();
    // A guess at the number of micro-batches must not come back as the number of data ranks.
    if (!facts().contains("layout.dp")) reading_.open.insert("layout.num_micro_batches");
    take(dialect_.otherwise);
    reading_.open.erase("layout.num_micro_batches");
    derive_stages(dialect_.spare_layers, reading_);
    derive_recompute(reading_);
    derive_offloaded_layers(reading_);
    derive_tokens(facts());
    derive_implied(dialect_, reading_);
    if (!dialect_.asks_for_deepspeed.empty() && !dialect_.on_deepspeed) {
      derive_trainer_runtime(facts());
    }
    derive_image(reading_);
    for (const Equation& equation : equations_) check(equation);
    if (count_of(facts(), "workload.clip_norm") == 0) facts().erase("workload.clip_norm");
    list_unused();
    // A table's `where` may name a fact that the derivations have since taken away.
    const Facts derived = facts();
    facts().insert(stated.begin(), stated.end());
    sort_unused(dialect_, source_, illegible_, reading_);
    facts() = derived;
    return std::move(reading_);
  }

 private:
  Facts& facts() { return reading_.facts; }

  void state(const std::string& key, const Facts& value, const Setting& setting) {
    facts()[key] = value;
    reading_.lines[key] = setting.line;
    used_.insert(plain_name(setting.name));
  }

  void read(const Entry& entry) {
    const Setting* setting = lookup_.find(entry.names);
    if (setting == nullptr || !lookup_.has_company(entry.with, entry.without)) return;
    if (!facts_match(entry.where, facts())) return;
    if (!entry.guess.empty()) {
      warn(fmt::format("{} is taken to mean that {}", quote(setting->name), entry.guess),
           "if that is not so, correct it with `--set`", setting->line);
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
    if (!is_flag && !selects(entry, setting.value)) return;
    used_.insert(plain_name(setting.name));
    if (is_flag && says_no(setting.value) && !entry.names[0].ends_with(".*")) return;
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
      if (setting.is_known && !setting.value.is_null() && !is_open &&
          !same_word(setting.value, "auto")) {
        illegible_.push_back(&setting);
      } else {
        reading_.open.insert(entry.keys[0]);
      }
    } else if (entry.is_list) {
      for (size_t i = 0; i < entry.keys.size(); ++i) state(entry.keys[i], value[i], setting);
    } else if (entry.keys.size() == 1) {
      if (entry.must_agree) require_agreement(entry.keys[0], value, setting);
      state(entry.keys[0], value, setting);
      // A norm of 0 leaves no key, but says that nothing is clipped.
      if (!entry.keys[0].starts_with("layout.") && entry.keys[0] != "workload.clip_norm") {
        may_lapse_.emplace_back(entry.keys[0], &setting);
      }
    } else {
      equations_.push_back({"job." + entry.names[0], entry.keys});
      state(equations_.back().total, value, setting);
    }
  }

  void require_agreement(const std::string& key, const Facts& value, const Setting& setting) {
    const Facts other = facts().value(key, value);
    if (other == value) return;
    reading_.contradictions.push_back(
        {.rule = "data.batch",
         .message = fmt::format("{} is {}, but the Trainer's own setting is {}",
                                quote(setting.name), text_of(value), text_of(other)),
         .help = "write \"auto\" in DeepSpeed's config, since the Trainer refuses a mismatch",
         .line = setting.line});
  }

  void warn(std::string message, std::string help, int line) {
    reading_.warnings.push_back(import_warning(std::move(message), std::move(help), line));
  }

  void assume_full_nodes() {
    const std::string key = "cluster.gpus_per_node";
    if (!facts().contains("cluster.nodes") || facts().contains(key) ||
        reading_.open.contains(key)) {
      return;
    }
    take({{key, Cluster{}.gpus_per_node}});
    if (const int line = reading_.lines["cluster.nodes"]; line > 0) {
      warn(fmt::format("nothing says how many GPUs a node has, so {} are taken",
                       Cluster{}.gpus_per_node),
           "if yours have another number, write `--set cluster.gpus_per_node=N`", line);
    }
  }

  void give(const Facts& given) {
    if (given.contains("model.from")) {
      for (const auto& [key, line] : reading_.lines) {
        // A checkpoint's config does not say whether its further tokens are trained.
        const bool is_jobs = key == "model.mtp_layers" && count_of(facts(), key) > 0;
        if (key.starts_with("model.") && !is_jobs) facts().erase(key);
      }
    }
    for (const auto& fact : given.items()) {
      if (fact.value().is_null()) {
        erase_below(fact.key(), facts());
        continue;
      }
      facts()[fact.key()] = fact.value();
      reading_.lines[fact.key()] = 0;
    }
    if (given.contains("cluster.nodes") && !given.contains("cluster.gpus") &&
        !given.contains("job.world_size")) {
      facts().erase("job.world_size");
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

  bool is_replaced(std::string_view key) {
    return key.starts_with("model.") && facts().contains("model.from");
  }

  void take(const Facts& defaults) {
    for (const auto& fact : defaults.items()) {
      if (is_replaced(fact.key()) || reading_.open.contains(fact.key())) continue;
      facts().emplace(fact.key(), Facts(fact.value()));
      solve();
    }
  }

  void check(const Equation& equation) {
    const auto fault = contradiction_in(equation, facts());
    if (!fault) return;
    const auto line = reading_.lines.find(equation.total);
    reading_.contradictions.push_back(
        {.rule = equation.total == "job.world_size"      ? "mesh.world_size"
                 : equation.total.starts_with("layout.") ? "mesh.total"
                                                         : "data.batch",
         .message = *fault,
         .help = "correct the file, or give the right value with `--set`",
         .line = line == reading_.lines.end() ? source_.line : line->second});
  }

  /// A setting that only `export` writes is of use if it repeats what the others say.
  void list_unused() {
    for (const auto& [key, setting] : may_lapse_) {
      const bool is_renamed = key.starts_with("workload.video.") && facts().contains("job.makes");
      if (!facts().contains(key) && !is_replaced(key) && !is_renamed)
        used_.erase(plain_name(setting->name));
    }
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
  Lookup lookup_;
  std::vector<const Setting*> illegible_;
  std::set<std::string> used_;
  std::vector<std::pair<const Entry*, const Setting*>> restated_;
  std::vector<std::pair<std::string, const Setting*>> may_lapse_;  ///< With the key that each gave.
  std::vector<Equation> equations_ = axis_totals();
  Reading reading_;
};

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
  derive_sharding(facts);
  settle_cluster(facts);
  std::erase_if(reading.open, [&](const std::string& key) {
    return facts.contains(key) || key.starts_with("job.") || key.starts_with("layout.hsdp");
  });
  drop_redundant(reading);
  return reading;
}

}  // namespace meshwright::interop
