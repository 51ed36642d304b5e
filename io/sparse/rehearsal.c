/* The calls of rehearsal.h. */
#include "io/sparse/rehearsal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_copy;

bool kiln_is_rehearsal(void) { return is_copy; }

/* The copy may also wait for ever, for a lock that another thread held when it was made. */
void kiln_rehearsal_allow(double seconds) {
    enum { PATIENCE = 60 };
    if (!is_copy) return;
    long micros = (long)(1e6 * seconds);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {micros / 1000000, micros % 1000000}},
              0);
    alarm(PATIENCE + (unsigned)seconds);
}

/* It runs none of the program's handlers, prints nothing and leaves no core. */
static void become_copy(void) {
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPROF, SIGALRM};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        signal(fatal[i], SIG_DFL);
        sigdelset(&blocked, fatal[i]);
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    is_copy = true;
}

kiln_fate kiln_rehearse(void (*work)(void *), void *context) {
    pid_t copy = fork();
    if (copy < 0) return KILN_ENDS;
    if (copy == 0) {
        become_copy();
        work(context);
        _exit(0);
    }
    int status = 0;
    while (waitpid(copy, &status, 0) < 0)
        if (errno != EINTR) return KILN_ENDS;
    int killer = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return killer == SIGPROF                  ? KILN_LOOPS
           : status == 0 || killer == SIGALRM ? KILN_ENDS
                                              : KILN_CRASHES;
}
