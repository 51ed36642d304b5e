/* The table of commands and flags, from which both the parser and the help work. */
#include "cli/arguments.h"

#include "io/number.h"
#include "parallel/team.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *help;
} commands[KILN_COMMAND_NONE] = {
    [KILN_COMMAND_SVI] = {"svi", "fit the posterior by stochastic variational inference"},
    [KILN_COMMAND_PREDICT] = {"predict", "draw every site, observed ones too, from the prior"},
    [KILN_COMMAND_LOGP] = {"logp", "print the log density and its gradient at a point, as JSON"},
    [KILN_COMMAND_DESCRIBE] = {"describe", "print the sites, shapes, plates, shards and kernels"},
};

enum {
    SVI = 1 << KILN_COMMAND_SVI,
    PREDICT = 1 << KILN_COMMAND_PREDICT,
    LOGP = 1 << KILN_COMMAND_LOGP,
    DESCRIBE = 1 << KILN_COMMAND_DESCRIBE,
    ALL = SVI | PREDICT | LOGP | DESCRIBE
};

typedef enum flag_kind { SWITCH, TEXT, FILES, CHOICE, BITS, COUNT, SEED, POSITIVE } flag_kind;

typedef struct flag {
    const char *name;
    const char *value; /* as the help shows it; for CHOICE and BITS, the alternatives */
    flag_kind kind;
    size_t offset;
    unsigned commands;
    const char *help;
    int64_t least, most; /* of a COUNT */
} flag;

#define FIELD(name) offsetof(kiln_arguments, name)
#define LARGEST_COUNT INT64_C(1000000000000)

/* clang-format off */
static const flag flags[] = {
    {"--data", "FILE", FILES, FIELD(data), ALL,
     "a CSV, JSON, .npy or .safetensors file; repeatable", 0, 0},
    {"--out", "DIR", TEXT, FIELD(out), SVI | PREDICT, "write the results to this folder", 0, 0},
    {"--draws", "N", COUNT, FIELD(draws), SVI | PREDICT,
     "how many draws (svi: 4000, predict: 1000)", 1, LARGEST_COUNT},
    {"--guide", "auto|normal|full-rank", CHOICE, FIELD(guide), SVI | DESCRIBE,
     "the automatic guide (default: auto)", 0, 0},
    {"--steps", "N", COUNT, FIELD(steps), SVI,
     "take exactly N steps in all (default: until converged)", 0, LARGEST_COUNT},
    {"--max-steps", "N", COUNT, FIELD(max_steps), SVI,
     "give up converging after N steps (default: 200000)", 1, LARGEST_COUNT},
    {"--rate", "R", POSITIVE, FIELD(rate), SVI | DESCRIBE,
     "plain Adam at this rate (default: one that decays)", 0, 0},
    {"--particles", "N", COUNT, FIELD(particles), SVI | DESCRIBE,
     "draws averaged in each step", 1, INT32_MAX},
    {"--init", "FILE", TEXT, FIELD(init), SVI, "starting values by name, as JSON", 0, 0},
    {"--resume", NULL, SWITCH, FIELD(resume), SVI, "go on from the checkpoint in --out", 0, 0},
    {"--checkpoint-every", "SECONDS", POSITIVE, FIELD(checkpoint_every), SVI,
     "how often to save the fit in --out (default: 60)", 0, 0},
    {"--at", "FILE", TEXT, FIELD(at), LOGP, "every latent by name, constrained, as JSON", 0, 0},
    {"--dot", NULL, SWITCH, FIELD(dot), DESCRIBE, "draw the model, for Graphviz", 0, 0},
    {"--device", "DEVICE", TEXT, FIELD(device), ALL,
     "auto (default), cpu, cuda, cuda:0,2 or reference", 0, 0},
    {"--workers", "N", COUNT, FIELD(workers), ALL,
     "in each process (default: one a GPU, or useful cores)", 1, KILN_MAX_WORKERS},
    {"--precision", "32|64", BITS, FIELD(precision), ALL,
     "bits in a real number (default: 32; for logp 64)", 0, 0},
    {"--tf32", NULL, SWITCH, FIELD(tf32), SVI | DESCRIBE,
     "let matrix products on a GPU round to TF32", 0, 0},
    {"--seed", "S", SEED, FIELD(seed), ALL, "the random seed (default: 0)", 0, 0},
    {"--quiet", NULL, SWITCH, FIELD(quiet), ALL, "print no progress", 0, 0},
    {"--help", NULL, SWITCH, FIELD(help), ALL, "print this help", 0, 0},
    {"--version", NULL, SWITCH, FIELD(version), ALL, "print Kiln's version", 0, 0},
};
/* clang-format on */

