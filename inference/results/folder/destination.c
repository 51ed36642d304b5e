/* Deciding what a run may replace in its folder: only files that Kiln wrote for the same kind of
 * run, and never one that the run reads. */
#include "inference/results/folder/destination.h"

#include "base/launcher.h"
#include "inference/results/fit_record.h"
#include "inference/results/folder/categories.h"
#include "io/data/array.h"
#include "io/netcdf/write.h"

#include <string.h>
#include <unistd.h>

static bool is_input(const kiln_destination *to, const char *folder, const char *name) {
    kiln_path path = kiln_path_in(folder, name);
    for (const char *const *input = to->run.inputs; input && *input; input++)
        if (kiln_same_file(*input, path.chars)) return true;
    for (const kiln_data_file *file = to->run.data ? to->run.data->files : NULL; file;
         file = file->next)
        if (kiln_same_file(file->path, path.chars)) return true;
    return strcmp(name, KILN_CHECKPOINT_FILE) == 0 && kiln_same_file(to->run.fit, folder);
}

static bool is_ignored(const kiln_destination *to, const kiln_result_file *file) {
    return !to->tends_checkpoints && strcmp(file->name, KILN_CHECKPOINT_FILE) == 0;
}

/* A new fit also removes the old one's loo.csv. */
bool kiln_destination_may_remove(const kiln_destination *to, const char *folder,
                                 const kiln_result_file *file) {
    bool of_run =
        file->kind == to->run.kind || (to->run.kind == KILN_OF_FIT && file->kind == KILN_OF_LOO);
    return of_run && !is_ignored(to, file) && !is_input(to, folder, file->name);
}

/* ---- Refusing ---- */

static bool may_write(const kiln_destination *to, const char *name) {
    if (strcmp(name, KILN_LOO_FILE) == 0) return to->run.kind == KILN_OF_LOO;
    if (to->run.kind == KILN_OF_LOO) return false;
    if (strcmp(name, KILN_NETCDF_RESULTS_FILE) == 0) return !kiln_netcdf_missing();
    if (strcmp(name, KILN_CHECKPOINT_FILE) == 0) return to->run.saves;
    if (strcmp(name, KILN_LOSS_FILE) == 0) return to->run.kind == KILN_OF_FIT && !to->run.chains;
    if (strcmp(name, KILN_CATEGORIES_FILE) == 0) return to->run.kind == KILN_OF_PREDICTION;
    if (strcmp(name, KILN_TRAINING_FILE) == 0) return to->run.kind == KILN_OF_FIT;
    return kiln_chain_of_file(name) + kiln_chain_of_config(name) <=
           (to->run.chains ? to->run.chains : 1);
}

static kiln_status check_name(const kiln_destination *to, const kiln_manifest *held,
                              const char *name) {
    const kiln_result_file *file = kiln_manifest_find(held, name);
    if (!file) return KILN_OK;
    if (is_input(to, to->folder, name))
        return kiln_fail("%s/%s is an input of this run, and the results would replace it; name "
                         "another folder for them",
                         to->folder, name);
    if (file->kind) return KILN_OK;
    return kiln_fail("the results would replace %s/%s, which %s; move it, or name another folder",
                     to->folder, name,
                     file->listed ? "has been changed since Kiln wrote it" : "Kiln did not write");
}

static bool holds_kind(const kiln_destination *to, const kiln_manifest *held,
                       kiln_result_kind kind) {
    for (int i = 0; i < held->count; i++)
        if (held->files[i].kind == kind && !is_ignored(to, &held->files[i])) return true;
    return false;
}

/* A fit's loo.csv may lie beside that fit or any prediction, but never beside another fit. */
static kiln_status check_kind(const kiln_destination *to, const kiln_manifest *held) {
    static const char *const contents[] = {[KILN_OF_FIT] = "a fit",
                                           [KILN_OF_PREDICTION] = "predictions",
                                           [KILN_OF_LIKELIHOOD] = "log likelihoods"};
    bool has_fit = holds_kind(to, held, KILN_OF_FIT);
    if (to->run.kind == KILN_OF_LOO && has_fit && !kiln_same_file(to->run.fit, to->folder))
        return kiln_fail("%s holds another fit than the one that is scored; name another folder",
                         to->folder);
    if (to->run.kind == KILN_OF_FIT && !has_fit && holds_kind(to, held, KILN_OF_LOO))
        return kiln_fail("%s holds the " KILN_LOO_FILE " of another fit; name another folder",
                         to->folder);
    if (to->run.kind == KILN_OF_USER || to->run.kind == KILN_OF_LOO) return KILN_OK;
    for (kiln_result_kind kind = KILN_OF_FIT; kind <= KILN_OF_LIKELIHOOD; kind++)
        if (kind != to->run.kind && holds_kind(to, held, kind))
            return kiln_fail("%s holds %s, which %s may not replace; name another folder%s",
                             to->folder, contents[kind], contents[to->run.kind],
                             kind == KILN_OF_FIT && !to->run.fit ? ", or use this one as --fit"
                                                                 : "");
    return KILN_OK;
}

