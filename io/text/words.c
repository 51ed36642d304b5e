/* The words that stand for missing, true and false, and why other text is not a number. */
#include "io/text/cells.h"

#include "base/number.h"

#include <math.h>
#include <string.h>

typedef struct word {
    const char *chars;
    size_t length;
    kiln_word kind;
    double value;
} word;

#define WORD(text, kind, value)                                                                    \
    { text, sizeof(text) - 1, KILN_WORD_##kind, value }
#define MISSING(text) WORD(text, MISSING, NAN)
#define NO_NUMBER(text) WORD(text, MISSING_NUMBER, NAN)
#define PAIR(yes, no, kind) WORD(yes, kind, 1), WORD(no, kind, 0)

/* These match only as they are spelled, since Na is an element and Nan a province. */
static const word exact_words[] = {MISSING(""),     MISSING("NA"),  MISSING("NaN"),  MISSING("nan"),
                                   MISSING("NULL"), MISSING("\\N"), NO_NUMBER("NaT")};

/* With the words that spreadsheets write in German, French, Spanish, Italian and Dutch. */
static const word words_in_any_case[] = {PAIR("true", "false", TRUTH),
                                         PAIR("t", "f", ANSWER),
                                         PAIR("yes", "no", ANSWER),
                                         PAIR("y", "n", ANSWER),
                                         PAIR("wahr", "falsch", TRUTH),
                                         PAIR("vrai", "faux", TRUTH),
                                         PAIR("verdadero", "falso", TRUTH),
                                         WORD("vero", TRUTH, 1),
                                         PAIR("waar", "onwaar", TRUTH),
                                         MISSING("n/a"),
                                         MISSING("#n/a"),
                                         MISSING("<na>"),
                                         MISSING("#na"),
                                         MISSING("#nv"),
                                         NO_NUMBER("na"),
                                         NO_NUMBER("nan"),
                                         NO_NUMBER("-nan"),
                                         NO_NUMBER("n.a."),
                                         NO_NUMBER("null"),
                                         NO_NUMBER("none"),
                                         NO_NUMBER("missing"),
                                         NO_NUMBER("."),
                                         NO_NUMBER("?"),
                                         NO_NUMBER("-")};

#define COUNT(list) (sizeof(list) / sizeof *(list))

static const word *find(const word *words, size_t count, const char *chars, size_t length) {
    for (const word *w = words; w < words + count; w++)
        if (w->length == length && memcmp(w->chars, chars, length) == 0) return w;
    return NULL;
}

kiln_word kiln_cell_word(kiln_cell cell, double *value) {
    char lower[sizeof "verdadero"];
    if (cell.length >= sizeof lower) return KILN_WORD_OTHER;
    const word *found = find(exact_words, COUNT(exact_words), cell.chars, cell.length);
    if (!found) {
        for (size_t i = 0; i < cell.length; i++) {
            char c = cell.chars[i];
            lower[i] = (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
        }
        found = find(words_in_any_case, COUNT(words_in_any_case), lower, cell.length);
    }
    if (!found) return KILN_WORD_OTHER;
    *value = found->value;
    return found->kind;
}

kiln_cell kiln_cell_with_hyphen(kiln_cell cell, char room[KILN_SIGNED_BYTES]) {
    enum { DASH_BYTES = sizeof "−" - 1 };
    if (cell.length < 3 || cell.length >= KILN_SIGNED_BYTES) return cell;
    bool bracketed = cell.chars[0] == '(' && cell.chars[cell.length - 1] == ')';
    if (!bracketed && memcmp(cell.chars, "−", DASH_BYTES) != 0 &&
        memcmp(cell.chars, "–", DASH_BYTES) != 0)
        return cell;
    size_t length = cell.length - (bracketed ? 2 : DASH_BYTES);
    room[0] = '-';
    memcpy(room + 1, cell.chars + (bracketed ? 1 : DASH_BYTES), length);
    return (kiln_cell){.chars = room, .length = length + 1};
}

#define DIGITS "0123456789"

static bool made_of(const char *text, const char *alphabet) {
    return strpbrk(text, DIGITS) && !text[strspn(text, alphabet)];
}

const char *kiln_why_no_number(const char *text) {
    double value = 0;
    if (text[0] == '#')
        return "is not a number, but a spreadsheet's error; mend the formula, or empty the cell";
    if (made_of(text, DIGITS "+-.,% \xc2\xa0") && strchr(text, '%'))
        return "is not a number; save the column without its percent signs";
    if (strpbrk(text, DIGITS) && (strchr(text, '$') || strstr(text, "€") || strstr(text, "£")))
        return "is not a number; save the column without its currency signs";
    if (made_of(text, DIGITS "-/:T ") && strpbrk(text + 1, "-/:"))
        return "is not a number, nor a date in a column of dates; write those as 2024-01-31 or "
               "2024-01-31 09:30, or read labels with kiln_codes";
    if (made_of(text, DIGITS "+-.,'_ \xc2\xa0\xe2\x80\xaf"))
        return "is not a number; write one decimal point at most, and no thousands separator";
    const char *exponent = strpbrk(text, "eE");
    if (exponent && made_of(exponent + 1, DIGITS "+") &&
        kiln_number_read(text, (size_t)(exponent - text), '.', &value))
        return "is not a number that a float64 can hold; rescale the column, or write inf";
    return "is not a number; write numbers as 1234.5 and a missing one as NA, or read labels with "
           "kiln_codes";
}
