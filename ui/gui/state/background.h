#pragma once

#include <condition_variable>
#include <ctime>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>

#include "planner/base/diagnostic.h"

namespace meshwright::gui {

inline double thread_cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

/// Runs `action`, and returns what it throws as diagnostics.
template <class Action>
Diagnostics faults_of(Action&& action) {
  try {
    std::forward<Action>(action)();
    return {};
  } catch (const Failure& failure) {
    return failure.diagnostics();
  } catch (const std::exception& error) {
    return {{.rule = "parity.internal_error",
             .message = error.what(),
             .help = "this is a fault in Meshwright; please report it with this plan"}};
  }
}

template <class T>
struct Outcome {
  std::optional<T> value;
  Diagnostics faults;  ///< If there is no value.
  double cpu_seconds = 0;
};

/// A thread for work of which only the newest request matters. A request stops the one before it,
/// whose outcome is never seen.
template <class T>
class Background {
 public:
  using Work = std::function<T(std::stop_token)>;

  /// `wake` is called, on that thread, when an outcome is ready.
  explicit Background(std::function<void()> wake)
      : wake_(std::move(wake)), thread_([this](const std::stop_token& quit) { serve(quit); }) {}
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { cancel(); }

  void start(Work work) {
    const std::scoped_lock lock(mutex_);
    stop_.request_stop();
    stop_ = {};
    outcome_.reset();
    awaited_ = work != nullptr;
    next_ = std::move(work);
    requested_.notify_one();
  }

  void cancel() { start(nullptr); }

  /// From `start` until the outcome is taken.
  [[nodiscard]] bool busy() const { return awaited_; }

  std::optional<Outcome<T>> take() {
    const std::scoped_lock lock(mutex_);
    if (outcome_) awaited_ = false;
    return std::exchange(outcome_, std::nullopt);
  }

 private:
  void serve(const std::stop_token& quit) {
    std::unique_lock lock(mutex_);
    while (requested_.wait(lock, quit, [&] { return next_ != nullptr; })) {
      const Work work = std::exchange(next_, nullptr);
      const std::stop_token stop = stop_.get_token();
      lock.unlock();
      Outcome<T> outcome{.cpu_seconds = -thread_cpu_seconds()};
      outcome.faults = faults_of([&] { outcome.value.emplace(work(stop)); });
      outcome.cpu_seconds += thread_cpu_seconds();
      lock.lock();
      if (stop.stop_requested()) continue;
      outcome_.emplace(std::move(outcome));
      wake_();
    }
  }

  std::function<void()> wake_;
  bool awaited_ = false;  ///< Only the owner's thread touches this.
  std::mutex mutex_;
  std::condition_variable_any requested_;
  std::stop_source stop_;
  Work next_;
  std::optional<Outcome<T>> outcome_;
  std::jthread thread_;  ///< Last, so that it is joined before the rest goes.
};

}  // namespace meshwright::gui
