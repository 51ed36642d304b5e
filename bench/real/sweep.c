/* Looking for cliffs: a case's time for each unit of work, as each of its sizes is moved. */
#include "bench/real/real.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOVES = 3 };

static const double cliff = 1.5;

typedef struct variant {
    bench_real c;
    int moved; /* which size */
    const char *device;
    kiln_svi *fit;
    bench_timing timing;
} variant;

static void prepare(void *variants, int64_t index) {
    variant *v = (variant *)variants + index;
    if (!bench_real_generate(&v->c)) return;
    kiln_svi_options options = bench_real_options(&v->c, v->device);
    v->fit = bench_fit_start(&options, &v->timing);
}

/* The first variant is the base itself. Returns how many there are. */
static int list_variants(const bench_real *base, const char *device, variant *variants) {
    int count = 0;
    variants[count++] = (variant){.c = *base, .device = device};
    for (int i = 0; base->of->sizes[i].name; i++) {
        const int64_t size = base->sizes[i], moves[MOVES] = {size + 1, 2 * size, (size + 1) / 2};
        for (int m = 0; m < MOVES; m++) {
            variants[count] = (variant){.c = *base, .moved = i, .device = device};
            variants[count++].c.sizes[i] = moves[m];
        }
    }
    return count;
}

static bool measure(variant *v, double seconds) {
    return v->fit && bench_fit_time(v->fit, seconds, &v->timing);
}

/* Returns whether the variant is a cliff. */
static bool print_variant(const char *name, const variant *v, const variant *base) {
    double time = v->timing.step_seconds / base->timing.step_seconds;
    double work = bench_real_work(&v->c) / bench_real_work(&base->c);
    char label[128];
    snprintf(label, sizeof label, "%s:%s=%" PRId64, name, v->c.of->sizes[v->moved].name,
             v->c.sizes[v->moved]);
    printf("%-32s %10.1f us  time %5.2f  work %5.2f  time for work %5.2f  %4d launches%s\n",
           v == base ? name : label, 1e6 * v->timing.step_seconds, time, work, time / work,
           v->timing.facts.launches, time / work > cliff ? "  CLIFF" : "");
    return time / work > cliff;
}

bool bench_real_sweep(const char *name, const bench_real *base, const char *device,
                      double seconds) {
    variant variants[1 + MOVES * BENCH_MAX_SIZES];
    int count = list_variants(base, device, variants), timed = 0, cliffs = 0;
    bench_parallel_for(count, prepare, variants);
    /* The device was idle while they compiled, so the base's first timing only warms it up. */
    bool has_base = measure(&variants[0], seconds);
    for (int i = 0; i < count && has_base; i++) {
        variant *v = &variants[i];
        if (measure(v, seconds)) {
            timed++;
            cliffs += print_variant(name, v, &variants[0]);
        } else {
            fprintf(stderr, "error: %s was not timed at %s=%" PRId64 "\n", name,
                    base->of->sizes[v->moved].name, v->c.sizes[v->moved]);
            has_base = i > 0;
        }
    }
    printf("%s: %d of %d cases timed, %d over %g\n", name, timed, count, cliffs, cliff);
    for (int i = 0; i < count; i++) {
        kiln_svi_destroy(variants[i].fit);
        bench_real_destroy(&variants[i].c);
    }
    return timed == count;
}
