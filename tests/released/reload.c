/* Opens a checkpoint from C, and prints its steps and its guide's draws of the slope. */
#include "homes.h"

#include <stdio.h>

int main(void) {
    kiln_data *data = kiln_data_read("homes.csv");
    kiln_svi *fit = kiln_svi_load("homes_0.1.0/fit.safetensors", .model = homes, .data = data,
                                  .device = "reference");
    kiln_draws *draws = fit ? kiln_svi_draws(fit, 4000) : NULL;
    kiln_summary slope;
    bool drawn = draws && kiln_drawn_summary(kiln_draws_find(draws, "slope"), 0, &slope) == KILN_OK;
    if (drawn && kiln_svi_warning(fit, 0)) printf("warning,%s\n", kiln_svi_warning(fit, 0));
    if (drawn)
        printf("steps,%lld\nslope,%g\nsd,%g\n", (long long)kiln_svi_steps(fit), slope.mean,
               slope.sd);
    else
        fprintf(stderr, "%s\n", kiln_error());
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    return !drawn;
}
