/* A folder's files are replaced all at once: a writer is killed before each of its changes to the
 * folder in turn, by stand-ins for the system's calls. */
#include "io/folder/folder.h"
#include "tests/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KILLED = 9 };
static int calls_left = -1;
static bool has_links = true;

static void count_call(void) {
    if (calls_left-- == 0) _exit(KILLED);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int renameat(int from, const char *old, int to, const char *name) {
    count_call();
    return (int)syscall(SYS_renameat2, from, old, to, name, 0);
}

int unlinkat(int folder, const char *name, int flags) {
    count_call();
    return (int)syscall(SYS_unlinkat, folder, name, flags);
}

int symlinkat(const char *way, int folder, const char *name) {
    count_call();
    if (has_links) return (int)syscall(SYS_symlinkat, way, folder, name);
    errno = EPERM;
    return -1;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Nothing here outlives the machine, and a thousand waits for the disk would be slow. */
int fsync(int fd) { return fd < 0 ? -1 : 0; }

static kiln_status write_text(FILE *stream, const void *text) {
    fputs(text, stream);
    return KILN_OK;
}

static const kiln_folder_file older[] = {
    {"a", write_text, "1"}, {"b", write_text, "1"}, {"c", write_text, "1"}, {"d", NULL, NULL}};
static const kiln_folder_file newer[] = {
    {"a", write_text, "2"}, {"b", write_text, "2"}, {"c", NULL, NULL}, {"d", write_text, "2"}};

/* A character for each file, as any program would read it. */
static const char *contents(void) {
    static char seen[5];
    for (int i = 0; i < 4; i++) {
        char path[16];
        snprintf(path, sizeof path, "out/%s", older[i].name);
        seen[i] = (files_exist(path) ? files_read(path) : "-")[0];
    }
    return seen;
}

static bool is_whole(void) {
    return strcmp(contents(), "111-") == 0 || strcmp(contents(), "22-2") == 0;
}

/* Returns whether the writer was killed before it had finished. */
static bool kill_writer_at(int call) {
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        calls_left = call;
        _exit(kiln_folder_replace("out", newer, 4) != KILN_OK);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && (WEXITSTATUS(status) == KILLED || WEXITSTATUS(status) == 0));
    return WEXITSTATUS(status) == KILLED;
}

static void kill_at_every_call(void) {
    int olds = 0, news = 0;
    for (bool killed = true; killed;) {
        assert_ok(kiln_folder_replace("out", older, 4));
        files_write("out/notes", "mine");
        killed = kill_writer_at(olds + news);
        assert_false(strchr(contents(), '1') && strchr(contents(), '2'));
        char before = contents()[0];
        if (has_links) assert_true(is_whole());
        kiln_folder_recover("out");
        assert_true(is_whole());
        if (has_links) assert_int_equal(contents()[0], before);
        struct stat facts;
        assert_true(lstat("out/a", &facts) == 0 && S_ISREG(facts.st_mode));
        assert_int_equal(files_count("out"), 4);
        assert_string_equal(files_read("out/notes"), "mine");
        *(contents()[0] == '1' ? &olds : &news) += 1;
    }
    assert_true(olds > 4 && news > 4);
}

static void a_kill_leaves_one_whole_set(void **state) {
    (void)state;
    has_links = true;
    kill_at_every_call();
}

static void without_links_sets_are_never_mixed(void **state) {
    (void)state;
    has_links = false;
    kill_at_every_call();
}

static void one_run_holds_a_folder(void **state) {
    (void)state;
    kiln_lock first, second;
    assert_ok(kiln_folder_lock("new/er", &first));
    assert_int_equal(kiln_folder_lock("new/er", &second), KILN_FAILED);
    assert_error_contains("another run is writing");
    kiln_error_clear();
    kiln_folder_unlock(&second);
    assert_true(files_exist("new/er"));
    kiln_folder_unlock(&first);
    assert_false(files_exist("new"));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_kill_leaves_one_whole_set),
                                       cmocka_unit_test(without_links_sets_are_never_mixed),
                                       cmocka_unit_test(one_run_holds_a_folder)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
