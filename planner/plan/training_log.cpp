#include "planner/plan/training_log.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <iterator>
#include <map>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/console.h"
#include "planner/base/quantity.h"

namespace meshwright {
namespace {
namespace training_log {

/// They compile kernels and open connections.
constexpr size_t kWarmUpLines = 2;

/// What a framework prints before a value, and the plan's key for that. A key without a dot only
/// serves to work out another.
struct Label {
  std::string_view text;
  std::string_view key;
};

/// megatron/training/arguments.py prints `  name ....... value` for each.
constexpr auto kMegatronArguments = std::to_array<Label>({
    {" tensor_model_parallel_size .", "layout.tp"},
    {" pipeline_model_parallel_size .", "layout.pp"},
    {" context_parallel_size .", "layout.ring"},
    {" expert_model_parallel_size .", "layout.ep"},
    {" expert_tensor_parallel_size .", "layout.etp"},
    {" data_parallel_size .", "layout.dp"},
    {" virtual_pipeline_model_parallel_size .", "layout.virtual_stages"},
    {" micro_batch_size .", "layout.micro_batch_size"},
    {" sequence_parallel .", "layout.tp_sequence_parallel"},
    {" recompute_granularity .", "layout.recompute"},
    {" recompute_method .", "method"},
    {" recompute_num_layers .", "recomputed"},
    {" use_distributed_optimizer .", "layout.zero"},
    {" use_megatron_fsdp .", "megatron_fsdp"},
    {" use_torch_fsdp2 .", "fsdp2"},
    {" data_parallel_sharding_strategy .", "strategy"},
    {" fp8 .", "fp8"},
    {" fp4 .", "fp4"},
    {" num_layers .", "model.layers"},
    {" num_experts .", "model.experts"},
    {" global_batch_size .", "workload.global_batch"},
    {" seq_length .", "workload.seq_len"},
    {" hidden_size .", "model.hidden"},
});

constexpr auto kMegatronModules = std::to_array<Label>({
    {"'core_attn'", "core_attention"},
    {"'mlp'", "mlp"},
    {"'layernorm'", "norms"},
    {"'moe'", "moe"},
    {"'moe_act'", "moe_activation"},
    {"'mla_up_proj'", "mla_up"},
});

/// On torchtitan's line `Building device mesh with parallelism`.
constexpr auto kTitanDegrees = std::to_array<Label>({
    {" pp=", "layout.pp"},
    {" dp_replicate=", "layout.dp_replicate"},
    {" dp_shard=", "layout.dp_shard"},
    {" cp=", "layout.ring"},
    {" tp=", "layout.tp"},
    {" ep=", "layout.ep"},
});

/// On its line `Trainer is initialized with`, up to 0.3.
constexpr auto kTitanSizes = std::to_array<Label>({
    {"local batch size ", "local_batch"},
    {"global batch size ", "workload.global_batch"},
    {"sequence length ", "workload.seq_len"},
});

/// The Trainer prints these at the log level `info`.
constexpr auto kTrainerSizes = std::to_array<Label>({
    {"Instantaneous batch size per device =", "layout.micro_batch_size"},
    {"distributed & accumulation) =", "workload.global_batch"},
    {"Gradient Accumulation steps =", "accumulation"},
    {"Total optimization steps =", "steps"},
});

/// The word or number that follows `label`, with no separators of thousands.
std::optional<std::string> word_after(std::string_view line, std::string_view label) {
  const size_t at = line.find(label);
  if (at == line.npos) return std::nullopt;
  const size_t first = line.find_first_not_of(" .:='\"", at + label.size());
  if (first == line.npos) return std::nullopt;
  std::string word(line.substr(first, line.find_first_of(" }'\"", first) - first));
  std::erase(word, ',');
  return word;
}

std::optional<double> positive(const std::optional<std::string>& word) {
  const auto number = word ? parse_number(*word) : std::nullopt;
  return number > 0 ? number : std::nullopt;
}

std::optional<double> steady_median(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  const auto warm_up = static_cast<ptrdiff_t>(std::min(kWarmUpLines, values.size() - 1));
  values.erase(values.begin(), values.begin() + warm_up);
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

/// Python's spelling of a value, as a plan has it.
std::string as_yaml(std::string_view key, const std::string& word) {
  if (key == "layout.zero") return word == "True" ? "1" : "0";
  if (word != "None" || !key.starts_with("layout.")) return word;
  return key == "layout.recompute" ? "none" : key == "layout.etp" ? "null" : "1";
}

/// `Map:` or `(num_proc=8):`, but not a launcher's `[rank0]:` or `0:`, nor ms-swift's `Train:`.
bool is_title(std::string_view word) {
  return word.size() > 1 && word.ends_with(':') && word != "Train:" &&
         (word.ends_with("):") ||
          std::isalpha(static_cast<unsigned char>(word[word.size() - 2])) != 0);
}

class Reader {
 public:
  void read(int64_t number, Words words) {
    const std::string line = fmt::format(" {}", fmt::join(words, " "));
    number_ = number;
    read_labels(line, kMegatronArguments);
    read_labels(line, kTrainerSizes);
    if (line.find("device mesh with parallelism") != line.npos) read_labels(line, kTitanDegrees);
    if (line.find("-D device mesh with [") != line.npos) read_older_titan_mesh(line);
    if (line.find(" recompute_modules .") != line.npos) read_recomputed_modules(line);
    if (line.find("Trainer is initialized with") != line.npos) read_labels(line, kTitanSizes);
    if (const auto time = positive(word_after(line, "elapsed time per iteration (ms):"))) {
      seconds_.push_back(*time / 1e3);
    } else if (const auto mebibytes = positive(word_after(line, " max allocated:"))) {
      log_.memory = std::max(log_.memory.value_or(0), *mebibytes * 0x1p20);
    } else if (const auto rate = positive(word_after(line, "train_steps_per_second"))) {
      mean_step_ = 1 / *rate;
    }
    read_titan_step(line);
    read_progress_bars(words);
  }

  TrainingLog take() {
    log_.step_time = steady_median(seconds_);
    if (!log_.step_time) log_.tokens_per_gpu = steady_median(rates_);
    if (!log_.step_time && !log_.tokens_per_gpu) log_.step_time = steady_median(training_bar());
    if (!log_.step_time && !log_.tokens_per_gpu) log_.step_time = mean_step_;
    if (!log_.step_time && !log_.tokens_per_gpu) {
      throw BadText(
          0, "no line of it times a training step",
          "name what Megatron, torchtitan or the Trainer printed, or what `run -o` wrote");
    }
    work_out_batch();
    work_out_megatron_keys();
    std::erase_if(log_.keys,
                  [](const auto& each) { return each.first.find('.') == each.first.npos; });
    return std::move(log_);
  }

 private:
  [[nodiscard]] std::string said(const std::string& key) const {
    return log_.keys.contains(key) ? log_.keys.at(key) : "";
  }

  void work_out_batch() {
    const auto batch = positive(said("workload.global_batch"));
    const auto each = positive(said("layout.micro_batch_size"));
    if (const auto passes = positive(said("accumulation")); passes && batch && each) {
      log_.keys["layout.dp"] = fmt::format("{}", *batch / *each / *passes);
    }
    // A pipeline cuts torchtitan's local batch further.
    if (said("layout.pp") == "1" && positive(said("local_batch"))) {
      log_.keys["layout.micro_batch_size"] = said("local_batch");
    }
  }

  void work_out_megatron_keys() {
    if (said("fsdp2") == "True") log_.keys["layout.zero"] = "3";
    if (said("megatron_fsdp") == "True") {
      const std::string strategy = said("strategy");
      log_.keys["layout.zero"] = strategy == "optim_grads_params" ? "3"
                                 : strategy == "optim_grads"      ? "2"
                                 : strategy == "optim"            ? "1"
                                                                  : "0";
    }
    if (!said("fp8").empty()) {
      const bool is_narrow =
          said("fp8") != "None" || (!said("fp4").empty() && said("fp4") != "None");
      log_.keys["job.is_narrow"] = is_narrow ? "1" : "0";
    }
    const std::string mode = said("layout.recompute");
    if (mode.empty()) return;
    if (mode == "selective" && !modules_.empty()) {
      log_.keys["layout.recompute"] = fmt::format("[{}]", fmt::join(modules_, ", "));
    }
    log_.keys["layout.recompute_layers"] = "1";
    const auto layers = positive(said("model.layers"));
    const auto recomputed = positive(said("recomputed"));
    if (mode != "full" || said("method") != "block" || !layers || !recomputed) return;
    const double chunk = std::ceil(*layers / positive(said("layout.pp")).value_or(1) /
                                   positive(said("layout.virtual_stages")).value_or(1));
    log_.keys["layout.recompute_layers"] =
        fmt::format("{}/{}", std::min(*recomputed, chunk), chunk);
  }

  void read_recomputed_modules(std::string_view line) {
    modules_.clear();
    for (const auto [theirs, ours] : kMegatronModules) {
      if (line.find(theirs) != line.npos) modules_.push_back(ours);
    }
  }

  /// `Building 2-D device mesh with ['dp_shard', 'tp'], [2, 4]`, which leaves out degrees of 1.
  void read_older_titan_mesh(std::string line) {
    line.erase(0, line.find("mesh with [") + std::string_view("mesh with").size());
    std::ranges::replace_if(
        line, [](char c) { return c == '[' || c == ']' || c == ',' || c == '\''; }, ' ');
    std::istringstream stream(line);
    const std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
    std::map<std::string, double> degrees;
    for (size_t i = 0; i < words.size() / 2; ++i) {
      degrees[words[i]] = positive(words[words.size() / 2 + i]).value_or(1);
    }
    const auto of = [&](const char* axis) { return degrees.contains(axis) ? degrees.at(axis) : 1; };
    // With experts, `dp_shard` is cut in two, and the line does not settle `ep`.
    const double inner = of("dp_shard_in_ep");
    const bool has_experts = degrees.contains("dp_shard_mod_ep");
    read_labels(
        fmt::format(" pp={} dp_replicate={} dp_shard={} cp={} tp={}{}", of("pp"),
                    of("dp_replicate"), of("dp") * of("dp_shard") * of("dp_shard_mod_ep") * inner,
                    of("cp"), of("tp"), has_experts ? "" : " ep=1"),
        kTitanDegrees);
  }

  /// Bars of evaluation have no title either. They count to another total, and take less time.
  [[nodiscard]] std::vector<double> training_bar() const {
    if (const auto steps = positive(said("steps"))) {
      return bars_.contains(*steps) ? bars_.at(*steps) : std::vector<double>{};
    }
    const auto slowest = std::ranges::max_element(
        bars_, {}, [](const auto& bar) { return steady_median(bar.second); });
    return slowest == bars_.end() ? std::vector<double>{} : slowest->second;
  }

  void read_labels(std::string_view line, std::span<const Label> labels) {
    for (const auto [text, key] : labels) {
      const auto word = word_after(line, text);
      if (!word) continue;
      const std::string value = as_yaml(key, *word);
      if (const std::string& known = log_.keys.emplace(key, value).first->second; known != value) {
        throw BadText(number_,
                      fmt::format("a second run begins, whose `{}` is {:.40} and not {:.40}", key,
                                  value, known),
                      "give each run a file of its own");
      }
    }
  }

  /// Each rank may print a step's line.
  void read_titan_step(std::string_view line) {
    const auto step = word_after(line, "step:");
    const auto rate = positive(word_after(line, " tps:"));
    if (!step || !rate || line.find("validate") != line.npos) return;
    if (std::exchange(last_step_, *step) != *step) rates_.push_back(*rate);
  }

  /// tqdm's `12%|##  | 12/100 [00:30<03:40,  2.51s/it]`, of which a line holds many.
  void read_progress_bars(Words words) {
    bool has_title = false;
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string_view word = words[i];
      if (word.ends_with('%')) has_title = i > 0 && is_title(words[i - 1]);
      const size_t unit = std::min(word.find("s/it"), word.find("it/s"));
      if (has_title || unit == word.npos || i < 2 || !words[i - 1].starts_with('[')) continue;
      const std::string counts(words[i - 2]);
      const auto total = positive(word_after(counts, "/"));
      const auto rate = positive(std::string(word.substr(0, unit)));
      if (!total || !rate || std::exchange(last_step_, counts) == counts) continue;
      bars_[*total].push_back(word[unit] == 's' ? *rate : 1 / *rate);
    }
  }

  TrainingLog log_;
  int64_t number_ = 0;
  std::vector<double> seconds_, rates_;
  std::map<double, std::vector<double>> bars_;  ///< By their total: the seconds of an iteration.
  std::vector<std::string_view> modules_;
  std::optional<double> mean_step_;  ///< With the saves and evaluations between the steps.
  std::string last_step_;
};

}  // namespace training_log
}  // namespace

TrainingLog read_training_log(std::string_view text) {
  training_log::Reader reader;
  for_each_line(text, [&](int64_t number, Words words) { reader.read(number, words); });
  return reader.take();
}

}  // namespace meshwright
