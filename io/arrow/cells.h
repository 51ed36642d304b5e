/* Arrow's types, and their elements spelled as a table's cells would be. */
#ifndef KILN_IO_ARROW_CELLS_H
#define KILN_IO_ARROW_CELLS_H

#include "io/arrow/abi.h"
#include "io/binary/mapping.h"
#include "io/text/cells.h"

typedef struct kiln_arrow_type {
    enum {
        KILN_ARROW_UNREADABLE,
        KILN_ARROW_NULL,
        KILN_ARROW_NUMBER,
        KILN_ARROW_BOOL,
        KILN_ARROW_DECIMAL,
        KILN_ARROW_DATE,
        KILN_ARROW_TEXT,
        KILN_ARROW_TEXT_VIEW
    } kind;
    kiln_element element; /* of its second buffer, which for text holds offsets */
    int decimals;         /* of a decimal, or of a time's seconds */
    int64_t ticks_a_day;  /* of a date */
    const char *zone;     /* of a time; "" for none */
    bool has_clock;       /* a date is spelled with its time of day */
} kiln_arrow_type;

kiln_arrow_type kiln_arrow_type_of(const char *format);
/* Whether the array has the buffers that the type needs. */
bool kiln_arrow_has_buffers(const kiln_arrow_type *type, const struct ArrowArray *array);

/* `row` counts from the array's offset. */
bool kiln_arrow_is_null(const struct ArrowArray *array, int64_t row);
const char *kiln_arrow_bytes(kiln_element element, const struct ArrowArray *array, int64_t row);
int64_t kiln_arrow_integer(kiln_element element, const struct ArrowArray *array, int64_t row);
/* Of an element that is not null. It may be put in `room`. It has no chars if it is damaged. */
kiln_cell kiln_arrow_cell(const kiln_arrow_type *type, const struct ArrowArray *array, int64_t row,
                          kiln_excerpt *room);

#endif
