# The workloads use only the public headers, and leave the choice of library to whoever links them.
file(GLOB workload_sources CONFIGURE_DEPENDS workloads/*.c real/*.c)
add_library(kiln_workloads STATIC ${workload_sources})
target_include_directories(kiln_workloads PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(kiln_workloads PUBLIC Threads::Threads m)

file(GLOB posterior_sources CONFIGURE_DEPENDS posteriors/*.c)
add_library(kiln_posteriors STATIC ${posterior_sources})
target_include_directories(kiln_posteriors PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

file(GLOB sampling_sources CONFIGURE_DEPENDS sampling/*.c)
add_library(kiln_sampling STATIC ${sampling_sources})
target_link_libraries(kiln_sampling PUBLIC kiln_posteriors kiln_dependency::gsl kiln_dependency::openblas m)

if(KILN_BUILD_EXAMPLES)
  foreach(name IN ITEMS calibrate gradient leapfrogs sample)
    add_executable(bench_${name} ${name}.c)
    set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name})
    target_link_libraries(bench_${name} PRIVATE kiln_sampling kiln_workloads kiln)
    target_link_options(bench_${name} PRIVATE ${link_options})
  endforeach()

  add_executable(bench_posterior posterior.c)
  set_target_properties(bench_posterior PROPERTIES OUTPUT_NAME posterior)
  target_link_libraries(bench_posterior PRIVATE kiln_posteriors kiln)

  foreach(name IN ITEMS predict serve)
    add_executable(bench_${name} ${name}.c)
    set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name})
    target_link_libraries(bench_${name} PRIVATE kiln m)
  endforeach()

  add_executable(bench_accuracy accuracy.c)
  set_target_properties(bench_accuracy PROPERTIES OUTPUT_NAME accuracy)
  target_link_libraries(bench_accuracy PRIVATE kiln_posteriors kiln m)

  add_executable(bench_recovery recovery.c simulated/cases.c)
  set_target_properties(bench_recovery PROPERTIES OUTPUT_NAME recovery)
  target_include_directories(bench_recovery PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(bench_recovery PRIVATE kiln kiln_dependency::gsl m)

  foreach(name IN ITEMS compact steps)
    add_executable(bench_${name} ${name}.c)
    set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name})
    target_link_libraries(bench_${name} PRIVATE kiln_workloads kiln)
  endforeach()
  # These handle arrays and files in ways that the public headers do not show.
  foreach(name IN ITEMS binding load lockstep real shares)
    add_executable(bench_${name} ${name}.c)
    set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name})
    target_link_libraries(bench_${name} PRIVATE kiln_workloads kiln_internal)
  endforeach()
endif()
