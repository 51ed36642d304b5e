/* Switching several files at once. A rename is atomic for one name only, so each name first becomes
 * a link to STAGE/run/NAME, where `run` is a link to the old files. One rename then turns `run` to
 * the new ones, which finally replace the links. Any program sees one whole set throughout.
 *
 * Where links cannot be made the same steps leave names absent for a moment, and never mix sets. */
#include "io/folder/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool kiln_sync(int descriptor) { return fsync(descriptor) == 0 || errno == EINVAL; }

static int open_folder(int parent, const char *name) {
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool kiln_sync_folder(int parent, const char *name) {
    int folder = open_folder(parent, name);
    bool done = folder >= 0 && kiln_sync(folder);
    if (folder >= 0) close(folder);
    return done;
}

int kiln_stage_prepare(int stage) {
    return mkdirat(stage, "old", 0777) == 0 && mkdirat(stage, "new", 0777) == 0
               ? open_folder(stage, "new")
               : -1;
}

/* ---- Switching ---- */

static bool keep_old(int target, int stage, const char *name, bool linked) {
    char old[PATH_MAX];
    snprintf(old, sizeof old, "old/%s", name);
    return (linked && linkat(target, name, stage, old, AT_SYMLINK_FOLLOW) == 0) ||
           renameat(target, name, stage, old) == 0 || errno == ENOENT;
}

static bool redirect(int target, int stage, const char *stage_name, const char *name) {
    char way[PATH_MAX];
    snprintf(way, sizeof way, "%s/run/%s", stage_name, name);
    return symlinkat(way, stage, "link") == 0 && renameat(stage, "link", target, name) == 0;
}

bool kiln_stage_switch(int target, int stage, const char *stage_name, const kiln_folder_file *files,
                       int count) {
    bool linked = symlinkat("old", stage, "run") == 0;
    for (int i = 0; i < count; i++)
        if (!keep_old(target, stage, files[i].name, linked)) return false;
    if (!kiln_sync_folder(stage, "old") || !kiln_sync_folder(stage, "new") || !kiln_sync(stage))
        return false;
    for (int i = 0; linked && i < count; i++)
        if (!redirect(target, stage, stage_name, files[i].name)) return false;
    return kiln_sync(target) && (!linked || symlinkat("new", stage, "link") == 0) &&
           renameat(stage, linked ? "link" : "new", stage, "run") == 0 && kiln_sync(stage);
}

/* ---- Clearing ---- */

static DIR *list(int parent, const char *name) {
    int folder = open_folder(parent, name);
    DIR *listing = folder >= 0 ? fdopendir(folder) : NULL;
    if (!listing && folder >= 0) close(folder);
    return listing;
}

static bool leads_to_stage(int target, const char *name, const char *stage_name) {
    char way[NAME_MAX + 1] = "";
    size_t length = strlen(stage_name);
    return readlinkat(target, name, way, NAME_MAX) > 0 && strncmp(way, stage_name, length) == 0 &&
           way[length] == '/';
}

/* A name that is neither absent nor a link has been put there since, and stays. */
static bool move_in(int target, int stage, const char *stage_name) {
    DIR *shown = list(stage, "run");
    if (!shown && errno == ENOENT) shown = list(stage, "old");
    if (!shown) return errno == ENOENT;
    bool done = true;
    for (const struct dirent *entry; done && (entry = readdir(shown));) {
        struct stat facts;
        if (fstatat(target, entry->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0 ||
            leads_to_stage(target, entry->d_name, stage_name))
            done = renameat(dirfd(shown), entry->d_name, target, entry->d_name) == 0;
    }
    closedir(shown);
    return done;
}

static bool remove_links(int target, const char *stage_name) {
    DIR *listing = list(target, ".");
    if (!listing) return false;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (leads_to_stage(target, entry->d_name, stage_name)) unlinkat(target, entry->d_name, 0);
    closedir(listing);
    return true;
}

/* Of a link, only the link goes. */
static bool remove_part(int stage, const char *name) {
    if (unlinkat(stage, name, 0) == 0 || errno == ENOENT) return true;
    DIR *listing = list(stage, name);
    if (!listing) return false;
    for (const struct dirent *entry; (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    return unlinkat(stage, name, AT_REMOVEDIR) == 0;
}

bool kiln_stage_clear(int target, const char *stage_name) {
    int stage = openat(target, stage_name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (stage < 0) return false;
    /* Only a switch makes links, and a folder of checkpoints may be long to list. */
    bool switched = faccessat(stage, "run", F_OK, 0) == 0;
    bool done = move_in(target, stage, stage_name) &&
                (!switched || remove_links(target, stage_name)) && kiln_sync(target);
    /* The old files go first, since without `run` they would be moved back. */
    if (done && remove_part(stage, "old") && remove_part(stage, "new") &&
        remove_part(stage, "link") && remove_part(stage, "run"))
        unlinkat(target, stage_name, AT_REMOVEDIR);
    close(stage);
    return done;
}
