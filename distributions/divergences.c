/* The table of pairs of families whose divergence has a formula. Each formula takes the arguments
 * of q and then those of p. */
#include "distributions/divergences.h"

#include "distributions/common/matrices.h"
#include "tensor/choices.h"

#include <math.h>

/* Two normal vectors cost the cube of their size, where sampling may cost only its square. */
enum { LONGEST_VECTOR = 128 };

typedef const kiln_tensor *arguments;

/* Of two centred normals, whose scales are in that ratio. */
static kiln_tensor of_scales(kiln_tensor q, kiln_tensor p) {
    return kiln_add(kiln_mul(0.5, kiln_square(kiln_div(q, p))), kiln_log(p), kiln_neg(kiln_log(q)),
                    -0.5);
}

static kiln_tensor of_half_normals(arguments q, arguments p) { return of_scales(q[0], p[0]); }

static kiln_tensor of_normals(arguments q, arguments p) {
    kiln_tensor shift = kiln_div(kiln_sub(q[0], p[0]), p[1]);
    return kiln_add(kiln_mul(0.5, kiln_square(shift)), of_scales(q[1], p[1]));
}

static kiln_tensor of_normal_vectors(arguments q, arguments p) {
    kiln_tensor own = kiln_scale_tril_in(q, 1), other = kiln_scale_tril_in(p, 1);
    kiln_tensor spread = kiln_sum(kiln_square(kiln_solve_triangular(other, own)), -1);
    kiln_tensor shift = kiln_square(kiln_solve_vector(other, kiln_sub(q[0], p[0])));
    return kiln_add(kiln_mul(0.5, kiln_sum(kiln_add(spread, shift, -1), -1)),
                    kiln_sub(kiln_log_det_of_triangle(other), kiln_log_det_of_triangle(own)));
}

static kiln_tensor of_vector_and_normals(arguments q, arguments p) {
    kiln_tensor own = kiln_scale_tril_in(q, 1);
    kiln_tensor squares =
        kiln_add(kiln_sum(kiln_square(own), -1), kiln_square(kiln_sub(q[0], p[0])));
    kiln_tensor each =
        kiln_add(kiln_div(squares, kiln_mul(2, kiln_square(p[1]))), kiln_log(p[1]), -0.5);
    return kiln_sub(kiln_sum(each, -1), kiln_log_det_of_triangle(own));
}

static kiln_tensor of_laplaces(arguments q, arguments p) {
    kiln_tensor gap = kiln_abs(kiln_sub(q[0], p[0]));
    kiln_tensor distance = kiln_add(gap, kiln_mul(q[1], kiln_exp(kiln_neg(kiln_div(gap, q[1])))));
    return kiln_add(kiln_div(distance, p[1]), kiln_log(p[1]), kiln_neg(kiln_log(q[1])), -1);
}

static kiln_tensor of_gammas(arguments q, arguments p) {
    return kiln_add(kiln_mul(kiln_sub(q[0], p[0]), kiln_digamma(q[0])),
                    kiln_sub(kiln_lgamma(p[0]), kiln_lgamma(q[0])),
                    kiln_mul(p[0], kiln_sub(kiln_log(q[1]), kiln_log(p[1]))),
                    kiln_mul(q[0], kiln_sub(kiln_div(p[1], q[1]), 1)));
}

static kiln_tensor of_gamma_and_exponential(arguments q, arguments p) {
    return of_gammas(q, (kiln_tensor[]){kiln_scalar(1), p[0]});
}

static kiln_tensor of_exponential_and_gamma(arguments q, arguments p) {
    return of_gammas((kiln_tensor[]){kiln_scalar(1), q[0]}, p);
}

static kiln_tensor of_exponentials(arguments q, arguments p) {
    return kiln_add(kiln_log(q[0]), kiln_neg(kiln_log(p[0])), kiln_div(p[0], q[0]), -1);
}

static kiln_tensor of_log_normal_and_gamma(arguments q, arguments p) {
    kiln_tensor mean = kiln_exp(kiln_add(q[0], kiln_mul(0.5, kiln_square(q[1]))));
    return kiln_add(kiln_mul(p[1], mean), kiln_neg(kiln_mul(p[0], kiln_add(q[0], kiln_log(p[1])))),
                    kiln_lgamma(p[0]), kiln_neg(kiln_log(q[1])), -0.5 - KILN_LOG_SQRT_2PI);
}

static kiln_tensor of_log_normal_and_exponential(arguments q, arguments p) {
    return of_log_normal_and_gamma(q, (kiln_tensor[]){kiln_scalar(1), p[0]});
}

/* A Dirichlet's divergence is the sum of this over its concentrations, less this of their sums. */
static kiln_tensor dirichlet_term(kiln_tensor q, kiln_tensor p) {
    return kiln_add(kiln_mul(kiln_sub(q, p), kiln_digamma(q)),
                    kiln_sub(kiln_lgamma(p), kiln_lgamma(q)));
}

static kiln_tensor of_betas(arguments q, arguments p) {
    return kiln_sub(kiln_add(dirichlet_term(q[0], p[0]), dirichlet_term(q[1], p[1])),
                    dirichlet_term(kiln_add(q[0], q[1]), kiln_add(p[0], p[1])));
}

