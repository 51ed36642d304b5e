/* The options of SVI that a report shows and a checkpoint holds as text, and that a resumed fit
 * takes unless it is given others. One that is zero is not written. */
#ifndef KILN_INFERENCE_RESULTS_SETTINGS_H
#define KILN_INFERENCE_RESULTS_SETTINGS_H

#include "base/text.h"

#include <kiln/svi.h>

/* NULL past the last. */
const char *kiln_setting_name(int index);
/* Adds nothing if the option is zero. */
void kiln_setting_spell(int index, const kiln_svi_options *options, kiln_text *text);
/* Sets the option, if it is zero, from text that it may borrow. False if the text is not valid. */
bool kiln_setting_adopt(int index, kiln_svi_options *options, const char *text);
/* Covers all of them. */
uint64_t kiln_settings_hash(const kiln_svi_options *options);

#endif
