/* Reading chosen sites from a file of draws, line by line. */
#include "io/csv/stan.h"

#include "base/number.h"
#include "io/text/cells.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct column {
    const char *name;
    kiln_draw_column *site; /* NULL if it is skipped */
    int64_t element;
} column;

/* What the comments above the header say of the first rows. */
typedef struct stan_settings {
    bool variational, saves_warmup, fixed;
    bool by_kiln;
    int64_t warmup, thin;
} stan_settings;

typedef struct reader {
    const char *path;
    FILE *stream;
    char *line, *header;
    size_t capacity;
    int64_t line_number, width;
    column *columns;
    bool *present; /* for each site */
    stan_settings settings;
} reader;

/* CmdStan writes "#     thin = 1 (Default)", and RStan "# thin=1". */
static void read_setting(stan_settings *settings, const char *comment) {
    char key[32], value[32];
    if (sscanf(comment, "# %31[a-z_] = %31s", key, value) != 2) return;
    if (strcmp(key, "method") == 0) settings->variational = strcmp(value, "variational") == 0;
    if (strcmp(key, "algorithm") == 0) settings->fixed = strcasecmp(value, "fixed_param") == 0;
    if (strcmp(key, "save_warmup") == 0) settings->saves_warmup = strchr("1tT", *value) != NULL;
    if (strcmp(key, "kiln_version") == 0) settings->by_kiln = true;
    if (strcmp(key, "thin") == 0) settings->thin = strtoll(value, NULL, 10);
    if (strcmp(key, "num_warmup") == 0 || strcmp(key, "warmup") == 0)
        settings->warmup = strtoll(value, NULL, 10);
}

/* Saved warm-up is thinned as the draws are, and ADVI's first row is its mean. */
static int64_t rows_before_draws(stan_settings settings) {
    if (settings.variational) return 1;
    if (!settings.saves_warmup || settings.fixed || settings.warmup < 1) return 0;
    return (settings.warmup - 1) / (settings.thin > 1 ? settings.thin : 1) + 1;
}

static bool next_line(reader *in) {
    while (getline(&in->line, &in->capacity, in->stream) >= 0) {
        in->line_number++;
        if (!strchr("#\r\n", in->line[0])) return true;
        if (!in->header) read_setting(&in->settings, in->line);
    }
    if (ferror(in->stream)) kiln_fail("cannot read %s: %s", in->path, strerror(errno));
    return false;
}

static bool toggles_quote(const char *text) {
    bool odd = false;
    for (; *text; text++) odd ^= *text == '"';
    return odd;
}

/* A name in quotes may hold line breaks. NULL without memory. */
static char *whole_header(reader *in) {
    kiln_text header = {0};
    kiln_text_add(&header, "%s", in->line);
    for (bool open = toggles_quote(in->line);
         open && getline(&in->line, &in->capacity, in->stream) >= 0; in->line_number++) {
        kiln_text_add(&header, "%s", in->line);
        open ^= toggles_quote(in->line);
    }
    if (header.failed) kiln_text_free(&header);
    return header.chars;
}

/* Cuts the header into its names, in place. */
static void name_columns(reader *in) {
    kiln_scanner scanner = {.at = in->header, .delimiter = ',', .lenient = true};
    for (bool more = true; more && scanner.fault == KILN_QUOTES_OK;) {
        kiln_cell cell = {.chars = scanner.at};
        more = kiln_scan_cell(&scanner, &cell);
        char *name = in->header + (cell.chars - in->header);
        name[kiln_cell_unescape(cell, name)] = '\0';
        in->columns[in->width++].name = name;
    }
}

/* The row-major position that ".2.1" stands for, or -1. */
static int64_t element_of(const char *suffix, kiln_shape shape) {
    int64_t position = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (suffix[0] != '.' || suffix[1] < '1' || suffix[1] > '9') return -1;
        char *end = NULL;
        long long index = strtoll(suffix + 1, &end, 10);
        if (index > shape.sizes[axis]) return -1;
        position = position * shape.sizes[axis] + index - 1;
        suffix = end;
    }
    return *suffix ? -1 : position;
}

/* Whether the name could be that of another site's element, as b.1 could. */
static bool ends_in_index(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")];
}

/* A scalar b.1 and a vector b both have a column b.1. Sites are written in order of name, so the
 * shorter name has the first of such twins and the longer the last. */
