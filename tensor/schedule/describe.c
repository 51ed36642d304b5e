/* A plan in words: one line for each pass, with what it waits for. */
#include "tensor/schedule/paired.h"
#include "tensor/terms/products.h"

#include <inttypes.h>

static const char *plural(int64_t count) { return count == 1 ? "" : "s"; }

static void describe_kernel(kiln_terms *terms, const kiln_pass *pass, kiln_text *text) {
    const kiln_kernel *k = pass->kernel;
    const kiln_term *first = pass->body.stores.items[0];
    const char *rows = "";
    for (int i = 0; i < k->spread.rows.count; i++)
        rows = kiln_arena_format(&terms->arena, "%s%s%s", rows, i ? ", " : "",
                                 kiln_axis_name(terms, k->spread.rows.axes[i]));
    if (first->op == KILN_OP_HISTORY)
        kiln_text_add(text, "%sscan over %s%s%s", first->in[0]->value ? "backward " : "",
                      kiln_axis_name(terms, first->in[0]->axis), *rows ? " for each of " : "",
                      rows);
    else if (*rows)
        kiln_text_add(text, "%s over %s", pass->puts ? "commit" : "pass", rows);
    else
        kiln_text_add(text, k->loop_count ? "one row" : "scalars");
    if (k->segments)
        kiln_text_add(text, " sorted by %s", kiln_axis_name(terms, k->segments->target));
    if (k->spread.laned.count)
        kiln_text_add(text, ", %d lanes across %s", k->spread.lanes,
                      kiln_axes_format(terms, k->spread.laned));
    if (kiln_axes_has(k->spread.laned, k->spread.tiled))
        kiln_text_add(text, " in %d tiles", k->spread.tiles);
    else if (k->spread.tiles > 1)
        kiln_text_add(text, ", blocks for each of %s", kiln_axis_name(terms, k->spread.tiled));
    if (k->spread.rows_at_once > 1)
        kiln_text_add(text, ", %d rows at once", k->spread.rows_at_once);
    int stores = pass->body.stores.count - k->sum_count;
    kiln_text_add(text, ": %d op%s, %d sum%s, %d store%s", pass->body.terms.count,
                  plural(pass->body.terms.count), k->sum_count, plural(k->sum_count), stores,
                  plural(stores));
}

static void describe_product(kiln_terms *terms, const kiln_pass *pass, kiln_text *text) {
    const kiln_term *term = pass->body.stores.items[0];
    kiln_product_axes p = kiln_axes_of_product(term, term->in[0]->axes, term->in[1]->axes);
    kiln_text_add(text, "matrix product of %s by %s, over %s", kiln_axes_format(terms, p.m),
                  kiln_axes_format(terms, p.n), kiln_axes_format(terms, p.k));
    if (p.batch.count) kiln_text_add(text, ", for each of %s", kiln_axes_format(terms, p.batch));
    const kiln_tiling *t = &pass->tiling;
    if (t->method == KILN_BY_SPLITTING)
        kiln_text_add(text, ": tiles of %d by %d by %d%s, %d slice%s", t->threads / 2, t->columns,
                      16 * t->runs, t->turned ? " turned" : "", t->slices, plural(t->slices));
}

static void describe_need(kiln_terms *terms, const kiln_pass *pass, kiln_text *text) {
    const kiln_term *need = NULL;
    for (int i = 0; i < pass->body.reads.count; i++) {
        const kiln_term *read = pass->body.reads.items[i];
        if (read->arity && read->is_static == pass->body.once && (!need || read->id > need->id))
            need = read;
    }
    if (!need) return;
    if (need->op == KILN_OP_ALL_REDUCE)
        kiln_text_add(text, "; needs the all-reduce");
    else if (need->op == KILN_OP_CONTRACT)
        kiln_text_add(text, "; needs a matrix product");
    else if (need->op == KILN_OP_HISTORY)
        kiln_text_add(text, "; needs a scan");
    else if (need->over.count)
        kiln_text_add(text, "; needs a sum over %s",
                      kiln_axes_format(terms, kiln_axes_minus(need->over, need->axes)));
    else if (need->axes.count)
        kiln_text_add(text, "; needs all of %s", kiln_axes_format(terms, need->axes));
    else
        kiln_text_add(text, "; needs a scalar");
}

void kiln_pass_describe(const kiln_plan *plan, const kiln_pass *pass, kiln_text *text) {
    static const char *const names[] = {[KILN_PASS_FACTOR] = "Cholesky factor of",
                                        [KILN_PASS_SOLVE] = "triangular solve for",
                                        [KILN_PASS_JOIN_SLICES] = "add up the slices of",
                                        [KILN_PASS_FIRST] = "find equal keys:",
                                        [KILN_PASS_SORT] = "sort keys:",
                                        [KILN_PASS_MERGE] = "merge keys:",
                                        [KILN_PASS_RUN_STARTS] = "find the keys of",
                                        [KILN_PASS_PREFIX] = "linear recurrence over",
                                        [KILN_PASS_PREFIX_SPANS] = "compose the spans of",
                                        [KILN_PASS_RUN_SUMS] = "sum by key:",
                                        [KILN_PASS_RUN_CARRY] = "join the sums by key:"};
    kiln_terms *terms = plan->compiler.terms;
    if (pass->body.condition.test)
        kiln_text_add(text, "%s t%d, ", pass->body.condition.value ? "if" : "unless",
                      pass->body.condition.test->id);
    if (pass->scan)
        kiln_text_add(text, "at each step of %s, ", kiln_axis_name(terms, pass->scan->axis));
    if (pass->pairing)
        kiln_text_add(text, "between products over %s, ",
                      kiln_axis_name(terms, pass->pairing->depth));
    if (pass->kind == KILN_PASS_KERNEL)
        describe_kernel(terms, pass, text);
    else if (pass->kind == KILN_PASS_PRODUCT)
        describe_product(terms, pass, text);
    else if (pass->kind == KILN_PASS_EXCHANGE)
        kiln_text_add(text, "all-reduce of %" PRId64 " bytes",
                      kiln_buffer_bytes(&pass->wide) + kiln_buffer_bytes(&pass->narrow));
    else if (pass->kind == KILN_PASS_FINISH)
        kiln_text_add(text, "finish %d sum%s", pass->sum_count, plural(pass->sum_count));
    else
        kiln_text_add(text, "%s %s", names[pass->kind],
                      kiln_axes_format(terms, pass->body.stores.items[0]->axes));
    int after = pass->to ? 0 : pass->epilogue.terms.count;
    if (after) kiln_text_add(text, ", then %d op%s", after, plural(after));
}

void kiln_plan_describe(const kiln_plan *plan, kiln_text *text) {
    for (int l = 0, number = 0; l < plan->launch_count; l++) {
        const kiln_launch *launch = &plan->launches[l];
        number += !launch->once;
        for (int p = 0; p < launch->pass_count; p++) {
            if (launch->once)
                kiln_text_add(text, "once  ");
            else if (p)
                kiln_text_add(text, "      ");
            else
                kiln_text_add(text, "%4d  ", number);
            kiln_pass_describe(plan, launch->passes[p], text);
            describe_need(plan->compiler.terms, launch->passes[p], text);
            kiln_text_add(text, "\n");
        }
    }
}
