/* The controls of the NCCL test double. A test finds the table as the symbol "double_nccl". */
#ifndef KILN_TESTS_PARALLEL_DOUBLE_NCCL_H
#define KILN_TESTS_PARALLEL_DOUBLE_NCCL_H

#include <stdbool.h>

typedef struct double_counts {
    int started, alive; /* communicators */
    int groups, sums;   /* launched so far */
    int unfinished;     /* groups */
} double_counts;

typedef struct double_controls {
    /* Forgets all communicators. With `current_device`, buffers are host memory and a stream is
     * any address; with NULL, both belong to the CUDA driver. */
    void (*reset)(int version, int (*current_device)(void));
    /* The first rule that was broken, or "". */
    const char *(*violation)(void);
    double_counts (*counts)(void);
    /* On host memory, sums advance only while their own thread asks this or polls. */
    bool (*stream_is_busy)(void *stream);
    /* This thread's communicator reports a network fault from now on. */
    void (*cut_network)(void);
} double_controls;

#endif
