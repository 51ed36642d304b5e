/* Reading the `auto_guide` option, and giving each latent its family. The option is a list, between
 * commas, of entries SITE=FAMILY and of at most one bare family, for all other sites. */
#include "inference/runtime/entries.h"
#include "inference/svi/guides/multilevel/multilevel.h"

#include <inttypes.h>
#include <string.h>

/* A full-rank step multiplies two square matrices, which at 200 is 16 million operations. A
 * low-rank one costs about as much at 30,000. */
enum { AUTO_FULL_RANK = 200, AUTO_LOW_RANK = 30000, SMALL_PLATE = 128 };
/* Independence suits the states of a series so badly that they are worth eight times the cost. */
enum { AUTO_FULL_RANK_SERIES = 400 };

/* The richest first. */
static const kiln_guide_family *const families[] = {&kiln_guide_flow,      &kiln_guide_laplace,
                                                    &kiln_guide_full_rank, &kiln_guide_low_rank,
                                                    &kiln_guide_normal,    &kiln_guide_map};
enum { FAMILIES = sizeof families / sizeof *families };

const kiln_guide_family *kiln_guide_family_named(const char *name) {
    for (int i = 0; i < FAMILIES; i++)
        if (strcmp(name, families[i]->name) == 0) return families[i];
    return NULL;
}

/* NULL for the choices that cover all sites, which only the bare entry may be. */
static const kiln_guide_family *family_of(const kiln_entry *entry) {
    const kiln_guide_family *family = kiln_guide_family_named(entry->value);
    if (family) return family;
    if (entry->name[0] ||
        (strcmp(entry->value, "auto") != 0 && strcmp(entry->value, KILN_UNSTRUCTURED) != 0))
        kiln_fail("there is no automatic guide '%s'%s; choose %snormal, full-rank, low-rank, flow, "
                  "laplace or map",
                  entry->value, entry->name[0] ? " for a named site" : "",
                  entry->name[0] ? "" : "auto, multilevel (by itself), unstructured, ");
    return NULL;
}

kiln_status kiln_autoguide_check(const char *choice) {
    int bare = 0;
    if (strcmp(choice, kiln_guide_multilevel.name) == 0) return KILN_OK;
    for (kiln_entry entry; kiln_entry_next(&choice, "guide", &entry);) {
        family_of(&entry);
        if (!entry.name[0] && ++bare > 1)
            kiln_fail("the guide's list has two families for the sites that it does not name; "
                      "write the others as SITE=%s",
                      entry.value);
    }
    return kiln_status_now();
}

/* A scan's steps are never split or subsampled, however many they are. */
static bool is_scan(const kiln_plate *plate) { return plate && plate->dim == 0; }

bool kiln_has_rows(const kiln_tracer *tracer, const kiln_plate *const axes[KILN_MAX_RANK]) {
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) {
        const kiln_plate *plate = axes[axis];
        if (plate && !is_scan(plate) &&
            (plate->size > SMALL_PLATE || plate->shard == KILN_ALWAYS ||
             kiln_tracer_plate(tracer, plate->name)->wanted_batch < plate->size))
            return true;
    }
    return false;
}

/* ---- Named sites ---- */

static void check_joinable(const kiln_tracer *tracer, const kiln_guide_latent *own) {
    const kiln_site *site = own->surveyed;
    const char *obstacle = kiln_given(site->mask) ? "is masked" : NULL;
    for (int axis = 0; axis < site->rank; axis++) {
        const kiln_plate *plate = site->axes[axis];
        if (plate && kiln_tracer_plate(tracer, plate->name)->wanted_batch < plate->size)
            obstacle = "lies in a subsampled plate";
    }
    if (obstacle)
        kiln_fail("site '%s' %s, so a %s guide cannot join it; choose normal or map for it",
                  site->name, obstacle, own->family->name);
}

/* The first entry that matches a site is the one that counts. */
static void assign_named(kiln_autoguide *guide, const kiln_tracer *tracer,
                         const kiln_entry *entry) {
    const kiln_guide_family *family = family_of(entry);
    bool matched = false;
    for (kiln_guide_latent *own = guide->latents; family && own < guide->latents + guide->count;
         own++) {
        if (!kiln_entry_matches(entry, own->surveyed->name)) continue;
        matched = true;
        if (own->family) continue;
        own->family = family->prefix && own->count == 0 ? &kiln_guide_normal : family;
        if (own->family->prefix) check_joinable(tracer, own);
    }
    if (!matched)
        kiln_fail("the guide's list names '%s', which is no continuous latent site of the model",
                  entry->name);
}

/* ---- The others ---- */

