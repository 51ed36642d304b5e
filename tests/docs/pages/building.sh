# shellcheck shell=sh
# Configures the page's CMake against a stand-in. tests/install/packages.sh fetches the real Kiln.
after() {
    cp radon.c model.c
    mkdir stand-in
    echo 'add_library(kiln::kiln INTERFACE IMPORTED GLOBAL)' >stand-in/CMakeLists.txt
    printf 'cmake_minimum_required(VERSION 3.20)\nproject(model C)\n' >CMakeLists.txt
    block "using-the-installed-library.cmake" >>CMakeLists.txt
    run cmake -B build -Durl=none -Dcommit=none -DFETCHCONTENT_SOURCE_DIR_KILN="$PWD/stand-in"
}
