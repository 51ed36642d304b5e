/* Filling a window with the rows that its steps will take. */
#include "tensor/backends/feed.h"

#include "base/clock.h"
#include "tensor/terms/transfer.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS_AT_ONCE = 1024 }; /* whose list stays in the nearest cache */

kiln_feed *kiln_feed_create(const kiln_plan *plan, int threads) {
    const kiln_compiler *compiler = &plan->compiler;
    size_t axis_count = (size_t)compiler->terms->axis_count;
    kiln_feed *feed =
        malloc(sizeof *feed + (size_t)compiler->buffer_count * sizeof(kiln_fed_array));
    if (!feed) return kiln_fail_memory(), NULL;
    *feed = (kiln_feed){.plan = plan,
                        .filled = {-1, -1},
                        .sent = {-1, -1},
                        .pool = kiln_thread_pool_create(threads),
                        .threads = threads,
                        .axes = kiln_calloc((size_t)threads * axis_count, sizeof(kiln_axis))};
    if (!feed->pool || !feed->axes) return kiln_feed_destroy(feed), NULL;
    for (size_t thread = 0; thread < (size_t)threads; thread++)
        memcpy(feed->axes + thread * axis_count, compiler->terms->axes,
               axis_count * sizeof(kiln_axis));
    for (int i = 0; i < compiler->buffer_count; i++) {
        const kiln_buffer *buffer = compiler->buffers[i];
        if (buffer->is_used && buffer->is_streamed)
            feed->arrays[feed->array_count++] =
                (kiln_fed_array){buffer, kiln_buffer_bytes(buffer) / 2, NULL};
    }
    return feed;
}

void kiln_feed_destroy(kiln_feed *feed) {
    if (!feed) return;
    kiln_thread_pool_destroy(feed->pool);
    free(feed->axes);
    free(feed);
}

int64_t kiln_feed_window(const kiln_feed *feed, int64_t step) {
    return step / feed->plan->compiler.graph->stream.steps;
}

typedef struct filling {
    const kiln_feed *feed;
    int64_t window;
} filling;

/* The rows for `count` places of the window, from `place` on. */
static void list_rows(const filling *f, int64_t place, int64_t count, int64_t *rows) {
    const kiln_compiler *compiler = &f->feed->plan->compiler;
    const kiln_streamed_batch *stream = &compiler->graph->stream;
    const kiln_axis *batch = &compiler->terms->axes[stream->batch];
    for (int64_t done = 0, length; done < count; done += length) {
        int64_t stratum = (place + done) / stream->steps, step = (place + done) % stream->steps;
        length = stream->steps - step < count - done ? stream->steps - step : count - done;
        kiln_stratum_rows(&compiler->terms->graph->plates[batch->label], compiler->seed_key,
                          batch->offset + stratum, f->window * stream->steps + step, length,
                          rows + done);
    }
}

/* A few rows at a time stand for the whole of the windows' axis. */
static void fill_part(void *context, int thread) {
    const filling *f = context;
    const kiln_feed *feed = f->feed;
    const kiln_streamed_batch *stream = &feed->plan->compiler.graph->stream;
    kiln_terms terms = *feed->plan->compiler.terms;
    terms.axes = feed->axes + (ptrdiff_t)thread * terms.axis_count;
    kiln_axis *part = &terms.axes[stream->windows];
    int64_t rows[ROWS_AT_ONCE], places = terms.axes[stream->batch].local * stream->steps;
    int64_t end = places * (thread + 1) / feed->threads;
    part->order = rows;
    for (int64_t place = places * thread / feed->threads; place < end; place += part->local) {
        part->local = end - place < ROWS_AT_ONCE ? end - place : ROWS_AT_ONCE;
        list_rows(f, place, part->local, rows);
        for (const kiln_fed_array *a = feed->arrays; a < feed->arrays + feed->array_count; a++) {
            const kiln_layout *layout = &a->buffer->layout;
            int64_t row_bytes =
                kiln_layout_stride(layout, stream->windows) * kiln_element_bytes(layout);
            kiln_pack(&terms, a->buffer->term->dims, a->buffer->term->node->source, layout,
                      a->host + f->window % 2 * a->half_bytes + place * row_bytes);
        }
    }
    part->order = NULL;
}

void kiln_feed_fill(kiln_feed *feed, int64_t window) {
    if (feed->filled[window % 2] == window) return;
    double start = kiln_clock_seconds();
    kiln_thread_pool_run(feed->pool, fill_part, &(filling){feed, window});
    feed->filled[window % 2] = window;
    feed->fills++;
    feed->seconds += kiln_clock_seconds() - start;
}

void kiln_feed_describe(const kiln_feed *feed, kiln_text *text) {
    double steps = (double)feed->plan->compiler.graph->stream.steps, bytes = 0;
    for (int i = 0; i < feed->array_count; i++) bytes += (double)feed->arrays[i].half_bytes;
    kiln_text_add(text, "%15.1f on the host, to gather %.0f bytes of streamed rows\n",
                  1e6 * feed->seconds / (double)feed->fills / steps, bytes / steps);
}
