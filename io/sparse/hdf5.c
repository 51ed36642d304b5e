/* The calls of hdf5.h. */
#include "io/sparse/hdf5.h"

void kiln_hdf5_values_free(kiln_hdf5_values *values) {
    kiln_list_free(&values->numbers);
    kiln_arena_free(&values->arena);
    *values = (kiln_hdf5_values){0};
}

#ifdef KILN_HDF5_FILE
#include "io/binary/hdf5_lock.h"
#include "io/data/data.h"
#include "io/sparse/rehearsal.h"
#include "io/text/stream.h"
#include "tensor/toolchain/library.h"

#include <hdf5.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* None of these has changed since HDF5 1.10. */
/* clang-format off */
#define FUNCTIONS(X) \
    X(free_memory) X(Eget_auto2) X(Eset_auto2) X(Ewalk2) X(Fopen) X(Oopen) X(Iget_type) \
    X(Idec_ref) X(Gget_info) X(Lget_name_by_idx) X(Aopen_by_name) X(Aget_type) X(Aget_space) \
    X(Aread) X(Dget_type) X(Dget_space) X(Dread) X(Dget_create_plist) X(Pget_nfilters) \
    X(Pget_filter2) X(Zfilter_avail) X(Sget_simple_extent_ndims) X(Sget_simple_extent_dims) \
    X(Sget_simple_extent_npoints) X(Tget_native_type) X(Tget_class) X(Tget_size) X(Tget_sign) \
    X(Tis_variable_str) \
    X(Tget_nmembers) X(Tget_member_name) X(Tget_member_index) X(Tget_member_type) X(Tget_super) \
    X(Tget_array_ndims) X(Tget_array_dims2) X(Tcreate) X(Tinsert) X(Dget_storage_size) \
    X(Fget_vfd_handle)
/* clang-format on */
#define POINTER(name) __typeof__(H5##name) *H5##name;
#define SYMBOL(name) {"H5" #name, offsetof(struct functions, H5##name)},

static struct functions { FUNCTIONS(POINTER) } h5;
static kiln_library library;

/* The header's own constant for this calls the library. */
enum { READ_ONLY = 0 };

/* What a rehearsal allows a call, far beyond its needs, and the most numbers that it reads. */
static const double call_seconds = 3, seconds_a_byte = 1e-6, most_rehearsed_bytes = 1 << 22;

struct kiln_hdf5 {
    const char *path;
    hid_t id;
};

/* ---- Around each call: the lock, and silence in place of the library's printing ---- */

typedef struct printer {
    H5E_auto2_t function;
    void *context;
} printer;

static void silence(void) { h5.H5Eset_auto2(H5E_DEFAULT, NULL, NULL); }

static printer enter(void) {
    printer outer = {0};
    kiln_hdf5_lock();
    kiln_rehearsal_allow(call_seconds);
    h5.H5Eget_auto2(H5E_DEFAULT, &outer.function, &outer.context);
    silence();
    return outer;
}

static void leave(printer outer) {
    h5.H5Eset_auto2(H5E_DEFAULT, outer.function, outer.context);
    kiln_hdf5_unlock();
}

static herr_t fail_with_first(unsigned depth, const H5E_error2_t *error, void *place) {
    if (depth == 0)
        kiln_fail("%s is damaged or cannot be read: %.200s", (const char *)place, error->desc);
    return 0;
}

/* Straight after the call that failed, since the next one clears the cause. */
static kiln_status fail(const char *place) {
    h5.H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, fail_with_first, (void *)place);
    return kiln_fail("%s is damaged or cannot be read", place);
}

static void release(hid_t id) {
    if (id > 0) h5.H5Idec_ref(id);
}

/* ---- Files ---- */

/* At exit the library prints a list of what a damaged file has made it leak. Its first call
 * registers that, so a handler that is registered later runs before it. */
static void load(void) {
    static const kiln_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    kiln_library_load(&library, KILN_HDF5_FILE, symbols, sizeof symbols / sizeof *symbols, &h5);
    if (!library.handle) return;
    leave(enter());
    atexit(silence);
}

static bool is_loaded(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return library.handle != NULL;
}

kiln_hdf5 *kiln_hdf5_open(const char *path) {
    if (!is_loaded()) return kiln_fail("reading %s needs HDF5: %s", path, library.problem), NULL;
    kiln_hdf5 *file = malloc(sizeof *file);
    if (!file) return kiln_fail_memory(), NULL;
    printer outer = enter();
    *file = (kiln_hdf5){path, h5.H5Fopen(path, READ_ONLY, H5P_DEFAULT)};
    if (file->id < 0) fail(path);
    leave(outer);
    if (file->id >= 0) return file;
    free(file);
    return NULL;
}

