/* Parsing a formula by R's precedence, printing its parts as R does, and pointing at them. */
#include "ppl/formulas/syntax.h"

#include "base/number.h"
#include "base/unicode.h"

#include <string.h>

/* ---- Errors ---- */

static const char margin[] = "\n    ";

static bool continues_character(char c) { return ((unsigned char)c & 0xc0) == 0x80; }

bool kiln_syntax_blame(const kiln_syntax *node) {
    enum { SHOWN = 60 }; /* bytes on either side */
    if (!kiln_failed()) return true;
    if (strstr(kiln_error(), margin)) return false;
    const char *from = node->at - node->formula > SHOWN ? node->at - SHOWN : node->formula;
    const char *to = node->at + strnlen(node->at, SHOWN);
    while (continues_character(*from)) from++;
    while (continues_character(*to)) to--;
    char line[2 * SHOWN + 1] = "";
    int indent = 0;
    for (const char *c = from; c < to; c++) {
        line[c - from] = (unsigned char)*c < ' ' || *c == 127 ? ' ' : *c;
        indent += c < node->at && !continues_character(*c);
    }
    kiln_error_append("%s%s%s%*s^", margin, line, margin, indent, "");
    return false;
}

bool kiln_syntax_fail(const kiln_syntax *node, const char *format, ...) {
    if (kiln_failed()) return false;
    KILN_SCOPED_TEXT text = {0};
    KILN_PASS_FORMAT(kiln_text_vadd, &text);
    kiln_fail("in the formula, %.1000s", kiln_text_string(&text));
    kiln_syntax_blame(node);
    return false;
}

/* ---- Parsing ---- */

enum { SIGN_PRECEDENCE = 8 };

/* A longer spelling comes before its beginning. */
static const struct operator_row {
    const char *word;
    int precedence;
    bool spaced; /* when R prints it */
} operators[] = {{"~", 1, true},  {"||", 2, true}, {"|", 2, true},    {"<=", 3, true},
                 {">=", 3, true}, {"==", 3, true}, {"!=", 3, true},   {"<", 3, true},
                 {">", 3, true},  {"+", 4, true},  {"-", 4, true},    {"*", 5, true},
                 {"/", 5, false}, {":", 7, false}, {"%in%", 6, true}, {"^", 9, false}};

static const struct operator_row *operator_at(const char *text) {
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++)
        if (strncmp(text, operators[i].word, strlen(operators[i].word)) == 0) return &operators[i];
    return NULL;
}

typedef struct parser {
    const char *formula, *at;
    int depth;
} parser;

static char peek(parser *p) {
    p->at += strspn(p->at, " \t\r\n");
    return *p->at;
}

static kiln_syntax *refuse(const parser *p, const char *why) {
    kiln_syntax_fail(&(kiln_syntax){.formula = p->formula, .at = p->at}, "%s", why);
    return NULL;
}

