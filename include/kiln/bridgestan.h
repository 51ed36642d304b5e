/* A model as a shared object with the C interface of BridgeStan 2, for its clients in Python, R,
 * Julia and Rust. Write this once, outside any function, and compile with -shared -fPIC:
 *
 *     KILN_BRIDGESTAN(model);
 *
 * The keywords of kiln_density_create may follow the model. The rest here is not for direct use. */
#ifndef KILN_BRIDGESTAN_H
#define KILN_BRIDGESTAN_H

#include <kiln/density.h>

struct kiln_bs_model;
struct kiln_bs_rng;

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types and lists. */
/* Each call's result, name, parameters and arguments. */
#define KILN_BS_CALLS_(X) \
    X(void, model_destruct, (struct kiln_bs_model *m), (m)) \
    X(void, free_error_msg, (char *text), (text)) \
    X(const char *, name, (struct kiln_bs_model *m), (m)) \
    X(const char *, model_info, (struct kiln_bs_model *m), (m)) \
    X(const char *, param_names, (struct kiln_bs_model *m, bool tp, bool gq), (m, tp, gq)) \
    X(const char *, param_unc_names, (struct kiln_bs_model *m), (m)) \
    X(int, param_num, (struct kiln_bs_model *m, bool tp, bool gq), (m, tp, gq)) \
    X(int, param_unc_num, (struct kiln_bs_model *m), (m)) \
    X(int, param_constrain, (struct kiln_bs_model *m, bool tp, bool gq, const double *x, \
      double *values, struct kiln_bs_rng *rng, char **error), (m, tp, gq, x, values, rng, error)) \
    X(int, param_unconstrain, (struct kiln_bs_model *m, const double *values, double *x, \
      char **error), (m, values, x, error)) \
    X(int, param_unconstrain_json, (struct kiln_bs_model *m, const char *json, double *x, \
      char **error), (m, json, x, error)) \
    X(int, param_initialize, (struct kiln_bs_model *m, const char *json, struct kiln_bs_rng *rng, \
      double radius, int tries, bool jacobian, double *x, char **error), \
      (m, json, rng, radius, tries, jacobian, x, error)) \
    X(int, log_density, (struct kiln_bs_model *m, bool propto, bool jacobian, const double *x, \
      double *lp, char **error), (m, propto, jacobian, x, lp, error)) \
    X(int, log_density_gradient, (struct kiln_bs_model *m, bool propto, bool jacobian, \
      const double *x, double *lp, double *gradient, char **error), \
      (m, propto, jacobian, x, lp, gradient, error)) \
    X(int, log_density_hessian, (struct kiln_bs_model *m, bool propto, bool jacobian, \
      const double *x, double *lp, double *gradient, double *hessian, char **error), \
      (m, propto, jacobian, x, lp, gradient, hessian, error)) \
    X(int, log_density_hessian_vector_product, (struct kiln_bs_model *m, bool propto, \
      bool jacobian, const double *x, const double *v, double *lp, double *product, char **error), \
      (m, propto, jacobian, x, v, lp, product, error)) \
    X(struct kiln_bs_rng *, rng_construct, (unsigned seed, char **error), (seed, error)) \
    X(void, rng_destruct, (struct kiln_bs_rng *rng), (rng)) \
    X(int, set_print_callback, (void (*print)(const char *, size_t), char **error), (print, error))

#define KILN_BS_MEMBER_(result, name, parameters, arguments) result (*name) parameters;
struct kiln_bs_calls {
    struct kiln_bs_model *(*model_construct)(const char *name, const kiln_density_options *options,
                                             const char *data, unsigned seed, char **error);
    KILN_BS_CALLS_(KILN_BS_MEMBER_)
};
KILN_API const struct kiln_bs_calls *kiln_bs_calls_(void);

#define KILN_BS_FORWARD_(result, name, parameters, arguments) \
    KILN_API result bs_##name parameters; \
    result bs_##name parameters { return kiln_bs_calls_()->name arguments; }
#define KILN_BS_NAME_(first, ...) #first
#define KILN_BRIDGESTAN(...) \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wpedantic\"") \
    KILN_BS_CALLS_(KILN_BS_FORWARD_) \
    _Pragma("GCC diagnostic pop") \
    KILN_API struct kiln_bs_model *bs_model_construct(const char *, unsigned, char **); \
    struct kiln_bs_model *bs_model_construct(const char *kiln_data_, unsigned kiln_seed_, \
                                             char **kiln_error_) { \
        kiln_density_options kiln_options_ = \
            KILN_OPTIONS_(kiln_density_options, .model = __VA_ARGS__); \
        return kiln_bs_calls_()->model_construct(KILN_BS_NAME_(__VA_ARGS__, 0), &kiln_options_, \
                                                 kiln_data_, kiln_seed_, kiln_error_); \
    } \
    KILN_API const int bs_major_version, bs_minor_version, bs_patch_version; \
    const int bs_major_version = 2, bs_minor_version = 9, bs_patch_version = 0
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

#endif
