#include "ui/gui/state/numeric_check.h"

#include <fmt/format.h>

#include "ui/report/text.h"

namespace meshwright::gui {

void NumericCheck::start(const Plan& plan) {
  cancel();
  began_ = std::chrono::steady_clock::now();
  phase_ = std::make_shared<std::atomic<Phase>>(Phase::rules);
  work_.start([plan, load = load_, phase = phase_](const std::stop_token& stop) {
    return check(plan, Numeric::on, [&](const Program& program, const Job& job) {
      *phase = Phase::loading;
      const Simulator simulate = load();
      *phase = Phase::simulating;
      return stop.stop_requested() ? Simulation{} : simulate(program, job);
    });
  });
}

void NumericCheck::cancel() {
  work_.cancel();
  verdict_.clear();
  passed_ = false;
  diagnostics_.clear();
}

void NumericCheck::poll() {
  const auto outcome = work_.take();
  if (!outcome) return;
  const std::optional<CheckReport>& report = outcome->value;
  diagnostics_ = report ? report->diagnostics : outcome->faults;
  if (report && report->numeric) {
    const Parity& parity = report->numeric->simulation.parity;
    passed_ = parity.ok();
    verdict_ = fmt::format("Simulated {}: {}.", report->numeric->is_twin ? "its twin" : "as it is",
                           cli::describe_parity(parity));
  } else {
    verdict_ = report ? fmt::format("Not simulated: {}.", report->skipped.back().why)
                      : "The simulation could not run.";
  }
}

std::string NumericCheck::progress() const {
  constexpr auto kLabels = names("rules and twin", "loading LibTorch", "simulating");
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - began_;
  const auto step = static_cast<size_t>(phase());
  return fmt::format("{}/{} {}, {:.0f} s", step + 1, kLabels.size(), kLabels[step],
                     elapsed.count());
}

}  // namespace meshwright::gui
