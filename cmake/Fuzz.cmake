# One libFuzzer program for each tests/fuzz/fuzz_*.c; tests/fuzz/run.sh builds and runs them.
# Only the code that reads files or formulas reports its coverage, so that the compiler does not lead the search.
file(GLOB_RECURSE readers CONFIGURE_DEPENDS io/*.c)
foreach(name svi/checkpoint/load svi/checkpoint/metadata svi/stopping results/settings
             results/fit_record_file results/sealed_file predict/read_posterior predict/new_data)
  list(APPEND readers inference/${name}.c)
endforeach()
file(GLOB formulas CONFIGURE_DEPENDS ppl/formulas/*.c)
list(APPEND readers ${formulas})
set_source_files_properties(${readers} PROPERTIES COMPILE_OPTIONS "-O1;-fsanitize=fuzzer-no-link"
                            COMPILE_DEFINITIONS FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)

add_library(kiln_fuzzing STATIC tests/fuzz/fuzzing.c)
target_link_libraries(kiln_fuzzing PUBLIC kiln_internal)
file(GLOB fuzz_targets CONFIGURE_DEPENDS tests/fuzz/fuzz_*.c)
foreach(source IN LISTS fuzz_targets)
  cmake_path(GET source STEM name)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE kiln_fuzzing)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