void kiln_hdf5_close(kiln_hdf5 *file) {
    if (!file) return;
    printer outer = enter();
    release(file->id);
    leave(outer);
    free(file);
}

/* ---- Rehearsals ---- */

typedef struct rehearsed {
    kiln_hdf5 *file;
    void (*work)(void *);
    void *context;
} rehearsed;

/* Damage to the library's memory may show only when that is freed. */
static void rehearse(void *context) {
    const rehearsed *asked = context;
    kiln_hdf5_unlock();
    asked->work(asked->context);
    kiln_hdf5_close(asked->file);
}

/* The copy shares the file's offset, which some builds of the library remember. */
kiln_status kiln_hdf5_rehearse(const char *place, kiln_hdf5 *file, void (*work)(void *),
                               void *context) {
    if (!is_loaded()) return KILN_OK;
    printer outer = enter();
    int *descriptor = NULL;
    if (file) h5.H5Fget_vfd_handle(file->id, H5P_DEFAULT, (void **)&descriptor);
    off_t offset = descriptor ? lseek(*descriptor, 0, SEEK_CUR) : 0;
    kiln_fate fate = kiln_rehearse(rehearse, &(rehearsed){file, work, context});
    if (descriptor) lseek(*descriptor, offset, SEEK_SET);
    leave(outer);
    if (fate == KILN_ENDS) return KILN_OK;
    return kiln_fail("%s is damaged: HDF5's library %s; copy or write the file again", place,
                     fate == KILN_LOOPS ? "never finishes reading it" : "crashes on it");
}

/* ---- Objects ---- */

typedef struct object {
    hid_t id, space, type;
    bool is_attribute;
    const char *field; /* if it is one field of the dataset's records */
    kiln_hdf5_kind kind;
    kiln_shape shape;
} object;

/* An element may itself be an array. */
static bool read_shape(object *o) {
    hsize_t sizes[KILN_MAX_RANK];
    int outer = h5.H5Sget_simple_extent_ndims(o->space);
    int inner = h5.H5Tget_class(o->type) == H5T_ARRAY ? h5.H5Tget_array_ndims(o->type) : 0;
    if (outer < 0 || inner < 0 || outer + inner > KILN_MAX_RANK ||
        h5.H5Sget_simple_extent_dims(o->space, sizes, NULL) < 0 ||
        (inner && h5.H5Tget_array_dims2(o->type, sizes + outer) < 0))
        return false;
    o->shape.rank = outer + inner;
    for (int axis = 0; axis < o->shape.rank; axis++)
        if ((o->shape.sizes[axis] = (int64_t)sizes[axis]) < 0) return false;
    if (!outer && !h5.H5Sget_simple_extent_npoints(o->space)) o->shape = (kiln_shape){.rank = 1};
    return kiln_shape_fits(o->shape);
}

static void open_field(const kiln_hdf5 *file, const char *path, object *o) {
    const char *slash = strrchr(path, '/');
    char records[1024];
    snprintf(records, sizeof records, "%.*s", slash ? (int)(slash - path) : 0, path);
    o->id = h5.H5Oopen(file->id, records, H5P_DEFAULT);
    o->field = slash ? slash + 1 : "";
    hid_t record = h5.H5Dget_type(o->id);
    int place =
        h5.H5Tget_class(record) == H5T_COMPOUND ? h5.H5Tget_member_index(record, o->field) : -1;
    o->type = place < 0 ? -1 : h5.H5Tget_member_type(record, (unsigned)place);
    release(record);
}

static object open_object(const kiln_hdf5 *file, kiln_hdf5_name name) {
    object o = {.is_attribute = name.attribute != NULL};
    o.id = o.is_attribute
               ? h5.H5Aopen_by_name(file->id, name.path, name.attribute, H5P_DEFAULT, H5P_DEFAULT)
               : h5.H5Oopen(file->id, name.path, H5P_DEFAULT);
    if (o.id < 0 && !o.is_attribute)
        open_field(file, name.path, &o);
    else if (h5.H5Iget_type(o.id) == H5I_GROUP)
        o.kind = KILN_HDF5_GROUP;
    else
        o.type = (o.is_attribute ? h5.H5Aget_type : h5.H5Dget_type)(o.id);
    if (o.type <= 0) return o;
    o.space = (o.is_attribute ? h5.H5Aget_space : h5.H5Dget_space)(o.id);
    if (read_shape(&o))
        o.kind = h5.H5Tget_class(o.type) == H5T_COMPOUND ? KILN_HDF5_GROUP : KILN_HDF5_ARRAY;
    return o;
}

static void close_object(object o) {
    release(o.type);
    release(o.space);
    release(o.id);
}

