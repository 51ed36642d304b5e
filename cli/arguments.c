/* The parser and the help, which both work from the commands' tables of flags. */
#include "cli/arguments.h"

#include "base/cores.h"
#include "base/number.h"
#include "cli/display.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_COUNT INT64_C(1000000000000)

/* clang-format off */
static const kiln_flag common_flags[] = {
    {"--data", "FILE", "CSV, JSON, .npy, .npz, .mtx, .h5ad and others; repeatable",
     KILN_FLAG_FILES, KILN_COMMON(data)},
    {"--encoding", "NAME", "of the data's text, such as cp1252 (default: UTF-8)",
     KILN_FLAG_TEXT, KILN_COMMON(encoding)},
    {"--dates", "dmy|mdy|ymd", "how to read 01/02/03 (default: as its column shows)",
     KILN_FLAG_CHOICE, KILN_COMMON(dates)},
    {"--drop-missing", NULL, "leave out rows that lack a column that the model uses",
     KILN_FLAG_SWITCH, KILN_COMMON(drop_missing)},
    {"--device", "DEVICE", "auto (default), cpu, cuda, cuda:0,2 or reference",
     KILN_FLAG_TEXT, KILN_COMMON(device)},
    {"--workers", "N", "in each process (default: one a GPU, or useful cores)",
     KILN_FLAG_COUNT, KILN_COMMON(workers), .least = 1, .most = KILN_MAX_WORKERS},
    {"--precision", "32|64", "bits in a real number (default: 32; nuts and logp 64)",
     KILN_FLAG_BITS, KILN_COMMON(precision)},
    {"--seed", "S", "the random seed (default: 0)", KILN_FLAG_SEED, KILN_COMMON(seed)},
    {"--quiet", NULL, "print no progress", KILN_FLAG_SWITCH, KILN_COMMON(quiet)},
    {"--help", NULL, "print this help", KILN_FLAG_SWITCH, KILN_COMMON(help)},
    {"--version", NULL, "print Kiln's version", KILN_FLAG_SWITCH, KILN_COMMON(version)},
    {0},
};
/* clang-format on */

/* ---- Values ---- */

static bool read_whole(const char *text, uint64_t *value) {
    if (!*text || text[strspn(text, "0123456789")]) return false;
    errno = 0;
    *value = strtoull(text, NULL, 10);
    return errno == 0;
}

