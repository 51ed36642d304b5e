/* Lets one text define a function for float32, float64 and vectors. Define K_FORM as 32, 64 or 0
 * (vectors), and include this before the text; it has no guard, since it is included for each.
 *
 * K_T is the type, K_F(name) the function k_name of that type, K_C(x) a constant, and K_BY(a, b)
 * chooses by precision. K_IF computes both of its sides. Conditions join by & and |. */
#undef K_T
#undef K_F
#undef K_C
#undef K_BY
#undef K_IF
#undef K_ANY_NONPOSITIVE

#if K_FORM == 32
#define K_T f32
#define K_F(name) k_##name##_f32
#define K_C(x) ((f32)(x))
#define K_BY(single, twice) single
#elif K_FORM == 64
#define K_T f64
#define K_F(name) k_##name##_f64
#define K_C(x) ((f64)(x))
#define K_BY(single, twice) twice
#else
#define K_T vreal
#define K_F(name) k_##name##_v
#define K_C(x) k_splat_v((k_real)(x))
#define K_BY K_BY_PRECISION
#endif

#if K_FORM
#define K_IF(condition, yes, no) K_F(choose)(condition, yes, no)
#define K_ANY_NONPOSITIVE(x) ((x) <= 0)
#else
#define K_IF k_select_v
#define K_ANY_NONPOSITIVE k_any_nonpositive_v
#endif

#undef K_FORM
