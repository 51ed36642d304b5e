/* Sums of products that are large on every side, which a library computes. */
#ifndef KILN_TENSOR_TERMS_PRODUCTS_H
#define KILN_TENSOR_TERMS_PRODUCTS_H

#include "tensor/machine/machine.h"
#include "tensor/terms/term.h"

/* result[batch, m, n] = the sum over k of a[batch, m, k] * b[batch, k, n]. The time of a scan whose
 * body holds the product is in none of the sets. */
typedef struct kiln_product_axes {
    kiln_axes batch, m, n, k;
} kiln_product_axes;

kiln_product_axes kiln_axes_of_product(const kiln_term *product, kiln_axes a, kiln_axes b);

/* Whether the sum is such a product, under any masks and with its factors in any grouping. */
bool kiln_sum_is_product(const kiln_terms *terms, const kiln_term *sum);
/* Whether it is large enough for this machine too. */
bool kiln_library_takes(const kiln_machine *machine, const kiln_terms *terms, const kiln_term *sum);
/* That sum as a contraction term, in[0] times in[1] summed `over`, with its sign. Unless it
 * `is_called`, it stays a sum, of operands that bear its masks; or is NULL if they cannot. */
kiln_term *kiln_sum_as_contraction(kiln_terms *terms, const kiln_term *sum, bool is_called);
/* A library cannot mask a NaN or an infinity of one operand by the other's axes, so in a
 * contraction it spoils more results than it should. That is as good in a gradient, which is then
 * refused whole. This keeps such sums in x, a model's own, as loops. */
kiln_term *kiln_keep_infinite_sums(kiln_terms *terms, kiln_term *x);
/* Operands that have lost axes give a plain sum. */
kiln_term *kiln_term_contract(kiln_terms *terms, kiln_term *a, kiln_term *b, kiln_axes over);

#endif
