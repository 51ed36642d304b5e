/* The table of posteriors, and the reading of their files. */
#include "bench/posteriors/models.h"
#include "bench/posteriors/posteriors.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const posterior table[] = {
    {"arK-arK", posterior_ark},
    {"arma-arma11", posterior_arma},
    {"bball_drive_event_0-hmm_drive_0", posterior_hmm_drive},
    {"earnings-logearn_interaction", posterior_earnings},
    {"eight_schools-eight_schools_noncentered", posterior_eight_schools},
    {"gp_pois_regr-gp_pois_regr", posterior_gp_poisson},
    {"hmm_example-hmm_example", posterior_hmm_example},
    {"hudson_lynx_hare-lotka_volterra", posterior_lotka_volterra},
    {"kidiq-kidscore_interaction", posterior_kidiq},
    {"kilpisjarvi_mod-kilpisjarvi", posterior_kilpisjarvi},
    {"mesquite-mesquite", posterior_mesquite},
    {"nes1972-nes", posterior_nes},
    {"sblrc-blr", posterior_blr},
};

enum { COUNT = sizeof table / sizeof *table, PATH_BYTES = 4096 };

const posterior *posterior_at(int index) {
    return index >= 0 && index < COUNT ? &table[index] : NULL;
}

const posterior *posterior_find(const char *name) {
    const posterior *found = NULL;
    for (int i = 0; i < COUNT; i++) {
        if (!strstr(table[i].name, name)) continue;
        if (found) return NULL;
        found = &table[i];
    }
    return found;
}

const char *posterior_folder(void) {
    const char *folder = getenv("KILN_POSTERIORDB");
    return folder && folder[0] ? folder : NULL;
}

static bool find_file(const posterior *of, const char *file, char path[PATH_BYTES]) {
    const char *folder = posterior_folder();
    if (folder && snprintf(path, PATH_BYTES, "%s/%s/%s", folder, of->name, file) < PATH_BYTES)
        return true;
    fprintf(stderr, "error: set KILN_POSTERIORDB to the folder that holds %s/%s\n", of->name, file);
    return false;
}

kiln_data *posterior_data(const posterior *of) {
    char path[PATH_BYTES];
    if (!find_file(of, "data.json", path)) return NULL;
    kiln_data *data = kiln_data_read(path);
    if (!data) fprintf(stderr, "error: %s\n", kiln_error());
    return data;
}

static bool parse_quantity(char *line, posterior_quantity *quantity) {
    char *next = strchr(line, ',');
    if (!next || (size_t)(next - line) >= sizeof quantity->name) return false;
    *quantity = (posterior_quantity){0};
    memcpy(quantity->name, line, (size_t)(next - line));
    size_t stem = strcspn(quantity->name, "[");
    memcpy(quantity->site, line, stem);
    if (quantity->name[stem]) quantity->element = strtol(line + stem + 1, NULL, 10) - 1;

    double *const fields[] = {&quantity->mean, &quantity->sd,  &quantity->q05,
                              &quantity->q50,  &quantity->q95, &quantity->mcse_mean};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        if (*next != ',') return false;
        const char *start = next + 1;
        *fields[i] = strtod(start, &next);
        if (next == start) return false;
    }
    return quantity->element >= 0;
}

bool posterior_read_reference(const posterior *of, posterior_reference *reference) {
    static const char header[] = "name,mean,sd,q05,q50,q95,mcse_mean";
    char path[PATH_BYTES], line[512];
    if (!find_file(of, "reference.csv", path)) return false;
    FILE *file = fopen(path, "r");
    if (!file) {
        fprintf(stderr, "error: cannot read %s: %s\n", path, strerror(errno));
        return false;
    }
    reference->count = 0;
    bool good = fgets(line, sizeof line, file) && strncmp(line, header, strlen(header)) == 0;
    while (good && fgets(line, sizeof line, file))
        good = reference->count < POSTERIOR_MAX_QUANTITIES &&
               parse_quantity(line, &reference->quantities[reference->count++]);
    fclose(file);
    if (!good) fprintf(stderr, "error: %s is not a short table of %s\n", path, header);
    return good;
}
