/* Decimal numbers, read and written alike in every locale. */
#ifndef KILN_BASE_NUMBER_H
#define KILN_BASE_NUMBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { KILN_POWERS_OF_TEN = 23 }; /* 10^22 is the last that a double holds exactly */
extern const double kiln_powers_of_ten[KILN_POWERS_OF_TEN];

/* Of 10^1, 10^2 and so on: factor * 2^(exponent - 127), rounded down. */
enum { KILN_RECIPROCALS = 27 };
typedef struct kiln_reciprocal {
    uint64_t factor;
    int exponent;
} kiln_reciprocal;
extern const kiln_reciprocal kiln_reciprocals[KILN_RECIPROCALS];

/* digits * 10^exponent, correctly rounded. */
double kiln_number_scale(uint64_t digits, int exponent);

/* Reads all of the `length` bytes as a decimal number with `mark` as its decimal mark, or as inf
 * or infinity in any case. Rounds correctly. False for anything else, and for overflow. */
bool kiln_number_read(const char *chars, size_t length, char mark, double *value);

/* Orders two spellings that kiln_number_read accepts by their exact values, at any length. */
int kiln_number_compare(const char *a, const char *b);

typedef struct kiln_number_text {
    char chars[32];
} kiln_number_text;

/* Both spell the values that are not finite inf, -inf and nan. */
kiln_number_text kiln_number_exact(double value); /* short, and reads back to the same bits */
kiln_number_text kiln_number_rounded(double value, int digits); /* as %g; at most 17 digits */

#endif
