/* Leads: points near other modes, which the density around a known mode gives away. Random starts
 * seldom fall in a narrow basin, and a costly model can afford few of them. A lead takes only
 * evaluations, and a density with one mode has none, as a rule. */
#ifndef KILN_INFERENCE_SVI_INIT_LEADS_H
#define KILN_INFERENCE_SVI_INIT_LEADS_H

#include "inference/svi/init/modes.h"

enum { KILN_MOST_LEADS = 8 };

/* Writes the highest, as the probe's points, and returns how many. It looks at the mode's mirror
 * images, and spends about so many evaluations on lines through it. */
int kiln_find_leads(kiln_surface *surface, const double *mode, double evaluations, double *leads);

#endif
