/* The standard optimizers, with PyTorch's conventions, their schedules and their options. */
#include "base/number.h"
#include "inference/runtime/entries.h"
#include "inference/svi/optimizers/state.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Of a field that the method has no use for. */
#define UNUSED_ NAN

typedef struct settings {
    double rate, momentum, square_decay, weight_decay, clip;
} settings;

/* One parameter's step. A rule sets the move and the guard. */
typedef struct step {
    kiln_computation *plan;
    kiln_trained *trained;
    settings set;
    kiln_tensor rate, gradient;
} step;

typedef struct method {
    const char *name;
    void (*rule)(const step *own);
    settings defaults;
    bool decoupled; /* weight decay shrinks the parameter, and is not part of the gradient */
} method;

/* ---- Rules ---- */

static kiln_optimizer_state state_of(const step *own, const char *kind) {
    return kiln_optimizer_state_declare(own->plan, &own->trained->parameter, kind, kiln_scalar(0));
}

static void adam(const step *own) {
    double decay = own->set.square_decay;
    kiln_adam_step found =
        kiln_adam(own->plan, &own->trained->parameter, own->gradient,
                  (kiln_adam_decays){own->set.momentum, decay, kiln_scalar(1 - decay),
                                     kiln_scalar(KILN_ADAM_EPSILON)});
    own->trained->move = kiln_mul(own->rate, found.correction, found.ratio);
    own->trained->guard = found.second;
}

static void move_with_momentum(const step *own, const char *kind, kiln_tensor direction) {
    if (own->set.momentum > 0) {
        kiln_optimizer_state velocity = state_of(own, kind);
        direction = kiln_optimizer_state_set(
            velocity, kiln_add(kiln_mul(own->set.momentum, velocity.now), direction));
    }
    own->trained->move = kiln_mul(own->rate, direction);
}

static void sgd(const step *own) {
    move_with_momentum(own, "sgd.velocity.", own->gradient);
    own->trained->guard = kiln_scalar(0);
}

static void rmsprop(const step *own) {
    kiln_optimizer_state squares = state_of(own, "rmsprop.squares.");
    double decay = own->set.square_decay;
    kiln_tensor mean = own->trained->guard = kiln_optimizer_state_set(
        squares,
        kiln_add(kiln_mul(decay, squares.now), kiln_mul(1 - decay, kiln_square(own->gradient))));
    move_with_momentum(own, "rmsprop.velocity.",
                       kiln_div(own->gradient, kiln_add(kiln_sqrt(mean), 1e-8)));
}

static void adagrad(const step *own) {
    kiln_optimizer_state squares = state_of(own, "adagrad.squares.");
    kiln_tensor sum = own->trained->guard =
        kiln_optimizer_state_set(squares, kiln_add(squares.now, kiln_square(own->gradient)));
    own->trained->move =
        kiln_mul(own->rate, kiln_div(own->gradient, kiln_add(kiln_sqrt(sum), 1e-10)));
}

static const method methods[] = {
    {"adam", adam, {0.01, 0.9, 0.999, 0, 0}, false},
    {"adamw", adam, {0.01, 0.9, 0.999, 0.01, 0}, true},
    {"clipped-adam", adam, {0.01, 0.9, 0.999, 0, 10}, false},
    {"sgd", sgd, {1e-4, 0.9, UNUSED_, 0, 0}, false},
    {"rmsprop", rmsprop, {0.01, 0, 0.99, 0, 0}, false},
    {"adagrad", adagrad, {0.1, UNUSED_, UNUSED_, 0, 0}, false},
};

static const method *method_named(const char *name) {
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
        if (strcmp(name, methods[i].name) == 0) return &methods[i];
    kiln_fail("there is no optimizer '%.80s'; choose adam, adamw, clipped-adam, sgd, rmsprop or "
              "adagrad",
              name);
    return NULL;
}

/* ---- Schedules ---- */

/* Each gives the rate's factor, from 1 to `last`, as the progress goes from 0 to 1. */
static kiln_tensor linear(kiln_tensor progress, double last) {
    return kiln_add(last, kiln_mul(1 - last, kiln_sub(1.0, progress)));
}

static kiln_tensor cosine(kiln_tensor progress, double last) {
    return linear(kiln_square(kiln_sin(kiln_mul(M_PI_2, progress))), last);
}

