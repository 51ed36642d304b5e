/* Describing a file of draws in CmdStan's terms. */
#include "inference/results/folder/stan_config.h"

#include "inference/results/chains.h"

#include <inttypes.h>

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
            ", \"num_warmup\": %" PRId64 ", \"max_depth\": %d}}",
            settings->length, settings->warmup, settings->max_depth);
}

/* The version of Stan is the one whose files these are laid out as. */
static kiln_status write_config(FILE *stream, const void *context) {
    const kiln_stan_config *config = context;
    fprintf(stream,
            "{\"kiln_version\": \"" KILN_VERSION "\", \"model_name\": \"kiln\", \"id\": %d,\n"
            " \"stan_major_version\": \"2\", \"stan_minor_version\": \"37\", "
            "\"stan_patch_version\": \"0\",\n"
            " \"output\": {\"file\": \"draws-%d.csv\"},\n \"method\": ",
            config->chain, config->chain);
    write_method(stream, config->draws);
    fputs("}\n", stream);
    return KILN_OK;
}

kiln_folder_file kiln_stan_config_file(kiln_stan_config *config, const kiln_draws *draws,
                                       int chain) {
    *config = (kiln_stan_config){.draws = draws, .chain = chain};
    snprintf(config->name, sizeof config->name, "draws-%d" KILN_STAN_CONFIG_ENDING, chain);
    return (kiln_folder_file){config->name, write_config, config};
}
