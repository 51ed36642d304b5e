/* The calls of rehearsal.h. The copy leaves its fate in memory that the two share, since its exit
 * status is lost to a program that ignores SIGCHLD or reaps all its children. */
#include "io/sparse/rehearsal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile kiln_fate *own_fate; /* NULL unless this is the copy */

bool kiln_is_rehearsal(void) { return own_fate != NULL; }

/* The copy may also wait for ever, for a lock that another thread held when it was made. */
void kiln_rehearsal_allow(double seconds) {
    enum { PATIENCE = 60 };
    if (!own_fate) return;
    long micros = (long)(1e6 * seconds);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {micros / 1000000, micros % 1000000}},
              0);
    alarm(PATIENCE + (unsigned)seconds);
}

static void end_copy(int timer) {
    *own_fate = timer == SIGPROF ? KILN_LOOPS : KILN_ENDS;
    _exit(0);
}

/* It runs none of the program's handlers, prints nothing and leaves no core. */
static void become_copy(kiln_fate *fate) {
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPROF, SIGALRM};
    own_fate = fate;
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        signal(fatal[i], fatal[i] == SIGPROF || fatal[i] == SIGALRM ? end_copy : SIG_DFL);
        sigdelset(&blocked, fatal[i]);
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
}

/* Returns whether it was killed from outside, as for want of memory. */
static bool wait_for(pid_t copy) {
    int status = 0;
    while (waitpid(copy, &status, 0) < 0 && errno == EINTR) continue;
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

kiln_fate kiln_rehearse(void (*work)(void *), void *context) {
    kiln_fate *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return KILN_ENDS;
    *shared = KILN_CRASHES;
    pid_t copy = fork();
    if (copy == 0) {
        become_copy(shared);
        work(context);
        end_copy(0);
    }
    kiln_fate fate = copy < 0 || wait_for(copy) ? KILN_ENDS : *shared;
    munmap(shared, sizeof *shared);
    return fate;
}
