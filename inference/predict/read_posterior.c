/* Reading a posterior back from a folder of results: its training record, and the draws of
 * its latents. */
#include "inference/predict/posterior.h"

#include "inference/results/folder/destination.h"
#include "inference/results/sealed_file.h"
#include "io/binary/safetensors.h"
#include "io/csv/stan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct reading {
    kiln_posterior *posterior;
    const char *folder;
    kiln_manifest held;
    kiln_draw_column *sites;
    int count;
} reading;

/* A file that Kiln's list lacks is not of this run, though it is named like one. */
static bool belongs(const reading *in, const kiln_result_file *file) {
    const kiln_result_file *training = kiln_manifest_find(&in->held, KILN_TRAINING_FILE);
    return file && (file->listed || !training || !training->listed);
}

static kiln_path path_of(reading *in, const kiln_result_file *file) {
    if (file->listed && !file->kind)
        kiln_warn(&in->posterior->warnings, "%s/%s has been changed since Kiln wrote it",
                  in->folder, file->name);
    return kiln_path_in(in->folder, file->name);
}

/* `values` are not copied, and `owned` is NULL or the same. */
static void keep(kiln_draws *draws, const char *name, kiln_shape shape, int64_t count,
                 const double *values, double *owned) {
    kiln_drawn *drawn = count > 0 && !kiln_failed() ? kiln_draws_add(draws, name, shape, 0) : NULL;
    if (!drawn) return free(owned);
    free(drawn->draws);
    drawn->draws = owned;
    drawn->site.draws = values;
    drawn->site.draw_count = count;
}

/* ---- A binary file, which stays mapped so that only the draws that are used are read ---- */

static void keep_stored(const char *path, const kiln_stored *array, kiln_shape shape,
                        kiln_draws *draws) {
    kiln_shape each = {.rank = array->shape.rank - 1};
    for (int axis = 0; axis < each.rank; axis++) each.sizes[axis] = array->shape.sizes[axis + 1];
    if (array->dtype != KILN_F64 || !kiln_shape_equal(each, shape)) {
        kiln_fail("%s: '%s' must hold float64 draws of shape %s along its first axis", path,
                  array->name, kiln_shape_format(shape).chars);
        return;
    }
    double *aligned = (uintptr_t)array->values % sizeof(double) ? kiln_stored_reals(array) : NULL;
    keep(draws, array->name, shape, array->shape.sizes[0], aligned ? aligned : array->values,
         aligned);
}

static void read_binary(reading *in, kiln_path path) {
    kiln_posterior *posterior = in->posterior;
    kiln_safetensors file = {0};
    if (kiln_mapping_open(path.chars, &posterior->mapped) == KILN_OK)
        kiln_safetensors_parse(path.chars, posterior->mapped, &file);
    for (int i = 0; i < in->count && !kiln_failed(); i++) {
        const kiln_stored *array = kiln_safetensors_find(&file, in->sites[i].name);
        if (array) keep_stored(path.chars, array, in->sites[i].shape, posterior->read);
    }
    kiln_safetensors_free(&file);
}

/* ---- A file for each chain ---- */

static int by_chain(const void *left, const void *right) {
    const kiln_result_file *a = left, *b = right;
    return kiln_chain_of_file(a->name) - kiln_chain_of_file(b->name);
}

static void pass_over_chains(reading *in, int sites, kiln_draw_choice *choice) {
    for (int i = 0; i < in->held.count && !kiln_failed(); i++) {
        const kiln_result_file *file = &in->held.files[i];
        if (kiln_chain_of_file(file->name) && belongs(in, file))
            kiln_stan_csv_read_some(path_of(in, file).chars, in->sites, sites, choice);
    }
}

static void read_chains(reading *in, int64_t wanted) {
    qsort(in->held.files, (size_t)in->held.count, sizeof *in->held.files, by_chain);
    kiln_draw_choice counted = {0};
    if (wanted > 0) pass_over_chains(in, 0, &counted);
    pass_over_chains(in, in->count, &(kiln_draw_choice){.wanted = wanted, .total = counted.seen});
    for (int i = 0; i < in->held.count && in->held.ending != KILN_INTERRUPTED; i++)
        in->posterior->read->basis_chains +=
            kiln_chain_of_file(in->held.files[i].name) && belongs(in, &in->held.files[i]);
    for (const kiln_draw_column *site = in->sites; site < in->sites + in->count; site++)
        keep(in->posterior->read, site->name, site->shape, site->draws, site->values, site->values);
}

/* ---- The folder ---- */

static bool has_parameters(const kiln_training *training) {
    for (int i = 0; i < training->arrays->count; i++)
        if (kiln_value_name_in(&training->arrays->items[i], "param")) return true;
    return false;
}

/* Draws by another program come without a record, so the data at hand must stand for its own. */
static kiln_training *assume_training(kiln_posterior *posterior, const char *folder) {
    kiln_run_options options = posterior->options;
    options.precision = 64; /* as Stan's */
    kiln_training *training = kiln_training_record(&options, NULL, NULL);
    if (training && has_parameters(training)) kiln_fail("the model's parameters are unknown");
    kiln_error_prepend("%s has no " KILN_TRAINING_FILE ", which svi and nuts write: ", folder);
    kiln_warn(&posterior->warnings,
              "%s has no " KILN_TRAINING_FILE
              ", so its draws are taken to come from this very data",
              folder);
    return training;
}