kiln_hdf5_kind kiln_hdf5_look(const kiln_hdf5 *file, kiln_hdf5_name name, kiln_shape *shape) {
    printer outer = enter();
    object o = open_object(file, name);
    close_object(o);
    leave(outer);
    if (shape && o.kind == KILN_HDF5_ARRAY) *shape = o.shape;
    return o.kind;
}

/* ---- Values ---- */

static kiln_status allocate_texts(const char *place, kiln_hdf5_values *values, double count) {
    if (kiln_check_room(place, count * sizeof(char *)) != KILN_OK) return KILN_FAILED;
    values->texts = KILN_NEW(&values->arena, const char *, count + 1);
    return values->texts ? KILN_OK : KILN_FAILED;
}

static const char *member_name(object o, hsize_t place, kiln_arena *arena) {
    kiln_rehearsal_allow(call_seconds); /* each call may sort all the group's members */
    char link[1024], *field = o.type ? h5.H5Tget_member_name(o.type, (unsigned)place) : NULL;
    if (!field && h5.H5Lget_name_by_idx(o.id, ".", H5_INDEX_NAME, H5_ITER_INC, place, link,
                                        sizeof link, H5P_DEFAULT) < 0)
        return NULL;
    const char *copy = kiln_arena_format(arena, "%s", field ? field : link);
    if (field) h5.H5free_memory(field);
    return copy;
}

static kiln_status read_members(const char *place, object o, kiln_hdf5_values *values) {
    H5G_info_t facts = {.nlinks = o.type ? (hsize_t)h5.H5Tget_nmembers(o.type) : 0};
    if (!o.type && h5.H5Gget_info(o.id, &facts) < 0) return fail(place);
    if (allocate_texts(place, values, (double)facts.nlinks) != KILN_OK) return KILN_FAILED;
    values->shape = (kiln_shape){1, {(int64_t)facts.nlinks}};
    for (hsize_t i = 0; i < facts.nlinks; i++)
        if (!(values->texts[i] = member_name(o, i, &values->arena))) return fail(place);
    return KILN_OK;
}

