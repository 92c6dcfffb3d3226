#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "planner/plan/plan.h"
#include "ui/gui/state/alternatives.h"
#include "ui/gui/state/background.h"
#include "ui/gui/state/numeric_check.h"
#include "ui/gui/state/on_demand.h"
#include "ui/gui/state/plan_text.h"
#include "ui/report/lanes.h"
#include "ui/report/picture.h"
#include "ui/report/scaling.h"

namespace meshwright::gui {

struct StepLanes {
  std::shared_ptr<const report::Picture> picture;
  Timeline timeline;
  std::vector<report::Lane> passes;  ///< By stage.
};

/// What was found by running a script. It holds only while the plan's text is `text`.
struct Recording {
  std::string text;
  std::shared_ptr<const report::Picture> picture;  ///< Null if it was not costed.
  Diagnostics findings;
};

/// All that follows from a plan's text. It is read at once, and costed and checked in the
/// background. Until a result is in, and while the text has a fault, the one before it stays.
class Evaluation {
 public:
  Evaluation(std::function<Simulator()> load_simulator, const std::function<void()>& wake);

  /// A text that is `provisional` is only read: another is about to replace it.
  void read(const std::string& text, const std::filesystem::path& folder, bool provisional);
  /// For another plan, of which it would be a false picture.
  void forget_picture();
  /// Before that text is read.
  void set_recording(std::optional<Recording> recording) { recording_ = std::move(recording); }
  [[nodiscard]] bool is_recorded() const { return recording_ && recording_->text == text_; }
  /// Returns whether a result has come in.
  bool poll();
  [[nodiscard]] bool busy() const;

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const Keys& keys() const { return keys_; }
  /// Whether the text reads as a plan. The next two are of the last one that did.
  [[nodiscard]] bool is_sound() const { return is_sound_; }
  [[nodiscard]] const Plan& last_sound_plan() const { return plan_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }

  /// Null until the first is in.
  [[nodiscard]] const std::shared_ptr<const report::Picture>& picture() const { return picture_; }
  /// Whether the picture is that of `text`.
  [[nodiscard]] bool is_current() const { return is_current_; }
  [[nodiscard]] double picture_cpu_seconds() const { return picture_cpu_seconds_; }

  /// Whether the static rules have had their say on `text`.
  [[nodiscard]] bool is_checked() const { return is_current_ && !checking_.busy(); }
  /// Errors first, each once.
  [[nodiscard]] const Diagnostics& problems() const { return problems_; }

  /// The picture's, which is made on first need. Null until then, and if `why_no_lanes` says why.
  const std::shared_ptr<const StepLanes>& lanes();
  [[nodiscard]] const Diagnostics& why_no_lanes() const { return why_no_lanes_; }

  /// These two are of a picture that has a model and an explanation. Nothing until they are in.
  const std::optional<Outcome<std::vector<Alternative>>>& alternatives();
  const std::optional<Outcome<report::Scaling>>& scaling();

  NumericCheck& numeric() { return numeric_; }

 private:
  [[nodiscard]] std::array<bool, 6> busy_parts() const;
  void gather_problems();

  std::string text_;
  Keys keys_;
  bool is_sound_ = false;
  Plan plan_;
  Layout layout_;
  std::shared_ptr<const report::Picture> picture_;
  bool is_current_ = false;
  double picture_cpu_seconds_ = 0;
  std::shared_ptr<const StepLanes> lanes_;
  bool lanes_are_due_ = false;
  Diagnostics why_no_lanes_;
  Diagnostics faults_;  ///< Of reading and of costing.
  Diagnostics findings_;
  Diagnostics problems_;
  std::optional<Recording> recording_;
  std::string picture_job_;  ///< What its scaling depends on.

  NumericCheck numeric_;
  Background<report::Picture> costing_;
  Background<Diagnostics> checking_;
  Background<StepLanes> playing_;
  OnDemand<std::vector<Alternative>> alternatives_;
  OnDemand<report::Scaling> scaling_;
};

}  // namespace meshwright::gui
