/* Counts with an intercept and a slope for each group, on 100 million generated rows (1.2 GB):
 *
 *     ./multilevel generate rows.safetensors
 *     mpirun -np 4 ./multilevel svi --data rows.safetensors --out fit
 *
 * The file is mapped, and each process takes its own share of the rows. `generate FILE ROWS`
 * writes another number of them. The groups come from mu = (0.5, -0.2) and tau = (0.4, 0.2). */
#include <kiln/kiln.h>

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS_IN_GROUP = 1000 };

static void multilevel(void *context) {
    (void)context;
    int64_t groups = (kiln_size(kiln_input("y"), 0) - 1) / ROWS_IN_GROUP + 1;
    kiln_tensor group = kiln_index("group", .size = groups), x = kiln_input("x");

    kiln_tensor mu = kiln_sample("mu", kiln_iid(kiln_normal(0, 1), 2));
    kiln_tensor tau = kiln_sample("tau", kiln_iid(kiln_half_normal(1), 2));
    kiln_tensor intercept = {0}, slope = {0};
    KILN_PLATE("groups", groups) {
        intercept = kiln_sample("intercept", kiln_normal(kiln_at(mu, 0), kiln_at(tau, 0)));
        slope = kiln_sample("slope", kiln_normal(kiln_at(mu, 1), kiln_at(tau, 1)));
    }
    KILN_PLATE("rows", kiln_size(x, 0)) {
        kiln_tensor log_rate =
            kiln_add(kiln_take(intercept, group, 0), kiln_mul(kiln_take(slope, group, 0), x));
        kiln_observe("y", kiln_poisson_log(log_rate), kiln_input("y"));
    }
}

/* A uniform number for each pair of arguments (SplitMix64), so columns can be written in turn. */
static double uniform(int64_t index, int stream) {
    uint64_t z = (uint64_t)(8 * index + stream + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return ((double)((z ^ z >> 31) >> 12) + 0.5) * 0x1p-52;
}

static double normal(int64_t index, int stream) {
    return sqrt(-2 * log(uniform(index, stream))) *
           cos(6.283185307179586 * uniform(index, stream + 1));
}

static float poisson(double rate, double chance) {
    int count = 0;
    for (double mass = exp(-rate); (chance -= mass) > 0 && mass > 0;) mass *= rate / ++count;
    return (float)count;
}

static void write_cell(FILE *file, int column, int64_t row, int64_t groups) {
    int32_t group = (int32_t)(uniform(row, 0) * (double)groups);
    float value = (float)(4 * uniform(row, 1) - 2);
    if (column == 2) {
        double log_rate = 0.5 + 0.4 * normal(group, 3) + (-0.2 + 0.2 * normal(group, 5)) * value;
        value = poisson(exp(log_rate), uniform(row, 2));
    }
    fwrite(column ? (void *)&value : (void *)&group, 4, 1, file);
}

static int generate(const char *path, long long rows) {
    char header[512];
    uint64_t length = sizeof header;
    int used = snprintf(header, sizeof header,
                        "{\"group\":{\"dtype\":\"I32\",\"shape\":[%lld],\"data_offsets\":[0,%lld]},"
                        "\"x\":{\"dtype\":\"F32\",\"shape\":[%lld],\"data_offsets\":[%lld,%lld]},"
                        "\"y\":{\"dtype\":\"F32\",\"shape\":[%lld],\"data_offsets\":[%lld,%lld]}}",
                        rows, 4 * rows, rows, 4 * rows, 8 * rows, rows, 8 * rows, 12 * rows);
    memset(header + used, ' ', sizeof header - (size_t)used);
    FILE *file = fopen(path, "wb");
    if (file) {
        fwrite(&length, sizeof length, 1, file);
        fwrite(header, sizeof header, 1, file);
        for (int column = 0; column < 3; column++)
            for (int64_t row = 0; row < rows && !ferror(file); row++)
                write_cell(file, column, row, (rows - 1) / ROWS_IN_GROUP + 1);
        int failed = ferror(file);
        if (fclose(file) == 0 && !failed) return 0;
    }
    fprintf(stderr, "error: cannot write %s: %s\n", path, strerror(errno));
    return 1;
}

int main(int argc, char **argv) {
    if (argc < 2 || strcmp(argv[1], "generate") != 0)
        return kiln_main(argc, argv, .model = multilevel);
    char *end = "";
    long long rows = argc == 4 ? strtoll(argv[3], &end, 10) : 100000000;
    if ((argc == 3 || argc == 4) && !*end && rows > 0 && rows <= 1000000000000)
        return generate(argv[2], rows);
    fprintf(stderr, "usage: %s generate FILE [ROWS]\n", argv[0]);
    return 2;
}
