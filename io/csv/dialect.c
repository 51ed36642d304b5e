/* Finding a table's delimiter and its header. A wrong guess at either gives names that no model
 * asks for, and so an error. Only a wrong width could shift values, and is guessed with care. */
#include "io/csv/dialect.h"

#include "base/error.h"
#include "base/number.h"
#include "io/text/cells.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct row {
    const char *start;
    kiln_cell first;
    double lead;                  /* the first cell's number, or NaN */
    int64_t cells, filled, reach; /* all, those with text, and those up to the last with text */
    bool values;                  /* some cell is a number, or a word that stands for one */
    bool spaced;                  /* a space follows a delimiter, as in a sentence */
    bool broken, after_blank;
} row;

typedef struct sample {
    char delimiter;
    row rows[KILN_SAMPLED_ROWS];
    int count;
} sample;

static void describe_cell(kiln_cell cell, row *r) {
    double value = NAN;
    char room[KILN_SIGNED_BYTES];
    kiln_cell hyphened = *cell.chars == '(' ? cell : kiln_cell_with_hyphen(cell, room);
    bool number = kiln_number_read(hyphened.chars, hyphened.length, '.', &value) ||
                  kiln_number_read(hyphened.chars, hyphened.length, ',', &value);
    if (r->cells++ == 0) {
        r->first = cell;
        r->lead = number ? value : NAN;
    }
    if (cell.length == 0) return;
    r->filled++;
    r->reach = r->cells;
    kiln_word word = kiln_cell_word(cell, &value);
    r->values |= number || (word != KILN_WORD_OTHER && word != KILN_WORD_ANSWER);
    r->broken |= cell.broken;
}

static const char *next_line(const char *at) {
    return kiln_past_line_end(at + strcspn(at, "\r\n"));
}

const char *kiln_past_comments(const char *text) {
    while (*text && strchr("#\r\n", *text)) text = next_line(text);
    return text;
}

/* A header may begin with # too, so of the comments at the top the first few and the last count.
 * Those below a row of several cells, as Stan writes them, do not. */
static bool is_passed_over(const sample *s, const char *line, const char *body) {
    enum { KEPT_COMMENTS = KILN_SAMPLED_ROWS / 8 };
    if (line < body) return s->count >= KEPT_COMMENTS && *line == '#' && next_line(line) < body;
    return kiln_may_be_comment(line) && s->count > 0 && s->rows[s->count - 1].cells > 1;
}

/* A row with a quote left open ends the sample, and counts only if it is the first. */
static void take_sample(const char *text, char delimiter, sample *s) {
    kiln_scanner scanner = {.at = text, .delimiter = delimiter, .lenient = true};
    const char *body = kiln_past_comments(text);
    s->delimiter = delimiter;
    for (s->count = 0; s->count < KILN_SAMPLED_ROWS && !scanner.fault;) {
        const char *above = scanner.at;
        if (!kiln_scan_past_blanks(&scanner)) return;
        if (is_passed_over(s, scanner.at, body)) {
            scanner.at = next_line(scanner.at);
            continue;
        }
        row r = {.start = scanner.at, .after_blank = scanner.at != above};
        for (bool more = true; more;) {
            kiln_cell cell;
            more = kiln_scan_cell(&scanner, &cell);
            describe_cell(cell, &r);
            r.spaced |= more && *scanner.at == ' ';
        }
        if (!scanner.fault || s->count == 0) s->rows[s->count++] = r;
    }
}

/* ---- The rows below a header ---- */

/* A cell too many may also come from a decimal comma, so R's own quotes or numbers must show. */
static bool has_row_names(const sample *s, int header) {
    const row *names = &s->rows[header];
    bool quoted = names->first.quoted, counted = s->delimiter == '\t', reaching = false;
    for (int i = header + 1; i < s->count; i++) {
        if (s->rows[i].cells != names->cells + 1) return false;
        quoted &= s->rows[i].first.quoted;
        counted &= s->rows[i].lead == i - header;
        reaching |= s->rows[i].reach > names->cells;
    }
    return reaching && (quoted || counted);
}

/* The header's width, unless it and all the rows differ only by trailing delimiters. */
static int64_t width_below(const sample *s, int header) {
    const row *names = &s->rows[header];
    if (has_row_names(s, header)) return names->cells + 1;
    int64_t width = s->rows[s->count - 1].cells;
    for (int i = header + 1; i < s->count; i++)
        if (s->rows[i].cells != width || s->rows[i].reach > names->cells) return names->cells;
    return width >= names->reach ? width : names->cells;
}

static int fitting_rows(const sample *s, int header) {
    int64_t width = width_below(s, header);
    int i = header + 1;
    while (i < s->count && s->rows[i].cells == width) i++;
    return i - header - 1;
}

/* ---- The header ---- */