static kiln_tensor exponential(kiln_tensor progress, double last) {
    return kiln_exp(kiln_mul(log(last), progress));
}

typedef struct rate_schedule {
    const char *name;
    kiln_tensor (*factor)(kiln_tensor progress, double last); /* NULL unless it runs by steps */
} rate_schedule;

static const rate_schedule schedules[] = {{"constant", NULL},
                                          {"plateau", NULL},
                                          {"linear", linear},
                                          {"cosine", cosine},
                                          {"exponential", exponential}};

static const rate_schedule *schedule_named(const char *name) {
    for (size_t i = 0; i < sizeof schedules / sizeof *schedules; i++)
        if (!name || strcmp(name, schedules[i].name) == 0) return &schedules[i];
    kiln_fail("there is no schedule '%.80s'; choose constant, plateau, linear, cosine or "
              "exponential",
              name);
    return NULL;
}

bool kiln_optimizer_drops(const kiln_svi_options *options) {
    return kiln_optimizer_kind_of(options) == KILN_WHITENED_ADAM ||
           (options->schedule && strcmp(options->schedule, "plateau") == 0);
}

static double chosen(double given, double otherwise) {
    return given == KILN_ZERO ? 0 : given != 0 ? given : otherwise;
}

static kiln_tensor scheduled_rate(const kiln_computation *plan, const kiln_svi_options *options) {
    const rate_schedule *own = schedule_named(options->schedule);
    kiln_tensor rate = plan->host_scalar;
    if (options->warmup_steps)
        rate = kiln_mul(
            rate, kiln_minimum(kiln_div(kiln_add(kiln_step(), 1), options->warmup_steps), 1.0));
    if (!own || !own->factor) return rate;
    kiln_tensor progress =
        kiln_div(kiln_sub(kiln_step(), options->warmup_steps), options->decay_steps);
    double last = chosen(options->final_rate, options->rate / 100) / options->rate;
    return kiln_mul(rate, own->factor(kiln_minimum(kiln_maximum(progress, 0.0), 1.0), last));
}

/* ---- Rates by name ---- */

static double rate_in(const kiln_entry *entry) {
    double rate = NAN;
    if (!entry->name[0] || !kiln_number_read(entry->value, strlen(entry->value), '.', &rate) ||
        !(rate >= 0 && isfinite(rate)))
        kiln_fail(
            "the rates list has '%s%s%s'; write PARAMETER=RATE, with a learning rate of 0 or more",
            entry->name, entry->name[0] ? "=" : "", entry->value);
    return rate;
}

/* The first entry that matches is the one that counts. */
static double rate_for(const kiln_svi_options *options, const char *name) {
    const char *list = options->rates;
    for (kiln_entry entry; kiln_entry_next(&list, "rates", &entry);)
        if (kiln_entry_matches(&entry, name)) return rate_in(&entry);
    return options->rate;
}

static void check_rate_names(const kiln_computation *plan, const char *list) {
    for (kiln_entry entry; kiln_entry_next(&list, "rates", &entry);) {
        bool matched = false;
        for (int i = 0; i < plan->parameter_count; i++)
            matched |= plan->parameters[i]->parameter.trained &&
                       kiln_entry_matches(&entry, plan->parameters[i]->parameter.name);
        if (matched) continue;
        kiln_fail("there is a learning rate for '%s', which matches none of the parameters:",
                  entry.name);
        for (int i = 0; i < plan->parameter_count; i++)
            if (plan->parameters[i]->parameter.trained)
                kiln_error_append(" %s", plan->parameters[i]->parameter.name);
    }
}

/* ---- A step ---- */

static void propose(step own, const method *with) {
    kiln_tensor leaf = own.trained->parameter.leaf, raw = kiln_grad(own.plan->loss, leaf);
    double clip = own.set.clip, decay = own.set.weight_decay;
    own.gradient = raw;
    /* Infinity and NaN pass through, so that the step is refused. */
    if (clip > 0)
        own.gradient = kiln_add(kiln_minimum(kiln_maximum(raw, -clip), clip), kiln_poison(raw));
    if (decay > 0 && !with->decoupled) own.gradient = kiln_add(own.gradient, kiln_mul(decay, leaf));
    with->rule(&own);
    if (decay > 0 && with->decoupled)
        own.trained->move = kiln_add(own.trained->move, kiln_mul(decay, own.rate, leaf));
    own.trained->moved = kiln_sub(leaf, own.trained->move);
}

