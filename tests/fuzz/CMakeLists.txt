add_compile_options(-gline-tables-only -fsanitize=address,undefined,fuzzer-no-link
  -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=address,undefined)
add_subdirectory(${PROJECT_SOURCE_DIR}/planner planner)

foreach(name dumps expression import nccl_log plan profile program quantity schedule topology)
  add_executable(fuzz_${name} entry.cpp ${name}.cpp)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_${name} PRIVATE meshwright_planner)
endforeach()

file(GLOB dump_readers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/sim/record/dumps/*.cpp)
target_sources(fuzz_dumps PRIVATE ${dump_readers})