static kiln_tensor of_dirichlets(arguments q, arguments p) {
    return kiln_sub(kiln_sum(dirichlet_term(q[0], p[0]), -1),
                    dirichlet_term(kiln_sum(q[0], -1), kiln_sum(p[0], -1)));
}

static kiln_tensor of_poissons(arguments q, arguments p) {
    kiln_tensor gain = kiln_mul(q[0], kiln_sub(kiln_log(q[0]), kiln_log(p[0])));
    return kiln_add(kiln_where(kiln_eq(q[0], 0), 0.0, gain), kiln_sub(p[0], q[0]));
}

/* A family is known by its descriptor, since a user's own may bear the same name. */
static kiln_distribution normal(void) { return kiln_normal(0, 1); }
static kiln_distribution by_covariance(void) {
    return kiln_multivariate_normal(0, kiln_full(1.0, 1, 1));
}
static kiln_distribution by_factor(void) {
    return kiln_multivariate_normal_cholesky(0, kiln_full(1.0, 1, 1));
}
static kiln_distribution log_normal(void) { return kiln_log_normal(0, 1); }
static kiln_distribution half_normal(void) { return kiln_half_normal(1); }
static kiln_distribution laplace(void) { return kiln_laplace(0, 1); }
static kiln_distribution any_gamma(void) { return kiln_gamma(1, 1); }
static kiln_distribution exponential(void) { return kiln_exponential(1); }
static kiln_distribution beta(void) { return kiln_beta(1, 1); }
static kiln_distribution dirichlet(void) { return kiln_dirichlet(kiln_full(1.0, 2)); }
static kiln_distribution poisson(void) { return kiln_poisson(1); }

static const struct pair {
    kiln_distribution (*q)(void), (*p)(void);
    kiln_tensor (*formula)(arguments q, arguments p);
} pairs[] = {
    {normal, normal, of_normals},
    {by_covariance, by_covariance, of_normal_vectors},
    {by_covariance, by_factor, of_normal_vectors},
    {by_covariance, normal, of_vector_and_normals},
    {by_factor, by_covariance, of_normal_vectors},
    {by_factor, by_factor, of_normal_vectors},
    {by_factor, normal, of_vector_and_normals},
    {log_normal, log_normal, of_normals},
    {log_normal, any_gamma, of_log_normal_and_gamma},
    {log_normal, exponential, of_log_normal_and_exponential},
    {half_normal, half_normal, of_half_normals},
    {laplace, laplace, of_laplaces},
    {any_gamma, any_gamma, of_gammas},
    {any_gamma, exponential, of_gamma_and_exponential},
    {exponential, any_gamma, of_exponential_and_gamma},
    {exponential, exponential, of_exponentials},
    {beta, beta, of_betas},
    {dirichlet, dirichlet, of_dirichlets},
    {poisson, poisson, of_poissons},
};

static bool is_like(const kiln_dist *density, kiln_distribution example) {
    return example.density && example.density->family == density->family;
}

static kiln_tensor from_table(const kiln_dist *q, const kiln_dist *p) {
    const struct pair *each = pairs, *end = pairs + sizeof pairs / sizeof *pairs;
    while (each < end && !(is_like(q, each->q()) && is_like(p, each->p()))) each++;
    if (each == end ||
        (each->formula == of_normal_vectors && q->shape.sizes[q->shape.rank - 1] > LONGEST_VECTOR))
        return (kiln_tensor){0};
    kiln_tensor sum = kiln_dist_checked(q, each->formula(q->arguments, p->arguments), 0);
    /* Independent normals have an axis more than a vector's divergence, and check themselves. */
    return q->core_rank == p->core_rank ? kiln_dist_checked(p, sum, 0) : sum;
}

/* Any pair for which q has finitely many values. Their events are just their cores. */
static kiln_tensor by_summing(const kiln_dist *q, const kiln_dist *p) {
    int64_t count = kiln_dist_value_count(q);
    if (!count) return (kiln_tensor){0};
    kiln_tensor choice = kiln_choice("a divergence", count), value = kiln_dist_value(q, choice);
    kiln_tensor log_q = kiln_dist_log_prob(q, value, (kiln_constraint){0}, false);
    kiln_tensor log_p = kiln_dist_log_prob(p, value, (kiln_constraint){0}, false);
    kiln_tensor term = kiln_mul(kiln_exp(log_q), kiln_sub(log_q, log_p));
    return kiln_choice_sum(kiln_where(kiln_eq(log_q, -INFINITY), 0.0, term), choice);
}

kiln_tensor kiln_divergence(const kiln_dist *q, const kiln_dist *p) {
    kiln_shape outer;
    if (q->event_rank != p->event_rank || q->core_rank < p->core_rank ||
        !kiln_shape_broadcast(q->shape, p->shape, &outer))
        return (kiln_tensor){0};
    kiln_dist one_q = *q, one_p = *p;
    one_q.event_rank = one_p.event_rank = q->core_rank;
    kiln_tensor each = from_table(q, p);
    if (!kiln_given(each) && q->core_rank == p->core_rank) each = by_summing(&one_q, &one_p);
    if (!kiln_given(each)) return each;
    outer.rank -= q->core_rank;
    each = kiln_expand(each, outer);
    for (int axis = q->core_rank; axis < q->event_rank; axis++) each = kiln_sum(each, -1);
    return each;
}
