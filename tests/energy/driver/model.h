/* Simulated GPUs, in a file that the driver and `simgpu` both map. Energy is known exactly. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MOST_GPUS 16
#define UUID_FORMAT "GPU-5100%04d-0000-0000-0000-000000000000"

/* Each is a number that `simgpu` can set and get, with its first value. */
#define FIELDS(X)                                                                       \
    X(idle_watts, 60)                                                                   \
    X(load_watts, 0)          /* what the load would draw; 0 while idle */              \
    X(limit_watts, 400)                                                                 \
    X(clock_mhz, 0)           /* 0 while unlocked */                                    \
    X(memory_clock_mhz, 0)                                                              \
    X(celsius, 35)                                                                      \
    X(celsius_per_watt, 0)    /* above idle, once warm */                               \
    X(thermal_seconds, 1)                                                               \
    X(joules, 1e6)                                                                      \
    X(step_seconds, 0.1)                                                                \
    X(counter_gain, 1)        /* 0 freezes the counter */                               \
    X(has_counter, 1)                                                                   \
    X(has_instant_power, 1)                                                             \
    X(lost, 0)                /* every reading fails */                                 \
    X(hangs, 0)                                                                         \
    X(lag_seconds, 0)         /* of each call for the counter */                        \
    X(mad_counter, 0)                                                                   \
    X(mad_power, 0)                                                                     \
    X(throttle_bits, 0)                                                                 \
    X(load_pid, 0)                                                                      \
    X(other_pid, 0)                                                                     \
    X(memory_mib, 0)                                                                    \
    X(privileged, 1)                                                                    \
    X(model, 1)                                                                         \
    X(has_mig_slice, 0)

typedef struct {
#define DECLARE(name, first) double name;
    FIELDS(DECLARE)
    int index;
    double now, counter_joules, mean_watts;
} Gpu;

typedef struct {
    pthread_mutex_t lock;
    int count;
    Gpu gpus[MOST_GPUS];
} World;

static World *world;

static double monotonic(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void pause_for(double seconds) {
    struct timespec time = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    nanosleep(&time, NULL);
}

static int map_world(int flags) {
    const char *path = getenv("SIMGPU_STATE");
    int file = path ? open(path, O_RDWR | O_CLOEXEC | flags, 0600) : -1;
    if (file < 0 || ftruncate(file, sizeof(World))) return 0;
    world = mmap(NULL, sizeof(World), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return world != MAP_FAILED;
}

static double watts_of(const Gpu *gpu) {
    return gpu->load_watts ? fmin(gpu->load_watts, gpu->limit_watts) : gpu->idle_watts;
}

/* Locks the world and brings one GPU up to the present. Each GPU's counter steps at its own phase. */
static void enter(Gpu *gpu) {
    if (pthread_mutex_lock(&world->lock) == EOWNERDEAD) pthread_mutex_consistent(&world->lock);
    double now = monotonic(), passed = now - gpu->now, watts = watts_of(gpu);
    double step = now - fmod(now + 0.037 * gpu->index, gpu->step_seconds);
    if (step > gpu->now) gpu->counter_joules = gpu->joules + gpu->counter_gain * watts * (step - gpu->now);
    gpu->joules += gpu->counter_gain * watts * passed;
    double warm = 35 + gpu->celsius_per_watt * (watts - gpu->idle_watts);
    gpu->celsius = warm + (gpu->celsius - warm) * exp(-passed / gpu->thermal_seconds);
    gpu->mean_watts = watts + (gpu->mean_watts - watts) * exp(-passed / 0.5);
    gpu->now = now;
}

static void leave(void) { pthread_mutex_unlock(&world->lock); }
