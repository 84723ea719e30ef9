/* Calls the C runtime as its input says, one command a line, and answers each with one line.
 * Every buffer has its exact size, so that the sanitizers see any access beyond it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lexci.h"

static char line[1 << 20];
static lexci_controller controller;
static lexci_recorder recorder;
static uint32_t observations, actions;

static double number(void)
{
    return strtod(strtok(NULL, " \n"), NULL);
}

/* NULL where the line has a dash, or has ended. */
static lexci_real *numbers(size_t count)
{
    const char *first = strtok(NULL, " \n");
    if (!first || !strcmp(first, "-"))
        return NULL;
    lexci_real *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (lexci_real)(i ? number() : strtod(first, NULL));
    return values;
}

static void print(const lexci_real *values, size_t count)
{
    while (count--)
        printf(" %.17g", (double)*values++);
}

static lexci_status load(const char *hex)
{
    const size_t size = hex ? strlen(hex) / 2 : 0;
    unsigned char *bytes = malloc(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    return lexci_load(&controller, (void *)bytes, size);
}

static void obey(const char *command)
{
    if (!strcmp(command, "init")) {
        observations = (uint32_t)number(), actions = (uint32_t)number();
        const size_t cells = (size_t)number();
        lexci_init(&controller, observations, actions, malloc(cells * sizeof(lexci_cell)), cells);
        printf("0");
    } else if (!strcmp(command, "load")) {
        printf("%d", load(strtok(NULL, " \n")));
        printf(" %llu", (unsigned long long)lexci_policy_version(&controller));
    } else if (!strcmp(command, "limits")) {
        lexci_limits limits;
        limits.action_low = numbers(actions), limits.action_high = numbers(actions);
        limits.max_action_change = numbers(actions), limits.rest_action = numbers(actions);
        limits.observation_low = numbers(observations);
        limits.observation_high = numbers(observations);
        printf("%d", lexci_set_limits(&controller, &limits));
    } else if (!strcmp(command, "begin")) {
        printf("%d", lexci_begin(&controller, NULL));
    } else if (!strcmp(command, "explore")) {
        lexci_exploration noise;
        noise.kind = (lexci_noise)number(), noise.sigma = (float)number();
        noise.theta = (float)number(), noise.random_steps = (uint32_t)number();
        noise.seed = (uint64_t)number();
        printf("%d", lexci_begin(&controller, &noise));
    } else if (!strcmp(command, "act") || !strcmp(command, "evaluate")) {
        lexci_real *action = malloc(actions * sizeof *action);
        for (uint32_t i = 0; i < actions; i++)
            action[i] = -777;
        if (*command == 'a') {
            const lexci_real *observation = numbers(observations);
            printf("%d", lexci_act(&controller, observation, numbers(actions), action));
        } else {
            printf("%d", lexci_evaluate(&controller, numbers((size_t)number()), action));
        }
        print(action, actions);
#if LEXCI_TRACKING
    } else if (!strcmp(command, "follow")) {
        lexci_real *action = calloc(actions, sizeof *action);
        const lexci_real *observation = numbers(observations);
        const uint32_t count = lexci_references(&controller);
        const lexci_real *reference = numbers(count ? count : 1);
        printf("%d", lexci_follow(&controller, observation, reference, numbers(actions), action));
        print(action, actions);
#endif
#if LEXCI_DISCRETE && LEXCI_RECURRENT
    } else if (!strcmp(command, "memory") || !strcmp(command, "probabilities")) {
        uint32_t count;
        const lexci_cell *cells = *command == 'm' ? lexci_memory(&controller, &count)
                                                  : lexci_probabilities(&controller, &count);
        printf("0");
        while (count--)
            printf(" %.9g", (double)cells++->f);
#endif
    } else if (!strcmp(command, "end")) {
        lexci_end(&controller);
        printf("0");
    } else if (!strcmp(command, "record_begin")) {
        const size_t count = (size_t)number();
        lexci_real *values = malloc(count * sizeof *values);
        const lexci_real *first = numbers(observations);
        printf("%d", lexci_record_begin(&recorder, &controller, values, count, first));
    } else if (!strcmp(command, "record")) {
        const lexci_real reward = (lexci_real)number();
        printf("%d", lexci_record(&recorder, &controller, numbers(observations), reward));
    } else if (!strcmp(command, "recording")) {
        printf("%u", (unsigned)recorder.steps);
        print(recorder.values, observations + recorder.steps * recorder.row_size);
    } else {
        abort();
    }
}

int main(void)
{
    while (fgets(line, sizeof line, stdin)) {
        obey(strtok(line, " \n"));
        putchar('\n');
        fflush(stdout);
    }
    _Exit(0); /* nothing is freed */
}
