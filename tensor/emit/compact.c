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

static const char *vector_at(kiln_emitter *e, const kiln_layout *layout, const char *first) {
    const char *decoder = types[layout->dtype].decoder, *type = kiln_c_type(layout->type, true);
    if (kiln_dtype_bytes(layout->dtype) > 2) return KILN_FORMAT(e, "K_WIDEN(%s, %s)", type, first);
    return KILN_FORMAT(e, "__builtin_convertvector(%s%s(K_WIDEN(vi32, %s)), %s)", decoder,
                       *decoder ? "_v" : "", first, type);
}

static const char *narrow(kiln_emitter *e, const kiln_buffer *buffer, kiln_access at) {
    const kiln_layout *layout = &buffer->layout;
    const char *element = KILN_FORMAT(e, "%s + (%s)", kiln_pointer(e, buffer, false), at.offset);
    if (at.is_vector) return vector_at(e, layout, element);
    if (e->kernel && e->kernel->spread.one_block)
        return decoded(e, layout, KILN_FORMAT(e, "*(%s)", element));
    return decoded(e, layout,
                   at.in_pack ? KILN_FORMAT(e, "k_load_narrow<%d>(%s, %s)",
                                            kiln_pack_size(e->terms), element, at.in_pack)
                              : KILN_FORMAT(e, "k_load(%s)", element));
}

/* A view cannot start part of the way into the bitmaps, so its start joins the offset. */
static const char *sparse(kiln_emitter *e, const kiln_buffer *buffer, kiln_access at) {
    const char *nodes = kiln_pointer(e, buffer, false), *offset = at.offset;
    const char *count = kiln_argument_name(
        e, (kiln_kernel_argument){.name = KILN_FORMAT(e, "nodes%d", kiln_buffer_number(e, buffer)),
                                  .value = buffer->bitmaps.nodes});
    if (buffer->base)
        offset =
            KILN_FORMAT(e, "%s + %s", offset,
                        kiln_number(e, KILN_FORMAT(e, "start%d", kiln_buffer_number(e, buffer)),
                                    buffer->start));
    int levels = buffer->bitmaps.levels;
    const kiln_layout *layout = &buffer->layout;
    const char *entries =
        KILN_FORMAT(e, "(const %s *)(%s + %s)", types[layout->dtype].name, nodes, count);
    if (at.is_vector)
        return KILN_FORMAT(e, "K_EXPAND(%s, %s, %s, %d, %s, %s)", kiln_c_type(layout->type, true),
                           kiln_c_bits(layout->type), nodes, levels, offset,
                           vector_at(e, layout, KILN_FORMAT(e, "%s + run.first", entries)));
    return decoded(e, layout,
                   KILN_FORMAT(e, "k_load(%s + k_entry_at(%s, %d, %s, %s))", entries, nodes, levels,
                               offset, at.in_pack ? at.in_pack : "0"));
}

const char *kiln_load_compact(kiln_emitter *e, const kiln_buffer *buffer, kiln_access at) {
    return buffer->bitmaps.levels ? sparse(e, buffer, at) : narrow(e, buffer, at);
}
