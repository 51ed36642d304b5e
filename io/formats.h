/* Adding a file's arrays to a data set, all or none. */
#ifndef KILN_IO_FORMATS_H
#define KILN_IO_FORMATS_H

#include "io/data/array.h"

/* A file that is not in the set yet; NULL on failure, as when another has that name. The name may
 * be NULL, and is not kept. */
kiln_data_file *kiln_file_create(const kiln_data *data, const char *path, const char *name);
/* Takes over the file, whose arrays follow the set's first `count`. If `status` is a failure, it
 * destroys them all. */
kiln_status kiln_data_add_file(kiln_data *data, kiln_data_file *file, int64_t count,
                               kiln_status status);

kiln_data *kiln_data_from_json(const char *text); /* NULL on failure */

#endif
