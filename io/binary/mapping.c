/* Mapping a file for reading. */
#include "io/binary/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static kiln_status map(const char *path, int descriptor, kiln_mapping *mapping) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return kiln_fail("cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(facts.st_mode))
        return kiln_fail("cannot map %s, which is %s", path,
                         S_ISDIR(facts.st_mode) ? "a folder" : "not a regular file");
    if (facts.st_size == 0) return kiln_fail("%s is empty", path);
    void *bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED) return kiln_fail("cannot map %s: %s", path, strerror(errno));
    *mapping = (kiln_mapping){bytes, (size_t)facts.st_size};
    return KILN_OK;
}

kiln_status kiln_mapping_open(const char *path, kiln_mapping *mapping) {
    /* Without O_NONBLOCK, opening a named pipe would wait for its writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return kiln_fail("cannot open %s: %s", path, strerror(errno));
    kiln_status status = map(path, descriptor, mapping);
    close(descriptor);
    return status;
}

void kiln_mapping_close(kiln_mapping *mapping) {
    if (mapping->bytes) munmap((void *)mapping->bytes, mapping->size);
    *mapping = (kiln_mapping){0};
}

void kiln_mapping_release(kiln_mapping mapping) {
    if (mapping.bytes) madvise((void *)mapping.bytes, mapping.size, MADV_DONTNEED);
}

bool kiln_shape_fits(kiln_shape shape) {
    int64_t bytes = sizeof(double);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.sizes[axis] > 0 && __builtin_mul_overflow(bytes, shape.sizes[axis], &bytes))
            return false;
    return true;
}
