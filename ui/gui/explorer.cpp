#include "ui/report/explorer.h"

#include <algorithm>
#include <fstream>
#include <utility>

#include <fmt/format.h>
#include <imgui_internal.h>

#include "exec/engine.h"
#include "planner/base/files.h"
#include "planner/base/presets.h"
#include "ui/gui/actions.h"
#include "ui/gui/frame_log.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/window.h"

namespace meshwright::gui {
namespace {

constexpr std::string_view kFirstExample = "llama3-70b";

/// Draws only after something has happened, so that an idle window uses no processor.
class Pacer {
 public:
  /// After each frame. `changed`: it had input, or showed something new.
  void note(bool changed, bool busy) {
    frames_due_ = changed ? kSettlingFrames : std::max(0, frames_due_ - 1);
    late_frame_due_ = awaits_late_frame();
    busy_ = busy;
  }

  /// How long to wait for an event before the next frame; nothing for as long as it takes.
  [[nodiscard]] std::optional<double> patience() const {
    if (frames_due_ > 0) return 0;
    if (busy_ || late_frame_due_) return kLateFrame;
    return std::nullopt;
  }

 private:
  /// ImGui sizes a new window or table in one frame, and shows it in the next.
  static constexpr int kSettlingFrames = 2;
  static constexpr double kLateFrame = 0.25;

  /// Tooltips come after a delay, and a dialog's backdrop fades in.
  static bool awaits_late_frame() {
    const ImGuiContext& context = *ImGui::GetCurrentContext();
    return (context.HoverItemDelayId != 0 && context.HoverItemDelayTimer < 1) ||
           (context.DimBgRatio > 0 && context.DimBgRatio < 1);
  }

  int frames_due_ = kSettlingFrames;
  bool late_frame_due_ = false;
  bool busy_ = false;
};

class Application {
 public:
  explicit Application(const ExplorerOptions& options)
      : options_(options),
        window_(options.size, options.screenshot.empty()),
        session_([] { return Simulator(engine().simulate); }, Window::wake),
        ui_{.session = session_,
            .fonts = load_fonts(),
            .shade = options.shade,
            .wanted_tab = options.tab} {
    ImGui::GetIO().FontDefault = ui_.fonts.regular;
    if (options.file.empty()) {
      const auto example = std::ranges::find(example_presets(), kFirstExample, &Preset::name);
      session_.open({}, std::string(example->text), options.reading);
    } else if (options.recorded) {
      session_.open_recorded(options.recorded);
    } else {
      const Diagnostics found = session_.open(options.file, options.bytes, options.reading);
      note_opened(ui_, options.file, found);
      if (!options.screenshot.empty()) {
        ui_.notice.reset();  // The command prints these too.
        ui_.wanted_tab = options.tab;
      }
    }
    if (options.log.empty()) return;
    write_file(options.log, "");
    log_.open(options.log);
    if (!log_) {
      throw Failure(Diagnostic{.rule = "input.file",
                               .message = fmt::format("cannot write `{}`", options.log),
                               .help = "choose a path that you can write to"});
    }
  }

  void run() {
    const bool is_interactive = options_.screenshot.empty();
    while (!ui_.quits) {
      const double cpu_seconds = build_frame();
      const std::optional<double> patience = pacer_.patience();
      if (!is_interactive && !patience) return window_.present(options_.screenshot);
      if (is_interactive) window_.present();
      if (log_.is_open()) log_ << frame_record(ui_, cpu_seconds, !patience) << std::flush;
      if (!ui_.quits) Window::wait(patience);
    }
    window_.hide();  // A simulation that is under way cannot be stopped, only waited for.
  }

 private:
  /// Returns the CPU time that it took.
  double build_frame() {
    const double began = thread_cpu_seconds();
    if (window_.take_close_request()) ask_to_quit(ui_);
    if (const auto file = window_.take_dropped_file()) {
      after_asking(ui_,
                   [this, file] { note_opened(ui_, file.value(), session_.open(file.value())); });
    }
    const bool has_input = !ImGui::GetCurrentContext()->InputEventsQueue.empty();
    bool changed = false;
    ui_.attempt([&] { changed = session_.poll(); });
    if (std::exchange(document_, session_.document()) != session_.document()) {
      // These were of the plan before.
      ui_.rewrite.reset();
      ui_.trace.reset();
    }
    if (text_ != session_.shown().text()) ui_.status.clear();
    text_ = session_.shown().text();
    changed = restyle() || changed;

    Window::begin_frame();
    draw_workspace(ui_, workspace_);
    ImGui::Render();
    const ImVec2 size = ImGui::GetIO().DisplaySize;
    pacer_.note(changed || has_input || std::exchange(size_, size) != size, session_.busy());
    window_.set_title(session_.title() + " – Meshwright");
    return thread_cpu_seconds() - began;
  }

  /// Returns whether the theme or the scale has changed.
  bool restyle() {
    const std::pair style{ui_.shade,
                          ui_.zoom * (options_.scale > 0 ? options_.scale : window_.scale())};
    if (std::exchange(style_, style) == style) return false;
    apply_theme(ui_.theme(), style.second);
    return true;
  }

  ExplorerOptions options_;
  Window window_;  ///< It outlives the session, whose threads wake it.
  Session session_;
  Ui ui_;
  Workspace workspace_;
  Pacer pacer_;
  std::pair<Shade, float> style_{};
  ImVec2 size_;
  int64_t document_ = 0;
  std::string text_;  ///< That the status is about.
  std::ofstream log_;
};

void run_explorer(const ExplorerOptions& options) { Application(options).run(); }

}  // namespace

extern "C" const Explorer meshwright_explorer{run_explorer};

}  // namespace meshwright::gui
