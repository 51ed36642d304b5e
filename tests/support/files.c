/* Files and programs, for tests that run in a temporary folder. */
#include "tests/support/files.h"

#include "io/data/data.h"

#include <dirent.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char *folder, *contents;

int files_enter_folder(void **state) {
    (void)state;
    folder = kiln_temp_dir_create();
    return chdir(folder);
}

int files_leave_folder(void **state) {
    (void)state;
    int status = chdir("/");
    kiln_temp_dir_destroy(folder);
    free(contents);
    folder = contents = NULL;
    return status;
}

void files_write(const char *path, const char *text) {
    unlink(path); /* truncating a file makes some file systems wait for the disk */
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

const char *files_read(const char *path) {
    struct stat facts = {0};
    if (stat(path, &facts) != 0) fail_msg("%s does not exist", path);
    free(contents);
    contents = calloc((size_t)facts.st_size + 1, 1);
    FILE *file = fopen(path, "r");
    assert_true(contents && file);
    assert_int_equal(fread(contents, 1, (size_t)facts.st_size, file), facts.st_size);
    fclose(file);
    return contents;
}

bool files_exist(const char *path) { return access(path, F_OK) == 0; }

int files_count(const char *path) {
    DIR *listing = opendir(path);
    assert_non_null(listing);
    int count = 0;
    while (readdir(listing)) count++;
    closedir(listing);
    return count - 2; /* . and .. */
}

kiln_data *files_read_data(const char *path, const char *text) {
    files_write(path, text);
    return kiln_data_read(path);
}

const double *files_numbers(const kiln_data *data, const char *name) {
    const kiln_data_array *array = data ? kiln_data_find(data, name) : NULL;
    kiln_source source = {0};
    assert_ok(array ? kiln_data_numbers(array, &source) : KILN_FAILED);
    assert_int_equal(source.dtype, KILN_F64);
    assert_non_null(source.values);
    return source.values;
}

double files_summary(const char *path, const char *name, const char *column) {
    kiln_data *summary = kiln_data_read(path);
    const double *values = files_numbers(summary, column);
    kiln_coding names;
    assert_ok(kiln_data_codes(kiln_data_find(summary, "name"), &names));
    const int32_t *codes = names.codes.values;
    int64_t row = 0;
    while (row < names.levels && strcmp(names.labels[codes[row]], name) != 0) row++;
    if (row == names.levels) fail_msg("%s has no row %s", path, name);
    double value = values[row];
    kiln_data_destroy(summary);
    return value;
}

const files_outcome *files_run(const char *program, const char *arguments) {
    enum { MAX_WORDS = 63 };
    static files_outcome outcome;
    char line[1024], *words[MAX_WORDS + 1] = {(char *)program}, *rest = NULL;
    snprintf(line, sizeof line, "%s", arguments);
    words[1] = strtok_r(line, " ", &rest);
    for (int i = 2; i < MAX_WORDS && words[i - 1]; i++) words[i] = strtok_r(NULL, " ", &rest);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int flags = O_WRONLY | O_CREAT | O_TRUNC, status = 0;
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "stdout.txt", flags, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "stderr.txt", flags, 0600);
    pid_t child = 0;
    assert_int_equal(posix_spawn(&child, program, &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(child, &status, 0), child);
    outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    snprintf(outcome.out, sizeof outcome.out, "%s", files_read("stdout.txt"));
    snprintf(outcome.err, sizeof outcome.err, "%s", files_read("stderr.txt"));
    return &outcome;
}
