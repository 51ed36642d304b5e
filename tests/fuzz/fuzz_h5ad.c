/* AnnData's and 10x's files. What is fuzzed is the tree of objects, so this stands in for HDF5's
 * library. Each line is a path, with @NAME for an attribute; then g for a group, or i, f or t for
 * integers, floats or texts, and a digit for its columns if it is a matrix; then the values. */
#include "io/sparse/hdf5.h"
#include "tests/fuzz/fuzzing.h"

#include <string.h>

enum { MOST_OBJECTS = 64, MOST_WORDS = 32 };

static struct object {
    char *words[MOST_WORDS];
    int count;
} objects[MOST_OBJECTS];
static int object_count;

kiln_hdf5 *kiln_hdf5_open(const char *path) { return (void)path, (kiln_hdf5 *)objects; }
void kiln_hdf5_close(kiln_hdf5 *file) { (void)file; }

kiln_status kiln_hdf5_rehearse(const char *place, kiln_hdf5 *file, void (*work)(void *),
                               void *context) {
    (void)place, (void)file, (void)work, (void)context;
    return KILN_OK;
}

void kiln_hdf5_values_free(kiln_hdf5_values *values) {
    kiln_list_free(&values->numbers);
    kiln_arena_free(&values->arena);
}

static const struct object *find(kiln_hdf5_name name) {
    char wanted[4096];
    snprintf(wanted, sizeof wanted, "%s%s%s", name.path, name.attribute ? "@" : "",
             name.attribute ? name.attribute : "");
    for (int i = 0; i < object_count; i++)
        if (strcmp(objects[i].words[0], wanted) == 0) return &objects[i];
    return NULL;
}

static kiln_shape shape_of(const struct object *o) {
    int columns = o->words[1][0] == 'g' ? 0 : o->words[1][1] & 7, count = o->count - 2;
    return columns ? (kiln_shape){2, {count / columns, columns}} : (kiln_shape){1, {count}};
}

kiln_hdf5_kind kiln_hdf5_look(const kiln_hdf5 *file, kiln_hdf5_name name, kiln_shape *shape) {
    (void)file;
    const struct object *o = find(name);
    if (!o || o->words[1][0] == 'g') return o ? KILN_HDF5_GROUP : KILN_HDF5_ABSENT;
    if (shape) *shape = shape_of(o);
    return KILN_HDF5_ARRAY;
}

/* A group's values are its members. */
kiln_status kiln_hdf5_read(const kiln_hdf5 *file, kiln_hdf5_name name, kiln_hdf5_values *values) {
    (void)file;
    const struct object *o = find(name);
    if (!o) return kiln_fail("the input lacks an object");
    int64_t count = kiln_shape_count(values->shape = shape_of(o));
    char kind = o->words[1][0];
    if (kind == 'i' || kind == 'f')
        FUZZ_REQUIRE(kiln_list_allocate("input", &values->numbers,
                                        kind == 'i' ? KILN_I64 : KILN_F32, count) == KILN_OK);
    else
        FUZZ_REQUIRE((values->texts = KILN_NEW(&values->arena, const char *, count + 1)));
    for (int64_t i = 0; i < count; i++) {
        if (kind == 'i')
            ((int64_t *)values->numbers.values)[i] = strtoll(o->words[2 + i], NULL, 10);
        if (kind == 'f') ((float *)values->numbers.values)[i] = strtof(o->words[2 + i], NULL);
        if (values->texts) values->texts[i] = o->words[2 + i];
    }
    return KILN_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    char *text = strndup((const char *)bytes, count), *rest = text;
    FUZZ_REQUIRE(text);
    for (object_count = 0; rest && object_count < MOST_OBJECTS;) {
        struct object *o = &objects[object_count];
        char *line = strsep(&rest, "\n");
        for (o->count = 0; line && o->count < MOST_WORDS;)
            o->words[o->count++] = strsep(&line, " ");
        object_count += o->count > 1 && o->words[1][0];
    }
    fuzz_read_data(fuzz_write("input.h5ad", "\x89HDF", 4));
    free(text);
    return 0;
}
