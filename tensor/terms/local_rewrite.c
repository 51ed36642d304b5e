/* A rewrite that keeps its images in a hash table. */
#include "tensor/terms/local_rewrite.h"

typedef struct image {
    kiln_term *of, *is;
} image;

static bool is_image_of(const void *item, const void *term) {
    return ((const image *)item)->of == term;
}

static uint64_t hash_of(const kiln_term *term) { return kiln_hash_word(0, (uint64_t)term->id); }

static image *image_of(const kiln_table *images, const kiln_term *term) {
    return kiln_table_find(images, hash_of(term), is_image_of, term);
}

static void reach(kiln_terms *terms, kiln_table *images, kiln_term_list *list, kiln_term *term) {
    if (image_of(images, term)) return;
    image *made = KILN_NEW(&terms->arena, image, 1);
    made->of = term;
    kiln_table_add(images, &terms->arena, hash_of(term), made);
    kiln_term_list_add(terms, list, term);
}

kiln_term *kiln_term_rewrite(kiln_terms *terms, kiln_term *x, kiln_rule *rule, void *context) {
    kiln_table images = {0};
    kiln_term_list list = {0};
    reach(terms, &images, &list, x);
    for (int k = 0; k < list.count; k++)
        for (int i = 0; i < list.items[k]->arity; i++)
            reach(terms, &images, &list, list.items[k]->in[i]);
    kiln_terms_sort(list);
    for (int k = 0; k < list.count; k++) {
        kiln_term *old = list.items[k], *in[1 + KILN_MAX_AXES] = {0};
        for (int i = 0; i < old->arity; i++) in[i] = image_of(&images, old->in[i])->is;
        kiln_term *made = rule(terms, old, in, context);
        image_of(&images, old)->is = made ? made : kiln_term_rebuild(terms, old, in);
    }
    return image_of(&images, x)->is;
}
