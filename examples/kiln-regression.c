/* Regression from a formula, for people who write no C. It is installed as a program:
 *
 *     kiln-regression svi 'rent ~ area + (1 | district)' --data data/rents.csv --out fit
 *     kiln-regression loo 'rent ~ area + (1 | district)' --data data/rents.csv --fit fit
 *
 * It takes the formula and --family from the arguments, and leaves the rest to kiln_main. */

/* Not <kiln/kiln.h>, with which errors would name lines of this file, and not of the user's. */
#include <kiln/formulas.h>
#include <kiln/functions.h>
#include <kiln/main.h>
#include <kiln/multivariate.h>

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum family {
    GAUSSIAN,
    STUDENT,
    LOGNORMAL,
    GAMMA,
    POISSON,
    NEGBINOMIAL,
    BERNOULLI,
    BINOMIAL,
    BETA,
    ORDINAL,
    FAMILIES
} family;
static const char *const family_names[FAMILIES] = {
    "gaussian",    "student",   "lognormal", "gamma", "poisson",
    "negbinomial", "bernoulli", "binomial",  "beta",  "ordinal"};

static const char about[] =
    "Regression from a formula in the notation of R and lme4, which follows the command:\n"
    "  kiln-regression svi 'late ~ distance + (1 | carrier)' --family bernoulli --data FILE\n\n"
    "  --family NAME       gaussian (the default), student, lognormal, gamma, poisson,\n"
    "                      negbinomial, bernoulli, binomial, beta or ordinal\n"
    "  --batch ROWS        Rows in a minibatch of svi; by default all\n\n"
    "Give predict, loglik and loo the fit's formula and family.";

typedef struct regression {
    const char *formula;
    family family;
    long long batch;
} regression;

static kiln_tensor mean_of(kiln_tensor x) {
    kiln_tensor present = kiln_isfinite(x);
    return kiln_div(kiln_sum(kiln_where(present, x, 0), 0), kiln_maximum(kiln_sum(present, 0), 1));
}

/* Where the predictor is expected to lie, and how widely: on the scale of the family's link. */
static void scale_priors(family f, kiln_tensor y, kiln_tensor *location, kiln_tensor *scale) {
    *location = kiln_scalar(0), *scale = kiln_scalar(1);
    if (f <= LOGNORMAL) {
        if (f == LOGNORMAL) y = kiln_log(y);
        *location = mean_of(y);
        *scale = kiln_sqrt(mean_of(kiln_square(kiln_sub(y, *location))));
        *scale = kiln_where(kiln_gt(*scale, 0), *scale, 1);
    } else if (f <= NEGBINOMIAL) {
        *location = kiln_where(kiln_gt(mean_of(y), 0), kiln_log(mean_of(y)), 0);
    }
    *location = kiln_frozen("location", *location), *scale = kiln_frozen("scale", *scale);
}

static const char *mismatch(const regression *r, kiln_outcome y) {
    if ((r->family == BINOMIAL) != (kiln_rank(y.trials) > 0 || kiln_item(y.trials) != 1))
        return "an outcome cbind(successes, failures) and --family binomial need each other";
    if (r->family == ORDINAL)
        return y.levels > 1 ? NULL
                            : "write an ordinal outcome as factor(y), or with its order as "
                              "factor(y, levels = c(\"low\", \"high\"))";
    if (y.levels && (r->family != BERNOULLI || y.levels != 2))
        return "an outcome of labels needs --family bernoulli if it has two, or else ordinal";
    return NULL;
}

/* The same for formulas that differ only in spaces, and exact in float32. */
static double hash_of(const char *formula) {
    long hash = 0;
    for (; *formula; formula++)
        if (!isspace((unsigned char)*formula))
            hash = (hash * 257 + (unsigned char)*formula) % 16777213;
    return (double)hash;
}

/* In a prediction, whether the fit had another value. */
static bool has_changed(const char *name, double value) {
    return kiln_item(kiln_frozen(name, value)) != value;
}

/* As the predictor's sites do, these give way to an outcome of the same name. */
#define SITE(word) (strcmp(y.name, word) == 0 ? word "_" : (word))

