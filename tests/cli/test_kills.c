/* Kills of svi, nuts and predict at random moments, half of them aimed at the writing of results.
 * After each, the folder must show the bytes of one whole run: the one before, or the killed one.
 * KILN_TEST_KILLS sets their number. Given arguments, this program is its own subject. */
#include "tests/cli/one_mean.h"

#include "base/waiting.h"
#include "inference/results/folder/manifest.h"
#include "io/binary/crc32.h"
#include "io/binary/mapping.h"
#include "io/folder/staging.h"

#include <glob.h>
#include <gsl/gsl_rng.h>
#include <stdlib.h>

typedef struct variant {
    const char *command, *folder;
    uint32_t contents;
    double seconds;
} variant;

static variant variants[] = {
    {.command = "svi --data one.csv --steps 300 --checkpoint-every 0.002 --draws 300",
     .folder = "fit"},
    {.command = "nuts --data six.csv --chains 3 --warmup 50 --draws 100", .folder = "fit"},
    {.command = "predict --data one.csv --draws 500", .folder = "new"},
    {.command = "svi --data six.csv --steps 200 --draws 200", .folder = "fit"},
    {.command = "nuts --data one.csv --chains 2 --warmup 50 --draws 100", .folder = "fit"},
    {.command = "predict --data six.csv --draws 300 --seed 1", .folder = "new"}};
enum { VARIANTS = sizeof variants / sizeof *variants };

/* Of all the results that a plain reader finds there, by name. */
static uint32_t contents_of(const char *folder) {
    glob_t found;
    assert_int_equal(glob(kiln_path_in(folder, "*.*").chars, 0, NULL, &found), 0);
    assert_int_equal(
        glob(kiln_path_in(folder, KILN_MANIFEST_FILE).chars, GLOB_APPEND, NULL, &found), 0);
    uint32_t crc = 0;
    for (char **path = found.gl_pathv; *path; path++) {
        kiln_mapping file = {0};
        if (!files_exist(*path)) continue;
        assert_ok(kiln_mapping_open(*path, &file));
        crc = kiln_crc32(kiln_crc32(crc, *path, strlen(*path)), file.bytes, file.size);
        kiln_mapping_close(&file);
    }
    globfree(&found);
    return crc;
}

static bool has(const char *folder, const char *pattern) {
    glob_t found;
    bool any = glob(kiln_path_in(folder, pattern).chars, 0, NULL, &found) == 0;
    globfree(&found);
    return any;
}

static bool is_writing(const char *folder) {
    return has(folder, KILN_STAGE_PREFIX "*/*/" KILN_SUMMARY_FILE);
}

static pid_t start_variant(const variant *which) {
    char arguments[256];
    snprintf(arguments, sizeof arguments, "%s --out %s", which->command, which->folder);
    return start(arguments);
}

static bool has_ended(pid_t child) {
    siginfo_t facts = {0};
    return waitid(P_PID, (id_t)child, &facts, WEXITED | WNOHANG | WNOWAIT) != 0 || facts.si_pid;
}

/* Notes how long the whole run takes, and returns how long it goes on once it begins to write. */
static double run_whole(variant *which) {
    double began = kiln_clock_seconds(), writing = 0;
    pid_t child = start_variant(which);
    for (; !has_ended(child); usleep(100))
        if (writing == 0 && is_writing(which->folder)) writing = kiln_clock_seconds();
    int status = stop(child, 0);
    assert_true(WIFEXITED(status) && (WEXITSTATUS(status) == 0 || WEXITSTATUS(status) == 3));
    which->seconds = kiln_clock_seconds() - began;
    return writing > 0 ? kiln_clock_seconds() - writing : 0;
}

static void assert_predicts_from(const char *folder, const kiln_data *data) {
    double mean = files_summary(kiln_path_in(folder, KILN_SUMMARY_FILE).chars, "m", "mean");
    kiln_draws *draws = kiln_predict(.model = one_mean, .data = data, .device = "reference",
                                     .fit = folder, .draws = 600);
    kiln_summary summary = {0};
    assert_ok(draws ? kiln_drawn_summary(kiln_draws_find(draws, "m"), 0, &summary) : KILN_FAILED);
    assert_close(summary.mean, mean, 1e-9, 0); /* 600 is a multiple of every fit's draws */
    kiln_draws_destroy(draws);
}

static void kills_leave_each_folder_whole(void **state) {
    (void)state;
    write_tables();
    kiln_data *data = kiln_data_read("one.csv");
    double writing = 0;
    for (variant *each = variants; each < variants + VARIANTS; each++) {
        writing += run_whole(each) / VARIANTS;
        files_write(kiln_path_in(each->folder, "notes.txt").chars, "mine");
        each->contents = contents_of(each->folder);
    }
    const char *asked = getenv("KILN_TEST_KILLS");
    long wanted = asked ? strtol(asked, NULL, 10) : 12, kills = 0, in_writing = 0, replaced = 0;
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (long turn = 0; kills < wanted; turn++) {
        assert_true(turn < 100 * wanted);
        const variant *which = &variants[turn % VARIANTS];
        uint32_t before = contents_of(which->folder);
        bool aimed = gsl_rng_uniform(random) < 0.5;
        pid_t child = start_variant(which);
        while (aimed && !is_writing(which->folder) && !has_ended(child)) usleep(100);
        usleep((useconds_t)(1e6 * gsl_rng_uniform(random) * (aimed ? writing : which->seconds)));
        int status = stop(child, SIGKILL);
        if (WIFEXITED(status) && WEXITSTATUS(status) == 1)
            fail_msg("%s", files_read("background.txt"));
        uint32_t after = contents_of(which->folder);
        assert_true(after == which->contents || (WIFSIGNALED(status) && after == before));
        kills += WIFSIGNALED(status);
        in_writing += is_writing(which->folder);
        replaced += WIFSIGNALED(status) && after != before;
        kiln_folder_recover("new");
        assert_predicts_from("fit", data);
        assert_int_equal(contents_of(which->folder), after);
    }
    print_message("%ld kills: %ld left a stage of results, %ld left the new run\n", kills,
                  in_writing, replaced);
    run_whole(&variants[0]);
    assert_int_equal(contents_of("fit"), variants[0].contents);
    assert_false(has("fit", "unfinished*") || has("fit", ".kiln-[ls]*")); /* of the killed runs */
    gsl_rng_free(random);
    kiln_data_destroy(data);
}

int main(int argc, char **argv) {
    if (argc > 1) return kiln_main(argc, argv, .model = one_mean);
    const struct CMUnitTest tests[] = {cmocka_unit_test(kills_leave_each_folder_whole)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
