/* YOURS: what the firmware controls. pendulum.c simulates one; replace it with your sensors and
 * actuators. Values are in physical units. Apart from plant_safe, the functions are called in the
 * timer's interrupt, so none may wait. */
#ifndef PLANT_H
#define PLANT_H

#include <stdbool.h>
#include <stdint.h>

#define PLANT_OBSERVATIONS 3
#define PLANT_ACTIONS 1
#define PLANT_PERIOD_MICROSECONDS 50000u

/* What a config may set under `parameters`. The names are separated by commas. */
#define PLANT_PARAMETERS 2
#define PLANT_PARAMETER_NAMES "start_angle,start_speed"

/* What the sensors can give; these may be infinite. */
extern const float plant_observation_low[PLANT_OBSERVATIONS];
extern const float plant_observation_high[PLANT_OBSERVATIONS];

/* Whatever the host sends, plant_apply never gets an action outside these. Built with
 * LEXCI_DISCRETE=1, there is one action, and it is a whole number. */
extern const float plant_action_low[PLANT_ACTIONS], plant_action_high[PLANT_ACTIONS];

/* Brings the plant to an episode's start. It is called on every tick, counted from 0, until it
 * returns true. A parameter that the config does not set is NaN. */
bool plant_reset(uint32_t tick, uint32_t seed, const float *parameters);

/* Called once a tick during an episode, before plant_apply. */
void plant_observe(float *observation);

void plant_apply(const float *action);

/* Of one step. Set *terminated only where nothing follows; a time limit is no such end. */
float plant_reward(const float *observation, const float *action, const float *next_observation,
                   bool *terminated);

/* Takes the safe action. It is called at start-up, after each episode and by the watchdog, which
 * can interrupt any other function. So it must work from any state, with no other interrupt. */
void plant_safe(void);

#endif
