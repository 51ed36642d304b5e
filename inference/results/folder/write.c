/* The files of a folder of results. */
#include "inference/results/folder/write.h"

#include "inference/results/fit_record.h"
#include "inference/results/folder/categories.h"
#include "inference/results/folder/summary_file.h"

#include <stdlib.h>

#define LARGEST_DRAWS_CSV_BYTES 100e6

enum { MOST_FILES = 5 }; /* of the draws, beside the two of each chain */

typedef struct block_list {
    kiln_named_array *blocks;
    int count;
} block_list;

static kiln_status list_blocks(const kiln_draws *draws, block_list *list) {
    int sites = kiln_draws_site_count(draws);
    list->count = sites + kiln_draws_site_count(kiln_draws_sampler(draws));
    list->blocks = calloc((size_t)list->count + 1, sizeof *list->blocks);
    if (!list->blocks) return kiln_fail_memory();
    for (int i = 0; i < list->count; i++)
        list->blocks[i] =
            kiln_drawn_array(i < sites ? kiln_draws_at(draws, i)
                                       : kiln_draws_at(kiln_draws_sampler(draws), i - sites));
    return KILN_OK;
}

static kiln_status write_draws_csv(FILE *stream, const void *context) {
    const block_list *list = context;
    kiln_stan_csv_write(stream, list->blocks, list->count);
    return KILN_OK;
}

static kiln_status write_draws_safetensors(FILE *stream, const void *context) {
    const block_list *list = context;
    return kiln_safetensors_write(stream, list->blocks, list->count);
}

/* ---- Chains that are still running ---- */

kiln_status kiln_output_begin_chains(const char *workplace, const kiln_draws *draws,
                                     int64_t length) {
    int chains = kiln_draws_chain_count(draws);
    KILN_SCOPED kiln_folder_file *files = kiln_calloc((size_t)chains + 1, sizeof *files);
    if (!files) return KILN_FAILED;
    files[chains] = (kiln_folder_file){KILN_TRAINING_FILE, kiln_training_write, draws->training};
    KILN_SCOPED kiln_chain_file *own = kiln_chain_files(draws, length, files);
    return own ? kiln_folder_replace(workplace, files, chains + 1) : KILN_FAILED;
}

kiln_status kiln_output_rescue_chains(const char *workplace, const kiln_draws *draws) {
    block_list list = {0};
    if (list_blocks(draws, &list) != KILN_OK) return KILN_FAILED;
    kiln_folder_file file = {KILN_BINARY_DRAWS_FILE, write_draws_safetensors, &list};
    kiln_status status = kiln_folder_replace(workplace, &file, 1);
    free(list.blocks);
    return status;
}

/* ---- A finished run ---- */

typedef struct file_list {
    kiln_folder_file *files;
    int count;
    block_list blocks;
    kiln_chain_file *chains, *configs;
} file_list;

static void add(file_list *all, const char *name, kiln_status (*write)(FILE *, const void *),
                const void *context) {
    all->files[all->count++] = (kiln_folder_file){name, write, context};
}

static void add_configs(file_list *all, const kiln_draws *draws, int count) {
    if (!(all->configs = calloc((size_t)count, sizeof *all->configs))) kiln_fail_memory();
    for (int i = 0; all->configs && i < count; i++)
        all->files[all->count++] = kiln_stan_config_file(&all->configs[i], draws, i);
}

/* The largest file comes first, so that the disk is busy while the others are worked out. */
static void add_draws(file_list *all, const kiln_draws *draws) {
    block_list *list = &all->blocks;
    if (list_blocks(draws, list) != KILN_OK) return;
    if (draws->chains ? !kiln_chains_fit_csv(draws)
                      : kiln_stan_csv_bytes(list->blocks, list->count) > LARGEST_DRAWS_CSV_BYTES) {
        add(all, KILN_BINARY_DRAWS_FILE, write_draws_safetensors, list);
    } else if (draws->chains) {
        all->chains =
            kiln_chain_files(draws, draws->chains->settings.length, all->files + all->count);
        all->count += kiln_draws_chain_count(draws);
        add_configs(all, draws, kiln_draws_chain_count(draws));
    } else {
        add(all, "draws-1.csv", write_draws_csv, list);
        add_configs(all, draws, 1);
    }
    if (draws->source != KILN_FROM_LIKELIHOOD && kiln_draws_have_categories(draws))
        add(all, KILN_CATEGORIES_FILE, kiln_categories_write, draws);
    if (draws->training) add(all, KILN_TRAINING_FILE, kiln_training_write, draws->training);
}

kiln_status kiln_output_replace(const kiln_destination *to, const kiln_draws *draws,
                                const kiln_folder_file *others, int count) {
    file_list all = {
        .files = calloc(MOST_FILES + (size_t)count + 2 * (size_t)kiln_draws_chain_count(draws),
                        sizeof *all.files)};
    if (!all.files) return kiln_fail_memory();
    kiln_summary_file summary;
    kiln_summary_file_begin(&summary, draws);
    if (draws) add_draws(&all, draws);
    for (int i = 0; i < count; i++) all.files[all.count++] = others[i];
    if (draws) add(&all, KILN_SUMMARY_FILE, kiln_summary_file_write, &summary);
    if (!kiln_failed())
        kiln_destination_fill(to, all.files, all.count, draws ? draws->ending : KILN_FINISHED);
    kiln_summary_file_end(&summary);
    free(all.chains);
    free(all.configs);
    free(all.blocks.blocks);
    free(all.files);
    return kiln_status_now();
}
