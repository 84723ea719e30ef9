/* Episodes. They run in the timer's interrupt, whatever the link is doing. */
#ifndef CONTROL_H
#define CONTROL_H

#include "lexci.h"
#include "plant.h"

#define CONTROL_MAX_STEPS 1000

typedef enum {
    RUNNING = 0,
    ENDED_BY_TIME = 1,
    ENDED_BY_TASK = 2,
    ENDED_BY_TRIP = 3,
    ENDED_BY_HOST = 4,
    ENDED_BY_SILENCE = 5, /* of the host */
    ENDED_BY_WATCHDOG = 6,
    ENDED_BY_CRASH = 7,
    ENDED_BY_OVERRUN = 8,
    ENDED_BY_NAN = 9
} control_ending;

typedef struct {
    uint32_t id; /* never 0 */
    uint32_t max_steps;
    uint32_t max_silent_ticks;
    lexci_exploration exploration;
    float first_sigma; /* of held noise, as lexci_ramp takes them */
    uint32_t ramp_steps;
    uint32_t references_crc; /* of those that control_write_references was given */
    float parameters[PLANT_PARAMETERS + 1]; /* C has no empty arrays */
} control_request;

/* The running episode, or the last. It outlasts a reset by the watchdog. */
typedef struct {
    uint32_t id; /* 0: none since the power came on */
    volatile uint32_t ending;
    volatile uint32_t count; /* of the values; read `ending` first */
    float values[LEXCI_RECORDER_VALUES(PLANT_OBSERVATIONS, PLANT_ACTIONS, CONTROL_MAX_STEPS)];
} control_episode;

extern control_episode episode;
extern lexci_controller controller;

void control_init(void);

/* Takes a part of the next episode's references: `total` values, with a row for each step. */
lexci_status control_write_references(uint32_t total, uint32_t offset, const lexci_word *words,
                                      size_t count);

lexci_status control_start(const control_request *request);
void control_stop(void);

/* The host is still there. */
void control_heard(void);

#endif
