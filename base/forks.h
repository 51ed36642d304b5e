/* Noticing a fork, whose child has its parent's objects but none of their threads. */
#ifndef KILN_BASE_FORKS_H
#define KILN_BASE_FORKS_H

/* Differs from every value that it had in the process's ancestors. Unlike getpid, it is no system
 * call, so it can be asked at each step. */
unsigned kiln_fork_depth(void);

#endif