static kiln_status set_count(const kiln_flag *f, const char *text, int64_t *count) {
    int64_t most = f->most ? f->most : LARGEST_COUNT;
    double value = 0; /* so that 1e5 is a count too */
    if (!kiln_number_read(text, strlen(text), '.', &value) || value != floor(value) ||
        value < (double)f->least || value > (double)most) {
        return kiln_fail("%s needs a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                         f->name, f->least, most, text);
    }
    *count = (int64_t)value;
    return KILN_OK;
}

static kiln_status set_real(const kiln_flag *f, const char *text, double *value) {
    bool amount = f->kind == KILN_FLAG_AMOUNT, share = f->kind == KILN_FLAG_PROBABILITY;
    if (!kiln_number_read(text, strlen(text), '.', value) || !(amount ? *value >= 0 : *value > 0) ||
        *value >= (share ? 1 : INFINITY))
        return kiln_fail("%s needs %s, not '%s'", f->name,
                         amount  ? "a number that is 0 or more"
                         : share ? "a number between 0 and 1"
                                 : "a positive number",
                         text);
    if (*value == 0) *value = KILN_ZERO;
    return KILN_OK;
}

static kiln_status check_choice(const kiln_flag *f, const char *text) {
    for (const char *at = f->value; *at; at += *at == '|') {
        size_t length = strcspn(at, "|");
        if (length == strlen(text) && strncmp(at, text, length) == 0) return KILN_OK;
        at += length;
    }
    return kiln_fail("%s needs one of %s, not '%s'", f->name, f->value, text);
}

static kiln_status set_value(const kiln_flag *f, const char *text, kiln_arguments *arguments) {
    void *field = (char *)(f->common ? (void *)arguments : arguments->settings) + f->offset;
    switch (f->kind) {
    case KILN_FLAG_SWITCH: *(bool *)field = true; return KILN_OK;
    case KILN_FLAG_TEXT: *(const char **)field = text; return KILN_OK;
    case KILN_FLAG_CHOICE: *(const char **)field = text; return check_choice(f, text);
    case KILN_FLAG_BITS: *(int64_t *)field = strtol(text, NULL, 10); return check_choice(f, text);
    case KILN_FLAG_COUNT: return set_count(f, text, field);
    case KILN_FLAG_SEED:
        if (read_whole(text, field)) return KILN_OK;
        return kiln_fail("%s needs a whole number from 0 to 2^64-1, not '%s'", f->name, text);
    case KILN_FLAG_POSITIVE:
    case KILN_FLAG_PROBABILITY:
    case KILN_FLAG_AMOUNT: return set_real(f, text, field);
    case KILN_FLAG_FILES: {
        const char **next = arguments->data;
        while (*next) next++;
        *next = text;
        return KILN_OK;
    }
    }
    return KILN_OK;
}

/* ---- Flags ---- */

/* `word` may go on with =value. */
static const kiln_flag *find_in(const kiln_flag *flags, const char *word) {
    size_t length = strcspn(word, "=");
    for (const kiln_flag *f = flags; f->name; f++) {
        if (strncmp(f->name, word, length) == 0 && !f->name[length]) return f;
    }
    return NULL;
}

/* The flag as this command, which may be NULL, takes it. */
static const kiln_flag *find_for(const kiln_command *command, const char *word) {
    const kiln_flag *f = find_in(common_flags, word);
    if (f || !command) return f;
    f = find_in(command->flags, word);
    if (f || !command->lender) return f;
    f = find_in(command->lender->flags, word);
    return f && f->lent ? f : NULL;
}

static const kiln_flag *find_anywhere(const char *word) {
    const kiln_flag *f = NULL;
    for (const kiln_command *const *c = kiln_commands; *c && !f; c++) f = find_for(*c, word);
    return f;
}

/* ---- Words ---- */

/* A flag with its value, or a word that is no flag. */
typedef struct phrase {
    const char *word, *value;
    const kiln_flag *flag;
} phrase;

/* Takes `--name value`, `--name=value` or a plain word from argv, and moves `at` past it. */
static kiln_status read_phrase(int argc, char *const *argv, int *at, phrase *next) {
    const char *word = argv[(*at)++];
    *next = (phrase){.word = strcmp(word, "-h") == 0 ? "--help" : word, .value = ""};
    if (word[0] != '-') return KILN_OK;
    size_t length = strcspn(word, "=");
    const kiln_flag *f = next->flag = find_anywhere(next->word);
    if (!f) return kiln_fail("unknown option '%.*s'", (int)length, word);
    const char *value = word[length] ? word + length + 1 : NULL;
    if (f->kind == KILN_FLAG_SWITCH) {
        return value ? kiln_fail("%s takes no value", f->name) : KILN_OK;
    }
    if (!value && *at < argc && strncmp(argv[*at], "--", 2) != 0) value = argv[(*at)++];
    if (!value || !*value) return kiln_fail("%s needs a value: %s %s", f->name, f->name, f->value);
    next->value = value;
    return KILN_OK;
}

/* `word` is NULL if there was none. */
static kiln_status fail_command(const char *word) {
    char names[256] = "";
    for (const kiln_command *const *c = kiln_commands; *c; c++) {
        size_t used = strlen(names);
        const char *joint = c[1] ? ", " : " or ";
        snprintf(names + used, sizeof names - used, "%s%s", used ? joint : "", (*c)->name);
    }
    return word ? kiln_fail("unknown command '%s'; use %s", word, names)
                : kiln_fail("no command; use %s", names);
}

static kiln_status read_command(const char *word, kiln_arguments *arguments) {
    if (arguments->command && arguments->command->operands) {
        arguments->operands[arguments->operand_count++] = word;
        return KILN_OK;
    }
    if (arguments->command) {
        return kiln_fail("unexpected argument '%s'; a data file goes after --data", word);
    }
    const kiln_command *const *c = kiln_commands;
    while (*c && strcmp(word, (*c)->name) != 0) c++;
    if (!*c) return fail_command(word);
    arguments->command = *c;
    const kiln_command *owner = (*c)->lender ? (*c)->lender : *c;
    arguments->settings = calloc(1, owner->settings_size + 1);
    if (!arguments->settings) return kiln_fail_memory();
    if (owner->defaults) memcpy(arguments->settings, owner->defaults, owner->settings_size);
    return KILN_OK;
}

/* Flags may come before the command that gives them their meaning, so that is found first. */
static kiln_status read_words(int argc, char *const *argv, kiln_arguments *arguments) {
    phrase next;
    for (int at = 1; at < argc;) {
        if (read_phrase(argc, argv, &at, &next) != KILN_OK) return KILN_FAILED;
        if (!next.flag && read_command(next.word, arguments) != KILN_OK) return KILN_FAILED;
    }
    const kiln_flag *foreign = NULL;
    for (int at = 1; at < argc;) {
        if (read_phrase(argc, argv, &at, &next) != KILN_OK) return KILN_FAILED;
        if (!next.flag) continue;
        const kiln_flag *f = find_for(arguments->command, next.word);
        if (!f && !foreign) foreign = next.flag;
        if (f && set_value(f, next.value, arguments) != KILN_OK) return KILN_FAILED;
    }
    if (arguments->help || arguments->version) return KILN_OK;
    const kiln_command *command = arguments->command;
    if (!command) return fail_command(NULL);
    if (foreign) return kiln_fail("%s does not apply to %s", foreign->name, command->name);
    if (command->check && command->check(arguments) != KILN_OK) return KILN_FAILED;
    return kiln_device_check(arguments->device);
}

kiln_status kiln_arguments_parse(int argc, char *const *argv, kiln_arguments *arguments) {
    *arguments = (kiln_arguments){
        .program = argc > 0 ? argv[0] : "model", .word_count = argc, .words = argv};
    size_t most = argc > 0 ? (size_t)argc : 1;
    arguments->data = (const char **)calloc(2 * most, sizeof(const char *));
    if (arguments->data) arguments->operands = arguments->data + most;
    return arguments->data ? read_words(argc, argv, arguments) : kiln_fail_memory();
}

void kiln_arguments_free(kiln_arguments *arguments) {
    free((void *)arguments->data);
    free(arguments->settings);
}

/* ---- Help ---- */

static void print_flags(const kiln_flag *flags, bool lent_only) {
    enum { HELP_COLUMN = 22 };
    for (const kiln_flag *f = flags; f->name; f++) {
        if (lent_only && !f->lent) continue;
        int width = printf("  %s %s", f->name, f->value ? f->value : "");
        if (width >= HELP_COLUMN) width = printf("\n") - 1;
        printf("%*s%s\n", HELP_COLUMN - width, "", f->help);
    }
}

void kiln_print_help(const kiln_arguments *arguments, const char *about) {
    const kiln_command *chosen = arguments->command;
    const char *operands = chosen && chosen->operands ? chosen->operands : "";
    if (about) printf("%s\n\n", about);
    kiln_print(stdout, "usage: %s %s [OPTION]...%s%s\n\n", arguments->program,
               chosen ? chosen->name : "COMMAND", *operands ? " " : "", operands);
    for (const kiln_command *const *c = kiln_commands; *c; c++) {
        if (chosen && *c != chosen) continue;
        printf("%-10s%s\n", (*c)->name, (*c)->help);
        print_flags((*c)->flags, false);
        if ((*c)->lender) print_flags((*c)->lender->flags, true);
        printf("\n");
    }
    printf("For every command:\n");
    print_flags(common_flags, false);
    printf("\nExit status: 0 done, 1 failed, 2 wrong usage, 3 results written but not "
           "converged.\n");
}
