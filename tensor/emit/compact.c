/* Loads from arrays that are stored narrow or sparse, in the terms of tensor/kernels/compact.h. */
#include "tensor/emit/emitter.h"

static const struct stored_type {
    const char *name, *decoder;
} types[] = {[KILN_F64] = {"f64", ""},
             [KILN_F32] = {"f32", ""},
             [KILN_I64] = {"i64", ""},
             [KILN_I32] = {"i32", ""},
             [KILN_U8] = {"u8", ""},
             [KILN_I8] = {"i8", ""},
             [KILN_U16] = {"u16", ""},
             [KILN_I16] = {"i16", ""},
             [KILN_F16] = {"u16", "k_from_f16"},
             [KILN_BF16] = {"u16", "k_from_bf16"}};

const char *kiln_stored_type(const kiln_buffer *buffer) {
    if (buffer->bitmaps.levels) return "i64";
    return buffer->layout.dtype ? types[buffer->layout.dtype].name
                                : kiln_c_type(buffer->layout.type, false);
}

static const char *decoded(kiln_emitter *e, const kiln_layout *layout, const char *stored) {
    return KILN_FORMAT(e, "((%s)%s(%s))", kiln_c_type(layout->type, false),
                       types[layout->dtype].decoder, stored);
}

static const char *narrow(kiln_emitter *e, const kiln_buffer *buffer, kiln_access at) {
    const kiln_layout *layout = &buffer->layout;
    const char *element = KILN_FORMAT(e, "%s + (%s)", kiln_pointer(e, buffer, false), at.offset);
    const char *decoder = types[layout->dtype].decoder;
    if (at.is_vector)
        return KILN_FORMAT(e, "__builtin_convertvector(%s%s(K_WIDEN(%s)), %s)", decoder,
                           *decoder ? "_v" : "", element, kiln_c_type(layout->type, true));
    return decoded(e, layout,
                   at.in_pack ? KILN_FORMAT(e, "k_load_narrow<%d>(%s, %s)",
                                            kiln_pack_size(e->terms), element, at.in_pack)
                              : KILN_FORMAT(e, "k_load(%s)", element));
}

/* A view cannot start part of the way into the bitmaps, so its start joins the offset. */
static const char *sparse(kiln_emitter *e, const kiln_buffer *buffer, kiln_access at) {
    const char *nodes = kiln_pointer(e, buffer, false), *offset = at.offset, *entry = "entry";
    const char *count = kiln_argument_name(
        e, (kiln_kernel_argument){.name = KILN_FORMAT(e, "nodes%d", buffer->number),
                                  .value = buffer->bitmaps.nodes});
    if (buffer->base)
        offset =
            KILN_FORMAT(e, "%s + %s", offset,
                        kiln_number(e, KILN_FORMAT(e, "start%d", buffer->number), buffer->start));
    int levels = buffer->bitmaps.levels;
    if (!at.is_vector)
        entry = KILN_FORMAT(e, "k_entry_at(%s, %d, %s, %s)", nodes, levels, offset,
                            at.in_pack ? at.in_pack : "0");
    const char *value = decoded(e, &buffer->layout,
                                KILN_FORMAT(e, "k_load((const %s *)(%s + %s) + %s)",
                                            types[buffer->layout.dtype].name, nodes, count, entry));
    return at.is_vector
               ? KILN_FORMAT(e, "K_EXPAND(%s, %s, %d, %s, %s)",
                             kiln_c_type(buffer->layout.type, true), nodes, levels, offset, value)
               : value;
}

const char *kiln_load_compact(kiln_emitter *e, const kiln_buffer *buffer, kiln_access at) {
    return buffer->bitmaps.levels ? sparse(e, buffer, at) : narrow(e, buffer, at);
}
