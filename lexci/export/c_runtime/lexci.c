/* The lexci runtime. lexci.h says how to use it. */
#include "lexci.h"

#include <math.h>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "-ffast-math would remove the checks for NaN; compile lexci.c without it"
#endif

/* Strict C99 forbids the compiler to fuse these by itself. */
#if defined(FP_FAST_FMAF) || defined(__FP_FAST_FMAF)
#define MULTIPLY_ADD(a, b, c) fmaf(a, b, c)
#else
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

#define LOG_2 0.69314718f
#define LOG_ROOT_2_PI 0.91893853f
#define PI 3.14159265f
#define REDRAW_CHANCE 0.25f /* of each value of held noise, in each step */

/* The anti-windup of a tracking policy's integrals. */
#define INTEGRATED_ERROR 2          /* tolerances; a larger error counts as this */
#define FADED ((lexci_real)0.95)    /* what a step outside `keep` leaves of an integral */
#define SATURATED ((lexci_real)0.99) /* of half the range; a tanh never quite reaches its bound */

/* A blob: the header, what it tracks, a record for each input and action, the layers, and the CRC. */
#define BLOB_MAGIC 0x4243584Cu /* "LXCB" */
#define MAX_COUNT 65535u       /* so that the product of two counts fits 32 bits */
enum {
    MAGIC, VERSION, BYTES, POLICY_VERSION, POLICY_VERSION_HIGH, ACTION_KIND, FLAGS,
    OBSERVATIONS, ACTIONS, HISTORY, DELAY, GOAL_START, GOAL_SIZE, LAYERS, INPUT_CLIP, HEADER_WORDS
};
enum { HAS_RATE_LIMIT = 1, HAS_REST_ACTION = 2, IS_RESIDUAL = 4, HAS_LOG_SIGMA = 8, SEES_ACTION = 16 };
enum { IS_TRACKING = 32 };
#define KNOWN_FLAGS (15u | (LEXCI_RECURRENT ? SEES_ACTION : 0u) | (LEXCI_TRACKING ? IS_TRACKING : 0u))
/* With IS_TRACKING: these counts, then a record for each tracked and for each kept signal. */
enum { ACTION_HISTORY, TRACKS, KEEPS, TRACKING_WORDS };
enum { SIGNAL, REFERENCE, TOLERANCE, TRACK_WORDS };
enum { KEEP_LOW = 1, KEEP_HIGH = 3, KEEP_WORDS = 5 };
#define GIVEN 0xFFFFFFFFu /* as a REFERENCE: it is not in the observation */
/* A value that may sit on a large offset takes two floats: itself, and what rounding left over. */
enum { MEAN = 0, SCALE = 2, INPUT_WORDS = 3 };
enum { LOW = 0, HIGH = 2, CENTRE = 4, REST = 6, HALF_RANGE = 8, MAX_CHANGE = 9, ACTION_WORDS = 10 };
/* These follow the records of an action with discrete values. With SEVERAL, a word for each action
 * value comes next: the number of its choices, or 0 for a continuous one. */
enum { CONTINUOUS, ONE_CHOICE, SEVERAL };
enum { CHOICES, MASK_START, MASK_SIZE, CHOICE_WORDS };
/* The trunk's layers are followed by those heads that there are: logits, mean and log_sigma.
 * A GRU has the form of two dense layers: one for its input, then one for its state. */
enum { LAYER_KIND, ACTIVATION, OUTPUTS, LAYER_WORDS };
enum { DENSE, GRU };
enum { LINEAR, RELU, TANH };

/* Working memory: the input, these columns of one cell for each action, and two hidden layers.
 * For a recurrent policy, then its memory and room for the sums of a GRU. For a tracking policy under
 * held noise, then the delayed actions and the last one as they would be without the noise. */
enum { APPLIED, PROPOSED, BASE, NOISE, MEAN_HEAD, LOG_SIGMA_HEAD, COLUMNS };

static lexci_cell *column(const lexci_controller *c, uint32_t which)
{
    return c->work + c->size.inputs + which * c->actions;
}

/* Each of these is a constant 0 without its switch, and so the compiler drops what hangs on it. */
static uint32_t choices(const lexci_controller *c)
{
    return LEXCI_DISCRETE ? c->size.choices : 0;
}

/* The heads mean and log_sigma, and the columns for them and for noise, count only these values. */
static uint32_t continuous(const lexci_controller *c)
{
    return c->actions - (LEXCI_DISCRETE ? c->size.discrete : 0);
}

static uint32_t action_inputs(const lexci_controller *c)
{
    return LEXCI_RECURRENT ? c->size.action_inputs : 0;
}

static uint32_t memory_size(const lexci_controller *c)
{
    return LEXCI_RECURRENT ? c->size.action_inputs + c->size.units : 0;
}

static uint32_t tracking_words(const lexci_controller *c)
{
    return LEXCI_TRACKING ? c->size.tracking_words : 0;
}

/* The end of the input: earlier actions, references, errors and integrals. */
static lexci_cell *tracking_inputs(const lexci_controller *c)
{
    return c->work + c->size.inputs - (LEXCI_TRACKING ? c->size.tracking_inputs : 0);
}

static uint32_t references(const lexci_controller *c)
{
    return LEXCI_TRACKING ? c->size.references : 0;
}

static lexci_cell *memory(const lexci_controller *c)
{
    return column(c, COLUMNS) + 2 * c->size.width;
}

static int is_held(const lexci_controller *c)
{
    return LEXCI_TRACKING && c->exploration.kind == LEXCI_NOISE_HELD;
}

/* Only a tracking policy tells its own action from the applied one. */
static int is_excited(const lexci_controller *c)
{
    return is_held(c) && tracking_words(c);
}

static lexci_cell *unexcited(const lexci_controller *c)
{
    return memory(c) + LEXCI_RECURRENT_CELLS(c->size.units, 0) + c->size.action_inputs;
}

static void forget(const lexci_controller *c)
{
    for (uint32_t i = 0; i < memory_size(c); i++)
        memory(c)[i].f = 0;
}

static const lexci_word *input_record(const lexci_controller *c, uint32_t index)
{
    return c->blob + HEADER_WORDS + tracking_words(c) + index * INPUT_WORDS;
}

static const lexci_word *action_record(const lexci_controller *c, uint32_t index)
{
    return input_record(c, c->size.inputs) + index * ACTION_WORDS;
}

/* From the words that follow the actions' records, to each action value's number of choices. */
static const lexci_word *counts_after(const lexci_word *blob, const lexci_word *words)
{
    return words + (blob[ACTION_KIND].u == SEVERAL ? CHOICE_WORDS : CHOICES);
}

