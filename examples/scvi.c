/* scVI (Lopez et al., 2018): an autoencoder of single cells' counts. Each cell gets a few latents,
 * and the decoder is told its batch, so that those need not explain the batches' differences.
 *
 *     scvi svi --data examples/data/cells.h5ad --steps 1000 --draws 100 --out cells
 *
 * Any .h5ad file will do whose X holds counts, and whose obs has a column named batch. */
#include <kiln/kiln.h>

enum { HIDDEN = 128, LATENTS = 10, MINIBATCH = 128 };

static int64_t minibatch(void) { return kiln_rows() < MINIBATCH ? kiln_rows() : MINIBATCH; }

static void model(void *context) {
    (void)context;
    int64_t genes = kiln_size(kiln_input("X"), 1);
    kiln_tensor dispersion = kiln_exp(kiln_param("log_dispersion", kiln_full(0.0, genes)));
    kiln_tensor shift = kiln_param("batch_shift", kiln_full(0.0, kiln_levels("batch"), HIDDEN));
    KILN_PLATE("cells", kiln_rows(), .batch = minibatch()) {
        kiln_tensor counts = kiln_subsample(kiln_input("X"), 0);
        kiln_tensor z = kiln_sample("z", kiln_iid(kiln_normal(0, 1), LATENTS));
        kiln_tensor hidden = kiln_add(kiln_linear("decoder", z, HIDDEN),
                                      kiln_take(shift, kiln_subsample(kiln_codes("batch"), 0), 0));
        hidden = kiln_relu(kiln_batch_norm("decoder.norm", hidden));
        /* An empty cell would make every mean 0. */
        kiln_tensor total = kiln_unsqueeze(kiln_maximum(kiln_sum(counts, -1), 1), -1);
        kiln_tensor log_share = kiln_log_softmax(kiln_linear("share", hidden, genes), -1);
        kiln_tensor mean = kiln_exp(kiln_add(kiln_log(total), log_share));
        kiln_distribution each = kiln_zero_inflated_logits(
            kiln_negative_binomial2(mean, dispersion), kiln_linear("extra_zeros", hidden, genes));
        kiln_observe("X", kiln_to_event(each, 1), counts);
    }
}

static void guide(void *context) {
    (void)context;
    KILN_PLATE("cells", kiln_rows(), .batch = minibatch()) {
        kiln_tensor counts = kiln_subsample(kiln_input("X"), 0);
        kiln_tensor hidden = kiln_linear("encoder", kiln_log1p(counts), HIDDEN);
        hidden = kiln_relu(kiln_batch_norm("encoder.norm", hidden));
        hidden = kiln_dropout("encoder.dropout", hidden, 0.1);
        kiln_tensor scale = kiln_add(kiln_softplus(kiln_linear("scale", hidden, LATENTS)), 1e-4);
        kiln_sample("z", kiln_to_event(kiln_normal(kiln_linear("loc", hidden, LATENTS), scale), 1));
    }
}

int main(int argc, char **argv) {
    return kiln_main(argc, argv, .model = model, .guide = guide,
                     .about = "scVI on an .h5ad file with counts in X, and batch in obs.");
}