static kiln_status check_filters(const char *place, hid_t dataset) {
    hid_t properties = h5.H5Dget_create_plist(dataset);
    for (int i = h5.H5Pget_nfilters(properties); i-- > 0;) {
        char name[64] = "";
        H5Z_filter_t filter =
            h5.H5Pget_filter2(properties, (unsigned)i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (h5.H5Zfilter_avail(filter) <= 0)
            kiln_fail("%s is compressed by '%s', for which HDF5 has no plugin here; write the "
                      "file with compression=\"gzip\" or none",
                      place, name);
    }
    release(properties);
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}

/* A field is read by going through the whole of every record. */
static double bytes_visited(object o, size_t bytes) {
    hid_t record = o.field ? h5.H5Dget_type(o.id) : 0;
    double each = (double)(record > 0 ? h5.H5Tget_size(record) : bytes);
    release(record);
    return (double)kiln_shape_count(o.shape) * each;
}

/* The elements as the object's type has them, which is so many bytes each. */
static kiln_status read_bytes(const char *place, object o, size_t bytes, kiln_list *list) {
    double total = (double)kiln_shape_count(o.shape) * (double)bytes;
    if (kiln_check_room(place, total) != KILN_OK ||
        kiln_list_allocate(place, list, KILN_U8, (int64_t)total) != KILN_OK ||
        (!o.is_attribute && check_filters(place, o.id) != KILN_OK))
        return KILN_FAILED;
    kiln_rehearsal_allow(call_seconds + seconds_a_byte * bytes_visited(o, bytes));
    herr_t result = o.is_attribute
                        ? h5.H5Aread(o.id, o.type, list->values)
                        : h5.H5Dread(o.id, o.type, H5S_ALL, H5S_ALL, H5P_DEFAULT, list->values);
    return result < 0 ? fail(place) : KILN_OK;
}

static kiln_status read_texts(const char *place, object o, hid_t type, kiln_hdf5_values *values) {
    bool varies = h5.H5Tis_variable_str(type) > 0;
    size_t bytes = varies ? sizeof(char *) : h5.H5Tget_size(type);
    int64_t count = kiln_shape_count(o.shape);
    kiln_list raw = {0};
    bool ok = allocate_texts(place, values, (double)count) == KILN_OK &&
              read_bytes(place, o, bytes, &raw) == KILN_OK;
    for (int64_t i = 0; raw.values && i < count; i++) {
        char *text = varies ? ((char **)raw.values)[i] : (char *)raw.values + (size_t)i * bytes;
        size_t length = !ok || !text ? 0 : varies ? strlen(text) : strnlen(text, bytes);
        ok = ok && (values->texts[i] =
                        kiln_arena_format(&values->arena, "%.*s", (int)length, length ? text : ""));
        if (varies) h5.H5free_memory(text);
    }
    kiln_list_free(&raw);
    return ok ? KILN_OK : KILN_FAILED;
}

/* h5py writes truths as an enumeration. */
static kiln_status read_numbers(const char *place, object o, hid_t type, kiln_list *numbers) {
    H5T_class_t sort = h5.H5Tget_class(type);
    size_t bytes = h5.H5Tget_size(type);
    if ((sort != H5T_INTEGER && sort != H5T_FLOAT && sort != H5T_ENUM) || bytes > 8 ||
        __builtin_popcountl(bytes) != 1)
        return kiln_fail("%s holds neither text nor real numbers of up to 64 bits", place);
    kiln_element element = {.kind = sort == H5T_FLOAT                      ? 'f'
                                    : h5.H5Tget_sign(type) == H5T_SGN_NONE ? 'u'
                                                                           : 'i',
                            .bytes = (int)bytes,
                            .is_truth = sort == H5T_ENUM && bytes == 1};
    if (kiln_is_rehearsal() && !o.is_attribute && bytes_visited(o, bytes) > most_rehearsed_bytes) {
        kiln_rehearsal_allow(call_seconds + seconds_a_byte / 100 * bytes_visited(o, bytes));
        h5.H5Dget_storage_size(o.id); /* which visits the index of its chunks */
        return check_filters(place, o.id);
    }
    kiln_dtype dtype = kiln_element_dtype(element);
    kiln_list raw = {0};
    kiln_status status = read_bytes(place, o, bytes, &raw);
    if (dtype) {
        *numbers = (kiln_list){raw.values, dtype, kiln_shape_count(o.shape),
                               .is_truths = element.is_truth};
        return status;
    }
    kiln_stored stored = {.shape = o.shape, .values = raw.values, .element = element};
    if (status == KILN_OK) status = kiln_list_convert(place, numbers, &stored);
    kiln_list_free(&raw);
    return status;
}

/* The library converts to this machine's form of the type, and picks a field by its name. */
static kiln_status read_array(const char *place, object o, kiln_hdf5_values *values) {
    values->shape = o.shape;
    hid_t native = h5.H5Tget_native_type(o.type, H5T_DIR_ASCEND);
    if (native < 0) return fail(place);
    hid_t inner = h5.H5Tget_class(native) == H5T_ARRAY ? h5.H5Tget_super(native) : 0;
    hid_t record = o.field ? h5.H5Tcreate(H5T_COMPOUND, h5.H5Tget_size(native)) : 0,
          element = inner ? inner : native;
    o.type = record ? record : native;
    kiln_status status = record && h5.H5Tinsert(record, o.field, 0, native) < 0 ? fail(place)
                         : h5.H5Tget_class(element) == H5T_STRING
                             ? read_texts(place, o, element, values)
                             : read_numbers(place, o, element, &values->numbers);
    release(record);
    release(inner);
    release(native);
    return status;
}

kiln_status kiln_hdf5_read(const kiln_hdf5 *file, kiln_hdf5_name name, kiln_hdf5_values *values) {
    kiln_data_place place;
    snprintf(place.chars, sizeof place.chars, "%.256s, '%.200s'", file->path, name.path);
    printer outer = enter();
    object o = open_object(file, name);
    kiln_status status = o.kind == KILN_HDF5_GROUP   ? read_members(place.chars, o, values)
                         : o.kind == KILN_HDF5_ARRAY ? read_array(place.chars, o, values)
                         : o.is_attribute
                             ? kiln_fail("%s lacks the attribute '%s'", place.chars, name.attribute)
                             : kiln_fail("%s is missing or damaged", place.chars);
    close_object(o);
    leave(outer);
    return status;
}

#else

kiln_hdf5 *kiln_hdf5_open(const char *path) {
    kiln_fail("reading %s needs HDF5, and this Kiln was built without it; install libhdf5-dev and "
              "build again, or save the matrix with scipy.io.mmwrite",
              path);
    return NULL;
}

kiln_status kiln_hdf5_rehearse(const char *place, kiln_hdf5 *file, void (*work)(void *),
                               void *context) {
    (void)place, (void)file, (void)work, (void)context;
    return KILN_OK;
}

/* No file is ever open. */
void kiln_hdf5_close(kiln_hdf5 *file) { (void)file; }
kiln_hdf5_kind kiln_hdf5_look(const kiln_hdf5 *file, kiln_hdf5_name name, kiln_shape *shape) {
    return (void)file, (void)name, (void)shape, KILN_HDF5_ABSENT;
}
kiln_status kiln_hdf5_read(const kiln_hdf5 *file, kiln_hdf5_name name, kiln_hdf5_values *values) {
    return (void)file, (void)name, (void)values, KILN_FAILED;
}

#endif
