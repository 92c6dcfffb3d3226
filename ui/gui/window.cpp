#include "ui/gui/window.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <utility>
#include <vector>

#include <GLFW/glfw3.h>
#include <fmt/format.h>
#include <imgui.h>
#include <imgui_impl_glfw.h>
#include <imgui_impl_opengl3.h>
#include <imgui_internal.h>
#include <implot.h>
#include <png.h>

#include "planner/base/diagnostic.h"
#include "planner/base/files.h"
#include "ui/report/explorer.h"

namespace meshwright::gui {
namespace {

[[noreturn]] void give_up() {
  const char* why = nullptr;
  glfwGetError(&why);
  const std::string message =
      fmt::format("no window can be opened: {}", why == nullptr ? "the reason is unknown" : why);
  glfwTerminate();
  throw Failure(
      Diagnostic{.rule = "input.no_display", .message = message, .help = kWithoutDisplay});
}

std::array<int, 2> size_for_screen() {
  GLFWmonitor* monitor = glfwGetPrimaryMonitor();
  const GLFWvidmode* mode = monitor == nullptr ? nullptr : glfwGetVideoMode(monitor);
  if (mode == nullptr) return {1280, 720};
  return {std::max(mode->width * 5 / 6, std::min(mode->width, 1280)),
          std::max(mode->height * 5 / 6, std::min(mode->height, 720))};
}

std::string png_of_frame(int width, int height) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width),
                  .height = static_cast<png_uint_32>(height),
                  .format = PNG_FORMAT_RGB};
  std::vector<png_byte> pixels(size_t{3} * width * height);
  glPixelStorei(GL_PACK_ALIGNMENT, 1);
  glReadPixels(0, 0, width, height, GL_RGB, GL_UNSIGNED_BYTE, pixels.data());
  png_alloc_size_t size = 2 * pixels.size() + 1024;
  std::string bytes(size, '\0');
  // OpenGL's rows run upwards.
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), -3 * width,
                                nullptr) == 0) {
    throw std::runtime_error(image.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

Window::Window(std::array<int, 2> size, bool visible) {
  // Asking for a Wayland display that is not there prints an error.
  if (std::getenv("WAYLAND_DISPLAY") == nullptr) glfwInitHint(GLFW_PLATFORM, GLFW_PLATFORM_X11);
  if (glfwInit() == GLFW_FALSE) give_up();
  if (size[0] == 0) size = size_for_screen();
  glfwWindowHint(GLFW_CONTEXT_VERSION_MAJOR, 3);
  glfwWindowHint(GLFW_DEPTH_BITS, 0);
  glfwWindowHint(GLFW_STENCIL_BITS, 0);
  glfwWindowHint(GLFW_FOCUSED, visible ? GLFW_TRUE : GLFW_FALSE);
  glfwWindowHint(GLFW_VISIBLE, visible ? GLFW_TRUE : GLFW_FALSE);
  window_ = glfwCreateWindow(size[0], size[1], "Meshwright", nullptr, nullptr);
  if (window_ == nullptr) give_up();
  glfwMakeContextCurrent(window_);
  glfwSwapInterval(1);
  glfwSetWindowUserPointer(window_, this);
  glfwSetDropCallback(window_, [](GLFWwindow* window, int /*count*/, const char** paths) {
    static_cast<Window*>(glfwGetWindowUserPointer(window))->dropped_ = paths[0];
  });

  ImGui::CreateContext();
  ImPlot::CreateContext();
  ImPlot::GetInputMap().ZoomRate = 0.3F;  // A kernel is a ten-thousandth of a step.
  ImGuiIO& io = ImGui::GetIO();
  io.IniFilename = nullptr;
  io.ConfigInputTextCursorBlink = false;  // It would keep an idle window drawing.
  ImGui_ImplGlfw_InitForOpenGL(window_, true);
  ImGui_ImplOpenGL3_Init("#version 130");
}

Window::~Window() {
  ImGui_ImplOpenGL3_Shutdown();
  ImGui_ImplGlfw_Shutdown();
  ImPlot::DestroyContext();
  ImGui::DestroyContext();
  glfwTerminate();
}

float Window::scale() const {
  return std::max(1.0F, ImGui_ImplGlfw_GetContentScaleForWindow(window_));
}

void Window::set_title(const std::string& title) {
  if (std::exchange(title_, title) != title) glfwSetWindowTitle(window_, title.c_str());
}

void Window::hide() { glfwHideWindow(window_); }

bool Window::take_close_request() {
  const bool is_requested = glfwWindowShouldClose(window_) == GLFW_TRUE;
  glfwSetWindowShouldClose(window_, GLFW_FALSE);
  return is_requested;
}

std::optional<std::filesystem::path> Window::take_dropped_file() {
  return std::exchange(dropped_, std::nullopt);
}

void Window::wait(std::optional<double> seconds) {
  if (!seconds) return glfwWaitEvents();
  *seconds > 0 ? glfwWaitEventsTimeout(*seconds) : glfwPollEvents();
}

void Window::wake() { glfwPostEmptyEvent(); }

void Window::begin_frame() {
  ImGui_ImplOpenGL3_NewFrame();
  ImGui_ImplGlfw_NewFrame();
  // A frame ends with a key going down. Otherwise a quick Ctrl+S, on a display that is slow to
  // draw, would have Ctrl up again in the frame in which S is pressed.
  ImVector<ImGuiInputEvent>& events = ImGui::GetCurrentContext()->InputEventsQueue;
  const auto* press = std::ranges::find_if(events, [](const ImGuiInputEvent& event) {
    return event.Type == ImGuiInputEventType_Key && event.Key.Down;
  });
  const std::vector<ImGuiInputEvent> later(press == events.end() ? press : press + 1,
                                           std::as_const(events).end());
  events.shrink(events.size() - static_cast<int>(later.size()));
  ImGui::NewFrame();
  for (const ImGuiInputEvent& event : later) events.push_back(event);
}

void Window::present(const std::filesystem::path& png) {
  int width = 0;
  int height = 0;
  glfwGetFramebufferSize(window_, &width, &height);
  glViewport(0, 0, width, height);
  glClear(GL_COLOR_BUFFER_BIT);
  ImGui_ImplOpenGL3_RenderDrawData(ImGui::GetDrawData());
  if (!png.empty()) write_file(png, png_of_frame(width, height));
  glfwSwapBuffers(window_);
}

}  // namespace meshwright::gui
