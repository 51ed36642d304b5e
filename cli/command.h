/* What a command is made of, and what commands share. Each is a short client of the public library,
 * in a file of its own, and has a line in the list in commands.c. */
#ifndef KILN_CLI_COMMAND_H
#define KILN_CLI_COMMAND_H

#include "base/error.h"
#include "base/text.h"
#include "base/warnings.h"

#include <kiln/main.h>
#include <kiln/output.h>

/* Each kind is followed by the type of the field that it sets. */
typedef enum kiln_flag_kind {
    KILN_FLAG_SWITCH,      /* bool */
    KILN_FLAG_TEXT,        /* const char *, borrowed from argv */
    KILN_FLAG_FILES,       /* --data alone */
    KILN_FLAG_CHOICE,      /* const char *, one of the alternatives in `value` */
    KILN_FLAG_BITS,        /* int64_t, likewise */
    KILN_FLAG_COUNT,       /* int64_t from `least` to `most` */
    KILN_FLAG_SEED,        /* uint64_t */
    KILN_FLAG_POSITIVE,    /* double */
    KILN_FLAG_PROBABILITY, /* double between 0 and 1, exclusive */
    KILN_FLAG_AMOUNT,      /* double, 0 or more, where 0 is stored as KILN_ZERO */
} kiln_flag_kind;

typedef struct kiln_flag {
    const char *name;
    const char *value; /* as the help shows it; NULL for a switch */
    const char *help;
    kiln_flag_kind kind;
    size_t offset;       /* in the command's settings, or in kiln_arguments if `common` */
    bool common;         /* KILN_COMMON sets both */
    bool lent;           /* also a flag of the commands that borrow from this one */
    int64_t least, most; /* `most` is 10^12 if left out */
} kiln_flag;

#define KILN_COMMON(field) .offset = offsetof(kiln_arguments, field), .common = true
#define KILN_OUT_FLAG                                                                              \
    { "--out", "DIR", "write the results to this folder", KILN_FLAG_TEXT, KILN_COMMON(out) }
#define KILN_DRAWS_FLAG(help)                                                                      \
    { "--draws", "N", help, KILN_FLAG_COUNT, KILN_COMMON(draws), .least = 1 }

#define KILN_SITES_FLAG(default_)                                                                  \
    {                                                                                              \
        "--sites", "LIST", "the sites to keep, as in 'mu,r_*' (default: " default_ ")",            \
            KILN_FLAG_TEXT, KILN_COMMON(sites)                                                     \
    }

typedef struct kiln_command kiln_command;

/* Strings are borrowed from argv. A flag that was not given is 0. */
typedef struct kiln_arguments {
    const char *program;
    int word_count;
    char *const *words; /* all of argv */
    const kiln_command *command;
    void *settings;        /* the command's own flags */
    const char **data;     /* ends with NULL */
    const char **operands; /* the plain words after the command */
    int operand_count;
    const char *encoding, *dates;
    const char *point; /* a file of values by name, which is read for the command */
    const char *device, *out, *fit, *sites;
    int64_t workers, precision, draws;
    uint64_t seed;
    bool drop_missing, dot, quiet, help, version;
} kiln_arguments;

typedef struct kiln_invocation {
    const kiln_main_options *program;
    const kiln_arguments *arguments;
    const kiln_data *data;
    const kiln_data *point;
    kiln_destination *destination; /* NULL without --out */
    kiln_warnings *warned;         /* all that have been printed, for the report */
    bool speaks;                   /* false in all processes but the first */
} kiln_invocation;

struct kiln_command {
    const char *name, *help;
    const char *operands;   /* as the help shows them; NULL if it takes none */
    const kiln_flag *flags; /* ends with one that has no name */
    size_t settings_size;
    const void *defaults;       /* of the settings; NULL for zeros */
    const kiln_command *lender; /* whose settings and lent flags this command has instead */
    kiln_result_kind writes;    /* to --out */
    bool runs_guide;            /* and not the model */
    /* Says more of what the run will write there; may be NULL. */
    void (*direct)(const kiln_arguments *arguments, kiln_destination_options *to);
    kiln_status (*check)(const kiln_arguments *arguments); /* for wrong usage; may be NULL */
    /* Prints results and warnings, and leaves an error for the caller to print. */
    kiln_status (*run)(const kiln_invocation *call);
};

extern const kiln_command *const kiln_commands[]; /* ends with NULL */

/* The keyword arguments that every call of the library takes from the command line. */
#define KILN_COMMON_OPTIONS(call)                                                                  \
    .model = (call)->program->model, .context = (call)->program->context, .data = (call)->data,    \
    .device = (call)->arguments->device, .workers = (int)(call)->arguments->workers,               \
    .precision = (int)(call)->arguments->precision

bool kiln_reports_progress(const kiln_invocation *call);
/* Returns whether there was a warning, so that it can drive a loop over a list of them. */
bool kiln_print_warning(const kiln_invocation *call, const char *warning);
/* Prints the draws' warnings, writes the results to `out` unless it is NULL, and prints their
 * summary. Fails, keeping the error, if the draws are NULL. */
kiln_status kiln_deliver(const kiln_invocation *call, kiln_output_options results, const char *out);

#endif
