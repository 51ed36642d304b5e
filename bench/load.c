/* Loads one data file, and prints the time and the memory that it took as a line of JSON.
 *
 *     load FILE
 *
 * Every array ends up ready for a model: as numbers, or else as codes. bench/load.py runs this. */
#include "base/error.h"
#include "io/data/data.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Not getrusage, whose peak starts from that of the parent process. */
static int64_t peak_bytes(void) {
    FILE *status = fopen("/proc/self/status", "re");
    int64_t kibibytes = 0;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0) kibibytes = strtoll(line + 6, NULL, 10);
    if (status) fclose(status);
    return 1024 * kibibytes;
}

typedef struct totals {
    int64_t bytes, levels;
    double sum; /* of the numbers that are not missing, to compare with another reader's */
} totals;

static kiln_status prepare(const kiln_data_array *array, bool summing, totals *total) {
    int64_t count = kiln_shape_count(kiln_data_shape(array));
    kiln_source numbers;
    if (kiln_data_numbers(array, &numbers) == KILN_OK) {
        total->bytes += count * (int64_t)sizeof(double);
        const double *values = numbers.values;
        for (int64_t i = 0; summing && numbers.dtype == KILN_F64 && i < count; i++)
            total->sum += isnan(values[i]) ? 0 : values[i];
        return KILN_OK;
    }
    kiln_error_clear();
    kiln_coding coding;
    if (kiln_data_codes(array, &coding) != KILN_OK) return KILN_FAILED;
    total->bytes += count * (int64_t)sizeof(int32_t);
    total->levels += coding.levels;
    return KILN_OK;
}

static kiln_status prepare_all(const kiln_data *data, bool summing, totals *total) {
    *total = (totals){0};
    for (int64_t i = 0; i < kiln_data_count(data); i++)
        if (prepare(kiln_data_at(data, i), summing, total) != KILN_OK) return KILN_FAILED;
    return KILN_OK;
}

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: %s FILE\n", argv[0]), 2;
    double wall = seconds(CLOCK_MONOTONIC), cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
    kiln_data *data = kiln_data_read(argv[1]);
    totals total;
    bool loaded = data && prepare_all(data, false, &total) == KILN_OK;
    wall = seconds(CLOCK_MONOTONIC) - wall;
    cpu = seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
    int64_t rows = 0;
    loaded = loaded && prepare_all(data, true, &total) == KILN_OK &&
             kiln_data_rows(data, &rows) == KILN_OK;
    if (loaded) {
        printf("{\"wall\": %.4f, \"cpu\": %.4f, \"peak\": %" PRId64 ", \"arrays\": %" PRId64
               ", \"rows\": %" PRId64 ", \"levels\": %" PRId64 ", \"sum\": %.17g}\n",
               wall, cpu, peak_bytes(), total.bytes, rows, total.levels, total.sum);
    } else {
        fprintf(stderr, "error: %s\n", kiln_error());
    }
    kiln_data_destroy(data);
    return loaded ? EXIT_SUCCESS : EXIT_FAILURE;
}
