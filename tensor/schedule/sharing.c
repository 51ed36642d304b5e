/* Temporaries that are never needed at once share their memory. On a GPU that decides which
 * launches must wait for which. */
#include "tensor/schedule/memory.h"

#include <stdlib.h>

/* ---- Packing ---- */

typedef struct use_list {
    kiln_buffer_use **items;
    int count;
} use_list;

/* Whatever reads the one that was not written throws the values away. */
static bool are_exclusive(const kiln_buffer_use *a, const kiln_buffer_use *b) {
    return a->condition.test && a->condition.test == b->condition.test &&
           a->condition.value != b->condition.value;
}

static bool overlap(const kiln_buffer_use *a, const kiln_buffer_use *b) {
    return a->buffer->offset < b->buffer->offset + b->room &&
           b->buffer->offset < a->buffer->offset + a->room;
}

static int by_room(const void *left, const void *right) {
    const kiln_buffer_use *a = *(kiln_buffer_use *const *)left,
                          *b = *(kiln_buffer_use *const *)right;
    if (a->room != b->room) return a->room < b->room ? 1 : -1;
    return a->first != b->first ? a->first - b->first : a->buffer->number - b->buffer->number;
}

enum { BY_STREAMS = -1 };

/* Whether `a` has been free for `rest` launches when `b` is first written; or BY_STREAMS, whether
 * all of its launches are sure to have ended. */
static bool is_over_before(const kiln_placer *p, const kiln_buffer_use *a, const kiln_buffer_use *b,
                           int rest) {
    if (rest != BY_STREAMS) return a->last + rest < b->first;
    for (int s = 0; s < KILN_STREAMS; s++)
        if (a->ends[s] > p->plan->launches[b->first].ended[s]) return false;
    return a->last < b->first;
}

/* Each in turn takes the lowest free place from `start`. Returns the end of them all. */
static int64_t pack(const kiln_placer *p, use_list list, int64_t start, int rest) {
    kiln_buffer_use **placed =
        KILN_NEW(p->arena, kiln_buffer_use *, list.count); /* by their offsets */
    int64_t end = start;
    for (int i = 0; i < list.count; i++) {
        kiln_buffer_use *own = list.items[i];
        int64_t *offset = &own->buffer->offset;
        *offset = start;
        for (int j = 0; j < i; j++)
            if (overlap(own, placed[j]) && !are_exclusive(own, placed[j]) &&
                !is_over_before(p, own, placed[j], rest) &&
                !is_over_before(p, placed[j], own, rest))
                *offset = placed[j]->buffer->offset + placed[j]->room;
        int at = i;
        for (; at && placed[at - 1]->buffer->offset > *offset; at--) placed[at] = placed[at - 1];
        placed[at] = own;
        if (*offset + own->room > end) end = *offset + own->room;
    }
    return end;
}

/* The region's temporaries of at least that many bytes, the largest first. */
static use_list shared_in(const kiln_placer *p, kiln_region region, int64_t least) {
    use_list list = {0};
    for (int i = 0; i < p->count; i++)
        if (p->uses[i].is_shared && p->uses[i].room >= least && p->uses[i].buffer->region == region)
            KILN_PUSH(p->arena, list.items, list.count, &p->uses[i]);
    if (list.count) qsort(list.items, (size_t)list.count, sizeof(kiln_buffer_use *), by_room);
    return list;
}

/* On a GPU, memory that is used again soon orders launches that could overlap. So it rests for as
 * long as costs little, beside both the temporaries and all the memory. */
static void pack_with_rests(const kiln_placer *p, use_list list, int64_t start) {
    enum { LONGEST_REST = 16, PARTS_OF_ALL = 32, PARTS_OF_TEMPORARIES = 16, FEW_BYTES = 8 << 20 };
    int64_t least = pack(p, list, start, 0), spare = (least - start) / PARTS_OF_TEMPORARIES;
    if (spare < FEW_BYTES) spare = FEW_BYTES;
    if (spare > least / PARTS_OF_ALL) spare = least / PARTS_OF_ALL;
    for (int rest = LONGEST_REST; pack(p, list, start, rest) > least + spare;) rest /= 2;
}

