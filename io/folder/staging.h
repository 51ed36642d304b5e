/* A stage: a hidden folder inside another, from which new files take the place of old ones, all at
 * one instant. `target` and `stage` are descriptors of the two. These calls record no error: they
 * return false or -1, and leave the cause in errno. */
#ifndef KILN_IO_FOLDER_STAGING_H
#define KILN_IO_FOLDER_STAGING_H

#include "io/folder/folder.h"

#define KILN_STAGE_PREFIX ".kiln-stage-"

/* Furnishes an empty stage, and returns a descriptor of the folder for the new files. */
int kiln_stage_prepare(int stage);
/* Makes the new files the ones that the target shows. Until then it shows the old ones. */
bool kiln_stage_switch(int target, int stage, const char *stage_name, const kiln_folder_file *files,
                       int count);
/* Moves the files that the target shows into it, and removes the stage. It may be called after a
 * kill at any point of these three calls. */
bool kiln_stage_clear(int target, const char *stage_name);

/* Whether the file or folder is on disk, as far as its file system can tell. */
bool kiln_sync(int descriptor);
bool kiln_sync_folder(int parent, const char *name);

#endif
