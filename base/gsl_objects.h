/* GSL's objects, made without its constructors, which abort the process when memory runs out unless
 * a process-wide handler is changed. GSL's own calls free them. NULL, with the error, on failure.
 */
#ifndef KILN_BASE_GSL_OBJECTS_H
#define KILN_BASE_GSL_OBJECTS_H

#include <gsl/gsl_eigen.h>
#include <gsl/gsl_rng.h>

gsl_rng *kiln_gsl_rng(const gsl_rng_type *type);
gsl_eigen_symmv_workspace *kiln_gsl_eigen_workspace(size_t size);

#endif
