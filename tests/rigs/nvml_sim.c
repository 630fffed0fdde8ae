/* A stand-in for libnvidia-ml.so.1 whose GPUs follow a real workload (see simgpu.py).
 *
 *   gcc -shared -fPIC -O2 -o DIR/libnvidia-ml.so.1 nvml_sim.c
 *   NVML_SIM=DIR LD_LIBRARY_PATH=DIR some-nvml-client
 *
 * Each GPU is a file DIR/gpuN: a ring of busy spans, then the settings that tests change. As on real
 * cards, utilisation covers the last whole 1/6 s window, power is a 1 s mean, and a PCIe reading takes
 * 20 ms. Other calls answer at once, which real ones do not. A missing symbol looks like an old driver,
 * and NVML_SIM_INIT_SECONDS like one that must first wake its GPUs.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

typedef unsigned u32;
typedef unsigned long long u64;

enum { OK, INVALID = 2, UNSUPPORTED = 3, DENIED = 4, NOT_FOUND = 6, TOO_SMALL = 7, NO_DRIVER = 9, TIMEOUT = 10, GPU_LOST = 15 };
enum { WORKING, LOST, MIG, HUNG };
enum { GPM = 1, NVLINK = 2, GARBAGE_SAMPLES = 4, NO_NEW_SAMPLES = 8, LIST_DENIED = 16, LIST_GARBLED = 32,
       HOST_PID_SAMPLES = 64, NAME_GARBLED = 128, WILD_SENSORS = 256, NO_LINK_FIELDS = 512 };
enum { LINKS = 4, MAX_XIDS = 16, MPS_CLIENT = 0xFFFFFFFE }; /* the last is in place of a process's GPU instance */
enum { MAX_GPUS = 16, MAX_OTHERS = 16, MAX_MIG = 7, SPANS = 4096, SAMPLES = 72, RATE = 6, IDLE_MW = 70000, LIMIT_MW = 700000 };
#define GIB (1ULL << 30)

struct span { double start, end, load; };
struct process { u32 pid; u64 memory; u32 gpu_instance, compute_instance; };
struct gpu {
    u32 state, pid;
    u64 count;
    double work;
    struct span spans[SPANS];
    u64 clock_reasons;
    u32 clock_mhz, traits, mig_count, other_count;
    struct process others[MAX_OTHERS];
    u32 ecc_errors, remap_pending, remap_failed, pcie_width, pcie_generation, link_errors, xid_count, xids[MAX_XIDS];
};
typedef volatile struct gpu *handle;

static handle gpus[MAX_GPUS];
static u32 gpu_count, users;
static int control = -1; /* stands for the device files, which are open until the last shutdown */
static char instances[MAX_GPUS][MAX_MIG]; /* their addresses are the MIG handles */
static double started;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_REALTIME, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

/* Turns a MIG handle into its GPU's and gives the instance's number, or -1 for a whole GPU. */
static int instance_of(handle *g) {
    unsigned long offset = (unsigned long)*g - (unsigned long)instances;
    if (offset >= sizeof instances) return -1;
    *g = gpus[offset / MAX_MIG];
    return offset % MAX_MIG;
}

static u32 index_of(handle g) {
    u32 i = 0;
    while (gpus[i] != g) i++;
    return i;
}

static double busy_share(handle g, double from, double to, int weighted) {
    double sum = 0;
    for (u64 n = g->count, seen = 0; n > 0 && seen < SPANS; n--, seen++) {
        struct span s = g->spans[(n - 1) % SPANS];
        if (s.end < from) break;
        double overlap = (s.end < to ? s.end : to) - (s.start > from ? s.start : from);
        if (overlap > 0) sum += overlap * (weighted ? s.load : 1);
    }
    return sum / (to - from);
}

static u32 percent_at(handle g, u64 window) {
    return 100 * busy_share(g, (window - 1.0) / RATE, (double)window / RATE, 0) + 0.5;
}

