/* The members of a zip archive, through libzip, which is loaded when it is first needed. */
#ifndef KILN_IO_SPARSE_ZIP_H
#define KILN_IO_SPARSE_ZIP_H

#include "io/binary/mapping.h"

typedef struct kiln_zip {
    const char *path; /* borrowed, for messages */
    struct zip *archive;
    size_t size;   /* in bytes */
    int64_t count; /* of members */
} kiln_zip;

/* The bytes outlive the archive. */
kiln_status kiln_zip_open(const char *path, kiln_mapping bytes, kiln_zip *zip);
void kiln_zip_close(kiln_zip *zip);
const char *kiln_zip_name(const kiln_zip *zip, int64_t member);
/* The caller frees the bytes, even on failure. */
kiln_status kiln_zip_read(const kiln_zip *zip, int64_t member, kiln_mapping *bytes);

#endif
