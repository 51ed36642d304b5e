/* Each allocation of a small fit fails in turn, those of libc, GSL and json-c too. The call must
 * give an error or do without, and nothing may leak. KILN_TEST_ALL=1 adds the compiled backend, and
 * tries every allocation of the default start, of whose thousands a sample is tried otherwise. */
#include "tests/support/files.h"

#include "io/binary/hdf5_lock.h"

#include <errno.h>
#include <execinfo.h>
#include <kiln/kiln.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include "tensor/blas.h"

#include <sanitizer/lsan_interface.h>
#endif

/* ---- The allocator, which stands in front of the real one for the whole process ---- */

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define REAL(name) "__interceptor_" name
enum { COUNTS_LEAKS = 0 }; /* the sanitizer does, and its strdup goes around malloc */
#else
#define REAL(name) "__libc_" name
enum { COUNTS_LEAKS = 1 };
#endif
/* For what runs before the sanitizers start. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

void *real_malloc(size_t bytes) __asm__(REAL("malloc"));
void *real_calloc(size_t count, size_t bytes) __asm__(REAL("calloc"));
void *real_realloc(void *old, size_t bytes) __asm__(REAL("realloc"));
void *real_memalign(size_t alignment, size_t bytes) __asm__(REAL("memalign"));
void real_free(void *memory) __asm__(REAL("free"));

static atomic_long countdown, live; /* the allocation that brings the first to 0 fails */
static void *callers[12];           /* of that one */

EARLY static bool refuses(void) {
    if (countdown <= 0 || --countdown != 0) return false;
    if (COUNTS_LEAKS) backtrace(callers, 12);
    errno = ENOMEM;
    return true;
}

EARLY static void *counted(void *memory) {
    live += memory != NULL;
    return memory;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EARLY void *malloc(size_t bytes) { return refuses() ? NULL : counted(real_malloc(bytes)); }

EARLY void *calloc(size_t count, size_t bytes) {
    return refuses() ? NULL : counted(real_calloc(count, bytes));
}

EARLY void *realloc(void *old, size_t bytes) {
    return refuses() ? NULL : old ? real_realloc(old, bytes) : counted(real_malloc(bytes));
}

EARLY void *aligned_alloc(size_t alignment, size_t bytes) {
    return refuses() ? NULL : counted(real_memalign(alignment, bytes));
}

EARLY int posix_memalign(void **memory, size_t alignment, size_t bytes) {
    return (*memory = aligned_alloc(alignment, bytes)) ? 0 : ENOMEM;
}

EARLY void free(void *memory) {
    live -= memory != NULL;
    real_free(memory);
}

/* Hundreds of folders are written, and none need outlast a power cut. */
int fsync(int descriptor) { return descriptor < 0 ? -1 : 0; }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* HDF5 survives no failed allocation, and keeps lists of freed memory. These take the place of the
 * lock around it, and leave what happens under that out of the count. */
static long paused_countdown, paused_live;

void kiln_hdf5_lock(void) {
    paused_countdown = atomic_exchange(&countdown, 0);
    paused_live = live;
#ifdef __SANITIZE_ADDRESS__
    __lsan_disable(); /* for the loader's lists, as in set_up */
#endif
}

void kiln_hdf5_unlock(void) {
#ifdef __SANITIZE_ADDRESS__
    __lsan_enable();
#endif
    countdown = paused_countdown;
    live = paused_live;
}

/* ---- The stages of a run ---- */

static void model(void *context) {
    (void)context;
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_normal(1)), level = {0};
    KILN_PLATE("g", kiln_levels("g")) {
        level = kiln_sample("level", kiln_normal(0, 1));
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(kiln_take(level, kiln_codes("g"), 0), sigma),
                     kiln_input("y"));
    }
}

typedef struct run {
    const char *device;
    kiln_data *data;
    kiln_svi *fit;
    kiln_nuts *sampler;
    kiln_draws *draws;
} run;

static bool read_table(run *r) { return (r->data = kiln_data_read("y.csv")); }

static bool create_fit(run *r) {
    return (r->fit = kiln_svi_create(.model = model, .data = r->data, .device = r->device));
}

static bool create_plain_fit(run *r) {
    return (r->fit = kiln_svi_create(.model = model, .data = r->data, .device = r->device,
                                     .rate = 0.01));
}

static bool take_steps(run *r) { return kiln_svi_run(r->fit, 3) == KILN_OK; }
static bool save(run *r) { return kiln_svi_save(r->fit, "out/fit.safetensors") == KILN_OK; }

static bool loads(const run *r) {
    kiln_svi *fit =
        kiln_svi_load("out/fit.safetensors", .model = model, .data = r->data, .device = r->device);
    kiln_svi_destroy(fit);
    return fit;
}

static bool draw(run *r) { return (r->draws = kiln_svi_draws(r->fit, 8)); }

static bool write_results(run *r) {
    return kiln_output_write("out", .draws = r->draws, .fit = r->fit, .sampler = r->sampler) ==
           KILN_OK;
}

static bool create_sampler(run *r) {
    return (r->sampler =
                kiln_nuts_create(.model = model, .data = r->data, .device = r->device, .threads = 1,
                                 .chains = 2, .warmup = 20, .draws = 8, .max_depth = 2));
}

static bool sample(run *r) {
    return kiln_nuts_run(r->sampler) != KILN_FAILED && (r->draws = kiln_nuts_draws(r->sampler));
}