static uint32_t choices_of(const lexci_controller *c, uint32_t index)
{
    return choices(c) ? counts_after(c->blob, action_record(c, c->actions))[index].u : 0;
}

static uint32_t choice_words(const lexci_word *blob)
{
    return CHOICE_WORDS + (blob[ACTION_KIND].u == SEVERAL ? blob[ACTIONS].u : 0);
}

static lexci_real from_pair(const lexci_word *pair)
{
    return sizeof(lexci_real) > sizeof(float) ? (lexci_real)pair[0].f + (lexci_real)pair[1].f
                                              : (lexci_real)pair[0].f;
}

/* A NaN stays a NaN. */
static lexci_real clamp(lexci_real value, lexci_real low, lexci_real high)
{
    return value < low ? low : value > high ? high : value;
}

static float within(float value, float bound)
{
    return value < -bound ? -bound : value > bound ? bound : value;
}

/* Up to where a float holds every whole number. */
static int is_whole(lexci_real value)
{
    return value >= -16777216 && value <= 16777216 && value == (lexci_real)(int32_t)value;
}

static lexci_real lower(const lexci_real *limits, uint32_t index)
{
    return limits ? limits[index] : -(lexci_real)INFINITY;
}

static lexci_real upper(const lexci_real *limits, uint32_t index)
{
    return limits ? limits[index] : (lexci_real)INFINITY;
}

/* ---- Loading ---- */

uint32_t lexci_crc32(const lexci_word *words, size_t count)
{
    uint32_t crc = 0xFFFFFFFFu;
    while (count--) {
        crc ^= words++->u;
        for (int bit = 0; bit < 32; bit++)
            crc = (crc >> 1) ^ (0xEDB88320u & (0u - (crc & 1u)));
    }
    return ~crc;
}

/* Steps over `count` floats, if they are there and finite. */
static int take_floats(const lexci_word **at, const lexci_word *end, uint32_t count)
{
    if (count > (size_t)(end - *at))
        return 0;
    while (count--)
        if (((*at)++->u & 0x7F800000u) == 0x7F800000u)
            return 0;
    return 1;
}

/* Whether the words on the discrete values are sound. Fills in their sizes. */
static int check_choices(const lexci_word *blob, const lexci_word *at, lexci_sizes *sizes)
{
    const uint32_t actions = blob[ACTIONS].u, flags = blob[FLAGS].u;
    const uint32_t total = at[CHOICES].u, mask = at[MASK_START].u, mask_size = at[MASK_SIZE].u;
    const lexci_word *record = at - actions * ACTION_WORDS, *count = counts_after(blob, at);

    if ((blob[ACTION_KIND].u == ONE_CHOICE && actions != 1) || (total | mask) > MAX_COUNT)
        return 0;
    for (; record != at; record += ACTION_WORDS, count++) {
        const lexci_real low = from_pair(record + LOW), high = from_pair(record + HIGH);
        if (!count->u)
            continue;
        if (count->u > MAX_COUNT || !is_whole(low) || !is_whole(high) ||
            high - low + 1 != (lexci_real)count->u || (lexci_real)record[MAX_CHANGE].f < high - low)
            return 0;
        sizes->choices += count->u;
        sizes->discrete++;
    }
    if (flags & IS_RESIDUAL || (sizes->discrete == actions && flags & (HAS_RATE_LIMIT | HAS_LOG_SIGMA)))
        return 0;
    if (mask_size && (mask_size != total || mask + total > blob[OBSERVATIONS].u || blob[DELAY].u))
        return 0;
    return total && total == sizes->choices;
}

/* Steps over the second half of a GRU. Returns the number of its units, or 0. */
static uint32_t take_state_layer(const lexci_word **at, const lexci_word *end, uint32_t outputs)
{
    const lexci_word *layer = *at;
    if (outputs % 3 || end - layer < LAYER_WORDS || layer[OUTPUTS].u != outputs)
        return 0;
    *at += LAYER_WORDS;
    return take_floats(at, end, (outputs / 3 + 1) * outputs) ? outputs / 3 : 0;
}

/* Whether the words on what a policy tracks are sound. Fills in their sizes. */
static int check_tracking(const lexci_word *blob, const lexci_word *end, lexci_sizes *sizes)
{
    const lexci_word *const counts = blob + HEADER_WORDS, *at = counts;

    if (end - at < TRACKING_WORDS || (at[ACTION_HISTORY].u | at[TRACKS].u | at[KEEPS].u) > MAX_COUNT)
        return 0;
    const uint32_t earlier = counts[ACTION_HISTORY].u * blob[ACTIONS].u, tracks = counts[TRACKS].u;
    const uint32_t errors = blob[HISTORY].u * tracks;
    sizes->tracking_words = TRACKING_WORDS + tracks * TRACK_WORDS + counts[KEEPS].u * KEEP_WORDS;
    sizes->tracking_inputs = earlier + errors + 3 * tracks;
    if ((earlier | errors) > MAX_COUNT || sizes->tracking_words > (size_t)(end - at))
        return 0;
    at += TRACKING_WORDS;
    for (uint32_t n = tracks; n; n--) {
        const lexci_word *track = at;
        const int is_given = track[REFERENCE].u == GIVEN;
        at += TOLERANCE;
        sizes->references += (uint32_t)is_given;
        if (track[SIGNAL].u >= blob[OBSERVATIONS].u || !take_floats(&at, end, 1) ||
            !(track[TOLERANCE].f > 0) || (!is_given && track[REFERENCE].u >= blob[OBSERVATIONS].u))
            return 0;
    }
    for (uint32_t n = counts[KEEPS].u; n; n--)
        if (at++->u >= blob[OBSERVATIONS].u || !take_floats(&at, end, KEEP_WORDS - 1))
            return 0;
    return 1;
}

