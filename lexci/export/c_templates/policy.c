/* A policy exported by lexci. policy.h says how to use it. */
#include "policy.h"

static lexci_cell work[POLICY_WORK_CELLS];
static lexci_controller controller;
static int loaded;

lexci_status policy_reset(void)
{
    if (!loaded) {
        lexci_init(&controller, POLICY_OBSERVATIONS, POLICY_ACTIONS, work, POLICY_WORK_CELLS);
        const lexci_status status = lexci_load(&controller, policy_blob, sizeof policy_blob);
        if (status != LEXCI_OK)
            return status;
        loaded = 1;
    }
    lexci_end(&controller);
    return lexci_begin(&controller, NULL);
}

#if POLICY_REFERENCES
lexci_status policy_follow(const lexci_real *observation, const lexci_real *reference,
                           const lexci_real *base_action, lexci_real *action)
{
    return lexci_follow(&controller, observation, reference, base_action, action);
}
#else
lexci_status policy_act(const lexci_real *observation, const lexci_real *base_action,
                        lexci_real *action)
{
    return lexci_act(&controller, observation, base_action, action);
}
#endif

#if POLICY_TRACKING
lexci_cell *policy_state(void)
{
    uint32_t count;
    return lexci_state(&controller, &count);
}
#endif

#if POLICY_CHOICES
const lexci_cell *policy_probabilities(void)
{
    uint32_t count;
    return lexci_probabilities(&controller, &count);
}
#endif

#if POLICY_MEMORY
lexci_cell *policy_memory(void)
{
    uint32_t count;
    return lexci_memory(&controller, &count);
}
#endif

const lexci_word policy_blob[] = {
$blob
};
