/* Streaming. Over a window of steps, each stratum of a minibatch reads one block of neighbouring
 * rows, from a random start. So a device needs only two windows of the data, the one in use and the
 * next, and its steps take the very rows that they would take from all of it. */
#ifndef KILN_TENSOR_BACKENDS_FEED_H
#define KILN_TENSOR_BACKENDS_FEED_H

#include "base/thread_pool.h"
#include "tensor/schedule/plan.h"

/* One streamed array. Its buffer holds the even windows in one half, and the odd in the other. */
typedef struct kiln_fed_array {
    const kiln_buffer *buffer;
    int64_t half_bytes;
    char *host; /* where both halves are filled; the backend sets it */
} kiln_fed_array;

typedef struct kiln_feed {
    const kiln_plan *plan;
    int64_t filled[2]; /* the window in each of the host's halves, or -1 */
    int64_t sent[2];   /* likewise on a GPU */
    int64_t sending;   /* the last of those to be sent, which may be on its way still */
    int64_t fills;     /* so far, */
    double seconds;    /* and their time */
    kiln_thread_pool *pool;
    int threads;
    kiln_axis *axes; /* a copy of the terms' for each thread */
    int array_count;
    kiln_fed_array arrays[];
} kiln_feed;

/* For a plan that streams; NULL on failure. */
kiln_feed *kiln_feed_create(const kiln_plan *plan, int threads);
void kiln_feed_destroy(kiln_feed *feed);
int64_t kiln_feed_window(const kiln_feed *feed, int64_t step);
/* Copies the window's rows to its half on the host, unless they are there. */
void kiln_feed_fill(kiln_feed *feed, int64_t window);
void kiln_feed_describe(const kiln_feed *feed, kiln_text *text); /* its cost for each step */

#endif
