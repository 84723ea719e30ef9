/* A policy exported by lexci, version $version. Physical observation in, physical action out.
 *
 * Add policy.c and lexci.c to your project. To try the folder as it is:
 *
 *     cc -std=c99 -O2 *.c -lm -o self_test && ./self_test
 */
#ifndef POLICY_H
#define POLICY_H

#include "lexci.h"

#ifdef __cplusplus
extern "C" {
#endif

#define POLICY_OBSERVATIONS $observations
$observation_names

#define POLICY_ACTIONS $actions
$action_names
$period
#define POLICY_TRACKING $tracking /* 1 if it works out errors and integrals of tracked signals */
#define POLICY_REFERENCES $references /* tracked signals whose reference is not in the observation */
$reference_names
#define POLICY_CHOICES $choices /* of all discrete action values together */
#define POLICY_MEMORY $memory /* values that a recurrent policy keeps from step to step */

#if (POLICY_CHOICES && !LEXCI_DISCRETE) || (POLICY_MEMORY && !LEXCI_RECURRENT) || \
    (POLICY_TRACKING && !LEXCI_TRACKING)
#error "this policy needs a switch that lexci.h has off; take the lexci.h of its own export"
#endif

/* Call this before each episode's first step. The first call also checks the blob. */
lexci_status policy_reset(void);

/* One step, without noise. $base_note
 * Unless this returns LEXCI_OK, `action` is left as it was: go to the safe state. */
#if POLICY_REFERENCES
lexci_status policy_follow(const lexci_real *observation, const lexci_real *reference,
                           const lexci_real *base_action, lexci_real *action);
#else
lexci_status policy_act(const lexci_real *observation, const lexci_real *base_action,
                        lexci_real *action);
#endif

#if POLICY_TRACKING
/* POLICY_INPUTS values in the cells' `real`, as lexci_state gives them. The integrals come last. */
lexci_cell *policy_state(void);
#endif

#if POLICY_CHOICES
/* Of each choice in the last step, in the cells' `f`, for each discrete value in turn. The first of
 * each is that of the choice $first_choices. */
const lexci_cell *policy_probabilities(void);
#endif

#if POLICY_MEMORY
/* In the cells' `f`. policy_reset clears it, and between two steps it may be saved or replaced. */
lexci_cell *policy_memory(void);
#endif

/* In self_test.c, which has no main if POLICY_NO_MAIN is defined. Run it on the device too.
 * Returns the number of wrong results. It resets the policy. */
int policy_self_test(void);

/* For a lexci_controller of your own, with limits, noise or a recorder. */
#define POLICY_INPUTS $inputs
#define POLICY_WORK_CELLS (LEXCI_WORK_CELLS(POLICY_INPUTS, POLICY_ACTIONS, $width)$recurrent_cells)
extern const lexci_word policy_blob[$words];

#ifdef __cplusplus
}
#endif

#endif