/* The policy's sizes, if nothing in the blob can lead astray. */
static lexci_status check_body(const lexci_word *blob, const lexci_word *end, lexci_sizes *sizes)
{
    const uint32_t flags = blob[FLAGS].u, actions = blob[ACTIONS].u;
    uint32_t heads = flags & HAS_LOG_SIGMA ? 2 : 1;
    const lexci_word *at = blob + INPUT_CLIP;

    for (int field = OBSERVATIONS; field <= LAYERS; field++)
        if (blob[field].u > MAX_COUNT)
            return LEXCI_BAD_BLOB;
    if (blob[GOAL_START].u + blob[GOAL_SIZE].u > blob[OBSERVATIONS].u || blob[LAYERS].u < heads)
        return LEXCI_BAD_BLOB;
    if ((blob[DELAY].u || flags & HAS_RATE_LIMIT) && !(flags & HAS_REST_ACTION))
        return LEXCI_BAD_BLOB;
    const uint32_t history = blob[HISTORY].u * (blob[OBSERVATIONS].u - blob[GOAL_SIZE].u);
    const uint32_t waiting = (blob[DELAY].u + (flags & HAS_RATE_LIMIT)) * actions;
    if (history > MAX_COUNT || waiting > MAX_COUNT)
        return LEXCI_BAD_BLOB;
    sizes->tracking_words = sizes->tracking_inputs = sizes->references = 0;
    if (!take_floats(&at, end, 1) ||
        (LEXCI_TRACKING && flags & IS_TRACKING && !check_tracking(blob, end, sizes)))
        return LEXCI_BAD_BLOB;
    const lexci_word *record = at += sizes->tracking_words;
    uint32_t size = sizes->inputs = blob[OBSERVATIONS].u + history + waiting + sizes->tracking_inputs;
    if (size > MAX_COUNT || !take_floats(&at, end, size * INPUT_WORDS + actions * ACTION_WORDS))
        return LEXCI_BAD_BLOB;

    int sound = blob[INPUT_CLIP].f > 0;
    for (uint32_t i = 0; i < size; i++, record += INPUT_WORDS)
        sound &= record[SCALE].f > 0;
    for (uint32_t i = 0; i < actions; i++, record += ACTION_WORDS)
        sound &= from_pair(record + LOW) <= from_pair(record + HIGH) && record[HALF_RANGE].f > 0 &&
                 record[MAX_CHANGE].f > 0;

    sizes->choices = sizes->discrete = sizes->action_inputs = sizes->units = 0;
    if (LEXCI_DISCRETE && blob[ACTION_KIND].u) {
        if ((size_t)(end - at) < choice_words(blob) || !check_choices(blob, at, sizes))
            return LEXCI_BAD_BLOB;
        at += choice_words(blob);
        if ((heads += sizes->discrete < actions) > blob[LAYERS].u)
            return LEXCI_BAD_BLOB;
    }
    const uint32_t means = actions - sizes->discrete;
    if (LEXCI_RECURRENT && flags & SEES_ACTION) {
        sizes->action_inputs = means + sizes->choices;
        if ((size += sizes->action_inputs) > MAX_COUNT)
            return LEXCI_BAD_BLOB;
    }
    sizes->width = size > sizes->choices ? size : sizes->choices;

    for (uint32_t left = blob[LAYERS].u; left; left--) {
        if (end - at < LAYER_WORDS)
            return LEXCI_BAD_BLOB;
        const int is_gru = LEXCI_RECURRENT && at[LAYER_KIND].u == GRU && left > heads;
        if ((at[LAYER_KIND].u != DENSE && !is_gru) || at[ACTIVATION].u > TANH)
            return LEXCI_UNSUPPORTED;
        uint32_t outputs = at[OUTPUTS].u;
        at += LAYER_WORDS;
        if (!outputs || outputs > MAX_COUNT || !take_floats(&at, end, (size + 1) * outputs))
            return LEXCI_BAD_BLOB;
        if (is_gru) {
            outputs = take_state_layer(&at, end, outputs);
            if (!outputs || (sizes->units += outputs) > MAX_COUNT)
                return LEXCI_BAD_BLOB;
        }
        if (left <= heads)
            sound &= outputs == (LEXCI_DISCRETE && sizes->choices && left == heads ? sizes->choices : means);
        else if ((size = outputs) > sizes->width)
            sizes->width = size;
    }
    return sound && at == end ? LEXCI_OK : LEXCI_BAD_BLOB;
}

void lexci_init(lexci_controller *c, uint32_t observations, uint32_t actions, lexci_cell *work,
                size_t work_cells)
{
    *c = (lexci_controller){
        .observations = observations, .actions = actions, .work = work, .work_cells = work_cells};
}

lexci_status lexci_load(lexci_controller *c, const lexci_word *blob, size_t bytes)
{
    const size_t words = bytes / 4;
    lexci_sizes size;

    if (c->running)
        return LEXCI_BUSY;
    if (!blob || words <= HEADER_WORDS || blob[MAGIC].u != BLOB_MAGIC)
        return LEXCI_BAD_BLOB;
    if (blob[VERSION].u != LEXCI_BLOB_VERSION)
        return LEXCI_UNSUPPORTED;
    if (blob[BYTES].u != bytes || bytes % 4)
        return LEXCI_BAD_BLOB;
    if (lexci_crc32(blob, words - 1) != blob[words - 1].u)
        return LEXCI_BAD_CHECKSUM;
    if (blob[ACTION_KIND].u > (LEXCI_DISCRETE ? SEVERAL : CONTINUOUS) || blob[FLAGS].u & ~KNOWN_FLAGS)
        return LEXCI_UNSUPPORTED;
    if (blob[OBSERVATIONS].u != c->observations || blob[ACTIONS].u != c->actions)
        return LEXCI_WRONG_SHAPE;
    const lexci_status status = check_body(blob, blob + words - 1, &size);
    if (status != LEXCI_OK)
        return status;
    /* Here the width has room for the previous action, which lexci.h counts apart. */
    const uint32_t more = LEXCI_RECURRENT_CELLS(size.units, 0) + size.action_inputs;
    if (LEXCI_WORK_CELLS(size.inputs, c->actions, size.width) + more > c->work_cells)
        return LEXCI_TOO_LARGE;
    c->blob = blob;
    c->size = size;
    c->logits = c->work;
    forget(c);
    return LEXCI_OK;
}

uint64_t lexci_policy_version(const lexci_controller *c)
{
    return c->blob ? (uint64_t)c->blob[POLICY_VERSION_HIGH].u << 32 | c->blob[POLICY_VERSION].u : 0;
}

/* ---- The network ---- */

/* Within 2e-7 of tanhf, which would take most of a kilobyte of flash more. */
static float squash(float value)
{
    const float size = fabsf(value), small = size > 10 ? 0 : expf(-2 * size);
    const float result = (1 - small) / (1 + small);
    return value < 0 ? -result : result;
}

/* A NaN stays a NaN. */
static void activate(lexci_cell *values, uint32_t count, uint32_t activation)
{
    const lexci_cell *const end = values + count;
    if (activation == RELU) {
        for (; values != end; values++)
            if (values->f < 0)
                values->f = 0;
    } else if (activation == TANH) {
        for (; values != end; values++)
            values->f = squash(values->f);
    }
}

