/* What the placing of buffers knows of each. */
#ifndef KILN_TENSOR_SCHEDULE_MEMORY_H
#define KILN_TENSOR_SCHEDULE_MEMORY_H

#include "tensor/schedule/plan.h"

typedef struct kiln_buffer_use {
    kiln_buffer *buffer;
    int first, last;          /* launches */
    kiln_condition condition; /* without which nothing writes it */
    bool is_temporary;        /* nothing needs it before or after those */
    bool is_placed, is_shared;
    int64_t room; /* the bytes that it takes */
    int writer, *readers, reader_count;
    int ends[KILN_STREAMS]; /* one past its last launch on each */
    /* Of two histories of one carry, the second lies within the first's room, `lead` bytes on. */
    struct kiln_buffer_use *earlier;
    int64_t lead;
} kiln_buffer_use;

typedef struct kiln_placer {
    kiln_plan *plan;
    kiln_arena *arena;
    kiln_buffer_use *uses; /* by a buffer's number */
    int count;
    int launch; /* these two: that are being visited */
    const kiln_pass *pass;
} kiln_placer;

/* ---- memory.c ---- */

typedef void kiln_buffer_visitor(void *placer, kiln_buffer *buffer, bool writes);
void kiln_visit_launch(kiln_placer *p, int launch, kiln_buffer_visitor *visit);

/* ---- sharing.c ---- */

/* Places the region's shared buffers after its others. A GPU's launches get their waits and
 * streams. */
void kiln_share_memory(kiln_placer *p, kiln_region region);

#endif
