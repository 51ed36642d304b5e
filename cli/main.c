/* kiln_main: from the arguments to the files that they name, a command and an exit status. */
#include "base/arena.h"
#include "base/float_environment.h"
#include "base/launcher.h"
#include "base/options.h"
#include "cli/arguments.h"
#include "cli/display.h"

#include <errno.h>
#include <inttypes.h>
#include <kiln/tables.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_NOT_CONVERGED };

/* NAME=FILE names the file's table or its one array, unless the whole of it is the path of a file.
 */
static const char *file_of(const char *argument) {
    const char *sign = argument + strcspn(argument, "=/");
    bool named = *sign == '=' && access(argument, F_OK) != 0 &&
                 (strcmp(sign, "=-") == 0 || access(sign + 1, F_OK) == 0);
    return named ? sign + 1 : argument;
}

static kiln_status read_data(kiln_data *data, const char *argument, const kiln_arguments *all) {
    const char *file = file_of(argument);
    char *name = file == argument ? NULL : strndup(argument, (size_t)(file - 1 - argument));
    if (file != argument && !name) return kiln_fail_memory();
    kiln_status status = kiln_data_read_into(data, file, .encoding = all->encoding, .name = name,
                                             .dates = all->dates);
    free(name);
    return status;
}

static kiln_status drop_missing(const kiln_invocation *call, kiln_data *data) {
    if (!data)
        return kiln_fail("--drop-missing needs --data FILE; for a program's own data, call "
                         "kiln_data_drop_missing");
    char names[KILN_ERROR_BYTES];
    bool encodes = call->arguments->command->runs_guide && call->program->guide;
    bool predicts = call->arguments->command->writes == KILN_OF_PREDICTION;
    int64_t dropped =
        kiln_data_drop_missing(data, .model = encodes ? call->program->guide : call->program->model,
                               .context = call->program->context, .keep_outcomes = predicts,
                               .columns = names, .capacity = sizeof names);
    int64_t left = dropped > 0 ? kiln_data_row_count(data) : -1;
    KILN_SCOPED_TEXT warning = {0};
    if (left < 0) return kiln_status_now();
    kiln_text_add(&warning, "dropped %" PRId64 " of %" PRId64 " rows, for missing values in %s",
                  dropped, dropped + left, names);
    kiln_print_warning(call, kiln_text_string(&warning));
    return kiln_status_now();
}

/* The caller frees the list. */
static const char **list_inputs(const kiln_arguments *arguments) {
    size_t count = 0;
    while (arguments->data[count]) count++;
    const char **inputs = (const char **)kiln_calloc(count + 2, sizeof *inputs);
    if (!inputs) return NULL;
    for (size_t i = 0; i < count; i++) {
        const char *file = file_of(arguments->data[i]);
        inputs[i] = strcmp(file, "-") == 0 ? "/dev/stdin" : file;
    }
    inputs[count] = arguments->point;
    return inputs;
}

static kiln_status open_destination(kiln_invocation *call, const char *const *inputs) {
    const kiln_arguments *arguments = call->arguments;
    kiln_destination_options to = {.struct_size = sizeof to,
                                   .kind = arguments->command->writes,
                                   .inputs = inputs,
                                   .data = call->program->data,
                                   .fit = arguments->fit};
    if (arguments->command->direct) arguments->command->direct(arguments, &to);
    if (inputs) call->destination = kiln_destination_create_with(arguments->out, &to);
    if (!call->destination) return KILN_FAILED;
    if (to.kind != KILN_OF_LOO && kiln_reports_progress(call) && kiln_netcdf_missing())
        kiln_print(stderr, "There will be no posterior.nc: %s\n", kiln_netcdf_missing());
    return KILN_OK;
}

/* Checks --out before anything slow, so that no fit is lost for want of a place to put it. */
static kiln_status prepare(kiln_invocation *call, const char *const *inputs, kiln_data **data,
                           kiln_data **point) {
    const kiln_arguments *arguments = call->arguments;
    if (arguments->out && open_destination(call, inputs) != KILN_OK) return KILN_FAILED;
    if (arguments->point && !(*point = kiln_data_read(arguments->point))) return KILN_FAILED;
    if (arguments->data[0] && !(*data = kiln_data_create())) return KILN_FAILED;
    for (const char **file = arguments->data; *file; file++) {
        if (read_data(*data, *file, arguments) != KILN_OK) return KILN_FAILED;
    }
    return arguments->drop_missing ? drop_missing(call, *data) : KILN_OK;
}

static kiln_status run(kiln_invocation *call) {
    if (!call->program->model) return kiln_fail("kiln_main needs a model: .model = function");
    kiln_data *data = NULL, *point = NULL;
    KILN_SCOPED const char **inputs = call->arguments->out ? list_inputs(call->arguments) : NULL;
    kiln_status status = kiln_share_status(prepare(call, inputs, &data, &point));
    call->data = data ? data : call->program->data;
    call->point = point;
    if (status == KILN_OK) status = call->arguments->command->run(call);
    kiln_destination_destroy(call->destination);
    kiln_data_destroy(data);
    kiln_data_destroy(point);
    return status;
}

static int respond(kiln_invocation *call) {
    const kiln_arguments *arguments = call->arguments;
    kiln_status status = KILN_OK;
    if (arguments->help) {
        if (call->speaks) kiln_print_help(arguments, call->program->about);
    } else if (arguments->version) {
        if (call->speaks) printf("kiln %s\n", kiln_version());
    } else {
        status = run(call);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        status = kiln_fail("cannot write to standard output: %s", strerror(errno));
    }
    if (status == KILN_OK) return EXIT_DONE;
    if (status == KILN_NOT_CONVERGED) return EXIT_NOT_CONVERGED;
    if (call->speaks) kiln_print(stderr, "error: %s\n", kiln_error());
    return EXIT_FAILED;
}

int kiln_main_with(int argc, char *const *argv, const kiln_main_options *options) {
    KILN_DEFAULT_FENV;
    kiln_error_clear();
    kiln_main_options program;
    if (kiln_options_copy(&program, sizeof program, options) != KILN_OK) {
        fprintf(stderr, "error: kiln_main: %s\n", kiln_error());
        return EXIT_FAILED;
    }
    kiln_arguments arguments;
    KILN_SCOPED_BY(kiln_warnings_free) kiln_warnings warned = {0};
    kiln_invocation call = {
        .warned = &warned,
        .program = &program,
        .arguments = &arguments,
        .speaks = kiln_process_rank() == 0,
    };
    int exit_status = EXIT_USAGE;
    if (kiln_arguments_parse(argc, argv, &arguments) == KILN_OK) {
        /* A file-size limit then fails a write, as a full disk does, instead of killing us. */
        struct sigaction ignore = {.sa_handler = SIG_IGN}, before;
        sigaction(SIGXFSZ, &ignore, &before);
        exit_status = respond(&call);
        sigaction(SIGXFSZ, &before, NULL);
    } else if (call.speaks) {
        kiln_print(stderr, "error: %s\nRun %s --help for the commands and options.\n", kiln_error(),
                   arguments.program);
    }
    kiln_arguments_free(&arguments);
    return exit_status;
}
