/* The safetensors format: 8 bytes that give the length of a JSON header, the header, the arrays. */
#ifndef KILN_IO_BINARY_SAFETENSORS_H
#define KILN_IO_BINARY_SAFETENSORS_H

#include "io/binary/mapping.h"

#include <json.h>
#include <stdio.h>

/* Starts as {0}. */
typedef struct kiln_safetensors {
    json_object *header;
    json_object *metadata; /* an object of strings within the header, or NULL */
    kiln_stored *arrays;   /* in the order of their bytes */
    int count;
} kiln_safetensors;

/* The arrays point into the mapping. Free the result even on failure. */
kiln_status kiln_safetensors_parse(const char *path, kiln_mapping mapping, kiln_safetensors *file);
void kiln_safetensors_free(kiln_safetensors *file);

/* Both give NULL, and no error, if there is none. */
const kiln_stored *kiln_safetensors_find(const kiln_safetensors *file, const char *name);
const char *kiln_metadata_get(const json_object *metadata, const char *key);
/* Copies both. NULL metadata is taken for a lack of memory. */
kiln_status kiln_metadata_put(json_object *metadata, const char *key, const char *text);

/* `metadata` may be NULL. A sealed file ends with the array "crc32": four bytes that hold the
 * CRC-32 of all before them. An error of the stream is left for the caller to find there. */
kiln_status kiln_safetensors_put(FILE *stream, json_object *metadata, const kiln_stored *arrays,
                                 int count, bool sealed);
/* Whether the file ends with the checksum of the rest, which is then in *checksum. */
bool kiln_safetensors_is_intact(kiln_mapping mapping, uint32_t *checksum);

#endif
