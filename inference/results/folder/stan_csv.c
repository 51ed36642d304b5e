/* Draws in CmdStan's files: a CSV for each chain, and its configuration. */
#include "inference/results/folder/stan_csv.h"

#include "base/number.h"
#include "base/path.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

kiln_named_array kiln_drawn_array(const kiln_drawn_site *site) {
    return (kiln_named_array){.name = site->name,
                              .shape = kiln_drawn_shape(site),
                              .draws = site->draw_count,
                              .values = site->draws};
}

static kiln_named_array block_of(const kiln_draws *draws, const kiln_drawn *drawn, int chain) {
    kiln_named_array block = kiln_drawn_array(&drawn->site);
    block.draws = draws->chains->settings.length;
    block.values = kiln_chains_row(draws, drawn, chain, 0);
    return block;
}

/* The sampler's columns, and then the sites that fit. The caller frees the list. */
static kiln_named_array *list_blocks(const kiln_draws *draws, int chain, int *count) {
    kiln_named_array *blocks =
        calloc((size_t)draws->site_count + KILN_SAMPLER_COLUMNS, sizeof *blocks);
    if (!blocks) return kiln_fail_memory(), NULL;
    for (*count = 0; *count < KILN_SAMPLER_COLUMNS; ++*count)
        blocks[*count] = block_of(draws, &draws->chains->sampler->sites[*count], chain);
    for (const kiln_drawn *each = draws->sites; each < draws->sites + draws->site_count; each++)
        if (fits(draws, &each->site)) blocks[(*count)++] = block_of(draws, each, chain);
    return blocks;
}

/* Stan counts the transitions that it skips among its samples. */
static int64_t transitions_of(const kiln_chain_settings *settings) {
    return settings->length * (settings->skipped + 1);
}

static void write_settings(FILE *stream, const kiln_draws *draws, int chain) {
    static const char *const engines[] = {
        [KILN_BY_NUTS] = "nuts", [KILN_BY_HMC] = "static", [KILN_BY_USER] = "user"};
    const kiln_chain_settings *settings = &draws->chains->settings;
    fprintf(stream,
            "# kiln_version = " KILN_VERSION "\n# method = sample\n# num_samples = %" PRId64
            "\n# num_warmup = %" PRId64 "\n# save_warmup = 0\n# thin = %" PRId64 "\n# delta = %s\n"
            "# algorithm = hmc\n# engine = %s\n# max_depth = %d\n# id = %d\n# seed = %" PRIu64 "\n",
            transitions_of(settings), settings->warmup, settings->skipped + 1,
            kiln_number_exact(settings->target_accept).chars, engines[settings->sampler],
            settings->max_depth, chain + 1, settings->seed);
}

static kiln_chain_file file_for(const kiln_draws *draws, int chain, int64_t first, int64_t end) {
    kiln_chain_file file = {.draws = draws, .chain = chain, .first = first, .end = end};
    snprintf(file.name, sizeof file.name, "draws-%d.csv", chain + 1);
    return file;
}

static kiln_status write_rows(FILE *stream, const void *context) {
    const kiln_chain_file *file = context;
    int count = 0;
    KILN_SCOPED kiln_named_array *blocks = list_blocks(file->draws, file->chain, &count);
    if (!blocks) return KILN_FAILED;
    if (file->first < 0) write_settings(stream, file->draws, file->chain);
    for (int64_t row = file->first; row < file->end && !ferror(stream); row++) {
        kiln_stan_csv_write_row(stream, blocks, count, row);
        if (row < 0) fputs("# The warm-up is over\n", stream);
    }
    /* CmdStanPy counts the draws between that comment and two more. */
    if (file->first < 0 && file->end > 0) fputs("#\n# The chain ends here\n", stream);
    return KILN_OK;
}

kiln_chain_file *kiln_chain_files(const kiln_draws *draws, int64_t length,
                                  kiln_folder_file *files) {
    int count = kiln_draws_chain_count(draws);
    kiln_chain_file *own = calloc((size_t)count + 1, sizeof *own);
    if (!own) return kiln_fail_memory(), NULL;
    for (int chain = 0; chain < count; chain++) {
        own[chain] = file_for(draws, chain, -1, length);
        files[chain] = (kiln_folder_file){own[chain].name, write_rows, &own[chain]};
    }
    return own;
}

static kiln_status append(const char *path, const char *bytes, size_t count) {
    FILE *stream = fopen(path, "ae");
    if (!stream) return kiln_fail("cannot write %s: %s", path, strerror(errno));
    setvbuf(stream, NULL, _IONBF, 0);
    bool failed = fwrite(bytes, 1, count, stream) != count;
    if (fclose(stream) == 0 && !failed) return KILN_OK;
    return kiln_fail("cannot write %s: %s", path, strerror(errno));
}

/* In one write, so that a kill seldom finds half a line there. */
kiln_status kiln_chain_append(const char *folder, const kiln_draws *draws, int chain, int64_t first,
                              int64_t end) {
    kiln_chain_file file = file_for(draws, chain, first, end);
    KILN_SCOPED char *bytes = NULL;
    size_t count = 0;
    FILE *memory = open_memstream(&bytes, &count);
    if (!memory) return kiln_fail_memory();
    kiln_status status = write_rows(memory, &file);
    bool failed = ferror(memory);
    if (fclose(memory) != 0 || failed || !bytes) status = kiln_fail_memory();
    return status == KILN_OK ? append(kiln_path_in(folder, file.name).chars, bytes, count) : status;
}

/* ---- The JSON beside each file, without which CmdStanPy reads none ---- */

/* Stan's "variational" files begin with a row of means, which every other reader would take for a
 * draw. Its name for a plain table of independent draws from an approximation is "pathfinder". */
static void write_method(FILE *stream, const kiln_draws *draws) {
    if (!draws->chains) {
        fprintf(stream, "{\"value\": \"pathfinder\", \"pathfinder\": {\"num_draws\": %" PRId64 "}}",
                kiln_draws_site_count(draws) ? kiln_draws_at(draws, 0)->draw_count : 0);
        return;
    }
    const kiln_chain_settings *settings = &draws->chains->settings;
    fprintf(stream,
            "{\"value\": \"sample\", \"sample\": {\"algorithm\": \"hmc\", \"num_samples\": %" PRId64
            ", \"num_warmup\": %" PRId64 ", \"thin\": %" PRId64 ", \"max_depth\": %d}}",
            transitions_of(settings), settings->warmup, settings->skipped + 1, settings->max_depth);
}

/* The version of Stan is the one whose files these are laid out as. */
static kiln_status write_config(FILE *stream, const void *context) {
    const kiln_chain_file *config = context;
    fprintf(stream,
            "{\"kiln_version\": \"" KILN_VERSION "\", \"model_name\": \"kiln\", \"id\": %d,\n"
            " \"stan_major_version\": \"2\", \"stan_minor_version\": \"37\", "
            "\"stan_patch_version\": \"0\",\n"
            " \"output\": {\"file\": \"draws-%d.csv\"},\n \"method\": ",
            config->chain + 1, config->chain + 1);
    write_method(stream, config->draws);
    fputs("}\n", stream);
    return KILN_OK;
}

kiln_folder_file kiln_stan_config_file(kiln_chain_file *config, const kiln_draws *draws,
                                       int chain) {
    *config = (kiln_chain_file){.draws = draws, .chain = chain};
    snprintf(config->name, sizeof config->name, "draws-%d" KILN_STAN_CONFIG_ENDING, chain + 1);
    return (kiln_folder_file){config->name, write_config, config};
}