static bool use_density(run *r) {
    kiln_density *density =
        kiln_density_create(.model = model, .data = r->data, .device = r->device);
    const double positions[32] = {0};
    kiln_values *sites = density ? kiln_density_constrain(density, positions) : NULL;
    if (sites) r->draws = kiln_density_draws(density, positions, 1, 2);
    kiln_values_destroy(sites);
    kiln_density_destroy(density);
    return r->draws;
}

static bool compare(run *r) {
    (void)r;
    kiln_values *table = kiln_compare((const char *[]){".", "."}, 2);
    kiln_values_destroy(table);
    return table;
}

KILN_BRIDGESTAN(model, .device = "reference");

static bool use_bridgestan(run *r) {
    (void)r;
    struct kiln_bs_model *made = bs_model_construct("{\"g\": [1], \"y\": [2]}", 0, NULL);
    double position[2];
    bool done = made && bs_param_unconstrain(made, (double[]){1, 2}, position, NULL) == 0;
    bs_model_destruct(made);
    return done;
}

typedef bool stage(run *r);

static void clear(run *r) {
    kiln_draws_destroy(r->draws);
    kiln_nuts_destroy(r->sampler);
    kiln_svi_destroy(r->fit);
    kiln_data_destroy(r->data);
    *r = (run){.device = r->device};
}

static int complain(long number, const char *fault) {
    print_error("allocation %ld: %s\n", number, fault);
    backtrace_symbols_fd(callers, 12, STDERR_FILENO);
    return 1;
}

/* Fails every `stride`-th allocation of the last stage. Writing leaves the run as it was. */
static void try_stage(const char *device, int stride, stage *const *stages, int count) {
    run r = {.device = device};
    stage *last = stages[count - 1];
    bool repeats = last == save || last == write_results;
    for (int i = 0; i < count; i++) assert_true(stages[i](&r)); /* libraries fill their caches */
    clear(&r);
    long before = live, errors = 0, tried = 0, faults = 0;
    for (bool reached = true; reached; tried += reached) {
        long number = 1 + tried * stride;
        for (int i = r.data ? count : 0; i < count - 1; i++) assert_true(stages[i](&r));
        countdown = number;
        bool done = last(&r);
        reached = countdown == 0;
        countdown = 0;
        errors += !done;
        if (!done &&
            (!strstr(kiln_error(), "memory") || kiln_last_error_kind() != KILN_ERROR_MEMORY))
            faults += complain(number, kiln_error());
        if (done && last == save) /* what is said to be saved must be whole */
            assert_true(loads(&r));
        if (repeats && reached) continue;
        clear(&r);
        if (COUNTS_LEAKS && live > before) faults += complain(number, "it or an earlier one leaks");
        before = live;
    }
    print_message("%ld allocations failed, with %ld errors\n", tried, errors);
    assert_true(errors > 0 && faults == 0);
}

#define TRY(device, stride, ...)                                                                   \
    try_stage(device, stride, (stage *const[]){read_table, __VA_ARGS__},                           \
              1 + sizeof((stage *const[]){__VA_ARGS__}) / sizeof(stage *))

static void try_fit(const char *device) {
    TRY(device, 1, create_plain_fit);
    TRY(device, 1, create_plain_fit, take_steps);
    TRY(device, 1, create_plain_fit, take_steps, draw);
}

static void try_sampler(const char *device) {
    TRY(device, 1, create_sampler);
    TRY(device, 1, create_sampler, sample);
    TRY(device, getenv("KILN_TEST_ALL") ? 1 : 7, use_density);
}

/* ---- The tests ---- */

static void reading(void **state) {
    (void)state;
    try_stage(NULL, 1, (stage *const[]){read_table}, 1);
    files_write("loo.csv", "name,elpd_loo,p_loo,pareto_k\ny[0],-1,0,1\n");
    TRY(NULL, 1, compare);
}

static void fitting(void **state) {
    (void)state;
    try_fit("reference");
}

static void starting(void **state) {
    (void)state;
    TRY("reference", getenv("KILN_TEST_ALL") ? 1 : 83, create_fit);
}

static void sampling(void **state) {
    (void)state;
    try_sampler("reference");
    TRY(NULL, getenv("KILN_TEST_ALL") ? 1 : 7, use_bridgestan);
}

static void writing(void **state) {
    (void)state;
    TRY("reference", 1, create_plain_fit, take_steps, save);
    TRY("reference", 1, create_plain_fit, take_steps, draw, write_results);
    TRY("reference", 1, create_sampler, sample, write_results);
}

static void compiling(void **state) {
    (void)state;
    if (!getenv("KILN_TEST_ALL")) skip();
    try_fit("cpu");
    try_sampler("cpu");
}

static int set_up(void **state) {
    /* Its first call loads a library, which a sanitizer would take for a leak. */
    if (COUNTS_LEAKS) backtrace(callers, 1);
#ifdef __SANITIZE_ADDRESS__
    /* This one opens OpenBLAS. The loader keeps a list for it, which LeakSanitizer knows for the
     * loader's only if no other malloc stands between. */
    __lsan_disable();
    kiln_blas_keep_serial();
    __lsan_enable();
#endif
    int status = files_enter_folder(state);
    files_write("y.csv", "g,y\nb,1\na,2\nb,3\n");
    return status;
}

int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {cmocka_unit_test(reading),  cmocka_unit_test(fitting),
                                       cmocka_unit_test(starting), cmocka_unit_test(sampling),
                                       cmocka_unit_test(writing),  cmocka_unit_test(compiling)};
    return cmocka_run_group_tests(tests, set_up, files_leave_folder);
}
