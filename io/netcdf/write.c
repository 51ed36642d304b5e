/* The netCDF library, loaded on demand since it brings some forty others. It builds the file in
 * memory: HDF5 does not recover from a full disk, and wants locks that some file systems lack. */
#include "io/netcdf/write.h"

#include "base/error.h"
#include "base/unicode.h"

#include <string.h>

enum { LONGEST_NAME = 200 }; /* of netCDF's 256 bytes */

void kiln_netcdf_mend_name(char *name) {
    const char *end = name + strnlen(name, LONGEST_NAME);
    name[end - name] = '\0';
    for (const char *next = name; next < end;) {
        char *at = name + (next - name);
        int32_t c = kiln_utf8_next(&next, end);
        bool begins_well =
            c > 127 || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
        if (!kiln_is_printable(c) || c == '/' || (at == name && !begins_well) ||
            (next == end && c == ' '))
            memset(at, '_', (size_t)(next - at));
    }
}

#ifdef KILN_NETCDF_FILE

#include "io/binary/hdf5_lock.h"
#include "io/write/writers.h"
#include "tensor/toolchain/library.h"

#include <netcdf.h>
#include <netcdf_mem.h>
#include <stdlib.h>

/* clang-format off */
#define NETCDF_FUNCTIONS(X) \
    X(create_mem) X(close_memio) X(strerror) X(set_fill) X(put_att_text) X(inq_grp_ncid) \
    X(def_grp) X(inq_dimid) X(def_dim) X(def_var) X(put_var_double) X(put_vara_double) \
    X(put_var_string) X(put_var_text)
/* clang-format on */

static struct netcdf {
#define X(name) __typeof__(nc_##name) *(name);
    NETCDF_FUNCTIONS(X)
#undef X
} nc;

const char *kiln_netcdf_missing(void) {
#define X(name) {"nc_" #name, offsetof(struct netcdf, name)},
    static const kiln_symbol symbols[] = {NETCDF_FUNCTIONS(X)};
#undef X
    static kiln_library library;
    kiln_hdf5_lock();
    if (!library.handle && !*library.problem)
        kiln_library_load(&library, KILN_NETCDF_FILE, symbols, sizeof symbols / sizeof *symbols,
                          &nc);
    kiln_hdf5_unlock();
    return library.handle ? NULL : library.problem;
}

/* ---- These return netCDF's status ---- */

typedef struct ids {
    int group, variable;
} ids;

static int put_attribute(ids of, const char *name, const char *text) {
    return nc.put_att_text(of.group, of.variable, name, strlen(text), text);
}

static int find_group(int file, const char *name, int *group) {
    if (nc.inq_grp_ncid(file, name, group) == NC_NOERR) return NC_NOERR;
    int status = nc.def_grp(file, name, group);
    if (!status) status = put_attribute((ids){*group, NC_GLOBAL}, "inference_library", "kiln");
    return status
               ? status
               : put_attribute((ids){*group, NC_GLOBAL}, "inference_library_version", KILN_VERSION);
}

/* HDF5 takes microseconds over each string, so many short ones are padded rows of characters, which
 * readers turn back into text. Returns the width of those rows, or 0. */
static size_t padded_width(const kiln_netcdf_variable *v) {
    enum { FEWEST_PADDED = 10000, WIDEST = 256 };
    if (v->type != KILN_NETCDF_TEXT || v->sizes[0] < FEWEST_PADDED) return 0;
    size_t width = 0;
    for (size_t i = 0; i < v->sizes[0]; i++) {
        size_t length = strlen(((const char *const *)v->values)[i]);
        if (length > width) width = length;
    }
    return width <= WIDEST ? width : 0;
}

static int define_padded(const kiln_netcdf_variable *v, int *dimensions, ids *made) {
    char name[NC_MAX_NAME];
    snprintf(name, sizeof name, "%s_strlen", v->name);
    int status = nc.def_dim(made->group, name, padded_width(v), &dimensions[1]);
    if (!status) status = nc.def_var(made->group, v->name, NC_CHAR, 2, dimensions, &made->variable);
    return status ? status : put_attribute(*made, "_Encoding", "utf-8");
}

static int put_text(ids to, const kiln_netcdf_variable *v) {
    const char **strings = (const char **)v->values;
    size_t width = padded_width(v);
    if (!width) return nc.put_var_string(to.group, to.variable, strings);
    char *rows = calloc(v->sizes[0], width);
    if (!rows) return NC_ENOMEM;
    for (size_t i = 0; i < v->sizes[0]; i++) strncpy(rows + i * width, strings[i], width);
    int status = nc.put_var_text(to.group, to.variable, rows);
    free(rows);
    return status;
}

