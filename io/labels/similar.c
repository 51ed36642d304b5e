/* Finding labels that a reader would take for one, though their bytes differ. */
#include "io/labels/labels.h"

#include "base/error.h"
#include "base/table.h"
#include "base/unicode.h"

#include <string.h>

enum { MOST_ACCENTED = 64 }; /* each is compared with every label */

static bool is_blank(int32_t c) {
    return c == ' ' || c == '\t' || c == 0xa0 || (c >= 0x2000 && c <= 0x200b) || c == 0x202f ||
           c == 0x3000 || c == 0xfeff;
}

/* What Unicode's composed form joins to the letter before: accents, the voicing marks of kana, and
 * the vowels and finals of Hangul. */
static bool is_combining(int32_t c) {
    return (c >= 0x300 && c <= 0x36f) || c == 0x3099 || c == 0x309a || (c >= 0x1161 && c <= 0x11c2);
}

/* Never 0. Sets *accented if the label has a combining character. */
static uint64_t folded_hash(const char *label, bool *accented) {
    const uint64_t prime = UINT64_C(0x100000001b3); /* FNV-1a */
    uint64_t hash = 1;
    for (const char *end = label + strlen(label); label < end;) {
        int32_t c = kiln_utf8_next(&label, end);
        *accented |= is_combining(c);
        if (c > 0xff00 && c < 0xff5f) c -= 0xff00 - ' '; /* the full-width forms of ASCII */
        if (c == '.' && label == end) break;
        if (!is_blank(c)) hash = (hash ^ (uint32_t)kiln_lower_case(c)) * prime;
    }
    return kiln_hash_word(hash, 0) | 1;
}

/* Steps past a letter with its combining characters, and returns it, or 0 if it has any. */
static int32_t next_letter(const char **at, const char *end) {
    int32_t letter = kiln_utf8_next(at, end);
    for (const char *next = *at; next < end && is_combining(kiln_utf8_next(&next, end)); *at = next)
        letter = 0;
    return letter;
}

/* Whether `whole` is `parted` with one character for each letter and its accents. That this is the
 * very letter would take Unicode's tables to tell, and a warning can do without. */
static bool composes(const char *parted, const char *whole) {
    const char *parted_end = parted + strlen(parted), *whole_end = whole + strlen(whole);
    while (parted < parted_end && whole < whole_end) {
        int32_t a = next_letter(&parted, parted_end), b = next_letter(&whole, whole_end);
        if (a ? a != b : b < 0xc0) return false;
    }
    return parted == parted_end && whole == whole_end;
}

static int64_t find_composed(const char *const *labels, int64_t count, const char *parted) {
    for (int64_t i = 0; i < count; i++)
        if (composes(parted, labels[i])) return i;
    return -1;
}

/* Ids are ASCII with no spaces, and use each letter in one case, so no two can be alike. */
static bool are_plain(const char *const *labels, int64_t count) {
    bool used[UINT8_MAX + 1] = {false};
    for (int64_t i = 0; i < count; i++) {
        const char *at = labels[i];
        for (; *at; at++) used[(uint8_t)*at] = true;
        if (at > labels[i] && at[-1] == '.') return false;
    }
    for (int c = 0; c <= UINT8_MAX; c++)
        if (used[c] && (c > '~' || is_blank(c) || (c >= 'A' && c <= 'Z' && used[c - 'A' + 'a'])))
            return false;
    return true;
}

kiln_status kiln_labels_find_alike(const char *const *labels, int64_t count, int64_t pair[2]) {
    pair[0] = pair[1] = -1;
    if (are_plain(labels, count)) return KILN_OK;
    size_t size = 2 * (size_t)count + 1;
    KILN_SCOPED uint64_t *hashes = kiln_calloc(size, sizeof *hashes);
    if (!hashes) return KILN_FAILED;
    for (int64_t i = 0, compared = 0; i < count && pair[0] < 0; i++) {
        bool accented = false;
        uint64_t hash = folded_hash(labels[i], &accented);
        size_t at = (size_t)((__uint128_t)hash * size >> 64);
        while (hashes[at] && hashes[at] != hash) at = (at + 1) % size;
        if (hashes[at])
            for (pair[0] = 0; folded_hash(labels[pair[0]], &accented) != hash;) pair[0]++;
        else if (accented && compared++ < MOST_ACCENTED)
            pair[0] = find_composed(labels, count, labels[i]);
        hashes[at] = hash;
        if (pair[0] >= 0) pair[1] = i;
    }
    return KILN_OK;
}
