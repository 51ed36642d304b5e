/* Fusion. A *root* is a term that may be stored; all others are computed by each kernel that needs
 * them. Every root starts as a group of its own, and groups merge while that saves time. A root is
 * stored in the end only if another group, or the program, needs it. */
#ifndef KILN_TENSOR_SCHEDULE_FUSION_H
#define KILN_TENSOR_SCHEDULE_FUSION_H

#include "tensor/loops/kernel.h"

typedef enum kiln_phase { KILN_ONCE, KILN_EACH_STEP, KILN_AT_COMMIT } kiln_phase;

typedef enum kiln_fed { KILN_A_PRODUCT, KILN_A_LARGE_PASS, KILN_A_SORT } kiln_fed;

typedef struct kiln_group {
    kiln_term_list roots;
    kiln_term_list inputs, whole_inputs; /* the second: those that no kernel can share with it */
    kiln_phase phase;
    kiln_condition condition;
    kiln_axes fixed, domain; /* the second: the largest of its roots' */
    double volume, size;     /* of that domain; in terms */
    bool is_sealed;          /* a library call, an exchange or a scan, which nothing joins */
    bool is_plain;           /* it has only elementwise terms and gathers, on one domain */
    bool starts_first; /* it computes the scalars that it needs, so as to wait for no other pass */
    bool feeds[3];     /* by kiln_fed; directly or not */
    bool is_costed;
    double time;
    kiln_spread spread;

    struct kiln_group **refused; /* those that it would not gain by joining */
    int refused_count, mark;
    bool is_marked, is_reached, is_ordered;
} kiln_group;

/* What is known of each term, by id. */
typedef struct kiln_term_notes {
    bool is_root, is_wanted;  /* the second: by the program, or by a stepwise scan */
    double size;              /* of a root: the terms that it takes, with shared ones shared out */
    kiln_group *group;        /* of a root */
    kiln_term_list users;     /* the roots that read it */
    kiln_group *computed_by;  /* the first in order that computes it */
    kiln_condition condition; /* without which nothing needs it */
    int visit;
} kiln_term_notes;

typedef struct kiln_fusion {
    kiln_compiler *compiler;
    kiln_terms *terms;
    kiln_term_notes *notes;
    bool *is_layer_axis; /* by axis: a matrix product has it, and it is not tall */
    int visit, mark;
} kiln_fusion;

typedef struct kiln_group_list {
    kiln_group **items;
    int count;
} kiln_group_list;

/* ---- conditions.c ---- */

void kiln_find_conditions(kiln_fusion *fusion, kiln_term_list list);

/* ---- roots.c ---- */

void kiln_choose_roots(kiln_fusion *fusion, kiln_term_list list);
/* What one kernel for these roots would compute, load and store. `whole` may be NULL; else it gets
 * those of the reads that are taken whole, which the kernel cannot also compute. */
kiln_body kiln_body_of(kiln_fusion *fusion, kiln_term_list roots, const kiln_group *like,
                       kiln_term_list *whole);
/* A rough count of the instructions behind one element, back to roots and loads; at most `cap`. */
int kiln_weight_of(const kiln_fusion *fusion, const kiln_term *term, int cap);

/* ---- merging.c ---- */

/* Makes a group of the roots, which has no inputs until `kiln_connect_groups`. */
kiln_group *kiln_add_group(kiln_fusion *fusion, kiln_group_list *groups, kiln_term_list roots,
                           kiln_phase phase, kiln_axes fixed);
void kiln_connect_groups(kiln_fusion *fusion, kiln_group_list groups);
kiln_group_list kiln_merge_groups(kiln_fusion *fusion, kiln_group_list groups);
/* Sets its time and spread, unless they are known. */
void kiln_cost_group(kiln_fusion *fusion, kiln_group *group);
/* The group, at the same level and phase as `reader`, that makes the term; or NULL. */
kiln_group *kiln_producer(const kiln_fusion *fusion, const kiln_group *reader,
                          const kiln_term *term);
/* Notes in every group that it follows from, that they feed such a one. */
void kiln_mark_feeders(kiln_fusion *fusion, const kiln_group *group, kiln_fed what);

#endif