/* Written out, since few compilers would keep an array of sums in registers. */
#define BLOCK 16
#define SMALL_BLOCK 4
#define FOR_SMALL_BLOCK(DO) DO(0) DO(1) DO(2) DO(3)
#define FOR_BLOCK(DO) \
    FOR_SMALL_BLOCK(DO) DO(4) DO(5) DO(6) DO(7) \
    DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15)
#define START_SUM(n) float sum##n = w[n].f;
#define ADD_TO_SUM(n) sum##n = MULTIPLY_ADD(w[n].f, x->f, sum##n);
#define STORE_SUM(n) out[n].f = sum##n;

/* A layer before its activation; returns the next layer. The weights lie input by input, so that
 * a block of sums shares each load of an input and each turn of the loop. */
static const lexci_word *dense(const lexci_word *layer, const lexci_cell *in, uint32_t inputs,
                               lexci_cell *out)
{
    const uint32_t outputs = layer[OUTPUTS].u;
    const lexci_word *const biases = layer + LAYER_WORDS;
    const lexci_cell *const end = in + inputs;
    uint32_t first = 0;

    for (; first + BLOCK <= outputs; first += BLOCK, out += BLOCK) {
        const lexci_word *w = biases + first;
        FOR_BLOCK(START_SUM)
        for (const lexci_cell *x = in; x != end; x++) {
            w += outputs;
            FOR_BLOCK(ADD_TO_SUM)
        }
        FOR_BLOCK(STORE_SUM)
    }
    for (; first + SMALL_BLOCK <= outputs; first += SMALL_BLOCK, out += SMALL_BLOCK) {
        const lexci_word *w = biases + first;
        FOR_SMALL_BLOCK(START_SUM)
        for (const lexci_cell *x = in; x != end; x++) {
            w += outputs;
            FOR_SMALL_BLOCK(ADD_TO_SUM)
        }
        FOR_SMALL_BLOCK(STORE_SUM)
    }
    for (; first < outputs; first++, out++) {
        const lexci_word *w = biases + first;
        START_SUM(0)
        for (const lexci_cell *x = in; x != end; x++) {
            w += outputs;
            ADD_TO_SUM(0)
        }
        STORE_SUM(0)
    }
    return biases + (inputs + 1) * outputs;
}

static float sigmoid(float value)
{
    return 0.5f + 0.5f * squash(0.5f * value);
}

/* One step of a GRU, whose outputs lie as reset gate, update gate and new state (Cho et al., 2014).
 * Its state and `out` both get the result. Returns the next layer. */
static const lexci_word *gru(const lexci_controller *c, const lexci_word *layer,
                             const lexci_cell *in, uint32_t inputs, lexci_cell *state,
                             lexci_cell *out)
{
    const uint32_t units = layer[OUTPUTS].u / 3;
    lexci_cell *drive = memory(c) + memory_size(c), *own = drive + 3 * units;

    layer = dense(dense(layer, in, inputs, drive), state, units, own);
    for (uint32_t i = 0; i < units; i++, drive++, own++) {
        const float reset = sigmoid(drive->f + own->f);
        const float update = sigmoid(drive[units].f + own[units].f);
        const float fresh = squash(drive[2 * units].f + reset * own[2 * units].f);
        out[i].f = state[i].f = fresh + update * (state[i].f - fresh);
    }
    return layer;
}

static inline float standardised(const lexci_word *record, lexci_real value, float clip)
{
    /* The large part goes first, so that a small signal on a large offset keeps its digits. */
    const float centred = (float)(value - (lexci_real)record[MEAN].f) - record[MEAN + 1].f;
    const float scaled = centred / record[SCALE].f;
    return fabsf(scaled) > clip ? within(scaled, clip) : scaled;
}

/* From the standardised input to the heads. With log_sigma, the mean stays before any tanh. */
static void forward(lexci_controller *c, int with_log_sigma)
{
    const lexci_word *layer = action_record(c, c->actions) + (choices(c) ? choice_words(c->blob) : 0);
    const uint32_t heads = (c->blob[FLAGS].u & HAS_LOG_SIGMA ? 2u : 1u) + (choices(c) && continuous(c));
    lexci_cell *in = column(c, COLUMNS), *out = in + c->size.width, *state = memory(c);
    uint32_t size = c->size.inputs;

    for (uint32_t n = action_inputs(c); n; n--)
        in[size++].f = state++->f;
    for (uint32_t n = c->blob[LAYERS].u - heads; n; n--) {
        const lexci_word *next;
        lexci_cell *spare = in;
        if (LEXCI_RECURRENT && layer[LAYER_KIND].u == GRU) {
            next = gru(c, layer, in, size, state, out);
            size = layer[OUTPUTS].u / 3;
            state += size;
        } else {
            next = dense(layer, in, size, out);
            size = layer[OUTPUTS].u;
            activate(out, size, layer[ACTIVATION].u);
        }
        in = out, out = spare, layer = next;
    }
    if (choices(c)) {
        const lexci_word *const next = dense(layer, in, size, c->logits = out);
        activate(out, choices(c), layer[ACTIVATION].u);
        if (!continuous(c))
            return;
        layer = next;
    }
    const lexci_word *log_sigma = dense(layer, in, size, column(c, MEAN_HEAD));
    if (with_log_sigma) {
        c->squashes = layer[ACTIVATION].u == TANH;
        dense(log_sigma, in, size, column(c, LOG_SIGMA_HEAD));
        activate(column(c, LOG_SIGMA_HEAD), continuous(c), log_sigma[ACTIVATION].u);
    } else {
        activate(column(c, MEAN_HEAD), continuous(c), layer[ACTIVATION].u);
    }
}

/* From a fraction of the half range. A policy that sees its previous action remembers this one.
 * `rank` counts the continuous values before it. */
static lexci_real to_physical(const lexci_controller *c, uint32_t index, uint32_t rank, float fraction)
{
    const lexci_word *record = action_record(c, index);
    const float offset = record[HALF_RANGE].f * fraction + record[CENTRE + 1].f;
    if (action_inputs(c))
        memory(c)[rank].f = within(fraction, 1);
    return (lexci_real)record[CENTRE].f + (lexci_real)offset;
}

/* ---- Exploration ---- */

/* Strictly between 0 and 1, from SplitMix64 (Steele et al., 2014). */
static float uniform(lexci_controller *c)
{
    uint64_t z = c->random += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return (float)((uint32_t)(z >> 40) | 1u) / 16777216.0f;
}

