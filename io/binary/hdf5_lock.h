/* HDF5, and netCDF on top of it, keep their state in globals and are not safe for threads. Every
 * call of either is made between these two. */
#ifndef KILN_IO_BINARY_HDF5_LOCK_H
#define KILN_IO_BINARY_HDF5_LOCK_H

void kiln_hdf5_lock(void);
void kiln_hdf5_unlock(void);

#endif
