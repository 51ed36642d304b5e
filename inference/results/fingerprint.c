/* Fingerprints that cover every bit of every number. */
#include "inference/results/fingerprint.h"

#include "inference/results/fit_record.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const uint64_t modulus = UINT64_C(1) << 40; /* so that doubles add those of processes */

/* As float64, so that a file's type or its spelling of a missing value does not matter. */
static double number_at(kiln_source source, int64_t at) {
    double value = 0;
    switch (source.dtype) {
    case KILN_F64: value = ((const double *)source.values)[at]; break;
    case KILN_F32: value = ((const float *)source.values)[at]; break;
    case KILN_I64: value = (double)((const int64_t *)source.values)[at]; break;
    case KILN_I32: value = ((const int32_t *)source.values)[at]; break;
    case KILN_U8: value = ((const uint8_t *)source.values)[at]; break;
    }
    return isnan(value) ? NAN : value;
}

/* The mixing is SplitMix64's, spelled out since files keep the result. */
uint64_t kiln_fingerprint_elements(kiln_source source, int64_t first, int64_t count) {
    uint64_t sum = 0;
    for (int64_t at = first; at < first + count; at++) {
        double number = number_at(source, at);
        uint64_t bits = 0;
        memcpy(&bits, &number, sizeof bits);
        bits += ((uint64_t)at + 1) * UINT64_C(0x9e3779b97f4a7c15);
        bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
        bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
        sum += bits ^ bits >> 31;
    }
    return sum;
}

/* ---- Of a fit ---- */

static kiln_text key_of(const kiln_column_read *read) {
    kiln_text key = {0};
    kiln_text_add(&key, "data/%s/%s", kiln_column_kinds[read->use], read->name);
    return key;
}

static void add_print(kiln_values *prints, const kiln_svi *fit, const kiln_column_read *read) {
    kiln_text key = key_of(read);
    const kiln_data_array *array = kiln_data_find(fit->options.data, read->name);
    kiln_coding coding = {0};
    double *print = NULL;
    if (array && (read->use == KILN_AS_CODES ? kiln_data_codes(array, &coding)
                                             : kiln_data_numbers(array, &coding.codes)) == KILN_OK)
        print = kiln_values_add(prints, kiln_text_string(&key), (kiln_shape){0});
    kiln_text_free(&key);
    if (!print) return;
    /* Each process reads only its part of a mapped file. */
    int64_t parts = kiln_job_processes(&fit->job), part = parts > 1 ? kiln_process_rank() : 0;
    int64_t count = kiln_shape_count(kiln_data_shape(array)), first = count * part / parts;
    uint64_t own =
        kiln_fingerprint_elements(coding.codes, first, count * (part + 1) / parts - first);
    *print = (double)(own % modulus);
    if (parts > 1) kiln_team_sum_processes(fit->job.team, print, 1);
    *print = fmod(*print, (double)modulus);
}

kiln_status kiln_svi_find_fingerprints(kiln_svi *fit) {
    if (fit->fingerprints) return KILN_OK;
    kiln_values *prints = kiln_values_create();
    const kiln_column_read **reads = kiln_tracer_columns(fit->job.first.tracer);
    for (int i = 0; reads && reads[i] && !kiln_failed(); i++) add_print(prints, fit, reads[i]);
    free((void *)reads);
    if (kiln_failed())
        kiln_values_destroy(prints);
    else
        fit->fingerprints = prints;
    return kiln_status_now();
}

/* ---- Comparing ---- */

/* Kiln 0.1.0 kept fingerprints only in the record of the training. NULL if there is none. */
static kiln_training *training_beside(const char *checkpoint) {
    const char *slash = strrchr(checkpoint, '/');
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%.*s" KILN_TRAINING_FILE,
             slash ? (int)(slash + 1 - checkpoint) : 0, checkpoint);
    kiln_training *training = kiln_training_read(path);
    kiln_error_clear();
    return training;
}

static bool differs_from_training(const kiln_training *training, const kiln_svi *fit,
                                  const kiln_column_read *read) {
    const kiln_value *entry =
        training ? kiln_training_find(training, kiln_column_kinds[read->use], read->name) : NULL;
    const kiln_data_array *array = entry ? kiln_data_find(fit->options.data, read->name) : NULL;
    double print = 0;
    const kiln_tracer *tracer = fit->job.first.tracer;
    kiln_graph *outer = kiln_graph_enter(tracer->graph);
    kiln_reading reading = kiln_reading_of(
        tracer, read->use == KILN_AS_CODES ? kiln_tracer_find_coded(tracer, read->name) : NULL);
    kiln_graph_enter(outer);
    return array && kiln_fingerprint(array, read->use, reading, &print) == KILN_OK &&
           print != entry->elements[0];
}

const char *kiln_checkpoint_changed_array(const kiln_checkpoint *saved, const kiln_svi *fit,
                                          json_object *own) {
    const char *changed = NULL;
    kiln_training *training = NULL;
    bool sought = false;
    for (const kiln_column_read *read = fit->job.first.tracer->reads;
         read && !changed && !kiln_failed(); read = read->next) {
        kiln_text key = key_of(read);
        json_object *before = json_object_object_get(saved->file.metadata, kiln_text_string(&key));
        if (!before && !sought && !kiln_failed()) {
            training = training_beside(saved->path);
            sought = true;
        }
        if (before ? !json_object_equal(before, json_object_object_get(own, kiln_text_string(&key)))
                   : differs_from_training(training, fit, read))
            changed = read->name;
        kiln_text_free(&key);
    }
    kiln_training_destroy(training);
    return changed;
}
