/* Latent Dirichlet allocation, on a table with a row for each word of each document:
 *
 *     ./topics svi --data data/words.csv --guide normal --out fit
 *
 * Each word's topic is summed out exactly. In the summary, chance[oven,0] is the probability of
 * "oven" in topic 0. The topics come in no particular order. */
#include <kiln/kiln.h>

enum { TOPICS = 3 };

static void topics(void *context) {
    (void)context;
    int64_t words = kiln_levels("word");
    kiln_tensor vocabulary = {0}, mix = {0};
    KILN_PLATE("topics", TOPICS) {
        vocabulary = kiln_sample("vocabulary", kiln_dirichlet(kiln_full(0.5, words)));
    }
    KILN_PLATE("document", kiln_levels("document")) {
        mix = kiln_sample("mix", kiln_dirichlet(kiln_full(0.5, TOPICS)));
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor own_mix = kiln_take(mix, kiln_codes("document"), 0);
        kiln_tensor topic = kiln_sample("topic", kiln_categorical(own_mix));
        kiln_observe("word", kiln_categorical(kiln_take(vocabulary, topic, 0)), kiln_codes("word"));
    }
    /* A plate that is named after a column labels the results with that column's words. */
    KILN_PLATE("word", words) {
        kiln_deterministic("chance", kiln_subsample(kiln_transpose(vocabulary, 0, 1), 0));
    }
}

int main(int argc, char **argv) { return kiln_main(argc, argv, .model = topics); }