/* Box and Muller's method, which has no loop of unknown length. Half a turn of the sine is enough
 * for it, and there its series is exact to a float and spares the flash that sinf would take. */
static float normal(lexci_controller *c)
{
    const float radius = sqrtf(-2 * logf(uniform(c))), angle = PI * (uniform(c) - 0.5f);
    float series = 1;
    for (int n = 12; n; n -= 2)
        series = 1 - series * angle * angle / (float)(n * (n + 1));
    return radius * angle * series;
}

/* The continuous value of that rank, as a fraction of its half range. Adds its log density to the step's. */
static float explore(lexci_controller *c, uint32_t index)
{
    const lexci_exploration *e = &c->exploration;
    const float mean = column(c, MEAN_HEAD)[index].f;

    if (e->kind == LEXCI_NOISE_NONE || is_held(c)) {
        c->log_likelihood = NAN;
        return mean;
    }
    const float draw = normal(c);
    c->log_likelihood -= 0.5f * draw * draw + LOG_ROOT_2_PI;
    if (e->kind == LEXCI_NOISE_POLICY) {
        float log_sigma = column(c, LOG_SIGMA_HEAD)[index].f;
        log_sigma = log_sigma < -5 ? -5 : log_sigma > 2 ? 2 : log_sigma;
        const float raw = mean + expf(log_sigma) * draw, size = fabsf(raw);
        c->log_likelihood -= log_sigma;
        if (!c->squashes)
            return raw; /* the density is that of the proposal, before the bounds clip it */
        /* The log of the tanh's slope, in a form that holds where the tanh rounds to 1. */
        c->log_likelihood -= 2 * (LOG_2 - size - logf(1 + expf(-2 * size)));
        return squash(raw);
    }
    lexci_cell *noise = column(c, NOISE) + index;
    /* The first draw has the full spread, and each later one adds what keeps it at sigma. */
    const float theta = e->kind == LEXCI_NOISE_ORNSTEIN_UHLENBECK && c->has_noise ? e->theta : 1;
    const float spread = e->sigma * sqrtf(theta * (2 - theta));
    noise->f = (1 - theta) * noise->f + spread * draw;
    c->log_likelihood -= logf(spread);
    return mean + noise->f;
}

/* Held noise for one action, as a fraction of its half range. A warm-up has none. */
static float excitation(lexci_controller *c, uint32_t index)
{
    lexci_cell *held = column(c, NOISE) + index;
    float sigma = c->exploration.sigma;

    if (!c->has_acted || uniform(c) < REDRAW_CHANCE)
        held->f = normal(c);
    if (c->steps < c->ramp_steps)
        sigma = c->first_sigma + (sigma - c->first_sigma) * (float)c->steps / (float)c->ramp_steps;
    return c->has_noise ? sigma * held->f : 0;
}

/* ---- Choosing an action ---- */

/* All but the first heed the limits. NEARLY_BEST is any allowed choice, with sigma for its chance. */
typedef enum { BEST_OF_ALL, BEST, NEARLY_BEST, DRAWN, ANY } choosing;

/* One discrete value, from its logits, which begin at the entry `first`. They turn into
 * probabilities. The first of equals is the best, and a draw is by Gumbel's trick, with which no
 * rounding can pick a forbidden choice. Adds its log probability to the step's. */
static lexci_status choose(lexci_controller *c, const lexci_real *observation, choosing how,
                           uint32_t index, uint32_t first, lexci_real *action)
{
    const lexci_word *const words = action_record(c, c->actions);
    const lexci_real low = from_pair(action_record(c, index) + LOW);
    const uint32_t count = choices_of(c, index);
    lexci_cell *const logits = c->logits + first;
    float best_score = -INFINITY, drawn_logit = 0, sum = 0, allowed = 0;
    uint32_t best = 0, chosen = 0;

    for (uint32_t i = 0; i < count; i++) {
        const lexci_real value = low + (lexci_real)i;
        if (!isfinite(logits[i].f))
            return LEXCI_NOT_FINITE;
        if ((words[MASK_SIZE].u && !(observation[words[MASK_START].u + first + i] > 0)) ||
            (how != BEST_OF_ALL && (value < lower(c->limits.action_low, index) ||
                                    value > upper(c->limits.action_high, index))))
            logits[i].f = -INFINITY;
        else if (allowed++, how == ANY)
            logits[i].f = 0;
        best = logits[i].f > logits[best].f ? i : best;
    }
    if (allowed == 0)
        return LEXCI_NO_CHOICE;
    const float largest = logits[best].f, chance = within(c->exploration.sigma, 1);
    const int is_alike = how == NEARLY_BEST && uniform(c) < chance;
    for (uint32_t i = 0; i < count; i++) {
        const float logit = logits[i].f - largest;
        float score = is_alike && isfinite(logits[i].f) ? 0 : logit;
        if (is_alike || how >= DRAWN)
            score -= logf(-logf(uniform(c)));
        if (score > best_score)
            chosen = i, best_score = score, drawn_logit = logit;
        sum += logits[i].f = expf(logit);
    }
    for (uint32_t i = 0; i < count; i++) {
        logits[i].f /= sum;
        if (action_inputs(c))
            memory(c)[continuous(c) + first + i].f = i == chosen ? 1.0f : 0.0f;
    }
    if (how == NEARLY_BEST)
        c->log_likelihood += logf(chance / allowed + (chosen == best ? 1 - chance : 0));
    else if (how != BEST_OF_ALL)
        c->log_likelihood += how == BEST ? NAN : drawn_logit - logf(sum);
    *action = low + (lexci_real)chosen;
    return LEXCI_OK;
}

