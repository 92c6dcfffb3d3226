#pragma once

#include <string>
#include <utility>
#include <vector>

namespace meshwright::gui {

/// A value with undo and redo.
template <class T>
class History {
 public:
  explicit History(T first) : values_{std::move(first)} {}

  [[nodiscard]] const T& now() const { return values_[at_]; }
  [[nodiscard]] bool can_undo() const { return at_ > 0; }
  [[nodiscard]] bool can_redo() const { return at_ + 1 < values_.size(); }

  /// Changes that follow each other with the same `gesture`, such as the letters of a word, are
  /// undone as one.
  void push(T value, const std::string& gesture = {}) {
    if (value == now()) return;
    if (gesture.empty() || gesture != gesture_) ++at_;
    values_.resize(at_);
    values_.push_back(std::move(value));
    gesture_ = gesture;
  }

  [[nodiscard]] bool continues(const std::string& gesture) const { return gesture == gesture_; }

  /// Forgets the gesture that is under way.
  void retract() {
    if (!gesture_.empty()) values_.resize(at_--);
    end_gesture();
  }

  void end_gesture() { gesture_.clear(); }

  void undo() {
    if (can_undo()) --at_;
    end_gesture();
  }

  void redo() {
    if (can_redo()) ++at_;
    end_gesture();
  }

 private:
  std::vector<T> values_;
  size_t at_ = 0;
  std::string gesture_;
};

}  // namespace meshwright::gui
