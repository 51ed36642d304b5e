/* Stacking of predictive distributions (Yao, Vehtari, Simpson and Gelman, 2018). */
#ifndef KILN_INFERENCE_PREDICT_STACKING_H
#define KILN_INFERENCE_PREDICT_STACKING_H

#include <kiln/base.h>

/* The weights of the mixture of the models that gives the rows the highest density. Each model has
 * a log density for each row, which may be -inf. Models that are the same share their weight. */
kiln_status kiln_stacking_weights(const double *const *log_densities, int models, int64_t rows,
                                  double *weights);

#endif
