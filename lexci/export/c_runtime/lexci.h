/* The lexci runtime: runs a policy on a device. C99, no heap, no dependency beyond libm.
 *
 *     static lexci_cell work[LEXCI_WORK_CELLS(3, 1, 64)];
 *     static lexci_controller controller;
 *
 *     lexci_init(&controller, 3, 1, work, sizeof work / sizeof *work);
 *     lexci_load(&controller, blob, blob_bytes);
 *     lexci_begin(&controller, NULL);
 *     while (lexci_act(&controller, observation, NULL, action) == LEXCI_OK) { ... }
 *     lexci_end(&controller);
 *
 * Observations and actions are flat and in physical units. The runtime has no global state and
 * takes no locks: two calls on one controller must not interrupt each other.
 */
#ifndef LEXCI_H
#define LEXCI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The type of physical values: float, or double where a signal needs more digits than a float has.
 * It must be the same in every file that includes this one. The layers always compute in float. */
#ifndef LEXCI_REAL
#define LEXCI_REAL float
#endif
typedef LEXCI_REAL lexci_real;

/* Discrete, recurrent and tracking policies take flash only where lexci.c is compiled with these as 1.
 * Otherwise their blobs are LEXCI_UNSUPPORTED. A C export comes with what its policy needs. */
#ifndef LEXCI_DISCRETE
#define LEXCI_DISCRETE 0
#endif
#ifndef LEXCI_RECURRENT
#define LEXCI_RECURRENT 0
#endif
#ifndef LEXCI_TRACKING
#define LEXCI_TRACKING 0
#endif

#define LEXCI_BLOB_VERSION 1u

/* A blob is an array of these. Its file is little-endian. */
typedef union {
    uint32_t u;
    float f;
} lexci_word;

/* Working memory is an array of these. `inputs` counts the observation and the loop's context,
 * and `width` is that of the widest hidden layer, or the number of all discrete choices if larger. */
typedef union {
    lexci_real real;
    float f;
} lexci_cell;
#define LEXCI_WORK_CELLS(inputs, actions, width) \
    ((inputs) + 6 * (actions) + 2 * ((inputs) > (width) ? (inputs) : (width)))

/* A recurrent policy needs so many more. `units` counts those of all its GRUs, and `actions` the
 * continuous action values and the discrete choices. */
#define LEXCI_RECURRENT_CELLS(units, actions) (7 * (units) + 3 * (actions))

/* A tracking policy under held noise needs so many more. `delay` is the action's, in steps. */
#define LEXCI_HELD_CELLS(actions, delay) (((delay) + 1) * (actions))

typedef enum {
    LEXCI_OK = 0,
    LEXCI_BAD_BLOB = 1,     /* not a blob, cut short, or at odds with itself */
    LEXCI_BAD_CHECKSUM = 2, /* the blob was damaged */
    LEXCI_UNSUPPORTED = 3,  /* the blob needs a newer runtime, or one of the switches above */
    LEXCI_WRONG_SHAPE = 4,  /* the policy has other numbers of observations or actions */
    LEXCI_TOO_LARGE = 5,    /* the working memory is too small for the policy */
    LEXCI_BUSY = 6,         /* an episode is running */
    LEXCI_NOT_READY = 7,    /* no policy is loaded, or no episode is running */
    LEXCI_BAD_ARGUMENT = 8, /* of the limits, the exploration, the base action or the reference */
    LEXCI_NOT_FINITE = 9,   /* an observation, a reference, or the action that they lead to */
    LEXCI_TRIPPED = 10,     /* an observation is outside its limits */
    LEXCI_FULL = 11,        /* the recorder has no room for the step */
    LEXCI_NO_CHOICE = 12    /* the mask and the limits leave no discrete action */
} lexci_status;

/* The device's own limits. They hold on top of those in the blob, so no policy can loosen them.
 * Each is NULL or an array with a value for each action or observation; infinity is no limit.
 * A discrete choice outside them is forbidden, as by a mask, and cannot have a rate limit. */
typedef struct {
    const lexci_real *action_low, *action_high;
    const lexci_real *max_action_change; /* in one step */
    const lexci_real *rest_action;       /* where that starts from; NULL takes the blob's */
    const lexci_real *observation_low, *observation_high;
} lexci_limits;

/* Under Gaussian and Ornstein-Uhlenbeck noise, sigma is the chance that a discrete value is any
 * allowed choice. A policy with a discrete value takes no held noise. */
typedef enum {
    LEXCI_NOISE_NONE = 0,
    LEXCI_NOISE_GAUSSIAN = 1,
    LEXCI_NOISE_ORNSTEIN_UHLENBECK = 2,
    LEXCI_NOISE_POLICY = 3, /* the policy's own: by its log_sigma head, or its probabilities */
    /* Needs LEXCI_TRACKING. A Gaussian value that is drawn anew in a quarter of the steps. The
     * policy remembers the action that would have been applied if there had never been any. */
    LEXCI_NOISE_HELD = 5
} lexci_noise;

typedef struct {
    lexci_noise kind;
    float sigma;           /* standard deviation, as a fraction of half the action range */
    float theta;           /* Ornstein-Uhlenbeck: the share of the noise forgotten each step */
    uint32_t random_steps; /* the first steps draw uniform actions instead */
    uint64_t seed;
} lexci_exploration;

/* Why an applied action is not the proposed one. */
enum { LEXCI_CLIPPED = 1, LEXCI_RATE_LIMITED = 2 };

