/* The rewrites that fit a step's terms to a machine, before anything is stored or fused. What they
 * leave has contractions, library factors, hoisted data, and only scatters that a kernel can add.
 */
#ifndef KILN_TENSOR_REWRITE_REWRITE_H
#define KILN_TENSOR_REWRITE_REWRITE_H

#include "tensor/machine/machine.h"
#include "tensor/terms/ordered.h"
#include "tensor/terms/step.h"

/* Rows sorted by a key, and cut into chunks that each hold one key. */
typedef struct kiln_segments {
    int axis, target;
    kiln_term *key;
    int64_t chunks, most_chunks;           /* the second: of any one group */
    const int64_t *starts, *keys, *firsts; /* by chunk, by chunk, and by group */
    struct kiln_buffer *start_buffer, *key_buffer, *first_buffer;
} kiln_segments;

/* A step on its way to a machine. All that it holds lives in the terms' arena. */
typedef struct kiln_compiler {
    kiln_step_graph *graph;
    kiln_terms *terms;
    kiln_machine machine;
    int64_t seed_key;
    double vast; /* see kiln_is_vast */
    kiln_segments **segments;
    struct kiln_buffer **buffers;
    /* A library's layout for some axes, which other tensors with those axes then follow. */
    struct kiln_habit {
        kiln_axes axes;
        const struct kiln_order *order;
    } * habits;
    int segments_count, buffer_count, habit_count;
} kiln_compiler;

/* Runs those below in order, and partitions the step among its workers on the way. */
void kiln_rewrite_step(kiln_compiler *compiler);

void kiln_sum_entries(kiln_compiler *compiler);       /* entries.c */
void kiln_keep_compact(kiln_compiler *compiler);      /* compact.c */
void kiln_invert_scatters(kiln_compiler *compiler);   /* inverses.c */
void kiln_sort_scatters(kiln_compiler *compiler);     /* segments.c */
void kiln_recompute_gathers(kiln_compiler *compiler); /* gathers.c */
void kiln_place_scans(kiln_compiler *compiler);       /* scans.c */
void kiln_call_libraries(kiln_compiler *compiler);    /* libraries.c */
void kiln_tile_products(kiln_compiler *compiler);     /* tiles.c */
void kiln_hoist_statics(kiln_compiler *compiler);     /* statics.c */
void kiln_take_prefixes(kiln_compiler *compiler);     /* prefixes.c */
void kiln_lower_scatters(kiln_compiler *compiler);    /* keys.c */

/* ---- compact.c ---- */

enum { KILN_FREELY_EXPANDED = 1 << 22 }; /* elements */

/* Whether storing the term would take as many elements as a large narrow or sparse array has. */
bool kiln_is_vast(const kiln_compiler *compiler, const kiln_term *term);

/* ---- segments.c ---- */

/* The sorted rows along which the scatter adds up, or NULL. */
kiln_segments *kiln_segments_of(const kiln_compiler *compiler, const kiln_term *scatter);

/* ---- gathers.c ---- */

/* x at those indices, computed there if that is cheaper than to store all of x and to fetch its
 * elements at random. The replacement, unless it is empty, stands for one of x's parts. */
kiln_term *kiln_permuted(kiln_compiler *compiler, kiln_term *x, kiln_indices at,
                         kiln_replacement known);

/* ---- scans.c ---- */

/* Whether the term is in the body of a scan that launches ordinary passes at each step. */
bool kiln_is_stepwise(const kiln_terms *terms, const kiln_term *term);
/* The axes across which the term reads its operands, if one kernel computes both. */
kiln_axes kiln_mixed_axes(kiln_terms *terms, const kiln_term *term);
/* The axes along which a scan's work is independent. */
kiln_axes kiln_series_axes(kiln_terms *terms, const kiln_term *scan);

/* The context of a rule that needs to know how many terms use each. */
typedef struct kiln_users {
    const kiln_machine *machine;
    const int *counts; /* by the id of a term as it was */
} kiln_users;
void kiln_rewrite_by_users(kiln_compiler *compiler, kiln_rule *rule);

#endif
