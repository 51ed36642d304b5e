/* Kiln, a probabilistic programming runtime: the whole public interface. */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <kiln/base.h>
#include <kiln/bridgestan.h>
#include <kiln/chains.h>
#include <kiln/combinators.h>
#include <kiln/constraints.h>
#include <kiln/data.h>
#include <kiln/density.h>
#include <kiln/diagnostics.h>
#include <kiln/distributions.h>
#include <kiln/family.h>
#include <kiln/formulas.h>
#include <kiln/functions.h>
#include <kiln/handlers.h>
#include <kiln/hmc.h>
#include <kiln/layers.h>
#include <kiln/linear_algebra.h>
#include <kiln/lines.h>
#include <kiln/main.h>
#include <kiln/model.h>
#include <kiln/multivariate.h>
#include <kiln/nuts.h>
#include <kiln/operators.h>
#include <kiln/output.h>
#include <kiln/predictive.h>
#include <kiln/query.h>
#include <kiln/results.h>
#include <kiln/scan.h>
#include <kiln/svi.h>
#include <kiln/tables.h>
#include <kiln/tensor.h>
#include <kiln/trace.h>

#include <math.h> /* for INFINITY, which bounds are written with */

#endif
