#include "ui/commands/progress.h"

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

constexpr std::chrono::seconds kProgressDelay{1};
constexpr std::chrono::milliseconds kTerminalPeriod{100};
constexpr std::chrono::seconds kLogPeriod{5};
constexpr const char* kEraseLine = "\r\x1b[K";

/// It outlives each display, so that many short files add up to a long call.
struct Activity {
  using Clock = std::chrono::steady_clock;
  std::mutex mutex;
  std::condition_variable_any stopping;
  std::vector<const Progress*> work;  ///< Outermost first.
  Clock::time_point began = Clock::now();
  Clock::time_point due = began + kProgressDelay;
};

Activity& activity() {
  static Activity one;
  return one;
}

/// 0 if standard error is no terminal.
int terminal_columns() {
  constexpr int kUsualColumns = 80;
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : kUsualColumns;
}

}  // namespace

Progress::Progress(std::string doing) : doing_(std::move(doing)) {
  const std::scoped_lock lock(activity().mutex);
  activity().work.push_back(this);
}

Progress::~Progress() {
  const std::scoped_lock lock(activity().mutex);
  std::erase(activity().work, this);
}

void Progress::update(std::string doing) {
  const std::scoped_lock lock(activity().mutex);
  doing_ = std::move(doing);
}

void Progress::update(double share_done) {
  const std::scoped_lock lock(activity().mutex);
  share_done_ = share_done;
}

ProgressDisplay::ProgressDisplay()
    : thread_([this](const std::stop_token& stop) {
        std::unique_lock lock(activity().mutex);
        do {
          draw_if_due();
        } while (!activity().stopping.wait_for(lock, stop, kTerminalPeriod,
                                               [&] { return stop.stop_requested(); }));
      }) {}

ProgressDisplay::~ProgressDisplay() {
  thread_.request_stop();
  thread_.join();
  if (has_line_) std::fputs(kEraseLine, stderr);
}

void ProgressDisplay::draw_if_due() {
  const auto now = Activity::Clock::now();
  if (now < activity().due || activity().work.empty()) return;
  const auto elapsed = std::chrono::duration_cast<std::chrono::seconds>(now - activity().began);
  std::string line = fmt::format("[{} s]", elapsed.count());
  for (const Progress* each : activity().work) {
    line += (each == activity().work.front() ? " " : ": ") + printable(each->doing_);
    if (each->share_done_ >= 0) line += fmt::format(", {:.0f}%", 100 * each->share_done_);
  }
  const int columns = terminal_columns();
  has_line_ = columns > 0;
  // A line that wraps cannot be erased.
  line = has_line_ ? fmt::format("{}{:.{}}", kEraseLine, line, columns - 1) : line + "\n";
  std::fputs(line.c_str(), stderr);
  activity().due = now + (has_line_ ? kTerminalPeriod : kLogPeriod);
}

}  // namespace meshwright::cli