/* Fills the PROPOSED column with the policy's choice, without any base action. */
static lexci_status propose(lexci_controller *c, const lexci_real *observation)
{
    const int warming_up = c->exploration.random_steps > 0;
    const int own_noise = c->exploration.kind == LEXCI_NOISE_POLICY;

    c->log_likelihood = -c->log_volume;
    if (warming_up) {
        c->exploration.random_steps--;
        c->log_likelihood -= (float)continuous(c) * LOG_2;
    }
    if (!warming_up || choices(c) || memory_size(c)) { /* a memory follows whoever acts */
        const lexci_word *record = input_record(c, 0);
        const float clip = c->blob[INPUT_CLIP].f;
        lexci_cell *const out = column(c, COLUMNS);
        for (uint32_t i = 0; i < c->size.inputs; i++, record += INPUT_WORDS)
            out[i].f = standardised(record, c->work[i].real, clip);
        forward(c, own_noise);
    }
    for (uint32_t i = 0, rank = 0, entry = 0; i < c->actions; entry += choices_of(c, i), i++) {
        lexci_real *const value = &column(c, PROPOSED)[i].real;
        if (choices_of(c, i)) {
            const choosing usual = c->exploration.kind == LEXCI_NOISE_NONE ? BEST : NEARLY_BEST;
            const choosing how = warming_up ? ANY : own_noise ? DRAWN : usual;
            const lexci_status status = choose(c, observation, how, i, entry, value);
            if (status != LEXCI_OK)
                return status;
        } else {
            *value = to_physical(c, i, rank, warming_up ? 2 * uniform(c) - 1 : explore(c, rank));
            rank++;
        }
    }
    c->has_noise = !warming_up;
    return LEXCI_OK;
}

lexci_status lexci_evaluate(lexci_controller *c, const lexci_real *input, lexci_real *output)
{
    if (!c->blob)
        return LEXCI_NOT_READY;
    if (memory_size(c) && c->running)
        return LEXCI_BUSY;
    for (uint32_t i = 0; i < c->size.inputs; i++) {
        if (!isfinite(input[i]))
            return LEXCI_NOT_FINITE;
        column(c, COLUMNS)[i].f = standardised(input_record(c, i), input[i], c->blob[INPUT_CLIP].f);
    }
    forward(c, 0);
    for (uint32_t i = 0, rank = 0, entry = 0; i < c->actions; entry += choices_of(c, i), i++) {
        if (choices_of(c, i)) {
            const lexci_status status = choose(c, input, BEST_OF_ALL, i, entry, output + i);
            if (status != LEXCI_OK)
                return status;
            continue;
        }
        const lexci_word *record = action_record(c, i);
        const float mean = column(c, MEAN_HEAD)[rank].f;
        if (!isfinite(mean))
            return LEXCI_NOT_FINITE;
        output[i] = to_physical(c, i, rank++, within(mean, 1));
        if (!(c->blob[FLAGS].u & IS_RESIDUAL))
            output[i] = clamp(output[i], from_pair(record + LOW), from_pair(record + HIGH));
    }
    return LEXCI_OK;
}

#if LEXCI_DISCRETE
const lexci_cell *lexci_probabilities(const lexci_controller *c, uint32_t *count)
{
    *count = choices(c);
    return c->logits;
}
#endif

#if LEXCI_RECURRENT
lexci_cell *lexci_memory(const lexci_controller *c, uint32_t *count)
{
    *count = memory_size(c);
    return c->blob ? memory(c) : NULL;
}
#endif

/* ---- Limits, and the state of the loop ---- */

lexci_status lexci_set_limits(lexci_controller *c, const lexci_limits *limits)
{
    int sound = 1;

    if (c->running)
        return LEXCI_BUSY;
    for (uint32_t i = 0; i < c->actions; i++) {
        const lexci_real low = lower(limits->action_low, i), high = upper(limits->action_high, i);
        sound &= low <= high && low < (lexci_real)INFINITY && high > -(lexci_real)INFINITY;
        sound &= upper(limits->max_action_change, i) > 0;
        sound &= !limits->rest_action || isfinite(limits->rest_action[i]);
    }
    for (uint32_t i = 0; i < c->observations; i++)
        sound &= lower(limits->observation_low, i) <= upper(limits->observation_high, i);
    if (!sound)
        return LEXCI_BAD_ARGUMENT;
    c->limits = *limits;
    return LEXCI_OK;
}

lexci_status lexci_check(const lexci_controller *c, const lexci_real *observation)
{
    lexci_status status = LEXCI_OK;
    for (uint32_t i = 0; i < c->observations; i++) {
        if (!isfinite(observation[i]))
            return LEXCI_NOT_FINITE;
        if (observation[i] < lower(c->limits.observation_low, i) ||
            observation[i] > upper(c->limits.observation_high, i))
            status = LEXCI_TRIPPED;
    }
    return status;
}

/* The device's bounds come last, so they win. */
static lexci_real within_bounds(const lexci_controller *c, uint32_t index, lexci_real value)
{
    const lexci_word *record = action_record(c, index);
    value = clamp(value, from_pair(record + LOW), from_pair(record + HIGH));
    return clamp(value, lower(c->limits.action_low, index), upper(c->limits.action_high, index));
}

/* After the history: a row for each delayed action, then the last action if it is limited. */
static uint32_t action_rows(const lexci_controller *c)
{
    return c->blob[DELAY].u + (c->blob[FLAGS].u & HAS_RATE_LIMIT);
}

/* Puts the observation into the input. The one that was there moves into the history. */
static void observe(lexci_controller *c, const lexci_real *observation)
{
    const uint32_t goal = c->blob[GOAL_START].u, goal_size = c->blob[GOAL_SIZE].u;
    const uint32_t row = c->observations - goal_size;
    lexci_cell *history = c->work + c->observations;

    for (uint32_t n = c->blob[HISTORY].u; n--;)
        for (uint32_t i = 0; i < row; i++) {
            const uint32_t source = i < goal ? i : i + goal_size;
            history[n * row + i].real = !c->has_acted ? observation[source]
                                        : n           ? history[(n - 1) * row + i].real
                                                      : c->work[source].real;
        }
    for (uint32_t i = 0; i < c->observations; i++)
        c->work[i].real = observation[i];
}

/* Moves each of `rows` one row on, so that the first is free and the last is lost. */
static void age(lexci_cell *first, uint32_t rows, uint32_t row)
{
    for (uint32_t i = rows * row; i-- > row;)
        first[i] = first[i - row];
}

static uint32_t action_history(const lexci_controller *c)
{
    return tracking_words(c) ? c->blob[HEADER_WORDS + ACTION_HISTORY].u : 0;
}

/* Puts the references and the errors into the input. */
static void compare(lexci_controller *c, const lexci_real *observation, const lexci_real *given)
{
    const lexci_word *track = c->blob + HEADER_WORDS + TRACKING_WORDS;
    const uint32_t tracks = c->blob[HEADER_WORDS + TRACKS].u, rows = 1 + c->blob[HISTORY].u;
    lexci_cell *reference = tracking_inputs(c) + action_history(c) * c->actions;

    age(reference + tracks, rows, tracks);
    for (uint32_t i = 0; i < tracks; i++, track += TRACK_WORDS, reference++) {
        reference->real = track[REFERENCE].u == GIVEN ? *given++ : observation[track[REFERENCE].u];
        const lexci_real error = reference->real - observation[track[SIGNAL].u];
        for (uint32_t n = c->has_acted ? 1 : rows; n; n--)
            reference[n * tracks].real = error / (lexci_real)track[TOLERANCE].f;
    }
}

