/* Whether to trust a guide. docs/prediction.md says how to read the numbers. */
#ifndef KILN_DIAGNOSTICS_H
#define KILN_DIAGNOSTICS_H

#include <kiln/svi.h>

/* The shape of the upper tail of importance ratios, from at least 25 of their logarithms. */
KILN_API kiln_status kiln_pareto_k(const double *log_ratios, int64_t count, double *k);
/* The k above which an estimate from that many draws is unreliable. */
KILN_API double kiln_pareto_limit(int64_t draws);

/* Compares a fit's guide with the posterior over all rows; NULL on failure. It weighs `count`
 * draws, or for 0 chooses a method and spends little beside the steps so far. Unless there is
 * nothing to compare or it would cost too much, the result has the array "passed". Importance
 * weights add "log_ratios", "pareto_k" and "moved": the share of the guide's mass that they shift.
 * Short chains add "shift" and "stretch": the largest errors of a mean, in standard deviations, and
 * of a standard deviation, as a share. There is a warning with advice unless the guide passed. The
 * caller destroys the result. */
KILN_API kiln_values *kiln_svi_check(kiln_svi *fit, int64_t count);

#endif
