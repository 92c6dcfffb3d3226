#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "exec/launch.h"
#include "exec/rank/solo.h"
#include "exec/rank/worker.h"
#include "planner/lower/lower.h"
#include "tests/planner/fixtures.h"
#include "tests/planner/random_plan.h"
#include "tests/tensor_checks.h"

namespace meshwright {
namespace {

/// A platform and a communicator that write down what they are asked, in one log.
class Recorder : public Platform, public Communicator {
 public:
  explicit Recorder(c10::Device device) : device_(device) {}

  [[nodiscard]] c10::Device device() const override { return device_; }
  [[nodiscard]] std::string name() const override { return "recorder"; }
  void synchronize() override { log.emplace_back("synchronize"); }
  std::unique_ptr<Mark> mark() override { return nullptr; }
  PeakMemory take_peak_memory() override { return {}; }

  std::unique_ptr<Work> start(const Message& message) override {
    log.push_back(fmt::format("{} {}", name_of(message.op.kind), name_of(message.id.group)));
    if (message.op.kind == OpKind::all_to_all) {
      log.back() += fmt::format(" cutting {}", message.op.get<Collective>().split_dim);
    }
    ids.push_back(message.id);
    devices.insert(message.result_options.device().str());
    if (message.source.defined()) devices.insert(message.source.device().str());
    return SoloCommunicator().start(message);
  }

  Strings warm_up(const Job& job, Rank rank = 0) {
    const Program program = lower(job);
    Stopwatch stopwatch(*this);
    Worker worker{rank, program.mesh, *this, *this, stopwatch};
    return meshwright::warm_up(worker, program);
  }

  Strings log;
  std::vector<CommunicatorId> ids;
  std::set<std::string> devices;

 private:
  c10::Device device_;
};

TEST_CASE("sequence parallelism warms up both all-to-alls and an all-gather, then synchronises") {
  Recorder recorder(c10::kCPU);
  CHECK(recorder.warm_up(tiny_job("sp: 2")) == Strings{"ulysses", "dp_sp"});
  CHECK(recorder.log == Strings{"all_gather ulysses", "all_to_all ulysses cutting 0",
                                "all_to_all ulysses cutting 2", "synchronize", "all_reduce dp_sp",
                                "synchronize"});
}

TEST_CASE("warm-up tensors live on the platform's device") {
  Recorder recorder(c10::kMeta);
  recorder.warm_up(tiny_job("pp: 2, sp: 2"));
  CHECK(recorder.devices == std::set<std::string>{"meta"});
}

TEST_CASE("an explicit device is kept where the platform is CUDA") {
  constexpr int64_t kGpus = 8;
  CHECK(choose_device("cuda:5", kGpus, 1, false) == "cuda:5");
  Recorder recorder(c10::Device(choose_device("cpu", kGpus, 1, false)));
  recorder.warm_up(tiny_job("sp: 2"), 1);
  CHECK(recorder.devices == std::set<std::string>{"cpu"});
}

TEST_CASE("with sp 1, nothing is sent or synchronised for sequence parallelism") {
  Recorder alone(c10::kCPU);
  CHECK(alone.warm_up(tiny_job("sp: 1")).empty());
  CHECK(alone.log.empty());
  Recorder with_dp(c10::kCPU);
  with_dp.warm_up(tiny_job("dp: 2"));
  CHECK(with_dp.log == Strings{"all_reduce dp_sp", "synchronize"});
}

TEST_CASE("warm-up makes every communicator that a step uses, in one order for all ranks") {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Job job = job_from(random_plan(seed));
    const Rank rank = job.layout.world_size() / 2;
    CAPTURE(seed);
    Recorder warm(c10::kCPU);
    warm.warm_up(job, rank);
    CHECK(std::ranges::is_sorted(warm.ids));

    Recorder step(c10::kCPU);
    const Program program = lower(job);
    Interpreter(program, job, {rank}, step, {}).advance();
    const auto distinct = [](const Recorder& each) {
      return std::set(each.ids.begin(), each.ids.end());
    };
    CHECK((distinct(step) == distinct(warm)));
  }
}

}  // namespace
}  // namespace meshwright
