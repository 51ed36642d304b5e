/* The macros behind keyword arguments and blocks. Nothing here is meant for direct use. */
#ifndef KILN_KEYWORDS_H
#define KILN_KEYWORDS_H

#include <kiln/tensor.h>

/* Ends the block that a `kiln_*_enter` call began, given that call's result. */
KILN_API void kiln_leave(const int *block);

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are names, types and designators. */
/* Keywords are assigned one by one. Unlike an initialiser, that works in C++ in any order, and
 * refuses a bare number for a tensor, which brace elision would take for the handle's id. */
#define KILN_SET0_(o, first)
#define KILN_SET1_(o, first, a) (void)(o a);
#define KILN_SET2_(o, first, a, b) (void)(o a); (void)(o b);
#define KILN_SET3_(o, first, a, ...) (void)(o a); KILN_SET2_(o, 0, __VA_ARGS__)
#define KILN_SET4_(o, first, a, ...) (void)(o a); KILN_SET3_(o, 0, __VA_ARGS__)
#define KILN_SET5_(o, first, a, ...) (void)(o a); KILN_SET4_(o, 0, __VA_ARGS__)
#define KILN_SET6_(o, first, a, ...) (void)(o a); KILN_SET5_(o, 0, __VA_ARGS__)
#define KILN_SET7_(o, first, a, ...) (void)(o a); KILN_SET6_(o, 0, __VA_ARGS__)
#define KILN_SET8_(o, first, a, ...) (void)(o a); KILN_SET7_(o, 0, __VA_ARGS__)
#define KILN_SET9_(o, first, a, ...) (void)(o a); KILN_SET8_(o, 0, __VA_ARGS__)
#define KILN_SET10_(o, first, a, ...) (void)(o a); KILN_SET9_(o, 0, __VA_ARGS__)
#define KILN_SET11_(o, first, a, ...) (void)(o a); KILN_SET10_(o, 0, __VA_ARGS__)
#define KILN_SET12_(o, first, a, ...) (void)(o a); KILN_SET11_(o, 0, __VA_ARGS__)
#define KILN_FOURTEENTH_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, ...) n
#define KILN_SET_(o, ...) KILN_FOURTEENTH_(__VA_ARGS__, KILN_SET12_, KILN_SET11_, KILN_SET10_, \
    KILN_SET9_, KILN_SET8_, KILN_SET7_, KILN_SET6_, KILN_SET5_, \
    KILN_SET4_, KILN_SET3_, KILN_SET2_, KILN_SET1_, KILN_SET0_, 0)(o, __VA_ARGS__)

#define KILN_FIRST_OF_(first, ...) first
#define KILN_FIRST_(...) KILN_FIRST_OF_(__VA_ARGS__, 0)
#define KILN_SPREAD_(...) __VA_ARGS__
#define KILN_CALL_AS_(o, function, type, positional, ...) __extension__({ \
    type o; \
    __builtin_memset(&o, 0, sizeof o); \
    o.struct_size = sizeof o; \
    KILN_SET_(o, __VA_ARGS__) \
    function(KILN_SPREAD_ positional &o); })
/* Calls `function` with `positional`, a list in parentheses with a comma after each item, and a
 * `type` filled from the keywords that follow the first variadic argument. */
#define KILN_CALL_(...) KILN_CALL_AS_(KILN_JOIN(kiln_keywords_, __COUNTER__), __VA_ARGS__)

/* Runs the statement after it once. The cleanup pops the block however control leaves it. */
#define KILN_SCOPE_AS_(block, enter) \
    for (int block __attribute__((cleanup(kiln_leave), unused)) = (enter), \
         KILN_JOIN(block, _once) = 1; KILN_JOIN(block, _once); KILN_JOIN(block, _once) = 0)
#define KILN_SCOPE_(enter) KILN_SCOPE_AS_(KILN_JOIN(kiln_block_, __COUNTER__), enter)
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

#endif
