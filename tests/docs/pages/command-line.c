/* Runs the fragment of docs/command-line.md, which is a `main`. */
#include "scaffold.h"

#define radon pooled
#define main page_main
#include "page/the-command-line.c"
#undef main

int main(void) {
    return page_main(4, (char *[]){"radon", "describe", "--data", "radon.csv", NULL});
}
