#include "ui/gui/state/evaluation.h"

#include <algorithm>
#include <utility>

namespace meshwright::gui {
namespace {

StepLanes lanes_of(const std::shared_ptr<const report::Picture>& picture) {
  StepLanes lanes{picture, timeline_of(*picture)};
  for (int64_t stage = 0; stage < std::ssize(lanes.timeline.stages); ++stage) {
    lanes.passes.push_back(report::pass_lane(lanes.timeline, stage));
  }
  return lanes;
}

}  // namespace

Evaluation::Evaluation(std::function<Simulator()> load_simulator, const std::function<void()>& wake)
    : numeric_(std::move(load_simulator), wake),
      costing_(wake),
      checking_(wake),
      playing_(wake),
      alternatives_(wake),
      scaling_(wake) {}

void Evaluation::read(const std::string& text, const std::filesystem::path& folder,
                      bool provisional) {
  text_ = text;
  is_sound_ = is_current_ = false;
  findings_.clear();
  numeric_.cancel();
  costing_.cancel();
  checking_.cancel();
  faults_ = faults_of([&] {
    keys_ = keys_of(text);
    plan_ = parse_plan(text, folder);
    is_sound_ = true;
    if (provisional) return;
    layout_ = report::sketch_of(plan_);
    const auto recorded = is_recorded() ? recording_.value().picture : nullptr;
    costing_.start([plan = plan_, recorded](const std::stop_token&) {
      return recorded ? *recorded : report::picture_of(plan);
    });
  });
  if (provisional || !faults_.empty()) gather_problems();
}

void Evaluation::forget_picture() {
  costing_.cancel();
  picture_ = nullptr;
  is_current_ = lanes_are_due_ = false;
}

bool Evaluation::poll() {
  const auto before = busy_parts();
  if (auto outcome = costing_.take()) {
    faults_ = outcome->faults;
    if (outcome->value) {
      picture_ = std::make_shared<const report::Picture>(std::move(*outcome->value));
      picture_cpu_seconds_ = outcome->cpu_seconds;
      // A script stands for the model that such a plan lacks.
      faults_ = is_recorded() && !picture_->explanation ? Diagnostics{} : picture_->reasons;
      picture_job_ = plan_.workload.generates() ? text_ : with_changes(text_, {{"layout", ""}});
      is_current_ = lanes_are_due_ = true;
    }
    // Only now, so that the cost has the processor to itself.
    const auto recording = is_recorded() ? recording_ : std::nullopt;
    checking_.start([plan = plan_, recording](const std::stop_token&) {
      return recording ? recording->findings : check_statically(plan).diagnostics;
    });
  }
  if (const auto outcome = checking_.take()) {
    findings_ = outcome->value.value_or(outcome->faults);
    gather_problems();
  }
  if (auto outcome = playing_.take()) {
    why_no_lanes_ = outcome->faults;
    lanes_ =
        outcome->value ? std::make_shared<const StepLanes>(std::move(*outcome->value)) : nullptr;
  }
  alternatives_.poll();
  scaling_.poll();
  if (numeric_.busy()) {
    numeric_.poll();
    if (!numeric_.busy()) gather_problems();
  }
  return busy_parts() != before;
}

std::array<bool, 6> Evaluation::busy_parts() const {
  return {costing_.busy(), checking_.busy(),     playing_.busy(),
          numeric_.busy(), alternatives_.busy(), scaling_.busy()};
}

bool Evaluation::busy() const { return std::ranges::count(busy_parts(), true) > 0; }

const std::shared_ptr<const StepLanes>& Evaluation::lanes() {
  if (std::exchange(lanes_are_due_, false)) {
    why_no_lanes_.clear();
    playing_.cancel();
    if (picture_->explanation) {
      playing_.start([picture = picture_](const std::stop_token&) { return lanes_of(picture); });
    } else {
      lanes_.reset();
    }
  }
  return lanes_;
}

const std::optional<Outcome<std::vector<Alternative>>>& Evaluation::alternatives() {
  return alternatives_.get(picture_->plan.folder.string() + picture_->plan.text,
                           [picture = picture_](const std::stop_token& stop) {
                             return alternatives_of(*picture, stop);
                           });
}

const std::optional<Outcome<report::Scaling>>& Evaluation::scaling() {
  return scaling_.get(
      picture_->plan.folder.string() + picture_job_,
      [picture = picture_](const std::stop_token& stop) { return scaling_of(*picture, stop); });
}

void Evaluation::gather_problems() {
  problems_.clear();
  const auto add = [&](const Diagnostics& list) {
    for (const Diagnostic& found : list) {
      const auto is_same = [&](const Diagnostic& known) {
        return known.rule == found.rule && known.message == found.message;
      };
      if (std::ranges::none_of(problems_, is_same)) problems_.push_back(found);
    }
  };
  add(findings_);
  add(faults_);
  add(numeric_.diagnostics());
  if (is_sound_) {
    add(plan_.warnings);
    locate(problems_, plan_.lines);
  }
  std::ranges::stable_sort(problems_, {}, &Diagnostic::severity);
}

}  // namespace meshwright::gui