static kiln_status claim_columns(reader *in, kiln_draw_column *site, bool *present) {
    int64_t elements = kiln_shape_count(site->shape), found = 0;
    size_t length = strlen(site->name);
    bool *seen = calloc((size_t)in->width + 1, sizeof *seen), backwards = ends_in_index(site->name);
    if (!seen) return kiln_fail_memory();
    for (int64_t i = 0; i < in->width; i++) {
        column *each = &in->columns[backwards ? in->width - 1 - i : i];
        if (each->site || strncmp(each->name, site->name, length) != 0) continue;
        int64_t element = element_of(each->name + length, site->shape);
        if (element < 0 || (element < in->width && seen[element])) continue;
        each->site = site;
        each->element = element;
        found++;
        if (element < in->width) seen[element] = true; /* else some are lacking */
    }
    free(seen);
    *present = found == elements;
    if (*present || (found == 0 && site->draws == 0)) return KILN_OK;
    return kiln_fail("%s does not have one column for each of the %" PRId64 " elements of '%s'",
                     in->path, elements, site->name);
}

static kiln_status read_header(reader *in, kiln_draw_column *sites, int count) {
    if (!next_line(in)) return KILN_OK; /* a model without sites has no columns */
    in->header = whole_header(in);
    size_t most = 1;
    for (const char *at = in->header; at && *at; at++) most += *at == ',';
    in->columns = calloc(most, sizeof *in->columns);
    in->present = calloc((size_t)count + 1, sizeof *in->present);
    if (!in->header || !in->columns || !in->present) return kiln_fail_memory();
    name_columns(in);
    for (int i = 0; i < count; i++)
        if (claim_columns(in, &sites[i], &in->present[i]) != KILN_OK) return KILN_FAILED;
    return KILN_OK;
}

static kiln_status add_draw(kiln_draw_column *site) {
    if (site->draws == site->capacity) {
        size_t capacity = 2 * (size_t)site->capacity + 1;
        double *values = realloc(
            site->values, capacity * (size_t)kiln_shape_count(site->shape) * sizeof *values + 1);
        if (!values) return kiln_fail_memory();
        site->values = values;
        site->capacity = (int64_t)capacity;
    }
    site->draws++;
    return KILN_OK;
}

static kiln_status read_cells(const reader *in) {
    in->line[strcspn(in->line, "\r\n")] = '\0';
    const char *at = in->line;
    for (const column *each = in->columns; each < in->columns + in->width; each++) {
        size_t length = strcspn(at, ",");
        if (!at[length] != (each == in->columns + in->width - 1))
            return kiln_fail("%s line %" PRId64 " does not have the header's %" PRId64 " cells",
                             in->path, in->line_number, in->width);
        const kiln_draw_column *site = each->site;
        if (site) {
            double *value =
                site->values + (site->draws - 1) * kiln_shape_count(site->shape) + each->element;
            if (length == 3 && strncasecmp(at, "nan", 3) == 0)
                *value = NAN;
            else if (!kiln_number_read(at, length, '.', value))
                return kiln_fail("%s line %" PRId64 ", column '%.100s': '%.*s' is not a number",
                                 in->path, in->line_number, each->name,
                                 length < 40 ? (int)length : 40, at);
        }
        at += length + 1;
    }
    return KILN_OK;
}

static bool takes_next(kiln_draw_choice *choice) {
    int64_t draw = choice->seen++;
    bool takes =
        choice->wanted == 0 || choice->wanted >= choice->total ||
        (choice->taken < choice->wanted && draw == choice->taken * choice->total / choice->wanted);
    choice->taken += takes;
    return takes;
}

/* Kiln ends every line, unless it is killed while a chain is growing. */
static bool is_cut_short(const reader *in) {
    return in->settings.by_kiln && feof(in->stream) && !strchr(in->line, '\n');
}

kiln_status kiln_stan_csv_read_some(const char *path, kiln_draw_column *sites, int count,
                                    kiln_draw_choice *choice) {
    reader in = {.path = path, .stream = fopen(path, "re")};
    if (!in.stream) return kiln_fail("cannot open %s: %s", path, strerror(errno));
    kiln_status status = read_header(&in, sites, count);
    int64_t skipped = rows_before_draws(in.settings);
    while (status == KILN_OK && in.present && next_line(&in)) {
        if (skipped-- > 0 || is_cut_short(&in) || !takes_next(choice) || count == 0) continue;
        for (int i = 0; i < count && status == KILN_OK; i++)
            if (in.present[i]) status = add_draw(&sites[i]);
        if (status == KILN_OK) status = read_cells(&in);
    }
    fclose(in.stream);
    free(in.line);
    free(in.header);
    free(in.columns);
    free(in.present);
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}
