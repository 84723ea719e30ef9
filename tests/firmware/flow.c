/* A valve with a lag, a load and a setpoint that steps. Its signals are flow and setpoint. */
#include "plant.h"

const float plant_observation_low[] = {-50, 0}, plant_observation_high[] = {150, 100};
const float plant_action_low[] = {0}, plant_action_high[] = {100};

static float flow, opening, load;
static uint32_t steps, key;

bool plant_reset(uint32_t tick, uint32_t seed, const float *parameters)
{
    (void)tick, (void)parameters;
    steps = 0, key = seed % 1000;
    flow = opening = 40, load = (float)(key % 11) - 5;
    return true;
}

void plant_observe(float *observation)
{
    flow += 0.3f * (opening + load - flow);
    observation[0] = flow;
    observation[1] = (float)(30 + (key + steps++ / 30) * 17 % 40);
}

void plant_apply(const float *action)
{
    opening = action[0];
}

float plant_reward(const float *observation, const float *action, const float *next_observation,
                   bool *terminated)
{
    (void)observation, (void)action, (void)next_observation, (void)terminated;
    return 7;
}

void plant_safe(void)
{
    opening = 0;
}
