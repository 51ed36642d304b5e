/* Blocks that are large enough to be written past the page cache. */
#include "io/write/writers.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { WORDS = 9000001 };

static uint32_t *counting(void) {
    uint32_t *words = malloc(WORDS * sizeof *words);
    assert_non_null(words);
    for (uint32_t i = 0; i < WORDS; i++) words[i] = i;
    return words;
}

static void keep_their_place_among_small_writes(void **state) {
    (void)state;
    uint32_t *words = counting();
    FILE *stream = fopen("block", "w+");
    assert_non_null(stream);
    kiln_write_bulk(stream, words, 12);
    kiln_write_bulk(stream, words + 3, (WORDS - 5) * sizeof *words);
    kiln_write_bulk(stream, words + WORDS - 2, 8);
    assert_true(fflush(stream) == 0 && !ferror(stream) && fseek(stream, 0, SEEK_SET) == 0);
    uint32_t word = 0, count = 0;
    while (fread(&word, sizeof word, 1, stream) == 1 && word == count) count++;
    assert_true(count == WORDS && feof(stream));
    fclose(stream);
    free(words);
}

static void leave_an_error_in_the_stream(void **state) {
    (void)state;
    uint32_t *words = counting();
    FILE *stream = fopen("block", "w");
    struct rlimit usual;
    assert_true(stream && getrlimit(RLIMIT_FSIZE, &usual) == 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){10 << 20, usual.rlim_max}), 0);
    kiln_write_bulk(stream, words, WORDS * sizeof *words);
    int cause = errno;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_true(ferror(stream) && cause == EFBIG);
    fclose(stream);
    free(words);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(keep_their_place_among_small_writes),
                                       cmocka_unit_test(leave_an_error_in_the_stream)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
