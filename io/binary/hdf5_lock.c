/* The one lock around HDF5 and netCDF. */
#include "io/binary/hdf5_lock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void kiln_hdf5_lock(void) { pthread_mutex_lock(&lock); }
void kiln_hdf5_unlock(void) { pthread_mutex_unlock(&lock); }