enum { FLAG_COUNT = sizeof flags / sizeof *flags };

/* ---- Values ---- */

static bool read_whole(const char *text, uint64_t *value) {
    if (!*text || text[strspn(text, "0123456789")]) return false;
    errno = 0;
    *value = strtoull(text, NULL, 10);
    return errno == 0;
}

static kiln_status set_count(const flag *f, const char *text, int64_t *count) {
    double value = 0; /* so that 1e5 is a count too */
    if (!kiln_number_read(text, strlen(text), '.', &value) || value != floor(value) ||
        value < (double)f->least || value > (double)f->most) {
        return kiln_fail("%s needs a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                         f->name, f->least, f->most, text);
    }
    *count = (int64_t)value;
    return KILN_OK;
}

static kiln_status check_choice(const flag *f, const char *text) {
    for (const char *at = f->value; *at; at += *at == '|') {
        size_t length = strcspn(at, "|");
        if (length == strlen(text) && strncmp(at, text, length) == 0) return KILN_OK;
        at += length;
    }
    return kiln_fail("%s needs one of %s, not '%s'", f->name, f->value, text);
}

static kiln_status set_value(const flag *f, const char *text, kiln_arguments *arguments) {
    void *field = (char *)arguments + f->offset;
    switch (f->kind) {
    case SWITCH: *(bool *)field = true; return KILN_OK;
    case TEXT: *(const char **)field = text; return KILN_OK;
    case CHOICE: *(const char **)field = text; return check_choice(f, text);
    case BITS: *(int64_t *)field = strtol(text, NULL, 10); return check_choice(f, text);
    case COUNT: return set_count(f, text, field);
    case SEED:
        if (read_whole(text, field)) return KILN_OK;
        return kiln_fail("%s needs a whole number from 0 to 2^64-1, not '%s'", f->name, text);
    case POSITIVE: {
        double *value = field;
        bool number = kiln_number_read(text, strlen(text), '.', value);
        if (number && *value > 0 && isfinite(*value)) return KILN_OK;
        return kiln_fail("%s needs a positive number, not '%s'", f->name, text);
    }
    case FILES: {
        const char **next = arguments->data;
        while (*next) next++;
        *next = text;
        return KILN_OK;
    }
    }
    return KILN_OK;
}

/* ---- Words ---- */

static kiln_status read_command(const char *word, kiln_arguments *arguments) {
    if (arguments->command != KILN_COMMAND_NONE) {
        return kiln_fail("unexpected argument '%s'; a data file goes after --data", word);
    }
    for (int command = 0; command < KILN_COMMAND_NONE; command++) {
        if (strcmp(word, commands[command].name) != 0) continue;
        arguments->command = (kiln_command)command;
        return KILN_OK;
    }
    return kiln_fail("unknown command '%s'; use svi, predict, logp or describe", word);
}

/* Takes `--name value` or `--name=value` from a list of `count` words, and counts those it used. */
static kiln_status read_flag(char *const *words, int count, int *used, bool given[FLAG_COUNT],
                             kiln_arguments *arguments) {
    const char *word = strcmp(words[0], "-h") == 0 ? "--help" : words[0];
    size_t length = strcspn(word, "=");
    const flag *f = flags;
    while (f < flags + FLAG_COUNT && (strncmp(f->name, word, length) != 0 || f->name[length])) f++;
    if (f == flags + FLAG_COUNT) return kiln_fail("unknown option '%.*s'", (int)length, word);
    given[f - flags] = true;

    const char *value = word[length] ? word + length + 1 : NULL;
    if (f->kind == SWITCH) {
        return value ? kiln_fail("%s takes no value", f->name) : set_value(f, "", arguments);
    }
    if (!value && count > 1 && strncmp(words[1], "--", 2) != 0) value = words[(*used)++];
    if (!value || !*value) return kiln_fail("%s needs a value: %s %s", f->name, f->name, f->value);
    return set_value(f, value, arguments);
}

static kiln_status check_together(const kiln_arguments *arguments, const bool given[FLAG_COUNT]) {
    if (arguments->command == KILN_COMMAND_NONE) {
        return kiln_fail("no command; use svi, predict, logp or describe");
    }
    for (int i = 0; i < FLAG_COUNT; i++) {
        if (!given[i] || flags[i].commands >> arguments->command & 1) continue;
        return kiln_fail("%s does not apply to %s", flags[i].name,
                         commands[arguments->command].name);
    }
    if (arguments->command == KILN_COMMAND_LOGP && !arguments->at) {
        return kiln_fail("logp needs a point: --at FILE");
    }
    if (arguments->steps >= 0 && arguments->max_steps) {
        return kiln_fail("--steps and --max-steps cannot both be given");
    }
    if (!arguments->out && (arguments->resume || arguments->checkpoint_every)) {
        return kiln_fail("%s needs the checkpoint's folder: --out DIR",
                         arguments->resume ? "--resume" : "--checkpoint-every");
    }
    return kiln_device_check(arguments->device);
}

kiln_status kiln_arguments_parse(int argc, char *const *argv, kiln_arguments *arguments) {
    *arguments = (kiln_arguments){
        .program = argc > 0 ? argv[0] : "model", .command = KILN_COMMAND_NONE, .steps = -1};
    arguments->data = (const char **)calloc(argc > 0 ? (size_t)argc : 1, sizeof(const char *));
    if (!arguments->data) return kiln_fail_memory();
    bool given[FLAG_COUNT] = {false};
    for (int i = 1; i < argc;) {
        int used = 1;
        kiln_status status = argv[i][0] == '-'
                                 ? read_flag(argv + i, argc - i, &used, given, arguments)
                                 : read_command(argv[i], arguments);
        if (status != KILN_OK) return status;
        i += used;
    }
    return arguments->help || arguments->version ? KILN_OK : check_together(arguments, given);
}

void kiln_arguments_free(kiln_arguments *arguments) { free((void *)arguments->data); }

/* ---- Help ---- */

static void print_flag(const flag *f) {
    enum { HELP_COLUMN = 22 };
    int width = printf("  %s %s", f->name, f->value ? f->value : "");
    if (width >= HELP_COLUMN) width = printf("\n") - 1;
    printf("%*s%s\n", HELP_COLUMN - width, "", f->help);
}

void kiln_print_help(const kiln_arguments *arguments, const char *about) {
    bool general = arguments->command == KILN_COMMAND_NONE;
    if (about) printf("%s\n\n", about);
    printf("usage: %s %s [OPTION]...\n\n", arguments->program,
           general ? "COMMAND" : commands[arguments->command].name);
    for (int command = 0; command < KILN_COMMAND_NONE; command++) {
        if (!general && command != (int)arguments->command) continue;
        printf("%-10s%s\n", commands[command].name, commands[command].help);
        for (const flag *f = flags; f < flags + FLAG_COUNT; f++) {
            if (f->commands != ALL && f->commands >> command & 1) print_flag(f);
        }
        printf("\n");
    }
    printf("For every command:\n");
    for (const flag *f = flags; f < flags + FLAG_COUNT; f++) {
        if (f->commands == ALL) print_flag(f);
    }
    printf("\nExit status: 0 done, 1 failed, 2 wrong usage, 3 results written but not "
           "converged.\n");
}
