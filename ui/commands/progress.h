#pragma once

#include <string>
#include <thread>

// What a call is doing, on standard error, once it has taken a second. A terminal gets one line
// that is updated and then erased, and a log gets a line now and then.
namespace meshwright::cli {

/// A piece of work, for as long as this lives. Nothing is shown without a `ProgressDisplay`.
class Progress {
 public:
  /// `doing` is as in "searching".
  explicit Progress(std::string doing);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Both only store, so any thread may call them, and often.
  void update(std::string doing);
  void update(double share_done);

 private:
  friend class ProgressDisplay;
  std::string doing_;
  double share_done_ = -1;
};

/// Shows every `Progress` while it lives. Nothing else may write to the terminal meanwhile.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

 private:
  void draw_if_due();

  bool has_line_ = false;
  std::jthread thread_;
};

}  // namespace meshwright::cli
