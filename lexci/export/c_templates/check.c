/* Runs an export's self-test, and then the export on the floats in the file "rows". Each row is
 * step, input, base action, memory and references. Its answer is the network's output from that
 * memory, the probabilities and the next memory; then the action of the policy, which keeps its
 * own; and for a tracking policy, the action and the state after a whole step from the row's. */
#include <stdio.h>

#define POLICY_NO_MAIN
#include "self_test.c"

static FILE *out;

static void put(const void *floats, size_t count)
{
    fwrite(floats, sizeof(float), count, out);
}

#if POLICY_TRACKING
static int put_guided_step(int is_first, const float *input, const float *base_action)
{
    static lexci_cell work[POLICY_WORK_CELLS];
    static lexci_controller guided;
    const float *memory = base_action + POLICY_ACTIONS, *reference = memory + POLICY_MEMORY;
    float action[POLICY_ACTIONS];
    uint32_t count;

    if (is_first) {
        lexci_init(&guided, POLICY_OBSERVATIONS, POLICY_ACTIONS, work, POLICY_WORK_CELLS);
        lexci_load(&guided, policy_blob, sizeof policy_blob);
        lexci_begin(&guided, NULL);
    } else {
        guide(lexci_state(&guided, &count), input);
    }
#if POLICY_MEMORY
    for (int i = 0; i < POLICY_MEMORY; i++)
        lexci_memory(&guided, &count)[i].f = memory[i];
#endif
    const lexci_status status = lexci_follow(&guided, input, POLICY_REFERENCES ? reference : NULL,
                                             IS_RESIDUAL ? base_action : NULL, action);
    put(action, POLICY_ACTIONS);
    put(lexci_state(&guided, &count), POLICY_INPUTS);
    return status != LEXCI_OK;
}
#endif

int main(void)
{
    static lexci_cell work[POLICY_WORK_CELLS];
    static float row[1 + POLICY_INPUTS + POLICY_ACTIONS + POLICY_MEMORY + POLICY_REFERENCES];
    static float output[POLICY_ACTIONS], action[POLICY_ACTIONS];
    const float *input = row + 1, *base_action = input + POLICY_INPUTS;
    lexci_controller network;
    uint32_t count;

    if (policy_self_test()) {
        fputs("its self-test fails", stderr);
        return 1;
    }
    lexci_init(&network, POLICY_OBSERVATIONS, POLICY_ACTIONS, work, POLICY_WORK_CELLS);
    lexci_load(&network, policy_blob, sizeof policy_blob);
    FILE *in = fopen("rows", "rb");
    out = fopen("answers", "wb");
    while (in && out && fread(row, sizeof row, 1, in)) {
#if POLICY_MEMORY
        lexci_cell *memory = lexci_memory(&network, &count);
        for (uint32_t i = 0; i < count; i++)
            memory[i].f = base_action[POLICY_ACTIONS + i];
#endif
        if ((row[0] == 0 && policy_reset()) || lexci_evaluate(&network, input, output) ||
            ACT(input, base_action + POLICY_ACTIONS + POLICY_MEMORY,
                IS_RESIDUAL ? base_action : NULL, action)) {
            fputs("it gives no action", stderr);
            return 1;
        }
        put(output, POLICY_ACTIONS);
#if POLICY_CHOICES
        put(lexci_probabilities(&network, &count), POLICY_CHOICES);
#endif
#if POLICY_MEMORY
        put(memory, POLICY_MEMORY);
#endif
        put(action, POLICY_ACTIONS);
#if POLICY_TRACKING
        if (put_guided_step(row[0] == 0, input, base_action))
            return 1;
#endif
    }
    return !in || !out || ferror(out) || fclose(out);
}
