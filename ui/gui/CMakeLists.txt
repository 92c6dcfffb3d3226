# What the panels show and edit. It needs no window, and neither do its tests.
add_library(meshwright_gui_state STATIC
  state/alternatives.cpp
  state/candidates.cpp
  state/edits.cpp
  state/evaluation.cpp
  state/first_plan.cpp
  state/numeric_check.cpp
  state/plan_text.cpp
  state/saved_run.cpp
  state/saved_trace.cpp
  state/session.cpp
  state/word_wrap.cpp
  state/yaml_tree.cpp
)
target_link_libraries(meshwright_gui_state PUBLIC meshwright_report Threads::Threads)
set_target_properties(meshwright_gui_state PROPERTIES POSITION_INDEPENDENT_CODE ON EXCLUDE_FROM_ALL ON)

find_package(imgui QUIET)
find_package(implot QUIET)
find_package(glfw3 QUIET)
find_package(OpenGL QUIET)
find_package(PNG QUIET)

# Each face falls back on the font of symbols.
set(font_folders fonts share/fonts/truetype/dejavu share/fonts/truetype/ubuntu share/fonts/dejavu)
function(find_font face)
  find_file(MESHWRIGHT_FONT_${face} NAMES ${ARGN} DejaVuSans.ttf
    PATHS ${CMAKE_PREFIX_PATH} /usr PATH_SUFFIXES ${font_folders})
  set_property(SOURCE fonts.cpp APPEND PROPERTY
    COMPILE_DEFINITIONS MESHWRIGHT_FONT_${face}="${MESHWRIGHT_FONT_${face}}")
endfunction()
find_font(SYMBOLS)
find_font(REGULAR Ubuntu-R.ttf)
find_font(BOLD Ubuntu-M.ttf DejaVuSans-Bold.ttf)
find_font(MONO UbuntuMono-R.ttf DejaVuSansMono.ttf)

set(has_parts OFF)
if(imgui_FOUND AND implot_FOUND AND glfw3_FOUND AND OpenGL_FOUND AND PNG_FOUND
   AND MESHWRIGHT_FONT_SYMBOLS)
  set(has_parts ON)
endif()
option(MESHWRIGHT_GUI "Build the explorer; by default if all that it needs is found" ${has_parts})
if(NOT MESHWRIGHT_GUI)
  return()
elseif(NOT has_parts)
  message(FATAL_ERROR "The explorer needs Dear ImGui 1.92, ImPlot, GLFW, OpenGL, libpng and "
                      "DejaVuSans.ttf. Install them, or pass -DMESHWRIGHT_GUI=OFF.")
endif()

# The program does not depend on this: it looks for the module when `ui` is called.
add_library(meshwright_explorer MODULE
  actions.cpp
  explorer.cpp
  fonts.cpp
  form.cpp
  frame_log.cpp
  panels/candidates.cpp
  panels/compare.cpp
  panels/costs.cpp
  panels/dialogs.cpp
  panels/file_dialog.cpp
  panels/floor.cpp
  panels/front.cpp
  panels/headline.cpp
  panels/job.cpp
  panels/layout.cpp
  panels/menu.cpp
  panels/mesh.cpp
  panels/problems.cpp
  panels/remedies.cpp
  panels/scaling.cpp
  panels/source.cpp
  panels/timeline.cpp
  panels/timeline_tools.cpp
  panels/wiring.cpp
  panels/workspace.cpp
  theme.cpp
  widgets.cpp
  window.cpp
)
target_compile_definitions(meshwright_explorer PRIVATE IMGUI_DEFINE_MATH_OPERATORS)
target_link_libraries(meshwright_explorer PRIVATE
  meshwright_gui_state meshwright_exec imgui::imgui implot::implot glfw OpenGL::GL PNG::PNG)
