/* The page's frame and style, and its text and numbers. */
#include "report/page.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The chains' colours are Okabe and Ito's, which colour-blind readers can tell apart. */
static const char style[] =
    ":root{color-scheme:light dark;--page:#f6f5f2;--card:#fff;--ink:#1f2328;--soft:#646b75;"
    "--rule:#e3e1dc;--main:#2b6cb0;--tint:#bcd5ee;--hot:#c2510f;--warm:#fdf1e3;--good:#237a4b}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#15171a;--card:#1e2126;--ink:#e6e8eb;"
    "--soft:#9aa2ad;--rule:#33373e;--main:#79b2ee;--tint:#2f4d6e;--hot:#f59a56;--warm:#35281b;"
    "--good:#62c58f}}\n"
    "*{box-sizing:border-box}\n"
    "body{margin:0 auto;max-width:1120px;padding:28px 24px 48px;background:var(--page);"
    "color:var(--ink);font:15px/1.45 system-ui,'Segoe UI',Helvetica,Arial,sans-serif;"
    "overflow-wrap:anywhere}\n"
    "h1{margin:0;font-size:28px}h2{margin:30px 0 6px;font-size:19px}p{margin:4px 0 10px}\n"
    ".note,small,th,dt{color:var(--soft);font-weight:400}small{font-size:12.5px}\n"
    ".good{color:var(--good)}.bad{color:var(--hot);font-weight:600}\n"
    ".facts{display:flex;flex-wrap:wrap;gap:6px 36px;margin:14px 0 0}\n"
    ".facts dt{font-size:12.5px}.facts dd{margin:0;font-size:18px;font-weight:600}\n"
    ".warnings{margin:0;padding:8px 14px 8px 32px;background:var(--warm);"
    "border-left:4px solid var(--hot);border-radius:4px}\n"
    ".grid{display:grid;gap:12px;margin:0 0 12px;"
    "grid-template-columns:repeat(auto-fill,minmax(min(var(--least),100%),1fr))}\n"
    ".g2{--least:420px}.g3{--least:310px}.g4{--least:230px}.grid>*{margin:0}\n"
    "figure,.card,pre{margin:0 0 12px;padding:10px 14px;background:var(--card);min-width:0;"
    "border:1px solid var(--rule);border-radius:8px;break-inside:avoid;overflow-x:auto}\n"
    "figure .grid{margin:0}figcaption{margin-bottom:4px}figcaption small{margin-left:6px}\n"
    "pre{white-space:pre-wrap;font:13.5px/1.5 ui-monospace,Menlo,Consolas,monospace}\n"
    "table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:4px 14px 4px 0;text-align:left;overflow-wrap:normal}\n"
    "tr+tr>*{border-top:1px solid var(--rule)}.numbers tr>*+*{text-align:right}\n"
    "summary{cursor:pointer;color:var(--soft)}\n"
    "svg{display:block;width:100%;height:auto;margin:0 auto;font-size:11px}\n"
    "text{fill:var(--soft);text-anchor:middle}.end{text-anchor:end}.start{text-anchor:start}\n"
    ".ink{fill:var(--ink)}path{fill:none;stroke-linejoin:round}\n"
    ".rule{stroke:var(--rule)}.axis{stroke:var(--soft)}"
    ".guide{stroke:var(--soft);stroke-dasharray:3 3}\n"
    ".area{fill:var(--tint)}.line{stroke:var(--main);stroke-width:1.8}\n"
    ".thin{stroke:var(--main);stroke-width:1.2}.thick{stroke:var(--main);stroke-width:4}\n"
    ".dots,.cloud{stroke-linecap:round;stroke-width:6;stroke:var(--ink)}\n"
    ".cloud{stroke:var(--main);stroke-width:4;opacity:.55}.seen{stroke:var(--hot);stroke-width:2}\n"
    ".c0{color:#0072b2}.c1{color:#e69f00}.c2{color:#009e73}.c3{color:#cc79a7}.c4{color:#56b4e9}"
    ".c5{color:#d55e00}\n"
    ".trace{stroke:currentColor;stroke-width:.8;opacity:.75}.ranks{fill:currentColor;opacity:.8}\n"
    ".site{fill:var(--card);stroke:var(--ink);stroke-width:1.2}.observed{fill:var(--tint)}\n"
    ".deterministic{stroke-dasharray:4 3}.parameter{stroke:var(--rule)}.factor{fill:var(--rule)}\n"
    ".plate{fill:var(--soft);fill-opacity:.06;stroke:var(--soft)}.head{fill:var(--soft)}\n"
    ".halo{paint-order:stroke;stroke:var(--card);stroke-width:3}\n"
    ".name{fill:var(--ink);font-size:13px;font-weight:600}\n";

void kiln_page_open(FILE *out, const char *title) {
    fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"/>\n"
          "<meta http-equiv=\"Content-Security-Policy\" "
          "content=\"default-src 'none'; style-src 'unsafe-inline'\"/>\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"/>\n<title>",
          out);
    kiln_page_text(out, title, KILN_NAME_CHARACTERS);
    fprintf(out, "</title>\n<style>\n%s</style></head><body>\n<h1>", style);
    kiln_page_text(out, title, 4 * KILN_NAME_CHARACTERS);
    fputs("</h1>\n", out);
}

void kiln_page_close(FILE *out) { fputs("</body></html>\n", out); }

void kiln_page_section(FILE *out, const char *heading) { fprintf(out, "<h2>%s</h2>\n", heading); }

void kiln_page_text(FILE *out, const char *text, int most) {
    const char *end = text + strlen(text);
    for (int count = 1; text < end; count++) {
        const char *start = text;
        int32_t character = kiln_utf8_next(&text, end);
        if (count >= most && text < end) {
            fputs("…", out);
            return;
        }
        if (character == '\n')
            fputc(' ', out);
        else if (!kiln_is_printable(character))
            fputs("\xef\xbf\xbd", out); /* the replacement character */
        else if (character < 0x80 && strchr("<>&\"'", character))
            fprintf(out, "&#%d;", character);
        else
            fwrite(start, 1, (size_t)(text - start), out);
    }
}

kiln_element_name kiln_page_element(const kiln_drawn_site *site, int64_t element) {
    kiln_element_name name;
    kiln_drawn_name(site, element, name.chars, sizeof name.chars);
    return name;
}

kiln_element_name kiln_page_label(const kiln_drawn_site *site, int64_t element) {
    kiln_element_name name = kiln_page_element(site, element);
    size_t skipped = strlen(site->name) + 1, length = strlen(name.chars);
    if (length <= skipped) return name;
    memmove(name.chars, name.chars + skipped, length - skipped);
    name.chars[length - skipped - 1] = '\0';
    return name;
}

kiln_number_text kiln_page_count(int64_t count) {
    char digits[24];
    kiln_number_text text = {{0}};
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    for (int i = 0, at = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0) text.chars[at++] = ',';
        text.chars[at++] = digits[i];
    }
    return text;
}

kiln_number_text kiln_page_number(double value, double spread) {
    double ratio = fabs(value / spread);
    int digits = isfinite(ratio) && ratio > 10 ? (int)fmin(log10(ratio) + 3, 15) : 3;
    bool whole = value == round(value) || log10(fabs(value)) + 1 >= digits;
    if (whole && fabs(value) >= 999.5 && fabs(value) < 1e9) return kiln_page_count(llround(value));
    return kiln_number_rounded(value, digits);
}