static u32 power_mw(handle g) { return IDLE_MW + (LIMIT_MW - IDLE_MW) * busy_share(g, now() - 1, now(), 1); }
static u32 celsius(handle g) { return g->clock_reasons & 0x20 /* software thermal */ ? 88 : 30 + power_mw(g) / 16000; }
static double energy_mj(handle g) { return IDLE_MW * (now() - started) + (LIMIT_MW - IDLE_MW) * g->work; }

static u32 list_processes(handle g, int instance, struct process *out) {
    u32 n = 0;
    if (g->pid && instance == -1) out[n++] = (struct process){g->pid, 59 * GIB, ~0u, ~0u};
    for (u32 i = 0; i < g->other_count; i++)
        if (instance == -1 ? g->others[i].gpu_instance != MPS_CLIENT : g->others[i].gpu_instance == (u32)instance) out[n++] = g->others[i];
    return n;
}

static u64 used_bytes(handle g, int instance) {
    struct process all[MAX_OTHERS + 1];
    u64 sum = 0;
    for (u32 n = list_processes(g, instance, all); n--;) sum += all[n].memory == ~0ULL ? 0 : all[n].memory;
    return sum;
}

#define REACH(g) \
    int instance __attribute__((unused)) = instance_of(&g); \
    while (g->state == HUNG) usleep(50000); \
    if (g->state == LOST) return GPU_LOST
#define VALUE(name, value) int name(handle g, u32 *out) { REACH(g); *out = (value); return OK; }
#define KEYED(name, value) int name(handle g, u32 key, u32 *out) { REACH(g); *out = (value); return OK; }
#define TEXT(name, ...) int name(handle g, char *out, u32 size) { REACH(g); snprintf(out, size, __VA_ARGS__); return OK; }
#define NONE(name) int name() { return UNSUPPORTED; }

int nvmlInitWithFlags(u32 flags) {
    const char *dir = getenv("NVML_SIM"), *delay = getenv("NVML_SIM_INIT_SECONDS");
    if (delay) usleep(atof(delay) * 1e6);
    for (char path[4096]; dir && gpu_count < MAX_GPUS; gpu_count++) {
        snprintf(path, sizeof path, "%s/gpu%u", dir, gpu_count);
        int fd = open(path, O_RDONLY);
        if (fd < 0) break;
        gpus[gpu_count] = mmap(0, sizeof(struct gpu), PROT_READ, MAP_SHARED, fd, 0);
        close(fd);
    }
    if (!started) started = now();
    if (gpu_count && !users++) control = open(dir, O_RDONLY | O_CLOEXEC);
    return gpu_count ? OK : NO_DRIVER;
}
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { if (users && !--users) close(control); return OK; }
const char *nvmlErrorString(int code) { return "simulated NVML error"; }
int nvmlSystemGetDriverVersion(char *out, u32 size) { snprintf(out, size, "580.65.06"); return OK; }
int nvmlSystemGetCudaDriverVersion(int *out) { *out = 13000; return OK; }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { *out = 13000; return OK; }
int nvmlDeviceGetCount_v2(u32 *out) { *out = gpu_count; return OK; }

int nvmlDeviceGetHandleByIndex_v2(u32 i, handle *out) {
    if (i >= gpu_count) return INVALID;
    *out = gpus[i];
    return gpus[i]->state == LOST ? GPU_LOST : OK;
}

int nvmlDeviceGetMaxMigDeviceCount(handle g, u32 *out) { *out = MAX_MIG; return OK; }
int nvmlDeviceGetMigDeviceHandleByIndex(handle g, u32 i, void **out) {
    if (g->state != MIG || i >= g->mig_count) return NOT_FOUND;
    *out = &instances[index_of(g)][i];
    return OK;
}

