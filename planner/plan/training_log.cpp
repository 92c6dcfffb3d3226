#include "planner/plan/training_log.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <span>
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
    {" use_distributed_optimizer .", "layout.zero"},
    {" global_batch_size .", "workload.global_batch"},
    {" seq_length .", "workload.seq_len"},
    {" hidden_size .", "model.hidden"},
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
    {"global batch size ", "workload.global_batch"},
    {"sequence length ", "workload.seq_len"},
});

/// The Trainer prints these at the log level `info`.
constexpr auto kTrainerSizes = std::to_array<Label>({
    {"Instantaneous batch size per device =", "layout.micro_batch_size"},
    {"distributed & accumulation) =", "workload.global_batch"},
    {"Gradient Accumulation steps =", "accumulation"},
});

/// The word or number that follows `label`, with no separators of thousands.
std::optional<std::string> word_after(std::string_view line, std::string_view label) {
  const size_t at = line.find(label);
  if (at == line.npos) return std::nullopt;
  const size_t first = line.find_first_not_of(" .'\"", at + label.size());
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
  if (word == "None")
    return key == "layout.recompute" ? "none" : key == "layout.etp" ? "null" : "1";
  return word;
}

/// `Map:`, but not a launcher's `[rank0]:` or `0:`, nor ms-swift's `Train:`.
bool is_title(std::string_view word) {
  return word.size() > 1 && word.ends_with(':') && word != "Train:" &&
         std::isalpha(static_cast<unsigned char>(word[word.size() - 2])) != 0;
}

class Reader {
 public:
  void read(int64_t number, Words words) {
    const std::string line = fmt::format(" {}", fmt::join(words, " "));
    number_ = number;
    read_labels(line, kMegatronArguments);
    read_labels(line, kTrainerSizes);
    if (line.find("device mesh with parallelism") != line.npos) read_labels(line, kTitanDegrees);
    if (line.find("Trainer is initialized with") != line.npos) read_labels(line, kTitanSizes);
    if (const auto time = positive(word_after(line, "elapsed time per iteration (ms):"))) {
      seconds_.push_back(*time / 1e3);
    } else if (const auto mebibytes = positive(word_after(line, " max allocated:"))) {
      log_.memory = std::max(log_.memory.value_or(0), *mebibytes * 0x1p20);
    } else if (const auto rate = positive(word_after(line, "'train_steps_per_second':"))) {
      mean_step_ = 1 / *rate;
    }
    read_titan_step(line);
    read_progress_bars(words);
  }

  TrainingLog take() {
    log_.step_time = steady_median(seconds_);
    if (!log_.step_time) log_.tokens_per_gpu = steady_median(rates_);
    if (!log_.step_time && !log_.tokens_per_gpu) log_.step_time = steady_median(bar_seconds_);
    if (!log_.step_time && !log_.tokens_per_gpu) log_.step_time = mean_step_;
    if (!log_.step_time && !log_.tokens_per_gpu) {
      throw BadText(
          0, "no line of it times a training step",
          "name what Megatron, torchtitan or the Trainer printed, or what `run -o` wrote");
    }
    const auto count = [&](const char* key) {
      return log_.keys.contains(key) ? positive(log_.keys.at(key)) : std::nullopt;
    };
    const auto batch = count("workload.global_batch");
    const auto each = count("layout.micro_batch_size");
    if (const auto passes = count("accumulation"); passes && batch && each) {
      log_.keys["layout.dp"] = fmt::format("{}", *batch / *each / *passes);
    }
    log_.keys.erase("accumulation");
    return std::move(log_);
  }

 private:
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

  /// tqdm's `12%|##  | 12/100 [00:30<03:40,  2.51s/it]`, of which a line holds many. The bar of
  /// training is the first without a title, and one of evaluation counts up to another total.
  void read_progress_bars(Words words) {
    bool has_title = false;
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string_view word = words[i];
      if (word.ends_with('%')) has_title = i > 0 && is_title(words[i - 1]);
      const size_t unit = std::min(word.find("s/it"), word.find("it/s"));
      if (has_title || unit == word.npos || i < 2 || !words[i - 1].starts_with('[')) continue;
      const std::string counts(words[i - 2]);
      const auto total = word_after(counts, "/");
      const auto rate = positive(std::string(word.substr(0, unit)));
      if (!total || !rate || bar_total_.value_or(*total) != *total) continue;
      bar_total_ = total;
      if (std::exchange(last_step_, counts) == counts) continue;
      bar_seconds_.push_back(word[unit] == 's' ? *rate : 1 / *rate);
    }
  }

  TrainingLog log_;
  int64_t number_ = 0;
  std::vector<double> seconds_, rates_, bar_seconds_;
  std::optional<double> mean_step_;  ///< With the saves and evaluations between the steps.
  std::string last_step_;
  std::optional<std::string> bar_total_;
};

}  // namespace training_log
}  // namespace

TrainingLog read_training_log(std::string_view text) {
  training_log::Reader reader;
  for_each_line(text, [&](int64_t number, Words words) { reader.read(number, words); });
  return reader.take();
}

}  // namespace meshwright
