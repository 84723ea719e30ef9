/* Runs on the emulated chip beside a C export of a 3-64-64-1 or a tracking policy, and sends the
 * figures that firmware.py lists. Times are in counts of SysTick, the most that any one call took. */
#include <math.h>

#include "board.h"
#include "plain_weights.h"
#include "policy.h"

#define CALLS 200
#define KNOWN_TURNS 100000

static volatile uint32_t *const systick = (volatile uint32_t *)0xE000E010;
static float observation[POLICY_OBSERVATIONS], action[POLICY_ACTIONS];
static lexci_controller controller;
static lexci_recorder recorder;

#if !POLICY_TRACKING
/* The same policy as one would write it at first. */
static void plain_layer(const float *weight, const float *bias, const float *in, int inputs,
                        float *out, int outputs, int relu)
{
    for (int o = 0; o < outputs; o++) {
        float sum = bias[o];
        for (int i = 0; i < inputs; i++)
            sum = fmaf(weight[o * inputs + i], in[i], sum); /* as GNU C would fuse it */
        out[o] = !relu ? tanhf(sum) : sum > 0 ? sum : 0;
    }
}

static int plain_loops(void)
{
    float x[3], first[64], second[64];
    for (int i = 0; i < 3; i++)
        x[i] = (observation[i] - mean[i]) / scale[i];
    plain_layer(weight0, bias0, x, 3, first, 64, 1);
    plain_layer(weight1, bias1, first, 64, second, 64, 1);
    plain_layer(weight2, bias2, second, 64, action, 1, 0);
    action[0] *= 2;
    return 0;
}
#endif

static int inference(void)
{
    return policy_act(observation, NULL, action);
}

static int training_step(void)
{
    return lexci_act(&controller, observation, NULL, action) ||
           lexci_record(&recorder, &controller, observation, 0);
}

static int known_loop(void)
{
    uint32_t turns = KNOWN_TURNS;
    __asm__ volatile("1: subs %0, #1; bne 1b" : "+r"(turns) : : "cc");
    return 0;
}

static void send(uint32_t word)
{
    for (int shift = 0; shift < 32; shift += 8)
        board_send((uint8_t)(word >> shift));
}

static void observe(int call)
{
    observation[0] = cosf((float)call), observation[1] = sinf((float)call);
    for (int i = 2; i < POLICY_OBSERVATIONS; i++)
        observation[i] = 16.0f * (float)call / CALLS - 8;
}

static uint32_t wrong;

static void measure(int (*volatile function)(void))
{
    uint32_t most = 0;
    for (int call = 0; call < CALLS; call++) {
        observe(call);
        const uint32_t before = systick[2];
        wrong += function() != 0;
        const uint32_t counts = (before - systick[2]) & 0xFFFFFF;
        most = counts > most ? counts : most;
    }
    send(most);
}

void control_tick(void) {}

void control_emergency(bool by_watchdog)
{
    (void)by_watchdog;
}

int main(void)
{
    static lexci_cell work[POLICY_WORK_CELLS + LEXCI_HELD_CELLS(POLICY_ACTIONS, 0)];
    static float values[LEXCI_RECORDER_VALUES(POLICY_OBSERVATIONS, POLICY_ACTIONS, CALLS)];
    const lexci_exploration noise = {
        .kind = POLICY_TRACKING ? LEXCI_NOISE_HELD : LEXCI_NOISE_GAUSSIAN, .sigma = 0.1f};

    board_init();
    board_receive();
    wrong = (uint32_t)policy_self_test();
#if !POLICY_TRACKING
    for (int call = 0; call < CALLS; call++) {
        observe(call);
        plain_loops();
        const float plain = action[0];
        wrong += inference() || !(fabsf(action[0] - plain) < 4e-5f);
    }
#endif
    lexci_init(&controller, POLICY_OBSERVATIONS, POLICY_ACTIONS, work, sizeof work / sizeof *work);
    lexci_load(&controller, policy_blob, sizeof policy_blob);
    lexci_begin(&controller, &noise);
    lexci_record_begin(&recorder, &controller, values, sizeof values / sizeof *values, observation);

    systick[1] = 0xFFFFFF;
    systick[0] = 5; /* counts the processor's clock, with no interrupt */
    measure(known_loop);
    measure(inference);
    measure(training_step);
#if POLICY_TRACKING
    send(0);
#else
    measure(plain_loops);
#endif
    send(wrong);
    systick[0] = 0;
    for (;;)
        board_receive();
}
