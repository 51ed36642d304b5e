# Finds the libraries. Each search is by file, so that CMAKE_PREFIX_PATH alone can point at one.

# A folder of unpacked Debian packages has its files under usr/.
string(REPLACE ":" ";" prefixes "$ENV{CMAKE_PREFIX_PATH}")
foreach(prefix IN LISTS CMAKE_PREFIX_PATH prefixes)
  list(APPEND CMAKE_PREFIX_PATH "${prefix}/usr")
endforeach()

# Makes the imported target kiln_dependency::<name>, or stops and names the package to install.
function(kiln_require name header library package)
  string(TOUPPER "KILN_${name}" prefix)
  # Debian keeps each threading variant of OpenBLAS in a folder of its own.
  set(variants openblas-pthread openblas-openmp openblas-serial openblas)
  find_path(${prefix}_INCLUDE_DIR ${header} PATH_SUFFIXES ${variants})
  find_library(${prefix}_LIBRARY ${library}) # the system's choice of variant, if it has one
  find_library(${prefix}_LIBRARY ${library} PATH_SUFFIXES ${variants})
  if(NOT ${prefix}_INCLUDE_DIR OR NOT ${prefix}_LIBRARY)
    message(FATAL_ERROR "${name} was not found: install ${package}, or set CMAKE_PREFIX_PATH")
  endif()
  add_library(kiln_dependency::${name} UNKNOWN IMPORTED)
  set_target_properties(kiln_dependency::${name} PROPERTIES
    IMPORTED_LOCATION "${${prefix}_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${${prefix}_INCLUDE_DIR}")
endfunction()

find_package(Threads REQUIRED)
kiln_require(gsl gsl/gsl_sf.h gsl libgsl-dev)
kiln_require(openblas openblas_config.h openblas libopenblas-dev)
kiln_require(json_c json-c/json.h json-c libjson-c-dev)
kiln_require(zlib zlib.h z zlib1g-dev)
if(KILN_BUILD_TESTS)
  kiln_require(cmocka cmocka.h cmocka libcmocka-dev)
endif()
set_property(TARGET kiln_dependency::json_c APPEND PROPERTY
             INTERFACE_INCLUDE_DIRECTORIES "${KILN_JSON_C_INCLUDE_DIR}/json-c")

# The optional libraries are loaded at run time, so the build takes only their headers.
add_library(kiln_optional INTERFACE)

function(kiln_use name folders)
  target_compile_definitions(kiln_optional INTERFACE KILN_WITH_${name})
  target_include_directories(kiln_optional SYSTEM INTERFACE ${folders})
  set(KILN_HAS_${name} ON PARENT_SCOPE)
endfunction()

if(KILN_WITH_CUDA)
  find_program(KILN_NVCC nvcc)
  set(nvcc_root "")
  if(KILN_NVCC)
    file(REAL_PATH "${KILN_NVCC}" nvcc_root)
    cmake_path(GET nvcc_root PARENT_PATH nvcc_root)
    cmake_path(GET nvcc_root PARENT_PATH nvcc_root)
  endif()
  find_path(KILN_CUDA_INCLUDE_DIR nvrtc.h PATH_SUFFIXES include cuda_nvrtc/include ../cuda_nvrtc/include
            HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH ${nvcc_root} /usr/local/cuda)
  set(cuda_complete "${KILN_CUDA_INCLUDE_DIR}")
  set(cuda_folders "${KILN_CUDA_INCLUDE_DIR}")
  # pip gives each part of CUDA 12 a folder of its own.
  if(KILN_CUDA_INCLUDE_DIR MATCHES "^(.*/nvidia)/cuda_nvrtc/include/?$")
    file(GLOB cuda_folders "${CMAKE_MATCH_1}/*/include")
  endif()
  foreach(header cublas_v2.h curand_philox4x32_x.h cuda.h)
    unset(found)
    foreach(folder IN LISTS cuda_folders)
      if(EXISTS "${folder}/${header}")
        set(found "${folder}/${header}")
      endif()
    endforeach()
    if(cuda_complete AND NOT found)
      message(WARNING "Building without CUDA: ${KILN_CUDA_INCLUDE_DIR} lacks ${header}")
      set(cuda_complete OFF)
    endif()
  endforeach()
  if(cuda_complete)
    file(STRINGS "${found}" cuda_version REGEX "^#define CUDA_VERSION ")
    string(REGEX MATCH "[0-9]+" cuda_version "${cuda_version}")
    if(cuda_version LESS 12000)
      message(WARNING "Building without CUDA: ${KILN_CUDA_INCLUDE_DIR} is older than CUDA 12")
    else()
      kiln_use(CUDA "${cuda_folders}")
      cmake_path(GET KILN_CUDA_INCLUDE_DIR PARENT_PATH KILN_CUDA_ROOT)
    endif()
  endif()
