/* Models of posteriordb (https://github.com/stan-dev/posteriordb), written with the public API.
 * Their data and reference posteriors are not part of Kiln. They are read from the folder that
 * KILN_POSTERIORDB names, which holds NAME/data.json and NAME/reference.csv for each. */
#ifndef KILN_BENCH_POSTERIORS_H
#define KILN_BENCH_POSTERIORS_H

#include <kiln/kiln.h>

typedef struct posterior {
    const char *name; /* posteriordb's, and its folder's */
    kiln_model model; /* needs no context */
} posterior;

/* By name; NULL past the last. */
const posterior *posterior_at(int index);
/* By its whole name, or by a part that no other name has, such as "arma". Otherwise NULL. */
const posterior *posterior_find(const char *name);

/* KILN_POSTERIORDB, or NULL if it is not set: a test then skips. */
const char *posterior_folder(void);
/* The caller destroys it. NULL on failure, after printing why. */
kiln_data *posterior_data(const posterior *of);

/* One reported number. Sites bear the reference's names, so beta[2] is element 1 of site "beta". */
typedef struct posterior_quantity {
    char name[32], site[32];
    int64_t element;
    double mean, sd, q05, q50, q95, mcse_mean;
} posterior_quantity;

enum { POSTERIOR_MAX_QUANTITIES = 32 };

typedef struct posterior_reference {
    int count;
    posterior_quantity quantities[POSTERIOR_MAX_QUANTITIES];
} posterior_reference;

/* False on failure, after printing why. */
bool posterior_read_reference(const posterior *of, posterior_reference *reference);

#endif
