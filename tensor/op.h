/* The primitive ops, shared by the graph that models build and the terms it is lowered to. */
#ifndef KILN_TENSOR_OP_H
#define KILN_TENSOR_OP_H

#include <stdbool.h>

/* These numbers enter the hash of a model's formulas, which checkpoints store. If one changes,
 * older fits still resume, but with a warning, and are no longer known to have converged. */
typedef enum kiln_op {
    /* Elementwise: everything about these is in their row of the table. */
    KILN_OP_NEG,
    KILN_OP_ABS,
    KILN_OP_SQUARE,
    KILN_OP_RECIPROCAL,
    KILN_OP_SQRT,
    KILN_OP_EXP,
    KILN_OP_EXPM1,
    KILN_OP_LOG,
    KILN_OP_LOG1P,
    KILN_OP_SIGMOID,
    KILN_OP_SOFTPLUS,
    KILN_OP_TANH,
    KILN_OP_SIN,
    KILN_OP_COS,
    KILN_OP_ERF,
    KILN_OP_FLOOR,
    KILN_OP_LGAMMA,
    KILN_OP_DIGAMMA,
    KILN_OP_TRIGAMMA,
    KILN_OP_POISON,
    KILN_OP_ADD,
    KILN_OP_SUB,
    KILN_OP_MUL,
    KILN_OP_DIV,
    KILN_OP_POW,
    KILN_OP_MINIMUM,
    KILN_OP_MAXIMUM,
    KILN_OP_LOG_GAMMA_SLOPE,
    KILN_OP_TAN,
    KILN_OP_ASIN,
    KILN_OP_ACOS,
    KILN_OP_ATAN2,
    KILN_OP_SINH,
    KILN_OP_COSH,
    KILN_OP_ASINH,
    KILN_OP_ACOSH,
    KILN_OP_ATANH,
    KILN_OP_ERFC,
    KILN_OP_ERFCX,
    KILN_OP_ERFINV,
    KILN_OP_NORMAL_LOG_CDF,
    KILN_OP_NORMAL_ICDF,
    KILN_OP_I0E,
    KILN_OP_I1E,
    KILN_OP_GAMMA_LOGIT, /* these five: see kernels/incomplete.h */
    KILN_OP_GAMMA_QUANTILE,
    KILN_OP_BETA_LOGIT,
    KILN_OP_BETA_LOGIT_SLOPE,
    KILN_OP_BETA_QUANTILE,
    KILN_OP_STIRLING, /* these six: see kernels/saddle.h */
    KILN_OP_STIRLING_SLOPE,
    KILN_OP_LOG_RATIO,
    KILN_OP_DEVIANCE,
    KILN_OP_POISSON_DEVIANCE,
    KILN_OP_DISPERSED_DEVIANCE,
    KILN_OP_KEEP_POSITIVE, /* these two move a draw that rounded to an end of its support */
    KILN_OP_KEEP_BELOW_ONE,
    KILN_OP_SLOPED, /* in[0], whose derivative in in[1] is in[2] */
    KILN_OP_FLOOR_DIV,
    KILN_OP_MOD,
    KILN_OP_EQ,
    KILN_OP_LT,
    KILN_OP_LE,
    KILN_OP_ISNAN,
    KILN_OP_AND,
    KILN_OP_OR,
    KILN_OP_NOT,
    KILN_OP_WHERE,
    KILN_OP_CAST,
    KILN_OP_DETACH,
    KILN_OP_HOLD,      /* a point for gradients, which no rewrite looks through */
    KILN_OP_COPY,      /* its operand, spread over all of its own axes */
    KILN_OP_NEXT,      /* such a copy that is a variable's value after the step */
    KILN_OP_LOCAL_ROW, /* a minibatch's row, which lies on the worker that holds its stratum */
    /* Draws, from (element, particle, step, key) and at most two parameters. */
    KILN_OP_UNIFORM,
    KILN_OP_NORMAL,
    KILN_OP_LOG_GAMMA,
    KILN_OP_POISSON,
    KILN_OP_BINOMIAL,
    KILN_OP_VON_MISES,
    KILN_OP_BITS,
    /* Leaves. */
    KILN_OP_CONSTANT,
    KILN_OP_STEP,
    KILN_OP_SEED,
    KILN_OP_PARTICLE, /* 0, until the batching pass gives it an axis */
    KILN_OP_IOTA,     /* the global position along an axis */
    KILN_OP_SIZE,     /* the global size of an axis */
    KILN_OP_ARRAY,
    KILN_OP_VARIABLE,
    KILN_OP_TABLE, /* integers that one worker derived from its rows */
    /* Across axes. */
    KILN_OP_SUM,
    KILN_OP_MAX,
    KILN_OP_GATHER,
    KILN_OP_SCATTER,
    KILN_OP_UNUSED, /* free for the next op that is not elementwise */
    KILN_OP_PUT,    /* writes rows of a variable when the step commits */
    KILN_OP_ALL_REDUCE,
    /* In order along an axis. */
    KILN_OP_CHOLESKY,
    KILN_OP_SOLVE,
    KILN_OP_CARRY,   /* within a scan's body, a carried value as the step finds it */
    KILN_OP_RECUR,   /* a carry, its first and next values, and the scan's other carries */
    KILN_OP_SCAN,    /* runs a list of those */
    KILN_OP_HISTORY, /* what one carry of a scan holds after each step */
    /* Only in the graph: lowering turns these into index arithmetic or runs a pass. */
    KILN_OP_VIEW,
    KILN_OP_RESHAPE,
    KILN_OP_TAKE,
    KILN_OP_PICK,
    KILN_OP_SEGMENT_SUM,
    KILN_OP_CHOICE,
    KILN_OP_CHOICE_SUM,
    KILN_OP_CHOICE_MAX,
    KILN_OP_LABEL,
    KILN_OP_GRAD,
    KILN_OP_PARTICLES,
    KILN_OP_TIME,
    KILN_OP_STACK,
    /* Made by the rewrites for a machine, and computed by a library or a kernel of their own. */
    KILN_OP_CONTRACT,       /* in[0] times in[1], summed */
    KILN_OP_FACTOR,         /* a Cholesky factor; a library leaves anything above its diagonal */
    KILN_OP_FACTOR_STATUS,  /* 0 where a library's factor exists */
    KILN_OP_FACTOR_INVERSE, /* the transposed inverse of a tiled factor */
    KILN_OP_SUBSTITUTE,     /* a triangular solve */
    KILN_OP_SORT,           /* keys in order, each with its position in the low bits */
    KILN_OP_RUN_STARTS,     /* for each possible key, where its run starts among those, or -1;
                             * or, if its value is 1, for each position, where its key's run does */
    KILN_OP_RUN_SUMS,       /* at each run's start, the sum of in[0] at its positions */
    KILN_OP_PREFIX, /* h = in[0] h + in[1] along `axis`, from 0; backward if its value is 1 */
    KILN_OP_FIRST,  /* for each of some keys, the first position that has the same */
    KILN_OP_COUNT
} kiln_op;

