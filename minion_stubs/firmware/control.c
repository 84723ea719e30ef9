#include "control.h"

#include <math.h>
#include <string.h>

#include "board.h"

#define MAX_INPUTS 64
#define MAX_WIDTH 256
#define MAX_UNITS 128 /* of GRUs */
#define AFTER_EMERGENCY 0x5AFE57A7u

BOARD_KEPT_THROUGH_RESET control_episode episode;
BOARD_KEPT_THROUGH_RESET static uint32_t last_words;

lexci_controller controller;

static lexci_cell work[LEXCI_WORK_CELLS(MAX_INPUTS, PLANT_ACTIONS, MAX_WIDTH) +
                       (LEXCI_RECURRENT ? LEXCI_RECURRENT_CELLS(MAX_UNITS, MAX_INPUTS) : 0)];
static lexci_recorder recorder;
static control_request request;
static float observation[PLANT_OBSERVATIONS], action[PLANT_ACTIONS];
static uint32_t ticks;
static volatile uint32_t silent_ticks;

void control_init(void)
{
    plant_safe();
    if (last_words != AFTER_EMERGENCY || episode.count > sizeof episode.values / sizeof(float)) {
        episode.id = episode.count = 0;
        episode.ending = ENDED_BY_HOST;
    }
    last_words = 0;
    lexci_init(&controller, PLANT_OBSERVATIONS, PLANT_ACTIONS, work, sizeof work / sizeof *work);
}

static void end(control_ending ending)
{
    if (episode.ending == RUNNING)
        episode.ending = ending; /* from here on, a tick does nothing */
    plant_safe();                /* while the watchdog still runs */
    board_stop_ticks();
    lexci_end(&controller);
}

lexci_status control_start(const control_request *wanted)
{
    if (!wanted->id || !wanted->max_steps || wanted->max_steps > CONTROL_MAX_STEPS)
        return LEXCI_BAD_ARGUMENT;
    const lexci_status status = lexci_begin(&controller, &wanted->exploration);
    if (status != LEXCI_OK)
        return status;
    request = *wanted;
    ticks = silent_ticks = episode.count = 0;
    episode.id = request.id;
    episode.ending = RUNNING;
    board_start_ticks();
    return LEXCI_OK;
}

void control_stop(void)
{
    end(ENDED_BY_HOST);
}

void control_heard(void)
{
    silent_ticks = 0;
}

void control_emergency(bool by_watchdog)
{
    end(by_watchdog ? ENDED_BY_WATCHDOG : ENDED_BY_CRASH);
    last_words = AFTER_EMERGENCY;
}

/* Reads the sensors and records what the last action has led to. */
static control_ending observe(void)
{
    float next[PLANT_OBSERVATIONS], reward = 0;
    bool terminated = false;

    plant_observe(next);
    if (episode.count) {
        reward = plant_reward(observation, action, next, &terminated);
        lexci_record(&recorder, &controller, next, reward);
    } else {
        const size_t room = sizeof episode.values / sizeof(float);
        lexci_record_begin(&recorder, &controller, episode.values, room, next);
    }
    episode.count = PLANT_OBSERVATIONS + recorder.steps * recorder.row_size;
    memcpy(observation, next, sizeof next);

    const lexci_status status = lexci_check(&controller, observation);
    if (status == LEXCI_NOT_FINITE || !isfinite(reward))
        return ENDED_BY_NAN;
    if (status == LEXCI_TRIPPED)
        return ENDED_BY_TRIP;
    if (terminated)
        return ENDED_BY_TASK;
    return recorder.steps < request.max_steps ? RUNNING : ENDED_BY_TIME;
}

static control_ending step(void)
{
    const uint32_t seed = (uint32_t)request.exploration.seed;
    const bool ready = episode.count || plant_reset(ticks++, seed, request.parameters);
    const control_ending ending = ready ? observe() : RUNNING;

    if (ending != RUNNING)
        return ending;
    if (++silent_ticks > request.max_silent_ticks)
        return ENDED_BY_SILENCE;
    if (ready) {
        if (lexci_act(&controller, observation, NULL, action) != LEXCI_OK)
            return ENDED_BY_NAN;
        plant_apply(action);
    }
    return board_tick_done() ? RUNNING : ENDED_BY_OVERRUN;
}

void control_tick(void)
{
    if (episode.ending != RUNNING)
        return;
    const control_ending ending = step();
    if (ending != RUNNING)
        end(ending);
}
