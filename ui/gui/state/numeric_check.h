#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "planner/plan/plan.h"
#include "sim/check.h"
#include "ui/gui/state/background.h"

namespace meshwright::gui {

/// `check --numeric on`, in the background.
class NumericCheck {
 public:
  enum class Phase : uint8_t { rules, loading, simulating };

  /// `load` gives the simulator, and may take a while.
  NumericCheck(std::function<Simulator()> load, std::function<void()> wake)
      : load_(std::move(load)), work_(std::move(wake)) {}

  void start(const Plan& plan);
  /// Also forgets the result.
  void cancel();
  void poll();

  [[nodiscard]] bool busy() const { return work_.busy(); }
  [[nodiscard]] Phase phase() const { return *phase_; }
  [[nodiscard]] std::string progress() const;

  /// Empty until a check has ended.
  [[nodiscard]] const std::string& verdict() const { return verdict_; }
  [[nodiscard]] bool passed() const { return passed_; }
  [[nodiscard]] const Diagnostics& diagnostics() const { return diagnostics_; }

 private:
  std::function<Simulator()> load_;
  std::shared_ptr<std::atomic<Phase>> phase_ = std::make_shared<std::atomic<Phase>>();
  std::chrono::steady_clock::time_point began_;
  std::string verdict_;
  bool passed_ = false;
  Diagnostics diagnostics_;
  Background<CheckReport> work_;
};

}  // namespace meshwright::gui
