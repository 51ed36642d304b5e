/* The calls of <kiln/output.h>. */
#include "output/output.h"

#include "base/float_environment.h"
#include "base/launcher.h"
#include "base/options.h"
#include "inference/results/folder/write.h"
#include "io/netcdf/write.h"
#include "parallel/team/call.h"

#include <stdlib.h>

static kiln_status begin(const char *call, kiln_output_options *given,
                         const kiln_output_options *options) {
    if (kiln_begin_call() != KILN_OK || kiln_options_copy(given, sizeof *given, options) != KILN_OK)
        return KILN_FAILED;
    bool reported = given->draws || given->fit;
    if (!reported && !given->loo)
        return kiln_fail("%s has nothing to write; give it .draws or .fit", call);
    if (reported && given->loo)
        return kiln_fail("%s writes .loo on its own; give .draws and .fit to another call", call);
    const kiln_svi_options *fit =
        kiln_svi_options_of(given->hmc ? kiln_hmc_facts_of(given->hmc)->fit : given->fit);
    const kiln_nuts_options *sampler = kiln_nuts_options_of(given->sampler);
    if (!given->model && (fit || sampler)) {
        given->model = fit ? fit->model : sampler->model;
        given->context = fit ? fit->context : sampler->context;
        given->data = fit ? fit->data : sampler->data;
    }
    return KILN_OK;
}

static kiln_result_kind kind_of(const kiln_output_options *given) {
    if (given->loo) return KILN_OF_LOO;
    if (!given->draws || given->draws->source == KILN_FROM_POSTERIOR) return KILN_OF_FIT;
    return given->draws->source == KILN_FROM_LIKELIHOOD ? KILN_OF_LIKELIHOOD : KILN_OF_PREDICTION;
}

static kiln_status write_files(const kiln_destination *to, const kiln_output_options *given) {
    kiln_folder_file files[3];
    int count = 0;
    if (given->draws && !kiln_netcdf_missing())
        files[count++] = (kiln_folder_file){KILN_NETCDF_RESULTS_FILE, kiln_arviz_write, given};
    if (given->fit)
        files[count++] = (kiln_folder_file){KILN_LOSS_FILE, kiln_losses_write, given->fit};
    files[count++] = given->loo ? (kiln_folder_file){KILN_LOO_FILE, kiln_loo_write, given->loo}
                                : (kiln_folder_file){KILN_REPORT_FILE, kiln_subject_write, given};
    return kiln_output_replace(to, given->draws, files, count);
}

kiln_status kiln_output_check(const char *folder) {
    kiln_error_clear();
    kiln_destination to = {.folder = folder};
    kiln_status status = kiln_destination_open(&to);
    kiln_destination_close(&to);
    return status;
}

kiln_status kiln_output_write_with(const char *folder, const kiln_output_options *options) {
    KILN_DEFAULT_FENV;
    kiln_output_options given;
    if (begin("kiln_output_write", &given, options) != KILN_OK) return KILN_FAILED;
    if (kiln_process_rank() != 0) return KILN_OK;
    kiln_destination to = {.folder = folder,
                           .run = {.kind = kind_of(&given),
                                   .chains = kiln_draws_chain_count(given.draws),
                                   .data = given.data}};
    if (kiln_destination_open(&to) == KILN_OK) write_files(&to, &given);
    kiln_destination_close(&to);
    return kiln_status_now();
}

kiln_status kiln_report_write_with(const char *path, const kiln_output_options *options) {
    KILN_DEFAULT_FENV;
    kiln_output_options given;
    if (begin("kiln_report_write", &given, options) != KILN_OK) return KILN_FAILED;
    if (!path) return kiln_fail("kiln_report_write needs a path, not NULL");
    if (given.loo) return kiln_fail("there is no report of .loo; kiln_output_write writes it");
    if (kiln_process_rank() != 0) return KILN_OK;
    return kiln_result_file_replace((kiln_folder_file){path, kiln_subject_write, &given},
                                    KILN_REPORT_FILE);
}

/* ---- A folder that is held ---- */

kiln_destination *kiln_destination_create_with(const char *folder,
                                               const kiln_destination_options *options) {
    kiln_destination_options run;
    if (kiln_begin_call() != KILN_OK || kiln_options_copy(&run, sizeof run, options) != KILN_OK)
        return NULL;
    if (!folder) return kiln_fail("kiln_destination_create needs a folder, not NULL"), NULL;
    if (!run.kind) run.kind = KILN_OF_FIT;
    if ((unsigned)run.kind > KILN_OF_LOO)
        return kiln_fail(".kind must be a kiln_result_kind, not %d", (int)run.kind), NULL;
    kiln_destination *to = malloc(sizeof *to);
    if (!to) return kiln_fail_memory(), NULL;
    *to = (kiln_destination){.folder = folder, .run = run, .tends_checkpoints = true};
    return kiln_destination_open(to) == KILN_OK ? to : (kiln_destination_destroy(to), NULL);
}

void kiln_destination_destroy(kiln_destination *to) {
    if (to) kiln_destination_close(to);
    free(to);
}

const char *kiln_destination_checkpoint(const kiln_destination *to) {
    return to && to->run.saves ? to->checkpoint.chars : NULL;
}

kiln_status kiln_destination_restart(kiln_destination *to) {
    kiln_error_clear();
    if (!kiln_destination_checkpoint(to))
        return kiln_fail("kiln_destination_restart needs a destination with .saves");
    return kiln_unfinished_begin(to);
}

kiln_status kiln_destination_write_with(const kiln_destination *to,
                                        const kiln_output_options *options) {
    KILN_DEFAULT_FENV;
    kiln_output_options given;
    if (begin("kiln_destination_write", &given, options) != KILN_OK) return KILN_FAILED;
    if (!to || to->run.kind != kind_of(&given))
        return kiln_fail(
            "kiln_destination_write needs a destination whose .kind is that of the results");
    return kiln_process_rank() == 0 ? write_files(to, &given) : KILN_OK;
}
