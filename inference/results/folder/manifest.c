/* Telling Kiln's files from a user's. A finished run lists its files, each with its size and a
 * checksum. Those of an unfinished run, or of Kiln 0.1.0, are known by how they begin. */
#include "inference/results/folder/manifest.h"

#include "inference/results/fit_record.h"
#include "inference/results/folder/categories.h"
#include "inference/results/folder/stan_csv.h"
#include "io/binary/crc32.h"
#include "io/netcdf/write.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT "kiln-results 1"

enum { HEAD_BYTES = 1 << 16 };

static const char *const kinds[] = {[KILN_OF_USER] = "other",
                                    [KILN_OF_FIT] = "fit",
                                    [KILN_OF_PREDICTION] = "predict",
                                    [KILN_OF_LIKELIHOOD] = "loglik",
                                    [KILN_OF_LOO] = "loo"};
static const char *const endings[] = {[KILN_FINISHED] = "finished",
                                      [KILN_UNCONVERGED] = "unconverged",
                                      [KILN_INTERRUPTED] = "interrupted"};

static int chain_before(const char *ending, const char *name) {
    if (strncmp(name, "draws-", 6) != 0 || name[6] < '1' || name[6] > '9') return 0;
    char *end = NULL;
    long chain = strtol(name + 6, &end, 10);
    return chain <= INT_MAX && strcmp(end, ending) == 0 ? (int)chain : 0;
}

int kiln_chain_of_file(const char *name) { return chain_before(".csv", name); }
int kiln_chain_of_config(const char *name) { return chain_before(KILN_STAN_CONFIG_ENDING, name); }

const kiln_result_file *kiln_manifest_find(const kiln_manifest *manifest, const char *name) {
    for (int i = 0; i < manifest->count; i++)
        if (strcmp(manifest->files[i].name, name) == 0) return &manifest->files[i];
    return NULL;
}

void kiln_manifest_free(kiln_manifest *manifest) {
    free(manifest->files);
    *manifest = (kiln_manifest){0};
}

/* ---- How a file begins ---- */

typedef struct head {
    char bytes[HEAD_BYTES];
    size_t length;
} head;

/* One that cannot be read is empty. */
static void measure(int descriptor, head *start, kiln_result_file *file) {
    struct stat facts = {0};
    ssize_t length =
        fstat(descriptor, &facts) == 0 ? pread(descriptor, start->bytes, HEAD_BYTES, 0) : 0;
    start->length = length > 0 ? (size_t)length : 0;
    file->bytes = facts.st_size;
    file->checksum = kiln_crc32(0, start->bytes, start->length);
}

/* Returns whether the file could be opened. */
static bool measure_at(int folder, const char *name, head *start, kiln_result_file *file) {
    int descriptor = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK), cause = errno;
    measure(descriptor, start, file);
    if (descriptor >= 0) close(descriptor);
    errno = cause;
    return descriptor >= 0;
}

static bool begins(const head *start, const char *text) {
    return start->length >= strlen(text) && memcmp(start->bytes, text, strlen(text)) == 0;
}

static bool holds(const head *start, const char *text) {
    return memmem(start->bytes, start->length, text, strlen(text)) != NULL;
}

static kiln_result_kind kind_of_report(const head *start, kiln_ending *ending) {
    if (!begins(start, "<!DOCTYPE html>") || !holds(start, "</p>\n<dl class=\"facts\">"))
        return KILN_OF_USER;
    if (holds(start, "\">The log likelihood of each observation</p>")) return KILN_OF_LIKELIHOOD;
    if (holds(start, "\">Predictions from a posterior</p>") ||
        holds(start, "\">Draws from the prior</p>"))
        return KILN_OF_PREDICTION;
    if (holds(start, "the fit has not converged") || holds(start, "the chains do not agree"))
        *ending = KILN_UNCONVERGED;
    return KILN_OF_FIT;
}

static const struct {
    const char *name, *signature;
    kiln_result_kind kind;
} known[] = {
    {KILN_CHECKPOINT_FILE, "\"format\":\"kiln-fit\"", KILN_OF_FIT},
    {KILN_TRAINING_FILE, "\"format\":\"kiln-training\"", KILN_OF_FIT},
    {KILN_BINARY_DRAWS_FILE, "\"dtype\":\"F64\"", KILN_OF_FIT},
    {KILN_NETCDF_RESULTS_FILE, KILN_NETCDF_SIGNATURE, KILN_OF_FIT},
    {KILN_SUMMARY_FILE, "name,mean,sd,q05,q50,q95", KILN_OF_FIT},
    {KILN_LOSS_FILE, "step,loss\n", KILN_OF_FIT},
    {KILN_CATEGORIES_FILE, KILN_CATEGORIES_HEADER, KILN_OF_PREDICTION},
    {KILN_LOO_FILE, "name,elpd_loo,p_loo,pareto_k", KILN_OF_LOO},
};

