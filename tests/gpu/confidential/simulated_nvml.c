/* A simulation of libnvidia-ml, after nvml.h. $SIMULATED_NVML holds seven numbers: what the start,
 * the call for the settings and the call for the state return; then the environment, the feature,
 * the developer tools' mode and the multi-GPU mode. */
#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
    START,
    SETTINGS,
    STATE,
    ENVIRONMENT
};

enum {
    UNINITIALIZED = 1,
    VERSION_MISMATCH = 25
};

EXPORTED int simulated_users;

static int number(int position)
{
    char *rest = getenv("SIMULATED_NVML");
    long value = 0;
    while (rest && position-- >= 0)
        value = strtol(rest, &rest, 10);
    return (int)value;
}

static int fill(int call, unsigned *fields, int count)
{
    if (simulated_users == 0)
        return UNINITIALIZED;
    for (int i = 0; i < count && number(call) == 0; i++)
        fields[i] = (unsigned)number(ENVIRONMENT + i);
    return number(call);
}

EXPORTED int nvmlInit_v2(void)
{
    simulated_users += number(START) == 0;
    return number(START);
}

EXPORTED int nvmlShutdown(void)
{
    simulated_users--;
    return 0;
}

EXPORTED int nvmlSystemGetConfComputeSettings(unsigned *settings)
{
    return settings[0] == 0x1000014 ? fill(SETTINGS, settings + 1, 4) : VERSION_MISMATCH;
}

EXPORTED int nvmlSystemGetConfComputeState(unsigned *state)
{
    return fill(STATE, state, 3);
}
