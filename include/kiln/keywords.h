/* The macros behind keyword arguments and blocks. Nothing here is meant for direct use. */
#ifndef KILN_KEYWORDS_H
#define KILN_KEYWORDS_H

#include <kiln/tensor.h>

/* Ends the block that a `kiln_*_enter` call began, given that call's result. */
KILN_API void kiln_leave(const int *block);

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are names, types and designators. */
/* KILN_EACH_(set, o, first, a, b) is set(o, a) set(o, b). */
#define KILN_EACH0_(set, o, first)
#define KILN_EACH1_(set, o, first, a) set(o, a)
#define KILN_EACH2_(set, o, first, a, ...) set(o, a) KILN_EACH1_(set, o, 0, __VA_ARGS__)
#define KILN_EACH3_(set, o, first, a, ...) set(o, a) KILN_EACH2_(set, o, 0, __VA_ARGS__)
#define KILN_EACH4_(set, o, first, a, ...) set(o, a) KILN_EACH3_(set, o, 0, __VA_ARGS__)
#define KILN_EACH5_(set, o, first, a, ...) set(o, a) KILN_EACH4_(set, o, 0, __VA_ARGS__)
#define KILN_EACH6_(set, o, first, a, ...) set(o, a) KILN_EACH5_(set, o, 0, __VA_ARGS__)
#define KILN_EACH7_(set, o, first, a, ...) set(o, a) KILN_EACH6_(set, o, 0, __VA_ARGS__)
#define KILN_EACH8_(set, o, first, a, ...) set(o, a) KILN_EACH7_(set, o, 0, __VA_ARGS__)
#define KILN_EACH9_(set, o, first, a, ...) set(o, a) KILN_EACH8_(set, o, 0, __VA_ARGS__)
#define KILN_EACH10_(set, o, first, a, ...) set(o, a) KILN_EACH9_(set, o, 0, __VA_ARGS__)
#define KILN_EACH11_(set, o, first, a, ...) set(o, a) KILN_EACH10_(set, o, 0, __VA_ARGS__)
#define KILN_EACH12_(set, o, first, a, ...) set(o, a) KILN_EACH11_(set, o, 0, __VA_ARGS__)
#define KILN_EACH13_(set, o, first, a, ...) set(o, a) KILN_EACH12_(set, o, 0, __VA_ARGS__)
#define KILN_EACH14_(set, o, first, a, ...) set(o, a) KILN_EACH13_(set, o, 0, __VA_ARGS__)
#define KILN_EACH15_(set, o, first, a, ...) set(o, a) KILN_EACH14_(set, o, 0, __VA_ARGS__)
#define KILN_EACH16_(set, o, first, a, ...) set(o, a) KILN_EACH15_(set, o, 0, __VA_ARGS__)
#define KILN_EACH17_(set, o, first, a, ...) set(o, a) KILN_EACH16_(set, o, 0, __VA_ARGS__)
#define KILN_EACH18_(set, o, first, a, ...) set(o, a) KILN_EACH17_(set, o, 0, __VA_ARGS__)
#define KILN_EACH19_(set, o, first, a, ...) set(o, a) KILN_EACH18_(set, o, 0, __VA_ARGS__)
#define KILN_EACH20_(set, o, first, a, ...) set(o, a) KILN_EACH19_(set, o, 0, __VA_ARGS__)
#define KILN_EACH21_(set, o, first, a, ...) set(o, a) KILN_EACH20_(set, o, 0, __VA_ARGS__)
#define KILN_EACH22_(set, o, first, a, ...) set(o, a) KILN_EACH21_(set, o, 0, __VA_ARGS__)
#define KILN_EACH23_(set, o, first, a, ...) set(o, a) KILN_EACH22_(set, o, 0, __VA_ARGS__)
#define KILN_EACH24_(set, o, first, a, ...) set(o, a) KILN_EACH23_(set, o, 0, __VA_ARGS__)
#define KILN_26TH_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, \
    ...) z
#define KILN_EACH_(set, o, ...) KILN_26TH_(__VA_ARGS__, KILN_EACH24_, KILN_EACH23_, KILN_EACH22_, \
    KILN_EACH21_, KILN_EACH20_, KILN_EACH19_, KILN_EACH18_, KILN_EACH17_, KILN_EACH16_, \
    KILN_EACH15_, KILN_EACH14_, KILN_EACH13_, KILN_EACH12_, KILN_EACH11_, KILN_EACH10_, \
    KILN_EACH9_, KILN_EACH8_, KILN_EACH7_, KILN_EACH6_, KILN_EACH5_, KILN_EACH4_, KILN_EACH3_, \
    KILN_EACH2_, KILN_EACH1_, KILN_EACH0_, 0)(set, o, __VA_ARGS__)

/* Keywords are assigned one by one. Unlike an initialiser, that works in C++ in any order, and
 * never lets brace elision take a bare number for a tensor's id. */
#define KILN_SET_(o, keyword) (void)(o keyword);

