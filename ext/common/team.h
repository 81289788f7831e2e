/* A team of threads that never waits for a member who has not begun. parallel.pxi is its only user.
 *
 * The caller cuts a piece of work into shares and offers one to each helper. Every member takes its
 * own share, and then any that are still on offer. The work ends when the shares are done, whoever
 * did them. So a helper that gets no core delays nobody, whereas at a barrier it would delay all.
 *
 * Threads and locks are Python's portable ones, which need no GIL. Every atomic operation is
 * sequentially consistent. */
#ifndef ORDREC_TEAM_H
#define ORDREC_TEAM_H

#include <Python.h>
#include <pythread.h>
#include <stdlib.h>

#ifdef _WIN32
#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#define yield_core SwitchToThread
static inline double seconds_now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / rate.QuadPart;
}
#else
#include <sched.h>
#include <time.h>
#define yield_core sched_yield
static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}
#endif

#ifdef _MSC_VER
#define shared_read(place) InterlockedOr(place, 0)
#define shared_swap InterlockedExchange
#define shared_decrement InterlockedDecrement
#else
#define shared_read(place) __atomic_load_n(place, __ATOMIC_SEQ_CST)
#define shared_swap(place, value) __atomic_exchange_n(place, value, __ATOMIC_SEQ_CST)
#define shared_decrement(place) __atomic_sub_fetch(place, 1, __ATOMIC_SEQ_CST)
#endif

#define MAX_MEMBERS 256

/* In seconds */
#define SPIN 1e-3   /* before a member sleeps: long beside the time that waking it takes */
#define TURN 5e-4   /* less than a scheduler gives to a busy process, and more than an interrupt */
#define RECENT 1e-2 /* a few such turns */
#define AWAY 5e-2   /* long beside a turn, which is what each return may cost */

typedef void (*ShareFunction)(void *work, int share);

typedef struct {
    char apart[128]; /* keeps other members' flags out of this one's cache line */
    long offered, asleep;
    PyThread_type_lock alarm; /* locked, except to wake the member */
    double crowded_at;        /* when it last found its core in demand, or came back */
    struct Team *team;
} Member;

typedef struct Team {
    int size;
    long shares, unfinished;
    ShareFunction function; /* this and `work` may be read only by one who holds a share */
    void *work;
    Member members[MAX_MEMBERS]; /* the caller is the first, and the rest are helpers */
} Team;

/* Sets a flag to 0, and says whether it was this thread that did so. */
static inline int take(long *flag) { return shared_read(flag) && shared_swap(flag, 0); }

static void wake(Member *member) {
    if (take(&member->asleep)) PyThread_release_lock(member->alarm);
}

/* A helper that loses its core in the middle of a share does delay the rest. So between shares it
 * offers the core to others, and if they take it twice in a short time, it stays away for a while. */
static void give_way(Member *helper) {
    double start = seconds_now();
    yield_core();
    if (seconds_now() - start < TURN) return;
    if (start - helper->crowded_at < RECENT) /* not being `asleep`, it is woken by nobody */
        PyThread_acquire_lock_timed(helper->alarm, (PY_TIMEOUT_T)(1e6 * AWAY), 0);
    helper->crowded_at = seconds_now();
}

/* Spins and then sleeps until *place is `value`. Whoever sets it must call `wake`. A late call of
 * `wake` may end the wait early. */
static void wait_for(Member *member, long *place, long value) {
    for (double start = seconds_now(); seconds_now() - start < SPIN;) {
        if (member != member->team->members) give_way(member);
        if (shared_read(place) == value) return;
    }
    shared_swap(&member->asleep, 1);
    if (shared_read(place) != value || !take(&member->asleep))
        PyThread_acquire_lock(member->alarm, WAIT_LOCK);
}

static void take_shares(Team *team, int own) {
    int shares = shared_read(&team->shares);
    for (int n = 0; n < shares; n++) {
        int share = (own + n) % shares;
        if (take(&team->members[share].offered)) {
            team->function(team->work, share);
            if (!shared_decrement(&team->unfinished)) wake(team->members);
        }
    }
}

static void help_for_ever(void *argument) {
    Member *member = argument;
    for (;;) {
        wait_for(member, &member->offered, 1);
        if (shared_read(&member->offered))
            take_shares(member->team, (int)(member - member->team->members));
    }
}

/* It is never freed, since its helpers never end. NULL if there is no memory. */
static Team *team_new(void) { return calloc(1, sizeof(Team)); }

/* Starts helpers until the team has `size` members, or the system refuses. Returns its size, up to
 * `size`. Needs the GIL. */
static int team_grow(Team *team, int size) {
    for (; team->size < size && team->size < MAX_MEMBERS; team->size++) {
        Member *member = &team->members[team->size];
        member->team = team;
        if (!(member->alarm = PyThread_allocate_lock())) break;
        PyThread_acquire_lock(member->alarm, WAIT_LOCK);
        if (team->size &&
            PyThread_start_new_thread(help_for_ever, member) == PYTHREAD_INVALID_THREAD_ID) {
            PyThread_free_lock(member->alarm);
            break;
        }
    }
    return team->size < size ? team->size : size;
}

/* Calls function(work, share) once for each share. There may be no more shares than members. */
static void team_run(Team *team, ShareFunction function, void *work, int shares) {
    team->function = function;
    team->work = work;
    shared_swap(&team->shares, shares);
    shared_swap(&team->unfinished, shares - 1);
    for (int share = 1; share < shares; share++) {
        shared_swap(&team->members[share].offered, 1);
        wake(&team->members[share]);
    }
    function(work, 0); /* never on offer, since the caller is surely running */
    take_shares(team, 0);
    while (shared_read(&team->unfinished)) wait_for(team->members, &team->unfinished, 0);
}

#endif
