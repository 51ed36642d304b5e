/* What the fuzz targets share. A target stops at a broken promise, as well as at a crash. */
#ifndef KILN_TESTS_FUZZ_FUZZING_H
#define KILN_TESTS_FUZZ_FUZZING_H

#include "io/data/data.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

#define FUZZ_REQUIRE(condition)                                                                    \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: %s fails; the error is '%s'\n", __FILE__, __LINE__,    \
                            #condition, kiln_error()),                                             \
                    abort()))

/* Makes the bytes a file of that name, and returns its path. A target has one such file. */
const char *fuzz_write(const char *name, const void *bytes, size_t count);
/* The same, but if the bytes are a JSON header, a NUL and the arrays, they get their length before
 * them, and a checksum over their last four if `sealed`. Mutations would never get those right. */
const char *fuzz_write_safetensors(const char *name, const uint8_t *bytes, size_t count,
                                   bool sealed);
/* Moves a safetensors file into the corpus, in that form. Such seeds are written afresh by each
 * run, so that they follow the format as it grows. */
void fuzz_keep_seed(const char *written, const char *seed);
/* Holds the file, and goes with all that it holds when the target ends. */
const char *fuzz_folder(void);

/* Reads the file, and each array as numbers, indices and codes. A refusal must name the file. */
void fuzz_read_data(const char *path);

/* A small model with levels, a frozen value, a minibatch and local latents, and its data. */
void fuzz_model(void *context);
const kiln_data *fuzz_model_data(void);

#endif
