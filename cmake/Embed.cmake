# Run as a script: writes OUTPUT, a C table with the text of every file in FOLDER.
file(GLOB names RELATIVE "${FOLDER}" "${FOLDER}/*")
set(arrays "")
set(rows "")
set(number 0)
foreach(name IN LISTS names)
  file(READ "${FOLDER}/${name}" hex HEX)
  string(REGEX REPLACE "(................................................)" "\\1\"\n\"" hex "${hex}")
  string(REGEX REPLACE "([0-9a-f][0-9a-f])" "\\\\x\\1" escaped "${hex}")
  string(APPEND arrays "static const char file_${number}[] =\n\"${escaped}\";\n\n")
  string(APPEND rows "    {\"${name}\", file_${number}},\n")
  math(EXPR number "${number} + 1")
endforeach()
file(WRITE "${OUTPUT}"
     "/* Written by cmake/Embed.cmake. */\n#include \"tensor/toolchain/embedded.h\"\n\n${arrays}"
     "const kiln_embedded_file kiln_embedded_files[] = {\n${rows}    {NULL, NULL}};\n")
