#include "control.h"

#include <math.h>
#include <string.h>

#include "board.h"

#define MAX_INPUTS 128
#define MAX_WIDTH 256
#define MAX_UNITS 128 /* of GRUs */
#define AFTER_EMERGENCY 0x5AFE57A7u
#define ROOM (sizeof episode.values / sizeof(float))
#define MAX_REFERENCES (CONTROL_MAX_STEPS * PLANT_OBSERVATIONS)

BOARD_KEPT_THROUGH_RESET control_episode episode;
BOARD_KEPT_THROUGH_RESET static uint32_t last_words;

lexci_controller controller;

static lexci_cell work[LEXCI_WORK_CELLS(MAX_INPUTS, PLANT_ACTIONS, MAX_WIDTH) +
                       (LEXCI_TRACKING ? MAX_INPUTS : 0) + /* more than LEXCI_HELD_CELLS */
                       (LEXCI_RECURRENT ? LEXCI_RECURRENT_CELLS(MAX_UNITS, MAX_INPUTS) : 0)];
static lexci_recorder recorder;
static control_request request;
static float observation[PLANT_OBSERVATIONS], action[PLANT_ACTIONS];
static uint32_t ticks;
static volatile uint32_t silent_ticks;

void control_init(void)
{
    plant_safe();
    if (last_words != AFTER_EMERGENCY || episode.count > ROOM) {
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

/* The references take no memory of their own. They lie at the end of the recording's, and since its
 * rows are longer than theirs, it overwrites only those of steps that are over. */
static float *last_references(uint32_t count)
{
    return episode.values + ROOM - count;
}

lexci_status control_write_references(uint32_t total, uint32_t offset, const lexci_word *words,
                                      size_t count)
{
    if (episode.ending == RUNNING)
        return LEXCI_BUSY;
    if (total > MAX_REFERENCES || offset > total || count > total - offset)
        return LEXCI_BAD_ARGUMENT;
    episode.count = 0;
    memcpy(last_references(total) + offset, words, count * sizeof *words);
    return LEXCI_OK;
}

#if LEXCI_TRACKING
static lexci_status begin(const control_request *wanted)
{
    const uint32_t row = lexci_references(&controller), total = row * wanted->max_steps;

    if (row > PLANT_OBSERVATIONS)
        return LEXCI_BAD_ARGUMENT;
    if (lexci_crc32((const lexci_word *)last_references(total), total) != wanted->references_crc)
        return LEXCI_NOT_READY;
    lexci_status status = lexci_begin(&controller, &wanted->exploration);
    if (status != LEXCI_OK || wanted->exploration.kind != LEXCI_NOISE_HELD)
        return status;
    if ((status = lexci_ramp(&controller, wanted->first_sigma, wanted->ramp_steps)) != LEXCI_OK)
        lexci_end(&controller);
    return status;
}

static lexci_status act(void)
{
    const uint32_t left = lexci_references(&controller) * (request.max_steps - recorder.steps);
    return lexci_follow(&controller, observation, left ? last_references(left) : NULL, NULL, action);
}
#else
static lexci_status begin(const control_request *wanted)
{
    return lexci_begin(&controller, &wanted->exploration);
}

static lexci_status act(void)
{
    return lexci_act(&controller, observation, NULL, action);
}
#endif

lexci_status control_start(const control_request *wanted)
{
    if (!wanted->id || !wanted->max_steps || wanted->max_steps > CONTROL_MAX_STEPS)
        return LEXCI_BAD_ARGUMENT;
    const lexci_status status = begin(wanted);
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
        lexci_record_begin(&recorder, &controller, episode.values, ROOM, next);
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
        if (act() != LEXCI_OK)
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
