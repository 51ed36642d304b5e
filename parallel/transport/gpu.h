/* The little that workers need from a GPU. It is a table so that a machine without one can run
 * the same code on host memory. */
#ifndef KILN_PARALLEL_TRANSPORT_GPU_H
#define KILN_PARALLEL_TRANSPORT_GPU_H

#include "base/error.h"

enum { KILN_BUS_ID_BYTES = 32 };

typedef struct kiln_gpu_api {
    kiln_status (*bus_id)(int ordinal, char id[KILN_BUS_ID_BYTES]);
    /* Makes the GPU current on this thread, until leave() is given what this stored. */
    kiln_status (*enter)(int ordinal, void **previous);
    void (*leave)(void *previous);
    kiln_status (*query)(void *stream, bool *idle);
    kiln_status (*pin)(size_t bytes, void **memory);
    void (*unpin)(void *memory);
    /* Queued on the stream; the host's side is pinned. */
    kiln_status (*download)(void *host, const void *device, size_t bytes, void *stream);
    kiln_status (*upload)(void *device, const void *host, size_t bytes, void *stream);
} kiln_gpu_api;

/* NULL, with an error, without a driver. */
const kiln_gpu_api *kiln_gpu_driver(void);

#endif
