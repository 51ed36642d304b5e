/* The kernel cache: hits, damage, races, eviction and folders that must not be used. */
#include "tensor/toolchain/cache.h"
#include "tensor/toolchain/files.h"
#include "tests/support/testing.h"

#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RESULT_BYTES = 300000, RACERS = 6 };

static char *folder;
static atomic_int builds;
static useconds_t build_pause;

static int set_up(void **state) {
    (void)state;
    folder = kiln_temp_dir_create();
    setenv("KILN_CACHE_DIR", folder, 1);
    unsetenv("KILN_CACHE_MB");
    builds = 0;
    build_pause = 0;
    kiln_error_clear();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    kiln_temp_dir_destroy(folder);
    return 0;
}

static kiln_status fill_with_initial(void *key, kiln_blob *result) {
    builds++;
    usleep(build_pause);
    *result = (kiln_blob){malloc(RESULT_BYTES), RESULT_BYTES};
    if (!result->bytes) return kiln_fail_memory();
    memset(result->bytes, *(char *)key, RESULT_BYTES);
    return KILN_OK;
}

static bool fetch_within(const char *key, double seconds) {
    kiln_blob result;
    kiln_cache_request request = {key, fill_with_initial, (void *)key, seconds};
    bool right = kiln_cache_fetch(&request, &result) == KILN_OK && result.size == RESULT_BYTES;
    for (size_t i = 0; right && i < result.size; i++) right = ((char *)result.bytes)[i] == *key;
    kiln_blob_free(&result);
    return right && !kiln_failed();
}

/* Whether a fetch, which must give the right bytes, had to build them. */
static bool was_built(const char *key) {
    int before = builds;
    assert_true(fetch_within(key, 0));
    return builds > before;
}

static size_t count_files(const char *pattern, char first[PATH_MAX]) {
    char path[PATH_MAX];
    glob_t found = {0};
    assert_true(kiln_path_join(path, folder, pattern));
    size_t count = glob(path, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    if (first) snprintf(first, PATH_MAX, "%s", count ? found.gl_pathv[0] : "");
    globfree(&found);
    return count;
}

static void builds_each_key_once(void **state) {
    (void)state;
    assert_true(was_built("a"));
    assert_true(was_built("ab"));
    assert_false(was_built("a"));
    assert_false(was_built("ab"));
    assert_int_equal(count_files("*", NULL), 2);
}

static kiln_status refuse(void *context, kiln_blob *result) {
    (void)context, (void)result;
    return kiln_fail("the builder refused");
}

static void stores_nothing_for_a_failure(void **state) {
    (void)state;
    kiln_blob result;
    assert_int_equal(kiln_cache_fetch(&(kiln_cache_request){.key = "a", .build = refuse}, &result),
                     KILN_FAILED);
    assert_error_contains("the builder refused");
    assert_int_equal(count_files("*", NULL), 0);
}

static void rebuilds_a_damaged_entry(void **state) {
    (void)state;
    char path[PATH_MAX];
    assert_true(was_built("a"));
    count_files("*", path);
    /* In the format, the key's size, the checksum, the key and the result. */
    static const off_t places[] = {0, 8, 16, 24, RESULT_BYTES};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        int file = open(path, O_WRONLY);
        assert_int_equal(pwrite(file, "?", 1, places[i]), 1);
        close(file);
        assert_true(was_built("a"));
        assert_int_equal(truncate(path, places[i]), 0);
        assert_true(was_built("a"));
        assert_false(was_built("a"));
    }
}

static void *race(void *right) {
    *(bool *)right = fetch_within("a", 0);
    return NULL;
}

static void one_thread_builds(void **state) {
    (void)state;
    pthread_t threads[RACERS];
    bool right[RACERS];
    build_pause = 100000;
    for (int i = 0; i < RACERS; i++)
        assert_false(pthread_create(&threads[i], NULL, race, &right[i]));
    for (int i = 0; i < RACERS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < RACERS; i++) assert_true(right[i]);
    assert_int_equal(builds, 1);
    assert_int_equal(count_files("*", NULL), 1);
}