static kiln_syntax *node_here(const parser *p, kiln_syntax_kind kind, const char *word) {
    kiln_syntax *node = kiln_graph_alloc(sizeof *node);
    if (node) *node = (kiln_syntax){kind, word, .formula = p->formula, .at = p->at};
    return node;
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static size_t name_length(const char *text) {
    size_t length = 0;
    for (unsigned char c; (c = (unsigned char)text[length]); length++)
        if (c < 128 && ((c | 32) < 'a' || (c | 32) > 'z') && c != '.' && c != '_' &&
            !(length && is_digit((char)c)))
            break;
    return length;
}

/* `quotes` is 1 if the word stands between two. */
static kiln_syntax *parse_word(parser *p, kiln_syntax_kind kind, size_t length, size_t quotes) {
    char *word = kiln_graph_alloc(length + 1);
    kiln_syntax *node = word ? node_here(p, kind, memcpy(word, p->at + quotes, length)) : NULL;
    p->at += length + 2 * quotes;
    return node;
}

static kiln_syntax *parse_number(parser *p) {
    const char *const digits = "0123456789", *end = p->at + strspn(p->at, digits);
    if (*end == '.') end += 1 + strspn(end + 1, digits);
    if (*end == 'e' || *end == 'E') {
        const char *power = end + 1 + (end[1] == '+' || end[1] == '-');
        if (is_digit(*power)) end = power + strspn(power, digits);
    }
    if (name_length(end)) return refuse(p, "a name that begins with a digit needs `backticks`");
    kiln_syntax *node = parse_word(p, KILN_SYNTAX_NUMBER, (size_t)(end - p->at), 0);
    if (!node) return NULL;
    if (!kiln_number_read(node->word, strlen(node->word), '.', &node->number))
        kiln_syntax_fail(node, "this number is too large");
    return kiln_failed() ? NULL : node;
}

static kiln_syntax *parse_above(parser *p, int precedence);

static kiln_syntax *parse_closing(parser *p, kiln_syntax *node) {
    if (!peek(p)) return kiln_syntax_fail(node, "the '(' here is never closed"), NULL;
    if (*p->at != ')') return refuse(p, "expected an operator or ')' here");
    p->at++;
    return node;
}

static kiln_syntax *parse_call(parser *p, kiln_syntax *call) {
    call->kind = KILN_SYNTAX_CALL;
    kiln_syntax **end = &call->left;
    do {
        p->at++;
        kiln_syntax *argument = parse_above(p, 0);
        if (argument && argument->kind == KILN_SYNTAX_NAME && peek(p) == '=') {
            const char *keyword = argument->word;
            p->at++;
            if ((argument = parse_above(p, 0))) argument->keyword = keyword;
        }
        if (!argument) return NULL;
        *end = argument;
        end = &argument->next;
    } while (peek(p) == ',');
    return parse_closing(p, call);
}

static kiln_syntax *parse_operand(parser *p) {
    char c = peek(p);
    if (is_digit(c) || (c == '.' && is_digit(p->at[1]))) return parse_number(p);
    if (c == '"' || c == '\'' || c == '`') {
        const char *end = strchr(p->at + 1, c);
        if (!end) return refuse(p, "this quote is never closed");
        if (end == p->at + 1) return refuse(p, "these quotes are empty");
        return parse_word(p, c == '`' ? KILN_SYNTAX_NAME : KILN_SYNTAX_STRING,
                          (size_t)(end - p->at - 1), 1);
    }
    if (c && strchr("(+-", c)) {
        kiln_syntax *node = parse_word(p, KILN_SYNTAX_OPERATOR, 1, 0);
        if (!node || !(node->right = parse_above(p, c == '(' ? 0 : SIGN_PRECEDENCE))) return NULL;
        return c == '(' ? parse_closing(p, node) : node;
    }
    if (!name_length(p->at)) return refuse(p, "expected a column, a number or '(' here");
    kiln_syntax *name = parse_word(p, KILN_SYNTAX_NAME, name_length(p->at), 0);
    return name && peek(p) == '(' ? parse_call(p, name) : name;
}

static kiln_syntax *parse_above(parser *p, int precedence) {
    if (p->depth++ > KILN_FORMULA_DEPTH) return refuse(p, "this is nested over 32 deep");
    kiln_syntax *left = parse_operand(p);
    for (const struct operator_row *row;
         left && peek(p) && (row = operator_at(p->at)) && row->precedence > precedence;) {
        kiln_syntax *node = parse_word(p, KILN_SYNTAX_OPERATOR, strlen(row->word), 0);
        if (!node) return NULL;
        node->left = left;
        node->right = parse_above(p, row->precedence - (*row->word == '^')); /* from the right */
        left = node->right ? node : NULL;
    }
    p->depth--;
    return left;
}

const kiln_syntax *kiln_syntax_parse(const char *formula) {
    size_t length = formula ? strnlen(formula, KILN_FORMULA_BYTES + 1) : 0;
    if (!formula || length > KILN_FORMULA_BYTES || !kiln_utf8_is_valid(formula, length))
        return kiln_fail("a formula must be UTF-8 text of at most %d bytes", KILN_FORMULA_BYTES),
               NULL;
    formula = kiln_graph_string(formula);
    if (kiln_failed()) return NULL;
    parser p = {formula, formula, 0};
    if (peek(&p) == '~') p.at++;
    const kiln_syntax *tree = parse_above(&p, 0);
    if (!tree || !peek(&p)) return tree;
    return refuse(&p, *p.at == ')' ? "this ')' closes nothing"
                                   : "expected an operator here; a name with spaces or signs in it "
                                     "needs `backticks`");
}

/* ---- Reading the tree ---- */

bool kiln_syntax_is(const kiln_syntax *node, const char *operator_word) {
    return node && node->kind == KILN_SYNTAX_OPERATOR && strcmp(node->word, operator_word) == 0;
}

bool kiln_syntax_calls(const kiln_syntax *node, const char *function) {
    return node && node->kind == KILN_SYNTAX_CALL && strcmp(node->word, function) == 0;
}

bool kiln_syntax_arguments(const kiln_syntax *call, const char *const *names, int required,
                           const kiln_syntax **found) {
    for (int i = 0; names[i]; i++) found[i] = NULL;
    for (int named = 1; named >= 0; named--)
        for (const kiln_syntax *each = call->left; each; each = each->next) {
            if ((each->keyword != NULL) != named) continue;
            int i = 0;
            while (names[i] && (found[i] || (named && strcmp(names[i], each->keyword) != 0))) i++;
            if (!names[i] && named)
                return kiln_syntax_fail(each, "%s() has no further argument '%s'", call->word,
                                        each->keyword);
            if (!names[i]) return kiln_syntax_fail(each, "%s() has too many arguments", call->word);
            found[i] = each;
        }
    for (int i = 0; i < required; i++)
        if (!found[i])
            return kiln_syntax_fail(call, "%s() needs its argument '%s'", call->word, names[i]);
    return true;
}

/* ---- Printing ---- */

/* R takes the shorter of 1e+05 and 100000. */
static void print_number(kiln_text *text, double number) {
    kiln_number_text plain = kiln_number_rounded(number, 15),
                     brief = kiln_number_rounded(number, 1);
    double read = 0;
    bool round = kiln_number_read(brief.chars, strlen(brief.chars), '.', &read) && read == number;
    kiln_text_add(text, "%s",
                  round && strlen(brief.chars) < strlen(plain.chars) ? brief.chars : plain.chars);
}

static void print(kiln_text *text, const kiln_syntax *node) {
    const char *word = node->word;
    switch (node->kind) {
    case KILN_SYNTAX_NUMBER: return print_number(text, node->number);
    case KILN_SYNTAX_STRING: return kiln_text_add(text, "\"%s\"", word);
    case KILN_SYNTAX_NAME:
        return kiln_text_add(text, word[name_length(word)] ? "`%s`" : "%s", word);
    case KILN_SYNTAX_CALL:
        kiln_text_add(text, "%s(", word);
        for (const kiln_syntax *each = node->left; each; each = each->next) {
            if (each->keyword) kiln_text_add(text, "%s = ", each->keyword);
            print(text, each);
            kiln_text_add(text, each->next ? ", " : ")");
        }
        return;
    case KILN_SYNTAX_OPERATOR:
        if (node->left) print(text, node->left);
        kiln_text_add(text, node->left && operator_at(word)->spaced ? " %s " : "%s", word);
        print(text, node->right);
        if (*word == '(') kiln_text_add(text, ")");
    }
}

const char *kiln_syntax_text(const kiln_syntax *node) {
    KILN_SCOPED_TEXT text = {0};
    print(&text, node);
    return kiln_graph_format("%s", kiln_text_string(&text));
}
