/* Three age classes of fish, known only by their lengths:
 *
 *     ./mixture svi --data data/fish.csv --out fit
 *
 * Each fish's class is summed out exactly during the fit, and drawn for the results. */
#include <kiln/kiln.h>

enum { CLASSES = 3 };

static void mixture(void *context) {
    (void)context;
    kiln_tensor share = kiln_sample("share", kiln_dirichlet(kiln_full(2.0, CLASSES)));
    /* Ordering the means gives each class one name in every fit. */
    kiln_tensor mean = kiln_sample("mean", kiln_iid(kiln_normal(20, 10), CLASSES),
                                   .constraint = kiln_ordered(CLASSES));
    kiln_tensor sd = kiln_sample("sd", kiln_iid(kiln_log_normal(0.5, 0.5), CLASSES));
    KILN_PLATE("fish", kiln_rows()) {
        kiln_tensor age = kiln_sample("age", kiln_categorical(share));
        kiln_observe("length", kiln_normal(kiln_take(mean, age, 0), kiln_take(sd, age, 0)),
                     kiln_input("length"));
    }
}

int main(int argc, char **argv) { return kiln_main(argc, argv, .model = mixture); }