TEXT(nvmlDeviceGetName, "Simulated H100 80GB%s%s", g->traits & NAME_GARBLED ? " \xf8\x95" : "", instance < 0 ? "" : " MIG 1g.10gb")
TEXT(nvmlDeviceGetUUID, "%s-%08d-0000-0000-0000-%012u", instance < 0 ? "GPU" : "MIG", instance + 1, index_of(g))
VALUE(nvmlDeviceGetIndex, index_of(g))
VALUE(nvmlDeviceGetMinorNumber, index_of(g))
VALUE(nvmlDeviceGetPowerUsage, g->traits & WILD_SENSORS ? 3700000000u : power_mw(g))
VALUE(nvmlDeviceGetPowerManagementLimit, LIMIT_MW)
VALUE(nvmlDeviceGetEnforcedPowerLimit, LIMIT_MW)
VALUE(nvmlDeviceGetPerformanceState, 0)
VALUE(nvmlDeviceGetPersistenceMode, 1)
VALUE(nvmlDeviceGetComputeMode, 0)
VALUE(nvmlDeviceIsMigDeviceHandle, instance >= 0)
KEYED(nvmlDeviceGetTemperature, celsius(g))
KEYED(nvmlDeviceGetClockInfo, key == 2 ? 2619 : g->clock_mhz ? g->clock_mhz : 1980)
KEYED(nvmlDeviceGetMaxClockInfo, key == 2 ? 2619 : 1980)
KEYED(nvmlDeviceGetPcieThroughput, (usleep(20000), power_mw(g) - IDLE_MW))
NONE(nvmlDeviceGetFanSpeed) NONE(nvmlDeviceGetDriverModel) NONE(nvmlDeviceGetDriverModel_v2)
NONE(nvmlDeviceGetBAR1MemoryInfo) NONE(nvmlDeviceGetCudaComputeCapability)
NONE(nvmlDeviceGetEncoderUtilization) NONE(nvmlDeviceGetDecoderUtilization)
NONE(nvmlDeviceGetDisplayActive) NONE(nvmlDeviceGetDisplayMode) NONE(nvmlDeviceGetSerial)

int nvmlDeviceGetMigMode(handle g, u32 *current, u32 *pending) { REACH(g); *current = *pending = g->state == MIG; return OK; }
int nvmlDeviceGetCurrentClocksEventReasons(handle g, u64 *out) { REACH(g); *out = g->clock_reasons; return OK; }
int nvmlDeviceGetCurrentClocksThrottleReasons(handle g, u64 *out) { REACH(g); *out = g->clock_reasons; return OK; }
int nvmlDeviceGetTemperatureV(handle g, int *out) { REACH(g); out[2] = g->traits & WILD_SENSORS ? 511 : celsius(g); return OK; }

int nvmlDeviceGetTotalEnergyConsumption(handle g, u64 *millijoules) {
    REACH(g);
    *millijoules = energy_mj(g);
    return OK;
}

int nvmlDeviceGetUtilizationRates(handle g, u32 *out) {
    REACH(g);
    if (g->state == MIG) return UNSUPPORTED;
    out[0] = percent_at(g, now() * RATE);
    out[1] = 50 * busy_share(g, now() - 1.0 / RATE, now(), 1);
    return OK;
}

struct sample { u64 microseconds; union { double d; u32 ui; } value; };
int nvmlDeviceGetSamples(handle g, int kind, u64 after, int *type, u32 *n, struct sample *out) {
    REACH(g);
    if (g->state == MIG || kind != 1) return UNSUPPORTED;
    *type = 1;
    if (!out) { *n = SAMPLES; return OK; }
    if (g->traits & NO_NEW_SAMPLES) return NOT_FOUND;
    u32 found = 0;
    for (u64 last = now() * RATE, w = last - SAMPLES + 1; w <= last && found < *n; w++)
        if (w * 1000000 / RATE > after) out[found++] = (struct sample){w * 1000000 / RATE, {.ui = percent_at(g, w)}};
    if (found && g->traits & GARBAGE_SAMPLES) out[0].value.ui = 4000000000u;
    *n = found;
    return found ? OK : NOT_FOUND;
}

int nvmlDeviceGetMemoryInfo(handle g, u64 *out) {
    REACH(g);
    out[0] = (instance < 0 ? 80 : 10) * GIB, out[2] = used_bytes(g, instance) + GIB / 2, out[1] = out[0] - out[2];
    return OK;
}
int nvmlDeviceGetMemoryInfo_v2(handle g, u64 *out) {
    REACH(g);
    out[1] = (instance < 0 ? 80 : 10) * GIB, out[2] = GIB / 2, out[4] = used_bytes(g, instance);
    out[3] = out[1] - out[2] - out[4];
    return OK;
}

