cmake_minimum_required(VERSION 3.20)

file(STRINGS include/kiln/base.h version REGEX "^#define KILN_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(kiln VERSION ${version} DESCRIPTION "Probabilistic programming in C" LANGUAGES C)

# Within another project, as under FetchContent, only the library is built.
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" standalone)

option(KILN_WITH_CUDA "Use CUDA if its headers are found" ON)
option(KILN_WITH_NCCL "Use NCCL if its header is found" ON)
option(KILN_WITH_MPI "Use Open MPI if its header is found" ON)
option(KILN_WITH_NETCDF "Write posterior.nc if netCDF is found" ON)
option(KILN_WITH_HDF5 "Read .h5ad and 10x files if HDF5 is found" ON)
option(KILN_WITH_ZIP "Read .npz files if libzip is found" ON)
option(KILN_BUILD_TESTS "Build the tests" ${standalone})
option(KILN_BUILD_EXAMPLES "Build the examples and benchmarks" ${standalone})
option(KILN_FUZZ "Build the libFuzzer targets, with Clang" OFF)
option(KILN_WERROR "Treat warnings as errors" OFF)
set(KILN_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

# Release keeps assertions: they guard the compiler's invariants, and none is in a kernel.
set(CMAKE_C_FLAGS_RELEASE "-O2")
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND standalone)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release) # for this folder alone
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ${standalone})
add_compile_options(-Wall -Wextra $<$<BOOL:${KILN_WERROR}>:-Werror>)
if(KILN_SANITIZE)
  add_compile_options(-fsanitize=${KILN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${KILN_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)

# ---- The library ----

add_library(kiln_headers INTERFACE)
target_include_directories(kiln_headers INTERFACE . include)
target_compile_definitions(kiln_headers INTERFACE _GNU_SOURCE)
target_link_libraries(kiln_headers INTERFACE kiln_optional)

file(GLOB kernel_files CONFIGURE_DEPENDS tensor/kernels/*)
add_custom_command(OUTPUT embedded_files.c
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/tensor/kernels -DOUTPUT=embedded_files.c
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${kernel_files} cmake/Embed.cmake VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS base/*.c
     tensor/*.c parallel/*.c io/*.c ppl/*.c distributions/*.c inference/*.c report/*.c output/*.c
     cli/*.c)
set(libraries kiln_dependency::gsl kiln_dependency::openblas kiln_dependency::json_c
              kiln_dependency::zlib Threads::Threads ${CMAKE_DL_LIBS} m)
add_library(kiln_objects OBJECT ${sources} embedded_files.c)
set_target_properties(kiln_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_link_libraries(kiln_objects PRIVATE kiln_headers ${libraries})
set_source_files_properties(tensor/toolchain/cuda_toolkit.c PROPERTIES
                            COMPILE_DEFINITIONS KILN_CUDA_ROOT="${KILN_CUDA_ROOT}")
# These say which loops go in vectors, and which sums may be reordered for that.
file(GLOB vector_sources CONFIGURE_DEPENDS inference/nuts/*.c inference/model/space.c
     inference/predict/prepared/draws.c inference/predict/simulate.c inference/results/summary.c
     tensor/terms/transfer.c)
set_source_files_properties(${vector_sources} PROPERTIES
                            COMPILE_OPTIONS "-fopenmp-simd;$<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>")
# Its wide vectors go only to calls that are inlined.
set_source_files_properties(inference/results/log_sum.c PROPERTIES COMPILE_OPTIONS -Wno-psabi)

# GSL calls the first CBLAS in load order. Keeping OpenBLAS as a direct dependency, used or not,
# puts it ahead of the slow one that GSL itself brings. RPATH, unlike RUNPATH, also serves
# the dependencies of a dependency that is outside the system's folders.
set(link_options LINKER:--no-as-needed,--disable-new-dtags)

# What users link: it exports only the KILN_API symbols.
add_library(kiln SHARED $<TARGET_OBJECTS:kiln_objects>)
add_library(kiln::kiln ALIAS kiln)
set_target_properties(kiln PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(kiln INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(kiln PRIVATE ${libraries} INTERFACE m)
target_link_options(kiln PRIVATE ${link_options})

# What tests link: the same objects, with the internal symbols in reach.
add_library(kiln_internal STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:kiln_objects>)
target_link_libraries(kiln_internal PUBLIC kiln_headers ${libraries})
target_link_options(kiln_internal INTERFACE ${link_options})

# ---- Programs that use it ----

if(KILN_BUILD_EXAMPLES)
  add_custom_target(kiln_examples)
  file(GLOB programs CONFIGURE_DEPENDS examples/*.c)
  find_package(PNG QUIET)
  if(NOT PNG_FOUND)
    message(STATUS "Kiln: without the vae example, which needs libpng-dev")
    list(FILTER programs EXCLUDE REGEX "/vae.c$")
  endif()
  foreach(source IN LISTS programs)
    cmake_path(GET source STEM name)
    add_executable(examples_${name} "${source}")
    set_target_properties(examples_${name} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY examples)
    target_link_libraries(examples_${name} PRIVATE kiln)
    add_dependencies(kiln_examples examples_${name})
  endforeach()
  if(PNG_FOUND)
    target_link_libraries(examples_vae PRIVATE PNG::PNG)
  endif()
endif()
if(KILN_BUILD_EXAMPLES OR KILN_BUILD_TESTS)
  add_subdirectory(bench)
endif()

if(KILN_BUILD_TESTS)
  include(cmake/Tests.cmake)
endif()
if(KILN_FUZZ)
  include(cmake/Fuzz.cmake)
endif()
include(cmake/Install.cmake)
if(standalone)
  include(cmake/Package.cmake)
endif()