static void one_process_builds(void **state) {
    (void)state;
    build_pause = 100000;
    for (int i = 0; i < RACERS; i++) {
        pid_t child = fork();
        assert_true(child >= 0);
        if (child == 0) _exit(fetch_within("a", 0) ? builds : 100);
    }
    int total = 0;
    for (int i = 0; i < RACERS; i++) {
        int status = 0;
        assert_true(wait(&status) > 0 && WIFEXITED(status));
        total += WEXITSTATUS(status);
    }
    assert_int_equal(total, 1);
}

static void stops_waiting_for_a_stuck_builder(void **state) {
    (void)state;
    char entry[PATH_MAX], lock[PATH_MAX + 8];
    assert_true(was_built("a"));
    count_files("*", entry);
    assert_int_equal(unlink(entry), 0);
    snprintf(lock, sizeof lock, "%s.lock", entry);
    int file = open(lock, O_RDWR | O_CREAT, 0600);
    assert_int_equal(flock(file, LOCK_EX), 0);
    assert_true(fetch_within("a", 0.05));
    assert_int_equal(builds, 2);
    assert_int_equal(access(lock, F_OK), 0);
    close(file);
}

static void add_old_file(const char *name) {
    char path[PATH_MAX];
    assert_true(kiln_path_join(path, folder, name) && kiln_file_write(path, NULL, 0));
    const struct timespec times[] = {{1, 0}, {1, 0}};
    assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
}

static void evicts_the_least_recently_used(void **state) {
    (void)state;
    setenv("KILN_CACHE_MB", "1", 1); /* three entries */
    add_old_file("notes.txt");
    add_old_file("0123456789abcdef.kiln.lock");
    static const char *const keys[] = {"a", "b", "c", "a", "d"};
    for (int i = 0; i < 5; i++) {
        assert_int_equal(was_built(keys[i]), i != 3);
        usleep(20000); /* longer than a tick of the file system's clock */
    }
    assert_int_equal(count_files("*.kiln*", NULL), 3);
    assert_int_equal(count_files("notes.txt", NULL), 1);
    assert_false(was_built("a") || was_built("c") || was_built("d"));
    assert_true(was_built("b"));
}

static void ignores_a_folder_that_others_can_write(void **state) {
    (void)state;
    assert_true(was_built("a"));
    assert_int_equal(chmod(folder, 0770), 0);
    assert_true(was_built("a"));
    assert_true(was_built("b"));
    assert_int_equal(count_files("*", NULL), 1);
}

static void works_without_a_folder(void **state) {
    (void)state;
    add_old_file("file");
    char path[PATH_MAX];
    assert_true(kiln_path_join(path, folder, "file/cache"));
    setenv("KILN_CACHE_DIR", path, 1);
    assert_true(was_built("a"));
    assert_true(was_built("a"));
}

static void makes_a_private_default_folder(void **state) {
    (void)state;
    unsetenv("KILN_CACHE_DIR");
    setenv("HOME", folder, 1);
    setenv("XDG_CACHE_HOME", folder, 1);
    assert_true(was_built("a"));
    assert_int_equal(count_files("kiln/*.kiln", NULL), 1);
    unsetenv("XDG_CACHE_HOME");
    assert_true(was_built("a"));
    assert_int_equal(count_files(".cache/kiln/*.kiln", NULL), 1);
    char path[PATH_MAX];
    struct stat status;
    count_files(".cache/kiln", path);
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);
}

#define CACHE_TEST(body) cmocka_unit_test_setup_teardown(body, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CACHE_TEST(builds_each_key_once),
        CACHE_TEST(stores_nothing_for_a_failure),
        CACHE_TEST(rebuilds_a_damaged_entry),
        CACHE_TEST(one_process_builds),
        CACHE_TEST(one_thread_builds),
        CACHE_TEST(stops_waiting_for_a_stuck_builder),
        CACHE_TEST(evicts_the_least_recently_used),
        CACHE_TEST(ignores_a_folder_that_others_can_write),
        CACHE_TEST(works_without_a_folder),
        CACHE_TEST(makes_a_private_default_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