bool kiln_is_global_latent(const kiln_tracer *tracer, const kiln_guide_latent *own) {
    const kiln_site *site = own->surveyed;
    return own->count > 0 && !kiln_given(site->mask) && !kiln_has_rows(tracer, site->axes);
}

static bool is_open_global(const kiln_tracer *tracer, const kiln_guide_latent *own, bool plated) {
    return !own->family && kiln_is_global_latent(tracer, own) &&
           (plated || !own->surveyed->plate_count);
}

/* Joins the global latents that have no family yet; if they are more than `most`, only those
 * outside all plates. Returns how many elements those are if even they are too many, else 0. */
static int64_t join(kiln_autoguide *guide, const kiln_tracer *tracer,
                    const kiln_guide_family *family, int64_t most) {
    kiln_guide_latent *end = guide->latents + guide->count;
    int64_t size = 0;
    for (int plated = 1; plated >= 0; plated--) {
        size = 0;
        for (const kiln_guide_latent *own = guide->latents; own < end; own++)
            if (own->family == family || is_open_global(tracer, own, plated)) size += own->count;
        if (size > most) continue;
        for (kiln_guide_latent *own = guide->latents; own < end; own++)
            if (is_open_global(tracer, own, plated)) own->family = family;
        return 0;
    }
    return size;
}

static void check_sizes(const kiln_autoguide *guide, const kiln_guide_family *bare,
                        int64_t left_over) {
    for (int i = 0; i < FAMILIES; i++) {
        if (!families[i]->prefix) continue;
        int64_t size = families[i] == bare ? left_over : 0;
        int64_t joined = 0;
        for (int at = 0; at < guide->count; at++)
            if (guide->latents[at].family == families[i]) joined += guide->latents[at].count;
        if (joined > size) size = joined;
        if (size > families[i]->most)
            kiln_fail("a %s guide can join %" PRId64 " latents, but would have %" PRId64
                      "; choose low-rank or normal, for all sites or for the large ones",
                      families[i]->name, families[i]->most, size);
    }
}

static int64_t most_full_rank(const kiln_autoguide *guide, const kiln_tracer *tracer) {
    int64_t size = 0;
    bool series = false;
    for (const kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count;
         own++) {
        if (!is_open_global(tracer, own, true)) continue;
        size += own->count;
        series |= is_scan(own->surveyed->axes[0]);
    }
    return series && size <= AUTO_FULL_RANK_SERIES ? AUTO_FULL_RANK_SERIES : AUTO_FULL_RANK;
}

static const char *richest_name(const kiln_autoguide *guide) {
    for (int i = 0; i < FAMILIES; i++)
        for (int at = 0; at < guide->count; at++)
            if (guide->latents[at].family == families[i]) return families[i]->name;
    return kiln_guide_normal.name;
}

static void choose_unstructured(kiln_autoguide *guide, const kiln_tracer *tracer,
                                const char *choice) {
    const kiln_guide_family *bare = NULL;
    bool mixed = false;
    for (kiln_entry entry; kiln_entry_next(&choice, "guide", &entry);) {
        if (entry.name[0])
            assign_named(guide, tracer, &entry);
        else
            bare = family_of(&entry);
        mixed |= entry.name[0] != 0;
    }
    int64_t left_over = bare && bare->prefix ? join(guide, tracer, bare, bare->most) : 0;
    if (!bare) {
        join(guide, tracer, &kiln_guide_full_rank, most_full_rank(guide, tracer));
        join(guide, tracer, &kiln_guide_low_rank, AUTO_LOW_RANK);
    }
    check_sizes(guide, bare, left_over);
    for (kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count; own++)
        if (!own->family) own->family = bare && !bare->prefix ? bare : &kiln_guide_normal;
    guide->name = mixed ? "mixed" : richest_name(guide);
}

void kiln_guide_choose(kiln_autoguide *guide, const kiln_computation *plan,
                       const kiln_svi_options *options) {
    const char *choice = options->auto_guide, *obstacle = NULL;
    bool named = strcmp(choice, kiln_guide_multilevel.name) == 0;
    if (plan->svi->probing)
        return choose_unstructured(guide, plan->tracer, named ? "auto" : choice);
    if (!plan->svi->default_steps)
        obstacle = "its optimizer, its objective or sparse updates were prescribed";
    else if (named || strcmp(choice, "auto") == 0)
        guide->multilevel = kiln_multilevel_find(guide, plan->tracer, &obstacle);
    if (guide->multilevel)
        guide->name = kiln_guide_multilevel.name;
    else if (named)
        kiln_fail("the multilevel guide does not suit this fit, since %s; choose auto", obstacle);
    else
        choose_unstructured(guide, plan->tracer, choice);
}
