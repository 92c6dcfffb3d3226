#include "exec/launch.h"

#include <array>
#include <charconv>
#include <cstdlib>
#include <limits>

#include <fmt/format.h>
#include <unistd.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/base/spelling.h"

namespace meshwright {
namespace {

// Without MASTER_PORT, each Slurm step takes its own port, below Linux's ephemeral range.
constexpr int64_t kFirstPort = 20'000;
constexpr int64_t kPorts = 10'000;

std::optional<int64_t> parse_index(std::string_view text) {
  int64_t value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || stop != text.data() + text.size() || value < 0) return std::nullopt;
  return value;
}

class Variables {
 public:
  explicit Variables(const Environment& environment) : environment_(environment) {}

  [[nodiscard]] bool has(const char* name) const { return environment_(name).has_value(); }

  [[nodiscard]] std::string text(const char* name) const {
    if (const auto value = environment_(name)) return *value;
    reject(fmt::format("this looks like a launched job, but {} is not set", name));
  }

  [[nodiscard]] int64_t number(const char* name, int64_t least, int64_t most) const {
    const auto value = parse_index(text(name));
    if (value && *value >= least && *value <= most) return *value;
    reject(
        fmt::format("{} is {}, not a number from {} to {}", name, quote(text(name)), least, most));
  }

  [[nodiscard]] uint16_t port() const {
    return static_cast<uint16_t>(number("MASTER_PORT", 1, 65'535));
  }

 private:
  [[noreturn]] static void reject(std::string message) {
    throw Failure(Diagnostic{.rule = "input.launch",
                             .message = std::move(message),
                             .help = "start each rank with `torchrun --no-python` or `srun`; or "
                                     "unset RANK, and Meshwright starts the ranks here"});
  }

  const Environment& environment_;
};

Launch from_torchrun(const Variables& variables) {
  Launch launch{.launcher = "torchrun",
                .world_size = variables.number("WORLD_SIZE", 1, limits::kRanks)};
  launch.rank = variables.number("RANK", 0, launch.world_size - 1);
  if (variables.has("LOCAL_RANK")) {
    launch.local_rank = variables.number("LOCAL_RANK", 0, limits::kRanks);
  }
  launch.host = variables.text("MASTER_ADDR");
  launch.port = variables.port();
  launch.store_is_served = variables.has("TORCHELASTIC_USE_AGENT_STORE") &&
                           variables.text("TORCHELASTIC_USE_AGENT_STORE") == "True";
  if (variables.has("TORCHELASTIC_RESTART_COUNT")) {
    launch.attempt = variables.text("TORCHELASTIC_RESTART_COUNT");
  }
  return launch;
}

// The names are those under "Output environment variables" in srun(1).
Launch from_slurm(const Variables& variables) {
  Launch launch{.launcher = "srun",
                .world_size = variables.number("SLURM_STEP_NUM_TASKS", 1, limits::kRanks)};
  launch.rank = variables.number("SLURM_PROCID", 0, launch.world_size - 1);
  launch.local_rank = variables.number("SLURM_LOCALID", 0, limits::kRanks);
  launch.host = variables.has("MASTER_ADDR") ? variables.text("MASTER_ADDR")
                                             : first_host(variables.text("SLURM_STEP_NODELIST"));
  if (variables.has("MASTER_PORT")) {
    launch.port = variables.port();
    return launch;
  }
  constexpr int64_t kLargestId = std::numeric_limits<uint32_t>::max();
  const int64_t job = variables.number("SLURM_JOB_ID", 0, kLargestId);
  const int64_t step = variables.number("SLURM_STEP_ID", 0, kLargestId);
  launch.port = static_cast<uint16_t>(kFirstPort + (job * 37 + step) % kPorts);
  return launch;
}

[[noreturn]] void reject_device(std::string message, std::string help) {
  throw Failure(
      Diagnostic{.rule = "input.device", .message = std::move(message), .help = std::move(help)});
}

}  // namespace

std::optional<std::string> process_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<Launch> find_launch(const Environment& environment) {
  const Variables variables(environment);
  if (variables.has("RANK")) return from_torchrun(variables);
  // A batch script has SLURM_PROCID and SLURM_NTASKS too, but only a step has this.
  if (environment("SLURM_STEP_NUM_TASKS").value_or("1") != "1") return from_slurm(variables);
  return std::nullopt;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string first_host(std::string_view list) {
  std::string host;
  enum : uint8_t { outside, first_number, rest_of_range } place = outside;
  for (const char c : list) {
    if (place == outside && c == ',') break;
    if (c == '[' || c == ']') {
      place = c == '[' ? first_number : outside;
    } else if (place == first_number && (c == '-' || c == ',')) {
      place = rest_of_range;
    } else if (place != rest_of_range) {
      host += c;
    }
  }
  return host;
}

std::string choose_device(std::string_view asked, std::optional<int64_t> gpus, int64_t local_rank,
                          bool under_slurm) {
  const std::string name = lower_case(asked);
  if (name == "cpu" || (name.empty() && gpus.value_or(0) == 0)) return "cpu";
  const auto named = name.starts_with("cuda:") ? parse_index(name.substr(5)) : std::nullopt;
  if (!name.empty() && name != "cuda" && !named) {
    reject_device(fmt::format("{} is not a device", quote(asked)), "use `cpu`, `cuda` or `cuda:N`");
  }
  if (!gpus) {
    reject_device("this Meshwright was built without CUDA",
                  "build it with `./dev --cuda build`, or use `--device cpu`");
  }
  const int64_t index = named.value_or(under_slurm && *gpus == 1 ? 0 : local_rank);
  if (index >= *gpus) {
    reject_device(fmt::format("local rank {} needs GPU {}, but this process sees {}", local_rank,
                              index, format_count(*gpus, "GPU")),
                  "start one rank for each GPU with `torchrun` or `srun`, run one alone with "
                  "`--solo RANK`, or use `--device cpu`");
  }
  return fmt::format("cuda:{}", index);
}

}  // namespace meshwright
