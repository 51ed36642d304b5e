/* loss.csv and loo.csv. */
#include "output/output.h"

#include "base/number.h"
#include "io/write/writers.h"

#include <inttypes.h>
#include <math.h>

kiln_status kiln_losses_write(FILE *stream, const void *fit) {
    const double *losses = kiln_svi_losses(fit);
    fputs("step,loss\n", stream);
    for (int64_t step = 0; step < kiln_svi_steps(fit) && !ferror(stream); step++) {
        fprintf(stream, "%" PRId64 ",%s\n", step + 1, kiln_number_exact(losses[step]).chars);
    }
    return KILN_OK;
}

static void write_site(FILE *stream, const kiln_values *loo, const char *site,
                       const kiln_value *k) {
    const kiln_value *elpd = kiln_values_find_in(loo, "elpd_loo", site),
                     *p = kiln_values_find_in(loo, "p_loo", site),
                     *observed = kiln_values_find_in(loo, "observed", site);
    for (int64_t i = 0; elpd && p && observed && i < k->element_count && !ferror(stream); i++) {
        if (isnan(k->elements[i])) continue;
        KILN_SCOPED_TEXT position = {0};
        kiln_text_add(&position, "%s", site);
        kiln_text_add_position(&position, kiln_value_shape(k), i);
        kiln_csv_write_cell(stream, kiln_text_string(&position), "");
        fprintf(stream, ",%s,%s,%s,%s\n", kiln_number_exact(elpd->elements[i]).chars,
                kiln_number_exact(p->elements[i]).chars, kiln_number_exact(k->elements[i]).chars,
                kiln_number_exact(observed->elements[i]).chars);
    }
}

kiln_status kiln_loo_write(FILE *stream, const void *loo) {
    fputs("name,elpd_loo,p_loo,pareto_k,observed\n", stream);
    for (int i = 0; i < kiln_values_count(loo); i++) {
        const kiln_value *array = kiln_values_at(loo, i);
        const char *site = kiln_value_name_in(array, "pareto_k");
        if (site) write_site(stream, loo, site, array);
    }
    return kiln_status_now();
}
