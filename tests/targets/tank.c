/* A tank for FMI 2 or, with -DFMI3, FMI 3. It refuses each call that comes out of order. */

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEVEL, INFLOW, FAIL_ABOVE, END_ABOVE, TIME, PUMPS, MODE, IS_FULL, LABEL, LETTERS, LEAKS };
enum { OK, WARNING, DISCARD, ERROR };
enum { INSTANTIATED, INITIALISING, STEPPING, FAILED };

#ifdef FMI3
#define FMI(name) fmi3##name
#define COUNT , size_t count
typedef void (*Logger)(void *, int, const char *, const char *);
#else
#define FMI(name) fmi2##name
#define COUNT
typedef void (*Logger)(void *, const char *, int, const char *, const char *, ...);
#endif

typedef struct {
    double v[LEAKS + 3];
    int state;
    bool has_ended;
    double stop;
    Logger log;
} Tank;

static int instances;

static Tank *create(Logger log) {
    if (instances++) return NULL; /* as with canBeInstantiatedOnlyOncePerProcess */
    Tank *t = calloc(1, sizeof *t);
    t->v[FAIL_ABOVE] = t->v[END_ABOVE] = 1e9;
    t->v[PUMPS] = t->v[MODE] = 1;
    t->log = log;
#ifdef FMI3
    t->v[LEAKS + 2] = 0.125;
#endif
    return t;
}

static int move(Tank *t, int from, int to) {
    if (t->state != from) abort();
    t->state = to;
    return OK;
}

/* As with many exported models, the label "timed" makes it insist on a stop time. */
static int set_up(Tank *t, double start, bool has_stop, double stop) {
    t->v[TIME] = start;
    t->stop = has_stop ? stop : 1e300;
    return has_stop || t->v[LETTERS] != 5 ? OK : ERROR;
}

static int advance(Tank *t, double time, double step) {
    double *v = t->v;
    if (t->state != STEPPING || time < v[TIME] - 1e-9 || time > v[TIME] + 1e-9) return ERROR;
    if (v[TIME] + step > t->stop) return ERROR;
    v[LEVEL] += step * (v[PUMPS] * v[INFLOW] - v[LEAKS] - 10 * v[LEAKS + 1] - 100 * v[LEAKS + 2]);
    v[TIME] += step;
    v[IS_FULL] = v[LEVEL] >= 10;
    t->has_ended = v[LEVEL] > v[END_ABOVE];
    if (v[LEVEL] <= v[FAIL_ABOVE]) return OK;
#ifdef FMI3
    char text[80];
    snprintf(text, sizeof text, "the solver gave up at level %g", v[LEVEL]);
    t->log(NULL, ERROR, "error", text);
#else
    t->log(NULL, "tank", ERROR, "error", "the solver gave up at level %g", v[LEVEL]);
#endif
    t->state = FAILED;
    return ERROR;
}

#define ACCESS(Name, type) \
    int FMI(Get##Name)(Tank *t, const unsigned r[], size_t n, type out[] COUNT) { \
        for (size_t i = 0; i < n; i++) \
            for (int k = 0; k < (r[i] == LEAKS ? 3 : 1); k++) *out++ = t->v[r[i] + k]; \
        return OK; \
    } \
    int FMI(Set##Name)(Tank *t, const unsigned r[], size_t n, const type in[] COUNT) { \
        for (size_t i = 0; i < n; i++) { \
            bool is_input = r[i] == INFLOW || r[i] == PUMPS; \
            if (t->state == (is_input ? INSTANTIATED : STEPPING)) return ERROR; \
            for (int k = 0; k < (r[i] == LEAKS ? 3 : 1); k++) t->v[r[i] + k] = *in++; \
        } \
        return OK; \
    }

int FMI(SetString)(Tank *t, const unsigned r[], size_t n, const char *in[] COUNT) {
    t->v[LETTERS] = strlen(in[0]);
    return OK;
}

int FMI(ExitInitializationMode)(Tank *t) { return move(t, INITIALISING, STEPPING); }
int FMI(Terminate)(Tank *t) { return move(t, STEPPING, FAILED); }
void FMI(FreeInstance)(Tank *t) { instances--, free(t); }

#ifdef FMI3
ACCESS(Float64, double)
ACCESS(Int32, int)
ACCESS(Int64, long long)
ACCESS(Boolean, bool)

Tank *fmi3InstantiateCoSimulation(const char *name, const char *token, const char *resources,
                                  bool visible, bool logging, bool events, bool early,
                                  const unsigned required[], size_t n, void *own, Logger log) {
    return create(log);
}

int fmi3EnterInitializationMode(Tank *t, bool has_tolerance, double tolerance, double start,
                                bool has_stop, double stop) {
    move(t, INSTANTIATED, INITIALISING);
    return set_up(t, start, has_stop, stop);
}

int fmi3DoStep(Tank *t, double time, double step, bool final, bool *event, bool *ends) {
    int status = advance(t, time, step);
    *ends = t->has_ended;
    return status;
}
#else
ACCESS(Real, double)
ACCESS(Integer, int)
ACCESS(Boolean, int)

Tank *fmi2Instantiate(const char *name, int type, const char *guid, const char *resources,
                      const Logger *callbacks) {
    return create(callbacks[0]);
}

int fmi2SetupExperiment(Tank *t, int has_tolerance, double tolerance, double start,
                        int has_stop, double stop) {
    return set_up(t, start, has_stop, stop);
}

int fmi2EnterInitializationMode(Tank *t) { return move(t, INSTANTIATED, INITIALISING); }

int fmi2DoStep(Tank *t, double time, double step) {
    int status = advance(t, time, step);
    return status == OK && t->has_ended ? DISCARD : status;
}

int fmi2GetBooleanStatus(Tank *t, int kind, int *out) {
    *out = t->has_ended;
    return OK;
}
#endif