struct pci { char legacy[16]; u32 domain, bus, device, id, subsystem; char address[32]; };
int nvmlDeviceGetPciInfo_v3(handle g, struct pci *out) {
    REACH(g);
    memset(out, 0, sizeof *out);
    out->bus = 0x10 + index_of(g);
    sprintf(out->legacy, "0000:%02X:00.0", out->bus & 255);
    sprintf(out->address, "00000000:%02X:00.0", out->bus);
    return OK;
}

static int compute_processes(handle g, u32 *n, struct process *out) {
    REACH(g);
    if (instance < 0 && g->traits & LIST_DENIED) return DENIED;
    struct process all[MAX_OTHERS + 1];
    u32 room = out ? *n : 0;
    *n = list_processes(g, instance, all);
    if (*n > room) return TOO_SMALL;
    /* A driver whose entries are 8 bytes longer than the binding's shifts all but the first. */
    u32 stride = sizeof *all + (g->traits & LIST_GARBLED ? 8 : 0);
    for (u32 i = 0; i < *n; i++) memcpy((char *)out + i * stride, all + i, sizeof *all);
    return OK;
}
int nvmlDeviceGetComputeRunningProcesses_v2(handle g, u32 *n, void *out) { return compute_processes(g, n, out); }
int nvmlDeviceGetComputeRunningProcesses_v3(handle g, u32 *n, void *out) { return compute_processes(g, n, out); }
int nvmlDeviceGetGraphicsRunningProcesses_v3(handle g, u32 *n, void *out) { *n = 0; return OK; }
int nvmlDeviceGetMPSComputeRunningProcesses_v3(handle g, u32 *n, void *out) {
    REACH(g);
    struct process all[MAX_OTHERS + 1];
    u32 room = out ? *n : 0;
    *n = list_processes(g, MPS_CLIENT, all);
    if (*n > room) return TOO_SMALL;
    if (*n) memcpy(out, all, *n * sizeof *all);
    return OK;
}

struct use { u32 pid; u64 microseconds; u32 sm, memory, encoder, decoder; };
int nvmlDeviceGetProcessUtilization(handle g, struct use *out, u32 *n, u64 after) {
    REACH(g);
    if (g->state == MIG) return UNSUPPORTED;
    u32 sm = percent_at(g, now() * RATE), room = out ? *n : 0;
    if (!g->pid || !sm) return NOT_FOUND;
    *n = g->traits & GARBAGE_SAMPLES ? 100 : 1;
    if (*n > room) return TOO_SMALL;
    out[0] = (struct use){g->pid + (g->traits & HOST_PID_SAMPLES ? 100000 : 0), now() * 1e6, sm, sm / 2, 0, 0};
    for (u32 i = 1; i < *n; i++) out[i] = (struct use){g->pid + i % 2, ~0ULL - i, i % 2 ? 7 : 32000 + i, 0, 0, 0};
    return OK;
}

/* Health. All of a GPU's NVLink errors are CRC errors of its last link. */
static u64 link_errors(handle g, u32 link, u32 kind) { return link == LINKS - 1 && kind == 2 ? g->link_errors : 0; }
VALUE(nvmlDeviceGetCurrPcieLinkWidth, g->pcie_width ? g->pcie_width : 16)
VALUE(nvmlDeviceGetMaxPcieLinkWidth, 16)
VALUE(nvmlDeviceGetCurrPcieLinkGeneration, g->pcie_generation ? g->pcie_generation : 5)
VALUE(nvmlDeviceGetMaxPcieLinkGeneration, 5)
VALUE(nvmlDeviceGetRetiredPagesPendingStatus, g->remap_pending)
int nvmlDeviceGetTotalEccErrors(handle g, int uncorrected, int aggregate, u64 *out) {
    REACH(g);
    *out = uncorrected && !aggregate ? g->ecc_errors : 1000;
    return OK;
}
int nvmlDeviceGetRemappedRows(handle g, u32 *corrected, u32 *uncorrected, u32 *pending, u32 *failed) {
    REACH(g);
    *corrected = *uncorrected = 2, *pending = g->remap_pending, *failed = g->remap_failed;
    return g->state == MIG ? UNSUPPORTED : OK;
}
int nvmlDeviceGetNvLinkErrorCounter(handle g, u32 link, u32 kind, u64 *out) {
    REACH(g);
    *out = link_errors(g, link, kind);
    return g->traits & NVLINK && link < LINKS ? OK : UNSUPPORTED;
}

