# The library that is loaded into the script's processes. It needs only libc, so that it forces no
# libstdc++ on the user's interpreter.
add_library(meshwright_preload SHARED
  change_calls.cpp
  changes.cpp
  folder_calls.cpp
  landlock.cpp
  listing.cpp
  lookup.cpp
  name_calls.cpp
  open_calls.cpp
  program_calls.cpp
  raw_rename.cpp
  settings.cpp
  socket_calls.cpp
  status_calls.cpp
)
target_include_directories(meshwright_preload PRIVATE ${PROJECT_SOURCE_DIR})
# `dlopen` must end in a tail call, so this is optimized in every build.
target_compile_options(meshwright_preload PRIVATE
  -O2 -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-sanitize=all -fvisibility=hidden)
# glibc's headers would otherwise define, inline, some of the functions that it replaces.
target_compile_options(meshwright_preload PRIVATE -D__NO_INLINE__ -U_FORTIFY_SOURCE)
target_link_options(meshwright_preload PRIVATE LINKER:--as-needed LINKER:-z,now)
target_link_libraries(meshwright_preload PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(meshwright_sim meshwright_preload)
