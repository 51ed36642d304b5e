/* Plain numbers, such as -12, 0.50 and 1.5e-07: nearly all that files hold. They are read eight
 * digits at a time, and their spelling follows from their value and a note of 1 to 4 bytes. */
#ifndef KILN_IO_TEXT_FAST_NUMBER_H
#define KILN_IO_TEXT_FAST_NUMBER_H

#include "base/number.h"

#include <float.h>
#include <stdint.h>
#include <string.h>

/* A note's first byte is the number of decimals, and these flags. */
enum {
    KILN_NOTE_DECIMALS = 31, /* all set: the cell is not plain, and its text and a NUL follow */
    KILN_NOTE_LONG = 32,     /* a double cannot tell all the digits, so their low 16 bits follow */
    KILN_NOTE_EXPONENT = 64, /* it follows, as one signed byte */
    KILN_NOTE_COMMA = 128
};
enum { KILN_NOTE_BYTES = 4, KILN_PLAIN_BYTES = 48 };
/* As a mark, it admits whole numbers only, since no digit follows a run of digits. */
enum { KILN_NO_MARK = '0' };

typedef struct kiln_plain {
    double value;
    uint64_t digits;
    int form, exponent; /* the first byte of its note, and the last */
} kiln_plain;

static inline void kiln_plain_start(kiln_plain *plain, uint64_t digits, int64_t count,
                                    int64_t decimals, char mark) {
    *plain = (kiln_plain){.digits = digits, .form = (int)decimals};
    plain->form |= (count > DBL_DIG) * KILN_NOTE_LONG | (mark == ',') * KILN_NOTE_COMMA;
}

/* Divides by one product, after Eisel and Lemire. The true quotient lies less than 2 above the
 * truncated one, so where both ends round alike, as 99% do, that is the answer. */
static inline double kiln_plain_scale(uint64_t digits, int decimals) {
    if (decimals < 1 || decimals > KILN_RECIPROCALS) return kiln_number_scale(digits, -decimals);
    kiln_reciprocal reciprocal = kiln_reciprocals[decimals - 1];
    int shift = __builtin_clzll(digits | 1);
    int64_t quotient = (int64_t)((__uint128_t)(digits << shift) * reciprocal.factor >> 65);
    if (quotient >= INT64_MAX - 2 || (double)quotient != (double)(quotient + 2))
        return kiln_number_scale(digits, -decimals);
    uint64_t bits = (uint64_t)(DBL_MAX_EXP - 1 + 65 - 127 + reciprocal.exponent - shift) << 52;
    double power_of_two = 0;
    memcpy(&power_of_two, &bits, sizeof bits);
    return (double)quotient * power_of_two;
}

static inline __attribute__((always_inline)) void kiln_plain_finish(kiln_plain *plain,
                                                                    bool negative) {
    static const double signs[] = {1, -1}; /* as good as random, so it must not be a branch */
    int decimals = plain->form & KILN_NOTE_DECIMALS;
    double size = 0;
    if (plain->form & (KILN_NOTE_LONG | KILN_NOTE_EXPONENT)) {
        size = kiln_plain_scale(plain->digits, decimals - plain->exponent);
    } else {
        size = (double)(int64_t)plain->digits;
        if (decimals) size /= kiln_powers_of_ten[decimals];
    }
    plain->value = size * signs[negative];
}

/* Appends a run of digits to *digits, which wraps if they are too many. Returns their end. */
static inline const char *kiln_plain_digits(const char *at, uint64_t *digits) {
    static const uint32_t tens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    const uint64_t ones = UINT64_C(0x0101010101010101);
    for (;;) {
        uint64_t word = 0;
        memcpy(&word, at, sizeof word);
        word ^= '0' * ones;
        uint64_t others = (word | (word + (0x80 - 10) * ones)) & 0x80 * ones;
        int count = others ? __builtin_ctzll(others) / 8 : 8;
        /* Zeros come in before the digits, and then neighbours join: in twos, fours and eights. */
        word = word << (32 - 4 * count) << (32 - 4 * count);
        word = (word * (10 << 8 | 1)) >> 8 & UINT64_C(0x00ff00ff00ff00ff);
        word = (word * (100 << 16 | 1)) >> 16 & UINT64_C(0x0000ffff0000ffff);
        word = (word * (UINT64_C(10000) << 32 | 1)) >> 32;
        *digits = *digits * tens[count] + word;
        if (others) return at + count;
        at += 8;
    }
}

/* Reads e+DD or e-DD, as printf writes them, if it is there. */
static inline const char *kiln_plain_exponent(const char *at, kiln_plain *plain) {
    if (at[0] != 'e' || (at[1] != '+' && at[1] != '-')) return at;
    uint64_t size = 0;
    if (kiln_plain_digits(at + 2, &size) != at + 4 || (size == 0 && at[1] == '-')) return at;
    plain->exponent = at[1] == '-' ? -(int)size : (int)size;
    plain->form |= KILN_NOTE_EXPONENT;
    return at + 4;
}

/* Returns the end of the plain number at `start`, or NULL if there is none. It looks at up to 8
 * bytes from where that number ends. */
static inline __attribute__((always_inline)) const char *
kiln_plain_scan(const char *start, char mark, kiln_plain *plain) {
    enum { WORD_DIGITS = 19 };
    bool negative = *start == '-';
    const char *first = start + negative;
    uint64_t digits = 0;
    const char *at = kiln_plain_digits(first, &digits);
    int64_t count = at - first, decimals = 0;
    if ((count == 0) | ((count > 1) & (*first == '0'))) return NULL;
    if (*at == mark) {
        const char *fraction = at + 1;
        at = kiln_plain_digits(fraction, &digits);
        decimals = at - fraction;
        count += decimals;
        if (decimals == 0 || decimals >= KILN_NOTE_DECIMALS) return NULL;
    }
    for (; count > WORD_DIGITS; count -= *first++ == '0')
        if (*first != '0' && *first != mark) return NULL;

    kiln_plain_start(plain, digits, count, decimals, mark);
    at = kiln_plain_exponent(at, plain);
    kiln_plain_finish(plain, negative);
    return at;
}

/* Whether it has a mark that cannot be separating thousands, as that of 1.234 could. */
static inline bool kiln_plain_clears_mark(const kiln_plain *plain) {
    bool might_group =
        (plain->form & ~KILN_NOTE_COMMA) == 3 && plain->digits >= 1000 && plain->digits < 1000000;
    return plain->form & KILN_NOTE_DECIMALS && !might_group;
}

/* Needs room for KILN_NOTE_BYTES, and returns the note's end. */
static inline uint8_t *kiln_plain_note(const kiln_plain *plain, uint8_t *note) {
    uint16_t low = (uint16_t)plain->digits;
    *note++ = (uint8_t)plain->form;
    memcpy(note, &low, sizeof low);
    note += plain->form & KILN_NOTE_LONG ? sizeof low : 0;
    if (plain->form & KILN_NOTE_EXPONENT) *note++ = (uint8_t)plain->exponent;
    return note;
}

#endif
