/* A formula's text as a tree. All of it lives in the current graph's memory. */
#ifndef KILN_PPL_FORMULAS_SYNTAX_H
#define KILN_PPL_FORMULAS_SYNTAX_H

#include "tensor/graph.h"

enum { KILN_FORMULA_BYTES = 4096, KILN_FORMULA_DEPTH = 32 };

typedef enum kiln_syntax_kind {
    KILN_SYNTAX_NUMBER,
    KILN_SYNTAX_STRING,
    KILN_SYNTAX_NAME,
    KILN_SYNTAX_CALL,    /* its arguments begin at `left` */
    KILN_SYNTAX_OPERATOR /* a sign has no `left`; nor do parentheses, whose word is "(" */
} kiln_syntax_kind;

typedef struct kiln_syntax {
    kiln_syntax_kind kind;
    const char *word; /* the number, name or operator, or the string's text */
    double number;
    struct kiln_syntax *left, *right;
    const char *keyword;      /* of an argument, or NULL */
    struct kiln_syntax *next; /* argument */
    const char *formula, *at; /* the whole text, and its place there */
} kiln_syntax;

/* NULL on failure. */
const kiln_syntax *kiln_syntax_parse(const char *formula);
/* These two accept NULL. */
bool kiln_syntax_is(const kiln_syntax *node, const char *operator_word);
bool kiln_syntax_calls(const kiln_syntax *node, const char *function);
/* The text that R prints for it, whatever its spacing was; "" on failure. */
const char *kiln_syntax_text(const kiln_syntax *node);

/* Puts a call's arguments, by keyword or else by position, in the order of `names`, which ends with
 * NULL. The first `required` must be there, and the others may stay NULL. */
bool kiln_syntax_arguments(const kiln_syntax *call, const char *const *names, int required,
                           const kiln_syntax **found);

/* Records an error, and shows the node's place under it. Returns false. */
bool kiln_syntax_fail(const kiln_syntax *node, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Shows the place under an error that is held, unless that has one. Returns whether none is. */
bool kiln_syntax_blame(const kiln_syntax *node);

#endif