/* Adds the errors to their integrals. None grows while the actuators can do no more. */
static void integrate(lexci_controller *c, const lexci_real *observation, uint32_t saturated)
{
    const lexci_word *const counts = c->blob + HEADER_WORDS;
    const uint32_t tracks = counts[TRACKS].u, spare = c->actions > tracks ? c->actions - tracks : 0;
    const lexci_word *keep = counts + TRACKING_WORDS + tracks * TRACK_WORDS;
    lexci_cell *const integrals = c->work + c->size.inputs - tracks;
    const lexci_cell *const errors = integrals - (1 + c->blob[HISTORY].u) * tracks;
    lexci_real kept = 1;

    for (uint32_t n = counts[KEEPS].u; n; n--, keep += KEEP_WORDS) {
        const lexci_real value = observation[keep[SIGNAL].u];
        if (value < from_pair(keep + KEEP_LOW) || value > from_pair(keep + KEEP_HIGH))
            kept = FADED;
    }
    for (uint32_t i = 0; i < tracks; i++) {
        const lexci_real step = clamp(errors[i].real, -INTEGRATED_ERROR, INTEGRATED_ERROR);
        const int may_move = saturated <= spare || step * integrals[i].real < 0;
        integrals[i].real = integrals[i].real * kept + (may_move ? step : 0);
    }
}

static int is_near_bound(lexci_real value, lexci_real low, lexci_real high)
{
    const lexci_real margin = (1 - SATURATED) * (high - low) / 2;
    return value <= low + margin || value >= high - margin;
}

/* Whether an action can do no more. The device's own bounds count too. */
static int is_saturated(const lexci_controller *c, uint32_t index, lexci_real own)
{
    const lexci_real low = within_bounds(c, index, -(lexci_real)INFINITY);
    const lexci_real high = within_bounds(c, index, (lexci_real)INFINITY);
    const lexci_real bound = (lexci_real)action_record(c, index)[HALF_RANGE].f;
    const int is_residual = (c->blob[FLAGS].u & IS_RESIDUAL) != 0;

    return is_near_bound(column(c, APPLIED)[index].real, low, high) ||
           is_near_bound(own, is_residual ? -bound : low, is_residual ? bound : high);
}

/* Queues one action in its column of the rows at `queue`, and returns the one that is due. */
static lexci_real delay(const lexci_controller *c, lexci_cell *queue, lexci_real newest)
{
    const lexci_real due = c->blob[DELAY].u ? queue->real : newest;
    for (uint32_t n = c->blob[DELAY].u; n; n--, queue += c->actions)
        queue->real = n > 1 ? queue[c->actions].real : newest;
    return due;
}

/* Moves the last action towards the one that is due, as far as the rate limits allow. */
static lexci_real approach(const lexci_controller *c, uint32_t index, lexci_cell *last,
                           lexci_real due)
{
    const lexci_real most = (lexci_real)action_record(c, index)[MAX_CHANGE].f;
    lexci_real change = upper(c->limits.max_action_change, index);
    if (c->blob[FLAGS].u & HAS_RATE_LIMIT && most < change)
        change = most;
    return last->real = clamp(due, last->real - change, last->real + change);
}

/* From one proposed action to the one that is applied now. Returns whether that is saturated. */
static int limit(lexci_controller *c, uint32_t index, const lexci_real *base_action)
{
    const float half_range = action_record(c, index)[HALF_RANGE].f;
    const uint32_t waiting = c->blob[DELAY].u * c->actions;
    lexci_cell *proposed = column(c, PROPOSED) + index, *applied = column(c, APPLIED) + index;
    lexci_cell *queue = tracking_inputs(c) - action_rows(c) * c->actions + index;
    lexci_cell *last = c->blob[FLAGS].u & HAS_RATE_LIMIT ? queue + waiting : applied;
    lexci_real own = proposed->real;

    if (is_held(c))
        proposed->real += (lexci_real)(half_range * excitation(c, index));
    lexci_real value = proposed->real;
    if (base_action) {
        const lexci_real bound = (lexci_real)half_range;
        own = clamp(own, -bound, bound);
        value = base_action[index] + clamp(value, -bound, bound);
        proposed->real += base_action[index];
        column(c, BASE)[index].real = base_action[index];
    }
    value = within_bounds(c, index, value);
    if (value != proposed->real)
        c->interventions |= LEXCI_CLIPPED;
    value = delay(c, queue, value);
    if ((applied->real = approach(c, index, last, value)) != value)
        c->interventions |= LEXCI_RATE_LIMITED;
    if (!tracking_words(c))
        return 0;

    if (!base_action && is_held(c)) {
        queue = unexcited(c) + index;
        own = approach(c, index, queue + waiting, delay(c, queue, within_bounds(c, index, own)));
        column(c, BASE)[index].real = own; /* for the recorder */
    } else if (!base_action) {
        own = applied->real;
    }
    if (action_history(c))
        tracking_inputs(c)[index].real = own;
    return applied->real != value || is_saturated(c, index, own);
}

/* ---- Episodes ---- */

static int can_explore(const lexci_controller *c, const lexci_exploration *e)
{
    if (is_held(c))
        return !choices(c) && e->sigma >= 0 && isfinite(e->sigma);
    if (e->kind == LEXCI_NOISE_POLICY)
        return !continuous(c) || c->blob[FLAGS].u & HAS_LOG_SIGMA;
    if (e->kind == LEXCI_NOISE_ORNSTEIN_UHLENBECK && !(e->theta > 0 && e->theta <= 1))
        return 0;
    return (unsigned)e->kind < LEXCI_NOISE_POLICY && e->sigma >= 0 && isfinite(e->sigma);
}