void kiln_standard_propose(kiln_computation *plan, const kiln_svi_options *options) {
    const method *with = method_named(options->optimizer);
    check_rate_names(plan, options->rates);
    if (!with) return;
    settings set = {.momentum = chosen(options->momentum, with->defaults.momentum),
                    .square_decay = chosen(options->square_decay, with->defaults.square_decay),
                    .weight_decay = chosen(options->weight_decay, with->defaults.weight_decay),
                    .clip = chosen(options->clip, with->defaults.clip)};
    kiln_tensor rate = scheduled_rate(plan, options);
    for (int i = 0; i < plan->parameter_count; i++) {
        kiln_trained *trained = plan->parameters[i];
        if (!trained->parameter.trained) continue;
        double share = rate_for(options, trained->parameter.name) / options->rate;
        propose((step){plan, trained, set, .rate = share == 1 ? rate : kiln_mul(share, rate)},
                with);
    }
}

/* ---- Options ---- */

kiln_optimizer_kind kiln_optimizer_kind_of(const kiln_svi_options *options) {
    bool chosen = options->rate > 0 || options->optimizer || options->rates || options->schedule ||
                  options->warmup_steps || options->decay_steps || options->final_rate != 0 ||
                  options->momentum != 0 || options->square_decay != 0 ||
                  options->weight_decay != 0 || options->clip != 0;
    return chosen ? KILN_STANDARD_OPTIMIZER : KILN_WHITENED_ADAM;
}

static void check_number(const method *with, const char *name, double given, double otherwise,
                         double limit) {
    if (given != 0 && isnan(otherwise))
        kiln_fail("the optimizer %s has no %s; leave it out", with->name, name);
    if (given != KILN_ZERO && !(given >= 0 && given < limit))
        kiln_fail("the %s is %s, but must be at least 0 and %s", name,
                  kiln_number_exact(given).chars, limit == 1 ? "below 1" : "finite");
}

static void validate_schedule(kiln_svi_options *options, const method *with) {
    const rate_schedule *own = schedule_named(options->schedule);
    if (!own) return;
    options->schedule = own->name;
    check_number(with, "final learning rate", options->final_rate, 0, INFINITY);
    if (options->warmup_steps < 0 || options->decay_steps < 0)
        kiln_fail("the schedule has %" PRId64 " steps of warm-up and %" PRId64
                  " of decay, but neither can be negative",
                  options->warmup_steps, options->decay_steps);
    if (own->factor && options->decay_steps == 0)
        kiln_fail("the %s schedule needs its number of decay steps", own->name);
    if (!own->factor && (options->decay_steps || options->final_rate != 0))
        kiln_fail(
            "decay steps and a final learning rate need a linear, cosine or exponential schedule");
    if (own->factor == exponential && options->final_rate == KILN_ZERO)
        kiln_fail("an exponential schedule cannot end at a learning rate of 0");
}

kiln_status kiln_optimizer_validate(kiln_svi_options *options) {
    if (!(options->rate >= 0) || isinf(options->rate))
        return kiln_fail("the learning rate is %s, but must be positive and finite",
                         kiln_number_exact(options->rate).chars);
    if (kiln_optimizer_kind_of(options) == KILN_WHITENED_ADAM) return KILN_OK;
    const method *with = options->optimizer ? method_named(options->optimizer) : methods;
    if (!with) return KILN_FAILED;
    options->optimizer = with->name;
    if (options->rate == 0) options->rate = with->defaults.rate;
    check_number(with, "momentum", options->momentum, with->defaults.momentum, 1);
    check_number(with, "square decay", options->square_decay, with->defaults.square_decay, 1);
    check_number(with, "weight decay", options->weight_decay, 0, INFINITY);
    check_number(with, "clip", options->clip, 0, INFINITY);
    validate_schedule(options, with);
    const char *list = options->rates;
    for (kiln_entry entry; kiln_entry_next(&list, "rates", &entry);) rate_in(&entry);
    return kiln_status_now();
}
