/* What inference hands back: named arrays, and draws with their summaries. Each object owns all
 * that its calls return, and outlives the fit and the data that it came from. */
#ifndef KILN_RESULTS_H
#define KILN_RESULTS_H

#include <kiln/base.h>

/* ---- Named arrays: parameters and gradients ---- */

typedef struct kiln_values kiln_values;

typedef struct kiln_value {
    const char *name;
    int rank;
    int64_t sizes[KILN_MAX_RANK];
    int64_t element_count;
    const double *elements; /* row-major */
} kiln_value;

KILN_API int kiln_values_count(const kiln_values *values);
/* Sorted by name. Both give NULL if there is no such array. */
KILN_API const kiln_value *kiln_values_at(const kiln_values *values, int index);
KILN_API const kiln_value *kiln_values_find(const kiln_values *values, const char *name);
KILN_API const char *kiln_values_warning(const kiln_values *values, int index); /* NULL past last */
KILN_API void kiln_values_destroy(kiln_values *values);

/* ---- Draws ---- */

typedef struct kiln_draws kiln_draws;

typedef struct kiln_drawn_site {
    const char *name;
    int rank; /* of one draw */
    int64_t sizes[KILN_MAX_RANK];
    int64_t element_count;
    int64_t draw_count;  /* fewer than were asked for only for a large site, with a warning */
    const double *draws; /* draw_count by element_count, row-major */
} kiln_drawn_site;

typedef struct kiln_summary {
    double mean, sd, q05, q50, q95;
} kiln_summary;

/* How many draws hold every site. */
KILN_API int64_t kiln_draws_count(const kiln_draws *draws);
KILN_API int kiln_draws_site_count(const kiln_draws *draws);
/* Sorted by name. Both give NULL if there is no such site. */
KILN_API const kiln_drawn_site *kiln_draws_at(const kiln_draws *draws, int index);
KILN_API const kiln_drawn_site *kiln_draws_find(const kiln_draws *draws, const char *name);

/* Writes an element's name as snprintf does, and returns its whole length: mu, beta[0], w[2,1], or
 * level[Aitkin] where a plate bears a coded column's name. `site` came from the calls above. */
KILN_API size_t kiln_drawn_name(const kiln_drawn_site *site, int64_t element, char *name,
                                size_t capacity);
/* The labels of an axis's positions, such as Aitkin above; NULL if it has none. */
KILN_API const char *const *kiln_drawn_labels(const kiln_drawn_site *site, int axis);
/* Whether it is an observed site that prediction drew anew. */
KILN_API bool kiln_drawn_is_predicted(const kiln_drawn_site *site);
/* Summarises all the draws of one element. A NaN among them makes every field NaN. */
KILN_API kiln_status kiln_drawn_summary(const kiln_drawn_site *site, int64_t element,
                                        kiln_summary *summary);

KILN_API const char *kiln_draws_warning(const kiln_draws *draws, int index); /* NULL past last */
KILN_API void kiln_draws_destroy(kiln_draws *draws);

#endif