/* A set follows one GPU, from the time of registering. */
struct event_set { handle gpu; u32 seen; };
struct event { handle gpu; u64 type, data; u32 gpu_instance, compute_instance; };
int nvmlEventSetCreate(void **out) { *out = calloc(1, sizeof(struct event_set)); return OK; }
int nvmlEventSetFree(void *set) { free(set); return OK; }
int nvmlDeviceRegisterEvents(handle g, u64 types, struct event_set *set) {
    REACH(g);
    if (types & 8) *set = (struct event_set){g, g->xid_count};
    return OK;
}
int nvmlEventSetWait_v2(struct event_set *set, struct event *out, u32 milliseconds) {
    if (!set->gpu || set->seen == set->gpu->xid_count) return usleep(milliseconds * 1000), TIMEOUT;
    *out = (struct event){set->gpu, 8, set->gpu->xids[set->seen++ % MAX_XIDS], ~0u, ~0u};
    return OK;
}

/* NVLink counters, in KiB: 1 GiB/s sent and 2 GiB/s received, whatever the work. */
struct field { u32 id, scope; long long time, latency; u32 type, status; u64 value; };
int nvmlDeviceGetFieldValues(handle g, int n, struct field *fields) {
    REACH(g);
    for (struct field *f = fields; f < fields + n; f++) {
        f->status = g->traits & NVLINK && (f->id == 138 || f->id == 139) && f->scope == ~0u ? OK : UNSUPPORTED;
        f->type = 3, f->time = now() * 1e6, f->value = (now() - started) * (f->id - 137) * (1 << 20);
        if (f->id == 91) f->status = OK, f->type = 1, f->value = g->traits & NVLINK ? LINKS : 0;
        if (f->id >= 161 && f->id <= 163 && g->traits & NVLINK && !(g->traits & NO_LINK_FIELDS) && f->scope < LINKS)
            f->status = OK, f->value = link_errors(g, f->scope, f->id - 161);
    }
    return OK;
}

struct gpm_sample { handle gpu; double time; };
struct metric { u32 id, status; double value; char *names[3]; };
struct metrics { u32 version, count; struct gpm_sample *first, *second; struct metric metrics[]; };
int nvmlGpmQueryDeviceSupport(handle g, u32 *out) { REACH(g); out[1] = g->traits & GPM; return OK; }
int nvmlGpmSampleAlloc(void **out) { *out = calloc(1, sizeof(struct gpm_sample)); return OK; }
int nvmlGpmSampleFree(void *sample) { free(sample); return OK; }
int nvmlGpmSampleGet(handle g, struct gpm_sample *out) {
    REACH(g);
    if (!(g->traits & GPM) || g->state == MIG) return UNSUPPORTED;
    *out = (struct gpm_sample){g, now()};
    return OK;
}
int nvmlGpmMetricsGet(struct metrics *query) {
    handle g = query->first->gpu;
    if (!g || g != query->second->gpu || query->second->time - query->first->time < 0.1) return INVALID;
    /* Each metric at full load: percentages, then MiB/s of PCIe and NVLink. */
    static const double full[62] = {
        [2] = 100, [5] = 60, [10] = 50, [11] = 1, [12] = 20, [13] = 5, [20] = 100, [21] = 900, [60] = 4000, [61] = 3000};
    double load = busy_share(g, query->first->time, query->second->time, 1);
    for (struct metric *m = query->metrics; m < query->metrics + query->count; m++) {
        m->status = m->id < 62 && full[m->id] && (m->id < 60 || g->traits & NVLINK) ? OK : UNSUPPORTED;
        m->value = m->status == OK ? load * full[m->id] : 0;
    }
    return OK;
}
