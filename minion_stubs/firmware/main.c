/* Answers the requests of lexci's serial target, which docs/firmware.md describes.
 * The host repeats a request whose answer is lost, so doing one twice must do no harm. */
#include <string.h>

#include "board.h"
#include "control.h"
#include "frames.h"

#define PROTOCOL_VERSION 1
#define BLOB_WORDS (32 * 1024 / 4)
#define CHUNK_WORDS 256 /* of a blob or a recording, in one frame */
#define FRAME_WORDS (CHUNK_WORDS + 8)
#define START_WORDS (10 + PLANT_PARAMETERS) /* three more follow for held noise or references */
#define LIMIT_WORDS (3 * PLANT_ACTIONS + 2 * PLANT_OBSERVATIONS)

#if LIMIT_WORDS + PLANT_PARAMETERS > CHUNK_WORDS / 2
#error "so many signals do not fit a frame"
#endif
typedef char the_parameter_names_fit_a_frame[sizeof PLANT_PARAMETER_NAMES <= CHUNK_WORDS ? 1 : -1];

enum { GARBLED, DESCRIBE, LIMITS, WRITE, LOAD, START, FETCH, STOP, REFERENCES, ANSWER = 0x80 };

static lexci_word request[FRAME_WORDS], answer[FRAME_WORDS], *out;

/* The policy runs from one of these while the next is written to the other. */
static lexci_word blobs[2][BLOB_WORDS];
static uint32_t spare, policy_crc;
static bool has_policy, has_limits;

static struct limit_values {
    float action_low[PLANT_ACTIONS], action_high[PLANT_ACTIONS], max_action_change[PLANT_ACTIONS];
    float observation_low[PLANT_OBSERVATIONS], observation_high[PLANT_OBSERVATIONS];
} limits;

static void put(uint32_t value)
{
    out++->u = value;
}

static void put_floats(const void *values, size_t count)
{
    memcpy(out, values, count * sizeof *out);
    out += count;
}

static lexci_status describe(void)
{
    static const char names[sizeof PLANT_PARAMETER_NAMES + 3] = PLANT_PARAMETER_NAMES;

    put(PROTOCOL_VERSION);
    put(PLANT_PERIOD_MICROSECONDS);
    put(PLANT_OBSERVATIONS);
    put(PLANT_ACTIONS);
    put(sizeof *blobs);
    put(CONTROL_MAX_STEPS);
    put((LEXCI_DISCRETE ? 1 : 0) | (LEXCI_RECURRENT ? 2 : 0) | (LEXCI_TRACKING ? 4 : 0));
    put_floats(plant_observation_low, PLANT_OBSERVATIONS);
    put_floats(plant_observation_high, PLANT_OBSERVATIONS);
    put_floats(plant_action_low, PLANT_ACTIONS);
    put_floats(plant_action_high, PLANT_ACTIONS);
    for (size_t at = 0; at + 4 <= sizeof names; at += 4, out++)
        for (size_t byte = 0; byte < 4; byte++)
            out->u = out->u >> 8 | (uint32_t)(uint8_t)names[at + byte] << 24;
    return LEXCI_OK;
}

static lexci_status set_limits(const lexci_word *in)
{
    const lexci_limits where = {.action_low = limits.action_low,
                                .action_high = limits.action_high,
                                .max_action_change = limits.max_action_change,
                                .observation_low = limits.observation_low,
                                .observation_high = limits.observation_high};

    if (episode.ending == RUNNING)
        return LEXCI_BUSY;
    memcpy(&limits, in, sizeof limits);
    for (int i = 0; i < PLANT_ACTIONS; i++) {
        if (limits.action_low[i] < plant_action_low[i])
            limits.action_low[i] = plant_action_low[i];
        if (limits.action_high[i] > plant_action_high[i])
            limits.action_high[i] = plant_action_high[i];
    }
    const lexci_status status = lexci_set_limits(&controller, &where);
    has_limits = status == LEXCI_OK;
    put_floats(&limits, LIMIT_WORDS);
    return status;
}

