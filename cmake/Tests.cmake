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
file(GLOB_RECURSE tests CONFIGURE_DEPENDS tests/test_*.c)
foreach(source IN LISTS tests)
  cmake_path(GET source STEM name)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  add_executable(${name} "${source}")
  if(folder STREQUAL "bench")
    target_link_libraries(${name} PRIVATE kiln_workloads)
  endif()
  target_link_libraries(${name} PRIVATE kiln_test_support)
  add_dependencies(${name} kiln_test_doubles)
  if(folder STREQUAL "examples" AND KILN_BUILD_EXAMPLES)
    add_dependencies(${name} kiln_examples)
  endif()
  add_test(NAME ${name} COMMAND ${name})
  set(labels ${folder})
  file(STRINGS "${source}" threaded REGEX "pthread_create|workers" LIMIT_COUNT 1)
  if(threaded OR folder STREQUAL "parallel")
    list(APPEND labels threads)
  endif()
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 600
                       ENVIRONMENT "KILN_CACHE_DIR=${KILN_TEST_CACHE_DIR}")
endforeach()

# A sanitized library needs the sanitizer's flags in every program that links it.
if(NOT KILN_SANITIZE)
  add_test(NAME test_install COMMAND sh "${PROJECT_SOURCE_DIR}/tests/install/check.sh"
           "${PROJECT_BINARY_DIR}" "${CMAKE_COMMAND}" "${CMAKE_C_COMPILER}")
  set_tests_properties(test_install PROPERTIES LABELS install TIMEOUT 600)
endif()
