/* Keeping a run's draws and checkpoint apart from those of earlier runs until it succeeds. The
 * workplaces of a folder are numbered in order of age, and the folder itself is number 0. */
#include "inference/results/folder/destination.h"

#include "inference/results/sealed_file.h"
#include "parallel/team/team.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNFINISHED "unfinished"

enum { MOST_WORKPLACES = 9999 };

static kiln_path workplace_at(const char *folder, int number) {
    char name[32] = "";
    if (number) snprintf(name, sizeof name, number == 1 ? UNFINISHED : UNFINISHED "-%d", number);
    return kiln_path_in(folder, name);
}

static int last_workplace(const char *folder) {
    DIR *listing = opendir(folder);
    long last = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (strncmp(entry->d_name, UNFINISHED, strlen(UNFINISHED)) != 0) continue;
        char *rest = (char *)entry->d_name + strlen(UNFINISHED);
        long number = *rest == '-' ? strtol(rest + 1, &rest, 10) : 1;
        if (!*rest && number > last && number <= MOST_WORKPLACES) last = number;
    }
    if (listing) closedir(listing);
    return (int)last;
}

/* A link of that name is the user's, and so is whatever it leads to. */
static bool is_subfolder(const char *workplace) {
    struct stat facts;
    return lstat(workplace, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static bool holds(const char *folder, const char *name) {
    return access(kiln_path_in(folder, name).chars, F_OK) == 0;
}

/* A user may have named a subfolder so for finished results. */
static bool is_unfinished(const char *workplace) {
    return is_subfolder(workplace) && !holds(workplace, KILN_SUMMARY_FILE);
}

/* As a fit leaves it that is killed before or in its first save. */
static bool is_empty(const char *workplace) {
    DIR *listing = opendir(workplace);
    if (!listing) return false;
    const struct dirent *entry = readdir(listing);
    while (entry && entry->d_name[0] == '.') entry = readdir(listing);
    bool empty = !entry;
    closedir(listing);
    return empty;
}

/* ---- Beginning ---- */

kiln_status kiln_workplace_create(const char *folder, kiln_path *workplace) {
    kiln_manifest held;
    kiln_status status = kiln_manifest_read(folder, &held);
    int number = last_workplace(folder);
    if (held.count > 0 || number > 0) number++;
    kiln_manifest_free(&held);
    *workplace = workplace_at(folder, number);
    if (status != KILN_OK || number == 0) return status;
    if (number > MOST_WORKPLACES)
        return kiln_fail("%s holds too many unfinished runs; remove some", folder);
    if (mkdir(workplace->chars, 0777) == 0) return KILN_OK;
    return kiln_fail("cannot create the folder %s: %s", workplace->chars, strerror(errno));
}

static kiln_status work_in(kiln_destination *to, kiln_path workplace) {
    to->workplace = workplace;
    to->checkpoint = kiln_path_in(workplace.chars, KILN_CHECKPOINT_FILE);
    return KILN_OK;
}

kiln_status kiln_unfinished_begin(kiln_destination *to) {
    kiln_path workplace = workplace_at(to->folder, 0);
    if (kiln_process_rank() == 0 && kiln_workplace_create(to->folder, &workplace) != KILN_OK)
        return KILN_FAILED;
    return work_in(to, workplace);
}

/* ---- Resuming ---- */

/* What tells one fit from another, beside how far it has come. */
typedef struct progress {
    json_object *identity; /* NULL if the checkpoint cannot be read */
    uint64_t step;
    double first_loss; /* differs with the start */
} progress;

static progress progress_in(const char *workplace) {
    kiln_path path = kiln_path_in(workplace, KILN_CHECKPOINT_FILE);
    KILN_SCOPED_BY(kiln_sealed_close) kiln_sealed_file saved = {.path = path.chars};
    progress found = {0};
    if (kiln_sealed_open(&saved, KILN_CHECKPOINT_FORMAT) == KILN_OK &&
        kiln_sealed_whole(&saved, "step", INT64_MAX, &found.step) == KILN_OK) {
        const kiln_stored *losses = kiln_sealed_find(&saved, "losses", "");
        if (found.step && kiln_stored_has_reals(losses, (kiln_shape){1, {(int64_t)found.step}}))
            found.first_loss = kiln_stored_real(losses, 0);
        found.identity = json_object_get(saved.file.metadata);
        json_object_object_del(found.identity, "step");
    }
    kiln_error_clear();
    return found;
}

static bool is_same_fit(progress earlier, progress later) {
    return earlier.identity && json_object_equal(earlier.identity, later.identity) &&
           (later.step == 0 ||
            fabs(earlier.first_loss - later.first_loss) <= 1e-4 * fabs(later.first_loss));
}

/* A command that was repeated by mistake may have been stopped sooner than the first time. */
static int furthest_attempt(const kiln_destination *to, int latest) {
    progress last = {0};
    int best = latest;
    uint64_t furthest = 0;
    for (int number = latest - 1; number >= 0; number--) {
        kiln_path workplace = workplace_at(to->folder, number);
        if (holds(workplace.chars, KILN_SUMMARY_FILE) ||
            !holds(workplace.chars, KILN_CHECKPOINT_FILE))
            continue;
        if (!last.identity) last = progress_in(workplace_at(to->folder, latest).chars);
        progress earlier = progress_in(workplace.chars);
        if (is_same_fit(earlier, last) && earlier.step > last.step && earlier.step > furthest &&
            (to->run.last_step < 0 || earlier.step <= (uint64_t)to->run.last_step)) {
            best = number;
            furthest = earlier.step;
        }
        json_object_put(earlier.identity);
    }
    json_object_put(last.identity);
    return best;
}

kiln_status kiln_unfinished_resume(kiln_destination *to) {
    for (int number = last_workplace(to->folder); number > 0; number--) {
        kiln_path workplace = workplace_at(to->folder, number);
        if (!is_unfinished(workplace.chars)) continue;
        if (holds(workplace.chars, KILN_CHECKPOINT_FILE))
            return work_in(to, workplace_at(to->folder, furthest_attempt(to, number)));
        if (is_empty(workplace.chars))
            return kiln_fail("the latest fit in %s was stopped before its first checkpoint; start "
                             "it again without --resume, or remove %s to go on with the fit "
                             "before it",
                             to->folder, workplace.chars);
    }
    return work_in(to, workplace_at(to->folder, 0));
}

bool kiln_unfinished_latest(const char *folder, kiln_path *workplace) {
    for (int number = last_workplace(folder); number > 0; number--) {
        *workplace = workplace_at(folder, number);
        if (is_unfinished(workplace->chars) &&
            (is_empty(workplace->chars) || holds(workplace->chars, KILN_CHECKPOINT_FILE) ||
             holds(workplace->chars, "draws-1.csv")))
            return true;
    }
    return false;
}

/* ---- Removing ---- */

void kiln_workplace_remove(const kiln_destination *to, const char *workplace) {
    kiln_folder_recover(workplace);
    KILN_SCOPED_BY(kiln_manifest_free) kiln_manifest held = {0};
    bool failed_before = kiln_failed();
    KILN_SCOPED kiln_folder_file *files = NULL;
    if (kiln_manifest_read(workplace, &held) == KILN_OK)
        files = kiln_calloc((size_t)held.count + 1, sizeof *files);
    int count = 0;
    for (int i = 0; files && i < held.count; i++)
        if (kiln_destination_may_remove(to, workplace, &held.files[i]))
            files[count++].name = held.files[i].name;
    if (files && held.has_list) files[count++].name = KILN_MANIFEST_FILE;
    if (count > 0) kiln_folder_replace(workplace, files, count);
    if (!failed_before) kiln_error_clear(); /* what is left does no harm */
    if (!kiln_same_file(workplace, to->folder)) rmdir(workplace);
}

/* The latest goes last, so that after a kill it is still the one to resume. */
void kiln_unfinished_remove(const kiln_destination *to) {
    for (int number = 1, last = last_workplace(to->folder); number <= last; number++) {
        kiln_path workplace = workplace_at(to->folder, number);
        if (is_unfinished(workplace.chars)) kiln_workplace_remove(to, workplace.chars);
    }
}
