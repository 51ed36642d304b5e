/* GPUs made of host memory, and the loading of the NCCL double that works on them. */
#include "tests/support/workers.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double_controls *nccl;
static atomic_int unsafe_frees;

/* As a context is, the current GPU is a pointer: into this array, or NULL. */
static char contexts[KILN_MAX_GPUS];
static _Thread_local char *current;

static int current_device(void) { return current ? (int)(current - contexts) : -1; }

const double_controls *use_nccl_double(int version, bool on_host) {
    const char *path = KILN_TEST_BINARY_DIR "/double_nccl.so";
    void *library = dlopen(path, RTLD_NOW);
    nccl = library ? dlsym(library, "double_nccl") : NULL;
    if (!nccl) return NULL;
    nccl->reset(version, on_host ? current_device : NULL);
    unsafe_frees = 0;
    setenv("KILN_NCCL_LIBRARY", path, 1);
    return nccl;
}

int host_gpu_unsafe_frees(void) { return unsafe_frees; }

static kiln_status bus_id(int ordinal, char id[KILN_BUS_ID_BYTES]) {
    snprintf(id, KILN_BUS_ID_BYTES, "host-%d", ordinal);
    return KILN_OK;
}

static kiln_status enter(int ordinal, void **previous) {
    *previous = current;
    current = &contexts[ordinal];
    return KILN_OK;
}

static void leave(void *previous) { current = previous; }

static kiln_status query(void *stream, bool *idle) {
    REQUIRE(current);
    *idle = !nccl || !nccl->stream_is_busy(stream);
    return KILN_OK;
}

static kiln_status pin(size_t bytes, void **memory) {
    REQUIRE(current);
    *memory = malloc(bytes);
    return *memory ? KILN_OK : kiln_fail_memory();
}

static void unpin(void *memory) {
    if (nccl && nccl->counts().unfinished > 0) unsafe_frees++;
    free(memory);
}

static kiln_status copy(void *to, const void *from, size_t bytes, void *stream) {
    bool idle = false;
    REQUIRE(query(stream, &idle) == KILN_OK && idle);
    memcpy(to, from, bytes);
    return KILN_OK;
}

const kiln_gpu_api host_gpus = {bus_id, enter, leave, query, pin, unpin, copy, copy};
