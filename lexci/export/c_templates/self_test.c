/* Compares the exported policy with what lexci itself computed. */
#include "policy.h"

#define IS_RESIDUAL $is_residual
#define DELAY $delay
#define ACTION_INPUTS $action_inputs /* the first values of the memory */

/* From this step of an episode on, the policy sees its own earlier actions, and rounding errors
 * would add up. So the steps after it check only the network, on lexci's own input. */
#define FIRST_STEP_WITH_FEEDBACK $feedback

/* Where a tracking policy's input has what comes of its own earlier steps. */
enum { FIRST_ACTION = $first_action, EARLIER_ACTIONS = $earlier_actions, INTEGRALS = $integrals };

#if POLICY_REFERENCES
#define ACT policy_follow
#else
#define ACT(observation, reference, base_action, action) policy_act(observation, base_action, action)
#endif

typedef struct {
    int step;                               /* of its episode */
    lexci_real input[POLICY_INPUTS];        /* the observation, then the loop's context */
    lexci_real base_action[POLICY_ACTIONS]; /* of a residual policy */
    lexci_real output[POLICY_ACTIONS];      /* of the network alone */
    lexci_real action[POLICY_ACTIONS];
    int near_tie; /* two discrete choices are so close that rounding may pick either */
#if POLICY_CHOICES
    float probabilities[POLICY_CHOICES];
#endif
#if POLICY_MEMORY
    float memory[POLICY_MEMORY]; /* after the step */
#endif
#if POLICY_REFERENCES
    lexci_real reference[POLICY_REFERENCES];
#endif
#if POLICY_TRACKING
    int near_threshold; /* rounding may decide whether the anti-windup acts */
#endif
} sample;

static const lexci_real tolerance[POLICY_ACTIONS] = $tolerance;

static const sample samples[] = {
$samples
};

#define SAMPLES (sizeof samples / sizeof *samples)

static int is_wrong(const lexci_real *found, const lexci_real *expected)
{
    for (int i = 0; i < POLICY_ACTIONS; i++)
        if (!(found[i] - expected[i] <= tolerance[i] && expected[i] - found[i] <= tolerance[i]))
            return 1;
    return 0;
}

#if POLICY_CHOICES || POLICY_MEMORY
static int differs(const lexci_cell *found, const float *expected, int count, float most)
{
    for (int i = 0; i < count; i++)
        if (!(found[i].f - expected[i] <= most && expected[i] - found[i].f <= most))
            return 1;
    return 0;
}
#endif

/* What a step has left besides its action: in `network` or, with NULL, in the policy itself. The
 * next step then starts from lexci's own memory, so that no rounding error is counted twice. */
static int is_left_wrong(const lexci_controller *network, const sample *s)
{
    uint32_t count;
    int wrong = 0;
#if POLICY_CHOICES
    wrong |= differs(network ? lexci_probabilities(network, &count) : policy_probabilities(),
                     s->probabilities, POLICY_CHOICES, $probability_tolerance);
#endif
#if POLICY_MEMORY
    lexci_cell *memory = network ? lexci_memory(network, &count) : policy_memory();
    const int open = s->near_tie ? ACTION_INPUTS : 0;
    wrong |= differs(memory + open, s->memory + open, POLICY_MEMORY - open, $memory_tolerance);
    for (int i = 0; i < POLICY_MEMORY; i++)
        memory[i].f = s->memory[i];
#endif
    (void)network, (void)s, (void)&count;
    return wrong;
}

#if POLICY_TRACKING
/* Gives a state the earlier actions and the integrals of an input. */
static void guide(lexci_cell *state, const lexci_real *input)
{
    for (int i = FIRST_ACTION; i < POLICY_INPUTS; i++)
        if (i < FIRST_ACTION + EARLIER_ACTIONS || i >= POLICY_INPUTS - INTEGRALS)
            state[i].real = input[i];
}

/* What the step before `s` has left for it. `s` then starts from lexci's own values. */
static int is_state_wrong(const sample *s)
{
    lexci_cell *const state = policy_state();
    int wrong = 0;
    for (int i = FIRST_ACTION; i < POLICY_INPUTS && !s[-1].near_tie; i++) {
        const lexci_real expected = s->input[i], off = state[i].real - expected;
        lexci_real most = (lexci_real)$state_tolerance * (1 + (expected < 0 ? -expected : expected));
        if (i < FIRST_ACTION + EARLIER_ACTIONS)
            most = tolerance[(i - FIRST_ACTION) % POLICY_ACTIONS];
        else if (i < POLICY_INPUTS - INTEGRALS || s[-1].near_threshold)
            continue;
        wrong |= !(off <= most && -off <= most);
    }
    guide(state, s->input);
    return wrong;
}
#endif

int policy_self_test(void)
{
    static lexci_cell work[POLICY_WORK_CELLS];
    lexci_controller network;
    lexci_real found[POLICY_ACTIONS];
    int wrong = 0;

    lexci_init(&network, POLICY_OBSERVATIONS, POLICY_ACTIONS, work, POLICY_WORK_CELLS);
    if (lexci_load(&network, policy_blob, sizeof policy_blob) != LEXCI_OK)
        return (int)SAMPLES;
    for (const sample *s = samples; s != samples + SAMPLES; s++) {
        const lexci_real *base_action = IS_RESIDUAL ? s->base_action : NULL;
        if (s->step == 0) {
            wrong += policy_reset() != LEXCI_OK || lexci_begin(&network, NULL) != LEXCI_OK;
            lexci_end(&network);
        }
        wrong += lexci_evaluate(&network, s->input, found) != LEXCI_OK ||
                 is_left_wrong(&network, s) || (!s->near_tie && is_wrong(found, s->output));
#if POLICY_TRACKING
        wrong += s->step && is_state_wrong(s);
#endif
        if (s->step < FIRST_STEP_WITH_FEEDBACK) {
            const int near_tie = s->step >= DELAY && s[-DELAY].near_tie;
            /* Under a delay, later inputs hold its own waiting actions, unless they were replaced. */
            const int same_input = !DELAY || !s->step || POLICY_TRACKING;
            wrong += ACT(s->input, s->reference, base_action, found) != LEXCI_OK ||
                     (same_input && is_left_wrong(NULL, s)) ||
                     (!near_tie && is_wrong(found, s->action));
        }
    }
    return wrong + (policy_reset() != LEXCI_OK);
}

#ifndef POLICY_NO_MAIN
#include <stdio.h>

int main(void)
{
    const int wrong = policy_self_test();
    printf("%s: %d wrong in %d samples\n", wrong ? "FAILED" : "passed", wrong, (int)SAMPLES);
    return wrong != 0;
}
#endif