/* The summary and the draws do not show their kind. They count as a fit's until infer_kinds or the
 * list says otherwise. */
static kiln_result_kind kind_by_head(const char *name, const head *start, kiln_ending *ending) {
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(name, known[i].name) == 0)
            return holds(start, known[i].signature) ? known[i].kind : KILN_OF_USER;
    if (kiln_chain_of_config(name))
        return begins(start, "{\"kiln_version\"") ? KILN_OF_FIT : KILN_OF_USER;
    int chain = kiln_chain_of_file(name);
    if (!chain) return kind_of_report(start, ending);
    char id[32];
    snprintf(id, sizeof id, " id = %d\n", chain);
    return chain == 1 || (holds(start, "kiln_version = ") && holds(start, id)) ? KILN_OF_FIT
                                                                               : KILN_OF_USER;
}

/* ---- Reading ---- */

static bool is_name_of_result(const char *name) {
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(name, known[i].name) == 0) return true;
    return strcmp(name, KILN_REPORT_FILE) == 0 || kiln_chain_of_file(name) ||
           kiln_chain_of_config(name);
}

static kiln_status add_file(kiln_manifest *manifest, int folder, const char *name, head *start) {
    kiln_result_file file = {0};
    if (!measure_at(folder, name, start, &file) && errno == ENOENT) return KILN_OK;
    snprintf(file.name, sizeof file.name, "%.31s", name);
    file.kind = kind_by_head(name, start, &manifest->ending);
    kiln_result_file *files = realloc(manifest->files, ((size_t)manifest->count + 1) * sizeof file);
    if (!files) return kiln_fail_memory();
    manifest->files = files;
    files[manifest->count++] = file;
    return KILN_OK;
}

static kiln_result_kind kind_of(const kiln_manifest *manifest, const char *name) {
    const kiln_result_file *file = kiln_manifest_find(manifest, name);
    return file ? file->kind : KILN_OF_USER;
}

static bool is_self_describing(const kiln_result_file *file) {
    return strcmp(file->name, KILN_CHECKPOINT_FILE) == 0 ||
           strcmp(file->name, KILN_REPORT_FILE) == 0;
}

/* Without a list, a table that looks like Kiln's counts only beside the rest of its run. */
static void infer_kinds(kiln_manifest *manifest) {
    kiln_result_kind run = kind_of(manifest, KILN_TRAINING_FILE);
    bool finished = kiln_manifest_find(manifest, KILN_SUMMARY_FILE);
    if (run && !finished) manifest->ending = KILN_INTERRUPTED;
    if (!run) run = kind_of(manifest, KILN_REPORT_FILE);
    for (int f = 0; f < manifest->count; f++) {
        kiln_result_file *file = &manifest->files[f];
        if (file->kind != KILN_OF_FIT || is_self_describing(file)) continue;
        bool stray = strcmp(file->name, KILN_BINARY_DRAWS_FILE) == 0
                         ? finished && kiln_manifest_find(manifest, "draws-1.csv")
                         : strcmp(file->name, KILN_LOSS_FILE) == 0 && run != KILN_OF_FIT;
        file->kind = stray ? KILN_OF_USER : run;
    }
}

static void spell(const kiln_result_file *file, kiln_result_kind kind, char line[96]) {
    snprintf(line, 96, "\n%s %s %" PRId64 " %08" PRIx32 "\n", file->name, kinds[kind], file->bytes,
             file->checksum);
}

static kiln_result_kind listed_kind(const head *list, const kiln_result_file *file) {
    for (kiln_result_kind kind = KILN_OF_FIT; kind <= KILN_OF_LOO; kind++) {
        char line[96];
        spell(file, kind, line);
        if (holds(list, line)) return kind;
    }
    return KILN_OF_USER;
}

/* A list that lacks the folder's record of a training is left from another run. */
static bool read_list(kiln_manifest *manifest, int folder, head *list) {
    if (!measure_at(folder, KILN_MANIFEST_FILE, list, &(kiln_result_file){0})) return false;
    const kiln_result_file *training = kiln_manifest_find(manifest, KILN_TRAINING_FILE);
    if (!begins(list, FORMAT " ") || (training && training->kind && !listed_kind(list, training)))
        return false;
    for (kiln_ending ending = KILN_FINISHED; ending <= KILN_INTERRUPTED; ending++)
        if (holds(list, endings[ending])) manifest->ending = ending;
    for (int f = 0; f < manifest->count; f++) {
        kiln_result_file *file = &manifest->files[f];
        char start[40];
        snprintf(start, sizeof start, "\n%s ", file->name);
        file->listed = holds(list, start);
        kiln_result_kind kind = listed_kind(list, file);
        if (kind || !is_self_describing(file)) file->kind = kind;
    }
    return true;
}