/* One byte is enough to meet a disk that is already full. */
static kiln_status write_trial(FILE *stream, const void *context) {
    (void)context;
    fputc('\n', stream);
    return KILN_OK;
}

static kiln_status check_beforehand(const kiln_destination *to) {
    KILN_SCOPED_BY(kiln_manifest_free) kiln_manifest held = {0};
    if (kiln_manifest_read(to->folder, &held) == KILN_OK) check_kind(to, &held);
    for (int i = 0; i < held.count && !kiln_failed(); i++)
        if (may_write(to, held.files[i].name)) check_name(to, &held, held.files[i].name);
    if (kiln_failed()) return KILN_FAILED;
    return kiln_folder_dry_run(to->folder,
                               &(kiln_folder_file){KILN_MANIFEST_FILE, write_trial, NULL}, 1);
}

kiln_status kiln_destination_open(kiln_destination *to) {
    if (kiln_process_rank() == 0 &&
        (kiln_folder_lock(to->folder, &to->lock) != KILN_OK || check_beforehand(to) != KILN_OK))
        return KILN_FAILED;
    if (!to->run.saves) return KILN_OK;
    return to->run.resumes ? kiln_unfinished_resume(to) : kiln_unfinished_begin(to);
}

/* A fit that failed before its first save leaves no trace. */
void kiln_destination_close(kiln_destination *to) {
    if (to->lock.held && to->run.saves) rmdir(to->workplace.chars);
    kiln_folder_unlock(&to->lock);
}

/* ---- Replacing ---- */

static kiln_status copy_file(FILE *stream, const void *path) {
    KILN_SCOPED_BY(kiln_mapping_close) kiln_mapping mapping = {0};
    if (kiln_mapping_open(path, &mapping) != KILN_OK) return KILN_FAILED;
    fwrite(mapping.bytes, 1, mapping.size, stream);
    return KILN_OK;
}

/* Adds the checkpoint and the removals to the `count` files, and returns their new count. */
static int complete(const kiln_destination *to, const kiln_manifest *held, kiln_folder_file *all,
                    int count) {
    if (to->run.saves && !kiln_same_file(to->workplace.chars, to->folder))
        all[count++] = (kiln_folder_file){KILN_CHECKPOINT_FILE, copy_file, to->checkpoint.chars};
    int written = count;
    for (int i = 0; i < written; i++) check_name(to, held, all[i].name);
    for (int f = 0; f < held->count; f++) {
        const kiln_result_file *file = &held->files[f];
        bool stays = !kiln_destination_may_remove(to, to->folder, file) ||
                     (to->run.saves && strcmp(file->name, KILN_CHECKPOINT_FILE) == 0);
        for (int i = 0; i < written; i++) stays |= strcmp(all[i].name, file->name) == 0;
        if (!stays) all[count++] = (kiln_folder_file){.name = file->name};
    }
    return count;
}

kiln_status kiln_destination_fill(const kiln_destination *to, const kiln_folder_file *files,
                                  int count, kiln_ending ending) {
    KILN_SCOPED_BY(kiln_manifest_free) kiln_manifest held = {0};
    KILN_SCOPED kiln_folder_file *all = NULL;
    if (kiln_manifest_read(to->folder, &held) == KILN_OK && check_kind(to, &held) == KILN_OK)
        all = kiln_calloc((size_t)count + (size_t)held.count + 1, sizeof *all);
    if (all) {
        memcpy(all, files, (size_t)count * sizeof *all);
        count = complete(to, &held, all, count);
        /* An input that stays is no part of the new run. */
        for (int i = 0; i < held.count; i++)
            if (held.files[i].kind == to->run.kind) held.files[i].kind = KILN_OF_USER;
        if (!kiln_failed())
            kiln_manifest_replace(to->folder, &held, all, count, to->run.kind,
                                  to->run.kind == KILN_OF_LOO ? held.ending : ending);
    }
    if (!kiln_failed() && to->run.kind == KILN_OF_FIT) kiln_unfinished_remove(to);
    return kiln_status_now();
}
