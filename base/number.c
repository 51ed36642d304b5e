/* Decimal numbers, read and written alike in every locale. The C library only ever sees them as
 * digits and an exponent, with no decimal mark for a locale to change. Its strtod_l is
 * kept for rare spellings, since it takes three to five times as long on the usual ones. */
#include "base/number.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WORD_DIGITS = 19, /* always fit in 64 bits */
    DOUBLE_POWERS = KILN_POWERS_OF_TEN - 1,
    EXTENDED_POWERS = 27,
    DECIDING_DIGITS = 800, /* no boundary between doubles has more than 768 significant digits */
    EXPONENT_LIMIT = 100000000
};

const double kiln_powers_of_ten[KILN_POWERS_OF_TEN] = {
    1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static long double extended_power(int64_t n) {
    const double *powers = kiln_powers_of_ten;
    if (n <= DOUBLE_POWERS) return powers[n];
    return (long double)powers[DOUBLE_POWERS] * powers[n - DOUBLE_POWERS];
}

/* These give digits * 10^exponent, where one operation on exact operands rounds it correctly. */
static bool scale_extended(uint64_t digits, int64_t exponent, double *value) {
#if LDBL_MANT_DIG == 64 && defined(__x86_64__)
    if (llabs(exponent) > EXTENDED_POWERS) return false;
    long double power = extended_power(llabs(exponent));
    long double wide = exponent < 0 ? (long double)digits / power : (long double)digits * power;
    uint64_t significand;
    memcpy(&significand, &wide, sizeof significand);
    *value = (double)wide;
    return (significand & 0x7ff) != 0x400; /* only a tie can suffer from rounding twice */
#else
    (void)digits, (void)exponent, (void)value;
    return false;
#endif
}

static bool scale_exactly(uint64_t digits, int64_t exponent, double *value) {
    if (digits > UINT64_C(1) << DBL_MANT_DIG || llabs(exponent) > DOUBLE_POWERS)
        return scale_extended(digits, exponent, value);
    double power = kiln_powers_of_ten[llabs(exponent)];
    *value = exponent < 0 ? (double)digits / power : (double)digits * power;
    return true;
}

/* 5^n, shifted up to fill 64 bits, has 2^127 divided by it as its reciprocal. */
#define FIVE_TO(n)                                                                                 \
    (((n)&1 ? UINT64_C(5) : 1) * ((n)&2 ? 25 : 1) * ((n)&4 ? 625 : 1) * ((n)&8 ? 390625 : 1) *     \
     ((n)&16 ? UINT64_C(152587890625) : 1))
#define SHIFT(n) __builtin_clzll(FIVE_TO(n))
#define RECIPROCAL(n)                                                                              \
    { (uint64_t)(((__uint128_t)1 << 127) / (FIVE_TO(n) << SHIFT(n))), SHIFT(n) - (n) }
#define THREE(n) RECIPROCAL(n), RECIPROCAL((n) + 1), RECIPROCAL((n) + 2)

const kiln_reciprocal kiln_reciprocals[KILN_RECIPROCALS] = {
    THREE(1), THREE(4), THREE(7), THREE(10), THREE(13), THREE(16), THREE(19), THREE(22), THREE(25)};

double kiln_number_scale(uint64_t digits, int exponent) {
    double value = 0;
    if (scale_exactly(digits, exponent, &value)) return value;
    char text[40];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", digits, exponent);
    return strtod(text, NULL);
}

static double scale_slowly(const char *at, const char *end, int64_t exponent) {
    char plain[DECIDING_DIGITS + 32] = "0";
    size_t count = 1;
    bool more = false;
    for (; at < end; at++) {
        if (!is_digit(*at) || (count == 1 && *at == '0')) continue;
        if (count < DECIDING_DIGITS) {
            plain[count++] = *at;
        } else {
            more |= *at != '0';
            exponent++;
        }
    }
    snprintf(plain + count, sizeof plain - count, "%de%" PRId64, more, exponent - 1);
    return strtod(plain, NULL);
}

static bool is_infinity(const char *at, const char *end) {
    size_t length = (size_t)(end - at);
    if (length != 3 && length != 8) return false;
    for (size_t i = 0; i < length; i++) {
        if ((at[i] | 0x20) != "infinity"[i]) return false;
    }
    return true;
}

static bool read_exponent(const char *at, const char *end, int64_t *exponent) {
    *exponent = 0;
    if (at == end) return true;
    if ((*at++ | 0x20) != 'e') return false;
    bool negative = at < end && *at == '-';
    if (at < end && (*at == '-' || *at == '+')) at++;
    if (at == end) return false;
    for (; at < end; at++) {
        if (!is_digit(*at)) return false;
        if (*exponent < EXPONENT_LIMIT) *exponent = *exponent * 10 + (*at - '0');
    }
    if (negative) *exponent = -*exponent;
    return true;
}

bool kiln_number_read(const char *chars, size_t length, char mark, double *value) {
    const char *at = chars, *end = chars + length;
    bool negative = at < end && *at == '-';
    if (at < end && (*at == '-' || *at == '+')) at++;
    const char *first = at;
    uint64_t digits = 0; /* wraps when there are too many, and is then not used */
    int64_t count = 0, decimals = 0, exponent = 0;
    for (; at < end && is_digit(*at); at++, count++) digits = digits * 10 + (uint64_t)(*at - '0');
    if (at < end && *at == mark) {
        for (at++; at < end && is_digit(*at); at++, decimals++) {
            digits = digits * 10 + (uint64_t)(*at - '0');
        }
    }
    count += decimals;
    if (count == 0) {
        *value = negative ? -INFINITY : INFINITY;
        return is_infinity(first, end);
    }
    if (!read_exponent(at, end, &exponent)) return false;
    for (; count > WORD_DIGITS && (*first == '0' || *first == mark); first++) {
        count -= *first == '0';
    }
    double size = 0;
    if (count > WORD_DIGITS || !scale_exactly(digits, exponent - decimals, &size)) {
        size = scale_slowly(first, at, exponent - decimals);
    }
    *value = negative ? -size : size;
    return !isinf(size);
}

/* A spelling as sign * 0.digits * 10^exponent, the first digit not being 0. */
typedef struct decimal {
    int sign;
    int64_t exponent;
    const char *at, *end;
} decimal;

static decimal take_apart(const char *chars) {
    decimal d = {.sign = *chars == '-' ? -1 : 1};
    d.at = chars + (*chars == '-' || *chars == '+');
    d.end = d.at + strspn(d.at, "0123456789.,");
    if (d.at == d.end) {
        d.exponent = INT64_MAX; /* an infinity */
        return d;
    }
    read_exponent(d.end, d.end + strlen(d.end), &d.exponent);
    d.exponent += (int64_t)strspn(d.at, "0123456789");
    for (; d.at < d.end && (*d.at == '0' || !is_digit(*d.at)); d.at++) d.exponent -= *d.at == '0';
    return d.at == d.end ? (decimal){.at = d.end, .end = d.end} : d;
}

static int next_digit(decimal *d) {
    if (d->at < d->end && !is_digit(*d->at)) d->at++;
    return d->at < d->end ? *d->at++ : '0';
}

int kiln_number_compare(const char *a, const char *b) {
    decimal x = take_apart(a), y = take_apart(b);
    if (x.sign != y.sign) return x.sign < y.sign ? -1 : 1;
    if (x.exponent != y.exponent) return x.exponent < y.exponent ? -x.sign : x.sign;
    while (x.at < x.end || y.at < y.end) {
        int difference = next_digit(&x) - next_digit(&y);
        if (difference) return difference < 0 ? -x.sign : x.sign;
    }
    return 0;
}

/* Lays out digits * 10^exponent as %g does at that precision. */
static kiln_number_text spell(bool negative, uint64_t digits, int exponent, int precision) {
    char reversed[WORD_DIGITS + 1];
    int count = 0;
    for (; digits && digits % 10 == 0; digits /= 10) exponent++;
    do {
        reversed[count++] = (char)('0' + digits % 10);
    } while (digits /= 10);
    int leading = exponent + count - 1;
    bool scientific = leading < -4 || leading >= precision;
    int high = scientific ? 0 : leading, low = high - count + 1;

    kiln_number_text text = {{0}};
    char *out = text.chars;
    if (negative) *out++ = '-';
    for (int place = high > 0 ? high : 0; place >= low || place >= 0; place--) {
        if (place == -1) *out++ = '.';
        *out++ = (char)(place > high || place < low ? '0' : reversed[place - low]);
    }
    if (scientific) snprintf(out, sizeof "e-324", "e%+03d", leading % 1000);
    return text;
}

kiln_number_text kiln_number_rounded(double value, int digits) {
    if (isnan(value)) return (kiln_number_text){"nan"};
    if (isinf(value)) return value < 0 ? (kiln_number_text){"-inf"} : (kiln_number_text){"inf"};
    if (value == 0) return spell(signbit(value), 0, 0, digits);
    char printed[64];
    snprintf(printed, sizeof printed, "%.*e", digits - 1, value);
    const char *exponent = strrchr(printed, 'e');
    uint64_t whole = 0;
    for (const char *at = printed; at < exponent; at++) {
        if (is_digit(*at)) whole = whole * 10 + (uint64_t)(*at - '0');
    }
    return spell(value < 0, whole, (int)strtol(exponent + 1, NULL, 10) - digits + 1, digits);
}

/* Each guess at the digits is checked by scaling it back, so only speed rests on the guess. */
kiln_number_text kiln_number_exact(double value) {
    if (!isfinite(value) || value == 0) return kiln_number_rounded(value, DBL_DECIMAL_DIG);
    double size = fabs(value);
    if (size < 1e15 && size == floor(size))
        return spell(value < 0, (uint64_t)size, 0, DBL_DECIMAL_DIG);
    int leading = (int)floor(log10(size));
    for (int count = DBL_DIG; count <= DBL_DECIMAL_DIG; count++) {
        int exponent = leading - count + 1;
        double back = 0;
        if (abs(exponent) > EXTENDED_POWERS) {
            kiln_number_text text = kiln_number_rounded(value, count);
            kiln_number_read(text.chars, strlen(text.chars), '.', &back);
            if (back == value) return text;
            continue;
        }
        long double power = extended_power(abs(exponent));
        uint64_t digits = (uint64_t)llrintl(exponent < 0 ? size * power : size / power);
        if (scale_exactly(digits, exponent, &back) && back == size) {
            return spell(value < 0, digits, exponent, DBL_DECIMAL_DIG);
        }
    }
    return kiln_number_rounded(value, DBL_DECIMAL_DIG);
}
