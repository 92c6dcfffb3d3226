#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "exec/protocol.h"
#include "exec/rank/platform.h"
#include "sim/local/runtime/interpreter.h"

namespace meshwright {

/// Times a rank's steps on its device, and tells another thread where the rank is.
///
/// It sets a mark before and after each start and wait, and each kernel too when it traces. The
/// host of a GPU runs far ahead, so it is the first mark not reached that shows where the rank is.
class Stopwatch : public Observer {
 public:
  explicit Stopwatch(Platform& platform) : platform_(platform) {}

  /// Runs a step, and waits for the device to finish it.
  StepSample time(const std::function<void()>& step, bool tracing = false);

  /// Of the last step that was traced.
  [[nodiscard]] const std::vector<TraceSpan>& trace() const { return trace_; }

  /// Runs something outside a step in which the rank depends on others.
  void waiting_in(const std::string& what, const std::function<void()>& action);

  /// Counts other work outside a step as progress.
  void tick();

  /// The only method that another thread may call.
  Beat beat();

  void enter(const Instruction& instruction, bool is_wait) override;
  void leave() override;

 private:
  struct Interval {
    Instruction instruction;
    bool is_wait;
    std::unique_ptr<Mark> begin, end;
  };

  [[nodiscard]] std::vector<TraceSpan> spans() const;

  Platform& platform_;
  bool tracing_ = false;
  bool is_timing_op_ = false;
  std::unique_ptr<Mark> step_begin_;
  std::vector<TraceSpan> trace_;

  /// Guards what `beat` reads. It is never held across a call that may wait for the device.
  std::mutex mutex_;
  std::deque<Interval> intervals_;
  size_t passed_ = 0;  ///< How many of them the device is known to be through.
  int64_t progress_ = 0;
  std::string outside_wait_;
};

}  // namespace meshwright
