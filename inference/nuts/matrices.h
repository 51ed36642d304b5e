/* Small row-major matrices, for estimating a metric. */
#ifndef KILN_INFERENCE_NUTS_MATRICES_H
#define KILN_INFERENCE_NUTS_MATRICES_H

#include <stdbool.h>

/* Relative to the largest eigenvalue, smaller ones are rounding. */
#define KILN_EIGEN_RESOLUTION 1e-14

/* c, of m by n, is a b. An operand that is `turned` is stored as its transpose. */
void kiln_matrix_multiply(int m, int n, int k, const double *a, bool a_turned, const double *b,
                          bool b_turned, double *c);

/* Of a symmetric matrix that has no negative eigenvalue. The caller gives the size and the room. */
typedef struct kiln_eigensystem {
    int size;
    double *values;  /* the largest first, and none below the resolution */
    double *vectors; /* as columns */
    double *scratch; /* a matrix */
} kiln_eigensystem;

/* These overwrite their matrices. They give false if one is zero or not finite, or with an error.
 */
bool kiln_eigensystem_of(kiln_eigensystem *e, double *matrix);
/* That of the S which solves S g S = x. `spare` is a third matrix. */
bool kiln_eigensystem_between(kiln_eigensystem *e, double *x, double *g, double *spare);

#endif
