/* Keeping a run's draws and checkpoint apart from an earlier run's results until it succeeds. */
#include "inference/output.h"

#include "inference/training.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNFINISHED "unfinished"

static kiln_path path_in(const char *folder, const char *name) {
    kiln_path path;
    snprintf(path.chars, sizeof path.chars, "%.*s%s%s", PATH_MAX, folder, *name ? "/" : "", name);
    return path;
}

static bool holds(const char *folder, const char *name) {
    return access(path_in(folder, name).chars, F_OK) == 0;
}

kiln_path kiln_output_workplace(const char *folder) {
    bool taken = holds(folder, "summary.csv") || holds(folder, UNFINISHED "/" KILN_CHECKPOINT_FILE);
    return path_in(folder, taken ? UNFINISHED : "");
}

kiln_path kiln_output_checkpoint(const char *folder, bool resume) {
    if (resume && !holds(folder, UNFINISHED "/" KILN_CHECKPOINT_FILE))
        return path_in(folder, KILN_CHECKPOINT_FILE);
    return path_in(kiln_output_workplace(folder).chars, KILN_CHECKPOINT_FILE);
}

/* A link of that name is the user's, and so is whatever it leads to. */
static bool has_subfolder(const char *folder) {
    struct stat facts;
    return lstat(path_in(folder, UNFINISHED).chars, &facts) == 0 && S_ISDIR(facts.st_mode);
}

void kiln_output_drop_unfinished(const char *folder) {
    if (!has_subfolder(folder)) return;
    char name[48];
    int chain = 0;
    do snprintf(name, sizeof name, UNFINISHED "/draws-%d.csv", ++chain);
    while (unlink(path_in(folder, name).chars) == 0);
    unlink(path_in(folder, UNFINISHED "/" KILN_TRAINING_FILE).chars);
    rmdir(path_in(folder, UNFINISHED).chars);
}

kiln_status kiln_output_settle_checkpoint(const char *folder, kiln_checkpoint_fate fate) {
    kiln_path aside = path_in(folder, UNFINISHED "/" KILN_CHECKPOINT_FILE);
    kiln_path own = path_in(folder, KILN_CHECKPOINT_FILE);
    bool stale = fate == KILN_CHECKPOINT_IS_STALE;
    if (stale && has_subfolder(folder)) unlink(aside.chars);
    if ((stale ? unlink(own.chars) : rename(aside.chars, own.chars)) != 0 && errno != ENOENT &&
        errno != ENOTDIR)
        return kiln_fail("cannot replace %s: %s", own.chars, strerror(errno));
    rmdir(path_in(folder, UNFINISHED).chars);
    return KILN_OK;
}
