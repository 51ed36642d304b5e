/* Chains as Stan CSV files, one each. */
#include "inference/chains/chains.h"

#include "io/number.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* 100 MB, as a drawn number takes about 20 bytes. */
static const double most_csv_numbers = 5e6;

/* Whether there is room for this site and all that are no larger. */
static bool fits(const kiln_draws *draws, const kiln_drawn_site *site) {
    double elements = 0;
    for (int i = 0; i < draws->site_count; i++)
        if (draws->sites[i].site.element_count <= site->element_count)
            elements += (double)draws->sites[i].site.element_count;
    return kiln_chains_thinning(draws, site) == 1 &&
           elements * (double)site->draw_count <= most_csv_numbers;
}

bool kiln_chains_fit_csv(const kiln_draws *draws) {
    for (int i = 0; i < draws->site_count; i++)
        if (!fits(draws, &draws->sites[i].site)) return false;
    return true;
}

static kiln_block block_of(const kiln_draws *draws, const kiln_drawn *drawn, int chain) {
    kiln_block block = {.name = drawn->site.name,
                        .shape.rank = drawn->site.rank,
                        .draws = draws->chains->settings.length,
                        .values = kiln_chains_row(draws, drawn, chain, 0)};
    memcpy(block.shape.sizes, drawn->site.sizes, sizeof block.shape.sizes);
    return block;
}

/* The sampler's columns, and then the sites that fit. The caller frees the list. */
static kiln_block *list_blocks(const kiln_draws *draws, int chain, int *count) {
    kiln_block *blocks = calloc((size_t)draws->site_count + KILN_SAMPLER_COLUMNS, sizeof *blocks);
    if (!blocks) return kiln_fail_memory(), NULL;
    for (*count = 0; *count < KILN_SAMPLER_COLUMNS; ++*count)
        blocks[*count] = block_of(draws, &draws->chains->sampler->sites[*count], chain);
    for (const kiln_drawn *each = draws->sites; each < draws->sites + draws->site_count; each++)
        if (fits(draws, &each->site)) blocks[(*count)++] = block_of(draws, each, chain);
    return blocks;
}

static void write_settings(FILE *stream, const kiln_draws *draws, int chain) {
    const kiln_chain_settings *settings = &draws->chains->settings;
    fprintf(stream,
            "# kiln_version = " KILN_VERSION "\n# method = sample\n# num_samples = %" PRId64
            "\n# num_warmup = %" PRId64 "\n# save_warmup = 0\n# thin = 1\n# delta = %s\n"
            "# algorithm = hmc\n# engine = nuts\n# max_depth = %d\n# id = %d\n# seed = %" PRIu64
            "\n",
            settings->length, settings->warmup, kiln_number_exact(settings->target_accept).chars,
            settings->max_depth, chain + 1, settings->seed);
}

typedef struct chain_file {
    char name[32];
    const kiln_draws *draws;
    int chain;
    int64_t first, end; /* row -1 is the header */
} chain_file;

static chain_file file_for(const kiln_draws *draws, int chain, int64_t first, int64_t end) {
    chain_file file = {.draws = draws, .chain = chain, .first = first, .end = end};
    snprintf(file.name, sizeof file.name, "draws-%d.csv", chain + 1);
    return file;
}

static kiln_status write_rows(FILE *stream, const void *context) {
    const chain_file *file = context;
    int count = 0;
    kiln_block *blocks = list_blocks(file->draws, file->chain, &count);
    if (!blocks) return KILN_FAILED;
    if (file->first < 0) write_settings(stream, file->draws, file->chain);
    for (int64_t row = file->first; row < file->end && !ferror(stream); row++)
        kiln_stan_csv_write_row(stream, blocks, count, row);
    free(blocks);
    return KILN_OK;
}

static bool exists(const char *folder, int chain) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, file_for(NULL, chain, 0, 0).name);
    return access(path, F_OK) == 0;
}

kiln_status kiln_chains_replace(const char *folder, const kiln_folder_file *files, int count,
                                const kiln_draws *draws, int64_t length) {
    int written = kiln_draws_chain_count(draws), chains = written ? written : 1;
    while (folder && exists(folder, chains)) chains++;
    kiln_folder_file *all = calloc((size_t)count + (size_t)chains, sizeof *all);
    chain_file *own = calloc((size_t)chains, sizeof *own);
    if (!all || !own) return free(all), free(own), kiln_fail_memory();
    memcpy(all, files, (size_t)count * sizeof *all);
    for (int chain = 0, listed = count; chain < chains; chain++) {
        own[chain] = file_for(draws, chain, -1, length);
        int at = 0;
        while (at < listed && strcmp(all[at].name, own[chain].name) != 0) at++;
        if (at == listed) at = count++;
        if (chain < written || at >= listed)
            all[at] = (kiln_folder_file){own[chain].name, chain < written ? write_rows : NULL,
                                         &own[chain]};
    }
    kiln_status status = kiln_folder_replace(folder, all, count);
    free(all);
    free(own);
    return status;
}

kiln_status kiln_chain_append(const char *folder, const kiln_draws *draws, int chain, int64_t first,
                              int64_t end) {
    chain_file file = file_for(draws, chain, first, end);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, file.name);
    FILE *stream = fopen(path, "ae");
    if (!stream) return kiln_fail("cannot write %s: %s", path, strerror(errno));
    kiln_status status = write_rows(stream, &file);
    bool failed = ferror(stream);
    if (fclose(stream) != 0 || failed)
        return kiln_fail("cannot write %s: %s", path, strerror(errno));
    return status;
}