/* The fields of these two are the runtime's own. */
typedef struct {
    uint32_t inputs, width, choices, discrete, action_inputs, units;
    uint32_t tracking_words, tracking_inputs, references;
} lexci_sizes;

typedef struct {
    uint32_t observations, actions;
    lexci_cell *work;
    size_t work_cells;
    const lexci_word *blob;
    lexci_sizes size;
    lexci_cell *logits;
    lexci_limits limits;
    lexci_exploration exploration;
    uint64_t random;
    float log_volume, log_likelihood, first_sigma;
    uint32_t steps, ramp_steps;
    uint8_t running, has_acted, has_noise, squashes, interventions;
} lexci_controller;

/* Sets up a controller with no policy and no limits of its own. */
void lexci_init(lexci_controller *controller, uint32_t observations, uint32_t actions,
                lexci_cell *work, size_t work_cells);

/* Checks a blob and makes it the policy. If that fails, or an episode is running, the old policy
 * stays. The blob is used where it lies, so receive the next one into a second buffer. */
lexci_status lexci_load(lexci_controller *controller, const lexci_word *blob, size_t bytes);

/* The version that the master gave the loaded policy; 0 if there is none. */
uint64_t lexci_policy_version(const lexci_controller *controller);

/* Between episodes only. The arrays are used where they lie. If it fails, the old limits stay. */
lexci_status lexci_set_limits(lexci_controller *controller, const lexci_limits *limits);

/* Starts an episode, and clears all that the policy remembers, its integrals included. With NULL for
 * the exploration, the policy is deterministic. */
lexci_status lexci_begin(lexci_controller *controller, const lexci_exploration *exploration);

/* One step: policy, noise, bounds, delay and rate limit. `base_action` is the existing
 * controller's for a residual policy, and NULL for any other. A discrete value is a whole number.
 * Unless this returns LEXCI_OK, `action` is left as it was: go to the safe state. */
lexci_status lexci_act(lexci_controller *controller, const lexci_real *observation,
                       const lexci_real *base_action, lexci_real *action);

#if LEXCI_TRACKING
/* After lexci_begin with held noise: its sigma goes linearly from `first_sigma` to the exploration's
 * in the episode's first `steps`. */
lexci_status lexci_ramp(lexci_controller *controller, float first_sigma, uint32_t steps);

/* The number of tracked signals whose reference is not in the observation. */
uint32_t lexci_references(const lexci_controller *controller);

/* As lexci_act, which refuses a policy that has such signals. `reference` has a value for each, in
 * the signal's unit, and is NULL if there is none. */
lexci_status lexci_follow(lexci_controller *controller, const lexci_real *observation,
                          const lexci_real *reference, const lexci_real *base_action,
                          lexci_real *action);

/* The network's input in the last step, as reals, but with the actions and the integrals of the next
 * step. The integrals come last, one for each tracked signal. Between two steps of an episode it may
 * be saved or replaced. */
lexci_cell *lexci_state(const lexci_controller *controller, uint32_t *count);
#endif

void lexci_end(lexci_controller *controller);

/* LEXCI_NOT_FINITE, LEXCI_TRIPPED or LEXCI_OK, as lexci_act would find the observation. */
lexci_status lexci_check(const lexci_controller *controller, const lexci_real *observation);

/* The network alone, with no noise or limits. `input` is the observation followed by the loop's
 * context; `output` is the action or, for a residual policy, the correction. It has no state but a
 * recurrent policy's memory, which takes one step; so for such a policy no episode may be running. */
lexci_status lexci_evaluate(lexci_controller *controller, const lexci_real *input,
                            lexci_real *output);

#if LEXCI_DISCRETE
/* Of each choice of each discrete value in turn, as floats, where the last lexci_act or
 * lexci_evaluate returned LEXCI_OK. A forbidden one has 0. */
const lexci_cell *lexci_probabilities(const lexci_controller *controller, uint32_t *count);
#endif

#if LEXCI_RECURRENT
/* What a recurrent policy remembers, as floats: its previous action, if it sees that, and then
 * each GRU's state. It is all zeros after lexci_load and lexci_begin. Between two steps it may be
 * saved or replaced. */
lexci_cell *lexci_memory(const lexci_controller *controller, uint32_t *count);
#endif

/* An episode in memory: the first observation, then a row for each step, which holds
 *
 *     observation after the step, reward, log-likelihood (NaN without noise), interventions,
 *     applied action, proposed action and, for a residual policy only, base action.
 *
 * Any other tracking policy under held noise has the action that it remembers in that last place.
 */
typedef struct {
    lexci_real *values;
    uint32_t row_size; /* in values */
    uint32_t steps, max_steps;
} lexci_recorder;

#define LEXCI_RECORDER_VALUES(observations, actions, steps) \
    ((observations) + (steps) * ((observations) + 3 + 3 * (actions)))

/* Starts a recording for the loaded policy and the episode's noise, in `count` values. */
lexci_status lexci_record_begin(lexci_recorder *recorder, const lexci_controller *controller,
                                lexci_real *values, size_t count, const lexci_real *observation);

/* Adds the step of the last lexci_act, with what came of it. */
lexci_status lexci_record(lexci_recorder *recorder, const lexci_controller *controller,
                          const lexci_real *next_observation, lexci_real reward);

/* The CRC-32 of zlib, over the words as little-endian bytes. */
uint32_t lexci_crc32(const lexci_word *words, size_t count);

#ifdef __cplusplus
}
#endif

#endif