lexci_status lexci_begin(lexci_controller *c, const lexci_exploration *exploration)
{
    const lexci_real *own_rest = c->limits.rest_action;

    if (c->running)
        return LEXCI_BUSY;
    if (!c->blob)
        return LEXCI_NOT_READY;
    c->exploration = exploration ? *exploration : (lexci_exploration){.kind = LEXCI_NOISE_NONE};
    if (!can_explore(c, &c->exploration))
        return LEXCI_BAD_ARGUMENT;
    if (c->exploration.kind < LEXCI_NOISE_POLICY && !(c->exploration.sigma > 0))
        c->exploration.kind = LEXCI_NOISE_NONE;
    const uint32_t own_rows = is_excited(c) ? c->blob[DELAY].u + 1 : 0;
    if (own_rows && own_rows * c->actions > c->work_cells - (size_t)(unexcited(c) - c->work))
        return LEXCI_TOO_LARGE;

    for (lexci_cell *cell = tracking_inputs(c); cell != c->work + c->size.inputs; cell++)
        cell->real = 0;
    c->log_volume = 0;
    for (uint32_t i = 0; i < c->actions; i++) {
        const lexci_word *record = action_record(c, i);
        const int has_rest = own_rest || c->blob[FLAGS].u & HAS_REST_ACTION;
        if ((!has_rest || choices_of(c, i)) && isfinite(upper(c->limits.max_action_change, i)))
            return LEXCI_BAD_ARGUMENT;
        const lexci_real stated = own_rest ? own_rest[i] : from_pair(record + REST);
        const lexci_real rest = within_bounds(c, i, stated);
        if (choices_of(c, i) && action_rows(c) && !(rest == stated && is_whole(rest)))
            return LEXCI_BAD_ARGUMENT; /* the nearest choice is not nearly the same */
        for (uint32_t n = action_rows(c); n; n--)
            (tracking_inputs(c) - n * c->actions)[i].real = rest;
        for (uint32_t n = c->blob[FLAGS].u & IS_RESIDUAL ? 0 : action_history(c); n--;)
            tracking_inputs(c)[n * c->actions + i].real = stated;
        for (uint32_t n = 0; n < own_rows; n++)
            unexcited(c)[n * c->actions + i].real = rest;
        column(c, APPLIED)[i].real = rest;
        column(c, NOISE)[i].f = 0;
        c->log_volume += choices_of(c, i) ? 0 : logf(record[HALF_RANGE].f);
    }
    forget(c);
    c->random = c->exploration.seed;
    c->steps = c->ramp_steps = 0;
    c->has_acted = c->has_noise = 0;
    c->running = 1;
    return LEXCI_OK;
}

static lexci_status act(lexci_controller *c, const lexci_real *observation,
                        const lexci_real *reference, const lexci_real *base_action,
                        lexci_real *action)
{
    if (!c->running)
        return LEXCI_NOT_READY;
    if (!base_action != !(c->blob[FLAGS].u & IS_RESIDUAL) || !reference != !references(c))
        return LEXCI_BAD_ARGUMENT;
    lexci_status status = lexci_check(c, observation);
    if (status != LEXCI_OK)
        return status;
    for (uint32_t i = 0; i < references(c); i++)
        if (!isfinite(reference[i]))
            return LEXCI_NOT_FINITE;

    observe(c, observation);
    if (tracking_words(c))
        compare(c, observation, reference);
    if ((status = propose(c, observation)) != LEXCI_OK)
        return status;
    for (uint32_t i = 0; i < c->actions; i++)
        if (!isfinite(column(c, PROPOSED)[i].real + (base_action ? base_action[i] : 0)))
            return LEXCI_NOT_FINITE;
    c->interventions = 0;
    age(tracking_inputs(c), action_history(c), c->actions);
    uint32_t saturated = 0;
    for (uint32_t i = 0; i < c->actions; i++)
        saturated += (uint32_t)limit(c, i, base_action);
    if (tracking_words(c))
        integrate(c, observation, saturated);
    for (uint32_t i = 0; i < c->actions; i++)
        action[i] = column(c, APPLIED)[i].real;
    c->steps += c->steps < c->ramp_steps; /* so it never wraps */
    c->has_acted = 1;
    return LEXCI_OK;
}

lexci_status lexci_act(lexci_controller *c, const lexci_real *observation,
                       const lexci_real *base_action, lexci_real *action)
{
    return act(c, observation, NULL, base_action, action);
}

#if LEXCI_TRACKING
lexci_status lexci_ramp(lexci_controller *c, float first_sigma, uint32_t steps)
{
    if (!c->running || c->has_acted)
        return LEXCI_NOT_READY;
    if (!is_held(c) || !(first_sigma >= 0 && isfinite(first_sigma)))
        return LEXCI_BAD_ARGUMENT;
    c->first_sigma = first_sigma;
    c->ramp_steps = steps;
    return LEXCI_OK;
}

uint32_t lexci_references(const lexci_controller *c)
{
    return references(c);
}

lexci_status lexci_follow(lexci_controller *c, const lexci_real *observation,
                          const lexci_real *reference, const lexci_real *base_action,
                          lexci_real *action)
{
    return act(c, observation, reference, base_action, action);
}

lexci_cell *lexci_state(const lexci_controller *c, uint32_t *count)
{
    *count = c->size.inputs;
    return c->work;
}
#endif

void lexci_end(lexci_controller *c)
{
    c->running = 0;
}

/* ---- The recorder ---- */

lexci_status lexci_record_begin(lexci_recorder *recorder, const lexci_controller *c,
                                lexci_real *values, size_t count, const lexci_real *observation)
{
    recorder->steps = recorder->max_steps = 0;
    if (!c->blob)
        return LEXCI_NOT_READY;
    if (count < c->observations)
        return LEXCI_FULL;
    const uint32_t action_columns = c->blob[FLAGS].u & IS_RESIDUAL || is_excited(c) ? 3 : 2;
    recorder->values = values;
    recorder->row_size = c->observations + 3 + action_columns * c->actions;
    recorder->max_steps = (uint32_t)((count - c->observations) / recorder->row_size);
    for (uint32_t i = 0; i < c->observations; i++)
        values[i] = observation[i];
    return LEXCI_OK;
}

lexci_status lexci_record(lexci_recorder *recorder, const lexci_controller *c,
                          const lexci_real *next_observation, lexci_real reward)
{
    if (!c->running || !c->has_acted)
        return LEXCI_NOT_READY;
    if (recorder->steps >= recorder->max_steps)
        return LEXCI_FULL;
    lexci_real *out = recorder->values + c->observations + recorder->steps * recorder->row_size;
    lexci_real *const end = out + recorder->row_size;
    for (uint32_t i = 0; i < c->observations; i++)
        *out++ = next_observation[i];
    *out++ = reward;
    *out++ = (lexci_real)c->log_likelihood;
    *out++ = (lexci_real)c->interventions;
    for (const lexci_cell *cell = column(c, APPLIED); out != end; cell++) /* then PROPOSED, BASE */
        *out++ = cell->real;
    recorder->steps++;
    return LEXCI_OK;
}
