/* Scores that tasters gave to wines, with an effect for each taster and each wine:
 *
 *     ./crossed_effects svi --data data/tastings.csv --out fit
 *     ./crossed_effects predict --fit fit --data data/new_tastings.csv
 *
 * Prediction matches tasters and wines by label. The effect of one that the fit never saw is drawn
 * from the fitted population, so that score is less certain. */
#include <kiln/kiln.h>

/* The effect of each row's level of the column. */
static kiln_tensor effect_of(const char *column, const char *site, kiln_tensor spread) {
    kiln_tensor effects = {0};
    KILN_PLATE(column, kiln_levels(column)) {
        effects = kiln_sample(site, kiln_normal(0, spread));
    }
    return kiln_take(effects, kiln_codes(column), 0);
}

static void tastings(void *context) {
    (void)context;
    kiln_tensor typical = kiln_sample("typical", kiln_normal(5, 5));
    kiln_tensor taster_sd = kiln_sample("taster_sd", kiln_half_normal(2));
    kiln_tensor wine_sd = kiln_sample("wine_sd", kiln_half_normal(2));
    kiln_tensor noise = kiln_sample("noise", kiln_half_normal(2));
    kiln_tensor generosity = effect_of("taster", "generosity", taster_sd);
    kiln_tensor quality = effect_of("wine", "quality", wine_sd);
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("score", kiln_normal(kiln_add(typical, generosity, quality), noise),
                     kiln_input("score"));
    }
}

int main(int argc, char **argv) { return kiln_main(argc, argv, .model = tastings); }
