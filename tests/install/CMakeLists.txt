# A user's project, built by check.sh against the installed package.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES C)
find_package(kiln 0.1 REQUIRED)
add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE kiln::kiln)
add_executable(radon ../../examples/radon.c)
target_link_libraries(radon PRIVATE kiln::kiln)
