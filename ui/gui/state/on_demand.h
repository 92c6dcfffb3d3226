#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "ui/gui/state/background.h"

namespace meshwright::gui {

/// A result that is worked out in the background, and only once a view asks for it.
template <class T>
class OnDemand {
 public:
  explicit OnDemand(std::function<void()> wake) : working_(std::move(wake)) {}

  /// Nothing until the work for this `subject` has ended. It starts anew when that changes.
  const std::optional<Outcome<T>>& get(const std::string& subject,
                                       const Background<T>::Work& work) {
    if (subject != subject_) {
      subject_ = subject;
      outcome_.reset();
      working_.start(work);
    }
    return outcome_;
  }

  void poll() {
    if (auto outcome = working_.take()) outcome_ = std::move(outcome);
  }
  [[nodiscard]] bool busy() const { return working_.busy(); }

 private:
  std::optional<std::string> subject_;
  std::optional<Outcome<T>> outcome_;
  Background<T> working_;
};

}  // namespace meshwright::gui