static int define(int file, const kiln_netcdf_variable *v, ids *made) {
    static const nc_type types[] = {[KILN_NETCDF_DOUBLE] = NC_DOUBLE,
                                    [KILN_NETCDF_FLOAT] = NC_FLOAT,
                                    [KILN_NETCDF_INT] = NC_INT,
                                    [KILN_NETCDF_BOOL] = NC_BYTE,
                                    [KILN_NETCDF_TEXT] = NC_STRING};
    int dimensions[KILN_NETCDF_RANK] = {0}, status = find_group(file, v->group, &made->group);
    for (int axis = 0; axis < v->rank && !status; axis++)
        if (nc.inq_dimid(made->group, v->dimensions[axis], &dimensions[axis]) != NC_NOERR)
            status =
                nc.def_dim(made->group, v->dimensions[axis], v->sizes[axis], &dimensions[axis]);
    if (!status && padded_width(v)) return define_padded(v, dimensions, made);
    if (!status)
        status =
            nc.def_var(made->group, v->name, types[v->type], v->rank, dimensions, &made->variable);
    return status || v->type != KILN_NETCDF_BOOL ? status : put_attribute(*made, "dtype", "bool");
}

enum { SLAB_NUMBERS = 1 << 15 };

/* A call costs as much as thousands of numbers, so short rows are gathered into slabs. */
static int put_strided(ids to, const kiln_netcdf_variable *v, size_t row, double *slab) {
    size_t start[KILN_NETCDF_RANK] = {0}, count[KILN_NETCDF_RANK];
    size_t most = row < SLAB_NUMBERS ? SLAB_NUMBERS / row : 1;
    memcpy(count, v->sizes, sizeof count);
    count[0] = 1;
    int status = NC_NOERR;
    for (; start[0] < v->sizes[0]; start[0]++)
        for (start[1] = 0; start[1] < v->sizes[1] && !status; start[1] += count[1]) {
            const double *from =
                (const double *)v->values + start[0] * v->strides[0] + start[1] * v->strides[1];
            count[1] = v->sizes[1] - start[1] < most ? v->sizes[1] - start[1] : most;
            for (size_t i = 0; most > 1 && i < count[1]; i++)
                memcpy(slab + i * row, from + i * v->strides[1], row * sizeof *slab);
            status =
                nc.put_vara_double(to.group, to.variable, start, count, most > 1 ? slab : from);
        }
    return status;
}

static int put(ids to, const kiln_netcdf_variable *v, double *slab) {
    size_t numbers = 1;
    for (int axis = 0; axis < v->rank; axis++) numbers *= v->sizes[axis];
    if (numbers == 0) return NC_NOERR;
    if (v->type == KILN_NETCDF_TEXT) return put_text(to, v);
    return v->strides[0] ? put_strided(to, v, numbers / (v->sizes[0] * v->sizes[1]), slab)
                         : nc.put_var_double(to.group, to.variable, v->values);
}

static int build(const kiln_netcdf_variable *variables, int count, ids *made, double *slab,
                 NC_memio *image) {
    int file = 0, status = nc.create_mem("kiln", NC_NETCDF4, 0, &file);
    if (status) return status;
    status = nc.set_fill(file, NC_NOFILL, &(int){0});
    if (!status)
        status = put_attribute((ids){file, NC_GLOBAL}, KILN_NETCDF_SIGNATURE, KILN_VERSION);
    for (int i = 0; i < count && !status; i++) status = define(file, &variables[i], &made[i]);
    for (int i = 0; i < count && !status; i++) status = put(made[i], &variables[i], slab);
    int closed = nc.close_memio(file, image);
    return status ? status : closed;
}

kiln_status kiln_netcdf_write(FILE *stream, const kiln_netcdf_variable *variables, int count) {
    ids *made = calloc((size_t)count + 1, sizeof *made);
    double *slab = malloc(SLAB_NUMBERS * sizeof *slab);
    if (!made || !slab) return free(made), free(slab), kiln_fail_memory();
    NC_memio image = {0};
    kiln_hdf5_lock();
    int status = build(variables, count, made, slab, &image);
    if (status)
        kiln_fail("netCDF failed: %s", nc.strerror(status));
    else
        kiln_write_bulk(stream, image.memory, image.size);
    free(image.memory);
    kiln_hdf5_unlock();
    free(made);
    free(slab);
    return status ? KILN_FAILED : KILN_OK;
}

#else

const char *kiln_netcdf_missing(void) {
    return "Kiln was built without netCDF; install libnetcdf-dev, and build it again";
}

kiln_status kiln_netcdf_write(FILE *stream, const kiln_netcdf_variable *variables, int count) {
    (void)stream, (void)variables, (void)count;
    return kiln_fail("%s", kiln_netcdf_missing());
}

#endif