/* With 0 for its fingerprint, which is unknown. */
static void add_column(kiln_training *training, kiln_column_use use, const char *name,
                       kiln_shape shape) {
    if (kiln_training_find(training, kiln_column_kinds[use], name)) return;
    shape.sizes[0] = (int64_t)kiln_training_fact(training, "rows");
    kiln_training_add_entry(training, kiln_column_kinds[use], name, 0, shape);
}

/* Kiln 0.1.0, which noted no precision, recorded the model alone. The checkpoint has the guide, but
 * not the columns that only the guide reads, which may be any of the rows at hand. */
static void add_guide(const reading *in, kiln_training *training) {
    const kiln_posterior *posterior = in->posterior;
    if (!posterior->options.guide || posterior->question == KILN_PREDICT_SITES ||
        kiln_training_fact(training, "precision") || kiln_training_fact(training, "thinned") ||
        !kiln_manifest_find(&in->held, KILN_CHECKPOINT_FILE))
        return;
    bool encodes = posterior->question == KILN_PREDICT_GUIDE;
    if (kiln_training_add_guide(training, kiln_path_in(in->folder, KILN_CHECKPOINT_FILE).chars) !=
        KILN_OK) {
        /* A likelihood does without the guide, and warns if it had a use for it. */
        if (!encodes && kiln_last_error_kind() != KILN_ERROR_MEMORY) kiln_error_clear();
        return;
    }
    for (const kiln_kept_levels *each = training->levels; each; each = each->next)
        add_column(training, KILN_AS_CODES, each->column, (kiln_shape){.rank = 1});
    const kiln_data *data = encodes ? posterior->options.data : NULL;
    for (int64_t i = 0, rows = kiln_rows_or_zero(data); rows && i < kiln_data_count(data); i++) {
        const kiln_data_array *array = kiln_data_at(data, i);
        if (kiln_data_shape(array).sizes[0] != rows) continue;
        add_column(training, KILN_AS_NUMBERS, kiln_data_name(array), kiln_data_shape(array));
        add_column(training, KILN_AS_INDEX, kiln_data_name(array), kiln_data_shape(array));
    }
}

static kiln_status check_has_draws(const reading *in) {
    bool has_draws = false;
    for (const kiln_result_file *file = in->held.files; file < in->held.files + in->held.count;
         file++) {
        if (!kiln_chain_of_file(file->name) && strcmp(file->name, KILN_BINARY_DRAWS_FILE) != 0)
            continue;
        has_draws |= belongs(in, file);
    }
    if (has_draws) return KILN_OK;
    return kiln_fail(
        "%s has no draws-1.csv or draws.safetensors; let svi, hmc or nuts finish with --out %s",
        in->folder, in->folder);
}

static void read_latents(reading *in, int64_t wanted) {
    const kiln_values *arrays = in->posterior->read->training->arrays;
    in->sites = calloc((size_t)arrays->count + 1, sizeof *in->sites);
    if (!in->sites) return (void)kiln_fail_memory();
    for (const kiln_value *entry = arrays->items; entry < arrays->items + arrays->count; entry++) {
        const char *name = kiln_value_name_in(entry, "latent");
        if (name)
            in->sites[in->count++] =
                (kiln_draw_column){.name = name, .shape = kiln_training_shape(entry)};
    }
    const kiln_result_file *binary = kiln_manifest_find(&in->held, KILN_BINARY_DRAWS_FILE);
    if (belongs(in, binary))
        read_binary(in, path_of(in, binary));
    else
        read_chains(in, wanted);
    free(in->sites);
}

static void read_run(reading *in, int64_t wanted) {
    kiln_posterior *posterior = in->posterior;
    if (kiln_manifest_read(in->folder, &in->held) != KILN_OK || check_has_draws(in) != KILN_OK)
        return;
    kiln_draws *draws = kiln_draws_create();
    if (!draws) return;
    posterior->draws = posterior->read = draws;
    draws->ending = in->held.ending;
    draws->training = kiln_manifest_find(&in->held, KILN_TRAINING_FILE)
                          ? kiln_training_read(kiln_path_in(in->folder, KILN_TRAINING_FILE).chars)
                          : assume_training(posterior, in->folder);
    if (draws->training) add_guide(in, draws->training);
    if (draws->training && !kiln_failed()) read_latents(in, wanted);
    kiln_path later;
    if (kiln_unfinished_latest(in->folder, &later))
        kiln_warn(&posterior->warnings,
                  "a later run, in %s, was interrupted or is still going; these results come from "
                  "the fit before it",
                  later.chars);
}

/* Each fit that is put in place brings a new record. */
static struct stat edition_of(const char *folder) {
    struct stat facts = {0};
    stat(kiln_path_in(folder, KILN_TRAINING_FILE).chars, &facts);
    return facts;
}

kiln_status kiln_posterior_read(kiln_posterior *posterior, const char *folder, int64_t wanted) {
    struct stat about;
    if (stat(folder, &about) != 0)
        return kiln_fail("cannot open the fit %s: %s", folder, strerror(errno));
    if (!S_ISDIR(about.st_mode))
        return kiln_fail("the fit %s is a file; give the folder that --out named", folder);
    kiln_folder_recover(folder);
    reading in = {.posterior = posterior, .folder = folder};
    struct stat before = edition_of(folder);
    read_run(&in, wanted);
    struct stat after = edition_of(folder);
    kiln_manifest_free(&in.held);
    if (before.st_ino == after.st_ino && before.st_mtime == after.st_mtime)
        return kiln_status_now();
    kiln_error_clear();
    return kiln_fail("another run replaced the fit in %s while it was being read; try again",
                     folder);
}
