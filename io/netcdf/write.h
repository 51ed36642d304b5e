/* Writing a netCDF-4 file of variables in groups. */
#ifndef KILN_IO_NETCDF_WRITE_H
#define KILN_IO_NETCDF_WRITE_H

#include <kiln/output.h>
#include <stdio.h>

#define KILN_NETCDF_SIGNATURE "kiln_version" /* an attribute near the file's start */

enum { KILN_NETCDF_RANK = KILN_MAX_RANK + 2 };

typedef enum kiln_netcdf_type {
    KILN_NETCDF_DOUBLE,
    KILN_NETCDF_FLOAT,
    KILN_NETCDF_INT,
    KILN_NETCDF_BOOL, /* as xarray writes it */
    KILN_NETCDF_TEXT
} kiln_netcdf_type;

/* All of it is borrowed. One that bears the name of its only dimension gives its coordinates. */
typedef struct kiln_netcdf_variable {
    const char *group, *name;
    kiln_netcdf_type type;
    int rank;
    const char *dimensions[KILN_NETCDF_RANK]; /* in a group, one name has one size */
    size_t sizes[KILN_NETCDF_RANK];
    const void *values; /* row-major doubles that the type can hold, or one axis of strings */
    /* Unless these are 0: how many numbers lie between positions on the first two axes. */
    size_t strides[2];
} kiln_netcdf_variable;

/* Makes a name into one that netCDF takes, no longer than it was, and with room for a suffix. */
void kiln_netcdf_mend_name(char *name);
/* For a library that is not missing. An error of the stream is left for the caller. */
kiln_status kiln_netcdf_write(FILE *stream, const kiln_netcdf_variable *variables, int count);

#endif