enum { KILN_DRAW_ADDRESS = 4, KILN_MAX_OPERANDS = KILN_DRAW_ADDRESS + 2 };

/* How an elementwise op's operands are converted, and what it returns. */
typedef enum kiln_typing {
    KILN_TYPING_OWN,     /* the builder decides */
    KILN_TYPING_REAL,    /* reals to a real */
    KILN_TYPING_NUMBER,  /* integers to an integer, else as above */
    KILN_TYPING_COMPARE, /* numbers to a truth */
    KILN_TYPING_LOGIC    /* truths to a truth */
} kiln_typing;

typedef struct kiln_term kiln_term;
typedef struct kiln_terms kiln_terms;

typedef struct kiln_op_row {
    const char *name;
    int arity;
    kiln_typing typing;
    int cost; /* roughly, in additions */
    double (*value)(const double *x);
    /* The gradient that `y`, whose own is `g`, passes to one operand. The function, or its
     * result, is NULL for none. */
    kiln_term *(*derivative)(kiln_terms *terms, kiln_term *y, kiln_term *g, int operand);
    /* C, with $0, $1 ... for the operands; NULL means the function k_<name> in tensor/kernels. */
    const char *spelling;
    bool vector;      /* whether that function has a vector form */
    const char *file; /* where it is, if only the programs that use it are to compile it */
} kiln_op_row;

extern const kiln_op_row kiln_ops[KILN_OP_COUNT];

static inline bool kiln_op_is_elementwise(kiln_op op) { return op <= KILN_OP_BITS; }
static inline bool kiln_op_is_draw(kiln_op op) {
    return op >= KILN_OP_UNIFORM && op <= KILN_OP_BITS;
}
static inline bool kiln_op_comes_with_factor(kiln_op op) {
    return op == KILN_OP_FACTOR_STATUS || op == KILN_OP_FACTOR_INVERSE;
}
static inline bool kiln_op_is_reduction(kiln_op op) {
    return op == KILN_OP_SUM || op == KILN_OP_MAX;
}

#endif
