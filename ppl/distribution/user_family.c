/* Distributions of a user's own family, whose descriptor is checked before it is trusted. */
#include "base/options.h"
#include "ppl/distribution/distribution.h"

static void check_argument(const char *owner, const kiln_argument *argument, int index) {
    const char *problem = NULL;
    if ((unsigned)argument->rule > KILN_RULE_POSITIVE_DEFINITE)
        problem = "has a rule that is none of KILN_RULE_*";
    else if (argument->event_rank < kiln_rule_rank(argument->rule))
        problem = "needs an .event_rank of 1 for a rule about vectors, 2 for one about matrices, "
                  "and never below 0";
    else if (argument->rule == KILN_RULE_ABOVE_PREVIOUS &&
             (index == 0 || argument[-1].event_rank != argument->event_rank))
        problem = "has KILN_RULE_ABOVE_PREVIOUS, but no argument of its event rank before it";
    else if (argument->test && !argument->must_be)
        problem = "has a .test, and so needs .must_be";
    if (problem) kiln_fail("%s's %s %s", owner, argument->name, problem);
}

bool kiln_arguments_check(const char *owner, const kiln_argument *arguments, int count) {
    int declared = 0;
    while (declared < KILN_MAX_ARGUMENTS && arguments[declared].name) declared++;
    if (count != declared)
        kiln_fail("%s takes %d arguments, but was given %d", owner, declared, count);
    for (int i = 0; i < declared && !kiln_failed(); i++) check_argument(owner, &arguments[i], i);
    return !kiln_failed();
}

static bool check_family(const kiln_family *family, int count) {
    if (!family->name || !family->log_prob || !family->support == !family->support_of)
        kiln_fail("a family needs a .name, a .log_prob, and one of .support and .support_of");
    else if (family->event_rank < 0 || family->event_rank > 2)
        kiln_fail("%s's .event_rank is %d, but must be 0, 1 or 2", family->name,
                  family->event_rank);
    return !kiln_failed() && kiln_arguments_check(family->name, family->arguments, count);
}

kiln_distribution kiln_distribution_from(const kiln_family *family, size_t family_size, int count,
                                         const kiln_tensor *arguments) {
    if (!family || (count > 0 && !arguments)) {
        kiln_fail("kiln_distribution_of needs a family and its arguments, not NULL");
        return (kiln_distribution){0};
    }
    /* A program built with other headers has a shorter or longer descriptor. */
    if (family_size != sizeof *family) {
        kiln_family *own = kiln_graph_alloc(sizeof *own);
        if (!own ||
            !kiln_read_keywords("kiln_distribution_of", own, sizeof *own, family, family_size))
            return (kiln_distribution){0};
        family = own;
    }
    if (!check_family(family, count)) return (kiln_distribution){0};
    kiln_distribution made = kiln_distribution_make(family, arguments, (kiln_constraint){0});
    if (made.density && kiln_constraint_event_rank(made.density->support) > made.density->core_rank)
        kiln_fail("%s's .event_rank is less than that of its support", family->name);
    return kiln_failed() ? (kiln_distribution){0} : made;
}
