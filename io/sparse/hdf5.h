/* Reading an HDF5 file by paths, through HDF5's library, which is loaded when it is first needed.
 * Any thread may make these calls. */
#ifndef KILN_IO_SPARSE_HDF5_H
#define KILN_IO_SPARSE_HDF5_H

#include "base/arena.h"
#include "io/data/sparse.h"

typedef struct kiln_hdf5 kiln_hdf5;

kiln_hdf5 *kiln_hdf5_open(const char *path); /* which it borrows; NULL on failure */
void kiln_hdf5_close(kiln_hdf5 *file);

/* HDF5's library may crash or loop on a damaged file. This does some work with it in a copy of the
 * process, and fails if that happens. There, large arrays of numbers are only located, and come
 * back empty. `file` is the one that the work reads, or NULL if it opens its own. */
kiln_status kiln_hdf5_rehearse(const char *place, kiln_hdf5 *file, void (*work)(void *),
                               void *context);

/* An object, or one of its attributes if that is not NULL. An array of records counts as a group,
 * with an array for each field. */
typedef struct kiln_hdf5_name {
    const char *path, *attribute;
} kiln_hdf5_name;

typedef enum kiln_hdf5_kind { KILN_HDF5_ABSENT, KILN_HDF5_GROUP, KILN_HDF5_ARRAY } kiln_hdf5_kind;
/* Records no error. An array's shape goes to `shape`, unless that is NULL. */
kiln_hdf5_kind kiln_hdf5_look(const kiln_hdf5 *file, kiln_hdf5_name name, kiln_shape *shape);

/* Numbers, or else texts. It starts as {0}, and is freed even after a failure. */
typedef struct kiln_hdf5_values {
    kiln_shape shape;
    kiln_list numbers;
    const char **texts;
    kiln_arena arena;
} kiln_hdf5_values;

/* An array's values, or the names of a group's members. */
kiln_status kiln_hdf5_read(const kiln_hdf5 *file, kiln_hdf5_name name, kiln_hdf5_values *values);
void kiln_hdf5_values_free(kiln_hdf5_values *values);

#endif