kiln_status kiln_manifest_read(const char *folder, kiln_manifest *manifest) {
    *manifest = (kiln_manifest){0};
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT
                   ? KILN_OK
                   : kiln_fail("cannot open the folder %s: %s", folder, strerror(errno));
    KILN_SCOPED head *start = kiln_calloc(1, sizeof *start);
    kiln_status status = start ? KILN_OK : KILN_FAILED;
    for (const struct dirent *entry; start && status == KILN_OK && (entry = readdir(listing));)
        if (is_name_of_result(entry->d_name))
            status = add_file(manifest, dirfd(listing), entry->d_name, start);
    if (start && status == KILN_OK) manifest->has_list = read_list(manifest, dirfd(listing), start);
    if (!manifest->has_list) infer_kinds(manifest);
    closedir(listing);
    return status;
}

/* ---- Writing ---- */

kiln_status kiln_result_file_replace(kiln_folder_file file, const char *usual_name) {
    KILN_SCOPED head *start = kiln_calloc(1, sizeof *start);
    if (!start) return KILN_FAILED;
    measure_at(AT_FDCWD, file.name, start, &(kiln_result_file){0});
    if (start->length == 0 || kind_by_head(usual_name, start, &(kiln_ending){0}))
        return kiln_file_replace(file);
    return kiln_fail(
        "cannot write %s: the file there is not one of Kiln's %s; move it, or name another",
        file.name, strcmp(usual_name, KILN_REPORT_FILE) == 0 ? "reports" : "checkpoints");
}

typedef struct new_list {
    kiln_text text;
    kiln_result_kind kind;
    head start;
} new_list;

typedef struct listed_file {
    kiln_folder_file file;
    new_list *list;
} listed_file;

/* A checkpoint goes on changing, so it is known by its head. */
static void add_line(new_list *list, const kiln_result_file *file) {
    char line[96];
    spell(file, file->kind, line);
    if (strcmp(file->name, KILN_CHECKPOINT_FILE) != 0) kiln_text_add(&list->text, "%s", line + 1);
}

static kiln_status write_and_list(FILE *stream, const void *context) {
    const listed_file *own = context;
    if (own->file.write(stream, own->file.context) != KILN_OK) return KILN_FAILED;
    if (fflush(stream) != 0 || ferror(stream)) return KILN_OK; /* the caller finds it there */
    kiln_result_file file = {.kind = own->list->kind};
    snprintf(file.name, sizeof file.name, "%s", own->file.name);
    measure(fileno(stream), &own->list->start, &file);
    add_line(own->list, &file);
    return KILN_OK;
}

static kiln_status write_list(FILE *stream, const void *context) {
    const new_list *list = context;
    fputs(kiln_text_string(&list->text), stream);
    return list->text.failed ? KILN_FAILED : KILN_OK;
}

static bool names(const kiln_folder_file *files, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (strcmp(files[i].name, name) == 0) return true;
    return false;
}

kiln_status kiln_manifest_replace(const char *folder, const kiln_manifest *before,
                                  const kiln_folder_file *files, int count, kiln_result_kind kind,
                                  kiln_ending ending) {
    KILN_SCOPED new_list *list = kiln_calloc(1, sizeof *list);
    KILN_SCOPED listed_file *own = kiln_calloc((size_t)count + 1, sizeof *own);
    KILN_SCOPED kiln_folder_file *all = kiln_calloc((size_t)count + 1, sizeof *all);
    if (!list || !own || !all) return KILN_FAILED;
    list->kind = kind;
    kiln_text_add(&list->text, FORMAT " %s\n", endings[ending]);
    for (int f = 0; f < before->count; f++) {
        const kiln_result_file *file = &before->files[f];
        /* A fit's chain that has been edited is still one of its chains. */
        if ((file->kind || (file->listed && kind == KILN_OF_LOO)) &&
            !names(files, count, file->name))
            add_line(list, file);
    }
    for (int i = 0; i < count; i++) {
        own[i] = (listed_file){files[i], list};
        all[i] = (kiln_folder_file){files[i].name, files[i].write ? write_and_list : NULL, &own[i]};
    }
    all[count] = (kiln_folder_file){KILN_MANIFEST_FILE, write_list, list};
    kiln_status status = kiln_folder_replace(folder, all, count + 1);
    kiln_text_free(&list->text);
    return status;
}