endif()

if(KILN_WITH_NCCL AND KILN_HAS_CUDA)
  find_path(KILN_NCCL_INCLUDE_DIR nccl.h PATH_SUFFIXES include
            HINTS ${NCCL_ROOT} ENV NCCL_HOME "${KILN_CUDA_ROOT}" "${KILN_CUDA_ROOT}/../nccl")
  if(KILN_NCCL_INCLUDE_DIR)
    kiln_use(NCCL "${KILN_NCCL_INCLUDE_DIR}")
  endif()
endif()

set(mpirun "")
if(KILN_WITH_MPI)
  find_program(KILN_MPIRUN NAMES mpirun.openmpi mpirun HINTS ENV MPI_HOME PATH_SUFFIXES bin)
  cmake_path(GET KILN_MPIRUN PARENT_PATH mpi_programs)
  # Only Open MPI has this header beside mpi.h; other MPIs have another binary interface.
  find_path(KILN_MPI_INCLUDE_DIR mpi_portable_platform.h HINTS ENV MPI_HOME "${mpi_programs}/.."
            PATHS /usr ${CMAKE_PREFIX_PATH}
            PATH_SUFFIXES include openmpi lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi/include
                          openmpi-${CMAKE_SYSTEM_PROCESSOR})
  if(KILN_MPI_INCLUDE_DIR)
    kiln_use(MPI "${KILN_MPI_INCLUDE_DIR}")
    if(KILN_MPIRUN)
      set(mpirun "${KILN_MPIRUN}")
    endif()
  endif()
endif()

# For a library that one source file uses. That gets KILN_<name>_FILE for dlopen: the versioned name
# of the library that the header describes. Further arguments are subfolders to search.
function(kiln_load_later name source header library package purpose)
  if(KILN_WITH_${name})
    find_path(KILN_${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN})
    find_library(KILN_${name}_LIBRARY ${library} PATH_SUFFIXES ${ARGN})
  endif()
  if(NOT KILN_WITH_${name} OR NOT KILN_${name}_INCLUDE_DIR OR NOT KILN_${name}_LIBRARY)
    message(STATUS "Kiln: without ${purpose}, which needs ${package}")
    return()
  endif()
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${KILN_${name}_LIBRARY}" OUTPUT_VARIABLE headers)
  string(REGEX MATCH "SONAME +([^\n]+)" found "${headers}")
  set(file "${CMAKE_MATCH_1}")
  file(REAL_PATH "${KILN_${name}_LIBRARY}" folder)
  cmake_path(GET folder PARENT_PATH folder)
  if(NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
    set(file "${folder}/${file}")
  endif()
  set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS KILN_${name}_FILE="${file}"
                              INCLUDE_DIRECTORIES "${KILN_${name}_INCLUDE_DIR}")
  message(STATUS "Kiln: with ${name} (${file})")
endfunction()

kiln_load_later(NETCDF io/netcdf/write.c netcdf_mem.h netcdf libnetcdf-dev posterior.nc)
kiln_load_later(HDF5 io/sparse/hdf5.c hdf5.h hdf5 libhdf5-dev "reading .h5ad" hdf5/serial)
kiln_load_later(ZIP io/sparse/zip.c zip.h zip libzip-dev "reading .npz")

foreach(name CUDA NCCL MPI)
  if(KILN_HAS_${name})
    message(STATUS "Kiln: with ${name} (${KILN_${name}_INCLUDE_DIR})")
  else()
    message(STATUS "Kiln: without ${name}")
  endif()
endforeach()
