/* A program built against the installed library: it succeeds if headers and library agree. */
#include <kiln/base.h>

#include <string.h>

int main(void) { return strcmp(kiln_version(), KILN_VERSION) != 0; }