/* The same for options whose tensors `a` and `b` may be given as numbers. `probe` is a union of an int
 * and all the keywords. C cannot assign a number to a struct, but in an initialiser, which is never
 * run, a number fills half a tensor and the 0 after it the rest, so no second element begins. */
#ifdef __cplusplus
#define KILN_SET_NUMBER_(o, probe, a, keyword) KILN_SET_(o, keyword)
#define KILN_SET_NUMBERS_(o, probe, a, b, keyword) KILN_SET_(o, keyword)
#else
#ifdef __clang__
#define KILN_ALLOW_PROBE_ _Pragma("clang diagnostic ignored \"-Weverything\"")
#else
#define KILN_ALLOW_PROBE_ _Pragma("GCC diagnostic ignored \"-Wmissing-braces\"") \
    _Pragma("GCC diagnostic ignored \"-Wmissing-field-initializers\"")
#endif
#define KILN_SET_PROBED_(o, probe, keyword) \
    _Pragma("GCC diagnostic push") KILN_ALLOW_PROBE_ \
    typedef __typeof__((probe[]){[0] keyword, 0}) KILN_JOIN(o, _probed); \
    _Pragma("GCC diagnostic pop") \
    enum { KILN_JOIN(o, _bare) = sizeof(KILN_JOIN(o, _probed)) == sizeof(probe) }; \
    KILN_SET_(__builtin_choose_expr(KILN_JOIN(o, _bare), KILN_JOIN(o, _number), o), keyword)
#define KILN_NO_NUMBER_ (-__DBL_MAX__)
#define KILN_LIFT_NUMBER_(o, field) if (KILN_JOIN(o, _number).field != KILN_NO_NUMBER_) \
    o.field = kiln_scalar(KILN_JOIN(o, _number).field);
#define KILN_SET_NUMBER_(o, probe, a, keyword) { \
    struct { double a; } KILN_JOIN(o, _number) = {KILN_NO_NUMBER_}; \
    KILN_SET_PROBED_(o, probe, keyword) KILN_LIFT_NUMBER_(o, a) }
#define KILN_SET_NUMBERS_(o, probe, a, b, keyword) { \
    struct { double a, b; } KILN_JOIN(o, _number) = {KILN_NO_NUMBER_, KILN_NO_NUMBER_}; \
    KILN_SET_PROBED_(o, probe, keyword) KILN_LIFT_NUMBER_(o, a) KILN_LIFT_NUMBER_(o, b) }
#endif

#define KILN_FIRST_OF_(first, ...) first
#define KILN_FIRST_(...) KILN_FIRST_OF_(__VA_ARGS__, 0)
#define KILN_SPREAD_(...) __VA_ARGS__
/* Every struct of options begins with its size. */
#define KILN_FILL_(o, set, type, ...) \
    type o; \
    __builtin_memset(&o, 0, sizeof o); \
    *(size_t *)(void *)&o = sizeof o; \
    KILN_EACH_(set, o, __VA_ARGS__)
#define KILN_CALL_AS_(o, set, function, type, positional, ...) __extension__({ \
    KILN_FILL_(o, set, type, __VA_ARGS__) \
    function(KILN_SPREAD_ positional &o); })
/* Calls `function` with `positional`, a list in parentheses with a comma after each item, and a
 * `type` filled from the keywords that follow the first variadic argument. */
#define KILN_CALL_(...) KILN_CALL_SETTING_(KILN_SET_, __VA_ARGS__)
#define KILN_CALL_SETTING_(...) KILN_CALL_AS_(KILN_JOIN(kiln_keywords_, __COUNTER__), __VA_ARGS__)

/* A `type` filled from keywords, as a value. A compound literal among them may hold commas in C.
 * An initialiser or a copy leaves padding unset, so such a type spells its own as `reserved_` bytes.
 * Programs built for 0.1.0 have garbage there: a new keyword goes after them, never in their place. */
#ifdef __cplusplus
#define KILN_OPTIONS_AS_(o, ...) __extension__({ KILN_FILL_(o, KILN_SET_, __VA_ARGS__) o; })
#define KILN_OPTIONS_(type, ...) \
    KILN_OPTIONS_AS_(KILN_JOIN(kiln_keywords_, __COUNTER__), type, 0, __VA_ARGS__)
#else
#define KILN_OPTIONS_(type, ...) (__extension__(type){.struct_size = sizeof(type), __VA_ARGS__})
#endif

/* Runs the statement after it once. The cleanup pops the block however control leaves it. */
#define KILN_SCOPE_AS_(block, enter) \
    for (int block __attribute__((cleanup(kiln_leave), unused)) = (enter), \
         KILN_JOIN(block, _once) = 1; KILN_JOIN(block, _once); KILN_JOIN(block, _once) = 0)
#define KILN_SCOPE_(enter) KILN_SCOPE_AS_(KILN_JOIN(kiln_block_, __COUNTER__), enter)
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

#endif