/* What the rows above some row are like. */
typedef struct preamble {
    int64_t reach; /* comments aside */
    bool table;    /* names that have values right below them */
} preamble;

static bool starts_table(const sample *s, int i) {
    return !s->rows[i].values && fitting_rows(s, i) > 0 && s->rows[i + 1].values;
}

static bool same_text(kiln_cell a, kiln_cell b) {
    return a.length == b.length && memcmp(a.chars, b.chars, a.length) == 0;
}

/* Whether row i is the header, and the one taken so far is part of a title. */
static bool displaces(const sample *s, int i, int header, preamble above) {
    const row *r = &s->rows[i], *old = &s->rows[header];
    if (r->broken || fitting_rows(s, i) == 0) return false;
    if (above.table && same_text(r->first, old->first)) return false; /* a second table */
    if (r->reach > above.reach) {
        /* Below a spreadsheet's title, which fills one cell, names may be years. */
        bool years = r->reach > 2 && r->filled == r->reach && isnan(r->lead);
        return starts_table(s, i) || (above.reach == 1 && (!r->values || years));
    }
    if (above.table || !starts_table(s, i) || r->reach < s->rows[i + 1].reach) return false;
    if (r->after_blank && !s->rows[i + 1].after_blank) return true;
    /* Without a blank line between them, the two rows might be names and units. */
    bool prose = old->values || (old->spaced && !r->spaced);
    return r->cells > 1 && (fitting_rows(s, header) == 0 || (prose && i == header + 1));
}

static int find_header(const sample *s) {
    int header = 0;
    preamble above = {0};
    for (int i = 0; i < s->count; i++) {
        const row *r = &s->rows[i];
        if (i > 0 && displaces(s, i, header, above)) header = i;
        if (*r->start != '#' && r->reach > above.reach) above.reach = r->reach;
        above.table |= i == header && starts_table(s, i);
    }
    return header;
}

/* ---- The delimiter ---- */

/* Labels such as a;b below a lone name: no row has a value, and one has no delimiter. */
static bool splits_only_labels(const sample *s, int header) {
    bool unsplit = false;
    for (int i = header; i < s->count; i++) {
        if (s->rows[i].values) return false;
        unsplit |= s->rows[i].cells == 1;
    }
    return unsplit && header > 0 && s->rows[0].cells == 1 && !s->rows[header].after_blank;
}

/* 0 if the delimiter does not split the header; higher with each row that then fits. */
static int try_delimiter(const char *text, char delimiter, kiln_dialect *dialect) {
    sample s;
    take_sample(text, delimiter, &s);
    *dialect = (kiln_dialect){.delimiter = delimiter};
    if (s.count == 0) return 0;
    int header = find_header(&s);
    dialect->header = s.rows[header].start;
    dialect->width = width_below(&s, header);
    dialect->row_names = has_row_names(&s, header);
    if (dialect->width == 1 || splits_only_labels(&s, header)) return 0;
    return 2 * (1 + fitting_rows(&s, header)) - s.rows[header].broken;
}

/* As in "a,\tb". */
static bool tabs_only_pad(const char *header) {
    const char *tab = strchr(header, '\t');
    return tab && tab > header && (tab[-1] == ',' || tab[-1] == ';');
}

/* Excel's way to name the delimiter. */
static const char *past_declaration(const char *text, char *delimiter) {
    bool quoted = *text == '"';
    const char *at = text + quoted;
    if (strncmp(at, "sep=", 4) != 0 || !at[4] || !strchr(",;\t|", at[4])) return NULL;
    if ((quoted && at[5] != '"') || !strchr("\r\n", at[5 + quoted])) return NULL;
    *delimiter = at[4];
    return at + 5 + quoted;
}

kiln_status kiln_dialect_find(const char *path, const char *text, kiln_dialect *dialect) {
    char declared = 0;
    const char *rest = past_declaration(text, &declared);
    if (rest) return try_delimiter(rest, declared, dialect), KILN_OK;

    kiln_dialect comma, semicolon, tab, bar;
    int commas = try_delimiter(text, ',', &comma), tabs = try_delimiter(text, '\t', &tab);
    int semicolons = try_delimiter(text, ';', &semicolon), bars = try_delimiter(text, '|', &bar);
    int best = commas > semicolons ? commas : semicolons;
    if (bars > best && bars > tabs) {
        *dialect = bar;
    } else if (tabs && tabs >= best && !(best && tabs_only_pad(tab.header))) {
        *dialect = tab;
    } else if (best && commas == semicolons) {
        return kiln_fail("%s line %" PRId64 ": both commas and semicolons could be the delimiter; "
                         "quote the names, or start the file with the line sep=, or sep=;",
                         path, kiln_line_of(text, comma.header));
    } else if (!best) {
        try_delimiter(text, KILN_NO_DELIMITER, dialect);
    } else {
        *dialect = commas > semicolons ? comma : semicolon;
    }
    return KILN_OK;
}
