# One cmocka executable for each tests/**/test_*.c, and one loadable module for each
# tests/**/double_*.c. Both land at the top of the build folder. A test's labels are its folder,
# and "threads" if it starts threads or workers.
enable_testing()

file(GLOB support CONFIGURE_DEPENDS tests/support/*.c)
list(FILTER support EXCLUDE REGEX "/(test|double)_[^/]*$")
add_library(kiln_test_support STATIC ${support})
target_link_libraries(kiln_test_support PUBLIC kiln_internal kiln_dependency::cmocka)
target_compile_definitions(kiln_test_support PUBLIC
  KILN_TEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  KILN_TEST_BINARY_DIR="${PROJECT_BINARY_DIR}"
  KILN_TEST_MPIRUN="${mpirun}")

add_custom_target(kiln_test_doubles)
file(GLOB_RECURSE doubles CONFIGURE_DEPENDS tests/double_*.c)
foreach(source IN LISTS doubles)
  cmake_path(GET source STEM name)
  add_library(${name} MODULE "${source}")
  set_target_properties(${name} PROPERTIES PREFIX "")
  target_link_libraries(${name} PRIVATE kiln_headers Threads::Threads ${CMAKE_DL_LIBS} m)
  add_dependencies(kiln_test_doubles ${name})
endforeach()

set(KILN_TEST_CACHE_DIR "${PROJECT_BINARY_DIR}/kernel-cache" CACHE PATH "The tests' kernel cache")
option(KILN_TEST_QUICK_KERNELS "Barely optimise the kernels of most tests" OFF)
# These compile kernels as users do: they check the generated code, or run it for long.
set(optimised "^test_(ops|functions|tables|kernel_|random_graphs|programs|cpu_|workloads|nuts_)")

function(kiln_add_test name labels)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 600
                       ENVIRONMENT "KILN_CACHE_DIR=${KILN_TEST_CACHE_DIR}")
  if(KILN_TEST_QUICK_KERNELS AND NOT name MATCHES "${optimised}")
    set_property(TEST ${name} APPEND PROPERTY
                 ENVIRONMENT "KILN_CC=${PROJECT_SOURCE_DIR}/tests/support/quick_cc.sh")
  endif()
endfunction()

file(GLOB_RECURSE tests CONFIGURE_DEPENDS tests/test_*.c)
foreach(source IN LISTS tests)
  cmake_path(GET source STEM name)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  add_executable(${name} "${source}")
  if(folder STREQUAL "bench")
    target_link_libraries(${name} PRIVATE kiln_workloads kiln_sampling kiln_posteriors)
  endif()
  target_link_libraries(${name} PRIVATE kiln_test_support)
  add_dependencies(${name} kiln_test_doubles)
  if(KILN_SANITIZE)
    target_compile_options(${name} PRIVATE -O0) # optimising a test takes longer than it saves
  endif()
  if(folder STREQUAL "examples" AND KILN_BUILD_EXAMPLES)
    add_dependencies(${name} kiln_examples)
  endif()
  set(labels ${folder})
  file(STRINGS "${source}" threaded REGEX "pthread_create|workers")
  string(REGEX REPLACE "workers( =)? 1[^0-9]" "" threaded "${threaded};")
  if(threaded MATCHES "pthread_create|workers" OR folder STREQUAL "parallel")
    list(APPEND labels threads)
  endif()
  if(NOT name STREQUAL "test_random_graphs")
    kiln_add_test(${name} "${labels}" ${name})
  endif()
endforeach()

if(KILN_SANITIZE) # planning at the other sizes would take a minute
  set_property(TEST test_real_plans APPEND PROPERTY ENVIRONMENT "KILN_TEST_CASES=kernels_*")
  set_tests_properties(test_real_plans PROPERTIES FAIL_REGULAR_EXPRESSION "Running 0 test")
endif()

if(KILN_SANITIZE MATCHES "thread") # the other cases take minutes there, and add no use of threads
  set_property(TEST test_multilevel APPEND PROPERTY ENVIRONMENT "KILN_TEST_CASES=*crossed*")
  set_property(TEST test_resume APPEND PROPERTY ENVIRONMENT "KILN_TEST_CASES=a_signal*")
  set_tests_properties(test_multilevel test_resume PROPERTIES FAIL_REGULAR_EXPRESSION "Running 0 test")
endif()

# The random graphs are the longest test, so each case runs in parts that can go side by side.
function(kiln_add_random_graphs name labels case graphs_in_part)
  foreach(first IN LISTS ARGN)
    set(part test_random_graphs_${name}_${first})
    kiln_add_test(${part} "${labels}" test_random_graphs "${case}")
    set_property(TEST ${part} APPEND PROPERTY
                 ENVIRONMENT KILN_TEST_GRAPHS=${first}:${graphs_in_part})
    # A case that matches no test must not pass.
    set_tests_properties(${part} PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED . 1 test"
                         FAIL_REGULAR_EXPRESSION "Running 0 test")
  endforeach()
endfunction()

# Sanitizers slow the interpreter most, and do not see into kernels. They leave out the long plates,
# and ThreadSanitizer takes a run of graphs that has each count of workers once.
set(short "matches_the_reference on")
if(KILN_SANITIZE MATCHES "thread")
  kiln_add_random_graphs(reference "tensor;threads" "${short} reference" 8 2)
  kiln_add_random_graphs(cpu "tensor;threads" "${short} cpu" 7 2)
  kiln_add_random_graphs(cuda "tensor;threads" "${short} cuda" 7 2)
else()
  kiln_add_random_graphs(reference tensor "${short} reference" 24 0)
  kiln_add_random_graphs(cpu tensor "${short} cpu" 12 0 12)
  kiln_add_random_graphs(cuda tensor "${short} cuda" 4 0 4 8 12 16 20)
  kiln_add_random_graphs(shapes_cpu tensor "matches_on_large_shapes on cpu" 14 0)
  kiln_add_random_graphs(plans tensor large_shapes_get_their_plans 14 0)
  kiln_add_random_graphs(nvrtc tensor kernels_compile_with_nvrtc 5 0)
endif()
if(NOT KILN_SANITIZE)
  set(shapes "matches_on_large_shapes on")
  kiln_add_random_graphs(shapes_reference tensor "${shapes} reference" 14 0)
  kiln_add_random_graphs(shapes_cuda tensor "${shapes} cuda" 14 0 14 28)
  kiln_add_random_graphs(long_cpu tensor "matches_on_long_plates on cpu" 1 0 1)
  kiln_add_random_graphs(long_cuda tensor "matches_on_long_plates on cuda" 1 0 1)
endif()

find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
if(Python3_FOUND AND NOT KILN_SANITIZE)
  kiln_add_test(test_layers_of_calls tools "${Python3_EXECUTABLE}"
                "${PROJECT_SOURCE_DIR}/tools/check_layers.py" "${PROJECT_SOURCE_DIR}"
                "${PROJECT_BINARY_DIR}/CMakeFiles/kiln_objects.dir")
endif()

# A sanitized library needs the sanitizer's flags in every program that links it.
if(NOT KILN_SANITIZE)
  add_test(NAME test_install COMMAND sh "${PROJECT_SOURCE_DIR}/tests/install/check.sh"
           "${PROJECT_BINARY_DIR}" "${CMAKE_COMMAND}" "${CMAKE_C_COMPILER}")
  set_tests_properties(test_install PROPERTIES LABELS install TIMEOUT 600)
  kiln_add_test(test_released install sh "${PROJECT_SOURCE_DIR}/tests/released/check.sh"
                "${PROJECT_BINARY_DIR}" "${CMAKE_COMMAND}" "${CMAKE_C_COMPILER}")
  # Installing writes its list of files into the build folder.
  set_tests_properties(test_install test_released PROPERTIES RESOURCE_LOCK install_manifest)
  foreach(check names code)
    kiln_add_test(test_manual_${check} docs sh "${PROJECT_SOURCE_DIR}/tests/docs/${check}.sh"
                  "${PROJECT_BINARY_DIR}" "${CMAKE_C_COMPILER}")
  endforeach()
endif()

# Tests with Python's libraries, if this interpreter has them. KILN_TEST_PYTHON names another.
function(kiln_add_python_test name script)
  kiln_add_test(${name} clients sh -c
    "command -v \"\${KILN_TEST_PYTHON:-python3}\" || exit 77 && exec \"\${KILN_TEST_PYTHON:-python3}\" -B \"$@\""
    sh "${PROJECT_SOURCE_DIR}/tests/${script}" ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

if(KILN_BUILD_EXAMPLES AND NOT KILN_SANITIZE)
  kiln_add_python_test(test_python_readers report/read_results.py $<TARGET_FILE:examples_radon>
                       "${PROJECT_SOURCE_DIR}/examples/data/radon.csv")
  foreach(client arrow arviz bridgestan)
    kiln_add_python_test(test_${client}_client clients/${client}_client.py "${PROJECT_BINARY_DIR}")
  endforeach()
  foreach(name stan_model towns)
    add_library(client_${name} MODULE tests/clients/${name}.c)
    set_target_properties(client_${name} PROPERTIES PREFIX "")
    target_link_libraries(client_${name} PRIVATE kiln)
  endforeach()
  add_executable(client_towns_program tests/clients/towns.c)
  target_link_libraries(client_towns_program PRIVATE kiln)
  add_executable(client_shapes tests/clients/shapes.c)
  target_link_libraries(client_shapes PRIVATE kiln_internal)
endif()

# The headers serve C++ too, with whichever of these compilers there is.
foreach(compiler g++ clang++)
  find_program(KILN_${compiler} ${compiler})
  if(KILN_${compiler} AND NOT KILN_SANITIZE)
    kiln_add_test(test_${compiler} cxx sh "${PROJECT_SOURCE_DIR}/tests/cxx/check.sh"
                  "${PROJECT_BINARY_DIR}" "${KILN_${compiler}}")
  endif()
endforeach()