static void model(void *context) {
    const regression *r = context;
    family f = r->family;
    kiln_outcome y = kiln_response(r->formula);
    if (!*y.name) return; /* it has failed, and said why */
    if (mismatch(r, y)) return kiln_abort(mismatch(r, y));
    /* A fit of one model says nothing about another, even where their sites are the same. */
    if (has_changed("family", f)) return kiln_abort("the fit was made with another --family");
    if (has_changed("formula", hash_of(r->formula)))
        return kiln_abort("the fit was made with another formula; its report.html has the command");

    kiln_tensor location, scale, sigma = {0}, shape = {0}, cutpoints = {0};
    scale_priors(f, y.value, &location, &scale);
    kiln_tensor all = kiln_predictor(r->formula, .location = location, .scale = scale,
                                     .no_intercept = f == ORDINAL);
    if (kiln_rank(all) == 0) return; /* the formula was refused */
    if (f <= LOGNORMAL) sigma = kiln_sample(SITE("sigma"), kiln_exponential(kiln_div(1, scale)));
    if (f == STUDENT) shape = kiln_sample(SITE("nu"), kiln_gamma(2, 0.1));
    if (f == GAMMA || f == NEGBINOMIAL || f == BETA)
        shape = kiln_sample(SITE("shape"), kiln_log_normal(1, 2));
    if (f == ORDINAL)
        cutpoints = kiln_sample(SITE("cutpoints"), kiln_iid(kiln_normal(0, 5), y.levels - 1),
                                .constraint = kiln_ordered(y.levels - 1));

    /* A column of groups has a plate of its own name. */
    KILN_PLATE(strstr(r->formula, "rows") ? "all rows" : "rows", kiln_size(all, 0),
               .batch = r->batch) {
        kiln_tensor x = kiln_subsample(all, 0);
        kiln_tensor trials = kiln_rank(y.trials) ? kiln_subsample(y.trials, 0) : y.trials;
        kiln_distribution d;
        switch (f) {
        case GAUSSIAN: d = kiln_normal(x, sigma); break;
        case STUDENT: d = kiln_student_t(shape, x, sigma); break;
        case LOGNORMAL: d = kiln_log_normal(x, sigma); break;
        case GAMMA: d = kiln_gamma(shape, kiln_mul(shape, kiln_exp(kiln_neg(x)))); break;
        case POISSON: d = kiln_poisson_log(x); break;
        case NEGBINOMIAL: d = kiln_negative_binomial2(kiln_exp(x), shape); break;
        case BERNOULLI: d = kiln_bernoulli_logits(x); break;
        case BINOMIAL: d = kiln_binomial_logits(trials, x); break;
        case BETA:
            d = kiln_beta(kiln_mul(shape, kiln_sigmoid(x)),
                          kiln_mul(shape, kiln_sigmoid(kiln_neg(x))));
            break;
        default: d = kiln_ordered_logistic(x, cutpoints);
        }
        kiln_observe(y.name, d, kiln_subsample(y.value, 0));
    }
}

/* The value of `--flag value` or `--flag=value` at argv[*at], or NULL if that is another word. */
static const char *value_of(const char *flag, char **argv, int *at) {
    size_t length = strlen(flag);
    const char *word = argv[*at];
    if (strncmp(word, flag, length) != 0 || (word[length] && word[length] != '=')) return NULL;
    return word[length] ? word + length + 1 : argv[*at + 1] ? argv[++*at] : "";
}

static int refuse(const char *why) {
    fprintf(stderr, "error: %s\nRun kiln-regression --help for the commands and options.\n", why);
    return 2;
}

int main(int argc, char **argv) {
    regression r = {0};
    char *kept[argc + 1];
    int count = 0;
    kept[count++] = argv[0];
    bool asks = false;                                       /* for help or the version */
    bool compares = argc > 1 && !strcmp(argv[1], "compare"); /* folders, with no formula */
    for (int at = 1; at < argc; at++) {
        const char *value = NULL;
        if ((value = value_of("--family", argv, &at))) {
            for (r.family = 0; r.family < FAMILIES && strcmp(value, family_names[r.family]) != 0;)
                r.family++;
            if (r.family == FAMILIES) return refuse("there is no such --family");
        } else if ((value = value_of("--batch", argv, &at))) {
            char *end = NULL;
            r.batch = strtoll(value, &end, 10);
            if (*end || r.batch < 1) return refuse("--batch needs a positive whole number");
        } else if (at == 2 && !compares && argv[1][0] != '-' && argv[2][0] != '-') {
            r.formula = argv[at];
        } else {
            asks |= !strcmp(argv[at], "--help") || !strcmp(argv[at], "-h") ||
                    !strcmp(argv[at], "--version");
            kept[count++] = argv[at];
        }
    }
    if (!r.formula && !asks && !compares)
        return refuse("begin with a command and a formula in quotes, as in: svi 'y ~ x + (1 | g)'");
    return kiln_main(count, kept, .model = model, .context = &r, .about = about, .full_argv = argv);
}
