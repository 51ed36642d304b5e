/* Trying some work in a copy of the process first, to learn whether a library would crash or loop
 * in it. The copy has the same memory, so the work then goes the same way in the process itself. */
#ifndef KILN_IO_SPARSE_REHEARSAL_H
#define KILN_IO_SPARSE_REHEARSAL_H

#include <stdbool.h>

/* Where no copy can be made, or it tells nothing, the work counts as ending. */
typedef enum kiln_fate { KILN_ENDS, KILN_CRASHES, KILN_LOOPS } kiln_fate;
kiln_fate kiln_rehearse(void (*work)(void *), void *context);

/* Whether this is the copy. */
bool kiln_is_rehearsal(void);
/* There, the work loops if it takes so much CPU time from now. Elsewhere this does nothing. */
void kiln_rehearsal_allow(double seconds);

#endif
