/* What mpirun or srun says about this process. */
#ifndef KILN_BASE_LAUNCHER_H
#define KILN_BASE_LAUNCHER_H

/* From the launcher's environment, without starting MPI; 0 and 1 with no launcher. Only process 0
 * prints and writes. */
int kiln_process_rank(void);
int kiln_process_count(void);

/* Among this job's processes on this machine. */
int kiln_process_local_rank(void);
int kiln_process_local_count(void);

#endif
