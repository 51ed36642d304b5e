/* The data arrays that a model reads, and what prediction from a fit knows of them beforehand. */
#ifndef KILN_PPL_CORE_COLUMNS_H
#define KILN_PPL_CORE_COLUMNS_H

#include "io/data/data.h"
#include "ppl/core/tracer.h"

typedef enum kiln_column_use { KILN_AS_NUMBERS, KILN_AS_INDEX, KILN_AS_CODES } kiln_column_use;

/* One use of an array by a model. */
typedef struct kiln_column_read {
    struct kiln_column_read *next;
    const char *name;
    kiln_column_use use;
    kiln_tensor tensor; /* what the model got: perhaps a matrix that holds it, or a stand-in */
    const kiln_site *predicted_by; /* the site that observes it, if that is drawn anew; or NULL */
    int64_t base, size;            /* of an index, as kiln_index got them */
    const char *blank;    /* why it is refused unless it is an outcome whose blanks are skipped */
    bool skipped, scored; /* sites that observe those leave them out, or do not */
} kiln_column_read;

/* How an array's own codes become the model's. {0} leaves them as they are. */
typedef struct kiln_reading {
    bool as_text;      /* see kiln_data_labels */
    int32_t *recoding; /* for each of the array's own levels; NULL if they are the same */
} kiln_reading;

/* An array that the model read in training, beside the data that it runs on now. */
typedef struct kiln_fitted_column {
    struct kiln_fitted_column *next;
    const char *name;
    kiln_column_use use;
    bool absent, changed;
    bool made_up;        /* it holds ones, in place of rows that come when the program runs */
    bool is_outcome;     /* of codes or an index: the model observes it */
    bool continued;      /* it has changed only by growing at the end */
    kiln_shape stand_in; /* its shape, should it be absent */
    /* Of codes: the fit's levels, which keep their codes, and then those that it never saw. */
    int64_t seen, levels;
    const char **labels;
    const char *unseen_outcome; /* an outcome's first unseen label, which gets no code; or NULL */
    kiln_reading reading;
    bool is_guest; /* its unseen labels count only among another column's levels */
    /* In the list's first: all of them, from the last to the first, which is by use and name. */
    const struct kiln_fitted_column **sorted;
    size_t count;
} kiln_fitted_column;

/* NULL, and no error, unless the tracer predicts from a fit that read the array that way. */
const kiln_fitted_column *kiln_tracer_fitted(const kiln_tracer *tracer, const char *name,
                                             kiln_column_use use);
/* The reads with one for each name and use, sorted by use as a training record spells it, and by
 * name. The caller frees the list, which ends with NULL; it is NULL on failure. */
const kiln_column_read **kiln_tracer_columns(const kiln_tracer *tracer);
/* Fails with the reason why prediction went on without the column. */
void kiln_fail_absent(const kiln_tracer *tracer, const char *name);
/* Warns that a recorded site lacks the column; or fails, if that is a predictor with a bad cell. */
void kiln_excuse_absent(kiln_tracer *tracer, const char *name, const char *site);

#endif