static lexci_status write_blob(uint32_t offset, const lexci_word *words, size_t count)
{
    if (offset > BLOB_WORDS || count > BLOB_WORDS - offset)
        return LEXCI_TOO_LARGE;
    memcpy(blobs[spare] + offset, words, count * sizeof *words);
    return LEXCI_OK;
}

static lexci_status load(uint32_t words, uint32_t crc)
{
    if (has_policy && crc == policy_crc)
        return LEXCI_OK;
    if (!words || words > BLOB_WORDS)
        return LEXCI_TOO_LARGE;
    if (blobs[spare][words - 1].u != crc)
        return LEXCI_BAD_CHECKSUM;
    const lexci_status status = lexci_load(&controller, blobs[spare], words * sizeof **blobs);
    if (status == LEXCI_OK) {
        spare = !spare;
        policy_crc = crc;
        has_policy = true;
    }
    return status;
}

static lexci_status start(const lexci_word *in, size_t count)
{
    control_request wanted = {.id = in[0].u, .max_steps = in[2].u, .max_silent_ticks = in[3].u};

    if (wanted.id && wanted.id == episode.id)
        return LEXCI_OK;
    if (!has_limits || !has_policy || in[1].u != policy_crc)
        return LEXCI_NOT_READY;
    if (in[4].u > LEXCI_NOISE_HELD)
        return LEXCI_BAD_ARGUMENT;
    wanted.exploration = (lexci_exploration){.kind = (lexci_noise)in[4].u,
                                             .sigma = in[5].f,
                                             .theta = in[6].f,
                                             .random_steps = in[7].u,
                                             .seed = (uint64_t)in[9].u << 32 | in[8].u};
    memcpy(wanted.parameters, in + 10, PLANT_PARAMETERS * sizeof *in);
    if (count > START_WORDS) {
        wanted.first_sigma = in[START_WORDS].f;
        wanted.ramp_steps = in[START_WORDS + 1].u;
        wanted.references_crc = in[START_WORDS + 2].u;
    }
    return control_start(&wanted);
}

static lexci_status fetch(uint32_t offset)
{
    control_heard();
    put(episode.id);
    put(episode.ending);
    const uint32_t count = episode.count;
    put(count);
    if (offset < count)
        put_floats(episode.values + offset,
                   count - offset < CHUNK_WORDS ? count - offset : CHUNK_WORDS);
    return LEXCI_OK;
}

static lexci_status obey(uint32_t kind, const lexci_word *in, size_t count)
{
    switch (kind) {
    case DESCRIBE:
        return describe();
    case LIMITS:
        return count == LIMIT_WORDS ? set_limits(in) : LEXCI_BAD_ARGUMENT;
    case WRITE:
        return count >= 1 ? write_blob(in[0].u, in + 1, count - 1) : LEXCI_BAD_ARGUMENT;
    case LOAD:
        return count == 2 ? load(in[0].u, in[1].u) : LEXCI_BAD_ARGUMENT;
    case START:
        return count == START_WORDS || count == START_WORDS + 3 ? start(in, count)
                                                                : LEXCI_BAD_ARGUMENT;
    case FETCH:
        return count == 1 ? fetch(in[0].u) : LEXCI_BAD_ARGUMENT;
    case REFERENCES:
        return count >= 2 ? control_write_references(in[0].u, in[1].u, in + 2, count - 2)
                          : LEXCI_BAD_ARGUMENT;
    case STOP:
        control_stop();
        return LEXCI_OK;
    default:
        return LEXCI_UNSUPPORTED;
    }
}

int main(void)
{
    board_init();
    control_init();
    for (;;) {
        const size_t count = frame_receive(request, FRAME_WORDS);
        const bool intact = count >= 2;
        out = answer + 3;
        answer[0].u = ANSWER | (intact ? request[0].u : GARBLED);
        answer[1].u = intact ? request[1].u : 0;
        answer[2].u = intact ? obey(request[0].u, request + 2, count - 2) : LEXCI_OK;
        frame_send(answer, (size_t)(out - answer));
    }
}
