/* What a model calls: data, sites and plates. Names are copied. After an error every call passes
 * an invalid handle along, sizes read 0, and the model's caller gets the first error. */
#ifndef KILN_MODEL_H
#define KILN_MODEL_H

#include <kiln/distributions.h>
#include <kiln/keywords.h>

/* A model or a guide. Every worker thread runs it, so it must only read `context`. */
typedef void (*kiln_model)(void *context);

/* Fails the call that is running this model, with the message as its error. It returns, unlike
 * abort(). A model that cannot finish must call it, or it would be fitted as far as it got. */
KILN_API void kiln_abort(const char *message);

/* ---- Data ---- */

KILN_API kiln_tensor kiln_input(const char *name);
/* Rows by columns. kiln_columns(name, ...) is the usual spelling. */
KILN_API kiln_tensor kiln_columns_of(int count, const char *const *names);
/* A column of text or numbers, as the integers 0 .. kiln_levels(name)-1. */
KILN_API kiln_tensor kiln_codes(const char *name);
KILN_API int64_t kiln_levels(const char *name);
/* These two come before the columns' first use, in a handwritten guide too.
 * kiln_order_levels(name, label, ...) lists the column's levels in their order; with no labels, it
 * vouches for the order that they sort in. */
KILN_API void kiln_order_levels_of(const char *name, int count, const char *const *labels);
/* kiln_share_levels(name, name, ...) gives the columns one set of levels: all of their labels. */
KILN_API void kiln_share_levels_of(int count, const char *const *names);
KILN_API int64_t kiln_rows(void); /* of the one table */

typedef struct kiln_index_options {
    size_t struct_size;
    int64_t base; /* the value that means the first position */
    int64_t size; /* how many positions there are; by default, up to the largest value */
} kiln_index_options;

/* kiln_index(name, .base = , .size = ): checked whole numbers, made 0-based. */
KILN_API kiln_tensor kiln_index_with(const char *name, const kiln_index_options *options);

/* A function of the data alone that a fit keeps, so that prediction sees its training value. */
KILN_API kiln_tensor kiln_frozen(const char *name, kiln_tensor t);
/* Each column less its mean, over its standard deviation (dividing by n); both are frozen. */
KILN_API kiln_tensor kiln_standardize(const char *name, kiln_tensor t);

/* ---- Sites ---- */

typedef struct kiln_sample_options {
    size_t struct_size;
    kiln_constraint constraint; /* narrows the support, without renormalising */
    kiln_tensor init;           /* where a fit starts */
} kiln_sample_options;

typedef enum kiln_missing { KILN_SKIP = 1 } kiln_missing;

typedef struct kiln_observe_options {
    size_t struct_size;
    kiln_missing missing; /* KILN_SKIP leaves missing elements out; by default they are an error */
} kiln_observe_options;

typedef struct kiln_param_options {
    size_t struct_size;
    kiln_constraint constraint;
    int event_rank; /* how many of the last axes lie to the right of the plates' dims */
} kiln_param_options;

/* The usual spellings, which like these return the site's value:
 *     kiln_sample(name, distribution, .constraint = , .init = )
 *     kiln_observe(name, distribution, value, .missing = )
 *     kiln_param(name, initial, .constraint = , .event_rank = )
 * `options` may be NULL. */
KILN_API kiln_tensor kiln_sample_with(const char *name, kiln_distribution distribution,
                                      const kiln_sample_options *options);
KILN_API kiln_tensor kiln_observe_with(const char *name, kiln_distribution distribution,
                                       kiln_tensor value, const kiln_observe_options *options);
KILN_API kiln_tensor kiln_param_with(const char *name, kiln_tensor initial,
                                     const kiln_param_options *options);
KILN_API void kiln_factor(const char *name, kiln_tensor log_density);
KILN_API kiln_tensor kiln_deterministic(const char *name, kiln_tensor value);

/* ---- Plates ---- */

typedef enum kiln_sharding { KILN_ALWAYS = 1, KILN_NEVER } kiln_sharding;

typedef struct kiln_plate_options {
    size_t struct_size;
    int64_t batch;       /* rows in a minibatch; by default all */
    int dim;             /* the batch axis, from -1 leftwards; by default the rightmost free one */
    kiln_sharding shard; /* whether workers split this plate; by default they take the largest */
} kiln_plate_options;

/* KILN_PLATE(name, size, .batch = , .dim = , .shard = ) { ... } is the usual spelling. */
KILN_API int kiln_plate_enter(const char *name, int64_t size, const kiln_plate_options *options);

typedef struct kiln_subsample_options {
    size_t struct_size;
    const char *plate; /* needed when several subsampled plates are open */
} kiln_subsample_options;

/* kiln_subsample(t, axis, .plate = ): the minibatch's rows of a full-size tensor. */
KILN_API kiln_tensor kiln_subsample_with(kiln_tensor t, int axis,
                                         const kiln_subsample_options *options);
/* The rows that an open plate covers in this step, as a vector of indices. For an open scan,
 * its step, as a scalar. */
KILN_API kiln_tensor kiln_plate_index(const char *name);

/* clang-format off */
typedef const char *kiln_name_;
#define kiln_columns(...) kiln_columns_of(KILN_LIST(kiln_name_, __VA_ARGS__))
#define kiln_order_levels(...) __extension__({ \
    const char *const kiln_words_[] = {__VA_ARGS__}; \
    kiln_order_levels_of(*kiln_words_, sizeof kiln_words_ / sizeof *kiln_words_ - 1, kiln_words_ + 1); })
#define kiln_share_levels(...) kiln_share_levels_of(KILN_LIST(kiln_name_, __VA_ARGS__))
#define kiln_index(...) \
    KILN_CALL_(kiln_index_with, kiln_index_options, (KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
#define kiln_frozen(name, t) kiln_frozen(name, KILN_TENSOR(t))
union kiln_sample_probe_ { int none; kiln_constraint constraint; kiln_tensor init; };
#define KILN_SAMPLE_SET_(o, keyword) KILN_SET_NUMBER_(o, union kiln_sample_probe_, init, keyword)
#define kiln_sample(name, ...) KILN_CALL_SETTING_(KILN_SAMPLE_SET_, kiln_sample_with, \
    kiln_sample_options, (name, KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
#define kiln_observe(name, distribution, ...) KILN_CALL_(kiln_observe_with, kiln_observe_options, \
    (name, distribution, KILN_TENSOR(KILN_FIRST_(__VA_ARGS__)),), __VA_ARGS__)
#define kiln_param(name, ...) KILN_CALL_(kiln_param_with, kiln_param_options, \
    (name, KILN_TENSOR(KILN_FIRST_(__VA_ARGS__)),), __VA_ARGS__)
#define kiln_factor(name, log_density) kiln_factor(name, KILN_TENSOR(log_density))
#define kiln_deterministic(name, value) kiln_deterministic(name, KILN_TENSOR(value))
#define KILN_PLATE(name, ...) KILN_SCOPE_(KILN_CALL_(kiln_plate_enter, kiln_plate_options, \
    (name, KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__))
#define kiln_subsample(t, ...) KILN_CALL_(kiln_subsample_with, kiln_subsample_options, \
    (KILN_TENSOR(t), KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
/* clang-format on */

#endif
