/* The command line. Linked with Kiln 0.1.0, it wrote homes_0.1.0/. */
#include "homes.h"

int main(int argc, char **argv) { return kiln_main(argc, argv, .model = homes); }