/* ---- Waiting ---- */

static kiln_buffer_use *use_of(const kiln_placer *p, const kiln_buffer *buffer) {
    kiln_buffer_use *own = &p->uses[buffer->number];
    return own->earlier ? own->earlier : own;
}

static void wait_for(const kiln_placer *p, int earlier) {
    kiln_launch *launch = &p->plan->launches[p->launch];
    for (int i = 0; i < launch->after_count; i++)
        if (launch->after[i] == earlier) return;
    if (earlier != p->launch) KILN_PUSH(p->arena, launch->after, launch->after_count, earlier);
}

static void wait_for_all(const kiln_placer *p, const kiln_buffer_use *of) {
    if (of->writer) wait_for(p, of->writer - 1);
    for (int i = 0; i < of->reader_count; i++) wait_for(p, of->readers[i]);
}

static bool is_large(const kiln_buffer_use *own) {
    return own->is_shared && own->room >= KILN_GPU_REUSED && own->buffer->region == KILN_KEPT;
}

/* A step reads one half of a variable and writes the other. */
static void note_waits(void *context, kiln_buffer *buffer, bool writes) {
    const kiln_placer *p = context;
    kiln_buffer_use *own = use_of(p, buffer);
    if (buffer->half && !buffer->by_turn) return;
    if (!writes) {
        if (own->writer) wait_for(p, own->writer - 1);
        KILN_PUSH(p->arena, own->readers, own->reader_count, p->launch);
        return;
    }
    wait_for_all(p, own);
    for (int i = 0; is_large(own) && i < p->count; i++)
        if (is_large(&p->uses[i]) && overlap(own, &p->uses[i]) && !are_exclusive(own, &p->uses[i]))
            wait_for_all(p, &p->uses[i]);
    own->writer = p->launch + 1;
    own->readers = NULL;
    own->reader_count = 0;
}

static void note_stream(void *context, kiln_buffer *buffer, bool writes) {
    (void)writes;
    const kiln_placer *p = context;
    use_of(p, buffer)->ends[p->plan->launches[p->launch].stream] = p->launch + 1;
}

/* A sort's few blocks would find no room beside a large pass, and then crowd together. So the next
 * such pass waits for the keys too, and the two start at once. */
static void make_way_for_sort(kiln_placer *p, const kiln_launch *sort) {
    const kiln_plan *plan = p->plan;
    for (p->launch = (int)(sort - plan->launches); p->launch < plan->launch_count; p->launch++) {
        const kiln_launch *next = &plan->launches[p->launch];
        if (!next->pass_count || !next->passes[0]->kernel ||
            *next->blocks < plan->compiler.machine.cores)
            continue;
        for (int i = 0; i < sort->after_count; i++) wait_for(p, sort->after[i]);
        return;
    }
}

/* Only large temporaries are worth a wait. */
static void order_launches(kiln_placer *p, int64_t start) {
    pack_with_rests(p, shared_in(p, KILN_KEPT, KILN_GPU_REUSED), start);
    for (int l = 0; l < p->plan->launch_count; l++)
        if (!p->plan->launches[l].once) kiln_visit_launch(p, l, note_waits);
    for (const kiln_launch *l = p->plan->launches; l < p->plan->launches + p->plan->launch_count;
         l++)
        if (l->pass_count && l->passes[0]->kind == KILN_PASS_SORT) make_way_for_sort(p, l);
    kiln_choose_streams(p->plan);
    for (int l = 0; l < p->plan->launch_count; l++) kiln_visit_launch(p, l, note_stream);
}

/* Once a GPU's launches have their order, temporaries of any size share wherever it allows. */
void kiln_share_memory(kiln_placer *p, kiln_region region) {
    int64_t *bytes = &p->plan->region_bytes[region];
    bool has_streams = p->plan->compiler.machine.gpu && region == KILN_KEPT;
    if (has_streams) order_launches(p, *bytes);
    *bytes = pack(p, shared_in(p, region, 0), *bytes, has_streams ? BY_STREAMS : 0);
}
